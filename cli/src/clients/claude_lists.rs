//! Claude Code's `allowedMcpServers` and `deniedMcpServers`. They can match a server's command or URL,
//! which wrapping changes: a denied server would then connect, and an allowed one would vanish.

use std::path::{Path, PathBuf};

use callward::scan::jsonc::parse_jsonc;
use serde::Deserialize;

use super::agent::Agent;
use super::entry::{Entry, Reach};
use super::hook_files::hook_files;
use super::syntax::Node;

const MANAGED: &str = if cfg!(windows) {
    r"C:\Program Files\ClaudeCode"
} else if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerLists {
    allowed_mcp_servers: Vec<Listed>,
    denied_mcp_servers: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    server_command: Option<Vec<String>>,
    server_url: Option<String>,
}

impl ServerLists {
    /// From the user's, the administrator's and the project's settings.
    pub fn read(project: Option<&Path>) -> Self {
        let user = hook_files().into_iter().filter(|file| file.agent == Agent::ClaudeCode);
        let mut files: Vec<PathBuf> = user.map(|file| file.path).collect();
        files.push(Path::new(MANAGED).join("managed-settings.json"));
        let drop_ins = Path::new(MANAGED).join("managed-settings.d").read_dir();
        files.extend(drop_ins.into_iter().flatten().flatten().map(|entry| entry.path()));
        for folder in project.map(Path::to_owned).into_iter().chain(std::env::current_dir()) {
            files.extend(
                ["settings.json", "settings.local.json"].map(|it| folder.join(".claude").join(it)),
            );
        }
        let mut all = Self::default();
        for text in files.iter().filter_map(|file| std::fs::read_to_string(file).ok()) {
            let Ok(lists) = parse_jsonc::<Self>("settings", &text) else { continue };
            all.allowed_mcp_servers.extend(lists.allowed_mcp_servers);
            all.denied_mcp_servers.extend(lists.denied_mcp_servers);
        }
        all
    }

    /// An error says why wrapping could change whether Claude Code starts the server.
    pub fn check(&self, entry: Entry) -> Result<(), &'static str> {
        if self.denied_mcp_servers.iter().any(|listed| listed.may_match(entry)) {
            return Err(
                "`deniedMcpServers` may name it, and would no longer match it once wrapped",
            );
        }
        let is_remote = matches!(entry.reach(), Reach::Url(_));
        let decides = |listed: &Listed| {
            listed.server_command.is_some() || (is_remote && listed.server_url.is_some())
        };
        if self.allowed_mcp_servers.iter().any(decides) {
            return Err("`allowedMcpServers` goes by its command or URL, which wrapping changes");
        }
        Ok(())
    }
}

impl Listed {
    /// What holds a variable may match anything.
    fn may_match(&self, entry: Entry) -> bool {
        match (entry.reach(), &self.server_command, &self.server_url) {
            (Reach::Command(table, command), Some(listed), _) => {
                let arguments = table.get("args").map(Node::elements).unwrap_or_default();
                let words = std::iter::once(&command.value).chain(arguments);
                let words: Vec<_> = words.map(|word| word.text().unwrap_or_default()).collect();
                let may_be = |(word, listed): (&&str, &String)| {
                    word == listed || word.contains("${") || listed.contains("${")
                };
                words.len() == listed.len() && words.iter().zip(listed).all(may_be)
            }
            (Reach::Url(url), _, Some(pattern)) => {
                let (host, pattern) =
                    (host_of(url.value.text().unwrap_or_default()), host_of(pattern));
                let mut pieces = pattern.split('*').map(|piece| piece.trim_end_matches('.'));
                host.contains('$') || pattern.contains('$') || pieces.all(|it| host.contains(it))
            }
            _ => false,
        }
    }
}

fn host_of(url: &str) -> String {
    if url.starts_with('$') {
        return url.into();
    }
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split('/').next().unwrap_or(rest);
    let host = authority.rsplit('@').next().unwrap_or(authority);
    host.split(':').next().unwrap_or(host).to_ascii_lowercase()
}
