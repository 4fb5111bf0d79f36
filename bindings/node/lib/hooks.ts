/** What hooks, local tools and approvers are handed, and how what they do becomes a reply. */

import { util } from "./builtins.js";
import { CallwardError } from "./errors.js";
import type { Finding, Reply, Side, Stage } from "./types.js";

// biome-ignore lint/suspicious/noExplicitAny: a peer's JSON has any shape, as from JSON.parse.
export type Json = any;
type Awaitable<T> = T | PromiseLike<T>;

// biome-ignore lint/suspicious/noConfusingVoidType: most hooks end without a `return`.
export type Hook = (message: Message) => Awaitable<Answer | void>;
export type LocalTool = (args: Json, message: Message) => unknown;
/** `later` refuses the call now. It passes when it is made again after `guard.approve`. */
export type Choice = "once" | "connection" | "no" | "later" | boolean;
export type Approver = (approval: Approval) => Awaitable<Choice>;

/** A hook sees the messages that every given filter matches. */
export interface HookOptions {
  /** Its name in refusals and the audit log; the function's if absent. */
  name?: string;
  on?: Stage | Stage[];
  methods?: string | string[];
  servers?: string | string[];
  /** With this, it sees nothing but calls. */
  tools?: string | string[];
  /** Whose requests and notifications it sees, with their answers. */
  from?: Side;
  /** How long it may take; 10,000 if absent. */
  timeoutMs?: number;
  /** An observer can change and stop nothing, and its failure is only logged. */
  observer?: boolean;
}

/** A tool's definition, as in `tools/list`. */
export interface ToolOptions {
  name: string;
  description?: string;
  inputSchema?: object;
  /** How long it may take; 60,000 if absent. */
  timeoutMs?: number;
  [member: string]: unknown;
}

/** What a hook returns to do more than continue. The methods of `Message` make one. */
export class Answer {
  /** @internal */
  constructor(readonly reply: Reply) {}
}

/** The signal of an ask. Making one takes longer than most hooks, so it is made when it is read. */
export class Withdrawal {
  #controller: AbortController | undefined;

  get controller(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }
}

/** A message as a hook or a local tool sees it: a copy, in which secrets are placeholders. */
export class Message {
  stage: Stage;
  /** Who sent the request or notification. */
  from: Side;
  method: string;
  server: string;
  principal: string;
  findings: Finding[];
  id: string | number | undefined;
  tool: string | undefined;
  /** Those of the request, also when this is its result or error. */
  params: Json;
  result: Json;
  error: Json;
  /** Fields for the call's audit record. */
  audit: Record<string, unknown> = {};
  readonly #signal: () => AbortSignal;

  /** @internal */
  constructor(question: string, signal: () => AbortSignal) {
    const read = JSON.parse(question);
    this.stage = read.stage;
    this.from = read.from;
    this.method = read.method;
    this.server = read.server;
    this.principal = read.principal;
    this.findings = read.findings;
    this.id = read.id;
    this.tool = read.tool;
    this.params = read.params;
    this.result = read.result;
    this.error = read.error;
    this.#signal = signal;
  }

  /** The arguments in `params`; empty if there are none. */
  get arguments(): Json {
    this.params ??= {};
    this.params.arguments ??= {};
    return this.params.arguments;
  }

  /** Aborts when the answer is no longer wanted. */
  get signal(): AbortSignal {
    return this.#signal();
  }

  /** Continues with `value` as the params, result or error; by default, with this copy's. */
  change(value?: unknown): Answer {
    const own = this.stage === "result" || this.stage === "error" ? this[this.stage] : this.params;
    return new Answer({ action: "change", value: value === undefined ? own : value });
  }

  /**
   * Answers in the peer's place, or recovers from its error. For a call, anything but a tool
   * result is wrapped in one.
   */
  respond(value: unknown): Answer {
    return new Answer({ action: "respond", value: value ?? null });
  }

  /** Refuses, with a reason that the model is shown. */
  abort(reason: string): Answer {
    return new Answer({ action: "abort", reason });
  }
}

/** A call that needs a person's yes. Its secrets are placeholders. */
export interface Approval {
  id: string;
  server: string;
  principal: string;
  tool: string;
  rule: string;
  reason: string;
  arguments: Json;
  /** All of the above, in words for a person. */
  prompt: string;
  choices: string[];
  /** Aborts when the answer is no longer wanted. */
  signal: AbortSignal;
}

/** Answers a question with JSON. It never throws: a failure is an answer too. */
export type Responder = (question: string, signal: () => AbortSignal) => string | Promise<string>;

const CONTINUE = '{"action":"continue"}';

export function hookResponder(hook: Hook): Responder {
  return responder(readMessage, hook, writeAnswer);
}

export function toolResponder(tool: LocalTool): Responder {
  return responder(
    readMessage,
    (message) => tool(message.arguments, message),
    (message, value) =>
      writeAnswer(message, value instanceof Answer ? value : message.respond(value)),
  );
}

export function approvalResponder(approver: Approver): Responder {
  const read = (question: string, signal: () => AbortSignal): Approval => {
    return { ...JSON.parse(question), signal: signal() };
  };
  return responder(read, approver, (_, value) => {
    const action = value === true ? "once" : value === false ? "no" : (value ?? "no");
    if (!["once", "connection", "no", "later"].includes(action as string)) {
      throw new TypeError('an approver returns true, false, "once", "connection", "no" or "later"');
    }
    return JSON.stringify({ action });
  });
}

function readMessage(question: string, signal: () => AbortSignal): Message {
  return new Message(question, signal);
}

function writeAnswer(message: Message, value: unknown): string {
  const audit = Object.keys(message.audit).length > 0 ? message.audit : undefined;
  if (value === undefined) return audit ? JSON.stringify({ action: "continue", audit }) : CONTINUE;
  if (value instanceof Answer) return JSON.stringify({ ...value.reply, audit });
  throw new TypeError("a hook must return nothing, or message.change(), .respond() or .abort()");
}

function responder<T>(
  read: (question: string, signal: () => AbortSignal) => T,
  call: (subject: T) => unknown,
  write: (subject: T, value: unknown) => string,
): Responder {
  if (typeof call !== "function") throw new CallwardError("usage", "expected a function");
  return (question, signal) => {
    try {
      const subject = read(question, signal);
      const value = call(subject);
      if (typeof (value as PromiseLike<unknown>)?.then !== "function") return write(subject, value);
      return Promise.resolve(value)
        .then((settled) => write(subject, settled))
        .catch(failure);
    } catch (error) {
      return failure(error);
    }
  };
}

function failure(error: unknown): string {
  const reason = error instanceof Error ? `${error.name}: ${error.message}` : util.inspect(error);
  return JSON.stringify({ action: "fail", reason });
}
