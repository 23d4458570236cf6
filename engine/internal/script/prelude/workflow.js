// workflow, which runs a saved or an inline script as a child.

/**
 * @param {unknown} nameOrScript
 * @param {unknown} [args]
 */
async function workflow(nameOrScript, args = {}) {
  if (typeof nameOrScript !== "string" || nameOrScript === "") {
    throw new TypeError('workflow() needs a name or the text of a script first, as in workflow("refund", args)');
  }
  // Every meta has a brace and no name does. A script with a mistake before its
  // meta should be told of that, not looked up as a name.
  if (!/[{\n]/.test(nameOrScript)) return await kit.callStep({ text: nameOrScript }, args);
  try {
    return await kit.callStep({ source: nameOrScript }, args);
  } catch (error) {
    // The mistake is in this script's own text, so a fan-out must not hide it.
    if (kit.isFailure(error) && error.code === "SCRIPT_VALIDATION_ERROR") error.recoverable = false;
    throw error;
  }
}

Object.assign(globalThis, { workflow });
