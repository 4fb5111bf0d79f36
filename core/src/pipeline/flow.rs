//! The stages that ask for a person because of what a call could do: reach the guard itself, act on
//! an injection, or carry a credential outside.

use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::reason::{Cause, Reason};
use crate::policy::flow::{self, Contents};

pub(super) fn own_state(context: &Context, call: &Call, payload: &dyn Payload) -> Option<Reason> {
    let how =
        context.shared().own_state.reached_by(call.name(payload), call.arguments(payload)?)?;
    Some(Reason::new(Cause::OwnState, "own-state", how))
}

pub(super) fn after_injection(context: &Context, call: &mut Call) -> Option<Reason> {
    const WHY: &str = "a likely prompt injection reached the model in the last ten minutes, and this \
        tool may write or reach the outside; a yes also ends this caution";
    let tool = call.tool().filter(|tool| !tool.is_exempt_from_flow)?;
    let applies =
        context.config().flow.after_injection && (tool.reaches_outside() || tool.may_write());
    let is_tainted = applies && call.counters.is_marked(context.injection_mark());
    is_tainted.then(|| Reason::new(Cause::Injection, "flow.afterInjection", WHY))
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
    let Contents::Credential(rule) = contents else { return None };
    let why =
        format!("its arguments hold a credential ({rule}), and this tool may reach the outside");
    Some(Reason::new(Cause::Credential, "flow.credentialsOut", why))
}
