//! The protocol's constants, and messages of our own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Edits, Object, Value, quoted};

pub const MODERN: &str = "2026-07-28";
/// Newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL_KEY: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_KEY: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";
pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const RESOURCE_NOT_FOUND: i32 = -32002;
pub const HEADER_MISMATCH: i32 = -32020;
pub const MISSING_CAPABILITY: i32 = -32021;
pub const UNSUPPORTED_VERSION: i32 = -32022;

// MCP reserves -32768 to -32000, so codes of our own lie outside.
pub const REFUSED: i32 = -31001;
pub const UNREADABLE_ANSWER: i32 = -31002;
pub const CLOSED: i32 = -31003;
/// A remote server gave no answer.
pub const TRANSPORT_FAILED: i32 = -31004;
pub const UNTRANSLATABLE: i32 = -31005;
/// The HTTP gateway did not let the request in.
pub const TURNED_AWAY: i32 = -31006;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Client,
    Server,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }

    pub fn as_str(self) -> &'static str {
        if self == Self::Client { "client" } else { "server" }
    }
}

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
    notification("notifications/cancelled", Some(&Object::new().raw("requestId", raw_id).finish()))
}

pub fn result(raw_id: &str, result: &str) -> String {
    envelope(Some(raw_id)).raw("result", result).finish()
}

pub fn error(raw_id: &str, code: i32, message: &str, data: Option<&str>) -> String {
    let error = Object::new().number("code", code).text("message", message).maybe_raw("data", data);
    envelope(Some(raw_id)).raw("error", &error.finish()).finish()
}

/// The start of a result. In the modern era it says that it is complete.
pub fn complete(is_modern: bool) -> Object {
    Object::new().maybe_text("resultType", is_modern.then_some("complete"))
}

/// The start of a result that the modern era would let a client cache.
pub fn uncached(is_modern: bool) -> Object {
    match is_modern {
        true => complete(true).number("ttlMs", 0).text("cacheScope", "private"),
        false => Object::new(),
    }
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
