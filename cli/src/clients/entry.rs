//! One server in a client's file.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail};
use callward::config::Server;
use sha2::{Digest, Sha256};

use super::syntax::{Kind, Member, Node, Style};

pub const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];
/// The options of `npx`, `uvx` and the like that take no value.
const LAUNCHER_FLAGS: [&str; 6] = ["-y", "--yes", "-q", "--quiet", "--offline", "--"];

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The whole file.
    pub text: &'a str,
    pub name: &'a str,
    /// The folder that it is for, in a file that has several.
    pub project: Option<&'a str>,
    pub(super) node: &'a Node,
}

pub enum Reach<'a> {
    /// The table that holds the command and `args`, and the command.
    Command(&'a Node, &'a Member),
    /// opencode's `command`, which is a list of the program and its arguments.
    Words(&'a Member),
    Url(&'a Member),
    Neither,
}

impl<'a> Entry<'a> {
    pub fn reach(self) -> Reach<'a> {
        if let Some(words) =
            self.node.member("command").filter(|it| !it.value.elements().is_empty())
        {
            return Reach::Words(words);
        }
        // Older Zed files nest `path`, `args` and `env` under `command`.
        let nested =
            self.node.get("command").and_then(|table| Some((table, table.member("path")?)));
        let command = nested.or(self.node.member("command").map(|command| (self.node, command)));
        let has_text = |member: &&Member| member.value.text().is_some_and(|text| !text.is_empty());
        match (
            command.filter(|(_, command)| has_text(command)),
            URL_KEYS.iter().filter_map(|key| self.node.member(key)).find(has_text),
        ) {
            (Some((table, command)), _) => Reach::Command(table, command),
            (None, Some(url)) => Reach::Url(url),
            (None, None) => Reach::Neither,
        }
    }

    pub(super) fn raw(self, span: &Range<usize>) -> &'a str {
        &self.text[span.clone()]
    }

    pub(super) fn style(self) -> Style {
        self.node.style().unwrap_or(Style::Json)
    }

    /// The parts of the file that its values stand in.
    pub fn spans(self) -> Vec<Range<usize>> {
        self.node.members().iter().map(Member::span).collect()
    }

    /// The program and its arguments.
    pub(super) fn command_line(self) -> Option<(&'a Node, &'a [Node])> {
        match self.reach() {
            Reach::Command(table, command) => {
                Some((&command.value, table.get("args").map(Node::elements).unwrap_or_default()))
            }
            Reach::Words(words) => words.value.elements().split_first(),
            Reach::Url(_) | Reach::Neither => None,
        }
    }

    pub(super) fn is_opencodes(self) -> bool {
        matches!(self.reach(), Reach::Words(_))
            || self.node.get("type").and_then(Node::text) == Some("remote")
    }

    /// The key of the variables that a command is given.
    pub(super) fn env_key(self) -> &'static str {
        if self.is_opencodes() { "environment" } else { "env" }
    }

    /// The name of the guard's program in it, if it runs `callward run`.
    pub fn guard_program(self) -> Option<&'a Node> {
        let (program, arguments) = self.command_line()?;
        let is_ours = |word: &Node| {
            let file = word.text().and_then(|text| text.rsplit(['/', '\\']).next());
            file.and_then(|file| file.split(['.', '@']).next()) == Some("callward")
        };
        let before_run =
            &arguments[..arguments.iter().position(|word| word.text() == Some("run"))?];
        // In `uv --directory ~/callward run`, that word is a folder and `run` is not ours.
        let takes_value = |word: &Node| {
            word.text().is_some_and(|word| word.starts_with('-') && !LAUNCHER_FLAGS.contains(&word))
        };
        let previous = std::iter::once(program).chain(before_run);
        let launched = before_run.iter().zip(previous).filter(|(_, before)| !takes_value(before));
        std::iter::once(program).chain(launched.map(|(word, _)| word)).find(|word| is_ours(word))
    }

    pub fn server_name(self) -> String {
        server_name(self.name)
    }

    /// What the client would start or connect to, with the client's variables filled in.
    pub fn server(self, workspace: &Path, client: &str) -> Result<Server> {
        let value = |node: &Node| {
            let text = node.text().unwrap_or(self.raw(&node.span));
            match client {
                "gemini" => fill(&with_braces(text), workspace),
                "opencode" => fill(&text.replace("{env:", "${env:"), workspace),
                _ => fill(text, workspace),
            }
        };
        let pairs = |table: Option<&Node>| -> Result<Vec<_>> {
            let set = table
                .into_iter()
                .flat_map(Node::members)
                .filter(|member| self.raw(&member.value.span) != "null");
            set.map(|member| Ok((member.key.clone(), value(&member.value)?))).collect()
        };
        let from_environment =
            |name: &str| std::env::var(name).with_context(|| format!("{name} is not set"));
        let mut server = Server::default();
        match self.reach() {
            Reach::Command(table, command) => {
                server.command = Some(value(&command.value)?);
                server.args = table
                    .get("args")
                    .map(Node::elements)
                    .unwrap_or_default()
                    .iter()
                    .map(value)
                    .collect::<Result<_>>()?;
                for name in table
                    .get("env_vars")
                    .map(Node::elements)
                    .unwrap_or_default()
                    .iter()
                    .filter_map(Node::text)
                {
                    server.env.extend(from_environment(name).map(|value| (name.into(), value)));
                }
                server.env.extend(pairs(table.get("env"))?);
                server.cwd = Some(
                    workspace.join(table.get("cwd").map(value).transpose()?.unwrap_or_default()),
                );
            }
            Reach::Words(words) => {
                let mut words = words.value.elements().iter().map(value);
                server.command = words.next().transpose()?;
                server.args = words.collect::<Result<_>>()?;
                server.env.extend(pairs(self.node.get("environment"))?);
                server.cwd = Some(workspace.into());
            }
            Reach::Url(url) => {
                server.url = Some(value(&url.value)?);
                server
                    .headers
                    .extend(pairs(self.node.get("headers").or(self.node.get("http_headers")))?);
                for (header, variable) in pairs(self.node.get("env_http_headers"))? {
                    server.headers.extend(from_environment(&variable).map(|value| (header, value)));
                }
                if let Some(Kind::Text(variable)) =
                    self.node.get("bearer_token_env_var").map(|node| &node.kind)
                {
                    server.headers.insert(
                        "Authorization".into(),
                        format!("Bearer {}", from_environment(variable)?),
                    );
                }
            }
            Reach::Neither => bail!("it has no command and no URL"),
        }
        Ok(server)
    }

    pub(super) fn is_disabled(self) -> bool {
        let says = |key, word| self.node.get(key).is_some_and(|node| self.raw(&node.span) == word);
        says("disabled", "true") || says("enabled", "false")
    }
}

/// Gemini CLI also takes `$NAME` for `${NAME}`.
fn with_braces(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut braced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        braced += &match &piece[..piece.len() - rest.len()] {
            "" => format!("${rest}"),
            name => format!("${{{name}}}{rest}"),
        };
    }
    braced
}

/// Fills in `${…}` as the clients spell it.
fn fill(text: &str, workspace: &Path) -> Result<String> {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').with_context(|| "a `${` in it is not closed")?;
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, default)| (name, Some(default.into())));
        let value = match name {
            "workspaceFolder" => Some(workspace.display().to_string()),
            "userHome" => std::env::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
            _ => std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok().or(default),
        };
        filled += &value.with_context(|| format!("only its client knows ${{{name}}}"))?;
        filled += rest;
    }
    Ok(filled)
}

/// A client's name for a server, as a name in Callward may be.
pub fn server_name(given: &str) -> String {
    let parts = given
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .flat_map(|part| part.split("__"));
    let mut name = parts
        .map(|part| part.trim_matches('_'))
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    // Names that lose letters here must not become one, and share their pins.
    if name.is_empty() || name.len() > 100 || !given.is_ascii() {
        name.truncate(90);
        let start = Some(name.trim_end_matches(['-', '_'])).filter(|start| !start.is_empty());
        name =
            format!("{}-{}", start.unwrap_or("server"), hex::encode(&Sha256::digest(given)[..4]));
    }
    name
}
