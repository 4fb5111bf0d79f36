//! What the `explain` and `descriptions` hooks do to a list of tools. Pins were checked before, on
//! the server's own text.

use crate::config::{Description, Explain, Hook};
use crate::glob;
use crate::json::{Edits, Object, Value, quoted};

pub(crate) const REASON: &str = "reason";
const ASK_FOR_REASON: &str = "Why this call is needed, in one sentence, for the audit log.";

pub(crate) fn edit(hook: &Hook, server: &str, tools: Value) -> Edits {
    let mut edits = Edits::default();
    for tool in tools.elements() {
        let Some(name) = tool.text_of("name").filter(|name| hook.sees_tool(server, Some(name)))
        else {
            continue;
        };
        let mut descriptions = hook.descriptions.iter().flatten();
        if let Some((_, new)) =
            descriptions.find(|(tools, _)| glob::matches_tool(tools, server, name))
        {
            describe(new, tool, &mut edits);
        }
        if let Some(explain) = hook.explain.as_ref().filter(|_| !has_own_reason(tool)) {
            require_reason(explain, tool, &mut edits);
        }
    }
    edits
}

pub(crate) fn has_own_reason(tool: Value) -> bool {
    let mut declared = tool.get("inputSchema").into_iter().flat_map(Value::descendants);
    declared.any(|properties| {
        let is_nested = properties.ancestors().any(|above| above.key() == Some("properties"));
        properties.key() == Some("properties") && !is_nested && properties.get(REASON).is_some()
    })
}

fn describe(new: &Description, tool: Value, edits: &mut Edits) {
    let middle = new.replace.as_deref().or(tool.text_of("description"));
    let parts: Vec<_> =
        [new.prepend.as_deref(), middle, new.append.as_deref()].into_iter().flatten().collect();
    edits.set(tool, &[("description", &quoted(&parts.join("\n\n")))]);
}

fn require_reason(explain: &Explain, tool: Value, edits: &mut Edits) {
    let description = explain.description.as_deref().unwrap_or(ASK_FOR_REASON);
    let property = Object::new().text("type", "string").text("description", description).finish();
    let (properties, required) = (Object::new().raw(REASON, &property).finish(), quoted(REASON));
    let Some(schema) = tool.get("inputSchema").filter(|schema| schema.is_object()) else { return };
    let required_list = format!("[{required}]");
    let mut missing = Vec::new();
    match schema.get("properties").filter(|properties| properties.is_object()) {
        Some(existing) => edits.set(existing, &[(REASON, &property)]),
        None => missing.push(("properties", &*properties)),
    }
    match schema.get("required").filter(|list| list.is_array()) {
        Some(existing) => edits.push(existing, required),
        None => missing.push(("required", &required_list)),
    }
    edits.set(schema, &missing);
}
