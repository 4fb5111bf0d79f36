/** The addon that `../src` builds. Its JSON results are read in `guard.ts` and `session.ts`. */

import { CallwardError } from "./errors.js";
import { addon, missing } from "./paths.js";

/** From this many characters, a text is inspected on the thread pool. */
export const LARGE = 256 * 1024;

export type Packed = [head: string, ...texts: string[]] | null;
type Pairs = [string, string][];

export interface NativeSession {
  inspect(
    fromServer: boolean,
    message: string | Uint8Array,
    now: number | undefined,
    token: number,
  ): Packed;
  inspectLater(
    fromServer: boolean,
    message: string | Uint8Array,
    now: number | undefined,
    token: number,
  ): Promise<Packed>;
  resume(ticket: number, answer: string, now?: number): Packed;
  resumeLater(ticket: number, answer: string, now?: number): Promise<Packed>;
  expire(now?: number): Packed;
  expireLater(now?: number): Promise<Packed>;
  closeLater(now?: number): Promise<Packed>;
  close(now?: number): Packed;
  deadline(): number | null;
  isHolding(): boolean;
  mayWait(fromServer: boolean): boolean;
  inspectText(text: string): string;
  mirrorHeaders(message: string, headers: Pairs): Pairs;
  logFilter(): { feed(bytes: Uint8Array): string };
}

/** What a call to a function is given next. */
export const Input = { Arguments: 0, Answer: 1, Value: 2, Error: 3 } as const;
export type Input = (typeof Input)[keyof typeof Input];

export interface NativeCall {
  step(input: Input, name: string, text: string): string | null;
  stepLater(input: Input, name: string, text: string): Promise<string | null>;
}

export interface NativeTools {
  declare(definition: string): void;
  trustTextLater(text: string): Promise<void>;
  call(): NativeCall;
}

export interface NativeGuard {
  tools(
    server: string,
    principal: string | undefined,
    client: string | undefined,
    hostApproves: boolean,
  ): NativeTools;
  operateLater(request: string): Promise<string>;
  warnings(): string;
  isStateRemote(): boolean;
  scan(text: string): string | null;
  scanLater(text: string): Promise<string | null>;
  scanTool(definition: string): string | null;
  redactions(text: string): string | null;
  redactionsLater(text: string): Promise<string | null>;
  addHook(options: string): number;
  addTool(definition: string, timeoutMs: number): number;
  session(
    server: string,
    principal: string | undefined,
    client: string | undefined,
    given: Pairs,
    hostApproves: boolean,
  ): NativeSession;
}

interface Addon {
  VERSION: string;
  Guard: new (json: string | undefined, path: string | undefined) => NativeGuard;
  nameFromCommand(command: string[]): string;
  nameFromUrl(url: string): string;
}

function load(): Addon {
  const module = { exports: {} };
  try {
    process.dlopen(module, addon);
  } catch (cause) {
    throw new CallwardError("install", missing, { cause });
  }
  return module.exports as Addon;
}

export const native: Addon = load();
