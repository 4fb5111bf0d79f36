//! Asks a server for everything that it defines, through a session, so that the raw definitions
//! are what is screened and pinned.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use callward::{
    DefinitionKind, Guard, METHOD_NOT_FOUND, NextPage, Pages, Session, SessionOptions, Side,
    printable,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::relay::{Link, Target, Upstream};
use crate::remote::{envelopes, member, parsed};
use crate::terminal::count;

const LATE: &str = "it did not answer in time";

/// How to list a server.
pub struct Visit {
    /// Some servers list more for a client that can do more.
    pub capabilities: Value,
    pub deadline: Instant,
    /// How many pages of resources to ask for.
    pub resource_pages: usize,
}

pub fn usual_capabilities() -> Value {
    json!({ "roots": {}, "sampling": {}, "elicitation": {} })
}

/// How many definitions passed the guard, of each kind that the server offers.
pub type Counts = Vec<(DefinitionKind, usize)>;

pub fn in_words(counts: Counts) -> String {
    Vec::from_iter(counts.into_iter().map(|(kind, number)| count(number, kind.noun()))).join(", ")
}

pub fn list(guard: &Guard, name: &str, target: &Target, patience: Duration) -> Result<Counts> {
    let session =
        guard.session(SessionOptions { given: target.given(), ..SessionOptions::named(name) })?;
    let (capabilities, deadline) = (usual_capabilities(), Instant::now() + patience);
    let how = Visit { capabilities, deadline, resource_pages: 0 };
    visit(guard, session, target, how)
}

/// As [`list`], through a session of the caller's. No thread outlasts it.
pub fn visit(guard: &Guard, session: Session, target: &Target, how: Visit) -> Result<Counts> {
    ensure!(Instant::now() < how.deadline, LATE);
    let (tell, messages) = channel();
    let (gone, (from_link, to_us)) = (tell.clone(), std::io::pipe()?);
    let (upstream, writer, reader) =
        Upstream::start(guard, &session, target, move || drop(gone.send(None)))?;
    std::thread::spawn(move || {
        BufReader::new(from_link).lines().try_for_each(|line| tell.send(line.ok()))
    });
    let link = Link::new(guard, session, None, Box::new(to_us), writer);
    reader.pump(link.clone());
    let counts = Client { link: link.clone(), messages, how, meta: None, last_id: 0 }.list_all();
    upstream.end(&link);
    link.stop();
    counts
}

struct Client {
    link: Arc<Link>,
    /// Nothing once the server has gone.
    messages: Receiver<Option<String>>,
    /// What every request carries to a server without a handshake.
    meta: Option<Value>,
    last_id: u64,
    how: Visit,
}

impl Client {
    fn list_all(mut self) -> Result<Counts> {
        let capabilities = self.how.capabilities.take();
        let info = json!({ "name": "callward", "version": callward::VERSION });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info });
        let mut answer = self.ask("initialize", hello)?;
        if answer.is_err() {
            self.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": capabilities,
                "io.modelcontextprotocol/clientInfo": info,
            }));
            answer = self.ask("server/discover", json!({}))?.or(answer);
        } else {
            self.send(json!({ "method": "notifications/initialized" }));
        }
        let result = answer?;
        let offers =
            |name| member(&result, "capabilities").and_then(|all| member(all, name)).is_some();
        let lists = [
            ("tools", "tools/list", DefinitionKind::Tools),
            ("prompts", "prompts/list", DefinitionKind::Prompts),
            ("resources", "resources/templates/list", DefinitionKind::ResourceTemplates),
        ];
        let mut counts = Vec::new();
        for (capability, method, kind) in lists {
            if capability == "tools" || offers(capability) {
                counts.push((kind, self.count_pages(method, kind.member(), usize::MAX)?));
            }
        }
        if offers("resources") {
            self.count_pages("resources/list", "resources", self.how.resource_pages)?;
        }
        Ok(counts)
    }

    fn count_pages(&mut self, method: &str, key: &str, wanted: usize) -> Result<usize> {
        let (mut params, mut pages, mut seen) = (json!({}), Pages::default(), HashSet::new());
        for number in 0..wanted {
            let page = match self.ask(method, params)? {
                Err(error) if number == 0 && error.code == Some(METHOD_NOT_FOUND) => break,
                answer => answer?,
            };
            let listed = member(&page, key).and_then(parsed::<Vec<Box<RawValue>>>);
            seen.extend(listed.iter().flatten().map(|one| Sha256::digest(one.get())));
            let cursor = member(&page, "nextCursor").filter(|cursor| cursor.get().starts_with('"'));
            let cursor =
                cursor.map(|cursor| serde_json::from_str::<String>(cursor.get())).transpose()?;
            match pages.turn(cursor.as_deref()) {
                NextPage::Wanted => params = json!({ "cursor": cursor }),
                NextPage::None => break,
                NextPage::TooMany => bail!("its list has more than {} pages", Pages::MOST),
            }
        }
        Ok(seen.len())
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.link.pump(Side::Client, message.to_string().as_bytes());
    }

    /// The result stays text, since a tree cannot hold all that JSON can, such as half an emoji.
    fn ask(&mut self, method: &str, mut params: Value) -> Result<Result<Box<RawValue>, Declined>> {
        self.last_id += 1;
        self.meta.iter().for_each(|meta| params["_meta"] = meta.clone());
        self.send(json!({ "id": self.last_id, "method": method, "params": params }));
        loop {
            let left = self.how.deadline.checked_duration_since(Instant::now()).context(LATE)?;
            let line = self.messages.recv_timeout(left).ok().context(LATE)?;
            let line = line.context("it ended before it answered")?;
            for message in envelopes(line.as_bytes()) {
                let Some(id) = message.id.and_then(parsed::<Value>) else { continue };
                match (message.method, message.error, message.result) {
                    (Some(_), ..) if message.method() == "roots/list" => {
                        self.send(json!({ "id": id, "result": { "roots": [] } }));
                    }
                    (Some(_), ..) => {
                        let error = json!({ "code": METHOD_NOT_FOUND, "message": "only listing" });
                        self.send(json!({ "id": id, "error": error }));
                    }
                    _ if id.as_f64() != Some(self.last_id as f64) => {}
                    (_, Some(error), _) => return Ok(Err(Declined::by(error))),
                    (_, None, Some(result)) => return Ok(Ok(result.to_owned())),
                    _ => {}
                }
            }
        }
    }
}

/// The error with which a server answered.
struct Declined {
    code: Option<i32>,
    message: Option<String>,
}

impl Declined {
    fn by(error: &RawValue) -> Self {
        Self {
            code: member(error, "code").and_then(parsed),
            message: member(error, "message").and_then(parsed),
        }
    }
}

impl From<Declined> for anyhow::Error {
    fn from(Declined { message, .. }: Declined) -> Self {
        Self::msg(printable(message.as_deref().unwrap_or("it answered with an error")).into_owned())
    }
}
