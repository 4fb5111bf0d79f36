import { fileURLToPath } from "node:url";
import type { Config } from "./config.js";
import type { Host } from "./driver.js";
import { attempt, CallwardError, rethrow } from "./errors.js";
import {
  type Approver,
  approvalResponder,
  type Hook,
  type HookOptions,
  hookResponder,
  type Json,
  type LocalTool,
  type Responder,
  type ToolOptions,
  toolResponder,
} from "./hooks.js";
import * as launch from "./launch.js";
import { type NativeGuard, native } from "./native.js";
import { Session } from "./session.js";
import { Link, type Transport } from "./transport.js";
import type { Ask, Event, Finding, SessionOptions } from "./types.js";

export interface GuardOptions {
  /** Is asked about calls that need a person's yes. */
  approve?: Approver | undefined;
  /** Hears of what the guard does. Without it, warnings and errors go to stderr. */
  onEvent?: ((event: Event) => void) | undefined;
}

/** A server of the MCP SDK, of either level. */
export interface Server {
  connect(transport: Json): Promise<void>;
}

/** The compiled rules and shared state. One guard serves any number of connections. */
export class Guard {
  readonly #native: NativeGuard;
  readonly #responders: Record<Ask["responder"], Responder[]> = { hook: [], tool: [], person: [] };
  readonly #host: Host;

  /**
   * `config` is an object or the path of a file. Without it, `CALLWARD_CONFIG` is read, else the
   * user's own file, else the defaults hold.
   */
  constructor(config?: Config | string | URL, { approve, onEvent = print }: GuardOptions = {}) {
    this.#native = attempt(() => {
      const path = config instanceof URL ? fileURLToPath(config) : config;
      return typeof path === "string" || path === undefined
        ? new native.Guard(undefined, path)
        : new native.Guard(JSON.stringify(config), undefined);
    });
    if (approve) this.#responders.person.push(approvalResponder(approve));
    this.#host = {
      responder: ({ responder, index }) => this.#responders[responder][index] as Responder,
      report(event) {
        try {
          onEvent(event);
        } catch (error) {
          console.error("callward: the listener for events failed:", error);
        }
      },
    };
  }

  /** The secrets, personal data and injections in `text`, with offsets that index `text` itself. */
  scan(text: string): Finding[] {
    return list(attempt(() => this.#native.scan(text)));
  }

  /** As `scan`, on Node's thread pool. */
  async scanAsync(text: string): Promise<Finding[]> {
    return list(await attempt(() => this.#native.scanLater(text)).catch(rethrow));
  }

  /**
   * The findings in a definition, given as an object or JSON. Each has the JSON pointer of its
   * string or key, and offsets into that string.
   */
  scanTool(tool: object | string): Finding[] {
    const json = typeof tool === "string" ? tool : JSON.stringify(tool);
    return list(attempt(() => this.#native.scanTool(json)));
  }

  /** `text` with placeholders for its secrets, and for values that this guard has masked before. */
  redact(text: string): string {
    return spliced(
      text,
      attempt(() => this.#native.redactions(text)),
    );
  }

  /** As `redact`, on Node's thread pool. */
  async redactAsync(text: string): Promise<string> {
    return spliced(text, await attempt(() => this.#native.redactionsLater(text)).catch(rethrow));
  }

  /**
   * Guards a client's transport in place, and returns it. `name` and `given` are taken from the
   * transport where it shows them.
   */
  wrap<T extends Transport>(transport: T, options: Partial<SessionOptions> = {}): T {
    if (typeof transport?.send !== "function" || typeof transport.start !== "function") {
      throw new CallwardError("usage", "`wrap` takes a transport, with `start` and `send`");
    }
    const name = options.name ?? launch.defaultName(transport);
    const given = { ...launch.given(transport), ...options.given };
    const settled = { ...options, name, given };
    new Link(transport, "client", this.#host, () => this.session(settled));
    // On stdio the v2 client takes the server's instructions from a second process, whose transport
    // it makes with `new transport.constructor(…)`.
    const value = new Proxy(transport.constructor as new () => T, {
      construct: (Class, args) => this.wrap(Reflect.construct(Class, args), settled),
    });
    Object.defineProperty(transport, "constructor", { value, configurable: true, writable: true });
    return transport;
  }

  /** Guards every connection that a server accepts from now on, and returns the server. */
  protect<S extends Server>(server: S, options: SessionOptions): S {
    // `McpServer` hands its connections to the server inside it, and the SDK may go to either.
    const inner: Server = (server as Json)?.server ?? server;
    if (typeof inner?.connect !== "function") {
      throw new CallwardError("usage", "`protect` takes a server, with `connect`");
    }
    // A bad name is reported now, and not to the first client.
    this.session(options);
    const connect = inner.connect.bind(inner);
    inner.connect = (transport) => {
      new Link(transport, "server", this.#host, () => this.session(options));
      return connect(transport);
    };
    return server;
  }

  /** Starts to guard one connection, for a host that moves the messages itself. */
  session(options: SessionOptions): Session {
    const { name, principal, client, given = {} } = options ?? {};
    if (typeof name !== "string") throw new CallwardError("usage", "give the server's `name`");
    const pairs = Object.entries(given).filter(
      (pair): pair is [string, string] => typeof pair[1] === "string",
    );
    const approves = this.#responders.person.length > 0;
    return new Session(
      attempt(() => this.#native.session(name, principal, client, pairs, approves)),
    );
  }

  /** Runs the hook, tool or approver that `ask` is for. Hand the result to `Session.resume`. */
  async answer(ask: Ask, signal?: AbortSignal): Promise<string> {
    return this.#host.responder(ask)(ask.question, () => signal ?? new AbortController().signal);
  }

  /**
   * Adds a function to the end of the chain of hooks. If it throws or takes too long, the message
   * is refused, unless it is an observer.
   */
  hook(hook: Hook): this;
  hook(options: HookOptions, hook: Hook): this;
  hook(first: Hook | HookOptions, second?: Hook): this {
    const [options, hook] = typeof first === "function" ? [{}, first] : [first, second as Hook];
    const responder = hookResponder(hook);
    const on = typeof options.on === "string" ? [options.on] : options.on;
    const json = JSON.stringify({ name: hook.name || undefined, ...options, on });
    this.#responders.hook[attempt(() => this.#native.addHook(json))] = responder;
    return this;
  }

  /** Adds a function to every server's list of tools. */
  tool({ timeoutMs = 60_000, ...definition }: ToolOptions, tool: LocalTool): this {
    if (typeof tool !== "function") throw new CallwardError("usage", "expected a function");
    if (!(timeoutMs >= 1 && timeoutMs < 2 ** 32)) {
      throw new CallwardError("usage", "`timeoutMs` is from 1 to 4,294,967,295");
    }
    const index = attempt(() => this.#native.addTool(JSON.stringify(definition), timeoutMs));
    this.#responders.tool[index] = toolResponder(tool);
    return this;
  }
}

function print({ level, message }: Event): void {
  if (level === "warn" || level === "error") console.error("callward: %s", message);
}

function list<T>(json: string | null): T[] {
  return json === null ? [] : JSON.parse(json);
}

function spliced(text: string, redactions: string | null): string {
  let [out, at] = ["", 0];
  for (const [start, end, placeholder] of list<[number, number, string]>(redactions)) {
    out += text.slice(at, start) + placeholder;
    at = end;
  }
  return out + text.slice(at);
}
