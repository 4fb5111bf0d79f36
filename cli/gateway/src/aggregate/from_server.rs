//! What a server sends: into its session, and from there to the client, under the names that the
//! client knows. A server reaches only the requests that were sent to it.

use callward::{Body, Outgoing, OutgoingKind, Side, Token, hosting};
use callward_wire::code::INVALID_PARAMS;
use callward_wire::json::Edits;
use callward_wire::meta::SUBSCRIPTION_KEY;
use callward_wire::{self as wire, Id, List, Message, MessageKind, method};

use super::action::Action;
use super::answer::{Translated, translate};
use super::calls::CallKind;
use super::connection_id::ConnectionId;
use super::parts::Parts;
use super::session_queue::Input;
use super::{era, names};

/// Takes one message or batch.
pub fn take(parts: &mut Parts, from: ConnectionId, bytes: &[u8]) {
    let config = parts.context.guard.config();
    match hosting::parse(config, bytes) {
        Some(batch) if hosting::is_batch(config, &batch) => {
            for member in batch.root().elements().filter(|member| !member.is_array()) {
                let bytes = member.raw().as_bytes();
                take_one(parts, from, Message::parse(bytes), bytes, false);
            }
        }
        json => take_one(parts, from, json.and_then(|json| Message::new(json).ok()), bytes, true),
    }
}

/// `is_whole` says that `bytes` are all that the host handed us, and not a member of a batch.
fn take_one(
    parts: &mut Parts,
    from: ConnectionId,
    message: Option<Message>,
    bytes: &[u8],
    is_whole: bool,
) {
    let Parts { context, servers, calls, .. } = parts;
    let Some(connection) = servers.connection(from) else { return };
    let token = context.next_token();
    // The session takes the parsed message, so an answer to a call is read first.
    let mut prepared = None;
    if let Some(answer) = message.as_ref().filter(|message| message.kind().is_answer())
        && let Some(request) = answer.id().and_then(|id| calls.token_of(&id))
        && let Some(call) = calls.get(request).filter(|call| call.connection == from)
    {
        connection.note_read(request);
        prepared = translate(call, answer).map(|translated| (request, translated));
    }
    let input = match message {
        Some(message) => Input::Parsed(Side::Server, message, token),
        None => Input::Unparsed(Side::Server, bytes.into(), token),
    };
    connection.submit(input, context);
    while let Some((from, outgoing)) = parts.context.pop_inspected() {
        if outgoing.kind == OutgoingKind::Unchanged
            && outgoing.cause == Some(token)
            && let Some((call, translated)) = prepared.take()
        {
            let is_hosts = is_whole && outgoing.body == Body::Original;
            let original = if is_hosts { Body::Original } else { Body::Text(text(bytes)) };
            deliver(parts, call, translated, original, bytes);
        } else if outgoing.body == Body::Original {
            route(parts, from, Outgoing { body: Body::Text(text(bytes)), ..outgoing });
        } else {
            route(parts, from, outgoing);
        }
    }
}

/// Takes a message that a session has let through or made, on its way to the client.
pub fn route(parts: &mut Parts, from: ConnectionId, outgoing: Outgoing) {
    let Body::Text(text) = outgoing.body else { return };
    let Some(message) = Message::parse(text.as_bytes()) else {
        // Only a monitor passes on what is malformed, or a batch that is past the limits.
        let members = wire::messages(text.as_bytes());
        let call = outgoing.answers.and_then(|request| parts.calls.get(request));
        if let Some(call) = call.filter(|call| call.connection == from && members.is_empty()) {
            let body = Body::Text(wire::unreadable_answer(&call.raw_id()));
            return route(parts, from, Outgoing { body, ..outgoing });
        }
        for member in members {
            route(
                parts,
                from,
                Outgoing { body: Body::Text(member.into_text()), answers: None, ..outgoing },
            );
        }
        return;
    };
    match message.kind() {
        MessageKind::Request => take_request(parts, from, &message),
        MessageKind::Notification => take_notification(parts, from, &message),
        MessageKind::Result | MessageKind::Error => {
            // The members of a batch past the limits, which a monitor passes on, come without one.
            let by_id = || {
                let id = message.id()?;
                parts.context.own_token(&id).or_else(|| parts.calls.token_of(&id))
            };
            let Some(request) = outgoing.answers.or_else(by_id) else { return };
            let Some(call) = parts.calls.get(request).filter(|call| call.connection == from) else {
                return take_own_answer(parts, from, request, &message);
            };
            if let Some(translated) = translate(call, &message) {
                deliver(parts, request, translated, Body::Text(text), &[]);
            }
        }
    }
}

fn take_own_answer(parts: &mut Parts, from: ConnectionId, request: Token, answer: &Message) {
    let Parts { context, servers, subscriptions, .. } = parts;
    subscriptions.request_ended(from, request);
    if let Some(index) = servers.index_of_run(from)
        && let Err(why) = servers[index].take_answer(request, answer, context)
    {
        servers.fail(index, &why, context);
    }
}

/// Sends the client the answer to a call. `bytes` are those that [`Body::Original`] stands for.
fn deliver(
    parts: &mut Parts,
    request: Token,
    answer: Translated,
    untranslated: Body,
    bytes: &[u8],
) {
    let Parts { context, servers, calls, rounds, subscriptions, .. } = parts;
    let Some(call) = calls.remove(request) else { return };
    if !answer.links.is_empty()
        && let Some(index) = servers.index_of_run(call.connection)
    {
        for uri in answer.links {
            servers[index].catalog_mut().add_link(uri);
        }
    }
    if let Some(token) = call.progress_token.filter(|_| answer.is_task) {
        calls.note_task(call.connection, token);
    }
    if let Some(uri) = call.uri.filter(|_| call.kind == CallKind::Subscribe && answer.is_error) {
        subscriptions.unsubscribe(&call.server, Some(call.connection), &uri);
    }
    match (call.interruption, answer.text.map_or(untranslated, Body::Text)) {
        (None, body) => context.act(Action::ToClient(body)),
        (Some(interruption), Body::Text(text)) => rounds.answer(*interruption, text, context),
        (Some(interruption), Body::Original) => rounds.answer(*interruption, text(bytes), context),
    }
}

fn take_request(parts: &mut Parts, from: ConnectionId, request: &Message) {
    let Parts { context, servers, calls, questions, rounds, .. } = parts;
    let Some(index) = servers.index_of_run(from) else { return };
    let name = servers[index].name().clone();
    let Some(connection) = servers[index].connection_mut() else { return };
    if request.method() == method::PING {
        return connection.send(wire::result(request.raw_id(), "{}"), context);
    }
    let mut edits = Edits::default();
    if let Some(params) = request.body() {
        if params.get("taskId").is_none() {
            names::qualify_ids(&name, params, &mut edits);
        } else if !questions.has_started(from, params) {
            let why = "There is no such task.";
            return connection.send_error(request.raw_id(), INVALID_PARAMS, why, context);
        }
    }
    if context.is_client_modern() {
        rounds.ask(connection, request, edits, calls, context);
    } else if context.client.is_some() {
        questions.ask(from, request, edits, context);
    }
}

fn take_notification(parts: &mut Parts, from: ConnectionId, notification: &Message) {
    let Parts { context, servers, calls, questions, rounds, subscriptions, .. } = parts;
    let Some(index) = servers.index_of_run(from) else { return };
    let server = &mut servers[index];
    let mut edits = Edits::default();
    match notification.method() {
        method::CANCELLED => {
            let Some(id) = notification.field("requestId").and_then(Id::of) else { return };
            if let Some(request) = context.own_token(&id) {
                subscriptions.request_ended(from, request);
            }
            rounds.cancel(from, &id);
            return questions.cancel(from, notification, context);
        }
        method::RESOURCE_UPDATED | method::TASK_CHANGED => {
            return subscriptions.pass_on(server.name(), notification, context);
        }
        method::TOOLS_CHANGED | method::PROMPTS_CHANGED | method::RESOURCES_CHANGED => {
            let lists = List::changed_by(notification.method());
            for &list in lists {
                server.catalog_mut().get_mut(list).invalidate();
            }
            return context.lists_changed(lists);
        }
        method::PROGRESS => {
            let Some(value) = notification.field("progressToken") else { return };
            let Some(token) = Id::of(value) else { return };
            match calls.on(from).find(|(_, call)| call.progress_token.as_ref() == Some(&token)) {
                Some((_, call)) if call.interruption.is_some() => {
                    let of_retry = call.retry().and_then(|retry| retry.progress_token.as_ref());
                    let Some(of_retry) = of_retry else { return };
                    edits.replace(value, of_retry);
                }
                None if !calls.is_task_progress(from, &token) => return,
                _ => {}
            }
        }
        // A modern client hears only the messages that one of its requests asks for.
        method::LOG_MESSAGE if context.is_client_modern() => {
            let level = notification.field("level").and_then(era::severity);
            if !calls.on(from).any(|(_, call)| call.log_level.is_some() && call.log_level <= level)
            {
                return;
            }
        }
        // The server's subscription is ours, and not the client's.
        method::LISTEN_ACKNOWLEDGED => return,
        _ if notification.field("_meta").is_some_and(|it| it.get(SUBSCRIPTION_KEY).is_some()) => {
            return;
        }
        _ => {}
    }
    if let Some(params) = notification.body() {
        names::qualify_ids(server.name(), params, &mut edits);
    }
    context.notify(edits.apply(notification.root()));
}

fn text(message: &[u8]) -> String {
    String::from_utf8_lossy(message).into_owned()
}
