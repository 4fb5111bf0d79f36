/** What the adapters for agent frameworks share. */

import type { Call } from "./calls.js";
import { CallwardError, Refused } from "./errors.js";
import { guardedError, guardedResult, like, withNotices } from "./functions.js";
import type { Guard } from "./guard.js";
import type { Json, Responder } from "./hooks.js";
import { checkOptions } from "./options.js";
import type { FunctionOptions } from "./toolsets.js";
import type { Who } from "./types.js";

export interface AgentOptions<Context = Json> {
  /** Rules know each tool as `server__name`; `functions` if absent. */
  server?: string | undefined;
  /** A function is given the framework's context of the run. */
  principal?: Who | ((context: Context) => Who);
  client?: string | undefined;
  /** The tools that change nothing, and whose arguments stay in this program. */
  readOnly?: string[] | undefined;
  /** The tools to leave alone, such as those of an MCP connection that is guarded already. */
  skip?: string[] | undefined;
  /** Whether a person wrote the prompt, as by default. Say no for an agent that a model calls. */
  trustsPrompt?: boolean | undefined;
}

export type Traits = Omit<FunctionOptions, "principal" | "client"> & { name: string };

export type Decision =
  | { kind: "run"; call: Call; input: Json }
  /** A hook has answered in the tool's place. */
  | { kind: "answered"; value: Json }
  | { kind: "refused" | "pause"; refusal: Refused };

export const DECLINED = "The user declined this call.";
export const APPROVED: Responder = () => '{"action":"once"}';
export const LATER: Responder = () => '{"action":"later"}';

export class Toolbox {
  constructor(
    private readonly guard: Guard,
    private readonly options: AgentOptions,
  ) {
    const {
      server,
      client,
      principal,
      readOnly = [],
      skip = [],
    } = checkOptions(options, [
      "server",
      "principal",
      "client",
      "readOnly",
      "skip",
      "trustsPrompt",
    ]);
    if (!Array.isArray(readOnly) || !Array.isArray(skip)) {
      throw new CallwardError("usage", "`readOnly` and `skip` must be lists of tool names");
    }
    // A bad name is reported now, and not at the first call.
    const user = typeof principal === "function" ? undefined : principal;
    guard.toolSets.caller({ name: "tool", server, client })(user);
  }

  skips(name: string): boolean {
    return this.options.skip?.includes(name) ?? false;
  }

  onlyReads(name: string): boolean {
    return this.options.readOnly?.includes(name) ?? false;
  }

  user(context: Json): Who {
    const { principal } = this.options;
    return typeof principal === "function" ? principal(context) : principal;
  }

  async trust(text: string, context: Json): Promise<void> {
    if (!text || this.options.trustsPrompt === false) return;
    await this.guard.toolSets.trustText(text, this.user(context), this.options.client);
  }

  /**
   * `person` gives the answer from the framework's pause. Without it the guard's approver is asked,
   * and if there is none, or it says "later", the decision is to pause.
   */
  async decide(tool: Traits, input: Json, context: Json, person?: Responder): Promise<Decision> {
    const [{ server, client }, { toolSets }] = [this.options, this.guard];
    const traits = { server, client, readOnly: this.onlyReads(tool.name), ...tool };
    const answers = person ?? (toolSets.hasApprover ? undefined : LATER);
    const call = toolSets.caller(traits, true)(this.user(context), answers);
    try {
      const start = await call.start(input ?? {});
      if (start && "value" in start) return { kind: "answered", value: withNotices(start) };
      call.abandonWhenLost();
      return { kind: "run", call, input: start ? like(input, start.arguments) : input };
    } catch (refusal) {
      if (!(refusal instanceof Refused)) throw refusal;
      return { kind: refusal.approval && !person ? "pause" : "refused", refusal };
    }
  }
}

/** Runs the tool if the decision allows that, and gives what the model may see. Throws `Refused`. */
export async function carryOut(decision: Decision, run: (input: Json) => unknown): Promise<Json> {
  if (decision.kind === "answered") return decision.value;
  if (decision.kind !== "run") throw decision.refusal;
  let value: unknown;
  try {
    value = await run(decision.input);
  } catch (error) {
    throw await guardedError(decision.call, error);
  }
  return guardedResult(decision.call, value);
}

/** The names of the members of an object's schema: Zod's, a standard one or JSON Schema. */
export async function parametersOf(schema: Json): Promise<string[]> {
  const own = typeof schema === "function" && !schema["~standard"] ? schema() : schema;
  const members =
    own?.shape ??
    own?.properties ??
    (await own?.jsonSchema)?.properties ??
    own?.["~standard"]?.jsonSchema?.input({ target: "draft-07" }).properties;
  return Object.keys(members ?? {});
}

/** The text in a message's content, which is a string or a list of parts. */
export function textIn(content: Json): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content.map((part) => part.text ?? "").join("\n");
}

const guardedAlready = new WeakSet<object>();

/** Guarding a tool again would judge each call under both principals. */
export function refuseIfGuarded(name: string, tool: object): void {
  if (!guardedAlready.has(tool)) return;
  throw new CallwardError(
    "usage",
    `\`${name}\` is guarded already; give a function for \`principal\``,
  );
}

export function markGuarded<T extends object>(tool: T): T {
  guardedAlready.add(tool);
  return tool;
}
