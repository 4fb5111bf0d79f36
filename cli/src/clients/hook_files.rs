//! Where each coding agent keeps the user's hooks. One file there holds for every project.

use std::path::{Path, PathBuf};

use super::locations::{variable, xdg_config};
use crate::agents::Agent;

/// The file for each agent that the user has, whether or not the file exists yet.
pub fn hook_files() -> Vec<(Agent, PathBuf)> {
    let Some(home) = dirs::home_dir() else { return Vec::new() };
    let moved = |name, usual| variable(name).unwrap_or_else(|| home.join(usual));
    let has_vs_code = ["Code/User", "Code - Insiders/User"]
        .iter()
        .any(|folder| dirs::config_dir().is_some_and(|all| all.join(folder).is_dir()));
    let folders = [
        (Agent::ClaudeCode, moved("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"),
        (Agent::Codex, moved("CODEX_HOME", ".codex"), "hooks.json"),
        (Agent::Gemini, moved("GEMINI_CLI_HOME", "").join(".gemini"), "settings.json"),
        (Agent::Copilot, moved("COPILOT_HOME", ".copilot"), "hooks/callward.json"),
        (Agent::Cursor, home.join(".cursor"), "hooks.json"),
        (Agent::Windsurf, home.join(".codeium/windsurf"), "hooks.json"),
        (Agent::Opencode, xdg_config().unwrap_or_default().join("opencode"), "plugins/callward.js"),
    ];
    let present = folders
        .into_iter()
        .filter(|(agent, folder, _)| folder.is_dir() || (*agent == Agent::Copilot && has_vs_code));
    present.map(|(agent, folder, file)| (agent, folder.join(file))).collect()
}

/// The agent whose hooks are in this file, if any.
pub fn agent_of_hook_file(path: &Path) -> Option<Agent> {
    let is_same = |file: &Path| {
        std::path::absolute(path).is_ok_and(|path| path == file)
            || same_file::is_same_file(file, path).unwrap_or(false)
    };
    hook_files().into_iter().find(|(_, file)| is_same(file)).map(|(agent, _)| agent)
}
