//! Takes up a held message again, once the listing, hook, person or write that it waits for has
//! answered, or its time has run out.

use std::time::SystemTime;

use super::Router;
use crate::approval::Decision;
use crate::definition::DefinitionKind;
use crate::json::Value;
use crate::pipeline::approval::Choice;
use crate::pipeline::hooks::{self, HookEffect};
use crate::pipeline::{PendingApproval, PendingHook, Refusal, record};
use crate::session::exchange::{Exchange, InFlight, Purpose};
use crate::session::exits::Exits;
use crate::session::lists;
use crate::session::own_listings::{self, ListingFor};
use crate::session::pending::{Held, Wait};
use crate::session::turn::Turn;
use crate::step::{Answer, Reply, Ticket, Verdict};
use crate::wire::{self, Message, MessageKind, Side};

impl Router {
    // Our own listings

    pub(super) fn list_first(&mut self, turn: &mut Turn, flight: InFlight, kind: DefinitionKind) {
        let request = ListingFor::call(
            &flight.message,
            &flight.exchange.call,
            self.capabilities(&flight.message),
        );
        let mut exits = Exits { context: &self.context, pending: &mut self.pending, turn };
        if exits.hold(flight, Wait::Listing(kind), own_listings::TIMEOUT).is_some() {
            self.own_listings.start(&mut exits, &mut self.catalog, kind, request);
        }
    }

    pub(super) fn own_page(&mut self, turn: &mut Turn, mut page: InFlight) {
        turn.decide(Verdict::Dropped);
        let Some(kind) = page.exchange.header.lists else { return };
        if page.message.is_method_not_found() {
            self.own_listings.end(kind);
        } else if page.message.kind() == MessageKind::Error {
            return self.pass_on_error(turn, kind, &page.message);
        } else if let Err(refusal) = self.check_list(turn, &mut page) {
            return self.fail_listing(turn, kind, refusal.of_listing());
        } else {
            let mut exits = Exits { context: &self.context, pending: &mut self.pending, turn };
            if !self.own_listings.follow(&mut exits, &mut self.catalog, kind, &page.message) {
                return;
            }
        }
        for mut flight in self.take_waiting(kind) {
            flight.exchange.call.progress.set_just_listed();
            self.run_unless(turn, flight, Ok(()));
        }
    }

    fn take_waiting(&mut self, kind: DefinitionKind) -> Vec<InFlight<'static>> {
        let tickets = own_listings::waiting_for(&self.pending, kind).into_iter();
        tickets.filter_map(|ticket| Some(self.pending.release(ticket)?.flight)).collect()
    }

    pub(super) fn fail_listing(&mut self, turn: &mut Turn, kind: DefinitionKind, why: Refusal) {
        self.own_listings.end(kind);
        for flight in self.take_waiting(kind) {
            self.exits(turn).refuse(flight, why.clone());
        }
    }

    /// The server's error, such as an unsupported revision or a missing login, is what the calls
    /// would have got, and clients act on it.
    fn pass_on_error(&mut self, turn: &mut Turn, kind: DefinitionKind, error: &Message) {
        self.own_listings.end(kind);
        for mut flight in self.take_waiting(kind) {
            let refusal =
                Refusal::listing_failed("the server's list was an error, which was passed on");
            let (call, payload) = flight.split();
            record::refusal(&self.context, turn.now(), call, Some(&payload), &refusal);
            let reply = wire::envelope(flight.exchange.header.raw_id());
            let reply = reply.maybe_raw("error", error.body().map(Value::raw));
            self.answer_for_server(turn, flight, Message::made(reply.finish()));
        }
    }

    /// Goes on with an answer that takes the way of one from the server.
    fn answer_for_server(
        &mut self,
        turn: &mut Turn,
        mut request: InFlight,
        answer: Result<Message<'static>, &str>,
    ) {
        match answer {
            Ok(answer) => {
                request.exchange.call.expect_answer();
                self.answer(turn, request.answered_with(answer));
            }
            Err(why) => self.exits(turn).refuse(request, Refusal::malformed(why).of_answer()),
        }
    }

    // Answers that held messages wait for

    pub fn resume(&mut self, turn: &mut Turn, ticket: Ticket, answer: Answer) {
        if self.pending.held(ticket).is_some_and(|held| held.wait.is_for_host())
            && let Some(held) = self.pending.release(ticket)
        {
            let is_in_time = turn.now() < held.deadline;
            self.go_on(turn, held, is_in_time.then_some(answer));
        }
    }

    pub fn resume_errand(&mut self, turn: &mut Turn, ticket: Ticket) {
        turn.is_errand = true;
        if self.pending.held(ticket).is_some_and(|held| matches!(held.wait, Wait::Store))
            && let Some(held) = self.pending.release(ticket)
        {
            self.go_on(turn, held, None);
        }
    }

    /// `answer` is absent when the wait has run out.
    fn go_on(
        &mut self,
        turn: &mut Turn,
        Held { mut flight, wait, .. }: Held,
        answer: Option<Answer>,
    ) {
        let late = || Reply::Fail("it did not answer in time".into()).into();
        let ends_handshake = matches!(flight.exchange.purpose, Purpose::EndsHandshake);
        match wait {
            Wait::Hook(pending) => {
                self.hook_answered(turn, flight, pending, answer.unwrap_or_else(late))
            }
            Wait::LocalTool => {
                let Exchange { header, call, .. } = &mut *flight.exchange;
                let result =
                    hooks::local_tool_result(&self.context, call, answer.unwrap_or_else(late));
                let answer = result.and_then(|result| header.answer(result.root()));
                self.answer_for_server(turn, flight, answer);
            }
            Wait::Approval { pending, .. } => {
                let choice = Choice::of_host(&self.context, &mut turn.report, answer);
                self.person_answered(turn, flight, pending, choice);
            }
            Wait::Listing(kind) => {
                self.own_listings.drop_unwanted(&mut self.pending);
                let mut exits = Exits { context: &self.context, pending: &mut self.pending, turn };
                self.own_listings.repeat_if_lost(&mut exits, &mut self.catalog, kind);
                let why = format!("the server did not list its {} in time", kind.member());
                exits.refuse(flight, Refusal::listing_failed(&why));
            }
            Wait::Store => self.run_unless(turn, flight, Ok(())),
            Wait::Handshake => {
                self.exits(turn)
                    .refuse(flight, Refusal::listing_failed("a hook held up the handshake"));
            }
        }
        if ends_handshake && !self.pending.holds_handshake() {
            for ticket in self.pending.tickets(|wait| matches!(wait, Wait::Handshake)) {
                if let Some(held) = self.pending.release(ticket) {
                    self.request(turn, held.flight);
                }
            }
        }
    }

    fn hook_answered(
        &mut self,
        turn: &mut Turn,
        mut flight: InFlight<'static>,
        pending: PendingHook,
        answer: Answer,
    ) {
        let (call, mut payload) = flight.split();
        match hooks::take_answer(
            &self.context,
            &mut turn.report,
            call,
            &mut payload,
            pending,
            answer,
        ) {
            Ok(HookEffect::None) => return self.run_unless(turn, flight, Ok(())),
            Ok(HookEffect::Changed) => {}
            Ok(HookEffect::Answered(result)) => {
                match flight.exchange.header.answer(result.root()) {
                    Ok(answer) => flight = flight.answered_with(answer),
                    Err(why) => return self.exits(turn).refuse(flight, Refusal::malformed(why)),
                }
            }
            Err(refusal) => return self.exits(turn).refuse(flight, refusal),
        }
        let hidden = lists::hide_again(&self.context, &mut self.catalog, &mut flight);
        self.run_unless(turn, flight, hidden);
    }

    pub(super) fn form_answered(
        &mut self,
        turn: &mut Turn,
        ticket: Ticket,
        decision: Option<Decision>,
    ) {
        match self.pending.release(ticket) {
            Some(Held { flight, wait: Wait::Approval { pending, .. }, .. }) => {
                self.person_answered(turn, flight, pending, Choice::of_client(decision));
            }
            _ => turn.decide(Verdict::Dropped),
        }
    }

    fn person_answered(
        &mut self,
        turn: &mut Turn,
        mut flight: InFlight,
        pending: PendingApproval,
        choice: Choice,
    ) {
        let decided = self.approving(turn, &mut flight, |it| it.take_answer(pending, choice));
        self.run_unless(turn, flight, decided);
    }

    // Time

    pub fn deadline(&self) -> Option<SystemTime> {
        let held = self.pending.first_deadline().map(|(deadline, _)| deadline);
        held.into_iter().chain(self.reviews.next_poll()).chain(self.approver.next_poll()).min()
    }

    pub fn awaits_person(&self) -> bool {
        self.approver.next_poll().is_some()
    }

    pub fn expire(&mut self, turn: &mut Turn) {
        let now = turn.now();
        while let Some((_, ticket)) = self.pending.first_deadline().filter(|(due, _)| *due <= now) {
            if let Some(held) = self.exits(turn).withdraw(ticket) {
                self.go_on(turn, held, None);
            }
        }
        self.announce_reviews(turn);
        for (ticket, decision) in self.approver.poll(&self.context, &self.pending, now) {
            if let Some(Held { mut flight, wait: Wait::Approval { pending, .. }, .. }) =
                self.exits(turn).withdraw(ticket)
            {
                let choice = Choice::from(decision);
                let decided = self.approving(turn, &mut flight, |it| it.follow(pending, choice));
                self.run_unless(turn, flight, decided);
            }
        }
    }

    /// Tells the client to list again what a person has approved.
    fn announce_reviews(&mut self, turn: &mut Turn) {
        let kinds = self.reviews.poll(&self.context, turn.now());
        for target in kinds.iter().filter_map(|kind| kind.target()) {
            self.catalog.invalidate(target);
        }
        for list in wire::CHANGING {
            if kinds.iter().all(|kind| kind.changing_list() != Some(list)) {
                continue;
            }
            if self.handshake.is_some() {
                turn.send_own(Side::Client, wire::list_changed(list, None), None);
            }
            for Exchange { header, .. } in self.pending.subscriptions(list) {
                turn.send_own(
                    Side::Client,
                    wire::list_changed(list, header.raw_id()),
                    Some(header.token),
                );
            }
        }
    }
}
