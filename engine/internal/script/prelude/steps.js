// The steps that a script waits for, and the undos of its calls.

/**
 * @typedef {object} Waiter
 * @property {(value: unknown) => void} resolve
 * @property {(error: Error) => void} reject
 * @property {Error} site made where the script asked, so that a failure has that line
 */

const FATAL = ["WORKFLOW_ABORTED", "BUDGET_EXCEEDED", "TOKEN_BUDGET_EXHAUSTED"];

const { send, optionalAmount } = kit;

/** @type {Map<number, Waiter>} */
const waiting = new Map();
/** @type {Map<number, (result: unknown) => unknown>} */
const undos = new Map();
/**
 * The calls that the undo under way has made, if one is.
 * @type {Promise<unknown>[] | undefined}
 */
let undoCalls;
let steps = 0;

kit.step = (command, json) => {
  if (kit.scope?.closed) return kit.scope.refuse();
  send({ ...command, step: steps + 1 }, json); // if this throws, no number is used up
  const n = ++steps;
  const site = new Error();
  kit.scope?.adopt(n);
  return new Promise((resolve, reject) => waiting.set(n, { resolve, reject, site }));
};

kit.callStep = (command, args, undo) => {
  const json = kit.encode(args);
  if (json === undefined) throw new TypeError("a call needs args that can be written as JSON");
  // It stays when the step is dropped, since the call may succeed all the same.
  if (undo && !kit.scope?.closed) undos.set(steps + 1, undo);
  const outcome = kit.step({ ...command, op: "call", undo: undo != null }, json);
  // A quorum judges for itself what the failure of a branch's call means.
  if (!kit.scope) undoCalls?.push(outcome);
  return outcome;
};

kit.settle = (n, code, text) => {
  const { resolve, reject, site } = /** @type {Waiter} */ (waiting.get(n));
  waiting.delete(n);
  if (!code) return resolve(kit.decode(text));
  site.message = text;
  reject(kit.failure(site, code, !FATAL.includes(code)));
};

kit.drop = (n, why) => {
  if (!waiting.has(n)) return;
  send({ op: "drop", step: n });
  kit.settle(n, "WORKFLOW_ABORTED", why);
};

kit.runUndo = async (n, result) => {
  waiting.clear();
  undoCalls = [];
  await undos.get(n)?.(result);
  // An undo that forgets to return its call must not count as done before that is.
  for (const outcome of undoCalls) await outcome;
};

/**
 * @param {unknown} address
 * @param {unknown} [args]
 * @param {CallOptions | null} [options]
 */
async function call(address, args = {}, options) {
  if (typeof address !== "string") throw new TypeError('call() needs an address first, as in call("billing/refund", args)');
  const { timeoutMs, reachMs, retries, undo } = options ?? {};
  // Ignoring it would break a promise that the script relies on.
  if (options && "maxUsd" in options) throw new TypeError("this meshd cannot honour the option maxUsd of call(); remove it");
  if (undo != null && typeof undo !== "function") throw new TypeError("undo needs a function, as in undo: (result) => call(...)");
  const command = {
    text: address,
    timeoutMs: optionalAmount("timeoutMs", timeoutMs),
    reachMs: optionalAmount("reachMs", reachMs),
    retries: optionalAmount("retries", retries),
  };
  return await kit.callStep(command, args, undo);
}

/** @param {unknown} ms */
async function sleep(ms) {
  await kit.step({ op: "sleep", timeoutMs: kit.amount("sleep()", ms) });
}

Object.assign(globalThis, { call, sleep });
