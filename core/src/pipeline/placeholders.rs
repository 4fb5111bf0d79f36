//! The stages that undo, in a call's arguments, what masking did to earlier results.

use super::call::Call;
use super::context::Context;
use super::payload::Payload;
use super::reason::{Cause, Reason};
use super::refusal::Refusal;
use crate::json::Edits;
use crate::mask::{Coverage, Declared, Document, Misplaced, Targets, WriteBack};

const MOST_FINDINGS: usize = 256;

pub(super) fn remove_notices(
    context: &Context,
    call: &Call,
    payload: &mut dyn Payload,
) -> Result<(), Refusal> {
    let Some((tool, arguments)) = call.tool().zip(payload.field("arguments")) else {
        return Ok(());
    };
    let documents = || Targets::new(&tool.declared, arguments).documents;
    let edits = context.masker(Some(&tool.name)).remove_notices(arguments, documents);
    payload.edit(edits).map_err(Refusal::malformed)
}

/// Sets `edits` to those that put masked values back, and notes the call's documents for its result.
/// A value that would go anywhere but home is a reason to ask.
pub(super) fn restore(
    context: &Context,
    call: &mut Call,
    payload: &dyn Payload,
    edits: &mut Edits,
) -> Result<Option<Reason>, Refusal> {
    let keeper = context.keeper(call.started());
    let origin = &mut call.origin;
    let Some((tool, arguments)) = origin.tool.as_deref().zip(payload.field("arguments")) else {
        let uri = payload.field("uri").and_then(|uri| uri.as_str());
        origin.documents = uri.and_then(Document::of_uri).into_iter().collect();
        return Ok(None);
    };
    // A local tool is the host's code, which like a hook never gets a masked value.
    let nothing = tool.local.map(|_| Declared::default());
    let targets = Targets::new(nothing.as_ref().unwrap_or(&tool.declared), arguments);
    if context.config().redaction.enabled {
        keeper.recall(&targets.documents);
        keeper.recall_overwritten(arguments, &targets).map_err(Refusal::state)?;
        keeper.recall_placeholders(arguments, &targets.documents).map_err(Refusal::state)?;
    }
    let attempt = |is_approved| -> Result<WriteBack, Misplaced> {
        let mut write_back = WriteBack::new(is_approved);
        if context.config().redaction.enabled {
            context.masker(Some(&tool.name)).restore(
                arguments,
                &targets,
                &keeper,
                &mut write_back,
            )?;
        }
        Ok(write_back)
    };
    let (write_back, reason) = match attempt(false) {
        Ok(write_back) => (write_back, None),
        Err(mut misplaced) => {
            misplaced.read = misplaced.read.map(|name| context.shown(&name, 300));
            let can_be_approved = misplaced.can_be_approved && tool.local.is_none();
            let write_back = match can_be_approved.then(|| attempt(true)) {
                Some(Ok(write_back)) => write_back,
                _ => return Err(Refusal::misplaced(&misplaced)),
            };
            let mut why = misplaced.problem.to_owned();
            if !write_back.transfers.is_empty() {
                let transfers = context.shown(&write_back.transfers.join(", "), 1200);
                why += &format!(". Approving would send a secret {transfers}");
            }
            why += &format!(". {}", misplaced.advice().trim_end_matches('.'));
            (write_back, Some(Reason::new(Cause::Placeholder, "placeholder", why)))
        }
    };
    keeper.note_moved(&write_back.moved).map_err(Refusal::state)?;
    (origin.documents, origin.restored) = (targets.documents, write_back.restored);
    *edits = write_back.edits;
    Ok(reason)
}

/// Notes the documents of a call that did not pass the pipeline, for its result.
pub(crate) fn note_documents(call: &mut Call, request: &dyn Payload) {
    if let Some((tool, arguments)) = call.origin.tool.as_deref().zip(request.field("arguments")) {
        call.origin.documents = Targets::new(&tool.declared, arguments).documents;
    }
}

pub(super) fn mask_arguments(
    context: &Context,
    call: &mut Call,
    payload: &dyn Payload,
    edits: &mut Edits,
) {
    if context.config().redaction.redact_arguments
        && let Some(arguments) = payload.field("arguments")
    {
        let mut findings = Vec::new();
        context.masker(call.tool_name()).hide(arguments, Coverage::All, edits, |finding, _, _| {
            if findings.len() < MOST_FINDINGS {
                findings.push(finding.clone());
            }
        });
        call.notes.findings = findings;
    }
}
