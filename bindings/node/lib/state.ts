/** What a host does with a guard's state from its own code. None of it waits on the event loop. */

import { attempt, rethrow } from "./errors.js";
import type { Json } from "./hooks.js";
import type { NativeGuard } from "./native.js";
import { checkOptions } from "./options.js";
import type { Finding } from "./types.js";

/** A call that awaits a person. Every text in it is masked. */
export interface HeldCall {
  id: string;
  server: string;
  principal: string;
  /** The tool's name. */
  name: string;
  rule: string;
  reason: string;
  /** A line for each argument. */
  arguments: string;
  /** In the milliseconds of `Date.now()`. */
  expiresAt: number;
}

/** A definition that awaits review. */
export interface Change {
  server: string;
  kind: string;
  name: string;
  status: "changed" | "new" | "withheld" | "removed";
  sha256: string;
  principal?: string | null;
  differences: Json[];
  findings: Finding[];
}

/** A record matches if every given member does. Names are globs. */
export interface AuditQuery {
  since?: Date;
  until?: Date;
  server?: string;
  tool?: string;
  principal?: string;
  outcome?: string;
  rule?: string;
  event?: string;
  /** How many of the latest records to give; 100 if absent. */
  limit?: number;
}

export class State {
  readonly #native: NativeGuard;

  /** @internal */
  constructor(native: NativeGuard) {
    this.#native = native;
  }

  /** @internal */
  protected async operate(op: string, fields: object): Promise<Json> {
    const request = JSON.stringify({ op, ...fields });
    return JSON.parse(await attempt(() => this.#native.operateLater(request)).catch(rethrow));
  }

  /** The calls that await a person, oldest first, in any process that shares the state. */
  approvals(options: { principal?: string } = {}): Promise<HeldCall[]> {
    return this.operate("approvals", options);
  }

  /**
   * Says yes in the name of `by`, which the log records. A call that is held goes on, and one that
   * was refused passes when it is made again. Check first that `by` may decide.
   */
  async approve(
    id: string,
    options: { by: string; scope?: "once" | "connection" },
  ): Promise<HeldCall> {
    const { by, scope = "once" } = checkOptions(options, ["by", "scope"]);
    return this.operate("answer", { id, by, decision: scope });
  }

  /** Says no in the name of `by`. */
  deny(id: string, options: { by: string }): Promise<HeldCall> {
    return this.operate("answer", { ...options, id, decision: "no" });
  }

  /** The definitions that await review. */
  changes(server?: string): Promise<Change[]> {
    return this.operate("changes", { server });
  }

  /** Trusts exactly the definition with this hash, whatever its server has sent since. */
  approveChange(sha256: string, options: { by: string }): Promise<Change[]> {
    return this.operate("approveChange", { ...options, sha256 });
  }

  /** The latest records of the log that match, oldest first. */
  audit({ limit = 100, ...query }: AuditQuery = {}): Promise<Json[]> {
    return this.operate("audit", { query, limit });
  }
}
