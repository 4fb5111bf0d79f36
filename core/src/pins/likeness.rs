//! How far two definitions with different hashes really differ.

use serde_json::Value as Tree;

use super::difference::{self, Difference, Topic};
use crate::json::{Json, Value};

/// The closest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    /// They mean the same to every reader.
    Same,
    /// Only numbers in titles and descriptions differ, such as a count or a date.
    DigitsInWording,
    Wording,
    Different,
}

/// Both definitions have their secrets masked, and had different hashes before that.
pub(crate) fn likeness(old: Value, new: Value) -> Likeness {
    let (old, new) = (old.canonical(), new.canonical());
    // With nothing to be seen, it is a masked secret that has changed.
    let Some((old, new)) = normal_form(&old).zip(normal_form(&new)).filter(|_| old != new) else {
        return Likeness::Different;
    };
    let differences = difference::between(Some(old.root()), Some(new.root()));
    let is_of_digits = |Difference { before, after, .. }: &Difference| {
        before.as_deref().map(without_numbers) == after.as_deref().map(without_numbers)
    };
    if differences.is_empty() {
        Likeness::Same
    } else if differences.iter().any(|difference| difference.topic != Topic::Wording) {
        Likeness::Different
    } else if differences.iter().all(is_of_digits) {
        Likeness::DigitsInWording
    } else {
        Likeness::Wording
    }
}

/// One spelling for all the ways to write the same definition.
fn normal_form(canonical: &str) -> Option<Json<'static>> {
    let mut definition: Tree = serde_json::from_str(canonical).ok()?;
    if let Some(members) = definition.as_object_mut() {
        if let Some(Tree::Object(hints)) = members.get_mut("annotations") {
            hints.retain(|_, hint| !hint.is_null());
        }
        members.retain(|key, value| key != "annotations" || !is_empty(value));
        for (key, value) in members {
            if key == "inputSchema" || key == "outputSchema" {
                normalise_schema(value);
            }
        }
    }
    Json::parse(definition.to_string()).ok()
}

/// Sorts the lists that JSON Schema takes as sets. Only a keyword counts as one: a property may have
/// any name, and a default or an example is data, in which order matters.
fn normalise_schema(schema: &mut Tree) {
    let keywords = match schema {
        Tree::Array(schemas) => return schemas.iter_mut().for_each(normalise_schema),
        Tree::Object(keywords) => keywords,
        _ => return,
    };
    keywords.retain(|keyword, value| keyword != "required" || !is_empty(value));
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("required" | "enum" | "type", Tree::Array(set)) => {
                set.sort_by_cached_key(Tree::to_string)
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Tree::Object(named),
            ) => {
                named.values_mut().for_each(normalise_schema);
            }
            ("default" | "const" | "example" | "examples", _) => {}
            (_, inner) => normalise_schema(inner),
        }
    }
}

fn is_empty(value: &Tree) -> bool {
    value.is_null()
        || value.as_object().is_some_and(|members| members.is_empty())
        || value.as_array().is_some_and(Vec::is_empty)
}

/// `text` with a zero for each number, so that `999` and `1,204.5` are alike.
fn without_numbers(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if !character.is_numeric() {
            plain.push(character);
        } else if plain.ends_with("0,") || plain.ends_with("0.") {
            plain.pop();
        } else if !plain.ends_with('0') {
            plain.push('0');
        }
    }
    plain
}
