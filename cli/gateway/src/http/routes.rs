//! Which response each open request is owed on.

use std::collections::BTreeMap;

use callward::Token;
use callward_wire::Id;
use callward_wire::headers::Headers;
use foldhash::HashMap;

use super::traffic::{Routed, StreamId, ToClient};

pub const OK: u16 = 200;
pub const ACCEPTED: u16 = 202;

#[derive(Default)]
pub struct Routes {
    /// By the token with which the session was given them.
    requests: HashMap<Token, Route>,
    by_id: HashMap<Id, Token>,
    by_progress_token: HashMap<Id, Token>,
    responses: BTreeMap<StreamId, Response>,
}

/// An open request.
pub struct Route {
    pub stream: StreamId,
    pub kind: Kind,
    pub is_modern: bool,
    /// As the server knows it.
    pub id: Id,
    /// As the server knows it.
    pub progress_token: Option<Id>,
    /// Present if the client wrote others.
    pub client_ids: Option<ClientIds>,
    /// Its `Mcp-Param-*` headers.
    pub param_headers: Headers,
}

/// A request's id and progress token as the client wrote them.
pub struct ClientIds {
    pub id: String,
    pub progress_token: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ordinary,
    Initialize,
    /// `server/discover`, whose failure tells a client to try the older revisions.
    Discover,
    /// It is meant to stay open until the end.
    Subscription,
}

struct Response {
    takes_events: bool,
    is_batch: bool,
    /// Whether more of its POST is still to be inspected.
    is_inspecting: bool,
    owed: Vec<Token>,
    answers: Vec<Vec<u8>>,
    status: u16,
}

impl Routes {
    pub fn begin(&mut self, stream: StreamId, takes_events: bool, is_batch: bool) {
        let (owed, answers) = Default::default();
        let response = Response {
            takes_events,
            is_batch,
            is_inspecting: true,
            owed,
            answers,
            status: ACCEPTED,
        };
        self.responses.insert(stream, response);
    }

    /// Takes note that every message of the POST has been given to the session.
    pub fn post_inspected(&mut self, stream: StreamId, routed: &mut Routed) {
        if let Some(response) = self.responses.get_mut(&stream) {
            response.is_inspecting = false;
        }
        self.end_if_done(stream, routed);
    }

    pub fn open(&mut self, token: Token, route: Route) {
        self.by_id.insert(route.id.clone(), token);
        if let Some(progress_token) = &route.progress_token {
            self.by_progress_token.insert(progress_token.clone(), token);
        }
        if let Some(response) = self.responses.get_mut(&route.stream) {
            response.owed.push(token);
        }
        self.requests.insert(token, route);
    }

    pub fn get(&self, token: Token) -> Option<&Route> {
        self.requests.get(&token)
    }

    pub fn token_of(&self, id: &Id) -> Option<Token> {
        self.by_id.get(id).copied()
    }

    pub fn token_of_progress(&self, progress_token: &Id) -> Option<Token> {
        self.by_progress_token.get(progress_token).copied()
    }

    /// Takes a request out. Call [`Routes::answer`] for its response next.
    pub fn take(&mut self, token: Token) -> Option<Route> {
        let route = self.requests.remove(&token)?;
        self.by_id.remove(&route.id);
        if let Some(progress_token) = &route.progress_token {
            self.by_progress_token.remove(progress_token);
        }
        if let Some(Response { owed, .. }) = self.responses.get_mut(&route.stream)
            && let Some(index) = owed.iter().position(|other| *other == token)
        {
            owed.swap_remove(index);
        }
        Some(route)
    }

    /// Adds to a response, and ends it if nothing more is owed on it.
    pub fn answer(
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
        if self.responses.get(&stream).is_some_and(|it| !it.is_inspecting && it.owed.is_empty()) {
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
    pub fn owed_on(&self, stream: StreamId) -> impl Iterator<Item = (Token, &Route)> {
        let owed = self.responses.get(&stream).into_iter().flat_map(|response| &response.owed);
        owed.filter_map(|token| Some((*token, self.get(*token)?)))
    }

    /// The open requests, from the latest POST back.
    pub fn latest(&self) -> impl Iterator<Item = (Token, &Route)> {
        self.responses.keys().rev().flat_map(|stream| self.owed_on(*stream))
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
