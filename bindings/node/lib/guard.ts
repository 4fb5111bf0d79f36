import { url } from "./builtins.js";
import type { Config } from "./config.js";
import type { Host } from "./driver.js";
import { attempt, CallwardError, rethrow } from "./errors.js";
import { guarded } from "./functions.js";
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
import { checkOptions, nativeClient, type Principal, userOf } from "./options.js";
import { Session } from "./session.js";
import { State } from "./state.js";
import { type FunctionOptions, ToolSets } from "./toolsets.js";
import { Link, type Transport } from "./transport.js";
import type { Ask, Event, Finding, SessionOptions } from "./types.js";

export interface GuardOptions {
  /** Is asked about calls that need a person's yes. */
  approve?: Approver | undefined;
  /** Hears of what the guard does. Without it, warnings and errors go to stderr. */
  onEvent?: ((event: Event) => unknown) | undefined;
}

/** A function for `principal` is called as each connection begins. */
export type ConnectionOptions = Omit<SessionOptions, "principal"> & { principal?: Principal };

export interface ServerOptions extends ConnectionOptions {
  /** For a server that passes on the definitions of others. Your own change with each deploy. */
  pin?: boolean | undefined;
}

interface ServerFacts {
  folders?: string[];
  isOwn?: boolean;
}

const FUNCTION_OPTIONS: (keyof FunctionOptions)[] = [
  "name",
  "server",
  "principal",
  "client",
  "parameters",
  "readOnly",
  "openWorld",
];
const SESSION_OPTIONS: (keyof SessionOptions)[] = ["name", "principal", "client", "given"];

/** A server of the MCP SDK, of either level. */
export interface Server {
  connect(transport: Json): Promise<void>;
}

/** The compiled rules and shared state. One guard serves any number of connections. */
export class Guard extends State {
  readonly #native: NativeGuard;
  readonly #responders: Record<Ask["responder"], Responder[]> = { hook: [], tool: [], person: [] };
  readonly #host: Host;
  /** @internal */
  readonly toolSets: ToolSets;
  /** Guarding one of these again would judge each message under both principals. */
  readonly #wrapped = new WeakSet<object>();

  /**
   * `config` is an object or the path of a file. Without it, `CALLWARD_CONFIG` is read, else the
   * user's own file, else the defaults hold.
   */
  constructor(config?: Config | string | URL, options: GuardOptions = {}) {
    const { approve, onEvent = print } = checkOptions(options, ["approve", "onEvent"]);
    const loaded = attempt(() => {
      const path = config instanceof URL ? url.fileURLToPath(config) : config;
      return typeof path === "string" || path === undefined
        ? new native.Guard(undefined, path)
        : new native.Guard(JSON.stringify(config), undefined);
    });
    super(loaded);
    this.#native = loaded;
    if (approve) this.#responders.person.push(approvalResponder(approve));
    this.#host = {
      isRemote: loaded.isStateRemote(),
      responder: ({ responder, index }) => this.#responders[responder][index] as Responder,
      report(event) {
        try {
          const heard = onEvent(event);
          if (heard instanceof Promise) heard.catch(listenerFailed);
        } catch (error) {
          listenerFailed(error);
        }
      },
    };
    this.toolSets = new ToolSets(loaded, this.#host, Boolean(approve));
    for (const event of list<Event>(loaded.warnings())) this.#host.report(event);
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
  wrap<T extends Transport>(transport: T, options: Partial<ConnectionOptions> = {}): T {
    if (typeof transport?.send !== "function" || typeof transport.start !== "function") {
      throw new CallwardError("usage", "`wrap` takes a transport, with `start` and `send`");
    }
    checkOptions(options, SESSION_OPTIONS);
    this.#refuseIfWrapped(transport);
    const name = options.name ?? launch.defaultName(transport);
    const given = { ...launch.given(transport), ...options.given };
    const folders = launch.folders(transport);
    const settled = { ...options, name, given };
    new Link(transport, "client", this.#host, () => this.#connection(settled, { folders }));
    this.#wrapped.add(transport);
    // On stdio the v2 client takes the server's instructions from a second process, whose transport
    // it makes with `new transport.constructor(…)`.
    const value = new Proxy(transport.constructor as new () => T, {
      construct: (Class, args) => this.wrap(Reflect.construct(Class, args), settled),
    });
    Object.defineProperty(transport, "constructor", { value, configurable: true, writable: true });
    return transport;
  }

  /** Guards every connection that a server accepts from now on, and returns the server. */
  protect<S extends Server>(server: S, serverOptions: ServerOptions): S {
    const { pin, ...options } = checkOptions(serverOptions, [...SESSION_OPTIONS, "pin"]);
    // `McpServer` hands its connections to the server inside it, and the SDK may go to either.
    const inner: Server = (server as Json)?.server ?? server;
    if (typeof inner?.connect !== "function") {
      throw new CallwardError("usage", "`protect` takes a server, with `connect`");
    }
    // A bad name is reported now, and not to the first client.
    const isFixed = typeof options?.principal !== "function";
    this.#connection(isFixed ? options : { ...options, principal: undefined });
    this.#refuseIfWrapped(inner);
    this.#wrapped.add(inner);
    const connect = inner.connect.bind(inner);
    inner.connect = (transport) => {
      new Link(transport, "server", this.#host, () => this.#connection(options, { isOwn: !pin }));
      return connect(transport);
    };
    return server;
  }

  #connection(options: ConnectionOptions, server: ServerFacts = {}): Session {
    return this.#open({ ...options, principal: userOf(options?.principal) }, server);
  }

  #refuseIfWrapped(target: object): void {
    if (!this.#wrapped.has(target)) return;
    const advice = "make one for each user, or give a function for `principal`";
    throw new CallwardError("usage", `this is guarded already; ${advice}`);
  }

  /**
   * Guards a plain function, whose first argument is the model's. What is returned takes the same
   * arguments, passes every guard that an MCP tool does, and rejects with `Refused` if it may not run.
   */
  wrapFunction<A extends unknown[], R>(
    fn: (...args: A) => R,
    options: FunctionOptions = {},
  ): (...args: A) => Promise<Awaited<R>> {
    if (typeof fn !== "function") throw new CallwardError("usage", "expected a function");
    this.#refuseIfWrapped(fn);
    const { principal, name = fn.name, ...traits } = checkOptions(options, FUNCTION_OPTIONS);
    const caller = this.toolSets.caller({ name, ...traits });
    // A bad name is reported now, and not at the first call.
    caller(typeof principal === "function" ? undefined : principal);
    const result = guarded(fn as Json, () => caller(userOf(principal)));
    this.#wrapped.add(result);
    return Object.defineProperty(result, "name", { value: fn.name }) as Json;
  }

  /** Notes what the user has typed. Calls may go to the addresses in it without approval. */
  async trustText(
    text: string,
    options: Pick<FunctionOptions, "principal" | "client"> = {},
  ): Promise<void> {
    const { principal, client } = checkOptions(options, ["principal", "client"]);
    await this.toolSets.trustText(text, userOf(principal), client);
  }

  /** Drops a principal's masked values, own pins and waiting calls. The log keeps its records. */
  async forget(principal: string): Promise<void> {
    this.toolSets.clear();
    await this.operate("forget", { principal });
  }

  /** Starts to guard one connection, for a host that moves the messages itself. */
  session(options: SessionOptions): Session {
    return this.#open(options, {});
  }

  #open(options: SessionOptions, { folders = [], isOwn = false }: ServerFacts): Session {
    const { name, principal, client, given = {} } = checkOptions(options, SESSION_OPTIONS);
    if (typeof name !== "string") throw new CallwardError("usage", "give the server's `name`");
    const pairs = Object.entries(given).filter(
      (pair): pair is [string, string] => typeof pair[1] === "string",
    );
    const approves = this.#responders.person.length > 0;
    return new Session(
      attempt(() =>
        this.#native.session(
          { name, given: pairs, folders, isOwn },
          nativeClient(principal, client, approves),
        ),
      ),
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
      throw new CallwardError("usage", "`timeoutMs` must be from 1 to 4,294,967,295");
    }
    const index = attempt(() => this.#native.addTool(JSON.stringify(definition), timeoutMs));
    this.#responders.tool[index] = toolResponder(tool);
    return this;
  }
}

function print({ level, message }: Event): void {
  if (level === "warn" || level === "error") console.error("callward: %s", message);
}

function listenerFailed(error: unknown): void {
  console.error("callward: the `onEvent` function threw:", error);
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
