//! Asks a person about a request: through the host, through the client in either era, and always
//! through a terminal. Other messages go on meanwhile.

use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::ledger::{Exchange, Passage, Wait};
use super::message::Id;
use super::needs::{Cause, Need};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Ask, Responder, Session, Side, Verdict};
use crate::Error;
use crate::approval::{Decision, HeldCall, WOULD_ASK, prompt};
use crate::config::{Fallback, LogLevel};
use crate::json::{Json, Object, Value};
use crate::policy::flow;
use crate::wire::envelope;

/// How often a session with held calls looks whether a terminal has answered.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const MOST_GRANTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Approvals {
    host_approves: bool,
    /// Whether the client declared forms in its handshake.
    pub client_shows_forms: bool,
    /// Methods and names that a person has allowed until the connection ends, and in spite of what.
    granted: HashSet<(String, String, Cause)>,
    changes_seen: u64,
    pub next_look: Option<SystemTime>,
}

impl Approvals {
    pub fn new(host_approves: bool) -> Self {
        Self { host_approves, ..Self::default() }
    }

    pub fn is_granted(&self, passage: &Passage, cause: Cause) -> bool {
        self.granted.contains(&(passage.exchange.method.clone(), passage.name().into(), cause))
    }
}

/// A request that a person is being asked about.
pub(super) struct Pending {
    pub id: String,
    pub digest: String,
    pub asked_at: i64,
    pub needs: Vec<Need>,
    /// Our request to the client, if that is how we asked.
    pub elicitation: Option<(Id, String)>,
}

impl Session {
    pub(super) fn seek_approval(&mut self, turn: &mut Turn, passage: Passage, needs: Vec<Need>) {
        let shared = self.context.shared.clone();
        if self.context.is_monitoring() {
            let refusal = Refusal::unapproved(&needs, WOULD_ASK, None);
            return self.refuse(turn, passage, refusal);
        }
        let shows_forms = match passage.exchange.is_modern {
            true => prompt::shows_forms(passage.message.modern_capabilities()),
            false => self.approvals.client_shows_forms,
        };
        let can_ask = self.approvals.host_approves || shows_forms;
        let mut pending = Pending {
            id: String::new(),
            digest: self.digest(&passage, &needs),
            asked_at: 0,
            needs,
            elicitation: None,
        };
        if !can_ask
            && shared.config.approval.fallback == Fallback::Allow
            && pending.needs.iter().all(|need| need.cause == Cause::Policy)
        {
            return self.approved(turn, passage, pending, Decision::Once, "fallback");
        }
        let Some((mut call, masked, brief)) = self.describe(&passage, &pending) else {
            let refusal = Refusal::unapproved(
                &pending.needs,
                "it has too many arguments for a person to check",
                None,
            );
            return self.refuse(turn, passage, refusal);
        };
        let changes = shared.store.changes();
        let (changes, decision) = match changes
            .and_then(|changes| Ok((changes, shared.seek_approval(&mut call, turn.now)?)))
        {
            Ok(found) => found,
            Err(error) => return self.refuse(turn, passage, Refusal::state(error)),
        };
        (pending.id, pending.asked_at) = (call.id.clone(), call.asked_at);
        if let Some(decision) = decision {
            return self.decided(turn, passage, pending, Some(decision), "terminal");
        }
        // A misplaced placeholder is nearly always the model's slip, which it can mend by itself.
        if !can_ask || pending.needs.iter().any(|need| need.cause == Cause::Placeholder) {
            let refusal = Refusal::unapproved(
                &pending.needs,
                "it needs approval",
                Some((&self.context.shared.config, &pending.id)),
            );
            return self.refuse(turn, passage, refusal);
        }
        let recorded = self.context.record_about(
            turn.now,
            "approval_requested",
            &passage.exchange,
            |record| {
                record
                    .text("approval", &call.id)
                    .text("rule", &call.rule)
                    .text("reason", &call.reason)
            },
        );
        let event = match recorded {
            Ok(event) => event,
            Err(error) => return self.refuse(turn, passage, Refusal::state(error)),
        };
        let command = shared.config.command(&format!("approve {}", call.id));
        self.context.log(turn, LogLevel::Info, "approval_requested", Some(event), || {
            format!("`{}` awaits approval; answer in the client, or run `{command}`", call.name)
        });
        let prompt = call.prompt(&brief, &command);
        if !self.approvals.host_approves && passage.exchange.is_modern {
            return self.ask_by_round(turn, passage, pending, &call.form(&prompt));
        }
        pending.elicitation = (!self.approvals.host_approves).then(|| self.own_id());
        let elicitation = pending.elicitation.clone();
        let timeout = Duration::from_millis(shared.config.approval.timeout_ms.into());
        let Some(ticket) = self.hold(turn, passage, Wait::Approval(pending), timeout) else {
            return;
        };
        if self.approvals.next_look.is_none() {
            (self.approvals.changes_seen, self.approvals.next_look) =
                (changes, Some(turn.now + LOOK_EVERY));
        }
        match elicitation {
            None => turn.step.asks.push(Ask {
                ticket,
                cause: 0,
                responder: Responder::Person,
                question: question(&call, &masked, &prompt),
            }),
            Some(id) => {
                let request = envelope(Some(&id.1)).text("method", "elicitation/create");
                turn.send(Side::Client, request.raw("params", &call.form(&prompt)).finish());
                let mut exchange =
                    self.exchange(turn, Side::Server, Some(id), "elicitation/create");
                (exchange.is_own, exchange.ticket) = (true, Some(ticket));
                self.ledger.open(exchange);
            }
        }
    }

    /// The call as a person sees it, its masked arguments as JSON, and as shortened for a client.
    fn describe(&self, passage: &Passage, pending: &Pending) -> Option<(HeldCall, String, String)> {
        let context = &self.context;
        let masked =
            passage.arguments().map(|all| context.masker(passage.exchange.tool_name()).json(all));
        let masked = Json::parse(masked.unwrap_or("{}".into())).ok()?;
        let joined = |part: fn(&Need) -> &str, between| {
            pending.needs.iter().map(part).collect::<Vec<_>>().join(between)
        };
        let call = HeldCall {
            id: String::new(),
            server: context.server.clone(),
            principal: context.shown(&context.principal, 256),
            name: context.shown(passage.name(), 256),
            rule: joined(|need| &need.rule, ", "),
            reason: context.shown(&joined(|need| &need.reason, "; and "), 2000),
            arguments: prompt::arguments(masked.root(), prompt::IN_TERMINAL)?,
            can_remember: pending
                .needs
                .iter()
                .all(|need| need.cause.can_be_remembered() || need.cause == Cause::Injection)
                && pending.needs.iter().any(|need| need.cause.can_be_remembered()),
            asked_at: 0,
            expires_at: 0,
            digest: pending.digest.clone(),
        };
        let brief = prompt::arguments(masked.root(), prompt::IN_CLIENT)?;
        Some((call, masked.into_text(), brief))
    }

    /// Takes the client's answer to our `elicitation/create`.
    pub(super) fn form_answered(
        &mut self,
        turn: &mut Turn,
        exchange: &Exchange,
        answer: Option<Value>,
    ) {
        let held = exchange.ticket.and_then(|ticket| self.ledger.release(ticket));
        match held.map(|held| (held.passage, held.wait)) {
            Some((passage, Wait::Approval(pending))) => {
                let decision = answer.and_then(prompt::decision);
                self.answered(turn, passage, pending, decision, "client");
            }
            _ => turn.decide(Verdict::Dropped),
        }
    }

    /// Goes on with what the host or the client said. A terminal's answer counts first.
    pub(super) fn answered(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        pending: Pending,
        said: Option<Decision>,
        by: &str,
    ) {
        let is_yes = said.is_some_and(|said| said != Decision::No);
        match self.take_decision(turn, &pending, is_yes) {
            Ok(None) => self.decided(turn, passage, pending, said, by),
            Ok(Some(_)) if said == Some(Decision::No) => {
                self.decided(turn, passage, pending, said, by)
            }
            Ok(decision) => self.decided(turn, passage, pending, decision, "terminal"),
            Err(error) => self.refuse(turn, passage, Refusal::state(error)),
        }
    }

    fn take_decision(
        &self,
        turn: &Turn,
        pending: &Pending,
        is_settled: bool,
    ) -> Result<Option<Decision>, Error> {
        let (context, call) = (&self.context, (&*pending.id, &*pending.digest));
        context.shared.take_decision(&context.server, call, is_settled, turn.now)
    }

    fn decided(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        pending: Pending,
        decision: Option<Decision>,
        by: &str,
    ) {
        let refusal = match decision {
            Some(Decision::No) => {
                Refusal::declined(&pending.needs, &self.context.shared.config, &pending.id)
            }
            Some(yes) => return self.approved(turn, passage, pending, yes, by),
            None => Refusal::unapproved(
                &pending.needs,
                "it needs approval, and no yes came",
                Some((&self.context.shared.config, &pending.id)),
            ),
        };
        self.refuse(turn, passage, refusal);
    }

    pub(super) fn approved(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        pending: Pending,
        yes: Decision,
        by: &str,
    ) {
        let has = |cause| pending.needs.iter().any(|need| need.cause == cause);
        if yes == Decision::Connection
            && !has(Cause::OwnState)
            && self.approvals.granted.len() < MOST_GRANTS
        {
            let lasting = pending.needs.iter().filter(|need| need.cause.can_be_remembered());
            let grant =
                |need: &Need| (passage.exchange.method.clone(), passage.name().into(), need.cause);
            self.approvals.granted.extend(lasting.map(grant));
        }
        if has(Cause::Injection) {
            // An injection that came after the person was asked is not one that they have weighed.
            let asked = SystemTime::UNIX_EPOCH + Duration::from_millis(pending.asked_at as u64 + 1);
            let _ = self.context.shared.store.unmark(self.context.mark, asked + flow::CAUTION);
        }
        let rules: Vec<_> = pending.needs.iter().map(|need| &*need.rule).collect();
        let approval =
            Object::new().maybe_text("id", Some(&*pending.id).filter(|id| !id.is_empty()));
        let approval =
            approval.text("by", by).text("scope", yes.as_str()).text("rule", &rules.join(", "));
        passage.exchange.approval = Some((pending.digest.clone(), approval.finish()));
        self.dispatch_approved(turn, passage, has(Cause::Placeholder));
    }

    /// Takes our question back from the client.
    pub(super) fn stop_asking(&mut self, turn: &mut Turn, (id, raw): (Id, String)) {
        if self.ledger.settle(Side::Server, id).is_some() {
            turn.send(Side::Client, crate::wire::cancellation(&raw));
        }
    }

    /// Goes on with the held calls that a terminal has answered.
    pub(super) fn look_for_decisions(&mut self, turn: &mut Turn) {
        if self.approvals.next_look.is_none_or(|due| due > turn.now) {
            return;
        }
        let tickets = self.ledger.tickets(|wait| matches!(wait, Wait::Approval(_)));
        self.approvals.next_look = (!tickets.is_empty()).then(|| turn.now + LOOK_EVERY);
        let Ok(changes) = self.context.shared.store.changes() else { return };
        let seen = std::mem::replace(&mut self.approvals.changes_seen, changes);
        if seen == changes {
            return;
        }
        for ticket in tickets {
            let Some(Wait::Approval(pending)) = self.ledger.wait_of(ticket) else { continue };
            let Ok(decision) = self.take_decision(turn, pending, false) else {
                self.approvals.changes_seen = seen;
                return;
            };
            if let Some(decision) = decision
                && let Some(held) = self.withdraw(turn, ticket)
                && let Wait::Approval(pending) = held.wait
            {
                self.decided(turn, held.passage, pending, Some(decision), "terminal");
            }
        }
    }
}

fn question(call: &HeldCall, arguments: &str, prompt: &str) -> String {
    Object::new()
        .text("id", &call.id)
        .text("server", &call.server)
        .text("principal", &call.principal)
        .text("tool", &call.name)
        .text("rule", &call.rule)
        .text("reason", &call.reason)
        .raw("arguments", arguments)
        .text("prompt", prompt)
        .raw("choices", &call.choices())
        .finish()
}
