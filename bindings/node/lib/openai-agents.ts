/** Guards every function tool in the OpenAI Agents SDK: `guarded(guard, new Agent({ … }))`. */

import { dump } from "./calls.js";
import { CallwardError, Refused } from "./errors.js";
import type { Guard } from "./guard.js";
import type { Json } from "./hooks.js";
import {
  type AgentOptions,
  APPROVED,
  carryOut,
  type Decision,
  markGuarded,
  parametersOf,
  refuseIfGuarded,
  Toolbox,
  textIn,
} from "./toolbox.js";

export interface Agent {
  tools: unknown[];
  handoffs: unknown[];
  inputGuardrails: unknown[];
  getMcpTools(...given: Json[]): Promise<unknown[]>;
}

/**
 * Guards in place the tools that `agent` has now, and those of agents that it hands off to. A call
 * that needs a person interrupts the run, as `needsApproval` does. A function for `principal` is
 * given the `RunContext`.
 */
export function guarded<A extends Agent>(guard: Guard, agent: A, options: AgentOptions = {}): A {
  const toolbox = new Toolbox(guard, options);
  const agents = new Set<Agent>([agent]);
  for (const found of agents) {
    for (const next of found.handoffs as Json[]) agents.add(next.agent ?? next);
  }
  const guardedTools = (found: Agent) => found.tools.map((tool) => guardedTool(toolbox, tool));
  // Nothing is changed unless all can be guarded.
  for (const [found, tools] of [...agents].map((it) => [it, guardedTools(it)] as const)) {
    found.tools = tools;
    // These are made anew for each turn.
    const getMcpTools = found.getMcpTools.bind(found);
    found.getMcpTools = async (...given) =>
      (await getMcpTools(...given)).map((tool) => guardedTool(toolbox, tool));
  }
  const execute = async ({ input, context }: Json): Promise<Json> => {
    const last = typeof input === "string" ? { role: "user", content: input } : input.at(-1);
    if (last?.role === "user") await toolbox.trust(textIn(last.content), context);
    return { tripwireTriggered: false, outputInfo: null };
  };
  agent.inputGuardrails = [
    ...agent.inputGuardrails,
    { name: "callward", runInParallel: false, execute },
  ];
  return agent;
}

function guardedTool(toolbox: Toolbox, tool: Json): Json {
  const { name } = tool;
  // A hosted tool runs at the provider's, and never passes through this process.
  if (tool.type === "hosted_tool" || toolbox.skips(name)) return tool;
  if (tool.type !== "function") {
    const advice = "list it in `skip` to leave it unguarded";
    throw new CallwardError(
      "usage",
      `\`${name}\` is not a function tool, so it cannot be guarded; ${advice}`,
    );
  }
  refuseIfGuarded(name, tool.invoke);
  /** The SDK asks whether a call needs approval before it runs it. By run, and by the call's id. */
  const decided = new WeakMap<object, Map<string, Decision>>();
  const decide = async (context: Json, input: Json, isApproved: boolean): Promise<Decision> => {
    const traits = { name, parameters: await parametersOf(tool.parameters) };
    return toolbox.decide(traits, input, context, isApproved ? APPROVED : undefined);
  };

  async function needsApproval(context: Json, input: Json, callId: string): Promise<boolean> {
    if (await tool.needsApproval(context, input, callId)) return true;
    const ofRun = decided.get(context) ?? new Map<string, Decision>();
    const key = `${callId} ${dump(input)}`;
    const decision = ofRun.get(key) ?? (await decide(context, input, false));
    if (decision.kind === "pause") return true;
    decided.set(context, ofRun.set(key, decision));
    return false;
  }

  async function invoke(context: Json, written: string, details: Json): Promise<unknown> {
    const [input, { callId, namespace } = {} as Json] = [parsed(written), details?.toolCall];
    const key = `${callId} ${dump(input)}`;
    const toolName = namespace ? `${namespace}.${name}` : name;
    const isApproved =
      callId !== undefined && context.isToolApproved({ toolName, callId }) === true;
    const kept = decided.get(context)?.get(key);
    decided.get(context)?.delete(key);
    try {
      return await carryOut(kept ?? (await decide(context, input, isApproved)), (own) =>
        tool.invoke(context, own === input ? written : dump(own), details),
      );
    } catch (error) {
      if (error instanceof Refused) return error.message;
      throw error;
    }
  }

  // A tool's namespace is in members that a spread would lose.
  return Object.create(Object.getPrototypeOf(tool), {
    ...Object.getOwnPropertyDescriptors(tool),
    ...Object.getOwnPropertyDescriptors({ needsApproval, invoke: markGuarded(invoke) }),
  });
}

/** What is not JSON stays text, which the guard refuses as arguments. */
function parsed(written: string): Json {
  try {
    return JSON.parse(written || "{}");
  } catch {
    return written;
  }
}
