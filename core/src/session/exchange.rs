//! A request together with what the protocol needs to answer it.

use super::completions::Template;
use super::payload::{Header, McpPayload};
use super::turn::Source;
use super::watch::Watch;
use crate::pins::Capabilities;
use crate::pipeline::{Call, Generation};
use crate::step::Ticket;
use crate::wire::{Id, Message, Side};

/// What is known of a request, from its arrival until its answer leaves; or of a notification.
pub(super) struct Exchange {
    pub header: Header,
    pub purpose: Purpose,
    pub call: Call,
    pub watch: Watch,
}

/// What the session itself has to do with a request or its answer.
pub(super) enum Purpose {
    Plain,
    /// The client's `notifications/initialized`, which the server must get before any request.
    EndsHandshake,
    /// The client asks for definitions.
    Listing(PageRequest),
    /// The client asks to hear of changes to these lists.
    Subscription(Vec<&'static str>),
    /// The client asks for values that complete a resource's URI.
    Completion(Box<Template>),
    /// We ask the server for definitions.
    OwnListing(PageRequest),
    /// We ask the client's user about the request that is held under this ticket.
    OwnQuestion(Ticket),
}

#[derive(Clone, Copy)]
pub(super) struct PageRequest {
    pub is_first: bool,
    /// That of the list when the page was asked for.
    pub generation: Generation,
    /// Those of the client that it is for.
    pub capabilities: Capabilities,
}

impl Exchange {
    /// Who asked, and under which id.
    pub fn key(&self) -> Option<(Side, Id)> {
        Some((self.call.from(), self.header.id.as_ref()?.id.clone()))
    }

    pub fn is_own(&self) -> bool {
        matches!(self.purpose, Purpose::OwnListing(_) | Purpose::OwnQuestion(_))
    }

    pub fn page_request(&self) -> Option<PageRequest> {
        match self.purpose {
            Purpose::Listing(page) | Purpose::OwnListing(page) => Some(page),
            _ => None,
        }
    }
}

/// A request, notification or answer on its way through the guard.
pub(super) struct InFlight<'a> {
    pub message: Message<'a>,
    pub source: Source,
    pub exchange: Box<Exchange>,
}

impl<'a> InFlight<'a> {
    /// The two halves that the pipeline works on.
    pub fn split(&mut self) -> (&mut Call, McpPayload<'_, 'a>) {
        let Exchange { header, call, .. } = &mut *self.exchange;
        (call, McpPayload::new(&mut self.message, header))
    }

    /// The same exchange, going on with an answer that the guard has made.
    pub fn answered_with(self, message: Message<'static>) -> InFlight<'static> {
        // One that replaces the peer's own answer still stands for that.
        let is_reply = !self.message.kind().is_answer();
        let source = if is_reply { Source::Reply(self.source.token()) } else { self.source };
        InFlight { message, source, exchange: self.exchange }
    }

    /// A copy that can outlast the host's bytes.
    pub fn keep(self) -> InFlight<'static> {
        InFlight { message: self.message.keep(), source: self.source, exchange: self.exchange }
    }
}
