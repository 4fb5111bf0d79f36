// Written by `callward wrap`, and removed by `callward unwrap`. It decides nothing. It gives
// `callward hook` the two things that Claude Code's settings hooks get too late or cannot change:
// an edit of text that holds a placeholder, and the output of a call that has failed.
const COMMAND = ["PROGRAM"];

export function register(on) {
  on("tool.call", async ($, call, next) => {
    const { tool, tool_use_id, ...input } = call;
    const ask = async (hook_event_name, more) => {
      const event = { hook_event_name, tool_name: tool, tool_use_id, tool_input: input, ...more };
      const ran = await $.process.run(COMMAND, { stdin: JSON.stringify(event) });
      return JSON.parse(ran.stdout);
    };
    // This tells the settings hooks to leave failures to us.
    await $.env.set("CALLWARD_CLAUDE_MOD", "1");
    const isMasked = tool === "Edit" && input.old_string?.includes("REDACTED");
    const before = isMasked ? await ask("PreToolUse") : {};
    if (before.refusal) return { deny: before.refusal };
    const outcome = await next({ ...call, ...before.arguments });
    if (!outcome.isError) return outcome;
    const after = await ask("PostToolUse", { tool_response: outcome.text });
    if (!after.result && !after.notice) return outcome;
    return { deny: [after.result ?? outcome.text, after.notice].filter(Boolean).join("\n\n") };
  }).catch(() => ({ deny: "Callward could not check this call." }));
}
