//! The protocol's constants, and messages of the gateway's own.

use crate::json::{Object, quoted};
use crate::session::envelope;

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

pub const METHOD_NOT_FOUND: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const RESOURCE_NOT_FOUND: i32 = -32002;
pub const UNSUPPORTED_VERSION: i32 = -32022;
/// Follows the codes of a session's refusals, and that of a remote server that cannot be reached.
pub const UNTRANSLATABLE: i32 = -31005;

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
