import { attempt, CallwardError, rethrow } from "./errors.js";
import { LARGE, type NativeSession, type Packed } from "./native.js";
import type { Written } from "./pieces.js";
import type {
  Ask,
  Event,
  Finding,
  Outgoing,
  OutgoingKind,
  Reply,
  Side,
  Step,
  Verdict,
} from "./types.js";

type Head = [
  Verdict,
  [Side, number | null, OutgoingKind, number][],
  [number, Ask["responder"], number, number, number][],
  number[],
  boolean,
  number[],
  Event[],
  Finding[],
  Errand[],
];

/** @internal The ticket of a message that waits for the store, and whether there is a write to run. */
export type Errand = [ticket: number, hasWrite: boolean];
/** @internal */
export type DriversStep = Step & { errands?: Errand[] };

const LONE_SURROGATES = /\p{Surrogate}/gu;

/**
 * Guards one connection. It is handed messages, and says what to send and whom to ask. `now` is in
 * the milliseconds of `Date.now()`, and is for tests. Let one `…Async` call end before the next.
 */
export class Session {
  readonly #native: NativeSession;

  /** @internal */
  constructor(native: NativeSession) {
    this.#native = native;
  }

  /**
   * Decides on one message or batch. Bad input is a verdict, never an exception. `token` is the
   * host's number for this input, from 1, which steps repeat as a `cause`.
   */
  inspect(from: Side, message: string | Uint8Array, now?: number, token = 0): Step {
    const fromServer = isServer(from);
    return unpack(
      attempt(() => this.#native.inspect(fromServer, escaped(message), now, token)),
      from,
      token,
    );
  }

  /** As `inspect`, on another thread. */
  async inspectAsync(
    from: Side,
    message: string | Uint8Array,
    now?: number,
    token = 0,
  ): Promise<Step> {
    const fromServer = isServer(from);
    const packed = attempt(() =>
      this.#native.inspectLater(fromServer, escaped(message), now, token),
    );
    return unpack(await packed.catch(rethrow), from, token);
  }

  /** Goes on with the message that an ask held. A ticket that is no longer open is ignored. */
  resume(ticket: number, reply: Reply | string, now?: number): Step {
    return unpack(attempt(() => this.#native.resume(ticket, json(reply), now)));
  }

  /** As `resume`, on another thread. */
  async resumeAsync(ticket: number, reply: Reply | string, now?: number): Promise<Step> {
    const packed = attempt(() => this.#native.resumeLater(ticket, json(reply), now));
    return unpack(await packed.catch(rethrow));
  }

  /** When to call `expire`. Any other call may change it. */
  deadline(): number | null {
    return attempt(() => this.#native.deadline());
  }

  /** Ends the waits that have run out. Calling it early does no harm. */
  expire(now?: number): Step {
    return unpack(attempt(() => this.#native.expire(now)));
  }

  /** As `expire`, on another thread. */
  async expireAsync(now?: number): Promise<Step> {
    return unpack(await attempt(() => this.#native.expireLater(now)).catch(rethrow));
  }

  /** Answers every open request with an error, because a side has gone. */
  close(now?: number): Step {
    return unpack(attempt(() => this.#native.close(now)));
  }

  /** As `close`, on another thread. */
  async closeAsync(now?: number): Promise<Step> {
    return unpack(await attempt(() => this.#native.closeLater(now)).catch(rethrow));
  }

  /** Whether a message is waiting inside the session. */
  isHolding(): boolean {
    return attempt(() => this.#native.isHolding());
  }

  /** Whether the next message of this side may have to wait for Redis, or for locked state. */
  mayWait(from: Side): boolean {
    return attempt(() => this.#native.mayWait(from === "server"));
  }

  /** Masks and screens text of the server's that comes outside any message, such as an error's. */
  inspectText(text: string): string {
    return attempt(() => this.#native.inspectText(text));
  }

  /** Notes what the user has typed. Calls may go to the addresses in it without approval. */
  async trustText(text: string): Promise<void> {
    await attempt(() => this.#native.trustTextLater(text)).catch(rethrow);
  }

  /** @internal From now on its steps may have errands. */
  wantErrands(): void {
    this.#native.wantErrands();
  }

  /** @internal */
  runErrand(ticket: number): Promise<void> {
    return this.#native.runErrandLater(ticket).catch(rethrow);
  }

  /** @internal */
  async resumeErrand(ticket: number): Promise<DriversStep> {
    return unpack(await this.#native.resumeErrandLater(ticket).catch(rethrow));
  }

  /**
   * @internal As `inspect`, for what `JSON.stringify` wrote, and on another thread if that may be
   * slow. For a message that only passes it gives the deadline, or zero if there is none.
   */
  feed(from: Side, json: Written, token: number): DriversStep | Promise<DriversStep> | number {
    const fromServer = from === "server";
    let later: Promise<Packed>;
    try {
      const isShort = json.reduce((length, piece) => length + piece.length, 0) < LARGE;
      const packed = isShort && this.#native.inspectUnlessSlow(fromServer, json, token);
      if (packed !== false)
        return typeof packed === "number" ? packed : unpack(packed, from, token);
      later = this.#native.inspectPiecesLater(fromServer, json, token);
    } catch (error) {
      rethrow(error);
    }
    return later.then((packed) => unpack(packed, from, token), rethrow);
  }

  /** `headers`, with those that repeat the body made to agree with `message`. */
  mirrorHeaders(message: string, headers: Record<string, string> = {}): Record<string, string> {
    return Object.fromEntries(
      attempt(() => this.#native.mirrorHeaders(message, Object.entries(headers))),
    );
  }

  /**
   * A function that takes the next bytes of the server's standard error, and returns the lines that
   * they complete, masked. Call it with nothing at the end.
   */
  logFilter(): (bytes?: Uint8Array) => string {
    const filter = attempt(() => this.#native.logFilter());
    return (bytes = new Uint8Array()) => attempt(() => filter.feed(bytes));
  }
}

function isServer(side: Side): boolean {
  if (side !== "client" && side !== "server") {
    throw new CallwardError("usage", "the sender must be `client` or `server`");
  }
  return side === "server";
}

/** In JSON text a lone surrogate can be an escape, and N-API would replace the character itself. */
function escaped<T extends string | Uint8Array>(text: T): T | string {
  if (typeof text !== "string" || text.isWellFormed()) return text;
  return text.replace(LONE_SURROGATES, (lone) => `\\u${lone.charCodeAt(0).toString(16)}`);
}

function json(reply: Reply | string): string {
  return typeof reply === "string" ? escaped(reply) : JSON.stringify(reply);
}

function unpack(packed: Packed, from?: Side, token = 0): DriversStep {
  if (packed === null) {
    return passing(outgoing(from === "server" ? "client" : "server", null, "unchanged", token), []);
  }
  const text = (place: number): string => packed[place] as string;
  if (packed[0] === "client" || packed[0] === "server") {
    const cause = Number(text(2));
    return passing(outgoing(packed[0], text(1), "unchanged", cause), [cause]);
  }
  const head: Head = JSON.parse(packed[0]);
  const [verdict, send, asks, withdrawn, holdsInput, released, events, findings, errands] = head;
  return {
    verdict,
    send: send.map(([to, place, kind, cause]) => {
      return outgoing(to, place === null ? null : text(place), kind, cause);
    }),
    asks: asks.map(([ticket, responder, index, cause, place]) => {
      return { ticket, responder, index, cause, question: text(place) };
    }),
    withdrawn,
    holdsInput,
    released,
    events,
    findings,
    ...(errands.length > 0 && { errands }),
  };
}

function outgoing(to: Side, text: string | null, kind: OutgoingKind, cause: number): Outgoing {
  return cause === 0 ? { to, text } : { to, text, kind, cause };
}

function passing(message: Outgoing, released: number[]): Step {
  return {
    verdict: "pass",
    send: [message],
    asks: [],
    withdrawn: [],
    holdsInput: false,
    released,
    events: [],
    findings: [],
  };
}
