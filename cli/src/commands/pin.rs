//! `callward pin`

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use callward::config::{IN_MEMORY, LogLevel, Mode, OnNewTool, Policy};
use callward::{ChangeStatus, Config, Guard, SessionOptions, Side};
use serde_json::{Value, json};

use super::review;
use super::run::choose_server;
use crate::relay::{Link, Target, Upstream};
use crate::setup::Setup;
use crate::terminal::{self, BOLD, count, say};

/// Long enough for a launcher to download its server first.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_PAGES: usize = 1000;
const METHOD_NOT_FOUND: i64 = -32601;

/// Connect to servers and trust the definitions that are new. Exits with 1 if any awaits review
#[derive(clap::Args)]
pub struct Pin {
    /// Trust nothing and write nothing; exit with 1 if anything differs from the pins
    #[arg(long)]
    check: bool,
    /// The server's name [default: from the command's package; without one, all of the config's]
    #[arg(long)]
    name: Option<String>,
    /// The server's command line
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Pin {
    pub fn run(self, setup: &Setup) -> Result<ExitCode> {
        let guard = self.guard(&setup.guard()?)?;
        let names = match (&self.name, self.command.is_empty()) {
            (None, true) => guard.config().servers.keys().cloned().map(Some).collect(),
            _ => vec![self.name.clone()],
        };
        ensure!(
            !names.is_empty(),
            "give the server's command after `--`, or a config with `servers`"
        );
        let mut status = 0;
        for name in names {
            let pinned =
                choose_server(&guard, name, self.command.clone()).and_then(|(name, target)| {
                    let listed = list(&guard, &name, &target)
                        .with_context(|| format!("cannot list {name}"))?;
                    self.report(&guard, &name, &listed)
                });
            status = status.max(pinned.map(u8::from).unwrap_or_else(|error| {
                terminal::complain(&format!("{error:#}"));
                crate::FAILED
            }));
        }
        Ok(ExitCode::from(status))
    }

    /// A guard that only pins: no rule or hook stands between it and what a server lists.
    fn guard(&self, configured: &Guard) -> Result<Guard> {
        let (policy, hooks, mode) = (Policy::default(), Vec::new(), Mode::Enforce);
        let mut config = Config {
            policy,
            hooks,
            mode,
            log_level: LogLevel::Error,
            ..configured.config().clone()
        };
        ensure!(config.pinning.enabled, "the config turns pinning off");
        let pin_file =
            configured.pin_file().context("state is kept in memory, so there are no pins")?;
        config.pinning.on_new_tool = OnNewTool::Pin;
        config.pinning.is_frozen = self.check;
        if self.check {
            (config.state, config.pinning.pin_file) =
                (Some(IN_MEMORY.into()), Some(pin_file.into()));
            config.audit.enabled = false;
        }
        Ok(Guard::new(config)?)
    }

    /// Returns whether anything differs.
    fn report(&self, guard: &Guard, name: &str, listed: &str) -> Result<bool> {
        let mut changes = guard.changes(Some(name))?;
        changes.retain(|change| self.check || change.status != ChangeStatus::Removed);
        let differing = count(changes.len(), "definition");
        match (changes.is_empty(), self.check) {
            (true, true) => say!("{BOLD}{name}{BOLD:#}: {listed}, as pinned."),
            (true, false) => say!("{BOLD}{name}{BOLD:#}: {listed}, pinned."),
            (false, true) => say!("{BOLD}{name}{BOLD:#}: not as pinned: {differing}.\n"),
            (false, false) => say!(
                "{BOLD}{name}{BOLD:#}: {listed}. Not trusted until `callward review {name}`: {differing}.\n"
            ),
        }
        changes.iter().try_for_each(review::show)?;
        Ok(!changes.is_empty())
    }
}

/// Lists everything through a session, so that the raw definitions are what is pinned.
fn list(guard: &Guard, name: &str, target: &Target) -> Result<String> {
    let session =
        guard.session(SessionOptions { given: target.given(), ..SessionOptions::named(name) })?;
    let (tell, messages) = channel();
    let gone = tell.clone();
    let (upstream, writer, reader) =
        Upstream::start(guard, &session, target, move || drop(gone.send(None)))?;
    let (from_link, to_us) = std::io::pipe()?;
    std::thread::spawn(move || {
        BufReader::new(from_link).lines().try_for_each(|line| tell.send(line.ok()))
    });
    let link = Link::new(guard, session, None, Box::new(to_us), writer);
    reader.pump(link.clone());
    let listed = Client { link: link.clone(), messages, meta: None, last_id: 0 }.list_all();
    upstream.end(&link);
    listed
}

struct Client {
    link: Arc<Link>,
    /// Nothing once the server has gone.
    messages: Receiver<Option<String>>,
    /// What every request carries to a server without a handshake.
    meta: Option<Value>,
    last_id: u64,
}

impl Client {
    fn list_all(mut self) -> Result<String> {
        // Some servers list more for a client that can do more.
        let capabilities = json!({ "roots": {}, "sampling": {}, "elicitation": {} });
        let info = json!({ "name": "callward", "version": callward::VERSION });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info });
        let mut answer = self.ask("initialize", hello)?;
        if answer.get("error").is_some() {
            self.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": capabilities,
                "io.modelcontextprotocol/clientInfo": info,
            }));
            answer = Some(self.ask("server/discover", json!({}))?)
                .filter(|modern| modern.get("result").is_some())
                .unwrap_or(answer);
        } else {
            self.send(json!({ "method": "notifications/initialized" }));
        }
        let offered = result_of(answer)?["capabilities"].take();
        let lists = [
            ("tools", "tools/list", "tools", "tool"),
            ("prompts", "prompts/list", "prompts", "prompt"),
            ("resources", "resources/templates/list", "resourceTemplates", "resource template"),
        ];
        let mut counts = Vec::new();
        for (capability, method, member, noun) in lists {
            if capability == "tools" || offered.get(capability).is_some() {
                counts.push(count(self.count_pages(method, member)?, noun));
            }
        }
        Ok(counts.join(", "))
    }

    fn count_pages(&mut self, method: &str, member: &str) -> Result<usize> {
        let (mut params, mut total) = (json!({}), 0);
        for _ in 0..MOST_PAGES {
            let answer = self.ask(method, params)?;
            if answer["error"]["code"] == METHOD_NOT_FOUND {
                return Ok(total);
            }
            let page = result_of(answer)?;
            total += page[member].as_array().map_or(0, Vec::len);
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(total) };
            params = json!({ "cursor": cursor });
        }
        bail!("its list has more than {MOST_PAGES} pages")
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.link.pump(Side::Client, message.to_string().as_bytes());
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Result<Value> {
        self.last_id += 1;
        self.meta.iter().for_each(|meta| params["_meta"] = meta.clone());
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        let started = Instant::now();
        loop {
            let line = self.messages.recv_timeout(PATIENCE.saturating_sub(started.elapsed()));
            let line = line
                .ok()
                .context("it did not answer in time")?
                .context("it ended before it answered")?;
            let message: Value = serde_json::from_str(&line)?;
            match (message.get("id"), message.get("method")) {
                (Some(id), None) if *id == self.last_id => return Ok(message),
                (Some(id), Some(_)) => {
                    self.send(json!({ "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "only listing" } }));
                }
                _ => {}
            }
        }
    }
}

fn result_of(mut answer: Value) -> Result<Value> {
    match answer["error"]["message"].as_str() {
        Some(message) => bail!("{message}"),
        None => Ok(answer["result"].take()),
    }
}
