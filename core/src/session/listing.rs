//! Lists the server's tools ourselves before a call to one that we have not seen, so that pins and
//! screening cannot be skipped.

use std::time::Duration;

use super::admission::Admission;
use super::ledger::{Passage, Wait};
use super::message::Message;
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::DefinitionKind;
use crate::config::Stage;
use crate::json::{Object, quoted};
use crate::wire::{METHOD_NOT_FOUND, envelope};

/// Long enough for a launcher to download its server first.
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_PAGES: usize = 1000;

impl Session {
    pub(super) fn list_first(&mut self, turn: &mut Turn, passage: Passage, next_hook: usize) {
        let meta = passage.message.is_modern().then(|| identity(&passage.message));
        let is_held = self.hold(turn, passage, Wait::Listing { next_hook }, TIMEOUT).is_some();
        if is_held && self.catalog.own_listing.is_none() {
            self.catalog.forget_doubtful();
            self.request_page(turn, meta, None, 0);
        }
    }

    fn request_page(
        &mut self,
        turn: &mut Turn,
        meta: Option<String>,
        cursor: Option<&str>,
        pages: usize,
    ) {
        let (id, raw_id) = self.own_id();
        let params = Object::new().maybe_raw("cursor", cursor).maybe_raw("_meta", meta.as_deref());
        let request =
            envelope(Some(&raw_id)).text("method", "tools/list").raw("params", &params.finish());
        let mut exchange =
            self.exchange(turn, Side::Client, Some((id.clone(), raw_id)), "tools/list");
        (exchange.is_own, exchange.is_first_page) = (true, cursor.is_none());
        self.ledger.open(exchange);
        self.catalog.own_listing = Some((id, meta, pages + 1));
        turn.send(Side::Server, request.finish());
    }

    pub(super) fn own_page(&mut self, turn: &mut Turn, mut passage: Passage) {
        turn.decide(Verdict::Dropped);
        let Some((_, meta, pages)) = self.catalog.own_listing.take() else { return };
        if passage.message.stage == Stage::Error {
            let has_no_tools = is_method_not_found(&passage.message);
            return match has_no_tools {
                true => self.end_listing(turn, None),
                false => self.pass_on_error(turn, &passage.message),
            };
        }
        if let Err(refusal) = self.check_definitions(turn, &mut passage, DefinitionKind::Tools) {
            return self.end_listing(turn, Some(&refusal.why));
        }
        match passage.message.field("nextCursor").filter(|cursor| cursor.as_str().is_some()) {
            Some(cursor) if pages < MOST_PAGES => {
                self.request_page(turn, meta, Some(cursor.raw()), pages)
            }
            _ => self.end_listing(turn, None),
        }
    }

    /// The server's error, such as an unsupported revision or a missing login, is what the calls
    /// would have got, and clients act on it.
    fn pass_on_error(&mut self, turn: &mut Turn, error: &Message) {
        for held in self.take_waiting_calls() {
            let Passage { exchange, message } = held.passage;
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
            && let Some((id, ..)) = self.catalog.own_listing.take()
        {
            self.ledger.settle(Side::Client, id);
        }
    }
}

pub(super) fn is_method_not_found(error: &Message) -> bool {
    error.stage == Stage::Error
        && error.field("code").and_then(|code| code.as_f64()) == Some(METHOD_NOT_FOUND.into())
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
