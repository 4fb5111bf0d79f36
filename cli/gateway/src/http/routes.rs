//! Which response each open request is owed on.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::status::{ACCEPTED, OK};
use super::{Routed, StreamId, ToClient};
use callward_wire::Id;
use callward_wire::headers::Headers;

#[derive(Default)]
pub(super) struct Routes {
    /// By the id that the session knows.
    requests: HashMap<Id, Route>,
    /// Requests by the progress token that the session knows.
    tokens: HashMap<Id, Id>,
    responses: BTreeMap<StreamId, Response>,
    pub last_alias: i64,
}

pub(super) struct Route {
    pub stream: StreamId,
    pub kind: Kind,
    pub is_modern: bool,
    /// As the session knows it.
    pub raw_id: String,
    pub token: Option<Id>,
    /// The id and the progress token as the client wrote them, where the session knows others.
    pub written: Option<(String, Option<String>)>,
    /// The request's `Mcp-Param-*` headers, with the text that they hold for.
    pub params: Option<(Headers, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Ordinary,
    Handshake,
    /// `server/discover`, whose failure tells a client to try the older revisions.
    Probe,
    /// It is meant to stay open until the end.
    Subscription,
}

struct Response {
    takes_events: bool,
    is_batch: bool,
    /// Whether more of its POST is still to be inspected.
    is_filling: bool,
    owed: Vec<Id>,
    answers: Vec<Vec<u8>>,
    status: u16,
}

impl Routes {
    pub fn begin(&mut self, stream: StreamId, takes_events: bool, is_batch: bool) {
        let (owed, answers) = Default::default();
        let response =
            Response { takes_events, is_batch, is_filling: true, owed, answers, status: ACCEPTED };
        self.responses.insert(stream, response);
    }

    pub fn filled(&mut self, stream: StreamId, routed: &mut Routed) {
        self.responses.entry(stream).and_modify(|response| response.is_filling = false);
        self.end_if_done(stream, routed);
    }

    pub fn open(&mut self, id: Id, route: Route) {
        self.tokens.extend(route.token.clone().map(|token| (token, id.clone())));
        self.responses.entry(route.stream).and_modify(|response| response.owed.push(id.clone()));
        self.requests.insert(id, route);
    }

    pub fn get(&self, id: &Id) -> Option<&Route> {
        self.requests.get(id)
    }

    pub fn of_token(&self, token: &Id) -> Option<&Route> {
        self.get(self.tokens.get(token)?)
    }

    /// Its response must be settled next.
    pub fn take(&mut self, id: &Id) -> Option<Route> {
        let route = self.requests.remove(id)?;
        route.token.as_ref().and_then(|token| self.tokens.remove(token));
        if let Some(Response { owed, .. }) = self.responses.get_mut(&route.stream) {
            owed.iter().position(|other| other == id).map(|place| owed.swap_remove(place));
        }
        Some(route)
    }

    pub fn settle(
        &mut self,
        stream: StreamId,
        status: u16,
        answer: Option<Vec<u8>>,
        routed: &mut Routed,
    ) {
        if let Some(response) = self.responses.get_mut(&stream) {
            response.answers.extend(answer);
            response.status = status;
        }
        self.end_if_done(stream, routed);
    }

    fn end_if_done(&mut self, stream: StreamId, routed: &mut Routed) {
        if self.responses.get(&stream).is_some_and(|it| !it.is_filling && it.owed.is_empty()) {
            routed.to_client.extend(self.responses.remove(&stream).map(|it| it.end(stream)));
        }
    }

    pub fn end_all(&mut self, routed: &mut Routed) {
        let Self { responses, .. } = std::mem::take(self);
        routed.to_client.extend(responses.into_iter().map(|(stream, it)| it.end(stream)));
    }

    pub fn takes_events(&self, stream: StreamId) -> bool {
        self.responses.get(&stream).is_some_and(|response| response.takes_events)
    }

    /// The requests whose answers this response waits for.
    pub fn owed_on(&self, stream: StreamId) -> impl Iterator<Item = &Route> {
        let ids = self.responses.get(&stream).into_iter().flat_map(|response| &response.owed);
        ids.filter_map(|id| self.get(id))
    }

    /// The open requests, from the latest POST back.
    pub fn latest(&self) -> impl Iterator<Item = &Route> {
        self.responses.keys().rev().flat_map(|stream| self.owed_on(*stream))
    }

    pub fn is_expecting(&self) -> bool {
        self.latest().any(|route| route.kind != Kind::Subscription)
    }
}

impl Response {
    fn end(mut self, stream: StreamId) -> ToClient {
        if !self.is_batch || self.answers.is_empty() {
            return ToClient::End { stream, status: self.status, message: self.answers.pop() };
        }
        let list = [b"[", &self.answers.join(&b',')[..], b"]"].concat();
        ToClient::End { stream, status: OK, message: Some(list) }
    }
}
