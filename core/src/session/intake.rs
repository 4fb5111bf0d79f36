//! Turns bytes into messages for the router, and finds whom to tell when that fails.

use super::log_filter::LogFilter;
use super::payload::Header;
use super::router::Router;
use super::turn::{Posted, Source, Turn};
use crate::config::LogLevel;
use crate::json::{Json, Malformed};
use crate::pipeline::Refusal;
use crate::step::{Body, Outgoing, OutgoingKind, Token, Verdict};
use crate::wire::{self, Message, Outline, RequestId, Side};

/// One input, and where it goes.
pub(super) struct Intake<'a> {
    pub router: &'a mut Router,
    /// For the lines that a server prints among its messages.
    pub stray_output: &'a mut LogFilter,
    pub turn: &'a mut Turn,
    pub from: Side,
    pub token: Token,
}

impl Intake<'_> {
    pub fn bytes(&mut self, bytes: &[u8]) {
        let limits = &self.router.context().config().limits;
        if bytes.len() > limits.max_message_bytes {
            return self.oversized(&Outline::of(bytes));
        }
        match Json::from_bytes(bytes, limits.max_depth) {
            Ok(json) if wire::is_batch(&json) => self.batch(&json),
            Ok(json) => self.one(json, bytes, Source::Whole(self.token)),
            Err(_) if bytes.trim_ascii().is_empty() => self.turn.decide(Verdict::Dropped),
            Err(malformed) => self.reject(&Outline::of(bytes), &malformed.to_string(), Some(bytes)),
        }
    }

    pub fn oversized(&mut self, outline: &Outline) {
        let limit = self.router.context().config().limits.max_message_bytes;
        self.reject(outline, &Malformed::TooLarge(limit).to_string(), None);
    }

    fn one(&mut self, json: Json, bytes: &[u8], source: Source) {
        match Message::new(json) {
            Ok(message) => {
                self.router.receive(self.turn, self.from, message, source, Posted::default())
            }
            Err(why) => self.reject(&Outline::of(bytes), why, Some(bytes)),
        }
    }

    /// What passes at once stays one batch, and so do the refusals. A held member follows alone.
    fn batch(&mut self, batch: &Json) {
        let most = self.router.context().config().limits.max_open_requests;
        if batch.root().elements().nth(most).is_some() {
            let why = format!("it is a batch of more than {most} messages");
            return self.reject(&Outline::of(batch.text().as_bytes()), &why, None);
        }
        let (mut onward, mut back, mut alone) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_untouched = !batch.has_lone_return;
        for member in batch.root().elements() {
            let before = std::mem::take(&mut self.turn.step.verdict);
            if let Ok(json) = Json::parse(member.raw()) {
                self.one(json, member.raw().as_bytes(), Source::Part(self.token));
            }
            let (verdict, sent) =
                (self.turn.step.verdict, std::mem::take(&mut self.turn.step.send));
            self.turn.decide(before);
            let is_settled =
                sent.len() == 1 && verdict != Verdict::Held && sent[0].cause == Some(self.token);
            is_untouched &=
                is_settled && verdict == Verdict::Pass && sent[0].body == Body::Original;
            for outgoing in sent {
                let text = match outgoing.body {
                    Body::Original => member.raw().to_owned(),
                    Body::Text(text) => text,
                };
                if !is_settled {
                    alone.push(Outgoing { body: Body::Text(text), ..outgoing });
                } else if outgoing.to == self.from {
                    back.push(text);
                } else {
                    onward.push(text);
                }
            }
        }
        self.turn.answered = None;
        let (to, cause) = (self.from.other(), Some(self.token));
        let whole = |to, body, kind| Outgoing { to, body, kind, cause, answers: None };
        let send = &mut self.turn.step.send;
        if is_untouched {
            return send.push(whole(to, Body::Original, OutgoingKind::Unchanged));
        }
        for (to, members, kind) in
            [(to, onward, OutgoingKind::Changed), (self.from, back, OutgoingKind::Reply)]
        {
            if !members.is_empty() {
                send.push(whole(to, Body::Text(wire::array(members)), kind));
            }
        }
        send.append(&mut alone);
    }

    /// Sends an error to whoever waits because of an input that cannot be inspected. `line` is that
    /// input, if it is short enough to have been kept.
    fn reject(&mut self, outline: &Outline, why: &str, line: Option<&[u8]>) {
        let mut is_told = false;
        // A server may print anything among its messages, while all that a client sends is one.
        let mut is_message = self.from == Side::Client;
        for envelope in outline.envelopes() {
            is_message |= envelope.has_version;
            for (position, id) in RequestId::salvaged(envelope).enumerate() {
                let source = Source::Whole(self.token);
                if envelope.is_answer()
                    && self.router.unreadable_answer(self.turn, self.from, &id.id, source, why)
                {
                    is_told = true;
                } else if envelope.has_method && is_message && position == 0 {
                    self.refuse_request(id, Refusal::malformed(why));
                    is_told = true;
                }
            }
            // Nobody answers a notification or an answer, not even a broken one.
            let is_owed_nothing =
                envelope.has_version && envelope.ids.is_empty() == envelope.has_method;
            if !is_told && is_owed_nothing {
                self.router.exits(self.turn).drop_message(self.from, why);
                is_told = true;
            }
        }
        match (self.from, line) {
            _ if is_told => {}
            (Side::Client, _) => self.refuse_request(RequestId::null(), Refusal::unparsable(why)),
            (Side::Server, Some(line)) if !is_message => {
                let line = self.stray_output.line(line);
                self.turn.decide(Verdict::Dropped);
                self.turn
                    .report
                    .log(self.router.context(), LogLevel::Info, "output", None, || line);
            }
            (Side::Server, _) => self.router.exits(self.turn).drop_message(self.from, why),
        }
    }

    fn refuse_request(&mut self, id: RequestId, refusal: Refusal) {
        let header = Header { id: Some(id), token: self.token, ..Header::default() };
        let mut exchange = self.router.exchange(self.turn.now(), self.from, "", header);
        self.router.exits(self.turn).refuse_unread(
            &mut exchange,
            Source::Reply(self.token),
            refusal,
        );
    }
}
