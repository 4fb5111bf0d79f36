//! The stage that takes a message through the chain of hooks, and what is made of the answers of
//! hooks and local tools.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::built_in_hooks;
use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::record;
use super::refusal::Refusal;
use super::report::Report;
use super::stop::{HookQuestion, Pause, PendingHook, Stop};
use crate::audit::{AuditEvent, EXCERPT_BYTES};
use crate::config::{Hook, LogLevel, Stage};
use crate::json::{Edits, Json, Object, Type, Value};
use crate::mask::{self, Coverage, notice::text_block};
use crate::step::{Answer, Reply};

type Hidden = HashMap<String, Arc<str>>;

/// What a hook has done with a message that it lets live.
pub(crate) enum HookEffect {
    None,
    Changed,
    /// It has answered the request with this result, which the front end sends back through the
    /// pipeline. The request has been recorded, and goes no further.
    Answered(Json<'static>),
}

pub(super) fn run(
    context: &Context,
    report: &mut Report,
    call: &mut Call,
    payload: &mut dyn Payload,
) -> Result<(), Stop> {
    loop {
        let subject = record::subject(context, call, payload.kind());
        let Some(index) = call.hooks.next(|hook| hook.sees(subject)) else { return Ok(()) };
        let chain = call.hooks.chain().clone();
        let hook = &chain.hooks[index];
        if !hook.is_built_in() {
            record::commit(context, report.now, call)?;
            // A remote hook is one more party that the model's own secrets should not reach.
            let coverage = if hook.url.is_some() { Coverage::All } else { Coverage::Known };
            let (question, hidden) = question(context, call, payload, coverage);
            let (timeout, pending) = (hook.timeout(), PendingHook { index, hidden });
            return Err(Stop::Pause(Pause::Hook(Box::new(HookQuestion {
                question,
                timeout,
                pending,
            }))));
        }
        built_in_hooks::run(context, report, call, payload, (index, hook))?;
        call.hooks.pass(index);
    }
}

/// What a local tool is asked, as JSON.
pub(crate) fn local_tool_question(context: &Context, call: &Call, payload: &dyn Payload) -> String {
    question(context, call, payload, Coverage::Known).0
}

fn question(
    context: &Context,
    call: &Call,
    payload: &dyn Payload,
    coverage: Coverage,
) -> (String, Hidden) {
    let (masker, mut hidden) = (context.masker(call.tool_name()), Hidden::default());
    let mut hide = |value: Value| {
        let mut edits = Edits::default();
        masker.hide(value, coverage, &mut edits, |_, placeholder, secret| {
            hidden.insert(placeholder.into(), secret.into());
        });
        edits.apply(value)
    };
    let request = call.hooks.request().filter(|_| payload.kind().is_answer());
    let request = request.and_then(|body| Some(hide(Json::parse(body).ok()?.root())));
    let body = match payload.body() {
        // What is on its way to the client has been masked already.
        Some(body) if call.is_for_client(payload) => Some(Cow::from(body.raw())),
        body => body.map(|body| hide(body).into()),
    };
    let question = Object::new()
        .text("stage", payload.kind().as_str())
        .text("from", call.from().as_str())
        .text("method", call.method())
        .text("server", context.server())
        .text("principal", context.principal())
        .maybe_raw("id", payload.id())
        .maybe_text("tool", call.tool_name())
        .raw("findings", &serde_json::to_string(&call.notes.findings).unwrap_or_default())
        .maybe_raw("params", request.as_deref())
        .maybe_raw(payload.kind().member(), body.as_deref());
    (question.finish(), hidden)
}

/// Takes the answer of the hook that the message paused for.
pub(crate) fn take_answer(
    context: &Context,
    report: &mut Report,
    call: &mut Call,
    payload: &mut dyn Payload,
    PendingHook { index, hidden }: PendingHook,
    Answer { reply, audit }: Answer,
) -> Result<HookEffect, Refusal> {
    let chain = call.hooks.chain().clone();
    let hook = &chain.hooks[index];
    call.hooks.pass(index);
    let effect = match (attach_fields(call, audit.as_deref()), reply) {
        (Err(why), _) => Err(why.into()),
        (_, Reply::Fail(why)) => Err(why),
        (_, Reply::Continue) => Ok(HookEffect::None),
        _ if hook.observer => Ok(HookEffect::None),
        (_, Reply::Abort(reason)) => {
            let why = context.shown(reason.trim_end_matches('.'), 1000);
            return Err(Refusal::new(hook.rule(), why, "Do not work around this; tell the user."));
        }
        (_, Reply::Change(body)) => {
            change(context, call, payload, hook, &body, &hidden).map_err(String::from)
        }
        (_, Reply::Respond(_)) if payload.kind() == Stage::Notification => {
            Err("a notification has no answer".into())
        }
        (_, Reply::Respond(value)) => {
            result_of(context, call, &value).map(HookEffect::Answered).map_err(String::from)
        }
        (_, Reply::ApproveOnce | Reply::ApproveTool | Reply::Later) => {
            Err("only a person approves".into())
        }
    };
    let effect = effect.or_else(|why| failed(context, report, hook, &why))?;
    if matches!(effect, HookEffect::Answered(_)) {
        if !payload.kind().is_answer()
            && let Err(Stop::Refuse(refusal)) =
                record::message(context, report, call, payload, false)
        {
            return Err(*refusal);
        }
        call.hooks.turn_back_at(index);
        call.progress.start_over(copy(payload));
    }
    Ok(effect)
}

fn failed(
    context: &Context,
    report: &mut Report,
    hook: &Hook,
    why: &str,
) -> Result<HookEffect, Refusal> {
    let why = context.shown(why, 1000);
    let id =
        report.record(context, AuditEvent::HookFailed { rule: &hook.rule(), reason: &why }).ok();
    let message = || format!("hook `{}` failed: {why}", hook.label());
    report.log(context, LogLevel::Error, "hook_failed", id, message);
    if hook.observer {
        return Ok(HookEffect::None);
    }
    Err(Refusal::new(hook.rule(), "a hook failed", "Try again, and tell the user if this goes on."))
}

fn copy(payload: &dyn Payload) -> Option<Json<'static>> {
    Json::parse(payload.whole().raw().to_owned()).ok()
}

/// Puts `body` in place of the message's own, and has every stage look at it again.
fn change(
    context: &Context,
    call: &mut Call,
    payload: &mut dyn Payload,
    hook: &Hook,
    body: &str,
    hidden: &Hidden,
) -> Result<HookEffect, &'static str> {
    let json = parse(context, body)?;
    let body = json.root();
    let has = |key, kind| body.get(key).is_some_and(|value| value.kind() == kind);
    let is_sound = match payload.kind() {
        Stage::Error => has("code", Type::Number) && has("message", Type::String),
        Stage::Result if payload.field("content").is_some_and(Value::is_array) => {
            has("content", Type::Array)
        }
        _ => body.is_object(),
    };
    if !is_sound {
        return Err("its change does not have the shape of what it replaces");
    }
    let is_for_client = call.is_for_client(payload);
    let mut text = if is_for_client { body.raw().to_owned() } else { mask::unhide(body, hidden) };
    // A remote hook always returns the message, after JavaScript has rounded its numbers.
    if let Some(old) = payload.body().filter(|_| hook.url.is_some()) {
        let new = Json::parse(text).map_err(|_| "its value is not valid JSON")?;
        if old.raw() == new.text() || old.canonical() == new.root().canonical() {
            return Ok(HookEffect::None);
        }
        let mut edits = Edits::default();
        edits.keep_numbers(old, new.root());
        text = edits.apply(new.root());
    }
    let before = if is_for_client { copy(payload) } else { None };
    payload.replace_body(&text)?;
    call.progress.start_over(before);
    Ok(HookEffect::Changed)
}

/// The result that a local tool's answer stands for.
pub(crate) fn local_tool_result(
    context: &Context,
    call: &mut Call,
    Answer { reply, audit }: Answer,
) -> Result<Json<'static>, &'static str> {
    let failure = |why: &str| {
        let content = format!("[{}]", text_block(why));
        Object::new().raw("content", &content).raw("isError", "true").finish()
    };
    let value = match (attach_fields(call, audit.as_deref()), reply) {
        (Err(why), _) => failure(why),
        (_, Reply::Respond(value)) => value,
        (_, Reply::Abort(why) | Reply::Fail(why)) => failure(&format!("The tool failed: {why}")),
        _ => "null".into(),
    };
    result_of(context, call, &value)
}

/// `value` as the result of `call`. For a tool, anything but a tool result is wrapped in one.
fn result_of(context: &Context, call: &Call, value: &str) -> Result<Json<'static>, &'static str> {
    let json = parse(context, value)?;
    let value = json.root();
    if call.is_tool_call() && !value.get("content").is_some_and(Value::is_array) {
        let text = (!value.is_null()).then(|| text_block(value.as_str().unwrap_or(value.raw())));
        let result = Object::new()
            .raw("content", &format!("[{}]", text.unwrap_or_default()))
            .maybe_raw("structuredContent", value.is_object().then(|| value.raw()));
        return parse(context, &result.finish());
    }
    if value.is_object() { Ok(json) } else { Err("its result is not an object") }
}

/// JSON from the host, within the limits and on one line.
fn parse(context: &Context, text: &str) -> Result<Json<'static>, &'static str> {
    const INVALID: &str = "its value is not valid JSON within the limits";
    let limits = &context.config().limits;
    if text.len() > limits.max_message_bytes {
        return Err(INVALID);
    }
    let json = Json::from_bytes(text.as_bytes(), limits.max_depth).map_err(|_| INVALID)?;
    match json.root().one_line() {
        Cow::Owned(line) => Json::parse(line).map_err(|_| INVALID),
        Cow::Borrowed(_) => Ok(json.into_owned()),
    }
}

fn attach_fields(call: &mut Call, fields: Option<&str>) -> Result<(), &'static str> {
    let Some(fields) = fields else { return Ok(()) };
    let json = Json::parse(fields).ok().filter(|json| json.root().is_object());
    let json = json.ok_or("its audit fields are not a JSON object")?;
    // A record holds no more than this many, even of the shortest.
    for (name, value) in json.root().members().take(EXCERPT_BYTES / 6) {
        call.notes.set_field(name, Some(value));
    }
    Ok(())
}
