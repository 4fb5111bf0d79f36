//! The stage that lets a call with reasons go on only after a person's yes, and what a front end
//! needs to ask that person and take the answer.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use super::approval_state::{ApprovalRow, Grants, PendingApproval};
use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::reason::{Cause, Reason, Reasons};
use super::refusal::Refusal;
use super::report::Report;
use super::stop::{Pause, Stop};
use super::{errands, flow, record};
use crate::Error;
use crate::approval::rounds::{self, Round};
use crate::approval::{self, Decision, HeldCall, StoredAnswer, prompt};
use crate::audit::{Approved, AuditEvent, WOULD_ASK};
use crate::config::{Fallback, LogLevel};
use crate::json::{Json, Object, Type, Value};
use crate::step::{Answer, Reply};
use crate::store::hash_parts;

/// What a person is asked, once the call has its row in the store.
pub(crate) struct PersonQuestion {
    pub pending: PendingApproval,
    pub call: HeldCall,
    /// The masked arguments, as JSON.
    pub arguments: String,
    pub prompt: String,
}

impl PersonQuestion {
    /// The question of an ask, as JSON.
    pub fn for_host(&self) -> String {
        let Self { call, arguments, prompt, .. } = self;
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
}

/// A person's choice, and the way by which it came.
pub(crate) struct Choice {
    decision: Option<Decision>,
    by: Cow<'static, str>,
}

impl Choice {
    pub fn of_client(decision: Option<Decision>) -> Self {
        Self { decision, by: "client".into() }
    }

    /// What the host's approver said, if it answered in time. Its failure is logged.
    pub fn of_host(context: &Context, report: &mut Report, answer: Option<Answer>) -> Self {
        let reply = answer.map(|answer| answer.reply);
        if let Some(Reply::Fail(why)) = &reply {
            let message = || format!("the approver failed: {}", context.shown(why, 1000));
            report.log(context, LogLevel::Error, "approver_failed", None, message);
        }
        Self { decision: reply.as_ref().and_then(Decision::of), by: "host".into() }
    }

    fn implied(by: &'static str) -> Self {
        Self { decision: Some(Decision::Once), by: by.into() }
    }
}

impl From<StoredAnswer> for Choice {
    fn from(StoredAnswer { decision, by }: StoredAnswer) -> Self {
        Self { decision: Some(decision), by: by.map_or("terminal".into(), Cow::Owned) }
    }
}

/// One call and what its approval touches.
pub(crate) struct Approving<'a> {
    pub context: &'a Context,
    pub report: &'a mut Report,
    pub grants: &'a Grants,
    pub call: &'a mut Call,
    pub payload: &'a dyn Payload,
}

/// The stage.
pub(super) fn check(
    context: &Context,
    report: &mut Report,
    grants: &Grants,
    call: &mut Call,
    payload: &dyn Payload,
    mut reasons: Vec<Reason>,
) -> Result<(), Stop> {
    reasons.retain(|reason| !grants.covers(call.target(), call.name(payload), reason.cause));
    if reasons.is_empty() {
        if !call.approval.has_returned() {
            return Ok(());
        }
        // A yes to another call may have ended the reason meanwhile. This answer still decides.
        reasons.push(Reason::new(Cause::AlreadyAsked, "approval", "the user was asked about it"));
    }
    errands::leave_event_loop(report)?;
    let reasons = Reasons::new(reasons);
    let digest = digest(context, call, payload, &reasons);
    if call.approval.approved_digest() == Some(&digest) {
        return Ok(());
    }
    record::commit(context, report.now, call)?;
    let mut pending = PendingApproval { reasons, digest, row: None };
    let mut approving = Approving { context, report, grants, call, payload };
    if let Some((round, decision)) = approving.call.approval.take_returned() {
        let Round { digest, approval: id, asked_at } = round;
        if digest != pending.digest {
            let why = "it is not the call that the user was asked about";
            return Err(Refusal::new("approval", why, "Make the call again.").into());
        }
        pending.row = Some(ApprovalRow { id, asked_at });
        return Ok(approving.take_answer(pending, Choice::of_client(decision))?);
    }
    if let Some(state) = approving.call.approval.take_continues() {
        let (name, now) = ([&*pending.digest, &state], approving.report.now);
        let earlier = rounds::take(context.shared(), &context.approval_share(), &name, now);
        if earlier.map_err(Refusal::state)?.is_some() {
            return Ok(approving.follow(pending, Choice::implied("earlier round"))?);
        }
    }
    Err(Stop::Pause(Pause::Approval(Box::new(pending))))
}

impl Approving<'_> {
    /// The question for a person; or nothing if the call has its yes already, and can run again.
    /// `can_ask` says whether the front end has any way to put a question.
    pub fn prepare(
        &mut self,
        mut pending: PendingApproval,
        can_ask: bool,
    ) -> Result<Option<PersonQuestion>, Refusal> {
        let (context, now) = (self.context, self.report.now);
        let config = context.config();
        if !can_ask
            && config.approval.fallback == Fallback::Allow
            && pending.reasons.causes().all(|cause| cause == Cause::Policy)
        {
            return self.follow(pending, Choice::implied("fallback")).map(|()| None);
        }
        let Some((mut held, arguments, brief)) = self.describe(&pending) else {
            let outcome = "it has too many arguments for a person to check";
            return Err(Refusal::unapproved(config, &pending.reasons, outcome, None));
        };
        let decision = approval::seek(context.shared(), &mut held, now).map_err(Refusal::state)?;
        pending.row = Some(ApprovalRow { id: held.id.clone(), asked_at: held.asked_at });
        if let Some(decision) = decision {
            return self.follow(pending, decision.into()).map(|()| None);
        }
        // A gateway's config and state are its operator's, and no user's to give away.
        let is_for_operator =
            pending.reasons.has(Cause::OwnState) && config.refusals.is_for_remote_users;
        // A misplaced placeholder is nearly always the model's slip, which it can mend by itself.
        let is_slip = pending.reasons.has(Cause::Placeholder);
        if !can_ask || held.needs_other_approver || is_for_operator || is_slip {
            return Err(needs_terminal(context, &pending));
        }
        let HeldCall { id, rule, reason, name, .. } = &held;
        let event = AuditEvent::ApprovalRequested { approval: id, rule, reason };
        let event = record::write(context, now, self.call, event).map_err(Refusal::state)?;
        let command = config.command(&format!("approve {id}"));
        let logged = self.report.log_call(
            context,
            self.call,
            LogLevel::Info,
            "approval_requested",
            Some(event),
            || format!("`{name}` awaits approval; answer in the client, or run `{command}`"),
        );
        if let Some(event) = logged {
            event.rule = Some(held.rule.clone());
        }
        let prompt = held.prompt(&brief, config.refusals.names_commands().then_some(&command));
        Ok(Some(PersonQuestion { pending, call: held, arguments, prompt }))
    }

    /// The call as a person sees it, its masked arguments as JSON, and as shortened for a client.
    fn describe(&self, pending: &PendingApproval) -> Option<(HeldCall, String, String)> {
        let Self { context, call, payload, .. } = self;
        let masked = call.arguments(*payload).map(|all| context.masker(call.tool_name()).json(all));
        let masked = Json::parse(masked.unwrap_or("{}".into())).ok()?;
        let reasons = &pending.reasons;
        let held = HeldCall {
            id: String::new(),
            server: context.server().into(),
            principal: context.shown(context.principal(), 256),
            name: context.shown(call.name(*payload), 256),
            rule: reasons.rules(),
            reason: context.shown(&reasons.text(), 2000) + &reasons.evidence(),
            arguments: prompt::arguments(masked.root(), prompt::IN_TERMINAL)?,
            can_remember: reasons.causes().any(Cause::can_be_remembered)
                && reasons.causes().all(|it| it.can_be_remembered() || it == Cause::Injection),
            asked_at: 0,
            expires_at: 0,
            needs_other_approver: reasons.has(Cause::OtherApprover),
            row: approval::row_key(&context.approval_share(), &pending.digest),
        };
        let brief = prompt::arguments(masked.root(), prompt::IN_CLIENT)?;
        Some((held, masked.into_text(), brief))
    }

    /// Takes what the host or the client said. A terminal's answer counts first, except over a no.
    pub fn take_answer(&mut self, pending: PendingApproval, said: Choice) -> Result<(), Refusal> {
        let is_yes = said.decision.is_some_and(|decision| decision != Decision::No);
        let in_terminal = terminal_answer(self.context, &pending, is_yes, self.report.now);
        match in_terminal.map_err(Refusal::state)? {
            Some(decision) if said.decision != Some(Decision::No) => {
                self.follow(pending, decision.into())
            }
            _ => self.follow(pending, said),
        }
    }

    /// Acts on the choice that counts. After a yes the call runs again.
    pub fn follow(&mut self, pending: PendingApproval, choice: Choice) -> Result<(), Refusal> {
        let (config, reasons, id) = (self.context.config(), &pending.reasons, pending.id());
        let yes = match choice.decision {
            None => {
                let outcome = "it needs approval, and nobody approved it";
                return Err(Refusal::unapproved(config, reasons, outcome, id));
            }
            Some(Decision::No) => {
                return Err(Refusal::declined(config, reasons, id.unwrap_or_default()));
            }
            Some(yes) => yes,
        };
        if yes == Decision::Connection && !reasons.has(Cause::OwnState) {
            for cause in reasons.causes().filter(|cause| cause.can_be_remembered()) {
                self.grants.add(self.call.target(), self.call.name(self.payload), cause);
            }
        }
        if let Some(row) = &pending.row {
            // If this fails, the person is only asked again.
            let _ = flow::settle(self.context, self.report.now, reasons, row.asked_at);
        }
        let (id, rule) = (id.map(str::to_owned), reasons.rules());
        let how = Approved { id, by: choice.by, scope: yes.as_str(), rule };
        self.call.approval.give(pending.digest, how);
        Ok(())
    }
}

/// Takes a terminal's answer to a waiting call. With `stops_waiting`, the person has said yes
/// elsewhere, and a terminal can no longer answer.
pub(crate) fn terminal_answer(
    context: &Context,
    pending: &PendingApproval,
    stops_waiting: bool,
    now: SystemTime,
) -> Result<Option<StoredAnswer>, Error> {
    let row = approval::row_key(&context.approval_share(), &pending.digest);
    let id = pending.id().unwrap_or_default();
    approval::take_decision(context.shared(), &row, id, stops_waiting, now)
}

/// How long a person has to answer.
pub(crate) fn timeout(context: &Context) -> Duration {
    Duration::from_millis(context.config().approval.timeout_ms.into())
}

/// The refusal of a call that only a terminal can approve.
pub(crate) fn needs_terminal(context: &Context, pending: &PendingApproval) -> Refusal {
    Refusal::unapproved(context.config(), &pending.reasons, "it needs approval", pending.id())
}

/// What a monitor records, since it asks nobody.
pub(crate) fn would_ask(context: &Context, pending: &PendingApproval) -> Refusal {
    Refusal::unapproved(context.config(), &pending.reasons, WOULD_ASK, None)
}

/// What a yes is bound to.
fn digest(context: &Context, call: &Call, payload: &dyn Payload, reasons: &Reasons) -> String {
    let arguments = call.arguments(payload);
    // The canonical form rounds long numbers, so those count as they are written too.
    let values = arguments.into_iter().flat_map(Value::descendants);
    let numbers = values.filter(|value| value.kind() == Type::Number).map(Value::raw);
    let long_numbers: Vec<_> = numbers.filter(|digits| digits.len() > 15).collect();
    // With either of these the same arguments do something else, as when a path has become a
    // link, so a yes that was given without them does not count.
    let with = |cause, word| if reasons.has(cause) { word } else { "" };
    let canonical = arguments.map(Value::canonical).unwrap_or_default();
    let parts: [&str; 7] = [
        context.principal(),
        context.pin_name(),
        call.method(),
        call.name(payload),
        &canonical,
        with(Cause::Placeholder, "restores"),
        with(Cause::OwnState, "own-state"),
    ];
    // The caller's own yes, from before the rule asked for another's, does not count either.
    let approver = reasons.has(Cause::OtherApprover).then_some("other-approver");
    let parts = parts.into_iter().chain(approver).chain(long_numbers).chain(context.client());
    hex::encode(hash_parts(parts))
}
