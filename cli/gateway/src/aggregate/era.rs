//! Translates between the revisions that have a handshake and those that do not.

use super::client::Client;
use super::member::Member;
use super::requests::{Call, Kind, raw_id};
use callward_wire::Message;
use callward_wire::json::{Edits, Json, Value};
use callward_wire::{
    self as wire, meta::CAPABILITIES_KEY, meta::CLIENT_KEY, meta::LOG_LEVEL_KEY, meta::VERSION_KEY,
};

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub fn severity(level: Value) -> Option<usize> {
    LOG_LEVELS.iter().position(|known| level.as_str() == Some(known))
}

/// A message that has passed the session, for a server of the other era than the client's.
pub fn for_server(text: String, is_modern: bool, client: &Client) -> String {
    let Ok(json) = Json::parse(&*text) else { return text };
    let (root, mut edits) = (json.root(), Edits::default());
    if root.get("method").is_none() || root.get("id").is_none() {
        return text;
    }
    let params = root.get("params").filter(|params| params.is_object());
    let meta = params.and_then(|params| params.get("_meta")).filter(|meta| meta.is_object());
    let is_identity = |member: Value| {
        matches!(member.key(), Some(VERSION_KEY | CAPABILITIES_KEY | CLIENT_KEY | LOG_LEVEL_KEY))
    };
    match (is_modern, params, meta) {
        (false, _, None) => return text,
        (false, _, Some(meta)) if meta.members().all(|(_, one)| is_identity(one)) => {
            edits.remove(meta)
        }
        (false, _, Some(meta)) => edits.rework(meta, is_identity, &[]),
        (true, _, Some(meta)) => {
            let identity = client.identity();
            edits.rework(meta, is_identity, &[identity[1..identity.len() - 1].into()]);
        }
        (true, Some(params), None) => edits.set(params, &[("_meta", &client.identity())]),
        (true, None, None) => {
            edits.set(root, &[("params", &format!(r#"{{"_meta":{}}}"#, client.identity()))])
        }
    }
    edits.apply(root)
}

/// Makes a result valid in the era of its call, or returns the error to send in its place.
pub fn for_client(
    member: &Member,
    call: &Call,
    answer: &Message,
    edits: &mut Edits,
) -> Option<String> {
    let result = answer.body().filter(|result| result.is_object())?;
    match (call.is_modern, member.is_modern()) {
        (true, false) => wire::add_required(result, call.kind == Kind::Read, edits),
        (false, true) if result.text_of("resultType").is_some_and(|kind| kind != "complete") => {
            let why = format!(
                "The server `{}` speaks only MCP {} and wants input or a further request, which Callward \
                 cannot translate for a client of an earlier revision. Use a client of that revision.",
                member.name,
                wire::revision::MODERN,
            );
            return Some(wire::error(raw_id(answer), wire::code::UNTRANSLATABLE, &why, None));
        }
        (false, true) => {
            // Its text block says the same, and its `outputSchema` was left out of the list.
            result
                .get("structuredContent")
                .filter(|value| !value.is_object())
                .inspect(|value| edits.remove(*value));
        }
        _ => {}
    }
    None
}
