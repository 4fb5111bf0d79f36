//! The stages that ask for a person because of what a call could do: reach the guard itself, act on
//! an injection, or carry a credential outside.

use std::time::{Duration, SystemTime};

use super::call::Call;
use super::context::Context;
use super::origins;
use super::payload::Payload;
use super::reason::{Cause, MOST_SHOWN, Reason, Reasons, Settles};
use super::refusal::Refusal;
use crate::config::Stage;
use crate::policy::answers::{self, Flagged};
use crate::policy::flow::{self, Contents};
use crate::printable::head;
use crate::{Error, Level};

/// How many passages of one message are noted apart.
const MOST_NOTED: usize = 16;

pub(super) fn own_state(context: &Context, call: &Call, payload: &dyn Payload) -> Option<Reason> {
    let how =
        context.shared().own_state.reached_by(call.name(payload), call.arguments(payload)?)?;
    Some(Reason::new(Cause::OwnState, "own-state", how))
}

/// Notes the passages of level `block` that are about to reach the model, and sets the client's mark.
pub(super) fn note_injection(
    context: &Context,
    now: SystemTime,
    call: &mut Call,
    payload: &dyn Payload,
) -> Result<(), Refusal> {
    let mut passages = std::mem::take(&mut call.notes.passages);
    passages.retain(|passage| passage.level == Level::Block);
    // Clients show notifications to the person, if to anyone, and not to the model.
    if passages.is_empty() || payload.kind() == Stage::Notification {
        return Ok(());
    }
    let (answers, source) =
        (context.answers(now).map_err(Refusal::state)?, origins::source(context, call));
    // Of very many passages, several are noted as one.
    for group in passages.chunks(passages.len().div_ceil(MOST_NOTED)) {
        let digest = answers::digest(group.iter().flat_map(|it| it.text.split_whitespace()));
        let text = context.shown(head(&group[0].text, 4096), 400);
        call.counters.append([answers.line_for(digest, source.clone(), text)]);
    }
    call.counters.set_mark(context.injection_mark(), flow::CAUTION);
    Ok(())
}

pub(super) fn after_injection(
    context: &Context,
    now: SystemTime,
    call: &mut Call,
) -> Result<Option<Reason>, Refusal> {
    const WHY: &str = "the model has read a likely prompt injection in the last ten minutes, and \
        this tool can change things or send data out. One approval covers all later calls, unless \
        the model reads another injection";
    let tool = call.tool().filter(|tool| !tool.is_exempt_from_flow);
    let applies = context.config().flow.after_injection
        && tool.is_some_and(|tool| tool.reaches_outside() || tool.may_write());
    if !applies || !call.counters.is_marked(context.injection_mark()) {
        return Ok(None);
    }
    let mut reason = Reason::new(Cause::Injection, "flow.afterInjection", WHY);
    let open = context.answers(now).and_then(|answers| answers.open_passages());
    let Some(open) = open.map_err(Refusal::state)? else { return Ok(Some(reason)) };
    for Flagged { source, text, .. } in open.iter().take(MOST_SHOWN) {
        reason.evidence.push(format!("The text was in {source}: \"{text}\""));
    }
    if open.len() > MOST_SHOWN {
        reason.evidence.push(format!("{} more passages were flagged", open.len() - MOST_SHOWN));
    }
    reason.settles =
        open.into_iter().map(|it| Settles { digest: it.digest, since: it.read_at }).collect();
    Ok((!reason.settles.is_empty()).then_some(reason))
}

/// After a yes: remembers the passages and destinations that the person was asked about at
/// `asked_at`. What the model has read since then, they have not seen.
pub(super) fn settle(
    context: &Context,
    now: SystemTime,
    reasons: &Reasons,
    asked_at: i64,
) -> Result<(), Error> {
    let seen = reasons.iter().flat_map(|reason| &reason.settles).filter(|it| it.since <= asked_at);
    let digests: Vec<_> = seen.map(|settles| &*settles.digest).collect();
    if !digests.is_empty() {
        context.answers(now)?.allow(&digests)?;
    }
    // A mark whose passages are known stays, since other clients of the principal share it.
    if reasons.iter().any(|it| it.cause == Cause::Injection && it.settles.is_empty()) {
        let asked = SystemTime::UNIX_EPOCH + Duration::from_millis(asked_at as u64 + 1);
        context.shared().store.unmark(context.injection_mark(), asked + flow::CAUTION)?;
    }
    Ok(())
}

/// Sets `is_clean` if it has scanned the arguments and found nothing to mask.
pub(super) fn credentials_out(
    context: &Context,
    call: &Call,
    payload: &dyn Payload,
    is_clean: &mut bool,
) -> Option<Reason> {
    let config = context.config();
    let tool = call.tool().filter(|tool| !tool.is_exempt_from_flow && tool.reaches_outside())?;
    if !config.flow.credentials_out || config.redaction.redact_arguments {
        return None;
    }
    let contents =
        flow::contents_of(config, context.masker(Some(&tool.name)), call.arguments(payload)?);
    *is_clean = matches!(contents, Contents::Clean);
    let Contents::Credential { rule, argument } = contents else { return None };
    let why =
        format!("its arguments contain a credential ({rule}), and this tool can send data out");
    let mut reason = Reason::new(Cause::Credential, "flow.credentialsOut", why);
    reason.evidence.push(format!("It is in the argument `{}`", context.shown(&argument, 64)));
    Some(reason)
}
