// Written by `callward wrap`, and removed by `callward unwrap`. It decides nothing: it gives each of
// opencode's own tool calls to `callward hook`, and does what that answers.
import { spawn } from "node:child_process";

const COMMAND = ["PROGRAM"];

function ask(event) {
  return new Promise((resolve, reject) => {
    const hook = spawn(COMMAND[0], COMMAND.slice(1), { stdio: ["pipe", "pipe", "ignore"] });
    const chunks = [];
    const fail = (cause) => reject(new Error(`Callward could not check this call (${cause}).`));
    hook.on("error", fail);
    hook.stdin.on("error", fail);
    hook.stdout.on("data", (chunk) => chunks.push(chunk));
    hook.on("close", (status) => (status === 0 ? resolve(Buffer.concat(chunks)) : fail(status)));
    hook.stdin.end(JSON.stringify(event));
  }).then((answer) => JSON.parse(answer.toString()));
}

export const Callward = async ({ client, directory }) => {
  const event = (name, more) => ({ hook_event_name: name, cwd: directory, ...more });
  // opencode keeps restored arguments in its history, so the model's own are put back before each request.
  const written = new Map();
  return {
    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const { type, sessionID, callID, state } of messages.flatMap(({ parts }) => parts)) {
        if (type !== "tool") continue;
        const input = state.metadata?.callwardInput ?? written.get(sessionID + callID);
        if (input) state.input = input;
      }
    },
    "chat.message": async ({ sessionID }, { parts }) => {
      // A subagent's prompt is the model's own text.
      const session = await client.session.get({ path: { id: sessionID } });
      if (!session.data || session.data.parentID) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const prompt = typed.map((part) => part.text).join("\n");
      await ask(event("UserPromptSubmit", { prompt })).catch(() => {});
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const answer = await ask(event("PreToolUse", { tool_name: tool, tool_input: args }));
      if (answer.refusal) throw new Error(answer.refusal);
      if (answer.arguments) written.set(sessionID + callID, { ...args });
      // opencode ignores a new object.
      Object.assign(args, answer.arguments);
    },
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      // The result of an MCP tool has another shape, and `callward run` has seen it.
      if (typeof result?.output !== "string") return;
      // This is saved, and so outlasts a restart.
      const callwardInput = written.get(sessionID + callID);
      if (callwardInput) result.metadata = { ...result.metadata, callwardInput };
      const call = { tool_name: tool, tool_input: args, tool_response: result.output };
      const answer = await ask(event("PostToolUse", call));
      result.output = [answer.result ?? result.output, answer.notice].filter(Boolean).join("\n\n");
    },
  };
};
