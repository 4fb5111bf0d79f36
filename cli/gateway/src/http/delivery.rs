//! Finds the response on which a server's request or notification belongs.

use callward::Token;

use super::head::{Head, IdAt};
use super::routes::{Kind, Routes};
use super::traffic::{Clients, Origin};

/// The open request that a message is about. `held` is the request on whose behalf the session
/// made the message, if it did.
pub fn related_request(
    routes: &Routes,
    head: &Head,
    held: Option<Token>,
    origin: Origin,
    clients: Clients,
) -> Option<Token> {
    let subscription = |at: &IdAt| {
        let token = routes.token_of(&at.id)?;
        (routes.get(token)?.kind == Kind::Subscription).then_some(token)
    };
    if let Some(progress) = &head.progress_token {
        return routes.token_of_progress(&progress.id);
    }
    if let Some(listen) = &head.subscription {
        return subscription(listen);
    }
    if let Some(token) = head.cancels.as_ref().and_then(subscription) {
        return Some(token);
    }
    if let Some(token) = held.filter(|token| !head.is_general && routes.get(*token).is_some()) {
        return Some(token);
    }
    if let Some(stream) = origin.stream {
        return routes.owed_on(stream).next().map(|(token, _)| token);
    }
    if head.is_general {
        return None;
    }
    // A pipe does not say which request it is about. One client may hear of it on any response; of
    // many, only one who is sure to be meant.
    let mut open = routes.latest().filter(|(_, route)| route.kind != Kind::Subscription);
    let (latest, _) = open.next()?;
    (clients == Clients::One || open.next().is_none()).then_some(latest)
}
