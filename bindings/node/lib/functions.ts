/** Guards a plain function. */

import { type Call, type Changed, dump } from "./calls.js";
import { CallwardError } from "./errors.js";
import type { Json } from "./hooks.js";

/**
 * The model's arguments are the function's first, as every framework passes them: an object, or
 * else one value, which rules know as `input`. Later arguments are the host's, and pass untouched.
 */
export function guarded(
  fn: (...args: Json[]) => unknown,
  newCall: () => Call,
): (...args: Json[]) => Promise<unknown> {
  return async function (this: unknown, ...args) {
    const call = newCall();
    const isObject = isPlain(args[0]);
    const given = isObject ? args[0] : { input: args[0] };
    const start = await call.start(given);
    if (start && "value" in start) return withNotices(start);
    if (start) {
      const changed = like(given, start.arguments);
      args[0] = isObject ? changed : changed.input;
    }
    let value: Json;
    try {
      value = await fn.apply(this, args);
    } catch (error) {
      // Frameworks show the model an error's text, so the guard's version takes its place.
      const changed = await call.fail(error instanceof Error ? error.message : String(error));
      throw changed ? new CallwardError("tool", withNotices(changed)) : error;
    }
    if (typeof value?.[Symbol.asyncIterator] === "function" || typeof value?.next === "function") {
      throw new CallwardError("usage", "only a whole result can be guarded, and not a stream");
    }
    const changed = await call.finish(value);
    return changed ? withNotices({ ...changed, value: like(value, changed.value) }) : value;
  };
}

function isPlain(value: unknown): boolean {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The JSON value `changed`, in which each part that is as it was stays the very same object. */
function like(old: Json, changed: Json): Json {
  if (old !== undefined && dump(old) === JSON.stringify(changed)) return old;
  if (Array.isArray(changed)) return changed.map((item, place) => like(old?.[place], item));
  if (!isPlain(changed)) return changed;
  return Object.fromEntries(Object.keys(changed).map((k) => [k, like(old?.[k], changed[k])]));
}

/** A notice follows a text, and is one more member of an object. Other values have no room for it. */
function withNotices({ value, notices }: Changed): Json {
  if (typeof value === "string") return [value, ...notices].join("\n\n");
  if (notices.length === 0 || !isPlain(value)) return value;
  return { ...value, callward_notice: notices.join("\n") };
}
