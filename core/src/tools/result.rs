//! Gives any JSON value the shape of a tool result, which is what hooks and masking know, and takes
//! that shape off again.

use crate::json::{Object, Value, quoted};
use crate::mask::notice::text_block;

/// Where in the result the tool's value stands.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// A string is the first text block.
    Text,
    /// An object is the structured content.
    Object,
    /// Anything else is the member `result` of that.
    Wrapped,
}

pub(super) fn wrap(value: Value, is_error: bool) -> (String, Shape) {
    let (text, structured, shape) = match value.as_str() {
        Some(text) => (text_block(text), None, Shape::Text),
        None if value.is_object() => (String::new(), Some(value.raw().to_owned()), Shape::Object),
        None => {
            (String::new(), Some(Object::new().raw("result", value.raw()).finish()), Shape::Wrapped)
        }
    };
    let result = Object::new()
        .raw("content", &format!("[{text}]"))
        .maybe_raw("structuredContent", structured.as_deref())
        .maybe_raw("isError", is_error.then_some("true"));
    (result.finish(), shape)
}

/// The value's JSON, and the texts that stand beside it. `shape` is absent if a hook made the result.
pub(super) fn unwrap(result: Value, shape: Option<Shape>) -> (String, Vec<String>) {
    let blocks = result.get("content").into_iter().flat_map(Value::elements);
    let mut texts = blocks.filter_map(|block| block.text_of("text")).map(str::to_owned);
    let value = match (result.get("structuredContent"), shape) {
        (Some(all), None) => return (all.raw().into(), Vec::new()),
        (Some(all), Some(Shape::Wrapped)) => all.get("result").unwrap_or(all).raw().into(),
        (Some(all), Some(Shape::Object)) => all.raw().into(),
        _ => texts.next().map_or("null".into(), |text| quoted(&text)),
    };
    (value, texts.collect())
}
