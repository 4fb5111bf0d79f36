//! An HTTP server whose every byte a test chooses, and which remembers what it was asked.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

use crate::client::PATIENCE;

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub text: String,
    pub json: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The JSON-RPC method, or else the HTTP one.
    pub fn what(&self) -> &str {
        self.json["method"].as_str().unwrap_or(&self.verb)
    }

    pub fn result(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.json["id"], "result": result })
    }

    /// What a plain server with one tool answers.
    pub fn usual_answer(&self) -> Option<Value> {
        self.json.get("id").and(self.json.get("method"))?;
        Some(self.result(match self.what() {
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": { "listChanged": true } },
            }),
            "tools/list" => json!({ "tools": [{ "name": "work", "inputSchema": {
                "type": "object",
                "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
            }}]}),
            _ => json!({ "content": [] }),
        }))
    }
}

/// The connection closes when it is dropped.
pub struct Reply(Box<dyn Stream>);

impl Reply {
    pub fn write(&mut self, text: &str) -> bool {
        self.0.write_all(text.as_bytes()).and_then(|()| self.0.flush()).is_ok()
    }

    pub fn head(mut self, status: u16, headers: &str) -> Self {
        self.write(&format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n"));
        self
    }

    pub fn body(self, status: u16, headers: &str, body: impl ToString) {
        let body = body.to_string();
        self.head(status, &format!("content-length: {}\r\n{headers}", body.len())).write(&body);
    }

    pub fn json(self, status: u16, body: impl ToString) {
        self.body(status, "content-type: application/json\r\n", body);
    }

    pub fn answer_plainly(self, request: &Request) {
        match request.usual_answer() {
            Some(answer) => self.json(200, answer),
            None => self.body(if request.verb == "POST" { 202 } else { 405 }, "", ""),
        }
    }

    pub fn stream(self) -> Self {
        self.head(200, "content-type: text/event-stream; charset=utf-8\r\n")
    }

    pub fn event(&mut self, message: &Value) {
        self.write(&format!("event: message\ndata: {message}\n\n"));
    }

    pub fn wait_for_close(mut self) {
        let _ = self.0.read(&mut [0]);
    }
}

pub struct Server {
    pub origin: String,
    pub url: String,
    seen: Arc<(Mutex<Vec<Request>>, Condvar)>,
}

impl Server {
    pub fn start(handle: impl Fn(&Request, Reply) + Send + Sync + 'static) -> Self {
        Self::over(TcpListener::bind("127.0.0.1:0").unwrap(), |stream| Box::new(stream), handle)
    }

    pub fn over(
        listener: TcpListener,
        wrap: impl Fn(TcpStream) -> Box<dyn Stream> + Send + 'static,
        handle: impl Fn(&Request, Reply) + Send + Sync + 'static,
    ) -> Self {
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url: format!("{origin}/mcp"), origin, seen: Arc::default() };
        let shared = Arc::new((handle, server.seen.clone()));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                stream.set_nodelay(true).unwrap();
                let (mut stream, shared) = (wrap(stream), shared.clone());
                thread::spawn(move || {
                    let ((handle, seen), Some(request)) = (&*shared, read(&mut stream)) else {
                        return;
                    };
                    seen.0.lock().push(request.clone());
                    seen.1.notify_all();
                    handle(&request, Reply(stream));
                });
            }
        });
        server
    }

    pub fn all(&self) -> Vec<Request> {
        self.seen.0.lock().clone()
    }

    pub fn seen(&self, what: &str) -> Vec<Request> {
        self.all().into_iter().filter(|request| request.what() == what).collect()
    }

    /// Waits for the request of that kind with that number, from one.
    pub fn wait_for(&self, what: &str, number: usize) -> Request {
        let is_short =
            |seen: &mut Vec<Request>| seen.iter().filter(|it| it.what() == what).count() < number;
        self.seen.1.wait_while_for(&mut self.seen.0.lock(), is_short, PATIENCE);
        self.seen(what).remove(number - 1)
    }
}

fn read(stream: &mut impl Read) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let header = |line: String| line.split_once(": ").map(|(name, it)| (name.into(), it.into()));
    let headers: HashMap<String, String> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let text = std::io::read_to_string(reader.take(length)).ok()?;
    let mut words = first.split(' ').map(String::from);
    let json = serde_json::from_str(&text).unwrap_or_default();
    Some(Request { verb: words.next()?, path: words.next()?, headers, text, json })
}

pub fn notice(method: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method })
}
