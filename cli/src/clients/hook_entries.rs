//! Puts `callward hook` into an agent's hook file and takes it out, leaving all else as it stands.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::agent::Agent;
use super::backups::Earlier;
use super::hook_files::HookFile;
use super::plugins::program_in;
use super::syntax::{self, Kind, Node, Splices, Style, quoted};

/// What tells our handlers from the user's.
const MARK: &str = " hook --client ";

/// The command that an agent is to run.
pub struct HookCommand<'a> {
    pub agent: Agent,
    pub program: &'a Path,
    /// Those that lead it to the user's config and state.
    pub options: &'a [String],
}

/// What a file has of our hooks.
pub struct Installed {
    pub program: Option<PathBuf>,
    pub is_complete: bool,
    /// Whether the same file turns all hooks off.
    pub is_disabled: bool,
}

/// The events that an agent's hook is for. The first comes before a call.
fn events(agent: Agent) -> &'static [&'static str] {
    match agent {
        Agent::ClaudeCode => {
            &["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"]
        }
        Agent::Codex => &["PreToolUse", "PostToolUse", "UserPromptSubmit"],
        Agent::Gemini => &["BeforeTool", "AfterTool", "BeforeAgent"],
        Agent::Copilot | Agent::VsCode => {
            &["preToolUse", "postToolUse", "postToolUseFailure", "userPromptSubmitted"]
        }
        Agent::Cursor => &["preToolUse", "postToolUse", "postToolUseFailure", "beforeSubmitPrompt"],
        Agent::Windsurf => {
            &["pre_run_command", "pre_read_code", "pre_write_code", "pre_user_prompt"]
        }
        Agent::Opencode | Agent::ClaudeCodeMod => &[],
    }
}

impl HookCommand<'_> {
    fn words(&self) -> Vec<String> {
        let start = [&self.program.to_string_lossy(), "hook", "--client", self.agent.name()];
        start.into_iter().map(str::to_owned).chain(self.options.iter().cloned()).collect()
    }

    /// For whichever shell the client uses. On Windows that may be bash, cmd or PowerShell, and all
    /// take forward slashes.
    fn line(&self) -> String {
        self.joined(|word| {
            if cfg!(windows) {
                format!("\"{word}\"")
            } else {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
        })
    }

    fn powershell_line(&self) -> String {
        format!("& {}", self.joined(|word| format!("'{}'", word.replace('\'', "''"))))
    }

    fn joined(&self, quote: impl Fn(&str) -> String) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.:".contains(c);
        let spelled = |word: String| {
            let word = if cfg!(windows) { word.replace('\\', "/") } else { word };
            if word.chars().all(is_plain) { word } else { quote(&word) }
        };
        self.words().into_iter().map(spelled).collect::<Vec<_>>().join(" ")
    }

    /// With `fails_closed`, a client that can is told to stop the call if the hook cannot run.
    fn entry(&self, fails_closed: bool) -> Value {
        let (line, powershell) = (self.line(), self.powershell_line());
        match self.agent {
            // One line, and no `args`: other clients that read Claude Code's file would drop those.
            Agent::ClaudeCode | Agent::Codex => {
                let mut handler = json!({ "type": "command", "command": line });
                if fails_closed {
                    handler["onFailure"] = "block".into();
                }
                json!({ "hooks": [handler] })
            }
            Agent::Gemini => {
                let line = if cfg!(windows) { powershell } else { line };
                json!({ "hooks": [{ "type": "command", "name": "callward", "command": line }] })
            }
            Agent::Copilot | Agent::VsCode => {
                json!({ "type": "command", "bash": line, "powershell": powershell })
            }
            Agent::Cursor => json!({ "command": line, "failClosed": fails_closed }),
            Agent::Windsurf | Agent::Opencode | Agent::ClaudeCodeMod => {
                json!({ "command": line, "powershell": powershell })
            }
        }
    }
}

/// `text` with the hooks, after the user's own: Codex remembers its trust in a hook by its place.
pub fn with_hooks(file: &HookFile, text: &str, command: &HookCommand) -> Result<String> {
    if let Some(plugin) = file.plugin {
        return plugin.text(text, &command.words());
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut text = text.to_owned();
    if parse(&text)?.span.is_empty() {
        let has_version = matches!(command.agent, Agent::Copilot | Agent::Cursor);
        let version = if has_version { "  \"version\": 1,\n" } else { "" };
        text += &format!("\n{{\n{version}  \"hooks\": {{}}\n}}\n").replace('\n', newline)
            [if text.is_empty() { newline.len() } else { 0 }..];
    }
    let root = parse(&text)?;
    if root.style().is_none() {
        bail!("it is not a JSON object");
    }
    if root.get("hooks").is_none() {
        text = append(&text, &root, "\"hooks\": {}");
    }
    for (place, event) in events(command.agent).iter().enumerate() {
        let (root, entry) = (parse(&text)?, command.entry(place == 0));
        let Some(hooks) = root.get("hooks").filter(|hooks| hooks.style().is_some()) else {
            bail!("its `hooks` is not an object");
        };
        let Some(list) = hooks.get(event) else {
            text = append(&text, hooks, &format!("{}: [{entry}]", quoted(event)));
            continue;
        };
        if !matches!(list.kind, Kind::List(_)) {
            bail!("its `hooks.{event}` is not a list");
        }
        text = match handlers(list).find(|handler| line_of(handler).is_some()) {
            Some(handler) => {
                with_lines(&text, handler, entry.pointer("/hooks/0").unwrap_or(&entry))
            }
            None => append(&text, list, &entry.to_string()),
        };
    }
    Ok(text)
}

/// Brings a handler's command lines up to date. What else the user has set in it stays.
fn with_lines(text: &str, handler: &Node, wanted: &Value) -> String {
    let mut splices = Splices::default();
    for member in handler.members() {
        let line = wanted[&member.key].as_str().filter(|line| line.contains(MARK));
        if let Some(line) = line.filter(|line| member.value.text() != Some(line)) {
            splices.put(&member.value.span, quoted(line));
        }
    }
    splices.apply(text)
}

/// `text` without the hooks, and without what was added to hold them. Nothing if that is the file.
pub fn without_hooks(file: &HookFile, text: &str, earlier: &Earlier) -> Result<Option<String>> {
    if hooks_in(file, text)?.is_none() {
        return Ok(Some(text.into()));
    }
    if file.plugin.is_some() {
        return Ok(None);
    }
    let before = if let Earlier::Text(before) = earlier { before } else { "" };
    let (old_root, mut text) = (parse(before)?, text.to_owned());
    while let Some(shorter) = without_one(&text, &parse(&text)?, old_root.get("hooks")) {
        text = shorter;
    }
    let is_bare = parse(&text)?.members().iter().all(|member| member.key == "version");
    Ok(match earlier {
        Earlier::Absent if is_bare => None,
        Earlier::Text(before) if is_bare && old_root.span.is_empty() => Some(before.clone()),
        _ => Some(text),
    })
}

/// Removes one handler of ours, with the largest part around it that holds nothing else and that
/// `old_hooks` did not have.
fn without_one(text: &str, root: &Node, old_hooks: Option<&Node>) -> Option<String> {
    let hooks = root.get("hooks")?;
    for event in hooks.members() {
        let list = &event.value;
        let Some(handler) = handlers(list).find(|handler| line_of(handler).is_some()) else {
            continue;
        };
        let at = handler.span.start;
        let group = list.elements().iter().find(|group| group.span.contains(&at))?;
        let container = match group.get("hooks") {
            Some(inner) if inner.elements().len() > 1 => inner,
            _ if list.elements().len() > 1 => list,
            _ if old_hooks.is_some_and(|old| old.get(&event.key).is_some()) => list,
            _ if hooks.members().len() > 1 || old_hooks.is_some() => hooks,
            _ => root,
        };
        return Some(remove(text, container, at));
    }
    None
}

/// Nothing if the file has none of our hooks.
pub fn hooks_in(file: &HookFile, text: &str) -> Result<Option<Installed>> {
    if let Some(plugin) = file.plugin {
        let installed =
            Installed { program: program_in(text), is_complete: true, is_disabled: false };
        return Ok(plugin.is_in(text).then_some(installed));
    }
    let (agent, root) = (file.agent, parse(text)?);
    let line = |event: &&str| handlers(root.get("hooks")?.get(event)?).find_map(line_of);
    let lines: Vec<_> = events(agent).iter().filter_map(line).collect();
    let Some((program, _)) = lines.first().and_then(|line| line.split_once(MARK)) else {
        return Ok(None);
    };
    let program = program.trim_start_matches("& ").trim_matches(['\'', '"']).replace(r"'\''", "'");
    Ok(Some(Installed {
        program: Some(program.into()),
        is_complete: lines.len() == events(agent).len(),
        is_disabled: turns_hooks_off(text),
    }))
}

/// Whether these settings turn off every hook, in any client's words.
pub fn turns_hooks_off(settings: &str) -> bool {
    let Ok(root) = parse(settings) else { return false };
    let says =
        |node: Option<&Node>, word| node.is_some_and(|it| &settings[it.span.clone()] == word);
    says(root.get("disableAllHooks"), "true")
        || says(root.get("hooksConfig").and_then(|it| it.get("enabled")), "false")
}

fn parse(text: &str) -> Result<Node> {
    syntax::parse(text, false).map_err(|(_, problem)| anyhow!(problem))
}

/// The handlers in an event's list, where some clients have groups of them.
fn handlers(list: &Node) -> impl Iterator<Item = &Node> {
    list.elements().iter().flat_map(|element| match element.get("hooks") {
        Some(group) => group.elements(),
        None => std::slice::from_ref(element),
    })
}

/// The command line of a handler, if it is ours.
fn line_of(handler: &Node) -> Option<&str> {
    let mut texts = handler.members().iter().filter_map(|member| member.value.text());
    texts
        .find(|text| text.split_once(MARK).is_some_and(|(program, _)| program.contains("callward")))
}

fn children(container: &Node) -> Vec<std::ops::Range<usize>> {
    let elements = container.elements().iter().map(|element| element.span.clone());
    container.members().iter().map(|member| member.span()).chain(elements).collect()
}

/// Adds a last member or element, in such a way that [`remove`] gives the same bytes back.
fn append(text: &str, container: &Node, child: &str) -> String {
    let (at, before) = match children(container).last() {
        Some(last) => (last.end, Style::Json.separator(text, last.start)),
        None if text.trim().contains('\n') => {
            let line = text[..container.span.start].rsplit('\n').next().unwrap_or_default();
            let indent = &line[..line.len() - line.trim_start().len()];
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            (container.span.start + 1, format!("{newline}{indent}  "))
        }
        None => (container.span.start + 1, String::new()),
    };
    [&text[..at], &before, child, &text[at..]].concat()
}

/// Cuts out the member or element that holds `offset`, with one separator.
fn remove(text: &str, container: &Node, offset: usize) -> String {
    let children = children(container);
    let place = children.iter().position(|child| child.contains(&offset)).unwrap_or_default();
    let child = &children[place];
    let cut = match (place.checked_sub(1), children.get(place + 1)) {
        (Some(previous), _) => children[previous].end..child.end,
        (None, Some(next)) => child.start..next.start,
        (None, None) => {
            let after = &text[child.end..];
            let rest = after.trim_start().strip_prefix(',').unwrap_or(after);
            container.span.start + 1..text.len() - rest.len()
        }
    };
    [&text[..cut.start], &text[cut.end..]].concat()
}
