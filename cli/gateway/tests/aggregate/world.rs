//! A gateway on a simulated clock, between a client and servers that the test plays.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use callward::{Body, Config};
use callward_gateway::aggregate::{Action, ConnectionId, Gateway, Job};
use indexmap::IndexMap;
use serde_json::{Value, json};

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
pub const MODERN: &str = "2026-07-28";

/// Answers handshakes and lists by itself, and keeps all else for the test.
#[derive(Default)]
pub struct Fake {
    pub is_modern: bool,
    /// The methods that it keeps for the test instead.
    pub ignores: Vec<&'static str>,
    /// Each list, by its member in a result. Pages hold `page_size` entries, or all.
    pub lists: Value,
    pub page_size: Option<usize>,
    pub inbox: VecDeque<Value>,
    pub greetings: Vec<Value>,
    pub connection: Option<ConnectionId>,
    pub starts: usize,
}

pub fn tool(name: &str) -> Value {
    json!({"name": name, "description": "Does its job.", "inputSchema": {"type": "object"}})
}

pub fn with_tools(names: &[&str]) -> Fake {
    listing(json!({"tools": names.iter().map(|name| tool(name)).collect::<Vec<_>>()}))
}

pub fn listing(lists: Value) -> Fake {
    Fake { lists, ..Fake::default() }
}

pub fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn rule_of(reply: &Value) -> &str {
    let details = reply["result"]["_meta"].get("callward/refusal");
    details.unwrap_or(&reply["error"]["data"])["rule"].as_str().unwrap_or_default()
}

impl Fake {
    fn answer(&mut self, request: &Value) -> Option<Value> {
        let method = request["method"].as_str().filter(|method| !self.ignores.contains(method))?;
        let capabilities = json!({
            "tools": {}, "prompts": {}, "resources": {"subscribe": true}, "completions": {},
            "logging": {}, "tasks": {"list": {}}
        });
        let member = match (method, self.is_modern) {
            ("initialize", true) | ("server/discover", false) => {
                return Some(json!({"error": {"code": -32601, "message": "no"}}));
            }
            ("initialize" | "server/discover", _) => {
                self.greetings.push(request["params"].clone());
                let mut result =
                    json!({"capabilities": capabilities, "supportedVersions": [MODERN]});
                result["protocolVersion"] = request["params"]["protocolVersion"].clone();
                result["instructions"] = self.lists["instructions"].clone();
                return Some(json!({"result": result}));
            }
            ("resources/templates/list", _) => "resourceTemplates",
            _ => method.strip_suffix("/list")?,
        };
        assert_eq!(request["params"]["_meta"].get(VERSION).is_some(), self.is_modern, "{request}");
        let all = self.lists[member].as_array().cloned().unwrap_or_default();
        let start: usize = request["params"]["cursor"].as_str().map_or(0, |at| at.parse().unwrap());
        let end = self.page_size.map_or(all.len(), |size| all.len().min(start + size));
        let mut result = json!({member: all[start..end]});
        if end < all.len() {
            result["nextCursor"] = end.to_string().into();
        }
        Some(json!({"result": result}))
    }
}

pub struct World {
    pub gateway: Gateway,
    pub now: SystemTime,
    pub servers: IndexMap<String, Fake>,
    /// What the client has been sent, as written.
    pub heard: VecDeque<String>,
    pub log: Vec<String>,
    pub is_modern: bool,
    /// The server whose jobs are kept, as if the store made them wait.
    pub stalled: Option<ConnectionId>,
    jobs: Vec<Job>,
    last_id: u64,
}

fn config_for<'a>(names: impl Iterator<Item = &'a String>, mut config: Value) -> Config {
    for name in names.filter(|_| config.get("servers").is_none()).collect::<Vec<_>>() {
        config["servers"][name] = json!({"command": "fake"});
    }
    if config.get("state").is_none() {
        config["state"] = "memory".into();
    }
    Config::parse("test", &config.to_string()).unwrap()
}

fn capabilities() -> Value {
    json!({"sampling": {}, "elicitation": {}, "roots": {}})
}

impl World {
    pub fn with_config<const N: usize>(servers: [(&str, Fake); N], config: Config) -> Self {
        let mut world = Self {
            gateway: Gateway::new(config, None).unwrap(),
            now: SystemTime::now(),
            servers: servers.into_iter().map(|(name, fake)| (name.into(), fake)).collect(),
            heard: VecDeque::new(),
            log: Vec::new(),
            is_modern: false,
            stalled: None,
            jobs: Vec::new(),
            last_id: 1000,
        };
        world.wait(0);
        world
    }

    pub fn new<const N: usize>(servers: [(&str, Fake); N], config: Value) -> Self {
        let names = servers.each_ref().map(|(name, _)| name.to_string());
        Self::with_config(servers, config_for(names.iter(), config))
    }

    pub fn legacy<const N: usize>(servers: [(&str, Fake); N]) -> Self {
        Self::new(servers, json!({})).initialized()
    }

    pub fn modern<const N: usize>(servers: [(&str, Fake); N]) -> Self {
        let mut world = Self { is_modern: true, ..Self::new(servers, json!({})) };
        assert_eq!(
            world.ask("server/discover", json!({}))["result"]["supportedVersions"][0],
            MODERN
        );
        world
    }

    pub fn initialize(&mut self) -> Value {
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities(), "clientInfo": {"name": "test", "version": "1"}});
        let reply = self.ask("initialize", params);
        self.notify("notifications/initialized", json!({}));
        reply
    }

    pub fn initialized(mut self) -> Self {
        self.initialize();
        self
    }

    pub fn reconfigure(&mut self, config: Value) {
        let prepared =
            Gateway::prepare(self.gateway.guard(), config_for(self.servers.keys(), config));
        let actions =
            self.gateway.reconfigure(prepared.map_err(|error| error.to_string()), self.now);
        self.obey(actions, "");
    }

    fn obey(&mut self, actions: Vec<Action>, line: &str) {
        let (mut replies, mut later) = (Vec::new(), Vec::new());
        for action in actions {
            match action {
                Action::ToClient(Body::Original) => self.heard.push_back(line.into()),
                Action::ToClient(Body::Text(text)) => self.heard.push_back(text),
                Action::ToServer { connection, text, .. } => {
                    let Some((name, fake)) = self
                        .servers
                        .iter_mut()
                        .find(|(_, fake)| fake.connection == Some(connection))
                    else {
                        continue;
                    };
                    let message: Value = serde_json::from_str(&text).unwrap();
                    match fake.answer(&message) {
                        Some(mut reply) => {
                            reply["id"] = message["id"].clone();
                            replies.push((name.clone(), reply));
                        }
                        None if message["method"] == "notifications/initialized" => {}
                        None => fake.inbox.push_back(message),
                    }
                }
                Action::Start { connection, name, .. } => {
                    let fake = &mut self.servers[&name];
                    (fake.connection, fake.starts) = (Some(connection), fake.starts + 1);
                    self.gateway.session_for(connection, Vec::new()).unwrap();
                    let actions = self.gateway.started(connection, self.now);
                    self.obey(actions, "");
                }
                Action::Stop(connection) => self
                    .servers
                    .values_mut()
                    .for_each(|fake| _ = fake.connection.take_if(|own| *own == connection)),
                Action::Run(job) if self.stalled == Some(job.connection()) => self.jobs.push(job),
                Action::Run(job) => {
                    let actions = self.gateway.finish(job.run(self.now), self.now);
                    later.extend(actions);
                }
                Action::Log(event) => self.log.push(event.message),
                Action::Ask(_) | Action::Withdraw(_) => panic!("there are no remote hooks"),
            }
        }
        if !later.is_empty() {
            self.obey(later, "");
        }
        replies.into_iter().for_each(|(name, reply)| self.server_sends(&name, reply));
    }

    /// Lets the jobs of the stalled server finish.
    pub fn unstall(&mut self) {
        self.stalled = None;
        let jobs = std::mem::take(&mut self.jobs);
        self.obey(jobs.into_iter().map(Action::Run).collect(), "");
    }

    pub fn wait(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while let Some(due) = self.gateway.deadline().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            let actions = self.gateway.expire(self.now);
            self.obey(actions, "");
        }
        self.now = end;
    }

    pub fn client_writes(&mut self, line: &str) {
        let actions = self.gateway.client_sent(line.as_bytes(), self.now);
        self.obey(actions, line);
    }

    pub fn client_sends(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.client_writes(&message.to_string());
    }

    pub fn server_writes(&mut self, name: &str, line: &str) {
        let actions = self.gateway.server_sent(
            self.servers[name].connection.unwrap(),
            line.as_bytes(),
            self.now,
        );
        self.obey(actions, line);
    }

    pub fn server_sends(&mut self, name: &str, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.server_writes(name, &message.to_string());
    }

    pub fn crash(&mut self, name: &str) {
        let actions =
            self.gateway.ended(self.servers[name].connection.unwrap(), "it crashed", self.now);
        self.obey(actions, "");
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.client_sends(json!({"method": method, "params": params}));
    }

    /// Sends a request of the client's, and returns its id.
    pub fn request(&mut self, method: &str, mut params: Value) -> u64 {
        if self.is_modern {
            params["_meta"][VERSION] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities();
        }
        self.last_id += 1;
        self.client_sends(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The reply to a request, which must come within two seconds.
    pub fn reply_to(&mut self, id: u64) -> Value {
        for _ in 0..20 {
            let parsed = self.heard.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let found =
                parsed.enumerate().find(|(_, one)| one["id"] == id && one.get("method").is_none());
            if let Some((at, reply)) = found {
                self.heard.remove(at);
                return reply;
            }
            self.wait(100);
        }
        panic!("no reply to {id} among {:?}", self.heard)
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.reply_to(id)
    }

    /// Makes a request that `server` must get, and answers it. Returns what each side saw.
    pub fn exchange(
        &mut self,
        method: &str,
        params: Value,
        server: &str,
        result: Value,
    ) -> (Value, Value) {
        let id = self.request(method, params);
        let seen = self.next_at(server);
        assert_eq!(seen["method"], method);
        self.server_sends(server, json!({"id": seen["id"], "result": result}));
        (seen["params"].clone(), self.reply_to(id)["result"].clone())
    }

    pub fn call(&mut self, name: &str) -> u64 {
        self.request("tools/call", json!({"name": name}))
    }

    /// One field of every entry of a list.
    pub fn list(&mut self, method: &str, member: &str, field: &str) -> Vec<String> {
        let reply = self.ask(method, json!({}));
        let entries = reply["result"][member].as_array().unwrap().iter();
        let fields = entries.map(|entry| entry[field].as_str().unwrap().to_owned());
        fields.filter(|name| !name.starts_with("callward__")).collect()
    }

    pub fn tools(&mut self) -> Vec<String> {
        self.list("tools/list", "tools", "name")
    }

    pub fn own_tool(&mut self, name: &str, arguments: Value) -> Value {
        let reply = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    pub fn status(&mut self) -> Value {
        self.own_tool("callward__status", json!({}))
    }

    pub fn next_at(&mut self, server: &str) -> Value {
        let next = self.servers[server].inbox.pop_front();
        next.unwrap_or_else(|| panic!("{server} got nothing; the client got {:?}", self.heard))
    }

    pub fn next_heard(&mut self) -> Value {
        serde_json::from_str(&self.heard.pop_front().expect("the client got nothing")).unwrap()
    }

    /// The methods of all that the client has been sent since the last look.
    pub fn news(&mut self) -> Vec<String> {
        (0..self.heard.len())
            .map(|_| self.next_heard()["method"].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        assert!(self.heard.is_empty(), "the client got {:?}", self.heard);
        for (name, fake) in &self.servers {
            assert!(fake.inbox.is_empty(), "{name} got {:?}", fake.inbox);
        }
    }
}
