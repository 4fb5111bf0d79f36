/** Options that several methods share. */

import { CallwardError } from "./errors.js";
import type { NativeClient } from "./native.js";
import type { Who } from "./types.js";

/** Whom the client acts for, or a function that says so each time that it matters. */
export type Principal = Who | (() => Who);

export function userOf(principal: Principal): Who {
  return typeof principal === "function" ? principal() : principal;
}

export function nativeClient(
  who: Who,
  name: string | undefined,
  hostApproves: boolean,
): NativeClient {
  if (who === undefined || who === null || typeof who === "string") {
    return { name: name ?? undefined, principal: who ?? undefined, claims: "{}", hostApproves };
  }
  if (typeof who.name !== "string") {
    throw new CallwardError(
      "usage",
      "`principal` is a user's name, or an object with `name` and `claims`",
    );
  }
  const { name: principal, claims = {} } = checkOptions(who, ["name", "claims"]);
  return { name: name ?? undefined, principal, claims: JSON.stringify(claims), hostApproves };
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
