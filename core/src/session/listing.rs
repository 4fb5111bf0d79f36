//! Lists the server's tools ourselves before a call to one that we have not seen, so that pins and
//! screening cannot be skipped.

use std::time::{Duration, SystemTime};

use super::admission::Admission;
use super::ledger::{Passage, Wait};
use super::message::{Id, Message};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::config::Stage;
use crate::json::{Object, Value, quoted};
use crate::wire::{self, envelope};
use crate::{DefinitionKind, NextPage, Pages};

/// Long enough for a launcher to download its server first.
const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct OwnListing {
    /// The request that is open, and when it was sent.
    id: Id,
    asked: SystemTime,
    /// The `_meta` of each request.
    meta: Option<String>,
    pages: Pages,
}

impl Session {
    pub(super) fn list_first(&mut self, turn: &mut Turn, passage: Passage, next_hook: usize) {
        let meta = passage.message.is_modern().then(|| identity(&passage.message));
        let is_held = self.hold(turn, passage, Wait::Listing { next_hook }, TIMEOUT).is_some();
        if is_held && self.catalog.own_listing.is_none() {
            self.catalog.forget_doubtful();
            self.request_page(turn, meta, None, Pages::default());
        }
    }

    fn request_page(
        &mut self,
        turn: &mut Turn,
        meta: Option<String>,
        cursor: Option<&str>,
        pages: Pages,
    ) {
        let (id, raw_id) = self.own_id();
        let params = Object::new().maybe_raw("cursor", cursor).maybe_raw("_meta", meta.as_deref());
        let request = wire::request(&raw_id, "tools/list", &params.finish());
        let mut exchange =
            self.exchange(turn, Side::Client, Some((id.clone(), raw_id)), "tools/list");
        (exchange.is_own, exchange.is_first_page) = (true, cursor.is_none());
        self.ledger.open(exchange);
        self.catalog.own_listing = Some(OwnListing { id, asked: turn.now, meta, pages });
        turn.send(Side::Server, request);
    }

    pub(super) fn own_page(&mut self, turn: &mut Turn, mut passage: Passage) {
        turn.decide(Verdict::Dropped);
        let Some(OwnListing { meta, mut pages, .. }) = self.catalog.own_listing.take() else {
            return;
        };
        if passage.message.kind() == Stage::Error {
            return match passage.message.is_method_not_found() {
                true => self.end_listing(turn, None),
                false => self.pass_on_error(turn, &passage.message),
            };
        }
        if let Err(refusal) = self.check_definitions(turn, &mut passage, DefinitionKind::Tools) {
            return self.end_listing(turn, Some(&refusal.why));
        }
        let cursor = passage.message.field("nextCursor");
        match pages.turn(cursor.and_then(Value::as_str)) {
            NextPage::Wanted => self.request_page(turn, meta, cursor.map(Value::raw), pages),
            NextPage::None | NextPage::TooMany => self.end_listing(turn, None),
        }
    }

    /// The server's error, such as an unsupported revision or a missing login, is what the calls
    /// would have got, and clients act on it.
    fn pass_on_error(&mut self, turn: &mut Turn, error: &Message) {
        for held in self.take_waiting_calls() {
            let summary = self.context.summarise(&held.passage, false);
            let Passage { exchange, message } = held.passage;
            let refusal =
                Refusal::unlistable("the server's list was an error, which was passed on");
            self.context.record_refusal(turn, &exchange, &refusal, Some(summary));
            let reply =
                envelope(exchange.raw_id()).maybe_raw("error", error.body().map(|body| body.raw()));
            match Message::made(reply.finish()) {
                Ok(message) => self.answer(turn, Passage { message, exchange }),
                Err(why) => {
                    self.refuse(turn, Passage { message, exchange }, Refusal::unlistable(why))
                }
            }
        }
    }

    pub(super) fn end_listing(&mut self, turn: &mut Turn, failure: Option<&str>) {
        self.catalog.own_listing = None;
        for held in self.take_waiting_calls() {
            match (failure, held.wait) {
                (None, Wait::Listing { next_hook }) => {
                    self.admit(turn, held.passage, Admission { next_hook, is_listed: true });
                }
                (why, _) => {
                    self.refuse(turn, held.passage, Refusal::unlistable(why.unwrap_or_default()))
                }
            }
        }
    }

    fn take_waiting_calls(&mut self) -> Vec<super::ledger::Held> {
        let tickets = self.ledger.tickets(|wait| matches!(wait, Wait::Listing { .. }));
        tickets.into_iter().filter_map(|ticket| self.ledger.release(ticket)).collect()
    }

    /// Gives up on a listing that no call waits for any more, so that the next call starts another.
    pub(super) fn abandon_listing(&mut self) {
        if self.ledger.tickets(|wait| matches!(wait, Wait::Listing { .. })).is_empty()
            && let Some(OwnListing { id, .. }) = self.catalog.own_listing.take()
        {
            self.ledger.settle(Side::Client, id);
        }
    }

    /// Starts again if a page is overdue, or calls that overlap would keep joining a dead listing.
    pub(super) fn repeat_lost_page(&mut self, turn: &mut Turn) {
        let lost = self.catalog.own_listing.take_if(|listing| listing.asked + TIMEOUT <= turn.now);
        if let Some(OwnListing { id, meta, .. }) = lost {
            self.ledger.settle(Side::Client, id);
            self.request_page(turn, meta, None, Pages::default());
        }
    }
}

/// The part of a modern request's `_meta` that every request must carry.
fn identity(request: &Message) -> String {
    let members = request.field("_meta").into_iter().flat_map(|meta| meta.members());
    let shared = members.filter(|(key, _)| {
        let name = key.strip_prefix("io.modelcontextprotocol/");
        matches!(name, Some("protocolVersion" | "clientCapabilities" | "clientInfo"))
    });
    let members: Vec<_> =
        shared.map(|(key, value)| format!("{}:{}", quoted(key), value.one_line())).collect();
    format!("{{{}}}", members.join(","))
}
