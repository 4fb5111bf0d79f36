//! Works out why a request needs a person, if it does, and keeps the marks that flow rules go by.

use std::borrow::Cow;

use super::Session;
use super::ledger::{Exchange, Passage};
use crate::config::{Action, Stage};
use crate::json::{Type, Value};
use crate::policy::flow::{self, Contents};
use crate::store::{Key, hash_parts};

pub(super) struct Need {
    pub cause: Cause,
    pub rule: Cow<'static, str>,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    OwnState,
    Placeholder,
    Injection,
    Credential,
    Policy,
    /// What the person was asked about no longer holds.
    Lapsed,
}

impl Cause {
    /// Whether a yes may hold for the tool until the connection ends.
    pub fn can_be_remembered(self) -> bool {
        matches!(self, Self::Policy | Self::Credential)
    }
}

impl Session {
    /// The mark of an injection, if it would make this request need a person.
    pub(super) fn mark_to_heed(&self, exchange: &Exchange) -> Option<Key> {
        let tool = exchange.origin.tool.as_ref().filter(|tool| !tool.is_exempt_from_flow)?;
        let acts =
            tool.hints.open_world_hint != Some(false) || tool.hints.read_only_hint != Some(true);
        (acts && self.context.shared.config.flow.after_injection).then_some(self.context.mark)
    }

    /// The gravest first, and whether the arguments were scanned on the way and found clean.
    /// `is_cautioned` says that the mark which it heeds stands.
    pub(super) fn needs(&self, passage: &Passage, is_cautioned: bool) -> (Vec<Need>, bool) {
        let (shared, exchange) = (&self.context.shared, &passage.exchange);
        let arguments = passage.arguments();
        let (mut needs, mut is_clean) = (Vec::new(), false);
        let mut need = |cause, rule: Cow<'static, str>, reason: String| {
            if !self.approvals.is_granted(passage, cause) {
                needs.push(Need { cause, rule, reason });
            }
        };
        if let Some(reason) =
            arguments.and_then(|all| shared.own_state.reached_by(passage.name(), all))
        {
            need(Cause::OwnState, "own-state".into(), reason.into());
        }
        if let Some(tool) = exchange.origin.tool.as_ref().filter(|tool| !tool.is_exempt_from_flow) {
            let reaches_out = tool.hints.open_world_hint != Some(false);
            if is_cautioned {
                let reason = "a likely prompt injection reached the model in the last ten minutes, and this tool \
                    may write or reach the outside; a yes also ends this caution";
                need(Cause::Injection, "flow.afterInjection".into(), reason.into());
            }
            if reaches_out
                && shared.config.flow.credentials_out
                && !shared.config.redaction.redact_arguments
                && let Some(all) = arguments
            {
                match flow::contents_of(&shared.config, self.context.masker(Some(&tool.name)), all)
                {
                    Contents::Clean => is_clean = true,
                    Contents::Credential(rule) => {
                        let reason = format!(
                            "its arguments hold a credential ({rule}), and this tool may reach the outside"
                        );
                        need(Cause::Credential, "flow.credentialsOut".into(), reason);
                    }
                    Contents::Other => {}
                }
            }
        }
        if let Some(ruling) = exchange.ruling.filter(|ruling| ruling.action == Action::Approve) {
            need(Cause::Policy, ruling.name().into(), ruling.describe(&shared.config));
        }
        (needs, is_clean)
    }

    /// Notes that an injection of level `block` is about to reach the model.
    pub(super) fn mark_injection(&self, exchange: &mut Exchange, stage: Stage) {
        // Clients show notifications to the person, if to anyone.
        if std::mem::take(&mut exchange.is_injected) && stage != Stage::Notification {
            exchange.dues.leaves = Some((self.context.mark, flow::CAUTION));
        }
    }

    /// What a yes is bound to.
    pub(super) fn digest(&self, passage: &Passage, needs: &[Need]) -> String {
        let arguments = passage.arguments();
        // The canonical form rounds long numbers, so those count as they are written too.
        let numbers =
            arguments.into_iter().flat_map(Value::descendants).filter(|v| v.kind() == Type::Number);
        let long = numbers.map(Value::raw).filter(|digits| digits.len() > 15);
        // With either of these the same arguments do something else, as when a path has become a
        // link, so a yes that was given without them does not count.
        let with =
            |cause, word| if needs.iter().any(|need| need.cause == cause) { word } else { "" };
        let canonical = arguments.map(Value::canonical).unwrap_or_default();
        let (who, method) = (&*self.context, &*passage.exchange.method);
        let parts: [&str; 7] = [
            &who.principal,
            &who.server,
            method,
            passage.name(),
            &canonical,
            with(Cause::Placeholder, "restores"),
            with(Cause::OwnState, "own-state"),
        ];
        hex::encode(hash_parts(parts.into_iter().chain(long.collect::<Vec<_>>())))
    }
}
