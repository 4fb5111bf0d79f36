/** Guards a plain function. */

import { type Call, type Changed, dump, then } from "./calls.js";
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
    // An `await` takes longer than a small step, so only a promise gets one.
    const starting = call.start(given);
    const start = starting instanceof Promise ? await starting : starting;
    if (start && "value" in start) return withNotices(start);
    if (start) {
      const changed = like(given, start.arguments);
      args[0] = isObject ? changed : changed.input;
    }
    let value: Json;
    try {
      value = await fn.apply(this, args);
    } catch (error) {
      throw await guardedError(call, error);
    }
    return guardedResult(call, value);
  };
}

/** Frameworks show the model an error's text, so the guard's version takes its place. */
export async function guardedError(call: Call, error: unknown): Promise<unknown> {
  const changed = await call.fail(error instanceof Error ? error.message : textOf(error));
  return changed ? new CallwardError("tool", withNotices(changed)) : error;
}

function textOf(thrown: unknown): string {
  return typeof thrown === "string" ? thrown : dump(thrown);
}

/** What may be shown of `value`, or a promise of that. */
export function guardedResult(call: Call, value: Json): unknown {
  try {
    if (typeof value?.[Symbol.asyncIterator] === "function" || typeof value?.next === "function") {
      throw new CallwardError(
        "usage",
        "a function that returns a stream cannot be guarded; return the whole result",
      );
    }
    return then(call.finish(value), (changed) =>
      changed ? withNotices({ ...changed, value: like(value, changed.value) }) : value,
    );
  } catch (error) {
    call.abandon();
    throw error;
  }
}

function isPlain(value: unknown): boolean {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The JSON value `changed`, in which each part that is as it was stays the very same object. */
export function like(old: Json, changed: Json): Json {
  if (old !== undefined && dump(old) === JSON.stringify(changed)) return old;
  if (Array.isArray(changed)) return changed.map((item, place) => like(old?.[place], item));
  if (!isPlain(changed)) return changed;
  return Object.fromEntries(Object.keys(changed).map((k) => [k, like(old?.[k], changed[k])]));
}

/** A notice follows a text, and is one more member of an object. Other values have no room for it. */
export function withNotices({ value, notices }: Changed): Json {
  if (typeof value === "string") return [value, ...notices].join("\n\n");
  if (notices.length === 0 || !isPlain(value)) return value;
  return { ...value, callward_notice: notices.join("\n") };
}
