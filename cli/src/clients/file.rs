//! One client's config file: its text, and the servers in it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::entry::Entry;
use super::locations;
use super::syntax::{self, Node, Splices};

pub struct ClientFile {
    pub path: PathBuf,
    pub text: String,
    root: Node,
}

impl ClientFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(path, text)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self> {
        let is_toml =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let root = syntax::parse(&text, is_toml).map_err(|(offset, problem)| {
            anyhow::anyhow!("{}:{}: {problem}", path.display(), line_at(&text, offset))
        })?;
        Ok(Self { path: path.into(), text, root })
    }

    /// Every server in the file, under any client's spelling.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let projects =
            self.root.get("projects").into_iter().flat_map(|projects| projects.members());
        let places = projects.map(|project| (Some(&*project.key), &project.value));
        let places = [(None, &self.root)]
            .into_iter()
            .chain(places)
            .chain(self.root.get("mcp").map(|vs_code| (None, vs_code)));
        let mut entries = Vec::new();
        for (project, place) in places {
            let keys = ["mcpServers", "servers", "context_servers", "mcp_servers"];
            let lists = place.members().iter().filter(|list| keys.contains(&&*list.key));
            for server in lists.flat_map(|list| list.value.members()) {
                entries.push(Entry {
                    text: &self.text,
                    name: &server.key,
                    project,
                    node: &server.value,
                });
            }
        }
        // opencode has its servers directly under `mcp`, where Gemini CLI has settings.
        for server in self.root.get("mcp").into_iter().flat_map(Node::members) {
            if server.value.get("type").and_then(Node::text).is_some() {
                let (name, node) = (&*server.key, &server.value);
                entries.push(Entry { text: &self.text, name, project: None, node });
            }
        }
        entries
    }

    /// Whether the client would leave the server out, by its own entry or by Gemini CLI's lists.
    pub fn is_disabled(&self, entry: Entry) -> bool {
        let lists = |key| {
            let names = self.root.get("mcp")?.get(key)?.elements();
            Some(names.iter().any(|name| name.text() == Some(entry.name)))
        };
        let project = entry.project.and_then(|folder| self.root.get("projects")?.get(folder));
        let off = project.and_then(|project| project.get("disabledMcpServers"));
        let mut off = off.into_iter().flat_map(Node::elements);
        entry.is_disabled()
            || lists("excluded") == Some(true)
            || lists("allowed") == Some(false)
            || off.any(|name| name.text() == Some(entry.name))
    }

    /// The file as it would be without the guards in it.
    pub fn unguarded(&self) -> Result<Self> {
        let mut splices = Splices::default();
        for entry in self.entries() {
            splices.append(entry.unwrap(None, self.client()).unwrap_or_default());
        }
        Self::parse(&self.path, splices.apply(&self.text))
    }

    /// The id that this client's guards share for flow rules.
    pub fn client(&self) -> &'static str {
        let by_shape =
            [("context_servers", "zed"), ("mcp_servers", "codex"), ("servers", "vscode")];
        let shaped = by_shape
            .into_iter()
            .find(|(key, _)| self.root.get(key).is_some())
            .map(|(_, client)| client);
        locations::client_of(&self.path).or(shaped).unwrap_or("client")
    }

    pub fn line_at(&self, offset: usize) -> usize {
        line_at(&self.text, offset)
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
