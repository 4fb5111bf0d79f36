//! Asks a server for everything that it defines, through a session, so that the raw definitions
//! are what is screened and pinned.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use callward::hosting::printable;
use callward::{DefinitionKind, Guard, Session, SessionOptions, Side};
use callward_wire::code::METHOD_NOT_FOUND;
use callward_wire::json::{Object, Value};
use callward_wire::{
    self as wire, AfterPage, ClientHello, Era, Handshake, HandshakeStep, Id, List, ListReader,
    Message, MessageKind, ServerHello, method,
};
use sha2::{Digest, Sha256};

use crate::relay::{Driver, Line, OneServer, Target, Upstream};
use crate::terminal::count;

/// What most clients can do.
pub const USUAL_CAPABILITIES: &str = r#"{"roots":{},"sampling":{},"elicitation":{}}"#;
const LATE: &str = "it did not answer in time";

/// How to list a server.
pub struct Options<'a> {
    /// As JSON. Some servers list more for a client that can do more.
    pub capabilities: &'a str,
    pub deadline: Instant,
    /// How many pages of resources to ask for.
    pub resource_pages: usize,
    /// Ask only in the modern era, and wait this long for the server to accept that.
    pub only_modern: Option<Duration>,
}

/// The error of a listing in the modern era only, if the server does not speak that.
#[derive(Debug)]
pub struct NotModern;

impl std::fmt::Display for NotModern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("it does not support MCP version 2026-07-28")
    }
}

/// How many definitions passed the guard, of each kind that the server offers.
pub type Counts = Vec<(DefinitionKind, usize)>;

pub fn in_words(counts: Counts) -> String {
    Vec::from_iter(counts.into_iter().map(|(kind, number)| count(number, kind.noun()))).join(", ")
}

pub fn list(
    guard: &Guard,
    options: SessionOptions,
    target: &Target,
    timeout: Duration,
) -> Result<Counts> {
    let session = guard.session(options)?;
    let deadline = Instant::now() + timeout;
    let options = Options {
        capabilities: USUAL_CAPABILITIES,
        deadline,
        resource_pages: 0,
        only_modern: None,
    };
    list_through(guard, session, target, &options)
}

/// As [`list`], through a session of the caller's. No thread outlasts it.
pub fn list_through(
    guard: &Guard,
    session: Session,
    target: &Target,
    options: &Options,
) -> Result<Counts> {
    ensure!(Instant::now() < options.deadline, LATE);
    let (tell, lines) = channel();
    let (gone, (from_driver, to_us)) = (tell.clone(), std::io::pipe()?);
    let (upstream, streams) =
        Upstream::start(guard, &session, target, move || drop(gone.send(None)))?;
    std::thread::spawn(move || {
        BufReader::new(from_driver).lines().try_for_each(|line| tell.send(line.ok()))
    });
    let driver = OneServer::start(guard, session, None, Box::new(to_us), streams);
    let mut client = Client {
        driver: driver.clone(),
        lines,
        deadline: options.deadline,
        meta: None,
        last_id: 0,
    };
    let counts = client.list_all(options);
    OneServer::end_server(&driver, &upstream);
    driver.stop();
    counts
}

struct Client {
    driver: Arc<Driver<OneServer>>,
    /// Nothing once the server has gone.
    lines: Receiver<Option<String>>,
    deadline: Instant,
    /// What every request carries to a server without a handshake.
    meta: Option<String>,
    last_id: i64,
}

impl Client {
    fn list_all(&mut self, options: &Options) -> Result<Counts> {
        let hello = ClientHello::own(options.capabilities.into());
        let server = match options.only_modern {
            Some(timeout) => self.discover(&hello, timeout).context(NotModern)?,
            None => self.shake_hands(&hello)?,
        };
        let lists = [
            (List::Tools, DefinitionKind::Tools),
            (List::Prompts, DefinitionKind::Prompts),
            (List::Templates, DefinitionKind::ResourceTemplates),
        ];
        let mut counts = Vec::new();
        for (list, kind) in lists {
            if list.is_offered_by(&server) {
                counts.push((kind, self.count_entries(list, usize::MAX)?));
            }
        }
        if List::Resources.is_offered_by(&server) {
            self.count_entries(List::Resources, options.resource_pages)?;
        }
        Ok(counts)
    }

    /// Some older servers answer nothing before `initialize`, and some exit.
    fn discover(&mut self, hello: &ClientHello, timeout: Duration) -> Option<ServerHello> {
        let (deadline, (method, params)) = (self.deadline, hello.opening(Era::Modern));
        self.deadline = deadline.min(Instant::now() + timeout);
        let answer = self.ask(method, &params).ok()?;
        (self.deadline, self.meta) = (deadline, Some(hello.modern_meta()));
        ServerHello::of(Era::Modern, &answer)
    }

    fn shake_hands(&mut self, hello: &ClientHello) -> Result<ServerHello> {
        let (mut handshake, mut era) = (Handshake::default(), Era::Legacy);
        let mut first_error = None;
        loop {
            let (method, params) = handshake.begin(era, hello);
            let answer = self.ask(method, &params)?;
            match handshake.answered(era, &answer) {
                HandshakeStep::Accepted(server) => {
                    match server.acknowledgement() {
                        Some(acknowledgement) => self.send(acknowledgement),
                        None => self.meta = Some(hello.modern_meta()),
                    }
                    return Ok(server);
                }
                HandshakeStep::Try(other) => (era, first_error) = (other, Some(error_in(&answer))),
                HandshakeStep::Wait | HandshakeStep::Rejected => {
                    return Err(first_error.unwrap_or_else(|| error_in(&answer)));
                }
            }
        }
    }

    /// How many different entries there are in the first pages of a list.
    fn count_entries(&mut self, list: List, most_pages: usize) -> Result<usize> {
        let (mut reader, mut params) = (ListReader::new(list), Object::new());
        let mut seen = HashSet::new();
        for _ in 0..most_pages {
            let written = params.maybe_raw("_meta", self.meta.as_deref()).finish();
            let answer = self.ask(list.method(), &written)?;
            let (entries, after) = reader.read(&answer);
            seen.extend(entries.map(|entry| Sha256::digest(entry.raw())));
            match after {
                AfterPage::Request(next) => params = next,
                AfterPage::Done => break,
                AfterPage::TooLong => {
                    bail!("its list has more than {} pages", ListReader::MOST_PAGES)
                }
                AfterPage::Failed => return Err(error_in(&answer)),
            }
        }
        Ok(seen.len())
    }

    fn send(&self, message: String) {
        self.driver.receive(Side::Client, Line::Whole((message + "\n").as_bytes()));
    }

    /// Makes a request and waits for its answer. Meanwhile it answers the server's own.
    fn ask(&mut self, method: &str, params: &str) -> Result<Message<'static>> {
        self.last_id += 1;
        self.send(wire::request(&self.last_id.to_string(), method, params));
        let ours = Id::Integer(self.last_id);
        let is_ours = |id: Id| id == ours || id.in_other_type().as_ref() == Some(&ours);
        loop {
            let left = self.deadline.checked_duration_since(Instant::now()).context(LATE)?;
            let line = self.lines.recv_timeout(left).ok().context(LATE)?;
            let line = line.context("it ended before it answered")?;
            for message in wire::messages(line.as_bytes()) {
                if message.kind().is_answer() && message.id().is_some_and(is_ours) {
                    return Ok(message.keep());
                } else if message.method() == method::ROOTS_LIST {
                    self.send(wire::result(message.raw_id(), r#"{"roots":[]}"#));
                } else if message.kind() == MessageKind::Request {
                    self.send(wire::error(
                        message.raw_id(),
                        METHOD_NOT_FOUND,
                        "only listing",
                        None,
                    ));
                }
            }
        }
    }
}

fn error_in(answer: &Message) -> anyhow::Error {
    let said = answer.field("message").and_then(Value::as_str);
    anyhow!("{}", printable(said.unwrap_or("it answered with an error")))
}
