//! Each request of the client's is answered here, parked for a moment, or passed to the session of
//! the one server that it is for.

use std::time::{Duration, SystemTime};

use super::client::Client;
use super::handshake::supported_versions;
use super::lists::List;
use super::member::State;
use super::rounds::Away;
use super::server::Read;
use super::{ConnectionId, Gateway, OWN_NAME, PATIENCE, names};
use callward::hosting;
use callward::hosting::Refusal;
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::{Edits, Object, Value, quoted};
use callward_wire::{self as wire, meta::LOG_LEVEL_KEY, meta::VERSION_KEY, revision::MODERN};

/// How long a request waits for its own server to start.
const START_WAIT: Duration = Duration::from_secs(30);

/// A request of the client's that a server has.
pub struct Call {
    pub connection: ConnectionId,
    pub kind: Kind,
    pub is_modern: bool,
    pub progress_token: Option<Id>,
    /// The least severe log messages that a modern request asks for.
    pub log_level: Option<usize>,
    /// The URI of a read or subscription, as the client wrote it.
    pub uri: Option<String>,
    /// Set once the client has been asked for input in the server's name.
    pub away: Option<Box<Away>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Call,
    Prompt,
    Read,
    Subscribe,
    Other,
}

pub struct Parked {
    pub id: Id,
    message: Message<'static>,
    since: SystemTime,
    pub until: SystemTime,
}

/// What becomes of a request.
pub enum Outcome {
    /// To this server, with these changes.
    Forward(usize, Edits),
    /// Decide again when there is news, and at this time.
    Wait(SystemTime),
    Result(String),
    Error(i32, String),
    Refuse(Refusal),
    Done,
}

impl Gateway {
    pub(super) fn take_request(&mut self, request: Message) {
        let Some(id) = request.id() else { return };
        let version = request.field("_meta").and_then(|meta| meta.get(VERSION_KEY));
        if let Some(version) = version.filter(|version| version.as_str() != Some(MODERN)) {
            let data = Object::new()
                .raw("supported", &supported_versions())
                .raw("requested", version.raw());
            let (code, data) = (wire::code::UNSUPPORTED_VERSION, data.finish());
            return self.reply(wire::error(
                raw_id(&request),
                code,
                "Unsupported protocol version",
                Some(&data),
            ));
        }
        let is_ours = matches!(&id, Id::Text(text) if text.starts_with(&self.own_prefix));
        if is_ours
            || self.calls.contains_key(&id)
            || self.parked.iter().any(|parked| parked.id == id)
        {
            let refusal = Refusal::malformed("another open request has its id");
            return self.conclude(id, request, Outcome::Refuse(refusal), self.now);
        }
        match request.method() {
            "ping" => {}
            method if method == "initialize" || self.client.is_none() => {
                self.introduce(Client::new(&request, self.now))
            }
            _ => self.finish_handshake(),
        }
        self.refresh_for(&request);
        let outcome = self.decide(&request, self.now);
        self.conclude(id, request, outcome, self.now);
    }

    pub(super) fn retry_parked(&mut self) {
        for Parked { id, message, since, .. } in std::mem::take(&mut self.parked) {
            let outcome = self.decide(&message, since);
            self.conclude(id, message, outcome, since);
        }
    }

    /// `since` is when the request arrived.
    fn decide(&mut self, request: &Message, since: SystemTime) -> Outcome {
        let (method, is_modern) = (request.method(), request.is_modern());
        let reference = |key| request.field("ref")?.get(key);
        match method {
            "tools/call" => self.route_named(request, List::Tools, request.field("name"), since),
            "prompts/get" => self.route_named(request, List::Prompts, request.field("name"), since),
            "resources/read" => self.route_uri(request, request.field("uri"), since),
            "resources/subscribe" | "resources/unsubscribe" => {
                self.route_subscription(request, since)
            }
            "subscriptions/listen" => self.listen(request, since),
            "completion/complete" => {
                let outcome = match reference("type").and_then(Value::as_str) {
                    Some("ref/prompt") => {
                        self.route_named(request, List::Prompts, reference("name"), since)
                    }
                    _ => self.route_uri(request, reference("uri"), since),
                };
                match outcome {
                    Outcome::Forward(index, _)
                        if !self.members[index].offers(|offer| offer.completes) =>
                    {
                        Outcome::Result(
                            wire::complete(is_modern)
                                .raw("completion", r#"{"values":[]}"#)
                                .finish(),
                        )
                    }
                    outcome => outcome,
                }
            }
            "tasks/get" | "tasks/result" | "tasks/cancel" | "tasks/update" => {
                let owner =
                    request.field("taskId").and_then(Value::as_str).and_then(names::split_id);
                match owner.and_then(|(server, _)| self.member_named(server)) {
                    Some(index) => self.once_ready(index, Edits::default(), since),
                    None => Outcome::Error(
                        wire::code::INVALID_PARAMS,
                        "No server has this task.".into(),
                    ),
                }
            }
            "initialize" | "server/discover" => self.describe_servers(method != "initialize"),
            "ping" => Outcome::Result(wire::complete(is_modern).finish()),
            "logging/setLevel" => self.set_log_level(request),
            _ => match List::of_method(method) {
                Some(list) => self.merged(request, list, since),
                None => Outcome::Error(
                    wire::code::METHOD_NOT_FOUND,
                    "Method not found: Callward's gateway cannot tell which server it is for."
                        .into(),
                ),
            },
        }
    }

    fn conclude(&mut self, id: Id, request: Message, outcome: Outcome, since: SystemTime) {
        let (limits, now) = (&self.guard.config().limits, self.now);
        let has_room = |parked: &[Parked]| {
            let bytes: usize = parked.iter().map(|parked| parked.message.size()).sum();
            parked.len() < limits.max_open_requests && bytes <= limits.max_message_bytes
        };
        let refusal = match outcome {
            Outcome::Forward(index, edits) => return self.forward(index, id, request, edits),
            Outcome::Result(result) => return self.reply(wire::result(raw_id(&request), &result)),
            Outcome::Error(code, text) => {
                return self.reply(wire::error(raw_id(&request), code, &text, None));
            }
            Outcome::Done => return,
            Outcome::Wait(until) if since < now || has_room(&self.parked) => {
                return self.parked.push(Parked { id, message: request.keep(), since, until });
            }
            Outcome::Wait(_) => Refusal::crowded(),
            Outcome::Refuse(refusal) => refusal,
        };
        self.at_front(|front| hosting::turn_away(front, request, refusal, 0, now));
    }

    pub(super) fn member_named(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member.name == name)
    }

    /// Finds the server and its own name for a tool or prompt.
    fn route_named(
        &mut self,
        request: &Message,
        list: List,
        name: Option<Value>,
        since: SystemTime,
    ) -> Outcome {
        let Some((value, exposed)) = name.and_then(|value| Some((value, value.as_str()?))) else {
            return Outcome::Refuse(Refusal::bad_params("it names no tool or prompt"));
        };
        let (prefix, rest) = exposed.split_once("__").unwrap_or_default();
        let Some(index) =
            self.members.iter().position(|one| one.name == prefix || one.label == prefix)
        else {
            let own = (prefix == OWN_NAME && list == List::Tools)
                .then(|| self.own_tool(request, rest, since));
            return own.flatten().unwrap_or_else(|| match list {
                List::Tools => Outcome::Refuse(Refusal::new(
                    "unlisted",
                    "no server has a tool of this name",
                    "Use a tool from the list.",
                )),
                _ => Outcome::Error(
                    wire::code::INVALID_PARAMS,
                    "No server has a prompt of this name.".into(),
                ),
            });
        };
        let known = self.members[index].listing(list).entries.get(exposed);
        if known.is_none_or(|entry| entry.problem.is_some())
            && let Some(until) = self.awaited_listing(index, list, since + START_WAIT)
        {
            return Outcome::Wait(until);
        }
        // A name that is not listed is for the session to refuse, since it knows why.
        let own_name = match self.members[index].listing(list).entries.get(exposed) {
            Some(entry) => match entry.problem {
                Some(why) => {
                    let next = "Tell the user; the server has to correct it.";
                    return Outcome::Refuse(Refusal::new("left-out", why, next));
                }
                None => &entry.name,
            },
            None => rest,
        };
        let mut edits = Edits::default();
        edits.replace(value, quoted(own_name));
        self.once_ready(index, edits, since)
    }

    /// Forwards a request, waits for its server if that is about to be ready, or refuses it.
    pub(super) fn once_ready(&self, index: usize, edits: Edits, since: SystemTime) -> Outcome {
        let member = &self.members[index];
        let is_patient = !self.is_ending && self.now < since + START_WAIT;
        let state = match (member.state, &member.problem) {
            (State::Ready(_), _) => return Outcome::Forward(index, edits),
            (State::Starting(_), _) if is_patient => return Outcome::Wait(since + START_WAIT),
            (State::Down(Some(retry)), _) if is_patient && retry < since + PATIENCE / 2 => {
                return Outcome::Wait(since + START_WAIT);
            }
            (State::Starting(_), _) => "is still starting".into(),
            (State::Down(_), Some(problem)) => format!("is not running ({problem})"),
            (State::Down(_), None) => "is not running".into(),
        };
        let next = "Nothing was sent. Try again later, and tell the user if this goes on.";
        Outcome::Refuse(Refusal::new(
            "server-down",
            format!("the server `{}` {state}", member.name),
            next,
        ))
    }

    fn forward(&mut self, index: usize, id: Id, mut request: Message, mut edits: Edits) {
        let member = &self.members[index];
        let Some(connection) = member.run else { return };
        request.body().inspect(|params| names::unqualify_ids(&member.name, *params, &mut edits));
        let kind = match request.method() {
            "tools/call" => Kind::Call,
            "prompts/get" => Kind::Prompt,
            "resources/read" => Kind::Read,
            "resources/subscribe" => Kind::Subscribe,
            _ => Kind::Other,
        };
        let meta = |key| request.field("_meta")?.get(key);
        let call = Call {
            connection,
            kind,
            is_modern: request.is_modern(),
            progress_token: meta("progressToken").and_then(Id::of),
            log_level: meta(LOG_LEVEL_KEY).and_then(super::era::severity),
            uri: request.field("uri").and_then(Value::as_str).map(str::to_owned),
            away: None,
        };
        if call.is_modern
            && !member.is_modern()
            && self.is_round_of_ours(index, &request, &call, &mut edits)
        {
            return;
        }
        if let Err(why) = request.edit(edits) {
            return self.conclude(id, request, Outcome::Refuse(Refusal::malformed(why)), self.now);
        }
        self.calls.insert(id.clone(), call);
        self.pass(index, request, Read::Call(id));
    }
}

pub fn raw_id<'m>(message: &'m Message) -> &'m str {
    message.root().get("id").map_or("null", Value::raw)
}
