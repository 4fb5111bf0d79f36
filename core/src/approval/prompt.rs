//! What a person is shown of a call, and the form that asks them.

use super::held_call::{Decision, HeldCall};
use crate::json::{Object, Value, quoted};
use crate::printable::{head, printable};

/// About how much of the arguments a client's prompt shows, and how much a terminal does.
pub(crate) const IN_CLIENT: usize = 3000;
pub(crate) const IN_TERMINAL: usize = 200_000;
/// Past this, a call has so many keys that no person could check it.
const LARGEST: usize = 1 << 20;

/// A line for each value, under its whole path. No key is left out, and long values share `room`.
pub(crate) fn arguments(root: Value, room: usize) -> Option<String> {
    let is_leaf = |value: &Value| !value.is_key() && value.descendants().nth(1).is_none();
    let leaves = root.descendants().skip(1).filter(is_leaf);
    let long = leaves.clone().filter(|leaf| leaf.raw().len() > 80).count();
    let share = (room / long.max(1)).max(80);
    let mut lines = String::new();
    for leaf in leaves {
        let steps = leaf.path_from(root).into_iter().map(|step| match step.key() {
            Some(key)
                if !key.is_empty()
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) =>
            {
                format!(".{key}")
            }
            Some(key) => format!(".{}", quoted(key)),
            None => format!("[{}]", step.ordinal()),
        });
        let value = leaf
            .as_str()
            .map_or_else(|| leaf.one_line().into_owned(), |text| shortened(text, share));
        lines +=
            &printable(&format!("{}: {value}", steps.collect::<String>().trim_start_matches('.')));
        lines.push('\n');
        if lines.len() > LARGEST {
            return None;
        }
    }
    Some(if lines.is_empty() { "(no arguments)\n".into() } else { lines })
}

/// The start and the end, since either may be where the harm is.
fn shortened(text: &str, length: usize) -> String {
    if text.len() <= length + 40 {
        return quoted(text);
    }
    let start = head(text, length * 2 / 3);
    let end = &text[head(text, text.len() - length / 3).len()..];
    format!(
        "{} … {} BYTES NOT SHOWN … {}",
        quoted(start),
        text.len() - start.len() - end.len(),
        quoted(end)
    )
}

impl HeldCall {
    /// The question for a client, with `arguments` as shortened for it, and the command that answers.
    pub(crate) fn prompt(&self, arguments: &str, command: Option<&String>) -> String {
        let Self { server, name, reason, rule, .. } = self;
        let terminal =
            command.map(|command| format!("\nYou can also answer in a terminal: {command}"));
        format!(
            "Callward asks: allow `{name}` on the server `{server}`?\n\nWhy: {reason} ({rule}).\n\n{arguments}{}",
            terminal.unwrap_or_default()
        )
    }

    /// No comes first, for a client that picks the first choice by itself.
    pub(crate) fn choices(&self) -> String {
        let yes = if self.can_remember { r#""once","connection""# } else { r#""once""# };
        format!(r#"["no",{yes}]"#)
    }

    /// The params of `elicitation/create`. The one field is required and has no default, so an
    /// empty or automatic answer is not a yes.
    pub(crate) fn form(&self, prompt: &str) -> String {
        let meanings = if self.can_remember {
            "no: refuse. once: allow this call. connection: allow this tool until the server or the client restarts."
        } else {
            "no: refuse. once: allow this call."
        };
        let field = Object::new()
            .text("type", "string")
            .text("title", "Allow?")
            .text("description", meanings);
        let properties =
            Object::new().raw("decision", &field.raw("enum", &self.choices()).finish());
        let schema = Object::new().text("type", "object").raw("properties", &properties.finish());
        let schema = schema.raw("required", r#"["decision"]"#).finish();
        Object::new().text("message", prompt).raw("requestedSchema", &schema).finish()
    }
}

/// What a client's answer to the form says. Only a choice that was accepted says anything.
pub(crate) fn decision(answer: Value) -> Option<Decision> {
    answer.text_of("action").filter(|action| *action == "accept")?;
    Decision::parse(answer.at(&["content", "decision"])?.as_str()?)
}

/// Whether a client with these capabilities shows forms. An empty `elicitation` means that it does.
pub(crate) fn shows_forms(capabilities: Option<Value>) -> bool {
    let elicitation =
        capabilities.and_then(|all| all.get("elicitation")).filter(|value| value.is_object());
    elicitation.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none())
}
