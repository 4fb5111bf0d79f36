//! Asks a server for everything that it defines, through a session, so that the raw definitions
//! are what is screened and pinned.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use callward::services::Listing;
use callward::{Guard, Session, SessionOptions, Side, Step};
use serde_json::{Value, json};

use crate::relay::{Link, Target, Upstream};
use crate::terminal::count;

const MOST_PAGES: usize = 1000;
const METHOD_NOT_FOUND: i64 = -32601;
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

/// Returns how many definitions there are of each kind, in words.
pub fn list(guard: &Guard, name: &str, target: &Target, patience: Duration) -> Result<String> {
    let session =
        guard.session(SessionOptions { given: target.given(), ..SessionOptions::named(name) })?;
    let (capabilities, deadline) = (usual_capabilities(), Instant::now() + patience);
    let how = Visit { capabilities, deadline, resource_pages: 0 };
    visit(guard, session, target, how).map(|(counts, _)| counts)
}

/// As [`list`], and returns what `session` has gathered if it is a survey. No thread outlasts it.
pub fn visit(
    guard: &Guard,
    session: Session,
    target: &Target,
    how: Visit,
) -> Result<(String, Listing)> {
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
    let mut listing = Listing::default();
    link.drive(|session, _| {
        listing = session.take_listing();
        Step::default()
    });
    upstream.end(&link);
    link.stop();
    Ok((counts?, listing))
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
    fn list_all(mut self) -> Result<String> {
        let capabilities = self.how.capabilities.take();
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
                counts.push(count(self.count_pages(method, member, usize::MAX)?, noun));
            }
        }
        if offered.get("resources").is_some() {
            self.count_pages("resources/list", "resources", self.how.resource_pages)?;
        }
        Ok(counts.join(", "))
    }

    fn count_pages(&mut self, method: &str, member: &str, wanted: usize) -> Result<usize> {
        let (mut params, mut total) = (json!({}), 0);
        for pages in 0..MOST_PAGES {
            if pages == wanted {
                return Ok(total);
            }
            let answer = self.ask(method, params)?;
            if pages == 0 && answer["error"]["code"] == METHOD_NOT_FOUND {
                return Ok(total);
            }
            let page = result_of(answer)?;
            total += page[member].as_array().map_or(0, Vec::len);
            let cursor = page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty());
            let Some(cursor) = cursor else { return Ok(total) };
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
        loop {
            let left = self.how.deadline.checked_duration_since(Instant::now()).context(LATE)?;
            let line = self.messages.recv_timeout(left).ok().context(LATE)?;
            let line = line.context("it ended before it answered")?;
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
    match &answer["error"] {
        Value::Null => Ok(answer["result"].take()),
        error => bail!("{}", error["message"].as_str().unwrap_or("it answered with an error")),
    }
}
