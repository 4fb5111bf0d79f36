/** Options that several methods share. */

import { CallwardError } from "./errors.js";

/** Whom the client acts for, or a function that says so each time that it matters. */
export type Principal = string | (() => string | undefined) | undefined;

export function userOf(principal: Principal): string | undefined {
  return typeof principal === "function" ? principal() : principal;
}

/** A misspelt option would quietly leave a guard out, such as one user's rules. */
export function checkOptions<T extends object>(options: T, known: (keyof T & string)[]): T {
  for (const key of Object.keys(options ?? {})) {
    if (!(known as string[]).includes(key)) {
      throw new CallwardError("usage", `unknown option \`${key}\`; there are ${known.join(", ")}`);
    }
  }
  return options ?? {};
}
