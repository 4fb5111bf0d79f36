//! The stage that masks secrets and looks for injections in whatever is on its way to the model.

use super::call::Call;
use super::context::Context;
use super::payload::{Definitions, Payload};
use super::refusal::Refusal;
use super::report::Report;
use crate::config::{InjectionAction, LogLevel};
use crate::json::{Json, quoted};
use crate::mask::{Screening, SweepOptions, SweepOutcome};

const WITHHELD: &str = "Callward removed this text from the server, because it may be a prompt \
    injection.";

pub(super) fn message(
    context: &Context,
    report: &mut Report,
    call: &mut Call,
    payload: &mut dyn Payload,
) -> Result<(), Refusal> {
    let config = context.config();
    let before_hook = call.progress.take_before_hook();
    let Definitions { parts, are_pinned } = payload.definitions();
    // Clients ask for the same long list again and again.
    let list = parts.first().filter(|_| are_pinned && before_hook.is_none());
    let list = list.map(|list| (*list, context.hash_of_list(list.raw())));
    let screening = (config.injection.action != InjectionAction::Off).then(|| {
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
    let explains_masks = !context.has_explained_masks() && has_room_for_text(call, payload);
    let keeper = context.keeper(call.started());
    if config.redaction.enabled {
        keeper.recall(&call.origin.documents);
    }
    let options = SweepOptions {
        masks: config.redaction.enabled,
        explains_masks,
        stores_all: keeper.store.takes_all(),
        screening,
        found_clean: list.filter(|(_, hash)| context.is_clean_list(*hash)).map(|(list, _)| list),
        // What a hook wrote was not read from a document.
        documents: if before_hook.is_none() { &call.origin.documents } else { &[] },
        restored: &call.origin.restored,
        schema: schema.and_then(|schema| Some((schema, structured()?))),
    };
    let mut masker = context.masker(call.tool_name());
    let path = match options.documents {
        [only] if masker.detectors.has_path_exceptions() => Some(only.normal_name()),
        _ => None,
    };
    masker.source.path = path.as_deref();
    let SweepOutcome {
        edits,
        findings,
        copies,
        injected,
        poisoned,
        records,
        has_strays,
        has_explained,
        passages,
    } = masker.sweep(payload.whole(), &options);
    drop(options);
    if let Some((_, hash)) = list.filter(|_| findings.is_empty() && edits.is_empty()) {
        context.note_clean_list(hash);
    }
    if has_explained {
        context.note_masks_explained();
    }
    if has_strays {
        report.log(context, LogLevel::Warn, "stray_placeholder", None, || {
            let command = config.command("restore");
            format!("a file holds placeholders in place of its secrets; run `{command}`")
        });
    }
    // A monitor shows the values themselves, so none can be lost.
    if !records.is_empty() && !context.is_monitoring() {
        call.notes.unstored = records;
    }
    call.notes.findings.extend(findings);
    report.findings.extend(copies);
    call.notes.passages.extend(passages);
    match poisoned.or(injected.filter(|_| config.injection.action == InjectionAction::Block)) {
        Some(finding) => Err(Refusal::injected(&finding)),
        None => payload.edit(edits).map_err(Refusal::malformed),
    }
}

/// Whether the message is a result in which a text of ours can stand apart from the server's.
fn has_room_for_text(call: &Call, payload: &dyn Payload) -> bool {
    let has = |member| payload.body().is_some_and(|result| result.get(member).is_some());
    if call.is_tool_call() { has("content") || has("structuredContent") } else { has("contents") }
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
