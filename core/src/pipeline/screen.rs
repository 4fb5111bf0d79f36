//! The stage that masks secrets and looks for injections in whatever is on its way to the model.

use super::call::Call;
use super::context::Context;
use super::payload::{Definitions, Payload};
use super::refusal::Refusal;
use crate::config::InjectionAction;
use crate::json::{Json, quoted};
use crate::mask::{Screening, SweepOptions, SweepOutcome};

const WITHHELD: &str = "Callward withheld this text of the server's. It may be a prompt injection.";

pub(super) fn message(
    context: &Context,
    call: &mut Call,
    payload: &mut dyn Payload,
) -> Result<(), Refusal> {
    let config = context.config();
    let before_hook = call.progress.take_before_hook();
    let screening = (config.injection.action != InjectionAction::Off).then(|| {
        let Definitions { parts, are_pinned } = payload.definitions();
        let earlier = before_hook.iter().flat_map(|json| json.root().strings());
        Screening {
            definitions: parts,
            screens_definitions: config.injection.scan_tool_descriptions
                && (!are_pinned || before_hook.is_some()),
            screened: earlier.map(|(_, text)| text).collect(),
        }
    });
    let schema = call.tool().and_then(|tool| tool.field("outputSchema"));
    let structured = || payload.field("result").or(payload.body())?.get("structuredContent");
    let options = SweepOptions {
        masks: config.redaction.enabled,
        screening,
        // What a hook wrote was not read from a document.
        documents: if before_hook.is_none() { &call.origin.documents } else { &[] },
        restored: &call.origin.restored,
        schema: schema.and_then(|schema| Some((schema, structured()?))),
    };
    let SweepOutcome { edits, findings, injected, poisoned, passages } =
        context.masker(call.tool_name()).sweep(payload.whole(), &options);
    drop(options);
    call.notes.findings.extend(findings);
    call.notes.passages.extend(passages);
    match poisoned.or(injected.filter(|_| config.injection.action == InjectionAction::Block)) {
        Some(finding) => Err(Refusal::injected(&finding)),
        None => payload.edit(edits).map_err(Refusal::malformed),
    }
}

/// The same for a text that belongs to no call.
pub(crate) fn text(context: &Context, text: &str) -> String {
    let config = context.config();
    let Ok(json) = Json::parse(quoted(text)) else { return WITHHELD.into() };
    let screening = (config.injection.action != InjectionAction::Off).then(Screening::default);
    let options =
        SweepOptions { masks: config.redaction.enabled, screening, ..SweepOptions::default() };
    let SweepOutcome { edits, injected, .. } = context.masker(None).sweep(json.root(), &options);
    if injected.is_some() && config.injection.action == InjectionAction::Block {
        return WITHHELD.into();
    }
    let edited = Json::parse(edits.apply(json.root())).ok();
    edited.as_ref().and_then(|json| json.root().as_str()).unwrap_or(WITHHELD).into()
}
