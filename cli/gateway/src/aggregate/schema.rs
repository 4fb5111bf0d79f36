//! Finds the tools that would make a client, or a model's API, reject the whole merged list.

use callward_wire::json::{Edits, Value};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const HINTS: [&str; 4] = ["destructiveHint", "idempotentHint", "openWorldHint", "readOnlyHint"];

/// Why `tool` cannot be listed, in our own words.
pub fn problem(tool: Value) -> Option<&'static str> {
    let has_wrong = |object: Value, key, is_right: fn(Value) -> bool| {
        object.get(key).is_some_and(|value| !value.is_null() && !is_right(value))
    };
    let is_text: fn(Value) -> bool = |value| value.as_str().is_some();
    let has_bad_hints = |annotations| {
        HINTS.iter().any(|hint| has_wrong(annotations, *hint, |value| value.as_bool().is_some()))
    };
    match tool.get("inputSchema") {
        Some(schema) if schema.text_of("type") != Some("object") => {
            Some("its inputSchema does not have the type `object`")
        }
        Some(schema) if !is_schema(schema) => Some("its inputSchema is not a valid JSON Schema"),
        None => Some("it has no inputSchema"),
        _ if has_wrong(tool, "outputSchema", |schema| schema.is_object() && is_schema(schema)) => {
            Some("its outputSchema is not a valid JSON Schema")
        }
        _ if has_wrong(tool, "description", is_text) || has_wrong(tool, "title", is_text) => {
            Some("its title or description is not a string")
        }
        _ if has_wrong(tool, "annotations", |all| all.is_object())
            || tool.get("annotations").is_some_and(has_bad_hints) =>
        {
            Some("its annotations are not an object of booleans")
        }
        _ => None,
    }
}

/// Checks the keywords that give a schema its shape. Nesting is bounded by the parser.
fn is_schema(schema: Value) -> bool {
    let is_type = |value: Value| value.as_str().is_some_and(|name| TYPES.contains(&name));
    let is_valid = |(keyword, value): (&str, Value)| match keyword {
        "type" => is_type(value) || (value.is_array() && value.elements().all(is_type)),
        "required" => value.is_array() && value.elements().all(|name| name.as_str().is_some()),
        "enum" => value.is_array(),
        "properties" | "patternProperties" | "$defs" | "definitions" => {
            value.is_object() && value.members().all(|(_, inner)| is_schema(inner))
        }
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
            value.is_array() && value.elements().all(is_schema)
        }
        "items" if value.is_array() => value.elements().all(is_schema),
        "items" | "additionalProperties" | "not" => is_schema(value),
        _ => true,
    };
    schema.as_bool().is_some() || (schema.is_object() && schema.members().all(is_valid))
}

/// Rewrites what is harmless but that strict clients reject, without changing its meaning.
pub fn tidy(tool: Value, is_for_modern: bool, edits: &mut Edits) {
    let is_unwanted = |field: Value| match field.key() {
        Some("outputSchema") if !is_for_modern => field.text_of("type") != Some("object"),
        _ => field.is_null(),
    };
    edits.rework(tool, is_unwanted, &[]);
    if let Some(annotations) = tool.get("annotations") {
        edits.rework(annotations, Value::is_null, &[]);
    }
    for schema in ["inputSchema", "outputSchema"] {
        let properties = tool.at(&[schema, "properties"]).into_iter().flat_map(Value::members);
        for (_, property) in properties {
            if let Some(allows) = property.as_bool() {
                edits.replace(property, if allows { "{}" } else { r#"{"not":{}}"# });
            }
        }
    }
}
