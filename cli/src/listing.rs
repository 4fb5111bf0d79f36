//! Asks a server for everything that it defines, through a session, so that the raw definitions
//! are what is screened and pinned.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use callward::{Guard, SessionOptions, Side};
use serde_json::{Value, json};

use crate::relay::{Link, Target, Upstream};
use crate::terminal::count;

const MOST_PAGES: usize = 1000;
const METHOD_NOT_FOUND: i64 = -32601;

/// Returns how many definitions there are of each kind, in words.
pub fn list(guard: &Guard, name: &str, target: &Target, patience: Duration) -> Result<String> {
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
    let listed =
        Client { link: link.clone(), messages, patience, meta: None, last_id: 0 }.list_all();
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
    /// How long one answer may take.
    patience: Duration,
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
            let line = self.messages.recv_timeout(self.patience.saturating_sub(started.elapsed()));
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
