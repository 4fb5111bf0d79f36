//! The HTTP headers in which revision 2026-07-28 repeats parts of a request. A client computes them
//! before the guard sees the request, so after an edit they would contradict the body, and could
//! hold a value that was taken out of it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Session;
use super::message::MODERN_VERSION;
use crate::json::{Json, Type, Value};

const PARAM_PREFIX: &str = "mcp-param-";

impl Session {
    /// Makes `headers` agree with a `message` that a step sends to the server. Those that repeat
    /// the body are dropped, and for a request of 2026-07-28 or later, made anew in lower case.
    pub fn mirror_headers(&self, message: &str, headers: &mut Vec<(String, String)>) {
        headers.retain(|(name, _)| {
            let name = name.to_ascii_lowercase();
            !(name == "mcp-method" || name == "mcp-name" || name.starts_with(PARAM_PREFIX))
        });
        let Ok(json) = Json::parse(message) else { return };
        let (Some(method), Some(params)) =
            (json.root().text_of("method"), json.root().get("params"))
        else {
            return;
        };
        let Some(version) = params.get("_meta").and_then(|meta| meta.text_of(MODERN_VERSION))
        else {
            return;
        };
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case("mcp-protocol-version"));
        headers.push(("mcp-protocol-version".into(), encoded(version)));
        headers.push(("mcp-method".into(), encoded(method)));
        let Some(name) = naming_member(method).and_then(|key| params.text_of(key)) else { return };
        headers.push(("mcp-name".into(), encoded(name)));
        let tool = self.catalog.get(name).filter(|_| method == "tools/call");
        if let Some(schema) = tool.and_then(|tool| tool.field("inputSchema"))
            && let Some(arguments) = params.get("arguments")
        {
            mirror_arguments(schema, arguments, headers);
        }
    }
}

/// The member of a method's `params` that `Mcp-Name` repeats.
fn naming_member(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "events/poll" | "events/stream" | "events/subscribe" | "events/unsubscribe" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// Only what is reached through `properties` alone may be marked.
fn mirror_arguments(schema: Value, arguments: Value, headers: &mut Vec<(String, String)>) {
    let given: foldhash::HashMap<_, _> = arguments.members().collect();
    for (key, property) in schema.get("properties").into_iter().flat_map(Value::members) {
        let Some(&argument) = given.get(key) else { continue };
        let name = property.text_of("x-mcp-header").filter(|name| is_token(name));
        if argument.is_object() {
            mirror_arguments(property, argument, headers);
        } else if let Some((name, value)) = name.zip(scalar(argument)) {
            headers.push((PARAM_PREFIX.to_owned() + &name.to_ascii_lowercase(), value));
        }
    }
}

fn scalar(argument: Value) -> Option<String> {
    match argument.kind() {
        Type::Number if argument.raw().contains(['.', 'e', 'E']) => {
            argument.as_f64().map(|number| number.to_string())
        }
        _ if argument.is_null() || argument.is_array() => None,
        _ => Some(encoded(argument.as_str().unwrap_or(argument.raw()))),
    }
}

/// Whether it may stand in a header's name (RFC 9110, section 5.6.2). The server chose it.
fn is_token(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
}

fn encoded(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    if is_plain { value.into() } else { format!("=?base64?{}?=", STANDARD.encode(value)) }
}
