// The globals of a workflow script, and the functions through which Go
// drives it. Nothing here calls into Go: what a script asks for collects in an
// outbox, which Go empties at the end of each turn.
(() => {
  "use strict";

  /** @typedef {{ resolve: (value: any) => void, reject: (error: Error) => void, site?: Error }} Waiter */
  /** @typedef {{ timeoutMs?: number, reachMs?: number, retries?: number, undo?: (result: any) => unknown }} CallOptions */

  const MAX_FAN_OUT = 4096;
  const MAX_LINE = 8192;
  const MAX_MS = 3e12; // about a century, which Go's durations can hold

  // A script may replace these.
  const { parse, stringify, rawJSON } = JSON;

  /**
   * Pairs of lines: a command, and the JSON value that goes with it.
   * @type {string[]}
   */
  let outbox = [];
  /** @type {Map<number, Waiter>} */
  const waiting = new Map();
  /** @type {Map<number, (result: any) => unknown>} */
  const undos = new Map();
  /**
   * The calls that the undo under way has made, if one is.
   * @type {Promise<unknown>[] | undefined}
   */
  let undoCalls;
  let steps = 0;
  let clock = 0;
  let seed = 0n;

  /**
   * @param {object} command
   * @param {string} [json]
   */
  const send = (command, json = "") => void outbox.push(stringify(command), json);

  /**
   * Parses JSON, with a BigInt for each integer that a number would round.
   * @param {string} json
   */
  const decode = (json) =>
    /\d{16}/.test(json)
      ? parse(json, (_, value, { source }) =>
          typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value,
        )
      : parse(json);

  Object.defineProperty(BigInt.prototype, "toJSON", {
    /** @this {bigint} */
    value() {
      return rawJSON(String(this));
    },
    writable: true,
    configurable: true,
  });

  /**
   * @param {unknown} value
   * @returns {string}
   */
  const show = (value) => {
    if (typeof value !== "object" || value === null || value instanceof Error) return String(value);
    try {
      return stringify(value) ?? String(value);
    } catch {
      return String(value); // it refers to itself
    }
  };

  /** @param {unknown[]} values */
  const log = (...values) => send({ op: "log", text: values.map(show).join(" ").slice(0, MAX_LINE + 1) });

  /**
   * @param {string} name
   * @param {unknown} value
   */
  const amount = (name, value) => {
    if (typeof value !== "number" || !(value >= 0 && value <= MAX_MS)) {
      throw new TypeError(`${name} needs a number from 0 to ${MAX_MS}, not ${typeof value === "string" ? stringify(value) : show(value)}`);
    }
    return Math.ceil(value);
  };

  /**
   * @param {object} command
   * @param {string} [json]
   * @param {Error} [site] where the script asked, for the stack of a failure
   * @returns {Promise<any>}
   */
  const step = (command, json, site) =>
    new Promise((resolve, reject) => {
      send({ ...command, step: ++steps }, json);
      waiting.set(steps, { resolve, reject, site });
    });

  /**
   * The errors that stand for a failed call.
   * @type {WeakSet<object>}
   */
  const failures = new WeakSet();

  /**
   * Handles what a branch of a fan-out threw.
   * @param {string} branch
   * @param {any} error
   */
  const contain = (branch, error) => {
    // QuickJS throws null when it has no memory left for an error.
    if (error === null || error instanceof InternalError || (failures.has(error) && !error.recoverable)) throw error;
    log(`${branch} failed: ${failures.has(error) ? `${error.code}: ${error.message}` : show(error)}`);
    return null;
  };

  /**
   * @param {string} name
   * @param {unknown} items
   * @param {unknown} functions
   * @param {string} usage
   */
  const checkFanOut = (name, items, functions, usage) => {
    if (!Array.isArray(items) || !Array.isArray(functions) || Array.from(functions).some((f) => typeof f !== "function")) {
      throw new TypeError(`${name}() needs ${usage}`);
    }
    if (items.length > MAX_FAN_OUT) {
      const error = new RangeError(`${name}() takes at most ${MAX_FAN_OUT} items, not ${items.length}; split them into batches`);
      failures.add(error);
      throw Object.assign(error, { code: "TOO_LARGE", recoverable: false });
    }
  };

  // SplitMix64.
  const nextRandom = () => {
    let z = (seed = BigInt.asUintN(64, seed + 0x9e3779b97f4a7c15n));
    z = BigInt.asUintN(64, (z ^ (z >> 30n)) * 0xbf58476d1ce4e5b9n);
    z = BigInt.asUintN(64, (z ^ (z >> 27n)) * 0x94d049bb133111ebn);
    return z ^ (z >> 31n);
  };

  Object.assign(globalThis, {
    log,
    console: { log, info: log, warn: log, error: log, debug: log },

    /** @param {unknown} title */
    phase: (title) => send({ op: "phase", text: show(title).slice(0, MAX_LINE + 1) }),

    /**
     * @param {unknown} address
     * @param {unknown} [args]
     * @param {CallOptions | null} [options]
     */
    async call(address, args = {}, options) {
      if (typeof address !== "string") throw new TypeError('call() needs an address first, as in call("billing/refund", args)');
      const { timeoutMs, reachMs, retries, undo } = options ?? {};
      // Ignoring it would break a promise that the script relies on.
      if (options && "maxUsd" in options) throw new TypeError("this meshd cannot honour the option maxUsd of call(); remove it");
      if (undo != null && typeof undo !== "function") throw new TypeError("undo needs a function, as in undo: (result) => call(...)");
      const command = {
        op: "call",
        text: address,
        timeoutMs: timeoutMs == null ? undefined : amount("timeoutMs", timeoutMs),
        reachMs: reachMs == null ? undefined : amount("reachMs", reachMs),
        retries: retries == null ? undefined : amount("retries", retries),
        undo: undo != null,
      };
      const json = stringify(args);
      if (json === undefined) throw new TypeError("call() needs args that can be written as JSON");
      const outcome = step(command, json, new Error());
      if (undo) undos.set(steps, undo);
      undoCalls?.push(outcome);
      return await outcome;
    },

    /**
     * @param {unknown} text
     * @param {any} [options]
     */
    async checkpoint(text, options) {
      const { kind, ask, choices, schema, headless, timeoutMs, default: fallback } = options ?? {};
      const question = { text: show(text), kind, ask, choices, schema, headless, default: fallback };
      return await step({ op: "checkpoint", question, timeoutMs: timeoutMs == null ? undefined : amount("timeoutMs", timeoutMs) }, "", new Error());
    },

    /** @param {unknown} ms */
    async sleep(ms) {
      await step({ op: "sleep", timeoutMs: amount("sleep()", ms) });
    },

    /** @param {(() => unknown)[]} thunks */
    async parallel(thunks) {
      checkFanOut("parallel", thunks, thunks, "an array of functions, as in parallel([() => call(...), () => call(...)])");
      return Promise.all(
        thunks.map(async (thunk, i) => {
          try {
            return await thunk();
          } catch (error) {
            return contain(`parallel[${i}]`, error);
          }
        }),
      );
    },

    /**
     * @param {unknown[]} items
     * @param {((previous: unknown, item: unknown, index: number) => unknown)[]} stages
     */
    async pipeline(items, ...stages) {
      checkFanOut("pipeline", items, stages, "an array and then functions, as in pipeline(items, (item) => call(...))");
      return Promise.all(
        items.map(async (item, i) => {
          try {
            let value = item;
            for (const stage of stages) value = await stage(value, item, i);
            return value;
          } catch (error) {
            return contain(`pipeline[${i}]`, error);
          }
        }),
      );
    },

    now: async () => clock,
    random: () => Number(nextRandom() >> 11n) / 2 ** 53,
  });

  // What follows would make a replay differ from the first run.

  /**
   * @param {string} name
   * @param {string} instead
   * @returns {never}
   */
  const forbid = (name, instead) => {
    throw new TypeError(`${name} would differ when the run is replayed; use ${instead}`);
  };
  Math.random = () => forbid("Math.random()", "random()");
  Date.now = () => forbid("Date.now()", "await now()");
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: () => forbid("Date()", "new Date(await now())"),
    construct: (date, args, target) =>
      args.length ? Reflect.construct(date, args, target) : forbid("new Date()", "new Date(await now())"),
  });
  for (const name of ["WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"]) Reflect.deleteProperty(globalThis, name);

  /** @param {any} value */
  const freeze = (value) => {
    if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
    return value;
  };

  /** @param {any} error */
  const fail = (error) => {
    if (error === null) return send({ op: "fail", outOfMemory: true });
    const code = failures.has(error) ? error.code : undefined;
    send({
      op: "fail",
      code: typeof code === "string" ? code : undefined,
      text: String(code ? error.message : show(error)).slice(0, MAX_LINE + 1),
      stack: typeof error?.stack === "string" ? error.stack.slice(0, MAX_LINE) : "",
      outOfMemory: error instanceof InternalError && error.message === "out of memory",
    });
  };

  return {
    /**
     * @param {() => Promise<unknown>} main
     * @param {number} time
     * @param {string} args
     * @param {string} context
     * @param {string} entropy
     */
    start(main, time, args, context, entropy) {
      clock = time;
      seed = BigInt(entropy);
      Object.assign(globalThis, { args: decode(args), context: freeze(decode(context)) });
      main()
        .then((result) => undoCalls || send({ op: "return" }, stringify(result) ?? "null"))
        .catch((error) => undoCalls || fail(error));
    },

    /**
     * @param {number} n
     * @param {number} time
     * @param {string} result
     */
    undo(n, time, result) {
      clock = time;
      waiting.clear();
      /** @type {Promise<unknown>[]} */
      const calls = (undoCalls = []);
      (async () => {
        await undos.get(n)?.(decode(result));
        // An undo that forgets to return its call must not count as done before that is.
        for (let i = 0; i < calls.length; i++) await calls[i];
      })().then(() => send({ op: "return" }, "null"), fail);
    },

    /**
     * @param {number} n
     * @param {number} time
     * @param {string} code empty for a success
     * @param {string} text the result as JSON, or the message of a failure
     */
    resume(n, time, code, text) {
      clock = time;
      const { resolve, reject, site = new Error() } = /** @type {Waiter} */ (waiting.get(n));
      waiting.delete(n);
      if (!code) return resolve(decode(text));
      failures.add(site);
      reject(Object.assign(site, { message: text, code, recoverable: code !== "WORKFLOW_ABORTED" && code !== "BUDGET_EXCEEDED" }));
    },

    collect() {
      const lines = outbox.join("\n");
      outbox = [];
      return lines;
    },
  };
})();
