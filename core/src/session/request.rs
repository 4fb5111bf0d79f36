//! The way of a request or notification: admission, hooks, approval of what they left, restoring
//! placeholders, the audit record, and out.

use std::time::Duration;

use super::admission::Admission;
use super::approval::Pending;
use super::catalog::Tool;
use super::dues::Stop;
use super::ledger::{Passage, Wait};
use super::message::Id;
use super::needs::{Cause, Need};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::Decision;
use crate::config::{LogLevel, Stage, Target};
use crate::json::{Edits, Object};
use crate::mask::{Coverage, Declared, Document, Misplaced, Targets, WriteBack};
use crate::pins::Standing;

/// The next hook of a request that has passed them all.
const PAST_HOOKS: usize = usize::MAX;

struct Weighed {
    /// They restore placeholders.
    edits: Edits,
    /// The reasons to ask a person first.
    needs: Vec<Need>,
    /// Whether the arguments were scanned, and hold nothing to mask.
    is_clean: bool,
}

impl Session {
    pub(super) fn request(&mut self, turn: &mut Turn, mut passage: Passage) {
        if let Err(refusal) = self.check_envelope(&passage) {
            return self.refuse(turn, passage, refusal);
        }
        if self.ledger.is_holding_handshake()
            && passage.exchange.from == Side::Client
            && passage.exchange.id.is_some()
        {
            self.hold(turn, passage, Wait::Handshake, Duration::MAX);
            return;
        }
        if passage.exchange.method == "notifications/cancelled" && self.cancel(turn, &passage) {
            return turn.decide(Verdict::Dropped);
        }
        self.tasks.attach(&mut passage);
        if passage.exchange.from == Side::Client {
            return match self.take_round(turn, &mut passage) {
                Ok(()) => self.admit(turn, passage, Admission { next_hook: 0, is_listed: false }),
                Err(refusal) => self.refuse(turn, passage, refusal),
            };
        }
        if passage.exchange.method == "notifications/tools/list_changed" {
            self.catalog.go_stale();
        }
        match self.inspect_inbound(&mut passage, None) {
            Ok(()) => self.run_hooks(turn, passage, 0),
            Err(refusal) => self.refuse(turn, passage, refusal),
        }
    }

    /// Lets the requests go on that waited for the end of the handshake to pass its hooks.
    pub(super) fn follow_handshake(&mut self, turn: &mut Turn) {
        if self.ledger.is_holding_handshake() {
            return;
        }
        for ticket in self.ledger.tickets(|wait| matches!(wait, Wait::Handshake)) {
            if let Some(held) = self.ledger.release(ticket) {
                self.request(turn, held.passage);
            }
        }
    }

    fn check_envelope(&self, Passage { exchange, .. }: &Passage) -> Result<(), Refusal> {
        let limits = &self.context.shared.config.limits;
        match &exchange.id {
            _ if self.is_closed => Err(Refusal::closed()),
            // Some servers would carry it out all the same, and nobody would see the result.
            None if exchange.target().is_some() => Err(Refusal::malformed("it has no id")),
            Some((id, _)) if self.ledger.is_in_use(exchange.from, id) => {
                Err(Refusal::malformed("another open request has its id"))
            }
            Some(_) if !self.ledger.has_room(exchange.from, 0, limits) => Err(Refusal::crowded()),
            _ => Ok(()),
        }
    }

    /// Returns whether the request was still with us, so that the other side need not hear of it.
    fn cancel(&mut self, turn: &mut Turn, Passage { message, exchange }: &Passage) -> bool {
        let Some(id) = message.field("requestId").and_then(Id::of) else { return false };
        let ticket = self.ledger.ticket_of(exchange.from, &id);
        let Some(held) = ticket.and_then(|ticket| self.withdraw(turn, ticket)) else {
            // A server ends a subscription by cancelling the client's request.
            let ends_subscription = exchange.from == Side::Server
                && !self.ledger.is_in_use(Side::Server, &id)
                && self.ledger.is_subscription(&id);
            self.ledger.cancel(if ends_subscription { Side::Client } else { exchange.from }, id);
            return false;
        };
        if held.passage.exchange.target().is_some() {
            let outcome = |record: Object| record.text("outcome", "cancelled");
            let _ = self.context.record_about(turn.now, "result", &held.passage.exchange, outcome);
        }
        self.abandon_listing();
        true
    }

    /// Sends a request or notification that has passed every hook, unless it needs a person.
    pub(super) fn dispatch(&mut self, turn: &mut Turn, mut passage: Passage) {
        if passage.exchange.target().is_none() {
            return self.send_request(turn, passage, Edits::default());
        }
        let is_plain = passage.exchange.round.is_none();
        let weighed = match self.weigh(&mut passage, false) {
            Ok(weighed) => weighed,
            Err(refusal) => return self.refuse(turn, passage, refusal),
        };
        passage.exchange.dues.heeds = self.mark_to_heed(&passage.exchange);
        match weighed {
            Weighed { edits, needs, is_clean } if is_plain && needs.is_empty() => {
                passage.exchange.is_just_found_clean = is_clean;
                self.send_request(turn, passage, edits)
            }
            _ => match self.pay(turn, &mut passage.exchange) {
                Ok(()) => self.dispatch_paid(turn, passage, false),
                Err(stop) => self.divert(turn, passage, stop, PAST_HOOKS),
            },
        }
    }

    /// Goes on with a request that has paid its dues, and for which a person may be needed.
    pub(super) fn dispatch_paid(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        is_cautioned: bool,
    ) {
        let Weighed { edits, needs, .. } = match self.weigh(&mut passage, is_cautioned) {
            Ok(weighed) => weighed,
            Err(refusal) => return self.refuse(turn, passage, refusal),
        };
        if let Some(round) = passage.exchange.round.take() {
            return self.finish_round(turn, passage, needs, round);
        }
        if needs.is_empty() {
            return self.send_request(turn, passage, edits);
        }
        match self.carried_approval(turn, &passage, &needs) {
            Ok(Some(digest)) => {
                let pending =
                    Pending { id: String::new(), digest, asked_at: 0, needs, elicitation: None };
                self.approved(turn, passage, pending, Decision::Once, "earlier round");
            }
            Ok(None) => self.seek_approval(turn, passage, needs),
            Err(refusal) => self.refuse(turn, passage, refusal),
        }
    }

    fn weigh(&self, passage: &mut Passage, is_cautioned: bool) -> Result<Weighed, Refusal> {
        let standing = passage.exchange.origin.tool.as_ref().map(|tool| tool.standing);
        // A monitor does not list for itself, so what it has not seen may well exist.
        let standing = standing
            .filter(|standing| !(*standing == Standing::Unlisted && self.context.is_monitoring()));
        standing
            .and_then(|standing| Refusal::untrusted(standing, &self.context))
            .map_or(Ok(()), Err)?;
        let (mut needs, is_clean) = self.needs(passage, is_cautioned);
        let is_local =
            passage.exchange.origin.tool.as_ref().is_some_and(|tool| tool.local.is_some());
        let edits = match self.restore(passage, false) {
            Ok(edits) => edits,
            Err(misplaced)
                if misplaced.is_known && !is_local && self.restore(passage, true).is_ok() =>
            {
                let reason = format!("{}. {}", misplaced.problem, misplaced.advice());
                needs.insert(
                    0,
                    Need { cause: Cause::Placeholder, rule: "placeholder".into(), reason },
                );
                Edits::default()
            }
            Err(misplaced) => return Err(Refusal::misplaced(&misplaced)),
        };
        Ok(Weighed { edits, needs, is_clean })
    }

    pub(super) fn dispatch_approved(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        restores_anywhere: bool,
    ) {
        match self.restore(&mut passage, restores_anywhere) {
            Ok(edits) => self.send_request(turn, passage, edits),
            Err(misplaced) => self.refuse(turn, passage, Refusal::misplaced(&misplaced)),
        }
    }

    /// The edits that put masked values back. Notes the request's documents for its result.
    fn restore(
        &self,
        Passage { message, exchange }: &mut Passage,
        is_approved: bool,
    ) -> Result<Edits, Misplaced> {
        let origin = &mut exchange.origin;
        let (Some(tool), Some(arguments)) = (origin.tool.as_deref(), message.field("arguments"))
        else {
            let uri = message.field("uri").and_then(|uri| uri.as_str());
            origin.documents = uri.and_then(Document::of_uri).into_iter().collect();
            return Ok(Edits::default());
        };
        let Tool { name, declared, local, .. } = tool;
        // A local tool is the host's code, which like a hook never gets a masked value.
        let nothing = local.map(|_| Declared::default());
        let targets = Targets::new(nothing.as_ref().unwrap_or(declared), arguments);
        let mut writing = WriteBack::new(is_approved);
        if self.context.shared.config.redaction.enabled {
            self.context.masker(Some(name)).restore(arguments, &targets, &mut writing).map_err(
                |mut misplaced| {
                    misplaced.read = misplaced.read.map(|name| self.context.shown(&name, 300));
                    misplaced
                },
            )?;
        }
        (origin.documents, origin.restored) = (targets.documents, writing.restored);
        Ok(writing.edits)
    }

    fn send_request(&mut self, turn: &mut Turn, mut passage: Passage, mut edits: Edits) {
        self.redact_arguments(&mut passage, &mut edits);
        passage.pass_trace_on(&mut edits);
        let Passage { message, exchange } = &mut passage;
        if message.kind() == Stage::Request {
            self.keep_params_for_hooks(message, exchange);
        }
        self.mark_injection(exchange, message.kind());
        if let Err(stop) = self.record_request(turn, &mut passage, edits) {
            if passage.exchange.target().is_some() {
                // They are of arguments that have not left, and are found again if they do.
                passage.exchange.findings.clear();
            }
            return self.divert(turn, passage, stop, PAST_HOOKS);
        }
        let tool = passage.exchange.origin.tool.as_ref().filter(|_| passage.exchange.is_call());
        if let Some(index) = tool.and_then(|tool| tool.local) {
            return self.ask_local_tool(turn, passage, index);
        }
        passage.exchange.watch_leave();
        turn.forward(passage.exchange.from.other(), passage.message);
        self.ledger.open(passage.exchange);
    }

    fn redact_arguments(&self, Passage { message, exchange }: &mut Passage, edits: &mut Edits) {
        if self.context.shared.config.redaction.redact_arguments
            && exchange.target().is_some()
            && let Some(arguments) = message.field("arguments")
        {
            let mut findings = Vec::new();
            self.context.masker(exchange.tool_name()).hide(
                arguments,
                Coverage::All,
                edits,
                |finding, _, _| {
                    findings.extend((findings.len() < 256).then(|| finding.clone()));
                },
            );
            exchange.findings = findings;
        }
    }

    /// Pays its dues, records the request as the model wrote it, and then makes `edits`.
    pub(super) fn record_request(
        &self,
        turn: &mut Turn,
        passage: &mut Passage,
        edits: Edits,
    ) -> Result<(), Stop> {
        let is_clean = std::mem::take(&mut passage.exchange.is_just_found_clean);
        let (context, target) = (&self.context, passage.exchange.target());
        let Passage { exchange, .. } = &*passage;
        let is_of_note =
            target.is_some() || !exchange.findings.is_empty() || !exchange.fields.is_empty();
        if is_of_note && context.is_recorded(turn, exchange.from) {
            let summary = context.summarise(passage, is_clean);
            let recorded = context.record_paying(
                turn.now,
                if target.is_some() { "call" } else { "message" },
                exchange,
                |record| {
                    let restored = Some(exchange.origin.restored.len()).filter(|count| *count > 0);
                    let record = restored
                        .into_iter()
                        .fold(record, |record, count| record.number("restored", count));
                    summary.write(
                        record.maybe_raw(
                            "approved",
                            exchange.approval.as_ref().map(|(_, how)| &**how),
                        ),
                    )
                },
            );
            let id = passage.exchange.settle(recorded)?;
            let exchange = &passage.exchange;
            context.log(turn, LogLevel::Debug, "call", Some(id), || {
                let name = if target == Some(Target::Resource) { "" } else { passage.name() };
                context.shown(&format!("{} {name}", exchange.method), 256)
            });
            let exchange = &mut passage.exchange;
            exchange.fields.clear();
            exchange.origin.record = exchange.origin.record.or(target.map(|_| id));
            context.announce_findings(turn, exchange, Some(id));
        } else {
            self.pay(turn, &mut passage.exchange)?;
            turn.step.findings.append(&mut passage.exchange.findings);
        }
        passage.message.edit(edits).map_err(|why| Stop::Refused(Refusal::malformed(why)))
    }
}
