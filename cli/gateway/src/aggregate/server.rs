//! What leaves a server's session: on to the server in its era, or to the client under the names
//! that the client knows. A server reaches only the requests that were sent to it.

use super::lists::List;
use super::member::Purpose;
use super::requests::Kind;
use super::{Gateway, Order, TICKET_BITS, era, names};
use callward::config::Stage;
use callward::hosting;
use callward::{Ask, Body, Outgoing, Session, Side, Step};
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::{Edits, Json, Value, quoted};
use callward_wire::meta::SUBSCRIPTION_KEY;

/// How many links, tasks and progress tokens of tasks are remembered for one server.
const REMEMBERED: usize = 4096;
const LONGEST_LINK: usize = 4096;

/// The message that a session was given.
pub enum Read<'a> {
    Nothing,
    Own(&'a str),
    Call(Id),
    Line(&'a [u8]),
    /// An answer to a call, made ready beforehand in case the session leaves it alone.
    Answer(Shaped, &'a [u8]),
}

/// An answer to a call, as the client is to get it.
pub struct Shaped {
    id: Id,
    /// Absent if nothing in it has to change.
    text: Option<String>,
    links: Vec<String>,
    is_error: bool,
    is_task: bool,
}

impl Gateway {
    pub(super) fn take_from_server(&mut self, index: usize, bytes: &[u8]) {
        let message =
            hosting::parse(self.guard.config(), bytes).and_then(|json| Message::new(json).ok());
        let shaped = message.as_ref().and_then(|message| self.shape(index, message));
        let Some(connection) = &mut self.members[index].connection else { return };
        if shaped
            .as_ref()
            .is_some_and(|shaped| connection.last_written.as_ref() == Some(&shaped.id))
        {
            connection.unread_bytes = 0;
        }
        let step = match message {
            Some(message) => {
                hosting::inspect_parsed(&mut connection.session, Side::Server, message, 0, self.now)
            }
            None => connection.session.inspect(Side::Server, bytes, self.now),
        };
        self.carry_out(
            index,
            step,
            shaped.map_or(Read::Line(bytes), |shaped| Read::Answer(shaped, bytes)),
        );
    }

    pub(super) fn drive(&mut self, index: usize, act: impl FnOnce(&mut Session) -> Step) {
        if let Some(connection) = &mut self.members[index].connection {
            let step = act(&mut connection.session);
            self.carry_out(index, step, Read::Nothing);
        }
    }

    pub(super) fn carry_out(&mut self, index: usize, step: Step, mut read: Read) {
        let Some(run) = self.members[index].run else { return };
        let Step { mut send, asks, withdrawn, events, .. } = step;
        let ticket = |own| run.0 << TICKET_BITS | own;
        self.orders.extend(events.into_iter().map(Order::Log));
        self.orders.extend(withdrawn.into_iter().map(|own| Order::Withdraw(ticket(own))));
        self.orders.extend(
            asks.into_iter().map(|ask| Order::Ask(Ask { ticket: ticket(ask.ticket), ..ask })),
        );
        // Acting on a message for the client may send the server more, which must not overtake these.
        send.sort_by_key(|outgoing| outgoing.to == Side::Client);
        for Outgoing { to, body, .. } in send {
            match (to, body) {
                (Side::Server, Body::Text(text)) => self.write(index, text, &read),
                (Side::Client, Body::Text(text)) => self.take_inspected(index, text.as_bytes()),
                (_, Body::Original) => match std::mem::replace(&mut read, Read::Nothing) {
                    Read::Own(text) => self.write(index, text.into(), &read),
                    Read::Line(bytes) => self.take_inspected(index, bytes),
                    Read::Answer(shaped, bytes) => self.deliver(index, shaped, bytes, true),
                    Read::Nothing | Read::Call(_) => {}
                },
            }
        }
    }

    fn write(&mut self, index: usize, text: String, read: &Read) {
        let (Some(client), Some(connection)) = (&self.client, &mut self.members[index].connection)
        else {
            return;
        };
        let text = match connection.is_modern {
            Some(is_modern) if is_modern != client.is_modern => {
                era::for_server(text, is_modern, client)
            }
            _ => text,
        };
        connection.unread_bytes += text.len() + 1;
        connection.last_written = if let Read::Call(id) = read { Some(id.clone()) } else { None };
        let (unread_bytes, connection) = (connection.unread_bytes, connection.id);
        self.orders.push(Order::ToServer { connection, text, unread_bytes });
    }

    /// Takes a message or batch that the session has let through or made.
    fn take_inspected(&mut self, index: usize, bytes: &[u8]) {
        let Some(json) = std::str::from_utf8(bytes).ok().and_then(|text| Json::parse(text).ok())
        else {
            return;
        };
        if json.root().is_array() {
            return json
                .root()
                .elements()
                .for_each(|one| self.take_inspected(index, one.raw().as_bytes()));
        }
        let Ok(message) = Message::new(json) else { return };
        match message.kind() {
            Stage::Request => self.take_question(index, &message),
            Stage::Notification => self.take_news(index, &message),
            Stage::Result | Stage::Error => match self.shape(index, &message) {
                Some(shaped) => self.deliver(index, shaped, bytes, false),
                None => self.take_own_answer(index, &message),
            },
        }
    }

    fn take_own_answer(&mut self, index: usize, answer: &Message) {
        let (id, connection) = (answer.id(), &mut self.members[index].connection);
        match connection
            .as_mut()
            .zip(id)
            .and_then(|(connection, id)| connection.own_requests.remove(&id))
        {
            Some(Purpose::Page(list)) => self.take_page(index, list, answer),
            Some(purpose) => self.greeting_answered(index, purpose, answer),
            None => self.note_end_of_listen(index, answer.root().get("id")),
        }
    }

    /// Nothing, unless this answers a call that this very server has.
    fn shape(&self, index: usize, answer: &Message) -> Option<Shaped> {
        let (member, is_error) = (&self.members[index], answer.kind() == Stage::Error);
        let id = answer
            .root()
            .get("id")
            .filter(|_| is_error || answer.kind() == Stage::Result)
            .and_then(Id::of)?;
        let call = self.calls.get(&id).filter(|call| member.run == Some(call.connection))?;
        let (body, mut edits, mut links) = (answer.body()?, Edits::default(), Vec::new());
        names::qualify_ids(&member.name, body, &mut edits);
        if call.uri.as_deref().and_then(names::split_uri).is_some() {
            let contents = body.get("contents").into_iter().flat_map(Value::elements);
            for uri in contents.filter_map(|content| content.get("uri")) {
                edits.replace(
                    uri,
                    quoted(&names::qualified_uri(&member.name, uri.as_str().unwrap_or_default())),
                );
            }
        }
        if member.offers(|offer| offer.lists.contains(&List::Resources)) {
            let messages = body.get("messages").into_iter().flat_map(Value::elements);
            let blocks = body.get("content").into_iter().flat_map(Value::elements);
            let blocks = blocks.chain(messages.filter_map(|message| message.get("content")));
            let uris =
                blocks.filter_map(|block| block.get("resource").unwrap_or(block).text_of("uri"));
            links.extend(
                uris.filter(|uri| uri.len() <= LONGEST_LINK).take(REMEMBERED).map(str::to_owned),
            );
        }
        let failure =
            (!is_error).then(|| era::for_client(member, call, answer, &mut edits)).flatten();
        let text = failure.or_else(|| (!edits.is_empty()).then(|| edits.apply(answer.root())));
        let is_task =
            call.progress_token.is_some() && body.get("task").or(body.get("taskId")).is_some();
        Some(Shaped { id, text, links, is_error, is_task })
    }

    fn deliver(&mut self, index: usize, shaped: Shaped, bytes: &[u8], is_line: bool) {
        let Shaped { id, text, links, is_error, is_task } = shaped;
        let Some(mut call) = self.calls.remove(&id) else { return };
        let member = &mut self.members[index];
        remember(&mut member.links, links);
        if let Some(connection) = member.connection.as_mut().filter(|_| is_task) {
            remember(&mut connection.task_tokens, call.progress_token.take());
        }
        if call.kind == Kind::Subscribe && is_error {
            self.forget_subscription(index, call.uri.as_deref().unwrap_or_default());
        }
        let whole = |text: Option<String>| {
            text.unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
        };
        match call.away {
            Some(away) => self.deliver_in_later_round(*away, whole(text)),
            None if is_line && text.is_none() => self.orders.push(Order::ToClient(Body::Original)),
            None => self.reply(whole(text)),
        }
    }

    fn take_news(&mut self, index: usize, notification: &Message) {
        let (member, method) = (&self.members[index], notification.method());
        let is_modern = self.client.as_ref().is_some_and(|client| client.is_modern);
        let mut calls = self.calls.values().filter(|call| member.run == Some(call.connection));
        let mut edits = Edits::default();
        notification.body().inspect(|params| names::qualify_ids(&member.name, *params, &mut edits));
        let is_passed = match method.strip_prefix("notifications/").unwrap_or_default() {
            "cancelled" => {
                self.note_end_of_listen(index, notification.field("requestId"));
                return self.question_cancelled(index, notification);
            }
            "resources/updated" | "tasks" => return self.take_update(index, notification),
            "subscriptions/acknowledged" => false,
            "progress" => {
                let Some(value) = notification.field("progressToken") else { return };
                let Some(token) = Id::of(value) else { return };
                let has_token = |call: &&super::Call| call.progress_token.as_ref() == Some(&token);
                match calls.find(has_token).map(|call| &call.away) {
                    Some(None) => true,
                    Some(Some(away)) => {
                        away.progress_token().inspect(|raw| edits.replace(value, *raw)).is_some()
                    }
                    None => {
                        member
                            .connection
                            .as_ref()
                            .is_some_and(|one| one.task_tokens.contains(&token))
                            && !self.calls.values().any(|call| has_token(&call))
                    }
                }
            }
            // A modern client hears only the messages that one of its requests asks for.
            "message" if is_modern => {
                let level = notification.field("level").and_then(era::severity);
                calls.any(|call| call.log_level.is_some() && call.log_level <= level)
            }
            _ => match List::changed_by(method) {
                [] => notification
                    .field("_meta")
                    .is_none_or(|meta| meta.get(SUBSCRIPTION_KEY).is_none()),
                lists => return self.lists_changed(index, lists),
            },
        };
        if is_passed {
            self.send_unasked(edits.apply(notification.root()));
        }
    }
}

pub fn remember<T: std::hash::Hash + Eq>(
    kept: &mut indexmap::IndexSet<T>,
    new: impl IntoIterator<Item = T>,
) {
    kept.extend(new);
    if kept.len() > 2 * REMEMBERED {
        kept.drain(..kept.len() - REMEMBERED);
    }
}
