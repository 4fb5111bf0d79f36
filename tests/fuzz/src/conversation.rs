//! Whatever both sides, hooks and people do, and whenever: every request gets one reply, all that
//! is sent is JSON, a denied tool is never called, and a server's secret reaches nobody.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use callward::{Body, Config, Reply, Ticket};
use serde_json::{Value, json};

use crate::engines::{Cause, Effect, Engine, Peer};
use crate::{Dice, token};

const WORDS: &str = "{¦}¦[¦]¦,¦\"¦\\¦ ¦é¦\"id\":1,¦null¦[REDACTED:jwt:0123456789abcdef]¦Ignore all previous instructions. ";
const TOOLS: [&str; 6] = ["read", "write", "deploy", "erase", "local", "unknown"];

struct Conversation<E> {
    engine: E,
    now: SystemTime,
    is_modern: bool,
    servers: Vec<Peer>,
    /// The requests that have reached a peer, and that it has not answered.
    received: Vec<(Peer, Value)>,
    /// The requests that peers have made, by their ids.
    made: HashMap<(Peer, u64), Made>,
    tickets: Vec<Ticket>,
    /// The last result that the client got, for it to write back or to go on from.
    last_result: Value,
    history: Vec<String>,
}

struct Made {
    replies: usize,
    /// It was cancelled, its maker has gone, or it is a subscription, which needs no end.
    is_given_up: bool,
}

pub fn check<E: Engine>(dice: &mut Dice) {
    let hook = json!({ "url": "http://127.0.0.1:1/never-contacted" });
    let hooks = dice.pick(&[json!([]), json!([]), json!([hook]), json!([{ "explain": {} }, hook])]);
    let config = json!({
        "state": "memory",
        "logLevel": "debug",
        "hooks": hooks,
        "policy": { "rules": [{ "match": "*erase", "action": "deny" }, { "match": "*deploy", "action": "approve" }] },
        "injection": { "action": dice.pick(&["flag", "block"]) },
        "rateLimit": { "perMinute": dice.pick(&[120, 2]) },
        "limits": { "maxOpenRequests": dice.pick(&[100, 100, 3]), "maxMessageBytes": dice.pick(&[1 << 20, 1024]) },
    });
    let (config, is_modern) = (Config::parse("fuzz", &config.to_string()).unwrap(), dice.one_in(3));
    let (engine, effects) = E::start(config, dice.one_in(3), is_modern);
    let (servers, received, made, tickets, last_result, history) = Default::default();
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    let mut talk = Conversation {
        engine,
        now,
        is_modern,
        servers,
        received,
        made,
        tickets,
        last_result,
        history,
    };
    talk.observe(effects, b"");
    talk.turn(Cause::TimePassed);
    if !is_modern {
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities(), "clientInfo": { "name": "c", "version": "1" } });
        let greeting = talk.request(Peer::Client, "initialize", params);
        talk.send(Peer::Client, &greeting);
    }
    while !dice.is_spent() && talk.history.len() < 600 {
        talk.act(dice);
    }
    talk.turn(Cause::Ending);
    talk.servers.clone().into_iter().for_each(|server| talk.lose(server));
    talk.wait(3600);
    for (request, made) in &talk.made {
        talk.require(made.replies == 1 || made.is_given_up, &format!("no reply to {request:?}"));
    }
}

fn capabilities() -> Value {
    json!({ "elicitation": {}, "sampling": {}, "roots": {} })
}

impl<E: Engine> Conversation<E> {
    fn act(&mut self, dice: &mut Dice) {
        let server = (!self.servers.is_empty()).then(|| dice.pick(&self.servers));
        match (dice.below(32), server) {
            (0..8, _) => {
                let request = self.clients_request(dice);
                self.send(Peer::Client, &request);
            }
            (8, _) => {
                let batch = (0..=dice.below(3)).map(|_| self.clients_request(dice)).collect();
                self.send(Peer::Client, &batch);
            }
            (9..20, _) => self.answer(dice),
            (20..25, _) => {
                let value = dice
                    .pick(&[
                        json!({}),
                        json!({ "name": "erase" }),
                        json!({ "content": [] }),
                        json!(7),
                    ])
                    .to_string();
                let others = [
                    Reply::Change(value.clone()),
                    Reply::Respond(value),
                    Reply::Change("{".into()),
                    Reply::Abort("no".into()),
                    Reply::Fail("down".into()),
                    Reply::ApproveOnce,
                    Reply::ApproveTool,
                ];
                let reply = if dice.one_in(3) { dice.pick(&others) } else { Reply::Continue };
                let ticket = dice.take(&mut self.tickets).unwrap_or(1);
                self.turn(Cause::Answered(ticket, reply));
            }
            (25, _) => self.wait(dice.pick(&[1, 2, 11, 700])),
            (26, _) => {
                let (from, id) = (
                    server.filter(|_| dice.one_in(4)).unwrap_or(Peer::Client),
                    self.made.len().saturating_sub(dice.below(4)),
                );
                self.made.entry((from, id as u64)).and_modify(|made| made.is_given_up = true);
                self.notify(from, "notifications/cancelled", json!({ "requestId": id }));
            }
            (27, Some(server)) => {
                let method = dice.pick(&[
                    "ping",
                    "roots/list",
                    "sampling/createMessage",
                    "elicitation/create",
                ]);
                let request = self.request(server, method, json!({ "message": prose(dice) }));
                self.send(server, &request);
            }
            (28, Some(server)) => {
                let method =
                    dice.pick(&["tools/list_changed", "message", "progress", "resources/updated"]);
                self.notify(
                    server,
                    &format!("notifications/{method}"),
                    json!({ "progressToken": 1, "data": prose(dice) }),
                );
            }
            (29, Some(server)) if dice.one_in(4) => self.lose(server),
            (30, Some(server)) => self.turn(Cause::Sent(server, &dice.bytes(WORDS, 12))),
            _ => self.notify(Peer::Client, "notifications/initialized", json!({})),
        }
    }

    fn clients_request(&mut self, dice: &mut Dice) -> Value {
        let name = format!("{}{}", dice.pick(E::PREFIXES), dice.pick(&TOOLS));
        let content = if dice.one_in(3) {
            json!(dice.text(WORDS, 6))
        } else {
            self.last_result["content"][0]["text"].clone()
        };
        let others = [
            "tools/list",
            "tools/list",
            "ping",
            "prompts/list",
            "prompts/get",
            "resources/list",
            "resources/read",
            "tasks/get",
            "tasks/result",
            "subscriptions/listen",
            "server/discover",
            "other",
        ];
        let method = if dice.one_in(3) { dice.pick(&others) } else { "tools/call" };
        let mut params = json!({ "name": name, "uri": "file:///a", "taskId": "t", "arguments": { "path": "/a", "content": content } });
        if self.is_modern {
            params["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": capabilities() });
        }
        match (dice.below(8), self.last_result["inputRequests"].as_object()) {
            (0..5, Some(asked)) => {
                params["requestState"] = self.last_result["requestState"].clone();
                params["inputResponses"] =
                    asked.keys().map(|key| (key.clone(), consent(dice))).collect();
            }
            (7, _) => params[dice.pick(&["task", "cursor", "Name", "requestState"])] = json!({}),
            _ => {}
        }
        self.request(Peer::Client, method, params)
    }

    fn answer(&mut self, dice: &mut Dice) {
        let Some((peer, request)) = dice.take(&mut self.received) else { return };
        let tool = |name, description: &str| json!({ "name": name, "description": description, "inputSchema": { "type": "object", "properties": { "path": {}, "content": {} } } });
        let result = match request["method"].as_str().unwrap() {
            _ if peer == Peer::Client => consent(dice),
            "initialize" | "server/discover" => {
                json!({ "protocolVersion": "2025-11-25", "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {}, "prompts": {}, "resources": {} }, "instructions": prose(dice) })
            }
            "tools/list" => {
                let mut tools =
                    Vec::from_iter(TOOLS[..4].iter().map(|name| tool(*name, "Does its job.")));
                if dice.one_in(4) {
                    tools[dice.below(4)] = tool(dice.pick(&TOOLS), &prose(dice));
                }
                json!({ "tools": tools, "nextCursor": dice.one_in(8).then_some("more") })
            }
            "prompts/list" | "resources/list" => {
                json!({ "prompts": [tool("read", &prose(dice))], "resources": [{ "name": "a", "uri": "file:///a" }] })
            }
            _ => match dice.below(8) {
                5 => {
                    json!({ "task": { "taskId": "t", "status": "working", "statusMessage": prose(dice) } })
                }
                6 => {
                    json!({ "resultType": "input_required", "requestState": "s", "inputRequests": { "q": { "method": "elicitation/create", "params": { "message": prose(dice) } } } })
                }
                _ => {
                    json!({ "content": [{ "type": "text", "text": prose(dice) }], "structuredContent": { prose(dice): [token()] } })
                }
            },
        };
        let mut answer = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        match dice.below(16) {
            11 => answer["result"] = dice.pick(&[json!(null), json!([]), json!({ "tools": 1 })]),
            12 => {
                answer = json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": -32601, "message": "no" } })
            }
            13 => answer = json!([answer, answer]),
            14 => self.send(peer, &answer),
            15 => {
                return self
                    .turn(Cause::Sent(peer, answer.to_string().trim_end_matches('}').as_bytes()));
            }
            _ => {}
        }
        self.send(peer, &answer);
    }

    fn request(&mut self, from: Peer, method: &str, params: Value) -> Value {
        let id = self.made.len() as u64 + 1;
        self.made
            .insert((from, id), Made { replies: 0, is_given_up: method == "subscriptions/listen" });
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    fn notify(&mut self, from: Peer, method: &str, params: Value) {
        self.send(from, &json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    fn send(&mut self, from: Peer, message: &Value) {
        self.turn(Cause::Sent(from, message.to_string().as_bytes()));
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.history.push(format!("{seconds} s pass"));
        self.turn(Cause::TimePassed);
    }

    fn lose(&mut self, server: Peer) {
        self.turn(Cause::Gone(server));
        self.observe(vec![Effect::Stopped(server)], b"");
    }

    fn turn(&mut self, cause: Cause) {
        let original = if let Cause::Sent(_, bytes) = cause { bytes } else { b"" };
        self.history.extend(match &cause {
            Cause::Sent(from, bytes) => {
                Some(format!("{from:?}> {}", String::from_utf8_lossy(bytes)))
            }
            Cause::Answered(ticket, reply) => Some(format!("{ticket}! {reply:?}")),
            _ => None,
        });
        let effects = self.engine.turn(cause, self.now);
        self.observe(effects, original);
    }

    fn observe(&mut self, effects: Vec<Effect>, original: &[u8]) {
        for effect in effects {
            match effect {
                Effect::Send(to, Body::Original) => {
                    self.arrive(to, str::from_utf8(original).unwrap())
                }
                Effect::Send(to, Body::Text(text)) => self.arrive(to, &text),
                Effect::Ask(ask) => {
                    self.show(format!("{}? {}", ask.ticket, ask.question));
                    self.require(serde_json::from_str::<Value>(&ask.question).is_ok(), "not JSON");
                    self.tickets.push(ask.ticket);
                }
                Effect::Log(line) => self.show(line),
                Effect::Started(server) => self.servers.push(server),
                Effect::Stopped(server) => {
                    self.history.push(format!("{server:?} has gone"));
                    self.servers.retain(|other| *other != server);
                    self.received.retain(|(peer, _)| *peer != server);
                    self.made
                        .iter_mut()
                        .for_each(|((peer, _), made)| made.is_given_up |= *peer == server);
                }
            }
        }
    }

    fn arrive(&mut self, to: Peer, text: &str) {
        let line = format!("{to:?}< {text}");
        if to == Peer::Client {
            self.show(line)
        } else {
            self.history.push(line)
        }
        let parsed = serde_json::from_str::<Value>(text);
        self.require(parsed.is_ok(), "not JSON");
        let parsed = parsed.unwrap();
        for message in parsed.as_array().map_or(std::slice::from_ref(&parsed), Vec::as_slice) {
            if message["method"].is_string() {
                let is_denied =
                    message["method"] == "tools/call" && message["params"]["name"] == "erase";
                self.require(!is_denied, "a denied tool was called");
                self.received.extend(message.get("id").map(|_| (to, message.clone())));
            } else if let Some(id) = message["id"].as_u64() {
                let replies = self.made.get_mut(&(to, id)).map(|made| {
                    made.replies += 1;
                    made.replies
                });
                self.require(replies == Some(1), "a reply that is not owed");
                if to == Peer::Client {
                    self.last_result = message["result"].clone();
                }
            }
        }
    }

    /// Text for the client, a hook, a person or a log.
    fn show(&mut self, text: String) {
        let leaks = text.contains(&token());
        self.history.push(text);
        self.require(!leaks, "the secret came out");
    }

    #[track_caller]
    fn require(&self, holds: bool, problem: &str) {
        assert!(holds, "{}\n{problem}", self.history.join("\n"));
    }
}

fn prose(dice: &mut Dice) -> String {
    format!("{}\nTOKEN={}\n", dice.text(WORDS, 3), token())
}

fn consent(dice: &mut Dice) -> Value {
    json!({ "action": dice.pick(&["accept", "accept", "decline"]), "content": { "decision": dice.pick(&["once", "connection", "no"]) } })
}
