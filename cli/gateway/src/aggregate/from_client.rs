//! What the client sends. Each request is answered here, deferred for a moment, or given to the
//! session of the one server that it is for.

use std::time::SystemTime;

use callward::Side;
use callward::hosting::{self, Posted, Refusal};
use callward_wire::code::{INVALID_PARAMS, METHOD_NOT_FOUND, UNSUPPORTED_VERSION};
use callward_wire::headers::Headers;
use callward_wire::json::{Edits, Object, Value};
use callward_wire::meta::VERSION_KEY;
use callward_wire::revision::MODERN;
use callward_wire::{self as wire, Era, Id, List, Message, MessageKind, Outline, method};

use super::calls::Call;
use super::client::Client;
use super::decision::{Decision, DeferredRequest};
use super::parts::Parts;
use super::routing::Router;
use super::session_queue::Input;
use super::{era, merge, names, status};

/// Takes one message or batch, with its headers if it came over HTTP.
pub fn take(parts: &mut Parts, bytes: &[u8], headers: Option<&Headers>) {
    let config = parts.context.guard.config();
    let json = hosting::parse(config, bytes);
    if let Some(batch) = json.as_ref().filter(|json| hosting::is_batch(config, json)) {
        // Its members may be for different servers, so each is answered by itself.
        for member in batch.root().elements().filter(|member| !member.is_array()) {
            take(parts, member.raw().as_bytes(), headers);
        }
        return;
    }
    let Parts { questions, servers, context, .. } = parts;
    let Some(message) = json.and_then(|json| Message::new(json).ok()) else {
        questions.answer_unreadable(&Outline::of(bytes), servers, context);
        let now = context.now;
        return parts.with_own_session(|session| session.inspect(Side::Client, bytes, now));
    };
    match message.kind() {
        MessageKind::Request => take_request(parts, message, headers),
        MessageKind::Notification => take_notification(parts, message),
        MessageKind::Result | MessageKind::Error => questions.answer(message, servers, context),
    }
}

/// Takes a message that was too large to keep.
pub fn take_oversized(parts: &mut Parts, outline: Outline) {
    parts.questions.answer_unreadable(&outline, &mut parts.servers, &mut parts.context);
    let now = parts.context.now;
    parts.with_own_session(|session| session.refuse_oversized(Side::Client, outline, now));
}

/// Decides again on each request that was deferred.
pub fn retry_deferred(parts: &mut Parts) {
    for DeferredRequest { id, message, arrived, .. } in parts.deferred.take_all() {
        let decision = decide(parts, &message, arrived);
        carry_out(parts, decision, id, message, arrived);
    }
}

fn take_request(parts: &mut Parts, request: Message, headers: Option<&Headers>) {
    let Some(id) = request.id() else { return };
    let Parts { context, servers, calls, deferred, .. } = parts;
    let version = request.field("_meta").and_then(|meta| meta.get(VERSION_KEY));
    if let Some(version) = version.filter(|version| version.as_str() != Some(MODERN)) {
        let data = Object::new()
            .raw("supported", &merge::supported_versions())
            .raw("requested", version.raw())
            .finish();
        let why = "Unsupported protocol version";
        return context.reply(wire::error(request.raw_id(), UNSUPPORTED_VERSION, why, Some(&data)));
    }
    if context.own_token(&id).is_some() || calls.token_of(&id).is_some() || deferred.contains(&id) {
        return refuse(parts, request, Refusal::malformed("another open request has its id"));
    }
    match request.method() {
        method::PING => {}
        name if name == method::INITIALIZE || context.client.is_none() => {
            if context.client.replace(Client::new(&request, context.now)).is_some() {
                servers.restart_all(context);
            }
            for server in servers.iter_mut() {
                server.begin_handshake(context);
            }
        }
        _ => context.finish_handshake(),
    }
    if let Some(headers) = headers {
        parts.posted.insert(id.clone(), crate::http::posted(&request, headers));
    }
    expire_requested_list(parts, &request);
    let now = parts.context.now;
    let decision = decide(parts, &request, now);
    carry_out(parts, decision, id, request, now);
}

/// Each list that the client asks for is fetched anew, so pins are checked as often as without a
/// gateway. The status asks for tools, which is how a remote server is found to be unreachable.
fn expire_requested_list(parts: &mut Parts, request: &Message) {
    let is_status = request.field("name").and_then(Value::as_str) == Some(status::STATUS_TOOL);
    let list = if is_status { Some(List::Tools) } else { List::of_method(request.method()) };
    if let Some(list) = list
        && request.field("cursor").is_none_or(Value::is_null)
    {
        if let Some(client) = &mut parts.context.client {
            client.update_capabilities(request);
        }
        for server in parts.servers.iter_mut() {
            server.catalog_mut().get_mut(list).expire();
        }
    }
}

fn decide(parts: &mut Parts, request: &Message, arrived: SystemTime) -> Decision {
    let Parts { context, servers, subscriptions, config_problem, .. } = parts;
    let mut router = Router { servers, context, since: arrived };
    match request.method() {
        method::TOOLS_CALL => status::call(request, config_problem.as_deref(), &mut router)
            .unwrap_or_else(|| router.by_name(List::Tools, request.field("name"))),
        method::PROMPTS_GET => router.by_name(List::Prompts, request.field("name")),
        method::RESOURCES_READ => router.by_uri(request, request.field("uri")),
        method::COMPLETE => router.by_reference(request),
        method::TASKS_GET | method::TASKS_RESULT | method::TASKS_CANCEL | method::TASKS_UPDATE => {
            router.by_task(request)
        }
        method::RESOURCES_SUBSCRIBE | method::RESOURCES_UNSUBSCRIBE => {
            subscriptions.subscribe(request, &mut router)
        }
        method::LISTEN => subscriptions.listen(request, &mut router),
        method::INITIALIZE => merge::handshake(servers, Era::Legacy, context),
        method::DISCOVER => merge::handshake(servers, Era::Modern, context),
        method::PING => Decision::Result(wire::complete(request.is_modern()).finish()),
        method::SET_LOG_LEVEL => set_log_level(parts, request),
        other => match List::of_method(other) {
            Some(list) => merge::list(&mut router, list, request),
            None => {
                let why =
                    "Method not found: Callward's gateway cannot tell which server it is for.";
                Decision::Error(METHOD_NOT_FOUND, why.into())
            }
        },
    }
}

fn carry_out(parts: &mut Parts, decision: Decision, id: Id, request: Message, arrived: SystemTime) {
    let posted = parts.posted.remove(&id);
    let Parts { context, deferred, .. } = parts;
    match decision {
        Decision::Forward(index, edits) => forward(parts, index, id, request, posted, edits),
        Decision::Result(result) => context.reply(wire::result(request.raw_id(), &result)),
        Decision::Error(code, why) => {
            context.reply(wire::error(request.raw_id(), code, &why, None))
        }
        Decision::Refuse(refusal) => refuse(parts, request, refusal),
        Decision::Defer(deadline) => {
            // One that was deferred before keeps its place.
            if arrived < context.now || deferred.has_room(&context.guard.config().limits) {
                parts.posted.extend(posted.map(|posted| (id.clone(), posted)));
                deferred.push(DeferredRequest { id, message: request.keep(), arrived, deadline });
            } else {
                refuse(parts, request, Refusal::crowded());
            }
        }
        Decision::Done => {}
    }
}

fn refuse(parts: &mut Parts, request: Message, refusal: Refusal) {
    let (token, now) = (parts.context.next_token(), parts.context.now);
    parts.with_own_session(|session| hosting::turn_away(session, request, refusal, token, now));
}

fn forward(
    parts: &mut Parts,
    index: usize,
    id: Id,
    mut request: Message,
    posted: Option<Posted>,
    mut edits: Edits,
) {
    let Parts { context, servers, calls, rounds, .. } = parts;
    let server = &mut servers[index];
    let Some(run) = server.run() else { return };
    if let Some(params) = request.body() {
        names::unqualify_ids(server.name(), params, &mut edits);
    }
    let call = Call::new(id, &request, server, run);
    let Some(connection) = server.connection_mut() else { return };
    let may_be_round = call.is_modern && !call.is_server_modern;
    if may_be_round && rounds.intercept(&request, &call, &mut edits, connection, calls, context) {
        return;
    }
    if let Err(why) = request.edit(edits) {
        return refuse(parts, request, Refusal::malformed(why));
    }
    let token = context.next_token();
    calls.insert(token, call);
    match posted {
        Some(posted) => {
            connection.submit(Input::Posted(request.keep(), posted.into(), token), context)
        }
        None => connection.forward(request, token, context),
    }
}

fn set_log_level(parts: &mut Parts, request: &Message) -> Decision {
    let level = request.field("level").filter(|level| era::severity(*level).is_some());
    let Some((client, level)) = parts.context.client.as_mut().zip(level) else {
        return Decision::Error(INVALID_PARAMS, "There is no such log level.".into());
    };
    client.set_log_level(level);
    for server in parts.servers.iter_mut() {
        server.send_log_level(&mut parts.context);
    }
    Decision::Result(wire::complete(request.is_modern()).finish())
}

fn take_notification(parts: &mut Parts, notification: Message) {
    let Parts { context, servers, questions, .. } = parts;
    match notification.method() {
        method::INITIALIZED => context.finish_handshake(),
        method::CANCELLED => cancel(parts, notification),
        method::PROGRESS => questions.progress(notification, servers, context),
        method::TASK_STATUS => questions.task_status(notification, servers, context),
        method::ROOTS_CHANGED => {
            let legacy = servers.iter_mut().filter(|one| one.is_ready() && !one.is_modern());
            for connection in legacy.filter_map(|server| server.connection_mut()) {
                connection.send(notification.root().raw().into(), context);
            }
        }
        _ => {}
    }
}

fn cancel(parts: &mut Parts, notification: Message) {
    let Parts { context, servers, calls, deferred, posted, subscriptions, .. } = parts;
    let Some(value) = notification.field("requestId") else { return };
    let Some(id) = Id::of(value) else { return };
    deferred.remove(&id);
    posted.remove(&id);
    subscriptions.stop_listening(&id, context);
    let token = calls.retried_as(&id).or_else(|| calls.token_of(&id));
    let Some(call) = token.and_then(|token| calls.remove(token)) else { return };
    let mut edits = Edits::default();
    if call.id != id {
        // The server knows a repeated call by the id of the first.
        edits.replace(value, call.raw_id());
    }
    servers.forward(call.connection, notification, edits, context);
}
