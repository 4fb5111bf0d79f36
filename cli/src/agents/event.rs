//! Reads what a client sends to a hook.

use std::path::{Path, PathBuf};

use callward_wire::json::Value;

use crate::clients::Agent;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The user has sent a prompt.
    Prompt,
    Before,
    After,
    /// After a call whose error the client shows to the model whatever a hook says.
    Failed,
}

pub struct Event<'j> {
    pub agent: Agent,
    pub moment: Moment,
    /// The client's name for the event.
    pub(super) name: &'j str,
    payload: Value<'j>,
}

impl<'j> Event<'j> {
    /// Nothing for an event that is none of Callward's business. `installed` is the client in whose
    /// file the hook stands.
    pub fn read(installed: Agent, payload: Value<'j>) -> Option<Self> {
        let name = text(payload, &["hook_event_name", "hookEventName", "agent_action_name"]);
        let has = |key: &str| payload.get(key).is_some();
        let agent = match installed {
            Agent::Copilot if name.is_some() => Agent::VsCode,
            // Cursor and VS Code run Claude Code's hooks too, beside the ones that they were given.
            Agent::ClaudeCode
                if (has("cursor_version") || has("timestamp"))
                    && std::env::var_os("CLAUDE_PID").is_none() =>
            {
                return None;
            }
            other => other,
        };
        let moment = match name {
            Some(name) => moment_of(name)?,
            None if has("toolResult") => Moment::After,
            None if has("error") => Moment::Failed,
            None if has("prompt") => Moment::Prompt,
            None => Moment::Before,
        };
        let event = Self { agent, moment, name: name.unwrap_or_default(), payload };
        (moment != Moment::Failed || !event.has_mod()).then_some(event)
    }

    /// Whether this is from Claude Code's settings hooks, and our mod is loaded beside them.
    pub(super) fn has_mod(&self) -> bool {
        self.agent == Agent::ClaudeCode && std::env::var_os("CALLWARD_CLAUDE_MOD").is_some()
    }

    /// The client's name for the tool. Windsurf has an event for each.
    pub(super) fn tool(&self) -> Option<&'j str> {
        if self.agent == Agent::Windsurf {
            return Some(self.name);
        }
        text(self.payload, &["tool_name", "toolName"])
    }

    pub(super) fn arguments(&self) -> Option<Value<'j>> {
        member(self.payload, &["tool_input", "toolArgs", "tool_info"])
    }

    /// The part of the result that the model reads.
    pub(super) fn result(&self) -> Option<Value<'j>> {
        match self.agent {
            _ if self.moment == Moment::Failed => member(self.payload, &["error", "error_message"]),
            Agent::Gemini => {
                let response = self.payload.get("tool_response")?;
                // With an error, the model is given its message and not the content.
                let error = response.at(&["error", "message"]);
                error.or(response.get("llmContent"))
            }
            Agent::Copilot => self.payload.at(&["toolResult", "textResultForLlm"]),
            _ => member(self.payload, &["tool_response", "tool_output"]),
        }
    }

    /// What the user typed. Clients send the same event for what the model tells a subagent, and for
    /// their own messages in tags, such as the result of a task.
    pub(super) fn prompt(&self) -> Option<&'j str> {
        let is_of_subagent = text(self.payload, &["agent_id", "parentAgentId"]).is_some();
        let prompt = self.payload.text_of("prompt");
        let prompt = prompt.or_else(|| self.arguments()?.text_of("user_prompt"))?;
        (!is_of_subagent && !prompt.trim_start().starts_with('<')).then_some(prompt)
    }

    pub(super) fn call_id(&self) -> Option<&'j str> {
        self.payload.text_of("tool_use_id")
    }

    /// What Claude Code or Gemini CLI says of the MCP server that has the tool.
    pub(super) fn mcp_server(&self) -> Option<Value<'j>> {
        member(self.payload, &["mcp_server", "mcp_context"])
    }

    /// Where relative paths start.
    pub(super) fn folder(&self) -> PathBuf {
        let given = self.payload.text_of("cwd").filter(|folder| !folder.is_empty());
        let root = || self.payload.get("workspace_roots")?.elements().next()?.as_str();
        let folder = Path::new(given.or_else(root).unwrap_or("."));
        std::path::absolute(folder).unwrap_or_else(|_| folder.into())
    }
}

fn moment_of(event: &str) -> Option<Moment> {
    match event {
        "UserPromptSubmit" | "BeforeAgent" | "beforeSubmitPrompt" | "pre_user_prompt" => {
            Some(Moment::Prompt)
        }
        "PreToolUse" | "BeforeTool" | "preToolUse" | "pre_read_code" | "pre_write_code"
        | "pre_run_command" => Some(Moment::Before),
        "PostToolUse" | "AfterTool" | "postToolUse" => Some(Moment::After),
        "PostToolUseFailure" | "postToolUseFailure" => Some(Moment::Failed),
        _ => None,
    }
}

fn member<'j>(object: Value<'j>, keys: &[&str]) -> Option<Value<'j>> {
    keys.iter().find_map(|key| object.get(key))
}

fn text<'j>(object: Value<'j>, keys: &[&str]) -> Option<&'j str> {
    member(object, keys)?.as_str()
}
