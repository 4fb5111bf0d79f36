/**
 * The security layer for Model Context Protocol traffic.
 *
 *     await client.connect(new Guard().wrap(transport, { name: "files" }));
 *
 * One CommonJS build serves `require` and `import`, so that both see the same classes.
 */

import { native } from "./native.js";

export type { Config } from "./config.js";
export { CallwardError, type ErrorCode, Refused } from "./errors.js";
export {
  type ConnectionOptions,
  type FunctionOptions,
  Guard,
  type GuardOptions,
  type Server,
} from "./guard.js";
export type {
  Answer,
  Approval,
  Approver,
  Choice,
  Hook,
  HookOptions,
  LocalTool,
  Message,
  ToolOptions,
} from "./hooks.js";
export type { Principal } from "./options.js";
export { command } from "./paths.js";
export type { Session } from "./session.js";
export type { AuditQuery, Change, HeldCall } from "./state.js";
export type { Transport } from "./transport.js";
export type * from "./types.js";

export const version: string = native.VERSION;
