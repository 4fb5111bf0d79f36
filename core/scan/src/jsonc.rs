//! Reads JSON as people save it: with comments, trailing commas, a BOM or CRLF.

use std::collections::HashSet;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, ParseStringErrorKind as Kind};
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::ConfigError;

const LONE_BACKSLASH: &str = r#"a single backslash starts an escape in JSON; write it twice, as in "\\s+", "\\bword" and "C:\\Work""#;

/// Parses `text` into `T`. An error gives `name`, the line, the column and the key path.
pub fn parse_jsonc<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, ConfigError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let place = |offset: usize| {
        let before = text.get(..offset).unwrap_or_default();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("{name}:{}:{column}", before.matches('\n').count() + 1)
    };
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    let root = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options)
        .map_err(|error| {
            let place = place(error.range().start);
            match error.kind() {
                ParseErrorKind::String(Kind::InvalidEscape | Kind::ExpectedFourHexDigits) => {
                    ConfigError::new(place, LONE_BACKSLASH)
                }
                cause => ConfigError::new(place, cause),
            }
        })?
        .value
        .ok_or_else(|| {
            ConfigError::new(name, "the file holds no JSON; write `{}` for the defaults")
        })?;
    if root.as_object().is_none() {
        return Err(ConfigError::new(place(root.start()), "expected an object, in `{` and `}`"));
    }
    if let Some((key, offset)) = repeated_key(&root) {
        return Err(ConfigError::new(place(offset), format!("the key `{key}` appears twice")));
    }
    if let Some(offset) = unmeant_escape(&root, text) {
        return Err(ConfigError::new(place(offset), LONE_BACKSLASH));
    }
    serde_path_to_error::deserialize(serde_json::Value::from(root.clone())).map_err(|error| {
        let mut place = place(offset_of(&root, error.path()));
        if error.path().iter().next().is_some() {
            place = format!("{place}: {}", error.path());
        }
        explain(place, &error.inner().to_string())
    })
}

/// Where a string has an escape that is valid JSON and plainly not meant as one: `\b` or `\f`, which
/// an expression means as a word's edge and a path as a name's start, or any in a Windows path.
fn unmeant_escape(value: &Value, text: &str) -> Option<usize> {
    match value {
        Value::Array(array) => array.elements.iter().find_map(|one| unmeant_escape(one, text)),
        Value::Object(object) => {
            object.properties.iter().find_map(|member| unmeant_escape(&member.value, text))
        }
        Value::StringLit(string) => {
            let written = text.get(string.start()..string.end())?.as_bytes();
            let is_path = matches!(written, [_, b'A'..=b'Z' | b'a'..=b'z', b':', b'\\', ..] | [_, b'.' | b'~', b'\\', ..]);
            let mut bytes = written.iter().enumerate();
            while let Some((at, _)) = bytes.find(|(_, byte)| **byte == b'\\') {
                let (_, escaped) = bytes.next()?;
                if b"bf".contains(escaped) || (is_path && b"nrt".contains(escaped)) {
                    return Some(string.start() + at);
                }
            }
            None
        }
        _ => None,
    }
}

fn repeated_key<'a>(value: &'a Value) -> Option<(&'a str, usize)> {
    match value {
        Value::Array(array) => array.elements.iter().find_map(repeated_key),
        Value::Object(object) => {
            let mut seen = HashSet::new();
            object.properties.iter().find_map(|member| {
                if seen.insert(member.name.as_str()) {
                    repeated_key(&member.value)
                } else {
                    Some((member.name.as_str(), member.start()))
                }
            })
        }
        _ => None,
    }
}

/// Where the deepest part of `path` that exists starts.
fn offset_of(root: &Value, path: &serde_path_to_error::Path) -> usize {
    let (mut value, mut offset) = (root, root.start());
    for segment in path {
        let next = match (segment, value) {
            (Segment::Seq { index }, Value::Array(array)) => {
                array.elements.get(*index).map(|element| (element, element.start()))
            }
            (Segment::Map { key }, Value::Object(object)) => {
                object.get(key).map(|member| (&member.value, member.start()))
            }
            _ => None,
        };
        let Some(next) = next else { break };
        (value, offset) = next;
    }
    offset
}

/// Replaces serde's list of every valid name with the nearest one.
fn explain(place: String, message: &str) -> ConfigError {
    let what = match message.split_once(" `") {
        Some(("unknown field", _)) => "key",
        Some(("unknown variant", _)) => "value",
        _ => return ConfigError::new(place, message),
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    let given = quoted.next().unwrap_or_default();
    ConfigError::unknown(place, what, given, quoted)
}
