//! Lists the server's definitions ourselves before one is used that we have not seen, so that pins
//! and screening cannot be skipped.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::exchange::{Exchange, PageRequest, Purpose};
use super::exits::Exits;
use super::payload::Header;
use super::pending::{Pending, Wait};
use super::watch::Watch;
use crate::definition::DefinitionKind;
use crate::hooks::Chain;
use crate::json::{Object, Value, quoted};
use crate::pins::Capabilities;
use crate::pipeline::{Call, Catalog, Generation};
use crate::wire::meta::{CAPABILITIES_KEY, CLIENT_KEY, VERSION_KEY};
use crate::wire::{self, AfterPage, Id, List, ListReader, Message, Side};

/// Long enough for a launcher to download its server first.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
/// How often a listing starts over because the list changed meanwhile. After that, the calls that
/// wait go by the last list, and the next call lists again.
const MOST_RESTARTS: u32 = 2;

/// At most one listing of each kind runs, and every call that needs it waits for that one.
#[derive(Default)]
pub(super) struct OwnListings(Vec<Listing>);

struct Listing {
    kind: DefinitionKind,
    /// The `_meta` of each request.
    meta: Option<String>,
    chain: Arc<Chain>,
    capabilities: Capabilities,
    /// That of the list when the first page was asked for.
    generation: Generation,
    restarts: u32,
    reader: ListReader,
    /// The request that is open, and when it was sent.
    request: Option<(Id, SystemTime)>,
}

impl OwnListings {
    /// Starts a listing for calls like `request`, unless one is running.
    pub fn start(
        &mut self,
        exits: &mut Exits,
        catalog: &mut Catalog,
        kind: DefinitionKind,
        request: ListingFor,
    ) {
        if self.0.iter().all(|listing| listing.kind != kind)
            && let Some(list) = List::of_method(kind.method())
        {
            let ListingFor { meta, chain, capabilities } = request;
            let (generation, reader) = (Generation::default(), ListReader::new(list));
            let listing = Listing {
                kind,
                meta,
                chain,
                capabilities,
                generation,
                restarts: 0,
                reader,
                request: None,
            };
            self.ask_first_page(exits, catalog, listing);
        }
    }

    fn ask_first_page(&mut self, exits: &mut Exits, catalog: &mut Catalog, mut listing: Listing) {
        if let Some(target) = listing.kind.target() {
            catalog.prepare_listing(target);
            listing.generation = catalog.generation(target);
        }
        listing.reader.restart();
        self.ask_page(exits, listing, None);
    }

    fn ask_page(&mut self, exits: &mut Exits, mut listing: Listing, next_page: Option<Object>) {
        let (id, now, method) = (exits.pending.own_id(), exits.turn.now(), listing.kind.method());
        let is_first = next_page.is_none();
        let params = next_page.unwrap_or_default().maybe_raw("_meta", listing.meta.as_deref());
        let waiting = waiting_for(exits.pending, listing.kind).into_iter().next();
        let cause =
            waiting.and_then(|ticket| Some(exits.pending.held(ticket)?.flight.source.token()));
        exits.turn.send_own(Side::Server, wire::request(&id.raw, method, &params.finish()), cause);
        listing.request = Some((id.id.clone(), now));
        let page = PageRequest {
            is_first,
            generation: listing.generation,
            capabilities: listing.capabilities,
        };
        exits.pending.open(Box::new(Exchange {
            header: Header { id: Some(id), lists: Some(listing.kind), ..Header::default() },
            purpose: Purpose::OwnListing(page),
            call: Call::new(Side::Client, method, None, listing.chain.clone(), now),
            watch: Watch::default(),
        }));
        self.0.push(listing);
    }

    fn take(&mut self, kind: DefinitionKind) -> Option<Listing> {
        let place = self.0.iter().position(|listing| listing.kind == kind)?;
        Some(self.0.swap_remove(place))
    }

    /// Asks for what follows a `page` that has been checked. Returns whether the listing has ended.
    pub fn follow(
        &mut self,
        exits: &mut Exits,
        catalog: &mut Catalog,
        kind: DefinitionKind,
        page: &Message,
    ) -> bool {
        let Some(mut listing) = self.take(kind) else { return false };
        let is_stale = kind.target().is_some_and(|it| catalog.generation(it) != listing.generation);
        if is_stale && listing.restarts < MOST_RESTARTS {
            listing.restarts += 1;
            self.ask_first_page(exits, catalog, listing);
            return false;
        }
        let (_, AfterPage::Request(params)) = listing.reader.read(page) else { return true };
        self.ask_page(exits, listing, Some(params));
        false
    }

    /// Ends a listing whose page has failed.
    pub fn end(&mut self, kind: DefinitionKind) {
        self.take(kind);
    }

    /// Gives up the listings that no call waits for any more, so that the next call starts another.
    pub fn drop_unwanted(&mut self, pending: &mut Pending) {
        self.0.retain(|listing| {
            let is_wanted = !waiting_for(pending, listing.kind).is_empty();
            if let Some((id, _)) = listing.request.as_ref().filter(|_| !is_wanted) {
                pending.take_open(Side::Client, id.clone());
            }
            is_wanted
        });
    }

    /// Starts again if a page is overdue, or calls that overlap would keep joining a dead listing.
    pub fn repeat_if_lost(
        &mut self,
        exits: &mut Exits,
        catalog: &mut Catalog,
        kind: DefinitionKind,
    ) {
        let Some(listing) = self.take(kind) else { return };
        match &listing.request {
            Some((id, asked)) if *asked + TIMEOUT <= exits.turn.now() => {
                exits.pending.take_open(Side::Client, id.clone());
                self.ask_first_page(exits, catalog, listing);
            }
            _ => self.0.push(listing),
        }
    }
}

/// What a listing takes over from the call that it is for.
pub(super) struct ListingFor {
    meta: Option<String>,
    chain: Arc<Chain>,
    capabilities: Capabilities,
}

impl ListingFor {
    pub fn call(request: &Message, call: &Call, capabilities: Capabilities) -> Self {
        let meta = request.is_modern().then(|| {
            let members = request.field("_meta").into_iter().flat_map(Value::members);
            // These are what every modern request must carry.
            let shared = members
                .filter(|(key, _)| [VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY].contains(key));
            let members =
                shared.map(|(key, value)| format!("{}:{}", quoted(key), value.one_line()));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        });
        Self { meta, chain: call.hooks.chain().clone(), capabilities }
    }
}

/// The held calls that wait for a listing of this kind, oldest first.
pub(super) fn waiting_for(pending: &Pending, kind: DefinitionKind) -> Vec<crate::step::Ticket> {
    pending.tickets(|wait| matches!(wait, Wait::Listing(wanted) if *wanted == kind))
}
