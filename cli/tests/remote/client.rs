//! The command, as a stdio client sees it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn secret() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(30).collect::<String>() + "7Qx4"
}

/// A config and a state folder.
pub struct Home(pub TempDir);

impl Home {
    pub fn new() -> Self {
        Self::with(json!({}))
    }

    pub fn with(config: Value) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        Self(folder)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_callward"));
        command.args(arguments).env("NO_PROXY", "127.0.0.1");
        command.env("CALLWARD_HOME", self.0.path().join("state"));
        command.env("CALLWARD_CONFIG", self.0.path().join("config.json"));
        command
    }

    pub fn connect(&self, url: &str) -> Client {
        Client::start(&mut self.command(&["run", "--url", url]))
    }
}

pub struct Client {
    child: Child,
    lines: Receiver<String>,
    /// What has been passed over on the way to an answer.
    unasked: Vec<Value>,
}

impl Client {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (output, (tell, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().try_for_each(|line| tell.send(line.unwrap())));
        Self { child, lines, unasked: Vec::new() }
    }

    pub fn send_line(&mut self, line: &str) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(&message.to_string());
    }

    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unasked.iter().position(&wanted) {
                return self.unasked.remove(at);
            }
            let line = self.line();
            self.unasked.push(serde_json::from_str(&line).unwrap());
        }
    }

    pub fn answer(&mut self, id: u32) -> Value {
        self.wait_for(|message| message["id"] == id && message["method"].is_null())
    }

    pub fn notice(&mut self, method: &str) -> Value {
        self.wait_for(|message| message["method"] == method)
    }

    /// Every request has the same id, so that a second answer to one would spoil the next.
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": 1, "method": method, "params": params }));
        self.answer(1)
    }

    pub fn initialize(&mut self) -> Value {
        self.ask("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": {} }))
    }

    pub fn shake_hands(mut self) -> Self {
        assert_eq!(self.initialize()["result"]["protocolVersion"], "2025-11-25");
        self.send(json!({ "method": "notifications/initialized" }));
        self
    }

    pub fn call(&mut self) -> Value {
        self.ask("tools/call", json!({ "name": "work", "arguments": {} }))
    }

    pub fn close_input(&mut self) {
        drop(self.child.stdin.take());
    }

    /// Closes its input, checks that no answer is left over, and returns its log.
    pub fn end(mut self) -> String {
        self.close_input();
        let log = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success(), "{log}");
        self.unasked
            .extend(self.lines.iter().map(|line| serde_json::from_str::<Value>(&line).unwrap()));
        assert_eq!(self.unasked.iter().find(|message| message["method"].is_null()), None);
        assert!(!log.contains("answers no open request"), "{log}");
        log
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

#[track_caller]
pub fn assert_error(answer: &Value, wanted: &str) {
    let message = answer["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(wanted), "no `{wanted}` in {answer}");
}
