//! The way of a request or notification: admission, hooks, a second look at what they changed,
//! restoring placeholders, the audit record, and out.

use std::sync::Arc;
use std::time::Duration;

use super::catalog::Tool;
use super::ledger::Passage;
use super::message::Id;
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::config::{Action, Fallback, LogLevel, Stage};
use crate::json::Edits;
use crate::mask::{Declared, Document, Reach, Targets, Writing};
use crate::pins::Standing;

/// The requests that fetch or do something, and so are recorded.
const RECORDED: [&str; 3] = ["tools/call", "resources/read", "prompts/get"];

/// Where a call goes once its tool is known.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    /// The first hook that has not seen it.
    pub next_hook: usize,
    /// Whether we have just listed the server's tools for it.
    pub is_listed: bool,
}

impl Session {
    pub(super) fn request(&mut self, turn: &mut Turn, mut passage: Passage) {
        if let Err(refusal) = self.check_envelope(&passage) {
            return self.refuse(turn, passage, refusal);
        }
        if passage.exchange.method == "notifications/cancelled" && self.cancel(turn, &passage) {
            return turn.decide(Verdict::Dropped);
        }
        self.tasks.attach(&mut passage);
        if passage.exchange.from == Side::Client {
            return self.admit(turn, passage, Admission { next_hook: 0, is_listed: false });
        }
        if passage.exchange.method == "notifications/tools/list_changed" {
            self.catalog.go_stale();
        }
        match self.inspect_inbound(&mut passage, None) {
            Ok(()) => self.run_hooks(turn, passage, 0),
            Err(refusal) => self.refuse(turn, passage, refusal),
        }
    }

    fn check_envelope(&self, Passage { exchange, .. }: &Passage) -> Result<(), Refusal> {
        let limits = &self.context.shared.config.limits;
        match &exchange.id {
            _ if self.is_closed => Err(Refusal::closed()),
            // Some servers would carry it out all the same, and nobody would see the result.
            None if RECORDED.contains(&&*exchange.method) => {
                Err(Refusal::malformed("it has no id"))
            }
            Some((id, _)) if self.ledger.is_in_use(exchange.from, id) => {
                Err(Refusal::malformed("another open request has its id"))
            }
            Some(_) if !self.ledger.has_room(exchange.from, 0, limits) => Err(Refusal::crowded()),
            _ => Ok(()),
        }
    }

    /// Returns whether the request was still with us, so that the other side need not hear of it.
    fn cancel(&mut self, turn: &mut Turn, Passage { message, exchange }: &Passage) -> bool {
        let Some(id) = message.field("requestId").and_then(Id::of) else { return false };
        let ticket = self.ledger.ticket_of(exchange.from, &id);
        let Some(held) = ticket.and_then(|ticket| self.withdraw(turn, ticket)) else {
            self.ledger.cancel(exchange.from, id);
            return false;
        };
        if RECORDED.contains(&&*held.passage.exchange.method) {
            let outcome = |record: crate::json::Object| record.text("outcome", "cancelled");
            let _ = self.context.record_about(turn.now, "result", &held.passage.exchange, outcome);
        }
        true
    }

    /// Checks a client's message on arrival, and again whenever a hook has changed it.
    pub(super) fn admit(&mut self, turn: &mut Turn, mut passage: Passage, admission: Admission) {
        let checked = match &*passage.exchange.method {
            "tools/call" => match self.find_tool(&passage, admission.is_listed) {
                Ok(Some(tool)) => self.check_call(turn, &mut passage, tool),
                Ok(None) => return self.list_first(turn, passage, admission.next_hook),
                Err(refusal) => Err(refusal),
            },
            "prompts/get" => self.check_prompt(&passage),
            _ => Ok(()),
        };
        match checked {
            Ok(()) => self.run_hooks(turn, passage, admission.next_hook),
            Err(refusal) => self.refuse(turn, passage, refusal),
        }
    }

    /// The tool that is called, or nothing if the server has to be asked about it first.
    fn find_tool(
        &mut self,
        passage: &Passage,
        is_listed: bool,
    ) -> Result<Option<Arc<Tool>>, Refusal> {
        let name = passage.message.field("name").and_then(|name| name.as_str());
        let name = name.ok_or_else(|| Refusal::bad_params("it names no tool"))?;
        if passage.message.field("arguments").is_some_and(|all| !all.is_object() && !all.is_null())
        {
            return Err(Refusal::bad_params("its arguments are not an object"));
        }
        if passage.exchange.tool_name() == Some(name) {
            return Ok(passage.exchange.origin.tool.clone());
        }
        Ok(self.catalog.tool(&self.context, &passage.exchange.chain, name, is_listed))
    }

    fn check_call(
        &mut self,
        turn: &Turn,
        passage: &mut Passage,
        tool: Arc<Tool>,
    ) -> Result<(), Refusal> {
        let Passage { message, exchange } = passage;
        let is_counted =
            exchange.origin.tool.replace(tool.clone()).is_some_and(|old| old.name == tool.name);
        let (config, masker) = (&self.context.shared.config, self.context.masker(Some(&tool.name)));
        if let Some(arguments) = message.field("arguments") {
            let documents = || Targets::new(&tool.declared, arguments).documents;
            let notices = masker.remove_notices(arguments, documents);
            message.edit(notices).map_err(Refusal::malformed)?;
        }
        if tool.ruling.action == Action::Deny {
            return Err(Refusal::denied(config, tool.ruling));
        }
        // A hook may yet answer for a tool that the server lacks, or rename it.
        if tool.standing != Standing::Unlisted {
            Refusal::untrusted(tool.standing, &self.context.server).map_or(Ok(()), Err)?;
        }
        if let Some((bucket, rate)) = tool.bucket.filter(|_| !is_counted) {
            let counters = self.context.shared.store.counters().map_err(Refusal::state)?;
            let limit =
                |wait| Refusal::too_fast("rateLimit", &format!("{rate} calls a minute"), wait);
            counters.take(bucket, rate, Duration::from_secs(60), turn.now).map_err(limit)?;
        }
        Ok(())
    }

    fn check_prompt(&self, passage: &Passage) -> Result<(), Refusal> {
        let name = passage.message.field("name").and_then(|name| name.as_str());
        let standing = name.and_then(|name| self.catalog.withheld_prompts.get(name));
        standing
            .and_then(|standing| Refusal::untrusted(*standing, &self.context.server))
            .map_or(Ok(()), Err)
    }

    /// Sends a request or notification that has passed every hook.
    pub(super) fn dispatch(&mut self, turn: &mut Turn, mut passage: Passage) {
        if let Err(refusal) = self.prepare(turn, &mut passage) {
            return self.refuse(turn, passage, refusal);
        }
        if let Some(index) = passage.exchange.origin.tool.as_ref().and_then(|tool| tool.local)
            && passage.exchange.is_call()
        {
            return self.ask_local_tool(turn, passage, index);
        }
        turn.forward(passage.exchange.from.other(), passage.message);
        self.ledger.open(passage.exchange);
    }

    fn prepare(&mut self, turn: &mut Turn, passage: &mut Passage) -> Result<(), Refusal> {
        let mut edits = Edits::default();
        if let Some(tool) =
            passage.exchange.origin.tool.clone().filter(|_| passage.exchange.is_call())
        {
            Refusal::untrusted(tool.standing, &self.context.server).map_or(Ok(()), Err)?;
            self.check_approval(&tool)?;
            edits = self.restore(passage, &tool)?;
        }
        let Passage { message, exchange } = passage;
        if exchange.method == "resources/read" {
            let uri = message.field("uri").and_then(|uri| uri.as_str());
            exchange.origin.documents.extend(uri.and_then(Document::of_uri));
        }
        if let Some(arguments) = message.field("arguments")
            && self.context.shared.config.redaction.redact_arguments
            && exchange.from == Side::Client
        {
            let mut findings = Vec::new();
            let masker = self.context.masker(exchange.tool_name());
            masker.hide(arguments, Reach::All, &mut edits, |finding, _, _| {
                findings.extend((findings.len() < 256).then(|| finding.clone()));
            });
            exchange.findings = findings;
        }
        if message.stage == Stage::Request {
            self.keep_params_for_hooks(message, exchange);
        }
        self.record_request(turn, passage, edits)
    }

    /// Records the request as the model wrote it, and then makes `edits`.
    pub(super) fn record_request(
        &self,
        turn: &mut Turn,
        Passage { message, exchange }: &mut Passage,
        edits: Edits,
    ) -> Result<(), Refusal> {
        let is_recorded = exchange.from == Side::Client && RECORDED.contains(&&*exchange.method);
        let arguments = is_recorded.then(|| self.context.arguments(message, exchange)).flatten();
        let prompt = message.field("name").filter(|_| exchange.method == "prompts/get");
        let prompt = prompt.and_then(|name| Some(self.context.shown(name.as_str()?, 256)));
        message.edit(edits).map_err(Refusal::malformed)?;
        if is_recorded || !exchange.findings.is_empty() || !exchange.fields.is_empty() {
            let restored = exchange.origin.restored.len();
            let id = self.context.record_about(
                turn.now,
                if is_recorded { "call" } else { "message" },
                exchange,
                |record| {
                    let record = record.maybe_text("prompt", prompt.as_deref());
                    let record =
                        if restored > 0 { record.number("restored", restored) } else { record };
                    arguments
                        .iter()
                        .fold(record, |record, arguments| arguments.write("arguments", record))
                },
            );
            let id = id.map_err(Refusal::state)?;
            exchange.fields.clear();
            exchange.origin.record = exchange.origin.record.or(is_recorded.then_some(id));
            self.context.log(turn, LogLevel::Debug, "call", Some(id), || {
                let tool = exchange.origin.tool.as_ref().map_or("", |tool| &tool.shown);
                format!("{} {tool}", self.context.shown(&exchange.method, 64))
            });
            self.context.announce_findings(turn, exchange, Some(id));
        }
        Ok(())
    }

    fn check_approval(&self, tool: &Tool) -> Result<(), Refusal> {
        let config = &self.context.shared.config;
        if tool.ruling.action == Action::Approve && config.approval.fallback == Fallback::Deny {
            let why = "it needs approval, and nobody can be asked";
            return Err(Refusal::new(tool.ruling.name(), why, "Tell the user."));
        }
        Ok(())
    }

    /// The edits that put masked values back. Notes the call's documents for its result.
    fn restore(
        &self,
        Passage { message, exchange }: &mut Passage,
        tool: &Tool,
    ) -> Result<Edits, Refusal> {
        let Some(arguments) = message.field("arguments") else { return Ok(Edits::default()) };
        // A local tool is the host's code, which like a hook never gets a masked value.
        let nothing = tool.local.map(|_| Declared::default());
        let targets = Targets::new(nothing.as_ref().unwrap_or(&tool.declared), arguments);
        let mut writing = Writing::default();
        if self.context.shared.config.redaction.enabled {
            let restored =
                self.context.masker(Some(&tool.name)).restore(arguments, &targets, &mut writing);
            restored.map_err(|mut misplaced| {
                misplaced.read = misplaced.read.map(|name| self.context.shown(&name, 300));
                Refusal::misplaced(&misplaced)
            })?;
        }
        (exchange.origin.documents, exchange.origin.restored) =
            (targets.documents, writing.restored);
        Ok(writing.edits)
    }
}
