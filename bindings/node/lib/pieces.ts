/**
 * Writes a message as JSON, but leaves its long strings for the addon to quote, which does that
 * several times faster than `JSON.stringify`.
 */

import type { Json } from "./hooks.js";

/** A message's JSON in pieces, of which every second one is a string that is yet to be quoted. */
export type Written = string[];

const LONG = 4 * 1024;
/** How many values are looked at. A long text nearly always stands near the start. */
const MOST_VALUES = 32;
const MARK = `callward-${globalThis.crypto.randomUUID()}`;

export function write(message: Json): Written {
  const search = { left: MOST_VALUES, found: [] as string[] };
  const json = JSON.stringify(marked(message, search));
  if (search.found.length === 0) return [json];
  const [first = "", ...rest] = json.split(`"${MARK}"`);
  return [first, ...rest.flatMap((piece, place) => [search.found[place] as string, piece])];
}

/** `value`, or a copy of it with a mark in place of each long string that is found. */
function marked(value: Json, search: { left: number; found: string[] }): Json {
  if (typeof value === "string") {
    // The addon would get another character for a lone surrogate.
    if (value.length < LONG || !value.isWellFormed()) return value;
    search.found.push(value);
    return MARK;
  }
  const isArray = Array.isArray(value);
  if (!(isArray || value?.constructor === Object) || value.toJSON) return value;
  let copy = value;
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    if (search.left-- <= 0) break;
    const [count, member] = [search.found.length, marked(value[key], search)];
    if (search.found.length === count) continue;
    if (copy === value) copy = isArray ? [...value] : { ...value };
    copy[key] = member;
  }
  return copy;
}
