//! The hooks that need only config. They run at their place in the chain, without a pause.

use super::Session;
use super::dues::{HOUR, MINUTE, period_name};
use super::ledger::Passage;
use super::refusal::Refusal;
use super::report::Turn;
use crate::config::{Hook, LogLevel, Quota, ResultLimits, Stage};
use crate::hooks::listing::{self, REASON};
use crate::json::{Edits, Value};
use crate::mask::is_binary_field;
use crate::store::{Bucket, Key};

impl Session {
    pub(super) fn run_built_in(
        &mut self,
        turn: &mut Turn,
        passage: &mut Passage,
        hook: &Hook,
        index: usize,
    ) -> Result<(), Refusal> {
        let Passage { message, exchange } = passage;
        let rule = || format!("hook:{}", hook.label());
        if let Some(log) = &hook.log {
            self.context.log(turn, LogLevel::Info, "log", None, || {
                let tool = exchange.origin.tool.as_ref().map(|tool| format!(" {}", tool.shown));
                let body = message.body().filter(|_| log.contents);
                let body =
                    body.map(|body| format!(" {}", self.context.excerpt(body, exchange).text()));
                let method = self.context.shown(&exchange.method, 256);
                format!(
                    "{} {method}{}{}",
                    message.kind().as_str(),
                    tool.unwrap_or_default(),
                    body.unwrap_or_default()
                )
            });
            return Ok(());
        }
        let is_call = exchange.is_call() && message.kind() == Stage::Request;
        match (message.kind(), &*exchange.method, &hook.limits, &hook.rate_limit) {
            (Stage::Result, "tools/list", None, None) => {
                let tools = message.field("tools");
                let edits = tools.map(|tools| listing::edit(hook, &self.context.server, tools));
                message.edit(edits.unwrap_or_default()).map_err(Refusal::malformed)
            }
            (
                Stage::Result,
                "tools/call" | "resources/read" | "prompts/get" | "tasks/get" | "tasks/result",
                Some(limits),
                _,
            ) => {
                let why = message.body().and_then(|result| past_limits(limits, result));
                why.map_or(Ok(()), |why| {
                    Err(Refusal::new(rule(), why, "Ask for less, such as a part or a page."))
                })
            }
            (.., Some(quota)) if is_call => {
                self.owe_quota(passage, quota, hook, index);
                Ok(())
            }
            _ if is_call && hook.explain.is_some() => take_reason(passage, rule()),
            _ => Ok(()),
        }
    }

    fn owe_quota(&self, passage: &mut Passage, quota: &Quota, hook: &Hook, index: usize) {
        let arguments = passage.message.field("arguments");
        let path: Vec<_> = quota.by_argument.iter().flat_map(|path| path.split('.')).collect();
        let value =
            arguments.filter(|_| !path.is_empty()).and_then(|arguments| arguments.at(&path));
        let value = value.map(Value::canonical).unwrap_or_default();
        let (dues, principal) = (&mut passage.exchange.dues, &self.context.principal);
        for (limit, period) in [(quota.per_minute, MINUTE), (quota.per_hour, HOUR)] {
            let Some(limit) = limit else { continue };
            let name = period_name(period);
            let key = Key::of(&[hook.label(), &index.to_string(), name, principal, &value]);
            dues.takes.push(Bucket { key, tokens: limit.get().into(), period });
            dues.quotas.push((key, index));
        }
    }
}

/// Moves the model's reason from the arguments to the audit record.
fn take_reason(Passage { message, exchange }: &mut Passage, rule: String) -> Result<(), Refusal> {
    let definition = exchange.origin.tool.as_ref().and_then(|tool| tool.definition());
    let is_the_tools_own = definition.is_some_and(listing::has_own_reason);
    let reason = message.field("arguments").and_then(|arguments| arguments.get(REASON));
    exchange.fields.retain(|(name, _)| name != REASON);
    exchange.fields.extend(reason.map(|reason| (REASON.into(), reason.raw().into())));
    let mut edits = Edits::default();
    match reason.filter(|reason| reason.as_str().is_some_and(|text| !text.trim().is_empty())) {
        _ if is_the_tools_own => {}
        Some(reason) => edits.remove(reason),
        None => {
            return Err(Refusal::new(
                rule,
                "it gives no reason",
                "Call again with a `reason` argument.",
            ));
        }
    }
    message.edit(edits).map_err(Refusal::malformed)
}

fn past_limits(limits: &ResultLimits, result: Value) -> Option<String> {
    let size = result.raw().len();
    if let Some(most) = limits.max_result_bytes.filter(|most| size > *most) {
        return Some(format!("it has {size} bytes, and the limit is {most}"));
    }
    let most = limits.max_binary_bytes?;
    let binary = result.strings().filter(|(string, _)| is_binary_field(*string));
    let size: usize = binary.map(|(_, text)| text.trim_end_matches('=').len() * 3 / 4).sum();
    (size > most).then(|| format!("it has {size} bytes of binary content, and the limit is {most}"))
}
