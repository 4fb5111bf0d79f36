//! What the gateways need of a session beyond what any host does.

use std::sync::Arc;
use std::time::SystemTime;

use super::headers::Headers;
use super::ledger::Passage;
use super::message::{Id, Message, State};
use super::refusal::Refusal;
use super::report::{Context, Turn};
use super::{Body, LogFilter, Outgoing, Session, Side, Step};
use crate::Guard;

/// What is known of a message that came over HTTP, beyond its text.
#[derive(Default)]
pub struct Posted {
    /// Its `Mcp-Param-*` headers, if it is one whose arguments must agree with them.
    pub mirrored: Option<Headers>,
    pub traceparent: Option<String>,
    pub revision: Option<String>,
    /// Its id as the client wrote it, if it has been given another.
    pub id: Option<String>,
}

impl Session {
    /// As [`Session::inspect`], for a message that was parsed within this guard's limits.
    pub(crate) fn inspect_parsed(&mut self, from: Side, message: Message, now: SystemTime) -> Step {
        self.inspect_in(Turn::new(now), from, message)
    }

    /// As [`Session::inspect_parsed`], for a client's message that came over HTTP.
    pub(crate) fn inspect_posted(
        &mut self,
        message: Message,
        posted: Posted,
        now: SystemTime,
    ) -> Step {
        self.inspect_in(Turn { posted, ..Turn::new(now) }, Side::Client, message)
    }

    /// Refuses what a client sent in place of a message. Even a monitor cannot pass it on, since its
    /// answer would have no way back.
    pub(crate) fn refuse_unreadable(&mut self, bytes: &[u8], now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        self.take_in(&mut turn, Side::Client, bytes);
        turn.step
    }

    /// Whether the client has a request of this id that awaits its answer.
    pub(crate) fn is_open(&self, id: &Id) -> bool {
        self.ledger.is_in_use(Side::Client, id)
    }

    /// The client's request that a request of our own asks it about.
    pub(crate) fn subject_of(&self, question: &Id) -> Option<&Id> {
        self.ledger.subject_of(question)
    }

    fn inspect_in(&mut self, mut turn: Turn, from: Side, message: Message) -> Step {
        // A monitor passes the message on as it came, and only we have the text of one that was kept.
        let is_only_here = self.context.is_monitoring() && message.provenance() != State::Borrowed;
        let text = is_only_here.then(|| message.root().raw().to_owned());
        self.take_message(&mut turn, from, message);
        let mut step = self.inspected(turn, from);
        if let Some(text) = text {
            step.send = vec![Outgoing::untagged(from.other(), Body::Text(text))];
        }
        step
    }

    /// Refuses and records a client's request that has no server to go to.
    pub(crate) fn turn_away(
        &mut self,
        message: Message,
        refusal: Refusal,
        now: SystemTime,
    ) -> Step {
        let mut turn = Turn::new(now);
        let exchange = self.exchange_of(&mut turn, Side::Client, &message);
        self.refuse(&mut turn, Passage { message, exchange }, refusal);
        turn.step
    }

    /// Goes on under the guard of a changed config. What is held is refused, since it has passed
    /// part of rules that no longer hold; what the server already has is answered under the new ones.
    pub(crate) fn move_to(&mut self, guard: &Guard, now: SystemTime) -> Step {
        let mut turn = Turn::new(now);
        for ticket in self.ledger.tickets(|_| true) {
            if let Some(held) = self.withdraw(&mut turn, ticket) {
                let refusal = Refusal::new(
                    "config-changed",
                    "the config changed while it waited",
                    "Try again.",
                );
                self.refuse(&mut turn, held.passage, refusal);
            }
        }
        self.abandon_listing();
        self.catalog = Default::default();
        self.ledger.replace_chain(&guard.0.chain.read());
        let Context { vault, server, principal, mark, .. } = &*self.context;
        self.context = Arc::new(Context {
            shared: guard.0.clone(),
            vault: vault.clone(),
            server: server.clone(),
            principal: principal.clone(),
            mark: *mark,
            allowance: Default::default(),
        });
        self.banners = LogFilter::new(self.context.clone());
        turn.step
    }
}
