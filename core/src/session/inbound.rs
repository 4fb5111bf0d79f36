//! Masks and screens whatever is on its way to the client, and acts on what is found.

use super::Session;
use super::ledger::Passage;
use super::message::Message;
use super::refusal::Refusal;
use crate::DefinitionKind;
use crate::config::{InjectionAction, Stage};
use crate::json::{Json, Value, quoted};
use crate::mask::{Screening, SweepOptions, SweepOutcome};

const WITHHELD: &str = "Callward withheld this text of the server's. It may be a prompt injection.";

impl Session {
    /// Masks and screens text of the server's that may reach the model outside any message, such as
    /// an HTTP error that a transport throws.
    pub fn inspect_text(&self, text: &str) -> String {
        let config = &self.context.shared.config;
        let Ok(json) = Json::parse(quoted(text)) else { return WITHHELD.into() };
        let screening = (config.injection.action != InjectionAction::Off).then(Screening::default);
        let reading =
            SweepOptions { masks: config.redaction.enabled, screening, ..SweepOptions::default() };
        let SweepOutcome { edits, injected, .. } =
            self.context.masker(None).sweep(json.root(), &reading);
        if self.context.is_monitoring() {
            return text.into();
        }
        let is_withheld = injected.is_some() && config.injection.action == InjectionAction::Block;
        let edited = Json::parse(edits.apply(json.root())).ok().filter(|_| !is_withheld);
        edited.as_ref().and_then(|json| json.root().as_str()).unwrap_or(WITHHELD).into()
    }
    /// `before` is the message as it was last inspected, if a hook has changed or replaced it since.
    pub(super) fn inspect_inbound(
        &self,
        Passage { message, exchange }: &mut Passage,
        before: Option<&Message>,
    ) -> Result<(), Refusal> {
        let config = &self.context.shared.config;
        let listed = DefinitionKind::in_result_of(&exchange.method)
            .filter(|_| message.kind() == Stage::Result)
            .and_then(|kind| message.field(kind.member()));
        let screening = (config.injection.action != InjectionAction::Off).then(|| Screening {
            definitions: listed.map_or_else(|| tools_for_sampling(message), |listed| vec![listed]),
            // Pins have dealt with those that the server listed.
            screens_definitions: config.injection.scan_tool_descriptions
                && (listed.is_none() || before.is_some()),
            screened: before
                .iter()
                .flat_map(|old| old.root().strings())
                .map(|(_, text)| text)
                .collect(),
        });
        let schema = exchange.origin.tool.as_ref().and_then(|tool| tool.field("outputSchema"));
        let structured = || message.field("result").or(message.body())?.get("structuredContent");
        let reading = SweepOptions {
            masks: config.redaction.enabled,
            screening,
            // What a hook wrote was not read from a document.
            documents: if before.is_none() { &exchange.origin.documents } else { &[] },
            restored: &exchange.origin.restored,
            schema: schema.and_then(|schema| Some((schema, structured()?))),
        };
        let SweepOutcome { edits, findings, injected, poisoned } =
            self.context.masker(exchange.tool_name()).sweep(message.root(), &reading);
        drop(reading);
        exchange.findings.extend(findings);
        exchange.is_injected |= injected.is_some();
        match poisoned.or(injected.filter(|_| config.injection.action == InjectionAction::Block)) {
            Some(finding) => Err(Refusal::injected(&finding)),
            None => message.edit(edits).map_err(Refusal::malformed),
        }
    }
}

/// The tools that a server offers the client's model when it asks for sampling, in either era.
fn tools_for_sampling<'m>(message: &'m Message) -> Vec<Value<'m>> {
    let nested = message.field("inputRequests").into_iter().flat_map(Value::members);
    let requests = std::iter::once(message.root()).chain(nested.map(|(_, request)| request));
    requests.filter_map(|request| request.at(&["params", "tools"])).collect()
}
