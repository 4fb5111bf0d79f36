//! Puts a question to a person: through the host, or through the client in either era. A terminal
//! can always answer too, so the store is watched while a call waits.

use std::time::{Duration, SystemTime};

use super::exchange::{Exchange, InFlight, Purpose};
use super::exits::Exits;
use super::payload::Header;
use super::pending::{Pending, Wait};
use super::rounds;
use super::turn::Source;
use super::watch::Watch;
use crate::approval::{StoredAnswer, prompt};
use crate::pipeline::approval::{self, PersonQuestion};
use crate::pipeline::{Call, Context};
use crate::step::{Ask, Responder, Ticket, Verdict};
use crate::wire::{self, Message, Side, method};

/// How often a session with held calls looks whether a terminal has answered.
const POLL_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Approver {
    host_approves: bool,
    /// Whether the client declared forms in its handshake.
    client_shows_forms: bool,
    /// The store's count of changes at the last look.
    changes_seen: u64,
    next_poll: Option<SystemTime>,
}

impl Approver {
    pub fn new(host_approves: bool) -> Self {
        Self { host_approves, ..Self::default() }
    }

    pub fn note_handshake(&mut self, initialize: &Message) {
        self.client_shows_forms = prompt::shows_forms(initialize.field("capabilities"));
    }

    /// Whether there is any way to ask about `request` but a terminal.
    pub fn can_ask(&self, request: &Message) -> bool {
        if request.is_modern() {
            return self.host_approves || prompt::shows_forms(request.modern_capabilities());
        }
        self.host_approves || self.client_shows_forms
    }

    /// `changes` is the store's count from before the question got its row.
    pub fn ask(
        &mut self,
        exits: &mut Exits,
        flight: InFlight,
        question: PersonQuestion,
        changes: u64,
    ) {
        if !self.host_approves && flight.exchange.header.is_modern {
            return ask_by_round(exits, flight, &question);
        }
        let (cause, chain) = (flight.source.token(), flight.exchange.call.hooks.chain().clone());
        let form = (!self.host_approves).then(|| exits.pending.own_id());
        let text =
            if form.is_some() { question.call.form(&question.prompt) } else { question.for_host() };
        let wait = Wait::Approval { pending: question.pending, form: form.clone() };
        let timeout = approval::timeout(exits.context);
        let Some(ticket) = exits.hold(flight, wait, timeout) else { return };
        let now = exits.turn.now();
        if self.next_poll.is_none() {
            (self.changes_seen, self.next_poll) = (changes, Some(now + POLL_EVERY));
        }
        let Some(id) = form else {
            let ask = Ask { ticket, responder: Responder::Person, cause, question: text };
            return exits.turn.step.asks.push(ask);
        };
        exits.turn.send_own(
            Side::Client,
            wire::request(&id.raw, method::ELICIT, &text),
            Some(cause),
        );
        exits.pending.open(Box::new(Exchange {
            header: Header { id: Some(id), ..Header::default() },
            purpose: Purpose::OwnQuestion(ticket),
            call: Call::new(Side::Server, method::ELICIT, None, chain, now),
            watch: Watch::default(),
        }));
    }

    pub fn next_poll(&self) -> Option<SystemTime> {
        self.next_poll
    }

    pub fn stop_polling(&mut self) {
        self.next_poll = None;
    }

    /// The held calls that a terminal has answered since the last look.
    pub fn poll(
        &mut self,
        context: &Context,
        pending: &Pending,
        now: SystemTime,
    ) -> Vec<(Ticket, StoredAnswer)> {
        let mut answered = Vec::new();
        if self.next_poll.is_none_or(|due| due > now) {
            return answered;
        }
        let tickets = pending.tickets(|wait| matches!(wait, Wait::Approval { .. }));
        self.next_poll = (!tickets.is_empty()).then(|| now + POLL_EVERY);
        let changes = context.shared().store.changes().ok();
        let Some(changes) = changes.filter(|changes| *changes != self.changes_seen) else {
            return answered;
        };
        for ticket in tickets {
            if let Some(Wait::Approval { pending, .. }) =
                pending.held(ticket).map(|held| &held.wait)
            {
                // After an error the count stays as it was, so that the next look tries again.
                let Ok(decision) = approval::terminal_answer(context, pending, false, now) else {
                    return answered;
                };
                answered.extend(decision.map(|decision| (ticket, decision)));
            }
        }
        self.changes_seen = changes;
        answered
    }
}

/// Answers the request with a form, after which the client repeats it. Nothing is held.
fn ask_by_round(exits: &mut Exits, mut flight: InFlight, question: &PersonQuestion) {
    let form = question.call.form(&question.prompt);
    match rounds::open(exits.context, &flight.message, &question.pending, &form, exits.turn.now()) {
        Ok(result) => {
            let Exchange { header, call, watch, .. } = &mut *flight.exchange;
            let reply = wire::result(header.raw_id().unwrap_or("null"), &result);
            exits.turn.answer(Side::Client, reply, Source::Reply(header.token), header.token);
            exits.turn.decide(Verdict::Held);
            watch.end(Verdict::Held, call.tool(), None, None);
        }
        Err(refusal) => exits.refuse(flight, refusal),
    }
}
