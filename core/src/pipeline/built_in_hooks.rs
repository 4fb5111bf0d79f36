//! The hooks that need only config. They run at their place in the chain, without a pause.

use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::record;
use super::refusal::{HOUR, MINUTE, Refusal, period_name};
use super::report::Report;
use crate::config::{Hook, Log, LogLevel, Quota, ResultLimits, Stage};
use crate::hooks::listing::{self, REASON};
use crate::json::{Edits, Value};
use crate::mask::is_binary_field;
use crate::store::{Bucket, Key};
use crate::wire::method;

/// `index` is the hook's place in the chain.
pub(super) fn run(
    context: &Context,
    report: &mut Report,
    call: &mut Call,
    payload: &mut dyn Payload,
    (index, hook): (usize, &Hook),
) -> Result<(), Refusal> {
    let is_call = call.is_tool_call() && payload.kind() == Stage::Request;
    let is_result = payload.kind() == Stage::Result;
    if let Some(options) = &hook.log {
        log(context, report, call, payload, options);
    } else if let Some(quota) = &hook.rate_limit {
        if is_call {
            take_quota(context, call, payload, quota, (index, hook));
        }
    } else if let Some(limits) = &hook.limits {
        let has_contents = call.target().is_some()
            || matches!(call.method(), method::TASKS_GET | method::TASKS_RESULT);
        let result = payload.body().filter(|_| is_result && has_contents);
        if let Some(why) = result.and_then(|result| past_limits(limits, result)) {
            return Err(Refusal::new(hook.rule(), why, "Ask for less, such as a part or a page."));
        }
    } else if is_result && call.method() == method::TOOLS_LIST {
        let edits =
            payload.field("tools").map(|tools| listing::edit(hook, context.server(), tools));
        payload.edit(edits.unwrap_or_default()).map_err(Refusal::malformed)?;
    } else if is_call && hook.explain.is_some() {
        take_reason(call, payload, hook)?;
    }
    Ok(())
}

fn log(context: &Context, report: &mut Report, call: &Call, payload: &dyn Payload, options: &Log) {
    report.log(context, LogLevel::Info, "log", None, || {
        let mut line = format!("{} {}", payload.kind().as_str(), context.shown(call.method(), 256));
        if let Some(tool) = call.tool() {
            line.extend([" ", &tool.shown]);
        }
        if let Some(body) = payload.body().filter(|_| options.contents) {
            line.extend([" ", record::excerpt(context, call, body).text()]);
        }
        line
    });
}

fn take_quota(
    context: &Context,
    call: &mut Call,
    payload: &dyn Payload,
    quota: &Quota,
    (index, hook): (usize, &Hook),
) {
    let counted_by = quota
        .by_argument
        .as_ref()
        .and_then(|path| payload.field("arguments")?.at(&path.split('.').collect::<Vec<_>>()));
    let value = counted_by.map(Value::canonical).unwrap_or_default();
    for (limit, period) in [(quota.per_minute, MINUTE), (quota.per_hour, HOUR)] {
        let Some(limit) = limit else { continue };
        let place = index.to_string();
        let key =
            Key::of(&[hook.label(), &place, period_name(period), context.principal(), &value]);
        let bucket = Bucket { key, tokens: limit.get().into(), period };
        call.counters.take_token(bucket, hook.rule().into());
    }
}

/// Moves the model's reason from the arguments to the audit record.
fn take_reason(call: &mut Call, payload: &mut dyn Payload, hook: &Hook) -> Result<(), Refusal> {
    let reason = payload.field("arguments").and_then(|arguments| arguments.get(REASON));
    call.notes.set_field(REASON, reason);
    if call.tool().and_then(|tool| tool.definition()).is_some_and(listing::has_own_reason) {
        return Ok(());
    }
    let is_given = |reason: &Value| reason.as_str().is_some_and(|text| !text.trim().is_empty());
    let Some(reason) = reason.filter(is_given) else {
        let next = "Call again with a `reason` argument.";
        return Err(Refusal::new(hook.rule(), "it gives no reason", next));
    };
    let mut edits = Edits::default();
    edits.remove(reason);
    payload.edit(edits).map_err(Refusal::malformed)
}

fn past_limits(limits: &ResultLimits, result: Value) -> Option<String> {
    let size = result.raw().len();
    if let Some(most) = limits.max_result_bytes.filter(|most| size > *most) {
        return Some(format!("it has {size} bytes, and the limit is {most}"));
    }
    let most = limits.max_binary_bytes?;
    let binary = result.strings().filter(|(string, _)| is_binary_field(*string));
    let size: usize = binary.map(|(_, text)| text.trim_end_matches('=').len() * 3 / 4).sum();
    (size > most).then(|| format!("it has {size} bytes of binary content, and the limit is {most}"))
}
