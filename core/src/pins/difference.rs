//! Compares two definitions field by field.

use foldhash::HashMap;
use serde::Serialize;

use crate::json::Value;

/// One field that was added, removed or changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The field's JSON pointer.
    pub pointer: String,
    /// What the field is about.
    pub topic: Topic,
    /// Wording as decoded text, and anything else as JSON.
    pub before: Option<String>,
    /// As `before`. Either is absent if the field was added or removed.
    pub after: Option<String>,
}

/// What a field of a definition is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    /// Titles, descriptions and instructions: what the model reads, but no program acts on.
    Wording,
    /// The arguments or the result.
    Schema,
    /// The tool's annotations.
    Annotations,
    /// Anything else.
    Other,
}

pub(super) fn between(before: Option<Value>, after: Option<Value>) -> Vec<Difference> {
    let mut differences = Vec::new();
    compare(before, after, &mut Vec::new(), &mut differences);
    differences.sort_by_key(|difference| difference.topic);
    differences
}

fn compare<'j>(
    before: Option<Value<'j>>,
    after: Option<Value<'j>>,
    path: &mut Vec<String>,
    differences: &mut Vec<Difference>,
) {
    // Below this, a field is shown whole, so that pointers stay short.
    const DEEPEST: usize = 24;
    let sides = || before.into_iter().chain(after);
    let has_objects = |list: Value| list.elements().any(Value::is_object);
    let is_divided = path.len() < DEEPEST
        && match (before, after) {
            (Some(_), Some(_)) => {
                sides().all(Value::is_object)
                    || sides().all(|side| side.is_array() && has_objects(side))
            }
            _ => path.is_empty() && sides().all(Value::is_object),
        };
    if !is_divided {
        if before.map(Value::canonical) != after.map(Value::canonical) {
            differences.push(describe(before, after, path));
        }
        return;
    }
    let children = |side: Option<Value<'j>>| {
        let members =
            side.into_iter().flat_map(|side| side.members().map(|(k, v)| (k.to_owned(), v)));
        let elements = side.into_iter().flat_map(Value::elements);
        members.chain(elements.map(|element| (element.ordinal().to_string(), element)))
    };
    let mut old: HashMap<_, _> = children(before).collect();
    let mut pairs: Vec<_> =
        children(after).map(|(key, new)| (old.remove(&key), Some(new), key)).collect();
    pairs.extend(
        children(before).filter(|(k, _)| old.contains_key(k)).map(|(k, v)| (Some(v), None, k)),
    );
    for (before, after, key) in pairs {
        path.push(key);
        compare(before, after, path, differences);
        path.pop();
    }
}

fn describe(before: Option<Value>, after: Option<Value>, path: &[String]) -> Difference {
    let is_text = before.into_iter().chain(after).all(|side| side.as_str().is_some());
    // Under these keywords a `description` is a value that is sent to the server.
    let is_data =
        path.iter().any(|key| ["default", "const", "enum", "_meta"].contains(&key.as_str()));
    let is_prose = path.last().is_none_or(|key| key == "description" || key == "title");
    let topic = match path.first().map(String::as_str) {
        _ if is_text && is_prose && !is_data => Topic::Wording,
        Some("inputSchema" | "outputSchema" | "arguments") => Topic::Schema,
        Some("annotations") => Topic::Annotations,
        _ => Topic::Other,
    };
    let show = |side: Value| match side.as_str().filter(|_| topic == Topic::Wording) {
        Some(text) => text.to_owned(),
        // Decoded as far as JSON allows, so that no escape hides a word from the reviewer.
        None => side.canonical(),
    };
    let pointer = path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1")));
    Difference {
        pointer: pointer.collect(),
        topic,
        before: before.map(show),
        after: after.map(show),
    }
}
