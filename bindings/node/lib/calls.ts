/** Takes one call to a tool that is not MCP's through the guard. */

import type { Host } from "./driver.js";
import { attempt, Refused, rethrow } from "./errors.js";
import { type Json, Withdrawal } from "./hooks.js";
import { Input, LARGE, type NativeCall, type NativeTools } from "./native.js";
import type { Ask, Event } from "./types.js";

type Awaitable<T> = T | Promise<T>;

/** What the guard has made of a result. */
export interface Changed {
  value: Json;
  /** Warnings for the model. */
  notices: string[];
}

/** How a call begins, if not as the model wrote it: with other arguments, or with a hook's answer. */
export type Start = { arguments: Json } | Changed | undefined;

type Step = { events: Event[] } & (
  | { action: "run"; arguments?: Json }
  | { action: "return"; value?: Json; notices: string[] }
  | { action: "refuse"; message: string; refusal: object }
  | ({ action: "ask"; timeoutMs: number } & Ask)
);

const LATE = '{"action":"fail","reason":"it did not answer in time"}';

/** Each method gives a promise only if it has to wait, and fails with `Refused`. */
export class Call {
  readonly #native: NativeCall;

  constructor(
    tools: NativeTools,
    private readonly host: Host,
    private readonly name: string,
  ) {
    this.#native = tools.call();
  }

  start(args: unknown): Awaitable<Start> {
    return this.#give(Input.Arguments, dump(args));
  }

  finish(value: unknown): Awaitable<Changed | undefined> {
    return this.#give(Input.Value, dump(value)) as Awaitable<Changed | undefined>;
  }

  fail(message: string): Awaitable<Changed | undefined> {
    return this.#give(Input.Error, message) as Awaitable<Changed | undefined>;
  }

  #give(input: Input, text: string, isSlow = false): Awaitable<Start> {
    if (!isSlow && !this.host.isRemote && text.length < LARGE) {
      return this.#follow(attempt(() => this.#native.step(input, this.name, text)));
    }
    return this.#native.stepLater(input, this.name, text).then((s) => this.#follow(s), rethrow);
  }

  #follow(json: string | null): Awaitable<Start> {
    if (json === null) return undefined;
    const step: Step = JSON.parse(json);
    for (const event of step.events) this.host.report(event);
    switch (step.action) {
      case "run":
        return "arguments" in step ? { arguments: step.arguments } : undefined;
      case "return":
        return "value" in step ? { value: step.value, notices: step.notices } : undefined;
      case "refuse":
        throw new Refused(step.message, step.refusal);
      case "ask": {
        const isPerson = step.responder === "person";
        return then(this.#answer(step), (text) => this.#give(Input.Answer, text, isPerson));
      }
    }
  }

  #answer(ask: Ask & { timeoutMs: number }): Awaitable<string> {
    const withdrawal = new Withdrawal();
    const answer = this.host.responder(ask)(ask.question, () => withdrawal.controller.signal);
    if (typeof answer === "string") return answer;
    return new Promise((resolve) => {
      const giveUp = (): void => {
        withdrawal.controller.abort();
        resolve(LATE);
      };
      const timer = setTimeout(giveUp, Math.min(ask.timeoutMs, 2 ** 31 - 1));
      answer.then(resolve).finally(() => clearTimeout(timer));
    });
  }
}

function then<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** What JSON has no form for is inspected as the list or text that a model would be shown. */
export function dump(value: unknown): string {
  return JSON.stringify(value, typeof value === "string" ? undefined : shown) ?? "null";
}

function shown(this: Json, key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object") return value;
  const own = this[key];
  if (own instanceof Uint8Array) return new TextDecoder().decode(own);
  return own instanceof Map || own instanceof Set ? [...own] : value;
}
