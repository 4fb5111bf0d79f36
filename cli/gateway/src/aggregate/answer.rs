//! Makes a server's answer to a call into the one that the client is to get.

use callward_wire::code::UNTRANSLATABLE;
use callward_wire::json::{Edits, Value, quoted};
use callward_wire::revision::MODERN;
use callward_wire::{self as wire, Message, MessageKind};

use super::bounded_set::REMEMBERED;
use super::calls::{Call, CallKind};
use super::names;

const LONGEST_LINK: usize = 4096;

/// What has been read from an answer, so that it need not be parsed again.
pub struct Translated {
    /// Absent if nothing in it has to change.
    pub text: Option<String>,
    /// The resources that it links to.
    pub links: Vec<String>,
    pub is_error: bool,
    /// Whether it makes a task of a call that has a progress token.
    pub is_task: bool,
}

pub fn translate(call: &Call, answer: &Message) -> Option<Translated> {
    let body = answer.body()?;
    let is_error = answer.kind() == MessageKind::Error;
    let mut edits = Edits::default();
    names::qualify_ids(&call.server, body, &mut edits);
    if call.uri.as_deref().and_then(names::split_uri).is_some() {
        for uri in elements(body, "contents").filter_map(|content| content.get("uri")) {
            let qualified = names::qualified_uri(&call.server, uri.as_str().unwrap_or_default());
            edits.replace(uri, quoted(&qualified));
        }
    }
    let text = if is_error || !body.is_object() || into_era_of(call, body, &mut edits) {
        (!edits.is_empty()).then(|| edits.apply(answer.root()))
    } else {
        let why = format!(
            "The server `{}` speaks only MCP {MODERN} and wants input or a further request, which \
             Callward cannot translate for a client of an earlier version. Use a client of that \
             version.",
            call.server,
        );
        Some(wire::error(answer.raw_id(), UNTRANSLATABLE, &why, None))
    };
    Some(Translated {
        text,
        links: if call.keeps_links { links(body) } else { Vec::new() },
        is_error,
        is_task: call.progress_token.is_some() && body.get("task").or(body.get("taskId")).is_some(),
    })
}

/// Makes a result valid in the era of its call. False if that cannot be done.
fn into_era_of(call: &Call, result: Value, edits: &mut Edits) -> bool {
    if call.is_modern && !call.is_server_modern {
        wire::add_required(result, call.kind == CallKind::Read, edits);
    } else if call.is_server_modern && !call.is_modern {
        if result.text_of("resultType").is_some_and(|kind| kind != "complete") {
            return false;
        }
        // Its text block says the same, and its `outputSchema` was left out of the list.
        if let Some(content) = result.get("structuredContent").filter(|value| !value.is_object()) {
            edits.remove(content);
        }
    }
    true
}

fn links(result: Value) -> Vec<String> {
    let of_messages = elements(result, "messages").filter_map(|message| message.get("content"));
    let blocks = elements(result, "content").chain(of_messages);
    let uris = blocks.filter_map(|block| block.get("resource").unwrap_or(block).text_of("uri"));
    uris.filter(|uri| uri.len() <= LONGEST_LINK).take(REMEMBERED).map(str::to_owned).collect()
}

fn elements<'j>(object: Value<'j>, key: &str) -> impl Iterator<Item = Value<'j>> + use<'j> {
    object.get(key).into_iter().flat_map(Value::elements)
}
