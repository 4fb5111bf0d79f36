//! Writes messages of our own. Arguments named `raw_…`, `params` and `result` are JSON text.

use crate::json::{Edits, Object, Value, quoted};
use crate::meta::SUBSCRIPTION_KEY;
use crate::method;

/// The start of a message of our own.
pub fn envelope(raw_id: Option<&str>) -> Object {
    Object::new().text("jsonrpc", "2.0").maybe_raw("id", raw_id)
}

pub fn request(raw_id: &str, method: &str, params: &str) -> String {
    envelope(Some(raw_id)).text("method", method).raw("params", params).finish()
}

pub fn notification(method: &str, params: Option<&str>) -> String {
    envelope(None).text("method", method).maybe_raw("params", params).finish()
}

pub fn cancellation(raw_id: &str) -> String {
    notification(method::CANCELLED, Some(&Object::new().raw("requestId", raw_id).finish()))
}

pub fn result(raw_id: &str, result: &str) -> String {
    envelope(Some(raw_id)).raw("result", result).finish()
}

pub fn error(raw_id: &str, code: i32, message: &str, data: Option<&str>) -> String {
    let error = Object::new().number("code", code).text("message", message).maybe_raw("data", data);
    envelope(Some(raw_id)).raw("error", &error.finish()).finish()
}

/// The error in place of an answer that would have to be edited, and cannot be read.
pub fn unreadable_answer(raw_id: &str) -> String {
    let why = "The server's answer is malformed, so Callward cannot pass it on.";
    error(raw_id, crate::code::UNREADABLE_ANSWER, why, None)
}

/// The start of a result. In the modern era it says that it is complete.
pub fn complete(is_modern: bool) -> Object {
    Object::new().maybe_text("resultType", is_modern.then_some("complete"))
}

/// The start of a result that the modern era would let a client cache.
pub fn uncached(is_modern: bool) -> Object {
    if !is_modern {
        return Object::new();
    }
    complete(true).number("ttlMs", 0).text("cacheScope", "private")
}

/// Gives a result the members that the modern era requires of it.
pub fn add_required(result: Value, is_cached: bool, edits: &mut Edits) {
    let all = [("resultType", "\"complete\""), ("ttlMs", "0"), ("cacheScope", "\"private\"")];
    let required = all.into_iter().take(if is_cached { 3 } else { 1 });
    edits.set(result, &Vec::from_iter(required.filter(|(key, _)| result.get(key).is_none())));
}

/// The result that asks a modern client to come back with the answer to `request`.
pub fn input_required(key: &str, request: &str, state: &str) -> String {
    let result = Object::new().text("resultType", "input_required");
    let result = result.raw("inputRequests", &Object::new().raw(key, request).finish());
    result.text("requestState", state).finish()
}

/// The lists that can change.
pub const CHANGING: [&str; 3] = ["tools", "prompts", "resources"];

/// Those of them that the `notifications` of a `subscriptions/listen` ask for.
pub fn subscribed_lists(filter: Option<Value>) -> Vec<&'static str> {
    let wanted = |list: &str| filter?.get(&format!("{list}ListChanged"))?.as_bool();
    CHANGING.into_iter().filter(|list| wanted(list) == Some(true)).collect()
}

/// The start of what is sent on a subscription.
pub fn tagged(raw_id: &str) -> Object {
    Object::new().raw("_meta", &Object::new().raw(SUBSCRIPTION_KEY, raw_id).finish())
}

/// A modern client hears of a change only on a subscription, whose id this takes.
pub fn list_changed(list: &str, subscription: Option<&str>) -> String {
    let params = subscription.map(|raw_id| tagged(raw_id).finish());
    notification(&format!("notifications/{list}/list_changed"), params.as_deref())
}

pub fn array<S: AsRef<str>>(raw_elements: impl IntoIterator<Item = S>) -> String {
    let mut text = String::from("[");
    for element in raw_elements {
        text.extend([if text.len() > 1 { "," } else { "" }, element.as_ref()]);
    }
    text + "]"
}

pub fn strings<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    array(texts.into_iter().map(quoted))
}
