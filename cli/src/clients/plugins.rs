//! The files of the plugins that `wrap` writes whole, for clients in which a plugin does more than a hook.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

pub const OPENCODE: Plugin = Plugin(include_str!("opencode-plugin.mjs"));
/// By their paths in the plugin's folder.
pub const CLAUDE_MOD: [(&str, Plugin); 3] = [
    ("hooks/callward.js", Plugin(include_str!("claude-mod.mjs"))),
    ("hooks/hooks.json", Plugin("{ \"modules\": [\"./callward.js\"] }\n")),
    (".claude-plugin/plugin.json", Plugin("{ \"name\": \"callward\" }\n")),
];
/// What stands before the words of the command in a script.
const COMMAND: &str = "const COMMAND = ";

/// The template of one file.
#[derive(Clone, Copy)]
pub struct Plugin(&'static str);

impl Plugin {
    /// The text that takes the place of `old`.
    pub(super) fn text(self, old: &str, command: &[String]) -> Result<String> {
        ensure!(old.is_empty() || self.is_in(old), "it is a file that `wrap` did not write");
        Ok(self.0.replace("[\"PROGRAM\"]", &json!(command).to_string()))
    }

    pub(super) fn is_in(self, text: &str) -> bool {
        text == self.0 || (self.0.contains(COMMAND) && program_in(text).is_some())
    }
}

pub(super) fn program_in(script: &str) -> Option<PathBuf> {
    let (_, rest) = script.split_once(COMMAND)?;
    let words = serde_json::Deserializer::from_str(rest).into_iter::<Vec<PathBuf>>().next()?;
    words.ok()?.into_iter().next()
}
