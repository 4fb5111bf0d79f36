//! MCP calls that a hook sees. One that goes through `callward run` is judged there, so a hook takes
//! only those of which it knows that they do not.

use callward_wire::json::Value;

use super::event::Event;
use crate::clients::{ClientFile, server_name};

/// The server's name in rules and the tool's own, if the call is to a server without a guard.
pub fn unguarded_tool<'j>(event: &Event<'j>) -> Option<(String, &'j str)> {
    let server = event.mcp_server()?;
    if let Some(tool) = server.text_of("tool_name") {
        // A URL may be that of `callward serve`.
        let command = server.text_of("command")?;
        let arguments = server.get("args").into_iter().flat_map(Value::elements);
        let mut words = arguments.filter_map(Value::as_str).chain([command]);
        let is_guarded = words.any(|word| word.contains("callward"));
        return (!is_guarded).then_some((server_name(server.text_of("server_name")?), tool));
    }
    let name = server.text_of("name")?;
    let is_unguarded = match server.text_of("source")? {
        "claudeai" => true,
        "project" => is_unguarded_in_project(event, name),
        _ => false,
    };
    let (_, tool) = event.tool()?.strip_prefix("mcp__")?.split_once("__")?;
    is_unguarded.then(|| (server_name(name), tool))
}

/// The nearest `.mcp.json` that has the server counts.
fn is_unguarded_in_project(event: &Event, name: &str) -> bool {
    for folder in event.folder().ancestors() {
        let Ok(file) = ClientFile::read(&folder.join(".mcp.json")) else { continue };
        if let Some(entry) = file.entries().into_iter().find(|entry| entry.name == name) {
            return entry.guard_program().is_none();
        }
    }
    false
}
