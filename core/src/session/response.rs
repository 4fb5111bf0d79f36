//! The way of an answer: pins, masking and screening, hooks in reverse, the audit record, and out.

use super::ledger::Passage;
use super::report::Turn;
use super::{Session, Side};
use crate::config::Stage;
use crate::{DefinitionKind, Kind};

impl Session {
    pub(super) fn answer(&mut self, turn: &mut Turn, mut passage: Passage) {
        match (passage.exchange.is_own, passage.exchange.from) {
            (true, Side::Client) => return self.own_page(turn, passage),
            (true, Side::Server) => {
                return self.form_answered(
                    turn,
                    &passage.exchange,
                    passage.message.root().get("result"),
                );
            }
            _ => {}
        }
        if passage.exchange.from == Side::Client {
            passage.watch_answer_arrive(turn);
            let kind = DefinitionKind::in_result_of(&passage.exchange.method);
            let checked =
                kind.map_or(Ok(()), |kind| self.check_definitions(turn, &mut passage, kind));
            let checked = checked.and_then(|()| self.check_server_round(turn, &passage));
            if let Err(refusal) = checked.and_then(|()| self.inspect_inbound(&mut passage, None)) {
                return self.refuse(turn, passage, refusal);
            }
            self.tasks.remember(&passage);
        }
        let hooks = passage.exchange.chain.hooks.len();
        self.run_hooks(turn, passage, hooks);
    }

    /// Sends an answer that has passed every hook.
    pub(super) fn deliver(&mut self, turn: &mut Turn, mut passage: Passage) {
        let Passage { message, exchange } = &mut passage;
        self.mark_injection(exchange, message.kind());
        if exchange.origin.record.is_some()
            || exchange.dues.leaves.is_some()
            || !exchange.findings.is_empty()
            || !exchange.fields.is_empty()
        {
            let outcome = match message.kind() {
                _ if exchange.findings.iter().any(|finding| finding.kind == Kind::Injection) => {
                    "flagged"
                }
                Stage::Error => "error",
                _ if message.field("isError").is_some_and(|flag| flag.as_bool() == Some(true)) => {
                    "error"
                }
                _ => "ok",
            };
            let is_wanted = self.context.shared.config.audit.include_results;
            let result = message
                .body()
                .filter(|_| is_wanted)
                .map(|body| self.context.excerpt(body, exchange));
            let duration = turn.now.duration_since(exchange.started).unwrap_or_default();
            let recorded = self.context.record_paying(turn.now, "result", exchange, |record| {
                let record = record
                    .text("outcome", outcome)
                    .number("durationMs", duration.as_millis() as u64);
                result.iter().fold(record, |record, result| result.write("result", record))
            });
            match exchange.settle(recorded) {
                Ok(id) => self.context.announce_findings(turn, exchange, Some(id)),
                Err(stop) => return self.divert(turn, passage, stop, 0),
            }
        }
        passage.watch_answer_leave();
        turn.forward(passage.exchange.from, passage.message);
    }
}
