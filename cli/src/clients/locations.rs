//! Where each client keeps its servers.

use std::path::{Path, PathBuf};

/// What a path starts at.
#[derive(Clone, Copy)]
enum Base {
    Home,
    /// `~/.config`, `~/Library/Application Support` or `%APPDATA%`.
    Settings,
    Project,
    Variable(&'static str),
}

const LOCATIONS: [(&str, Base, &str); 21] = [
    ("claude-desktop", Base::Settings, "Claude/claude_desktop_config.json"),
    ("claude-code", Base::Home, ".claude.json"),
    ("claude-code", Base::Variable("CLAUDE_CONFIG_DIR"), ".claude.json"),
    ("claude-code", Base::Project, ".mcp.json"),
    ("cursor", Base::Home, ".cursor/mcp.json"),
    ("cursor", Base::Project, ".cursor/mcp.json"),
    ("vscode", Base::Settings, "Code/User/mcp.json"),
    ("vscode", Base::Project, ".vscode/mcp.json"),
    ("vscode", Base::Home, ".copilot/mcp-config.json"),
    ("vscode", Base::Variable("COPILOT_HOME"), "mcp-config.json"),
    ("windsurf", Base::Home, ".codeium/windsurf/mcp_config.json"),
    ("windsurf", Base::Home, ".config/devin/mcp_config.json"),
    ("windsurf", Base::Settings, "devin/mcp_config.json"),
    ("zed", Base::Home, ".config/zed/settings.json"),
    ("zed", Base::Settings, "zed/settings.json"),
    ("zed", Base::Project, ".zed/settings.json"),
    ("gemini", Base::Home, ".gemini/settings.json"),
    ("gemini", Base::Project, ".gemini/settings.json"),
    ("codex", Base::Home, ".codex/config.toml"),
    ("codex", Base::Project, ".codex/config.toml"),
    ("codex", Base::Variable("CODEX_HOME"), "config.toml"),
];

/// The files that exist, for the user and for the project in the working directory.
pub fn known_files() -> Vec<PathBuf> {
    let located = LOCATIONS.iter().filter_map(|(_, base, path)| {
        let base = match base {
            Base::Home => dirs::home_dir(),
            Base::Settings => dirs::config_dir(),
            Base::Project => std::env::current_dir().ok(),
            Base::Variable(name) => std::env::var_os(name).map(PathBuf::from),
        };
        Some(base?.join(path))
    });
    let mut seen = std::collections::HashSet::new();
    let is_new =
        |path: &PathBuf| path.is_file() && path.canonicalize().is_ok_and(|real| seen.insert(real));
    located.chain(packaged_claude_desktop()).filter(is_new).collect()
}

/// The build from the Microsoft Store reads a private copy, and ignores the documented file.
fn packaged_claude_desktop() -> impl Iterator<Item = PathBuf> {
    let packages = dirs::data_local_dir().and_then(|local| local.join("Packages").read_dir().ok());
    let claudes = packages
        .into_iter()
        .flatten()
        .flatten()
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"));
    claudes
        .map(|package| package.path().join("LocalCache/Roaming/Claude/claude_desktop_config.json"))
}

pub fn client_of(path: &Path) -> Option<&'static str> {
    let path = std::path::absolute(path).ok()?;
    let is_distinctive = |known: &str| {
        known.ends_with("_config.json") && path.file_name() == Path::new(known).file_name()
    };
    LOCATIONS
        .iter()
        .find(|(_, _, known)| path.ends_with(known) || is_distinctive(known))
        .map(|(client, ..)| *client)
}

/// The folder of the project that a client's file is for. A file of the user's own is for none.
pub fn project_of(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let mut in_project = LOCATIONS.iter().filter(|(_, base, _)| matches!(base, Base::Project));
    let (.., known) = in_project.find(|(.., known)| path.ends_with(known))?;
    let folder =
        path.ancestors().nth(Path::new(known).components().count())?.canonicalize().ok()?;
    let home = dirs::home_dir().and_then(|home| home.canonicalize().ok());
    (Some(&folder) != home.as_ref()).then_some(folder)
}
