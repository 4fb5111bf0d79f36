//! Takes a client's POST in: checks its headers, notes where its answers go, and inspects it.

use std::time::SystemTime;

use super::replies::Cause;
use super::routes::{Kind, Route};
use super::status::{ACCEPTED, BAD_REQUEST, NOT_FOUND};
use super::{Channel, Clients, Post, Routed, StreamId};
use callward::bytes::without_bom;
use callward::config::Stage;
use callward::hosting;
use callward::hosting::Posted;
use callward::hosting::Refusal;
use callward::{Body, Outgoing, Side, Step};
use callward_wire as wire;
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::Provenance as State;
use callward_wire::headers::check as check_headers;
use callward_wire::headers::params as param_headers;
use callward_wire::json::{Edits, Json};

impl Channel {
    /// Each POST gets exactly one [`ToClient::End`](super::ToClient::End), now or later.
    pub fn post(&mut self, post: &Post, now: SystemTime) -> Routed {
        let (mut routed, body) = (Routed::default(), without_bom(post.body));
        let json = hosting::parse(self.guard.config(), body);
        let is_batch =
            json.as_ref().is_some_and(|json| hosting::is_batch(self.guard.config(), json));
        self.routes.begin(post.stream, post.takes_events, is_batch);
        match json {
            Some(batch) if is_batch => {
                for member in batch.root().elements().map(|member| member.raw()) {
                    self.take(&mut routed, post, Json::parse(member).ok(), member.as_bytes(), now);
                }
            }
            json => self.take(&mut routed, post, json, body, now),
        }
        self.routes.filled(post.stream, &mut routed);
        routed
    }

    fn take(
        &mut self,
        routed: &mut Routed,
        post: &Post,
        json: Option<Json>,
        bytes: &[u8],
        now: SystemTime,
    ) {
        let Some(message) = json.and_then(|json| Message::new(json).ok()) else {
            let step = hosting::refuse_unreadable(&mut self.session, bytes, 0, now);
            return self.answer_at_once(routed, post.stream, BAD_REQUEST, step, now);
        };
        if let Some((status, refusal)) = self.fault(&message, post) {
            let step = hosting::turn_away(&mut self.session, message, refusal, 0, now);
            return self.answer_at_once(routed, post.stream, status, step, now);
        }
        let is_cancellation = message.method() == "notifications/cancelled";
        // Among many clients an id names no one request. Each cancels by closing its response.
        if is_cancellation && self.clients == Clients::Many {
            return;
        }
        let cancelled = message.field("requestId").filter(|_| is_cancellation).and_then(Id::of);
        let header =
            |name| post.headers.iter().find(|(it, _)| it == name).map(|(_, value)| value.clone());
        let posted = Posted {
            mirrored: message.is_modern().then(|| param_headers(&post.headers)),
            traceparent: header("traceparent"),
            revision: header("mcp-protocol-version"),
            id: message.root().get("id").map(|id| id.raw().into()),
        };
        let mut message = message;
        if message.kind() == Stage::Request {
            self.open_route(&mut message, post);
        }
        let original =
            if message.provenance() == State::Borrowed { bytes.into() } else { Vec::new() };
        let step = hosting::inspect_posted(&mut self.session, message, posted, 0, now);
        self.route(routed, step, Cause { original, ..Cause::default() }, now);
        if let Some(route) = cancelled.and_then(|id| self.routes.take(&id)) {
            self.routes.settle(route.stream, ACCEPTED, None, routed);
        }
    }

    fn fault(&self, message: &Message, post: &Post) -> Option<(u16, Refusal)> {
        let bad = |why| Some((BAD_REQUEST, Refusal::invalid(why)));
        if let Err(refusal) = check_headers(message, &post.headers).map_err(Refusal::from) {
            return Some((BAD_REQUEST, refusal));
        }
        let id = message.root().get("id").filter(|_| message.kind() == Stage::Request);
        match (self.clients, message.method()) {
            (Clients::Many, "initialize") if message.is_modern() => {
                Some((NOT_FOUND, Refusal::no_such_method("its revision has no `initialize`")))
            }
            (Clients::Many, "initialize") => bad("`initialize` must be sent alone"),
            (Clients::One, _)
                if id.and_then(Id::of).is_some_and(|id| self.routes.get(&id).is_some()) =>
            {
                bad("another open request has its id")
            }
            _ => None,
        }
    }

    fn open_route(&mut self, request: &mut Message, post: &Post) {
        let Some(id) = request.root().get("id") else { return };
        let token = request.field("_meta").and_then(|meta| meta.get("progressToken"));
        let token = token.filter(|token| Id::of(*token).is_some());
        let kind = match request.method() {
            "initialize" => Kind::Handshake,
            "server/discover" => Kind::Probe,
            "subscriptions/listen" => Kind::Subscription,
            _ => Kind::Ordinary,
        };
        let mut route = Route {
            stream: post.stream,
            kind,
            is_modern: request.is_modern(),
            raw_id: id.raw().into(),
            token: token.and_then(Id::of),
            written: None,
            params: None,
        };
        let mut known_as = Id::of(id);
        if self.clients == Clients::Many {
            self.routes.last_alias += 1;
            let (alias, mut edits) = (self.routes.last_alias, Edits::default());
            route.written = Some((id.raw().into(), token.map(|token| token.raw().into())));
            (route.raw_id, known_as) = (alias.to_string(), Some(Id::Integer(alias)));
            route.token = token.and(known_as.clone());
            [id].into_iter().chain(token).for_each(|value| edits.replace(value, &*route.raw_id));
            // One number in place of another breaks nothing, and is no change of the guard's.
            let _ = request.edit(edits);
            request.count_as_received();
        }
        let params = Some(param_headers(&post.headers)).filter(|params| !params.is_empty());
        route.params = params.map(|params| (params, request.root().raw().into()));
        known_as.into_iter().zip([route]).for_each(|(id, route)| self.routes.open(id, route));
    }

    /// For a message that has no route. Its id may be that of another request, which stays open.
    fn answer_at_once(
        &mut self,
        routed: &mut Routed,
        stream: StreamId,
        status: u16,
        mut step: Step,
        now: SystemTime,
    ) {
        let mut answers = Vec::new();
        step.send.retain(|Outgoing { to, body, .. }| match body {
            Body::Text(text) if *to == Side::Client && !self.ends_a_route(text) => {
                answers.push(text.clone());
                false
            }
            _ => true,
        });
        self.route(routed, step, Cause::default(), now);
        // A batch that could not be read is owed an answer for each of its requests.
        let answer = if answers.len() > 1 { Some(wire::array(answers)) } else { answers.pop() };
        self.routes.settle(stream, status, answer.map(String::into_bytes), routed);
    }

    /// An unreadable answer to our request for approval ends the call that was held.
    fn ends_a_route(&self, answer: &str) -> bool {
        let id = Json::parse(answer).ok().and_then(|json| Id::of(json.root().get("id")?));
        id.is_some_and(|id| self.routes.get(&id).is_some() && !hosting::is_open(&self.session, &id))
    }

    /// The client has closed a response. Without a session that cancels its request; in one, the
    /// client may come back for the rest.
    pub fn abandon(&mut self, stream: StreamId, now: SystemTime) -> Routed {
        self.cancel(aliases(self.routes.owed_on(stream)), now)
    }

    /// Ends the responses that would stay open for good.
    pub fn end_subscriptions(&mut self, now: SystemTime) -> Routed {
        self.cancel(aliases(self.routes.latest().filter(|it| it.kind == Kind::Subscription)), now)
    }

    fn cancel(&mut self, aliases: Vec<i64>, now: SystemTime) -> Routed {
        let mut routed = Routed::default();
        for alias in aliases {
            let Some(route) = self.routes.take(&Id::Integer(alias)) else { continue };
            self.routes.settle(route.stream, ACCEPTED, None, &mut routed);
            let original = wire::cancellation(&route.raw_id).into_bytes();
            let step = self.session.inspect(Side::Client, &original, now);
            self.route(&mut routed, step, Cause { original, ..Cause::default() }, now);
        }
        routed
    }
}

/// Only requests without a session have one.
fn aliases<'r>(routes: impl Iterator<Item = &'r Route>) -> Vec<i64> {
    routes.filter_map(|route| route.written.as_ref().and(route.raw_id.parse().ok())).collect()
}
