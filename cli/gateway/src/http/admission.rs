//! Checks a message against the POST that it came in, and gives a request its route.

use callward::Token;
use callward::hosting::Refusal;
use callward_wire::{Id, Message, MessageKind, headers, method};

use super::routes::{ClientIds, Kind, Route, Routes};
use super::status::{BAD_REQUEST, NOT_FOUND};
use super::traffic::{Clients, Post};

/// Those that the modern era has dropped, apart from `initialize`.
const LEGACY_METHODS: [&str; 4] = [
    method::PING,
    method::SET_LOG_LEVEL,
    method::RESOURCES_SUBSCRIBE,
    method::RESOURCES_UNSUBSCRIBE,
];

/// An error has the status to answer with.
pub fn check(
    message: &Message,
    post: &Post,
    clients: Clients,
    routes: &Routes,
) -> Result<(), (u16, Refusal)> {
    headers::check(message, &post.headers).map_err(|error| (BAD_REQUEST, error.into()))?;
    let is_id_taken = || message.id().is_some_and(|id| routes.token_of(&id).is_some());
    match (clients, message.method()) {
        (Clients::Many, method::INITIALIZE) if message.is_modern() => {
            Err((NOT_FOUND, Refusal::no_such_method("its version of MCP has no `initialize`")))
        }
        (Clients::Many, method::INITIALIZE) => {
            Err((BAD_REQUEST, Refusal::invalid("`initialize` must be sent alone")))
        }
        (Clients::One, _) if message.kind() == MessageKind::Request && is_id_taken() => {
            Err((BAD_REQUEST, Refusal::invalid("another open request has its id")))
        }
        _ => Ok(()),
    }
}

/// A gateway greets its servers in one era, which for clients without a session is the modern one.
pub fn check_era(message: &Message, clients: Clients) -> Result<(), (u16, Refusal)> {
    if clients == Clients::Many && message.kind() == MessageKind::Request && !message.is_modern() {
        return Err((
            BAD_REQUEST,
            Refusal::invalid("it names no session; begin with `initialize`"),
        ));
    }
    if message.is_modern() && LEGACY_METHODS.contains(&message.method()) {
        return Err((NOT_FOUND, Refusal::no_such_method("its version of MCP has no such method")));
    }
    Ok(())
}

/// Nothing unless it is a request. Among many clients, whose ids and progress tokens may collide,
/// both are replaced with `token`.
pub fn route_for(
    request: &mut Message,
    post: &Post,
    clients: Clients,
    token: Token,
) -> Option<Route> {
    if request.kind() != MessageKind::Request {
        return None;
    }
    let mut client_ids = None;
    if clients == Clients::Many {
        let progress_token = request.progress_token().map(|token| token.raw().into());
        client_ids = Some(ClientIds { id: request.raw_id().into(), progress_token });
        request.renumber(token);
    }
    Some(Route {
        stream: post.stream,
        kind: match request.method() {
            method::INITIALIZE => Kind::Initialize,
            method::DISCOVER => Kind::Discover,
            method::LISTEN => Kind::Subscription,
            _ => Kind::Ordinary,
        },
        is_modern: request.is_modern(),
        id: request.id()?,
        progress_token: request.progress_token().and_then(Id::of),
        client_ids,
        param_headers: headers::params(&post.headers),
    })
}
