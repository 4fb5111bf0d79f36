//! Who the client is, and what it sends.

use std::time::SystemTime;

use super::requests::Outcome;
use super::server::Read;
use super::{Gateway, OWN_NAME, Order, PATIENCE};
use callward::config::Stage;
use callward::hosting;
use callward::{Body, Outline, Session, Side, Step};
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::{Edits, Object, Value};
use callward_wire::{
    self as wire, meta::CAPABILITIES_KEY, meta::CLIENT_KEY, meta::LOG_LEVEL_KEY, meta::VERSION_KEY,
    revision::LEGACY, revision::MODERN,
};

/// What servers may send before the client has finished its handshake.
const MOST_EARLY_MESSAGES: usize = 256;

pub struct Client {
    pub is_modern: bool,
    /// The revision for `initialize`, in both directions.
    pub legacy_version: &'static str,
    pub capabilities: String,
    pub info: String,
    /// As `logging/setLevel` wrote it.
    pub log_level: Option<String>,
    pub patient_until: SystemTime,
    /// Whether it has been told anything that a change would make stale.
    pub is_answered: bool,
    /// What waits for it to finish its handshake.
    early: Option<Vec<String>>,
}

impl Client {
    pub fn new(request: &Message, now: SystemTime) -> Self {
        let is_handshake = request.method() == "initialize";
        let is_modern = request.is_modern() && !is_handshake;
        let said = |legacy, modern| {
            let value =
                if is_modern { request.field("_meta")?.get(modern) } else { request.field(legacy) };
            Some(value.filter(|value| value.is_object())?.one_line().into_owned())
        };
        let wanted = request.field("protocolVersion").and_then(Value::as_str);
        let unnamed =
            || Object::new().text("name", OWN_NAME).text("version", callward::VERSION).finish();
        Self {
            is_modern,
            legacy_version: LEGACY
                .into_iter()
                .find(|known| wanted == Some(known))
                .unwrap_or(LEGACY[0]),
            capabilities: said("capabilities", CAPABILITIES_KEY).unwrap_or_else(|| "{}".into()),
            info: said("clientInfo", CLIENT_KEY).unwrap_or_else(unnamed),
            log_level: None,
            patient_until: now + PATIENCE,
            is_answered: false,
            early: is_handshake.then(Vec::new),
        }
    }

    /// A modern client declares its capabilities anew in each request.
    pub fn follow(&mut self, request: &Message) {
        let declared = request.field("_meta").and_then(|meta| meta.get(CAPABILITIES_KEY));
        if let Some(capabilities) =
            declared.filter(|declared| self.is_modern && declared.is_object())
        {
            self.capabilities = capabilities.one_line().into_owned();
        }
    }

    /// The `_meta` that a modern request of this client's would have.
    pub fn identity(&self) -> String {
        let meta =
            Object::new().text(VERSION_KEY, MODERN).raw(CAPABILITIES_KEY, &self.capabilities);
        meta.raw(CLIENT_KEY, &self.info)
            .maybe_raw(LOG_LEVEL_KEY, self.log_level.as_deref())
            .finish()
    }
}

impl Gateway {
    pub(super) fn take_from_client(&mut self, bytes: &[u8]) {
        match hosting::parse(self.guard.config(), bytes) {
            // Its members may be for different servers, so each is answered by itself.
            Some(json) if hosting::is_batch(self.guard.config(), &json) => {
                for member in json.root().elements().filter(|member| !member.is_array()) {
                    self.take_from_client(member.raw().as_bytes());
                }
            }
            json => match json.and_then(|json| Message::new(json).ok()) {
                Some(message) if message.kind() == Stage::Request => self.take_request(message),
                Some(message) if message.kind() == Stage::Notification => {
                    self.take_notification(message)
                }
                Some(message) => self.take_answer(message),
                None => {
                    let now = self.now;
                    self.fail_questions(&Outline::of(bytes));
                    self.at_front(|front| front.inspect(Side::Client, bytes, now))
                }
            },
        }
    }

    pub(super) fn at_front(&mut self, act: impl FnOnce(&mut Session) -> Step) {
        let Step { send, events, .. } = act(&mut self.front);
        let replies = send.into_iter().filter(|outgoing| outgoing.to == Side::Client);
        self.orders.extend(replies.map(|outgoing| Order::ToClient(outgoing.body)));
        self.orders.extend(events.into_iter().map(Order::Log));
    }

    pub(super) fn reply(&mut self, text: String) {
        self.orders.push(Order::ToClient(Body::Text(text)));
    }

    /// Sends a request or notification, which a client takes only after its handshake.
    pub(super) fn send_unasked(&mut self, text: String) {
        match self.client.as_mut().map(|client| &mut client.early) {
            Some(Some(early)) => early.extend((early.len() < MOST_EARLY_MESSAGES).then_some(text)),
            Some(None) => self.reply(text),
            None => {}
        }
    }

    pub(super) fn finish_handshake(&mut self) {
        let client = self.client.as_mut().filter(|client| client.is_answered);
        let early = client.and_then(|client| client.early.take());
        early.into_iter().flatten().for_each(|text| self.reply(text));
    }

    /// Gives a message of the client's to a server's session.
    pub(super) fn pass(&mut self, index: usize, message: Message, read: Read) {
        let Some(connection) = &mut self.members[index].connection else { return };
        let step = hosting::inspect_parsed(
            &mut connection.session,
            Side::Client,
            message.keep(),
            0,
            self.now,
        );
        self.carry_out(index, step, read);
    }

    fn take_notification(&mut self, notification: Message) {
        match notification.method() {
            "notifications/initialized" => self.finish_handshake(),
            "notifications/cancelled" => self.cancel(notification),
            "notifications/progress" => self.progress_of_question(notification),
            "notifications/tasks/status" => self.take_task_status(notification),
            "notifications/roots/list_changed" => {
                for index in 0..self.members.len() {
                    if self.members[index].is_ready() && !self.members[index].is_modern() {
                        self.tell(index, notification.root().raw());
                    }
                }
            }
            _ => {}
        }
    }

    fn cancel(&mut self, mut notification: Message) {
        let Some(value) = notification.field("requestId") else { return };
        let Some(mut id) = Id::of(value) else { return };
        self.parked.retain(|parked| parked.id != id);
        self.stop_listening(&id);
        let mut edits = Edits::default();
        if let Some((first, raw)) = self.first_round_of(&id) {
            edits.replace(value, raw);
            id = first;
        }
        if let Some(index) = self.calls.remove(&id).and_then(|call| self.member_of(call.connection))
            && notification.edit(edits).is_ok()
        {
            self.pass(index, notification, Read::Nothing);
        }
    }

    pub(super) fn set_log_level(&mut self, request: &Message) -> Outcome {
        let level = request.field("level").filter(|level| super::era::severity(*level).is_some());
        let Some((client, level)) = self.client.as_mut().zip(level) else {
            return Outcome::Error(wire::code::INVALID_PARAMS, "There is no such level.".into());
        };
        client.log_level = Some(level.raw().into());
        (0..self.members.len()).for_each(|index| self.pass_on_log_level(index));
        Outcome::Result(wire::complete(request.is_modern()).finish())
    }

    pub(super) fn pass_on_log_level(&mut self, index: usize) {
        let member = &self.members[index];
        if let Some(level) = self.client.as_ref().and_then(|client| client.log_level.as_ref())
            && member.is_ready()
            && !member.is_modern()
            && member.offers(|offer| offer.logs)
        {
            self.request(index, "logging/setLevel", Object::new().raw("level", level), None);
        }
    }
}
