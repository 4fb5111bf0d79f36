//! The HTTP headers in which revision 2026-07-28 repeats parts of a request. A client computes them
//! before the guard sees the request, so after an edit they would contradict the body, and could
//! hold a value that was taken out of it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::json::{Type, Value};
use crate::meta::VERSION_KEY;
use crate::revision::{self, LEGACY};
use crate::{Message, MessageKind, method};

const PARAM_PREFIX: &str = "mcp-param-";
const VERSION: &str = "mcp-protocol-version";

/// Names in lower case, and values as they were sent.
pub type Headers = Vec<(String, String)>;

/// How a message and its headers fail to agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderError {
    /// This header is missing, or differs from the body.
    Mismatch(&'static str),
    /// The headers name a modern revision, and the `_meta` lacks what that requires.
    IncompleteMeta(&'static str),
    UnknownRevision,
}

/// Drops the headers that repeat the body.
pub fn remove_mirrored(headers: &mut Headers) {
    headers.retain(|(name, _)| {
        let name = name.to_ascii_lowercase();
        !(name == "mcp-method" || name == "mcp-name" || name.starts_with(PARAM_PREFIX))
    });
}

/// Adds the headers that repeat `message`, if it is a modern request. `input_schema` gives a tool's
/// schema by its name.
pub fn mirror<'s>(
    message: Value,
    input_schema: impl FnOnce(&str) -> Option<Value<'s>>,
    headers: &mut Headers,
) {
    let (Some(method), Some(params)) = (message.text_of("method"), message.get("params")) else {
        return;
    };
    let Some(version) = params.get("_meta").and_then(|meta| meta.text_of(VERSION_KEY)) else {
        return;
    };
    headers.retain(|(name, _)| !name.eq_ignore_ascii_case(VERSION));
    headers.push((VERSION.into(), encoded(version)));
    headers.push(("mcp-method".into(), encoded(method)));
    let Some(name) = method::naming_member(method).and_then(|key| params.text_of(key)) else {
        return;
    };
    headers.push(("mcp-name".into(), encoded(name)));
    if method == method::TOOLS_CALL
        && let Some(schema) = input_schema(name)
    {
        for (header, argument) in marked_arguments(schema, params.get("arguments")) {
            if let Some(text) = argument.and_then(scalar) {
                headers.push((header, encoded(&text)));
            }
        }
    }
}

/// Checks the headers that a message came with against it, apart from `Mcp-Param-*`.
pub fn check(message: &Message, headers: &Headers) -> Result<(), HeaderError> {
    let version = message.field("_meta").and_then(|meta| meta.get(VERSION_KEY));
    let is_request = message.kind() == MessageKind::Request;
    match (sent(headers, VERSION).next(), version) {
        (Some(claimed), None) if is_request && revision::is_modern(claimed) => {
            return Err(HeaderError::IncompleteMeta("its `_meta` names no protocol version"));
        }
        (Some(claimed), None) if !LEGACY.contains(&claimed) && claimed != revision::MODERN => {
            return Err(HeaderError::UnknownRevision);
        }
        _ => {}
    }
    let name = method::naming_member(message.method()).and_then(|key| message.field(key));
    let repeated = [
        ("MCP-Protocol-Version", version),
        ("Mcp-Method", message.root().get("method")),
        ("Mcp-Name", name),
    ];
    for (header, value) in repeated.into_iter().filter(|(_, value)| value.is_some()) {
        let is_optional = version.is_none() && sent(headers, header).next().is_none();
        if !is_optional && !agrees(headers, header, value) {
            return Err(HeaderError::Mismatch(header));
        }
    }
    if is_request && version.is_some() && message.modern_capabilities().is_none() {
        return Err(HeaderError::IncompleteMeta("its `_meta` holds no client capabilities"));
    }
    Ok(())
}

/// The `Mcp-Param-*` among `headers`.
pub fn params(headers: &Headers) -> Headers {
    headers.iter().filter(|(name, _)| name.starts_with(PARAM_PREFIX)).cloned().collect()
}

/// Checks the `Mcp-Param-*` headers of a call against its arguments.
pub fn check_arguments(
    schema: Value,
    arguments: Option<Value>,
    headers: &Headers,
) -> Result<(), HeaderError> {
    for (name, argument) in marked_arguments(schema, arguments) {
        if !agrees(headers, &name, argument) {
            // The rest of the header's name is the server's text, which an error must not repeat.
            return Err(HeaderError::Mismatch("Mcp-Param-*"));
        }
    }
    Ok(())
}

fn sent<'h>(headers: &'h Headers, name: &str) -> impl Iterator<Item = &'h str> {
    let named = headers.iter().filter(move |(other, _)| other.eq_ignore_ascii_case(name));
    named.map(|(_, value)| value.as_str())
}

/// Whether the header was sent once with this value, or not at all if there is none.
fn agrees(headers: &Headers, name: &str, value: Option<Value>) -> bool {
    let mut sent = sent(headers, name).map(decoded);
    match (sent.next(), sent.next(), value.and_then(scalar)) {
        (Some(Some(header)), None, Some(text)) => {
            // `42.0` and `42` are one number, but long ones that only round alike are not.
            let number = value.and_then(Value::as_f64).filter(|number| number.abs() < 9e15);
            header == text || number.is_some_and(|number| header.parse() == Ok(number))
        }
        (header, _, text) => header.is_none() && text.is_none(),
    }
}

/// The header of each marked property, with its argument. Only what is reached through
/// `properties` alone may be marked.
fn marked_arguments<'j>(
    schema: Value,
    arguments: Option<Value<'j>>,
) -> Vec<(String, Option<Value<'j>>)> {
    let mut marked = Vec::new();
    let given: foldhash::HashMap<_, _> = arguments.into_iter().flat_map(Value::members).collect();
    for (key, property) in schema.get("properties").into_iter().flat_map(Value::members) {
        let argument = given.get(key).copied();
        match property.text_of("x-mcp-header").filter(|name| is_token(name)) {
            Some(name) => {
                marked.push((PARAM_PREFIX.to_owned() + &name.to_ascii_lowercase(), argument))
            }
            None if property.get("properties").is_some() => {
                marked.extend(marked_arguments(property, argument))
            }
            None => {}
        }
    }
    marked
}

/// Whether an input schema marks a property for a header in a way that the protocol forbids: with a
/// name that is no token or is used twice, or on what is not a string, an integer or a boolean, or
/// is not reached through `properties` alone.
pub fn has_invalid_mark(schema: Value) -> bool {
    let is_property = |mut value: Value| {
        while value != schema {
            let properties = value.parent().filter(|it| it.key() == Some("properties"));
            let Some(above) = properties.and_then(Value::parent) else { return false };
            value = above;
        }
        true
    };
    let is_scalar = |property: Value| {
        let mut kinds = property.get("type").into_iter().flat_map(Value::strings).peekable();
        kinds.peek().is_some()
            && kinds.all(|(_, kind)| matches!(kind, "string" | "integer" | "boolean" | "null"))
    };
    let mut names = foldhash::HashSet::default();
    for holder in schema.descendants().filter(|value| value.is_object()) {
        // An argument may itself have this name, and then its value is a schema.
        let Some(mark) = holder.get("x-mcp-header").filter(|mark| !mark.is_object()) else {
            continue;
        };
        let name = mark.as_str().filter(|name| is_token(name));
        let is_new = name.is_some_and(|name| names.insert(name.to_ascii_lowercase()));
        if !(is_new && is_property(holder) && is_scalar(holder)) {
            return true;
        }
    }
    false
}

fn scalar(argument: Value<'_>) -> Option<Cow<'_, str>> {
    match argument.kind() {
        Type::Number if argument.raw().contains(['.', 'e', 'E']) => {
            argument.as_f64().map(|number| number.to_string().into())
        }
        _ if argument.is_null() || argument.is_array() || argument.is_object() => None,
        _ => Some(argument.as_str().unwrap_or(argument.raw()).into()),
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

fn decoded(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(coded) => String::from_utf8(STANDARD.decode(coded).ok()?).ok().map(Cow::Owned),
        None => Some(value.into()),
    }
}
