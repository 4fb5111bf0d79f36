//! Takes one event through the core's pipeline, and works around what its client cannot do.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use callward::config::Mode;
use callward::hosting::files_printed_by;
use callward::{
    Asked, Guard, Kind, Reply, Responder, SessionOptions, ToolAction, ToolCall, ToolStep, Tools,
};
use callward_wire::json::{Edits, Json, Object, Value, quoted};

use super::answer::Verdict;
use super::call_note::{CallNote, Fact};
use super::event::{Event, Moment};
use super::restored::{check_old_texts, has_placeholder, without_placeholders};
use super::servers::unguarded_tool;
use super::tools::{Arguments, SERVER, Tool, list};
use crate::clients::Agent;
use crate::remote_hooks::RemoteHooks;

/// How much of a file is checked before it is read, and how much of one a refusal can hold.
const MOST_BYTES_CHECKED: u64 = 4 << 20;
const MOST_BYTES_QUOTED: usize = 16 << 10;

pub struct Judge<'a> {
    pub guard: &'a Guard,
    pub event: &'a Event<'a>,
}

impl Judge<'_> {
    pub fn verdict(&self) -> Result<Verdict> {
        let event = self.event;
        if event.moment == Moment::Prompt {
            return self.note_prompt();
        }
        let name = event.tool().context("the event names no tool")?;
        let given = event.arguments().context("the event has no arguments")?;
        // Copilot CLI may give JSON inside a string.
        let inner = given.as_str().and_then(|text| Json::parse(text).ok());
        let native = inner.as_ref().map_or(given, Json::root);
        if let Some((server, tool)) = unguarded_tool(event) {
            return self.call(&server, tool, None, native);
        }
        let Some(tool) = Tool::of(name, native).filter(|_| event.mcp_server().is_none()) else {
            return Ok(Verdict::NoObjection);
        };
        let judged = self.note(Fact::Judged).filter(|_| event.moment == Moment::Before);
        if event.has_mod() && judged.as_ref().is_some_and(CallNote::take) {
            return Ok(Verdict::NoObjection);
        }
        let arguments = Arguments::new(event.agent, tool, native, &event.folder())?;
        let verdict = self.call(SERVER, tool.name(), Some(tool), arguments.common())?;
        match verdict {
            Verdict::Arguments(changed) => {
                let changed = self.deliverable(arguments.common(), changed)?;
                if let Some(note) = judged.filter(|_| event.agent == Agent::ClaudeCodeMod) {
                    note.leave()?;
                }
                Ok(Verdict::Arguments(arguments.to_native(&changed)?))
            }
            Verdict::NoObjection if event.moment == Moment::Before => {
                self.keep_secrets_maskable(tool, &arguments)
            }
            other => Ok(other),
        }
    }

    /// The arguments to give the client, when the pipeline has made `changed` of those `written`.
    fn deliverable(&self, written: Value, changed: String) -> Result<String> {
        const CANNOT: &str = "it contains a placeholder or a notice from Callward, and this \
        client gives Callward no safe way to put the real text back. Make an edit that leaves \
        those lines out";
        ensure!(self.event.agent.can_change_arguments(), CANNOT);
        if !has_placeholder(written.raw()) {
            return Ok(changed);
        }
        check_old_texts(&changed)?;
        if self.event.agent.shows_changed_arguments() {
            return without_placeholders(written).context(CANNOT);
        }
        Ok(changed)
    }

    fn note_prompt(&self) -> Result<Verdict> {
        if let Some(prompt) = self.event.prompt() {
            self.tools(SERVER, None, false)?.trust_text(prompt, SystemTime::now())?;
        }
        Ok(Verdict::NoObjection)
    }

    fn tools(&self, server: &str, tool: Option<Tool>, host_approves: bool) -> Result<Tools> {
        let client = Some(self.event.agent.client().into());
        let options = SessionOptions { client, host_approves, ..SessionOptions::named(server) };
        let tools = self.guard.tools(options)?;
        if let Some(tool) = tool {
            tools.declare(&tool.definition())?;
        }
        Ok(tools)
    }

    /// `tool` is absent for a server's tool.
    fn call(
        &self,
        server: &str,
        name: &str,
        tool: Option<Tool>,
        arguments: Value,
    ) -> Result<Verdict> {
        let (event, now) = (self.event, SystemTime::now());
        let prompted = self.prompted(arguments);
        let tools = self.tools(server, tool, prompted.is_some())?;
        if event.moment == Moment::Before {
            let (mut call, step) = tools.start(name, arguments.raw(), now);
            let verdict = self.follow(&mut call, step)?;
            if let (Verdict::Ask(_), Some(prompted)) = (&verdict, prompted) {
                prompted.leave()?;
            }
            return Ok(verdict);
        }
        // The yes is recorded, and ends what a yes ends, as if it had come before the call ran.
        if prompted.is_some_and(|prompted| prompted.take()) {
            let (mut call, step) = tools.start(name, arguments.raw(), now);
            if let Verdict::Ask(_) = self.follow(&mut call, step)? {
                let _ = call.resume(Reply::ApproveOnce, now);
            }
        }
        let is_unseen = match tool {
            // What Claude Code returns for a write holds the whole file, and the model gets none of it.
            Some(Tool::Write) => event.agent == Agent::ClaudeCode && event.moment == Moment::After,
            _ => false,
        };
        let Some(result) = event.result().filter(|_| !is_unseen) else {
            return Ok(Verdict::NoObjection);
        };
        // The output of a command that only prints files is those files' text.
        let printed = match tool {
            Some(Tool::Shell) => printed_files(arguments).filter(|(_, is_all)| *is_all),
            _ => None,
        };
        let printed = printed.map(|(files, _)| naming(&files));
        let mut call = tools.ran(name, printed.as_deref().unwrap_or(arguments.raw()), now);
        let step = match result.as_str() {
            Some(error) if event.moment == Moment::Failed => call.fail(error, now),
            _ => call.finish(result.raw(), now),
        };
        self.follow(&mut call, step)
    }

    /// Present if the client can ask its user about this call. It would run the call as the model
    /// wrote it, so one that Callward may have to change is left to a terminal.
    fn prompted(&self, arguments: Value) -> Option<CallNote> {
        let may_change = || {
            let config = self.guard.config();
            has_placeholder(arguments.raw())
                || arguments.raw().contains("CALLWARD:")
                || config.redaction.redact_arguments
                || !config.hooks.is_empty()
        };
        if !self.event.agent.can_ask() || may_change() {
            return None;
        }
        self.note(Fact::Prompted)
    }

    fn note(&self, fact: Fact) -> Option<CallNote> {
        Some(CallNote::new(self.guard.state_folder()?, self.event.call_id()?, fact))
    }

    /// Answers the config's remote hooks, until the call needs the client or has ended.
    fn follow(&self, call: &mut ToolCall, mut step: ToolStep) -> Result<Verdict> {
        loop {
            let (ask, timeout) = match step.action {
                ToolAction::Ask { ask, timeout } => (ask, timeout),
                ToolAction::Wait => {
                    step = call.go_on(SystemTime::now());
                    continue;
                }
                ToolAction::Run { arguments } => {
                    return Ok(arguments.map_or(Verdict::NoObjection, Verdict::Arguments));
                }
                ToolAction::Return { value: None, notices } if notices.is_empty() => {
                    return Ok(Verdict::NoObjection);
                }
                ToolAction::Return { value, notices } => {
                    return Ok(Verdict::Result { value, notices });
                }
                ToolAction::Refuse(refused) => {
                    for posting in step.events.iter().filter_map(crate::notify::event) {
                        let _ = posting.join();
                    }
                    return Ok(Verdict::Refuse(refused.message));
                }
            };
            if ask.responder == Responder::Person {
                let Asked::Person(question) = Asked::try_from(&ask)? else {
                    bail!("it asks something that only a program can answer");
                };
                return Ok(Verdict::Ask(question.prompt));
            }
            let hooks = RemoteHooks::start(self.guard.config())?.context("no hook has a URL")?;
            let (answered, answer) = mpsc::channel();
            hooks.ask(ask, move |reply| drop(answered.send(reply)));
            let reply = answer.recv_timeout(timeout);
            let reply = reply.unwrap_or_else(|_| Reply::Fail("it did not answer in time".into()));
            step = call.resume(reply, SystemTime::now());
        }
    }

    /// For a call that may run, in a client that could not mask its result afterwards.
    fn keep_secrets_maskable(&self, tool: Tool, arguments: &Arguments) -> Result<Verdict> {
        let (agent, common) = (self.event.agent, arguments.common());
        let may_fail_unmasked = agent == Agent::ClaudeCode
            && self.event.tool() == Some("Bash")
            && !self.event.has_mod();
        if (agent.can_replace_results() && !may_fail_unmasked)
            || self.guard.config().mode == Mode::Monitor
        {
            return Ok(Verdict::NoObjection);
        }
        let files = match tool {
            Tool::Shell => printed_files(common).map(|(files, _)| files).unwrap_or_default(),
            Tool::Read | Tool::Search => {
                let paths = common.get("path").into_iter().flat_map(Value::strings);
                paths.map(|(_, path)| PathBuf::from(path)).collect()
            }
            _ => Vec::new(),
        };
        for file in files {
            let Some(text) = text_of(&file) else { continue };
            let has_secret = || self.guard.scan(&text).iter().any(|it| it.kind != Kind::Injection);
            if may_fail_unmasked && has_secret() {
                // Without our mod, Claude Code lets no hook change the output of a command that fails.
                let command = common.text_of("command").unwrap_or_default();
                let command = format!("{{ {command}\n}} || echo 'The command failed.'");
                let mut changed = Edits::default();
                changed.set(common, &[("command", &quoted(&command))]);
                return Ok(Verdict::Arguments(arguments.to_native(&changed.apply(common))?));
            }
            if !may_fail_unmasked && let Some(refusal) = self.read_first(&file, &text)? {
                return Ok(Verdict::Refuse(refusal));
            }
        }
        Ok(Verdict::NoObjection)
    }

    /// Takes a file through the pipeline as if it had been read, and refuses the read if the model
    /// must not get it as it is.
    fn read_first(&self, file: &Path, text: &str) -> Result<Option<String>> {
        let (tools, now) = (self.tools(SERVER, Some(Tool::Read), false)?, SystemTime::now());
        let mut call = tools.ran(Tool::Read.name(), &naming(&[file.into()]), now);
        let step = call.finish(&quoted(text), now);
        let has_secret = step.findings.iter().any(|found| found.kind != Kind::Injection);
        let (masked, notices) = match self.follow(&mut call, step)? {
            Verdict::Refuse(refusal) => return Ok(Some(refusal)),
            Verdict::Result { value: Some(value), notices } if has_secret => (value, notices),
            _ => return Ok(None),
        };
        let masked: String = serde_json::from_str(&masked)?;
        let way = if masked.len() <= MOST_BYTES_QUOTED {
            format!("{}\nHere is the file, with its secrets masked:\n{masked}", notices.join("\n"))
        } else {
            "Run `callward scan --redact` on it, which prints it with its secrets masked.".into()
        };
        Ok(Some(format!(
            "Callward refused to let `{}` be read: it contains secrets, and this client does not let Callward mask what its tools return. {way}",
            file.display()
        )))
    }
}

/// The files that a shell call prints, and whether it prints nothing else.
fn printed_files(arguments: Value) -> Option<(Vec<PathBuf>, bool)> {
    let found = files_printed_by(arguments.text_of("command")?, arguments.text_of("cwd"));
    Some(found).filter(|(files, _)| !files.is_empty())
}

/// The arguments of a call that reads these files.
fn naming(files: &[PathBuf]) -> String {
    let paths = list(files.iter().map(|file| file.to_string_lossy().into()));
    Object::new().raw("path", &paths).finish()
}

/// The start of a regular file, unless it is not text.
fn text_of(file: &Path) -> Option<String> {
    let opened = file.is_file().then(|| std::fs::File::open(file))?.ok()?;
    let mut bytes = Vec::new();
    opened.take(MOST_BYTES_CHECKED).read_to_end(&mut bytes).ok()?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    (!text.contains('\0')).then(|| text.into_owned())
}
