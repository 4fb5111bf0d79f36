//! Takes each message of a connection to the pipeline, and acts on the outcome: it forwards the
//! message, refuses it, or holds it until the answer comes that the pipeline paused for. `waiting`
//! takes it up again then.

mod waiting;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::approver::Approver;
use super::completions::Template;
use super::errands::{self, Errands};
use super::exchange::{Exchange, InFlight, PageRequest, Purpose};
use super::exits::Exits;
use super::list_role::ListRole;
use super::lists::{Listing, Lists};
use super::own_listings::OwnListings;
use super::payload::Header;
use super::pending::{Pending, Wait};
use super::reviews::Reviews;
use super::tasks::Tasks;
use super::turn::{Posted, Source, Turn};
use super::watch::Watch;
use super::{roots, rounds};
use crate::Error;
use crate::approval::prompt;
use crate::audit::AuditEvent;
use crate::config::Target;
use crate::definition::DefinitionKind;
use crate::json::{Edits, Value};
use crate::pins::Capabilities;
use crate::pipeline::approval::{self, Approving};
use crate::pipeline::hooks;
use crate::pipeline::{
    Call, Catalog, Cleared, Context, Grants, HookQuestion, Outcome, Pause, PendingApproval,
    Pipeline, Refusal, record,
};
use crate::step::{Ask, Responder, Token, Verdict};
use crate::wire::{self, Id, Message, RequestId, Side, method};

pub(super) struct Router {
    context: Arc<Context>,
    catalog: Catalog,
    grants: Grants,
    pending: Pending,
    lists: Lists,
    own_listings: OwnListings,
    reviews: Reviews,
    approver: Approver,
    tasks: Tasks,
    errands: Errands,
    /// What the client declared in its handshake, if it is of a revision that has one.
    handshake: Option<Capabilities>,
    is_closed: bool,
}

impl Router {
    pub fn new(
        context: Context,
        host_approves: bool,
        role: Option<ListRole>,
    ) -> Result<Self, Error> {
        Ok(Self {
            catalog: catalog_for(&context),
            context: Arc::new(context),
            grants: Grants::default(),
            pending: Pending::new(format!("callward-{}", crate::random_hex::<8>()?)),
            lists: Lists::new(role),
            own_listings: OwnListings::default(),
            reviews: Reviews::default(),
            approver: Approver::new(host_approves),
            tasks: Tasks::default(),
            errands: Errands::default(),
            handshake: None,
            is_closed: false,
        })
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn pending(&self) -> &Pending {
        &self.pending
    }

    pub fn errands(&mut self) -> &mut Errands {
        &mut self.errands
    }

    pub fn exits<'a>(&'a mut self, turn: &'a mut Turn) -> Exits<'a> {
        Exits { context: &self.context, pending: &mut self.pending, turn }
    }

    // Messages that arrive

    pub fn receive(
        &mut self,
        turn: &mut Turn,
        from: Side,
        message: Message,
        source: Source,
        posted: Posted,
    ) {
        if !message.kind().is_answer() {
            let exchange = self.exchange_of(turn.now(), from, &message, source, posted);
            return self.request(turn, InFlight { message, source, exchange });
        }
        let id = message.id();
        let Some(exchange) =
            id.as_ref().and_then(|id| self.pending.take_answered(from.other(), id))
        else {
            return self.exits(turn).drop_message(from, "it answers no open request");
        };
        turn.answered = Some(exchange.header.token);
        let mut flight = InFlight { message, source, exchange };
        if let Err(why) = respell_id(&mut flight, id) {
            return self.exits(turn).refuse(flight, Refusal::malformed(why));
        }
        match flight.exchange.purpose {
            Purpose::OwnListing(_) => self.own_page(turn, flight),
            Purpose::OwnQuestion(ticket) => {
                let decision = flight.message.root().get("result").and_then(prompt::decision);
                self.form_answered(turn, ticket, decision);
            }
            _ => {
                flight.exchange.call.expect_answer();
                self.answer(turn, flight);
            }
        }
    }

    pub fn exchange_of(
        &self,
        now: SystemTime,
        from: Side,
        request: &Message,
        source: Source,
        mut posted: Posted,
    ) -> Box<Exchange> {
        let header =
            Header { mirrored: posted.mirrored.take(), ..Header::of(request, source.token()) };
        let mut exchange = self.exchange(now, from, request.method(), header);
        if from == Side::Client {
            self.context.record_budget().refill();
            exchange.purpose = self.purpose_of(request, exchange.header.lists);
            // A survey has no client, so its requests are nobody's traffic.
            if !self.lists.is_survey() {
                exchange.watch = Watch::begin(&self.context, request, &posted, now);
            }
        }
        exchange
    }

    pub fn exchange(
        &self,
        now: SystemTime,
        from: Side,
        method: &str,
        header: Header,
    ) -> Box<Exchange> {
        let runs_hooks = !self.context.is_monitoring() && !self.lists.is_survey();
        let chain = if runs_hooks { self.context.shared().chain() } else { Arc::default() };
        let target = Target::of_method(method).filter(|_| from == Side::Client);
        let call = Call::new(from, method, target, chain, now);
        Box::new(Exchange { header, purpose: Purpose::Plain, call, watch: Watch::default() })
    }

    fn purpose_of(&self, request: &Message, lists: Option<DefinitionKind>) -> Purpose {
        if let Some(kind) = lists {
            let generation = kind.target().map(|target| self.catalog.generation(target));
            let is_first = request.field("cursor").is_none_or(Value::is_null);
            return Purpose::Listing(PageRequest {
                is_first,
                generation: generation.unwrap_or_default(),
                capabilities: self.capabilities(request),
            });
        }
        match request.method() {
            method::INITIALIZED => Purpose::EndsHandshake,
            method::LISTEN => {
                Purpose::Subscription(wire::subscribed_lists(request.field("notifications")))
            }
            method::COMPLETE => match request.body().and_then(Template::of) {
                Some(template) => Purpose::Completion(Box::new(template)),
                None => Purpose::Plain,
            },
            _ => Purpose::Plain,
        }
    }

    fn capabilities(&self, request: &Message) -> Capabilities {
        if request.is_modern() {
            return Capabilities::of(request.modern_capabilities(), true);
        }
        self.handshake.unwrap_or_default()
    }

    /// Does what the protocol asks of us for a request or notification, and sends it on its way.
    fn request(&mut self, turn: &mut Turn, mut flight: InFlight) {
        if let Err(refusal) = self.check_id(&flight.exchange) {
            return self.exits(turn).refuse(flight, refusal);
        }
        let InFlight { message, exchange, .. } = &mut flight;
        let from = exchange.call.from();
        if self.pending.holds_handshake() && from == Side::Client && exchange.header.id.is_some() {
            self.exits(turn).hold(flight, Wait::Handshake, Duration::MAX);
            return;
        }
        match (from, exchange.call.method()) {
            (_, method::CANCELLED) if self.cancel(turn, from, message) => {
                return turn.decide(Verdict::Dropped);
            }
            (Side::Client, method::INITIALIZE) => {
                self.handshake = Some(Capabilities::of(message.field("capabilities"), false));
                self.approver.note_handshake(message);
            }
            (Side::Server, method::TOOLS_CHANGED) => self.catalog.invalidate(Target::Tool),
            (Side::Server, method::PROMPTS_CHANGED) => self.catalog.invalidate(Target::Prompt),
            (Side::Server, method::RESOURCES_CHANGED) => self.catalog.invalidate(Target::Resource),
            _ => {}
        }
        self.tasks.attach(message, &mut exchange.call);
        let noted = match from {
            Side::Client => rounds::note_request(&self.context, &mut flight, turn.now())
                .and_then(|()| self.check_roots(turn, &mut flight)),
            Side::Server => Ok(()),
        };
        self.run_unless(turn, flight, noted);
    }

    fn check_id(&self, exchange: &Exchange) -> Result<(), Refusal> {
        let (from, limits) = (exchange.call.from(), &self.context.config().limits);
        match &exchange.header.id {
            _ if self.is_closed => Err(Refusal::closed()),
            // Some servers would carry it out all the same, and nobody would see the result.
            None if exchange.call.target().is_some() => Err(Refusal::malformed("it has no id")),
            Some(RequestId { id, .. }) if self.pending.is_in_use(from, id) => {
                Err(Refusal::malformed("another open request has its id"))
            }
            Some(_) if !self.pending.has_room(from, 0, limits) => Err(Refusal::crowded()),
            _ => Ok(()),
        }
    }

    /// Returns whether the request was still with us, so that the other side need not hear of it.
    fn cancel(&mut self, turn: &mut Turn, from: Side, cancellation: &Message) -> bool {
        let Some(id) = cancellation.field("requestId").and_then(Id::of) else { return false };
        let ticket = self.pending.ticket_of(from, &id);
        let Some(held) = ticket.and_then(|ticket| self.exits(turn).withdraw(ticket)) else {
            // A server ends a subscription by cancelling the client's request.
            let ends_subscription = from == Side::Server
                && !self.pending.is_in_use(Side::Server, &id)
                && self.pending.is_subscription(&id);
            self.pending.cancel(if ends_subscription { Side::Client } else { from }, id);
            return false;
        };
        let call = &held.flight.exchange.call;
        if call.target().is_some() {
            // Nothing has been let through, so a record that fails stops nothing.
            let _ = record::write(&self.context, turn.now(), call, AuditEvent::Cancelled);
        }
        self.own_listings.drop_unwanted(&mut self.pending);
        true
    }

    /// Does what the protocol asks of us for an answer, and sends it on its way.
    fn answer(&mut self, turn: &mut Turn, mut flight: InFlight) {
        let checked = match flight.exchange.call.from() {
            Side::Client => self.check_servers_answer(turn, &mut flight),
            Side::Server => self.check_roots(turn, &mut flight),
        };
        self.run_unless(turn, flight, checked);
    }

    /// Withholds the roots in a client's message, or notes them as places where paths may start.
    fn check_roots(&self, turn: &Turn, flight: &mut InFlight) -> Result<(), Refusal> {
        let InFlight { message, exchange, .. } = flight;
        if self.lists.is_service() {
            roots::withhold(&self.context, exchange.call.method(), message)?;
        }
        if exchange.call.method() == method::ROOTS_LIST
            && let Some(roots) = message.field("roots").filter(|_| message.kind().is_answer())
        {
            self.context.keeper(turn.now()).note_roots(roots);
        }
        Ok(())
    }

    fn check_servers_answer(
        &mut self,
        turn: &mut Turn,
        flight: &mut InFlight,
    ) -> Result<(), Refusal> {
        flight.exchange.watch.answer_arrives(&flight.message, turn.now());
        self.check_list(turn, flight)?;
        if let (Purpose::Completion(template), Some(result)) =
            (&flight.exchange.purpose, flight.message.body())
        {
            let edits = template.hide_denied(&self.context, result);
            flight.message.edit(edits).map_err(Refusal::malformed)?;
        }
        rounds::check_answer(&self.context, flight, turn.now())?;
        self.tasks.remember(&flight.message, &flight.exchange.call);
        Ok(())
    }

    fn check_list(&mut self, turn: &mut Turn, answer: &mut InFlight) -> Result<(), Refusal> {
        let Self { context, catalog, reviews, lists, .. } = self;
        lists.check(Listing { context, catalog, reviews, report: &mut turn.report }, answer)
    }

    /// Tells whoever waits for the request with this id that its answer cannot be read. Returns
    /// whether anyone did.
    pub fn unreadable_answer(
        &mut self,
        turn: &mut Turn,
        from: Side,
        id: &Id,
        source: Source,
        why: &str,
    ) -> bool {
        let Some(mut exchange) = self.pending.take_answered(from.other(), id) else { return false };
        turn.answered = Some(exchange.header.token);
        match (&exchange.purpose, exchange.header.lists) {
            (Purpose::OwnListing(_), Some(kind)) => {
                let why = format!("the server's list is unreadable: {why}");
                self.fail_listing(turn, kind, Refusal::listing_failed(&why));
            }
            (Purpose::OwnQuestion(ticket), _) => self.form_answered(turn, *ticket, None),
            _ => self.exits(turn).refuse_unread(
                &mut exchange,
                source,
                Refusal::malformed(why).of_answer(),
            ),
        }
        true
    }

    // The pipeline and its outcomes

    /// Runs the pipeline on a message, unless something has refused it already.
    fn run_unless(&mut self, turn: &mut Turn, mut flight: InFlight, checked: Result<(), Refusal>) {
        if let Err(refusal) = checked {
            return self.exits(turn).refuse(flight, refusal);
        }
        if flight.exchange.call.target().is_some()
            && let Err(error) = self.lists.save_first_sights(&self.context, &mut self.catalog)
        {
            return self.exits(turn).refuse(flight, Refusal::state(error));
        }
        let Self { context, catalog, grants, errands, pending, .. } = self;
        if !turn.is_errand {
            let (call, size) = (&flight.exchange.call, flight.message.size());
            turn.report.puts_off = errands.put_off(context, pending, call, size);
        }
        let (call, mut payload) = flight.split();
        match (Pipeline { context, catalog, grants, report: &mut turn.report })
            .run(call, &mut payload)
        {
            Outcome::Cleared(cleared) => self.send(turn, flight, cleared),
            Outcome::Refused(refusal) => self.exits(turn).refuse(flight, refusal),
            Outcome::Paused(Pause::Listing(kind)) => self.list_first(turn, flight, kind),
            Outcome::Paused(Pause::Hook(asked)) => {
                let HookQuestion { question, timeout, pending } = *asked;
                let responder = Responder::Hook(pending.index);
                self.ask_host(turn, flight, (responder, question), Wait::Hook(pending), timeout);
            }
            Outcome::Paused(Pause::Approval(pending)) => self.ask_person(turn, flight, *pending),
            Outcome::Paused(Pause::Store(write)) => {
                if let Some(ticket) = self.exits(turn).hold(flight, Wait::Store, errands::TIMEOUT) {
                    self.errands.add(&self.context, ticket, write);
                }
            }
        }
    }

    fn send(&mut self, turn: &mut Turn, mut flight: InFlight, cleared: Cleared) {
        let Exchange { header, call, watch, .. } = &mut *flight.exchange;
        if flight.message.kind().is_answer() {
            watch.answer_leaves(&flight.message, call.tool());
            return turn.forward(
                cleared,
                call.from(),
                (flight.message, flight.source),
                Some(header.token),
            );
        }
        if let Err(why) = flight.message.edit(watch.trace_edits(&flight.message)) {
            return self.exits(turn).refuse(flight, Refusal::malformed(why));
        }
        if let Some(index) = call.tool().and_then(|tool| tool.local).filter(|_| call.is_tool_call())
        {
            let timeout = call.hooks.chain().tools[index].timeout;
            let (call, payload) = flight.split();
            let question = hooks::local_tool_question(&self.context, call, &payload);
            return self.ask_host(
                turn,
                flight,
                (Responder::Tool(index), question),
                Wait::LocalTool,
                timeout,
            );
        }
        watch.request_leaves();
        turn.forward(cleared, call.from().other(), (flight.message, flight.source), None);
        self.pending.open(flight.exchange);
    }

    fn ask_host(
        &mut self,
        turn: &mut Turn,
        flight: InFlight,
        (responder, question): (Responder, String),
        wait: Wait,
        timeout: Duration,
    ) {
        let cause = flight.source.token();
        if let Some(ticket) = self.exits(turn).hold(flight, wait, timeout) {
            turn.step.asks.push(Ask { ticket, responder, cause, question });
        }
    }

    fn ask_person(&mut self, turn: &mut Turn, mut flight: InFlight, pending: PendingApproval) {
        if self.context.is_monitoring() {
            let refusal = approval::would_ask(&self.context, &pending);
            return self.exits(turn).refuse(flight, refusal);
        }
        let changes = match self.context.shared().store.changes() {
            Ok(changes) => changes,
            Err(error) => return self.exits(turn).refuse(flight, Refusal::state(error)),
        };
        let can_ask = self.approver.can_ask(&flight.message);
        match self.approving(turn, &mut flight, |it| it.prepare(pending, can_ask)) {
            Ok(Some(question)) => {
                let mut exits = Exits { context: &self.context, pending: &mut self.pending, turn };
                self.approver.ask(&mut exits, flight, question, changes);
            }
            decided => self.run_unless(turn, flight, decided.map(drop)),
        }
    }

    fn approving<T>(
        &mut self,
        turn: &mut Turn,
        flight: &mut InFlight,
        work: impl FnOnce(&mut Approving) -> T,
    ) -> T {
        let (call, payload) = flight.split();
        let Self { context, grants, .. } = self;
        work(&mut Approving { context, report: &mut turn.report, grants, call, payload: &payload })
    }

    // The end of a connection, or of its config

    fn withdraw_all(&mut self, turn: &mut Turn) -> Vec<InFlight<'static>> {
        let tickets = self.pending.tickets(|_| true).into_iter();
        tickets.filter_map(|ticket| Some(self.exits(turn).withdraw(ticket)?.flight)).collect()
    }

    pub fn close(&mut self, turn: &mut Turn) {
        (self.is_closed, self.reviews) = (true, Reviews::default());
        self.approver.stop_polling();
        // What cannot be stored now is a first sight again at the next connection.
        let _ = self.lists.save_first_sights(&self.context, &mut self.catalog);
        let held = self.withdraw_all(turn).into_iter().map(|flight| *flight.exchange);
        for mut exchange in self.pending.take_all_open().into_iter().chain(held) {
            if exchange.header.id.is_none() || exchange.is_own() || exchange.header.is_cancelled {
                continue;
            }
            let (events, source) = (turn.report.events.len(), Source::Reply(exchange.header.token));
            self.exits(turn).refuse_unread(&mut exchange, source, Refusal::closed());
            // A subscription is meant to stay open until the end, so that is no news.
            if matches!(exchange.purpose, Purpose::Subscription(_)) {
                turn.report.events.truncate(events);
            }
        }
    }

    /// Goes on under another config. What is held is refused, since it has passed part of rules
    /// that no longer hold; what the server already has is answered under the new ones.
    pub fn move_to(&mut self, turn: &mut Turn, context: Context) {
        for flight in self.withdraw_all(turn) {
            let refusal =
                Refusal::new("config-changed", "the config changed while it waited", "Try again.");
            self.exits(turn).refuse(flight, refusal);
        }
        self.own_listings.drop_unwanted(&mut self.pending);
        self.pending.replace_chain(&context.shared().chain());
        self.lists.reset();
        (self.catalog, self.reviews) = (catalog_for(&context), Reviews::default());
        self.context = Arc::new(context);
    }

    pub fn take_released(&mut self) -> Vec<Token> {
        self.pending.take_released()
    }
}

/// A monitor sends nothing of its own, so it cannot list.
fn catalog_for(context: &Context) -> Catalog {
    if context.is_monitoring() { Catalog::passive() } else { Catalog::default() }
}

/// Gives an answer its request's id, if it came with `"7"` for `7` or the reverse.
fn respell_id(
    InFlight { message, exchange, .. }: &mut InFlight,
    id: Option<Id>,
) -> Result<(), &'static str> {
    let mut edits = Edits::default();
    if let Some(wanted) =
        exchange.header.id.as_ref().filter(|wanted| Some(&wanted.id) != id.as_ref())
    {
        edits.set(message.root(), &[("id", &wanted.raw)]);
    }
    message.edit(edits)
}
