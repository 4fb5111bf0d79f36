/**
 * The loop that every adapter shares: hand on what a step sends, answer its asks, keep its time.
 *
 * An SDK's message comes with things that its JSON lacks, such as options and a promise. The driver
 * keeps them in a `Parcel` while the message is held, and finds them again when it leaves.
 */

import { AsyncResource } from "node:async_hooks";
import { rethrow } from "./errors.js";
import { type Json, type Responder, Withdrawal } from "./hooks.js";
import type { Session } from "./session.js";
import type { Ask, Event, Side, Step } from "./types.js";

/** From this many characters, a message is inspected on the thread pool. */
const LARGE = 256 * 1024;
const LONGEST_TIMER = 2 ** 31 - 1;

export interface Parcel {
  from: Side;
  message: Json;
  /** The asynchronous context in which the message came, once it has had to wait. */
  context?: AsyncResource;
}

export interface Host {
  responder(ask: Ask): Responder;
  report(event: Event): void;
}

export interface Outlet<P extends Parcel> {
  /** Sends a message to the other side as it came. */
  passOn(parcel: P): void;
  /** Sends a message that the guard changed. */
  sendChanged(parcel: P, message: Json, text: string): void;
  /** Sends a message that the guard made. `request` is the one that it answers or serves. */
  sendOwn(to: Side, message: Json, text: string, request: P | undefined): void;
  /** Hears that nothing more will be sent of this message. */
  release(parcel: P): void;
  /** Hears that the session cannot go on. */
  fail(error: unknown): void;
}

export function other(side: Side): Side {
  return side === "client" ? "server" : "client";
}

type Key = string | number;

/** Never 0. V8 caches the text of a number, and grows its young heap for what such caches keep. */
function keyOf(from: Side, isRequest: boolean, id: unknown): Key {
  const kind = (from === "client" ? 1 : 3) + Number(isRequest);
  const isCounter = typeof id === "number" && id >>> 0 === id;
  return isCounter ? id * 4 + kind : `${kind} ${typeof id} ${id}`;
}

function keyOfParcel({ from, message }: Parcel): Key {
  return keyOf(from, message.method !== undefined, message.id);
}

export class Driver<P extends Parcel> {
  readonly #held = new Map<Key, P>();
  readonly #asks = new Map<number, Withdrawal>();
  /** What waits for the step that is being made or carried out, since order matters. */
  readonly #queue: (() => Promise<void> | undefined)[] = [];
  readonly #closing: (() => void)[] = [];
  #isBusy = false;
  #timer: { deadline: number; handle: NodeJS.Timeout } | undefined;

  constructor(
    readonly session: Session,
    private readonly host: Host,
    private readonly outlet: Outlet<P>,
  ) {}

  feed(parcel: P, text: string): void {
    this.#inTurn(parcel, () => {
      if (parcel.message.method === "notifications/cancelled") {
        this.#drop(keyOf(parcel.from, true, parcel.message.params?.requestId));
      }
      return text.length >= LARGE || this.session.mayWait(parcel.from)
        ? this.session.inspectAsync(parcel.from, text)
        : this.session.inspect(parcel.from, text);
    });
  }

  /**
   * Calls `done` once the answers that came before the end have left their hooks. It sends nothing
   * more: the far side has gone, and the SDK fails its own open requests.
   */
  close(done: () => void): void {
    this.#closing.push(done);
    if (!this.#isBusy) this.#work();
  }

  #closeIfDrained(): void {
    const isAnswer = ({ message }: P): boolean => message.method === undefined;
    if ([...this.#held.values()].some(isAnswer)) {
      // Callers are waiting, and nothing else may be keeping the process alive for them.
      this.#timer?.handle.ref();
      return;
    }
    clearTimeout(this.#timer?.handle);
    const waiting = this.#closing.splice(0);
    if (this.session.mayWait("client")) {
      this.#enqueue(() =>
        this.session.closeAsync().then(
          (step) => this.#finish(() => step, waiting),
          (error) => this.#finish(() => rethrow(error), waiting),
        ),
      );
    } else {
      this.#finish(() => this.session.close(), waiting);
    }
  }

  #finish(close: () => Step, waiting: (() => void)[]): void {
    try {
      this.#carryOut({ ...close(), send: [] }, undefined);
    } catch (error) {
      this.outlet.fail(error);
    }
    for (const key of this.#held.keys()) this.#drop(key);
    for (const done of waiting) done();
  }

  #inTurn(cause: P | undefined, make: () => Step | Promise<Step>): void {
    if (cause && this.#isBusy) keepContext(cause);
    this.#enqueue(() => {
      const step = make();
      if (!(step instanceof Promise)) return void this.#run(step, cause);
      if (cause) keepContext(cause);
      return step.then((made) => this.#run(made, cause));
    });
  }

  #enqueue(job: () => Promise<void> | undefined): void {
    this.#queue.push(job);
    if (!this.#isBusy) this.#work();
  }

  #work(): void {
    this.#isBusy = true;
    for (let job = this.#queue.shift(); job; job = this.#queue.shift()) {
      try {
        const pending = job();
        if (pending) {
          return void pending.catch((error) => this.outlet.fail(error)).then(() => this.#work());
        }
      } catch (error) {
        this.outlet.fail(error);
      }
    }
    this.#isBusy = false;
    if (this.#closing.length > 0) this.#closeIfDrained();
  }

  #run(step: Step, cause: P | undefined): void {
    this.#carryOut(step, cause);
    if (this.#held.size > 0 && !this.session.isHolding()) {
      for (const key of this.#held.keys()) this.#drop(key);
    }
    this.#keepTime();
  }

  #carryOut(step: Step, cause: P | undefined): void {
    for (const event of step.events) this.host.report(event);
    for (const ticket of step.withdrawn) {
      this.#asks.get(ticket)?.controller.abort();
      this.#asks.delete(ticket);
    }
    const key = cause && (step.verdict === "held" || this.#held.size > 0) && keyOfParcel(cause);
    if (cause && step.verdict === "held") {
      if (key && cause.message.id !== undefined && !this.#held.has(key)) this.#held.set(key, cause);
      if (step.asks.length === 0) keepContext(cause);
    }
    for (const { to, text } of step.send) {
      if (text !== null) this.#send(to, text, step, cause);
      else if (cause) this.#passOn(cause);
    }
    for (const ask of step.asks) this.#ask(ask, cause);
    if (cause && !(key && this.#held.get(key) === cause)) this.outlet.release(cause);
  }

  /** If one message passes after a resume, it is the ask's subject, whose text need not be parsed. */
  #resume(ask: Ask, reply: string, subject: P | undefined): Step {
    const step = this.session.resume(ask.ticket, reply);
    const [only] = step.send;
    if (subject && only && step.verdict === "pass" && step.send.length === 1) only.text = null;
    return step;
  }

  #passOn(parcel: P): void {
    const key = this.#held.size > 0 && keyOfParcel(parcel);
    if (key && this.#held.get(key) === parcel) this.#held.delete(key);
    inContext(parcel, () => this.outlet.passOn(parcel));
  }

  #send(to: Side, text: string, step: Step, cause: P | undefined): void {
    const message = JSON.parse(text);
    if (Array.isArray(message)) {
      for (const member of message) this.#send(to, JSON.stringify(member), step, undefined);
      return;
    }
    const isRequest = message.method !== undefined;
    const key = keyOf(other(to), isRequest, message.id);
    const same = this.#take(key) ?? (cause && keyOfParcel(cause) === key ? cause : undefined);
    const answered = isRequest ? undefined : this.#answered(keyOf(to, true, message.id), cause);
    if (same) {
      const isUntouched = step.verdict === "pass";
      inContext(same, () =>
        isUntouched ? this.outlet.passOn(same) : this.outlet.sendChanged(same, message, text),
      );
    } else {
      const request = isRequest ? this.#served(cause) : answered;
      inContext(request, () => this.outlet.sendOwn(to, message, text, request));
    }
    if (answered) this.outlet.release(answered);
  }

  /** The request in hand comes first: it may be refused for having a held one's id. */
  #answered(key: Key, cause: P | undefined): P | undefined {
    const isOther = cause && keyOfParcel(cause) === key && this.#held.get(key) !== cause;
    return isOther ? cause : this.#take(key);
  }

  /** The held call that a request of the guard's own is for. */
  #served(cause: P | undefined): P | undefined {
    const isCall = (parcel: P): boolean => parcel.from === "client" && "method" in parcel.message;
    return cause && isCall(cause) ? cause : [...this.#held.values()].findLast(isCall);
  }

  #ask(ask: Ask, cause: P | undefined): void {
    const subject = this.#subjectOf(ask, cause);
    // What is still held may leave from a task that is not its sender's.
    if (!subject && cause) keepContext(cause);
    const withdrawal = new Withdrawal();
    const signal = (): AbortSignal => withdrawal.controller.signal;
    inContext(subject, () => {
      const reply = this.host.responder(ask)(ask.question, signal);
      if (typeof reply === "string" && !this.#isSlow(ask, reply)) {
        return this.#carryOut(this.#resume(ask, reply, subject), subject);
      }
      if (subject) keepContext(subject);
      this.#asks.set(ask.ticket, withdrawal);
      Promise.resolve(reply).then((text) => {
        if (!this.#asks.delete(ask.ticket)) return;
        this.#inTurn(subject, () =>
          this.#isSlow(ask, text)
            ? this.session.resumeAsync(ask.ticket, text)
            : this.#resume(ask, text, subject),
        );
      });
    });
  }

  /** A person's answer goes to the store, and with Redis so does any other. */
  #isSlow(ask: Ask, reply: string): boolean {
    const isLarge = ask.question.length + reply.length >= LARGE;
    return isLarge || ask.responder === "person" || this.session.mayWait("client");
  }

  /**
   * The message that an ask is about, if that is certain. One message can release others, so it
   * need not be the one in hand.
   */
  #subjectOf(ask: Ask, cause: P | undefined): P | undefined {
    const isOnly = this.#held.size === 1 && cause && this.#held.has(keyOfParcel(cause));
    if (isOnly || this.#held.size === 0) return cause;
    if (ask.responder === "person") return undefined;
    const { from, id } = JSON.parse(ask.question);
    if (id === undefined) return cause;
    return this.#held.get(keyOf(from, true, id)) ?? this.#held.get(keyOf(other(from), false, id));
  }

  #take(key: Key): P | undefined {
    const parcel = this.#held.get(key);
    this.#held.delete(key);
    return parcel;
  }

  #drop(key: Key): void {
    const parcel = this.#take(key);
    if (parcel) this.outlet.release(parcel);
  }

  /** A timer that runs out early does no harm, so it is only ever moved forward. */
  #keepTime(): void {
    const deadline = this.session.deadline();
    if (deadline === null || (this.#timer && this.#timer.deadline <= deadline)) return;
    clearTimeout(this.#timer?.handle);
    const expire = (): void => {
      this.#timer = undefined;
      this.#inTurn(undefined, () => this.session.expireAsync());
    };
    const delay = Math.min(Math.max(deadline - Date.now(), 1), LONGEST_TIMER);
    this.#timer = { deadline, handle: setTimeout(expire, delay).unref() };
  }
}

/** Hosts keep the current user or trace in AsyncLocalStorage, which a wait in a queue would lose. */
function keepContext(parcel: Parcel): void {
  parcel.context ??= new AsyncResource("callward");
}

function inContext(parcel: Parcel | undefined, work: () => void): void {
  if (parcel?.context) parcel.context.runInAsyncScope(work);
  else work();
}
