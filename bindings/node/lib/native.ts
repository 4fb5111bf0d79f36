/** The addon that `../src` builds. Its JSON results are read in `guard.ts` and `session.ts`. */

import { loadAddon } from "./addon.js";

/** From this many characters, a text is inspected on another thread. */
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
  inspectUnlessSlow(fromServer: boolean, pieces: string[], token: number): Packed | number | false;
  inspectPiecesLater(fromServer: boolean, pieces: string[], token: number): Promise<Packed>;
  wantErrands(): void;
  runErrandLater(ticket: number): Promise<void>;
  resumeErrandLater(ticket: number): Promise<Packed>;
  trustTextLater(text: string): Promise<void>;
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
export const Input = { Arguments: 0, Answer: 1, Value: 2, Error: 3, Thread: 4 } as const;
export type Input = (typeof Input)[keyof typeof Input];

export interface NativeTools {
  declare(definition: string): void;
  trustTextLater(text: string): Promise<void>;
  step(call: number, input: Input, name: string, text: string): string | null;
  stepLater(call: number, input: Input, name: string, text: string): Promise<string | null>;
  abandon(call: number): void;
}

export interface NativeClient {
  name: string | undefined;
  principal: string | undefined;
  claims: string;
  hostApproves: boolean;
}

export interface NativeGuard {
  tools(server: string, client: NativeClient): NativeTools;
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
    server: { name: string; given: Pairs; folders: string[]; isOwn: boolean },
    client: NativeClient,
  ): NativeSession;
}

interface Addon {
  VERSION: string;
  Guard: new (json: string | undefined, path: string | undefined) => NativeGuard;
  nameFromCommand(command: string[]): string;
  nameFromUrl(url: string): string;
}

const loaded = loadAddon();

export const addon: string = loaded.file;
export const native = loaded.exports as Addon;
