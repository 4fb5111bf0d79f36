//! Keeps the roots of a gateway's users from its servers. Roots are the folders that a client works
//! in. A file server takes them in place of its own, so a user could name any folder of its machine.

use crate::json::{Edits, Value};
use crate::naming::LOCAL;
use crate::pipeline::{Context, Refusal};
use crate::wire::{Message, MessageKind, method};

const NO_ROOTS: &str = r#"{"roots":[]}"#;

/// Empties the roots in a client's message. `method` is its own, or that of the request it answers.
pub(super) fn withhold(
    context: &Context,
    method: &str,
    message: &mut Message,
) -> Result<(), Refusal> {
    let is_passed =
        || context.config().servers.get(context.server()).is_some_and(|it| it.pass_roots);
    if context.principal() == LOCAL || is_passed() {
        return Ok(());
    }
    let mut edits = Edits::default();
    if message.kind() == MessageKind::Result {
        if let Some(result) = message.body().filter(|_| method == method::ROOTS_LIST) {
            edits.replace(result, NO_ROOTS);
        }
    } else {
        // Since 2026-07-28, answers come inside a request, under names that the server chose.
        let answers = message.field("inputResponses").into_iter().flat_map(Value::members);
        for (_, answer) in answers.filter(|(_, answer)| may_be_read_as_roots(*answer)) {
            edits.replace(answer, NO_ROOTS);
        }
    }
    message.edit(edits).map_err(Refusal::malformed)
}

/// Some parsers ignore the case of names, and some take an array for an object's members in order.
fn may_be_read_as_roots(answer: Value) -> bool {
    answer.is_array() || answer.members().any(|(name, _)| name.to_uppercase() == "ROOTS")
}
