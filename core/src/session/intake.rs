//! Turns bytes into messages, and finds whom to tell when that fails.

use super::ledger::{Exchange, Origin, Passage};
use super::message::{Id, Message};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Body, Outgoing, Session, Side, Verdict};
use crate::approval::prompt::shows_forms;
use crate::config::{LogLevel, Stage};
use crate::json::{Json, Malformed};
use crate::{Outline, wire};

impl Session {
    pub(super) fn take_in(&mut self, turn: &mut Turn, from: Side, bytes: &[u8]) {
        let limits = &self.context.shared.config.limits;
        if bytes.len() > limits.max_message_bytes {
            return self.reject_oversized(turn, from, Outline::of(bytes));
        }
        match Json::from_bytes(bytes, limits.max_depth) {
            Ok(json) if is_batch(&json) => {
                self.take_batch(turn, from, &json);
            }
            Ok(json) => self.take_one(turn, from, json, bytes),
            Err(_) if bytes.trim_ascii().is_empty() => turn.decide(Verdict::Dropped),
            Err(malformed) => {
                self.reject(turn, from, Outline::of(bytes), &malformed.to_string(), Some(bytes))
            }
        }
    }

    fn take_one(&mut self, turn: &mut Turn, from: Side, json: Json, bytes: &[u8]) {
        match Message::new(json) {
            Ok(message) => self.take_message(turn, from, message),
            Err(why) => self.reject(turn, from, Outline::of(bytes), why, Some(bytes)),
        }
    }

    pub(super) fn take_message(&mut self, turn: &mut Turn, from: Side, message: Message) {
        if let Stage::Result | Stage::Error = message.kind() {
            return match message.id().and_then(|id| self.ledger.settle(from.other(), id)) {
                Some(exchange) => self.answer(turn, Passage { message, exchange }),
                None => self.context.drop_message(turn, from, "it answers no open request"),
            };
        }
        let mut exchange = self.exchange_of(turn, from, &message);
        exchange.mirrored = turn.posted.mirrored.take();
        exchange.is_first_page = message.field("cursor").is_none_or(|cursor| cursor.is_null());
        match (from, &*exchange.method) {
            (Side::Client, "initialize") => {
                self.has_shaken_hands = true;
                self.approvals.client_shows_forms = shows_forms(message.field("capabilities"));
            }
            (Side::Client, "subscriptions/listen") => {
                exchange.subscribed = wire::subscribed_lists(message.field("notifications"))
            }
            _ => {}
        }
        self.request(turn, Passage { message, exchange });
    }

    pub(super) fn exchange_of(
        &self,
        turn: &mut Turn,
        from: Side,
        request: &Message,
    ) -> Box<Exchange> {
        let id = request.root().get("id").and_then(|id| Some((Id::of(id)?, id.raw().to_owned())));
        let mut exchange = self.exchange(turn, from, id, request.method());
        if from == Side::Client {
            self.context.allowance.earn();
            // A survey has no client, so its requests are nobody's traffic.
            exchange.watch = self.context.watch(turn, request).filter(|_| !self.is_survey());
        }
        exchange.is_modern = request.is_modern();
        exchange.wants_task = request.field("task").is_some_and(|task| task.is_object());
        exchange
    }

    pub(super) fn exchange(
        &self,
        turn: &Turn,
        from: Side,
        id: Option<(Id, String)>,
        method: &str,
    ) -> Box<Exchange> {
        Box::new(Exchange {
            from,
            id,
            method: method.into(),
            is_modern: false,
            wants_task: false,
            is_first_page: false,
            is_own: false,
            is_cancelled: false,
            mirrored: None,
            watch: None,
            subscribed: Vec::new(),
            ticket: None,
            ruling: None,
            round: None,
            approval: None,
            is_injected: false,
            is_just_found_clean: false,
            dues: Default::default(),
            started: turn.now,
            chain: match self.context.is_monitoring() || self.is_survey() {
                true => Default::default(),
                false => self.context.shared.chain.read().clone(),
            },
            origin: Origin::default(),
            params: None,
            findings: Vec::new(),
            fields: Vec::new(),
        })
    }

    /// What passes at once stays one batch, and so do the refusals. A held member follows alone.
    fn take_batch(&mut self, turn: &mut Turn, from: Side, batch: &Json) {
        let most = self.context.shared.config.limits.max_open_requests;
        if batch.root().elements().nth(most).is_some() {
            let why = format!("it is a batch of more than {most} messages");
            return self.reject(turn, from, Outline::of(batch.text().as_bytes()), &why, None);
        }
        let (mut onward, mut back, mut alone) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_untouched = !batch.has_lone_return;
        for member in batch.root().elements() {
            let before = std::mem::take(&mut turn.step.verdict);
            if let Ok(json) = Json::parse(member.raw()) {
                self.take_one(turn, from, json, member.raw().as_bytes());
            }
            let (verdict, sent) = (turn.step.verdict, std::mem::take(&mut turn.step.send));
            turn.decide(before);
            is_untouched &= verdict == Verdict::Pass && sent.len() == 1;
            let is_simple = sent.len() == 1 && verdict != Verdict::Held;
            for Outgoing { to, body, .. } in sent {
                let text = match body {
                    Body::Original => member.raw().to_owned(),
                    Body::Text(text) => text,
                };
                match to == from {
                    _ if !is_simple => alone.push((to, text)),
                    true => back.push(text),
                    false => onward.push(text),
                }
            }
        }
        if is_untouched {
            return turn.step.send.push(Outgoing::untagged(from.other(), Body::Original));
        }
        for (to, members) in [(from.other(), onward), (from, back)] {
            if !members.is_empty() {
                turn.send(to, wire::array(members));
            }
        }
        alone.into_iter().for_each(|(to, text)| turn.send(to, text));
    }

    pub(super) fn reject_oversized(&mut self, turn: &mut Turn, from: Side, outline: Outline) {
        let limit = self.context.shared.config.limits.max_message_bytes;
        self.reject(turn, from, outline, &Malformed::TooLarge(limit).to_string(), None);
    }

    /// Sends an error to whoever waits because of a message that cannot be inspected.
    fn reject(
        &mut self,
        turn: &mut Turn,
        from: Side,
        outline: Outline,
        why: &str,
        line: Option<&[u8]>,
    ) {
        let mut is_told = false;
        let mut is_message = from == Side::Client;
        for envelope in outline.envelopes() {
            is_message |= envelope.has_version;
            let is_answer = envelope.is_answer();
            for (position, wire::RequestId { id, raw }) in
                wire::RequestId::salvaged(envelope).enumerate()
            {
                if is_answer
                    && let Some(mut exchange) = self.ledger.settle(from.other(), id.clone())
                {
                    match (exchange.is_own, from) {
                        (true, Side::Server) => self.end_listing(
                            turn,
                            Some(&format!("the server's list is unreadable: {why}")),
                        ),
                        (true, Side::Client) => self.form_answered(turn, &exchange, None),
                        (false, _) => {
                            self.context.refuse(
                                turn,
                                &mut exchange,
                                Refusal::malformed(why).of_answer(),
                                None,
                            );
                        }
                    }
                    is_told = true;
                } else if envelope.has_method && is_message && position == 0 {
                    let mut exchange = self.exchange(turn, from, Some((id, raw)), "");
                    self.context.refuse(turn, &mut exchange, Refusal::malformed(why), None);
                    is_told = true;
                }
            }
            // Nobody answers a notification or an answer, not even a broken one.
            if !is_told
                && is_message
                && envelope.ids.is_empty() == envelope.has_method
                && envelope.has_version
            {
                self.context.drop_message(turn, from, why);
                is_told = true;
            }
        }
        match (is_told, from, line) {
            (true, ..) => {}
            (_, Side::Client, _) => {
                let mut exchange =
                    self.exchange(turn, from, Some((Id::Integer(0), "null".into())), "");
                self.context.refuse(turn, &mut exchange, Refusal::unparsable(why), None);
            }
            (_, Side::Server, Some(line)) if !is_message => {
                let line = self.banners.line(line);
                turn.decide(Verdict::Dropped);
                self.context.log(turn, LogLevel::Info, "output", None, || line);
            }
            _ => self.context.drop_message(turn, from, why),
        }
    }
}

pub(super) fn is_batch(json: &Json) -> bool {
    json.root().elements().any(|member| member.get("jsonrpc").is_some())
}
