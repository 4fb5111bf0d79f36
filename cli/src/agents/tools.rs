//! Gives every client's own tools the same names and arguments, so that one rule holds in all.

use std::path::Path;

use anyhow::{Context, Result};
use callward_wire::json::{Json, Object, Value, quoted};

use super::patch::Patch;
use crate::clients::Agent;

/// The server whose tools they are, in rules and in the log.
pub const SERVER: &str = "agent";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Read,
    /// Any change to files: a whole write, an edit, a patch or a deletion.
    Write,
    Search,
    Shell,
    /// Fetches more of what a running command has printed.
    Output,
    Fetch,
    WebSearch,
}

/// Each tool's names in the clients. No two clients give one name to different tools.
const NAMES: [(Tool, &str); 7] = [
    (Tool::Read, "Read read read_file read_many_files view view_image pre_read_code"),
    (
        Tool::Write,
        "Write Edit MultiEdit NotebookEdit Delete write edit multiedit write_file replace create \
        create_file str_replace_editor replace_string_in_file multi_replace_string_in_file \
        insert_edit_into_file edit_notebook_file apply_patch patch pre_write_code",
    ),
    (Tool::Search, "Grep grep rg grep_search search_file_content semantic_search"),
    (
        Tool::Shell,
        "Bash PowerShell Monitor Shell bash shell powershell exec run_shell_command \
        run_in_terminal write_bash write_powershell pre_run_command",
    ),
    (
        Tool::Output,
        "BashOutput TaskOutput read_bash read_powershell read_background_output \
        get_terminal_output write_stdin",
    ),
    (Tool::Fetch, "WebFetch webfetch web_fetch fetch_webpage"),
    (Tool::WebSearch, "WebSearch websearch web_search google_web_search"),
];

/// Each argument's names in the clients. Others keep their own.
const ARGUMENTS: [(&str, &str); 7] = [
    ("path", "path paths file_path filePath absolute_path notebook_path target_file"),
    ("content", "content contents file_text new_source code newCode"),
    ("old_text", "old_string oldString old_str"),
    ("new_text", "new_string newString new_str"),
    ("command", "command command_line"),
    ("cwd", "cwd workdir working_directory"),
    ("url", "url urls"),
];

/// The arguments of `write`, with those inside a list of edits, which keep the client's names.
const WRITE_ARGUMENTS: &str = r#"{"path":{},"content":{},"old_text":{},"new_text":{},
    "edits":{"items":{"properties":{"path":{},"content":{},"old_text":{},"new_text":{},
        "old_string":{},"new_string":{},"filePath":{},"oldString":{},"newString":{}}}}}"#;

impl Tool {
    pub fn of(native: &str, arguments: Value) -> Option<Self> {
        if native == "str_replace_editor" && arguments.text_of("command") == Some("view") {
            return Some(Self::Read);
        }
        NAMES.iter().find(|(_, names)| is_among(names, native)).map(|(tool, _)| *tool)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Search => "search",
            Self::Shell => "shell",
            Self::Output => "output",
            Self::Fetch => "fetch",
            Self::WebSearch => "web_search",
        }
    }

    /// As an MCP server would define it.
    pub fn definition(self) -> String {
        let (arguments, only_reads, reaches_outside) = match self {
            Self::Read => (r#"{"path":{}}"#, true, false),
            Self::Write => (WRITE_ARGUMENTS, false, false),
            Self::Search => (r#"{"path":{},"pattern":{}}"#, true, false),
            Self::Shell => (r#"{"command":{},"cwd":{},"path":{}}"#, false, true),
            Self::Output => ("{}", true, false),
            Self::Fetch => (r#"{"url":{},"prompt":{}}"#, true, true),
            Self::WebSearch => (r#"{"query":{}}"#, true, true),
        };
        let hints = format!(r#"{{"readOnlyHint":{only_reads},"openWorldHint":{reaches_outside}}}"#);
        let schema = Object::new().text("type", "object").raw("properties", arguments).finish();
        let named = Object::new().text("name", self.name());
        named.raw("inputSchema", &schema).raw("annotations", &hints).finish()
    }

    /// The name under which rules know one of its arguments.
    fn argument(self, native: &str) -> &str {
        match (self, native) {
            (Self::Shell, "dir_path") => "cwd",
            (Self::Shell, "input") => "command",
            (Self::Read, "include") | (Self::Search, "dir_path") => "path",
            (Self::Search, "query") => "pattern",
            (Self::Write, "replacements") => "edits",
            // One of a few words, such as `create`, and no command line.
            (Self::Read | Self::Write, "command") => "action",
            _ => {
                let known = ARGUMENTS.iter().find(|(_, names)| is_among(names, native));
                known.map_or(native, |(name, _)| name)
            }
        }
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|known| known == name)
}

/// One call's arguments under the common names, and the way back to the client's own.
pub struct Arguments<'j> {
    tool: Tool,
    native: Value<'j>,
    /// With the string that holds it.
    patch: Option<(Value<'j>, Patch<'j>)>,
    common: Json<'static>,
}

impl<'j> Arguments<'j> {
    pub fn new(agent: Agent, tool: Tool, native: Value<'j>, folder: &Path) -> Result<Self> {
        let patch = patch_in(native).filter(|_| tool == Tool::Write);
        let common = match &patch {
            Some((_, patch)) => patch.arguments(|path| absolute(folder, path)),
            None => renamed(agent, tool, native, folder),
        };
        let common = Json::parse(common).context("the tool's arguments cannot be read")?;
        Ok(Self { tool, native, patch, common })
    }

    pub fn common(&self) -> Value<'_> {
        self.common.root()
    }

    /// The client's arguments, with what differs in `changed`, which has the common names.
    pub fn to_native(&self, changed: &str) -> Result<String> {
        let changed = Json::parse(changed)?;
        let (old, new) = (self.common(), changed.root());
        let mut native = Object::new();
        if let Some((holder, patch)) = &self.patch {
            let text = quoted(&patch.changed(old, new)?);
            if *holder == self.native {
                return Ok(text);
            }
            for (key, value) in self.native.members() {
                native = native.raw(key, if value == *holder { &text } else { value.raw() });
            }
            return Ok(native.finish());
        }
        for (key, value) in self.native.members() {
            let name = self.tool.argument(key);
            let Some(now) = new.get(name) else { continue };
            let is_same = old.get(name).is_some_and(|before| before.raw() == now.raw());
            native = native.raw(key, if is_same { value.raw() } else { now.raw() });
        }
        for (name, value) in new.members().filter(|(name, _)| old.get(name).is_none()) {
            native = native.raw(name, value.raw());
        }
        Ok(native.finish())
    }
}

fn patch_in(arguments: Value<'_>) -> Option<(Value<'_>, Patch<'_>)> {
    let named =
        ["command", "input", "patch", "patchText"].iter().filter_map(|it| arguments.get(it));
    let mut holders = std::iter::once(arguments).chain(named);
    holders.find_map(|holder| Some((holder, Patch::parse(holder.as_str()?)?)))
}

fn renamed(agent: Agent, tool: Tool, native: Value, folder: &Path) -> String {
    let (mut common, mut names) = (Object::new(), Vec::new());
    for (key, value) in native.members() {
        let name = tool.argument(key);
        names.push(name);
        let is_path = matches!(name, "path" | "cwd");
        common = match value.as_str() {
            Some(path) if is_path => common.text(name, &absolute(folder, path)),
            None if is_path && value.is_array() => {
                let paths = value.elements().filter_map(Value::as_str);
                common.raw(name, &list(paths.map(|path| absolute(folder, path))))
            }
            _ => common.raw(name, value.raw()),
        };
    }
    let lacks = |name| !names.contains(&name);
    match tool {
        Tool::Shell if lacks("cwd") => common.text("cwd", &folder.to_string_lossy()),
        Tool::Search if lacks("path") => common.text("path", &folder.to_string_lossy()),
        // VS Code names the file in each of several edits.
        Tool::Write if lacks("path") => {
            let paths = native.strings().filter(|(string, _)| string.key() == Some("filePath"));
            common.raw("path", &list(paths.map(|(_, path)| absolute(folder, path))))
        }
        Tool::Fetch if agent == Agent::Gemini && lacks("url") => {
            let words = native.text_of("prompt").unwrap_or_default().split_whitespace();
            common.raw("url", &list(words.filter(|word| word.contains("://")).map(str::to_owned)))
        }
        _ => common,
    }
    .finish()
}

/// Only the client knows the folder that its relative paths start in.
fn absolute(folder: &Path, path: &str) -> String {
    if path.starts_with('~') { path.into() } else { folder.join(path).to_string_lossy().into() }
}

pub fn list(texts: impl Iterator<Item = String>) -> String {
    serde_json::Value::from_iter(texts).to_string()
}
