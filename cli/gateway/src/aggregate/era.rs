//! Translates a request between the revisions that have a handshake and those that do not.

use callward_wire::json::{Edits, Object, Value};
use callward_wire::meta::{CAPABILITIES_KEY, CLIENT_KEY, LOG_LEVEL_KEY, VERSION_KEY};
use callward_wire::{ClientHello, Message, MessageKind};

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// The rank of a log level, from 0 for the least severe.
pub fn severity(level: Value) -> Option<usize> {
    LOG_LEVELS.iter().position(|known| level.as_str() == Some(known))
}

/// A message that has passed the session, for a server of the other era than the client's. Nothing
/// if it needs no change.
pub fn for_server(text: &str, is_server_modern: bool, client: &ClientHello) -> Option<String> {
    let request = Message::parse(text.as_bytes()).filter(|it| it.kind() == MessageKind::Request)?;
    let params = request.body().filter(|params| params.is_object());
    let meta = request.field("_meta").filter(|meta| meta.is_object());
    let is_modern_key = |member: Value| {
        matches!(member.key(), Some(VERSION_KEY | CAPABILITIES_KEY | CLIENT_KEY | LOG_LEVEL_KEY))
    };
    let mut edits = Edits::default();
    if is_server_modern {
        let ours = client.modern_meta();
        if let Some(meta) = meta {
            let members = &ours[1..ours.len() - 1];
            edits.rework(meta, is_modern_key, &[members.into()]);
        } else if let Some(params) = params {
            edits.set(params, &[("_meta", &ours)]);
        } else {
            edits.set(request.root(), &[("params", &Object::new().raw("_meta", &ours).finish())]);
        }
    } else if meta?.members().all(|(_, member)| is_modern_key(member)) {
        edits.remove(meta?);
    } else {
        edits.rework(meta?, is_modern_key, &[]);
    }
    Some(edits.apply(request.root()))
}
