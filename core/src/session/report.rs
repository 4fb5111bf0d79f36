//! Audit records and the events that go with them. Everything in either is masked first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::allowance::Allowance;
use super::embedding::Posted;
use super::excerpt::Summary;
use super::ledger::Exchange;
use super::message::{Message, State};
use super::refusal::Refusal;
use super::{Body, Event, Outgoing, Side, Step, Verdict};
use crate::config::{Hints, LogLevel, Mode, Target};
use crate::detect::Source;
use crate::guard::Shared;
use crate::json::{Json, Object, Value, quoted};
use crate::mask::{Masker, Vault};
use crate::policy::{Shortlist, Subject};
use crate::printable::{printable, shortened};
use crate::store::{Blocked, EventId, Key};
use crate::{Error, Finding, Kind};

/// What stays the same for a whole session.
pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub vault: Arc<Vault>,
    pub server: String,
    pub principal: String,
    /// The mark that an injection leaves for flow rules.
    pub mark: Key,
    pub allowance: Allowance,
}

/// One call of the host's into the session.
pub(super) struct Turn {
    pub step: Step,
    pub now: SystemTime,
    pub posted: Posted,
}

impl Turn {
    pub fn new(now: SystemTime) -> Self {
        Self { step: Step::default(), now, posted: Posted::default() }
    }

    pub fn decide(&mut self, verdict: Verdict) {
        self.step.verdict = self.step.verdict.max(verdict);
    }

    pub fn send(&mut self, to: Side, text: String) {
        self.step.send.push(Outgoing::untagged(to, Body::Text(text)));
    }

    pub fn forward(&mut self, to: Side, message: Message) {
        self.decide(if message.provenance() == State::Changed {
            Verdict::Changed
        } else {
            Verdict::Pass
        });
        match message.provenance() {
            State::Borrowed => self.step.send.push(Outgoing::untagged(to, Body::Original)),
            _ => self.send(to, message.into_text()),
        }
    }
}

impl Context {
    pub fn masker<'a>(&'a self, tool: Option<&'a str>) -> Masker<'a> {
        let source = Source { server: Some(&self.server), tool };
        Masker { detectors: &self.shared.detectors, vault: &self.vault, source }
    }

    pub fn is_monitoring(&self) -> bool {
        self.shared.config.mode == Mode::Monitor
    }

    pub fn review_command(&self) -> String {
        self.shared.config.command(&format!("review {}", self.server))
    }

    /// Whether a message that `from` began gets its record. A flood gets one each time it doubles.
    pub fn is_recorded(&self, turn: &mut Turn, from: Side) -> bool {
        let spent = if from == Side::Server { self.allowance.spend() } else { Ok(()) };
        if let Some(count) = spent.err().filter(|count| count.is_power_of_two()) {
            let why =
                format!("it sends too much unasked; messages without a record so far: {count}");
            let id = self.record(turn.now, "flood", |record| record.text("reason", &why)).ok();
            self.log(turn, LogLevel::Warn, "flood", id, || why);
        }
        spent.is_ok()
    }

    pub fn shortlist(&self, kind: Target, name: &str, hints: Option<Hints>) -> Shortlist {
        let (server, principal) = (&*self.server, &*self.principal);
        self.shared.policy.shortlist(Subject { kind, server, name, principal, hints })
    }

    /// Whether the policy denies this whatever its arguments, so that lists leave it out.
    pub fn is_denied(&self, kind: Target, name: &str, definition: Option<Value>) -> bool {
        self.shortlist(kind, name, Some(Hints::of(definition))).is_always_denied
    }

    /// Text from a peer or a hook, fit for a record or an event.
    pub fn shown(&self, text: &str, length: usize) -> String {
        let masked = self.masker(None).text(text);
        printable(&shortened(&masked, length)).into_owned()
    }

    pub fn log(
        &self,
        turn: &mut Turn,
        level: LogLevel,
        name: &'static str,
        id: Option<EventId>,
        message: impl FnOnce() -> String,
    ) {
        if level >= self.shared.config.log_level {
            let mode =
                if self.is_monitoring() { " (monitor only, nothing is changed)" } else { "" };
            let message = printable(&format!("{}{mode}: {}", self.server, message())).into_owned();
            turn.step.events.push(Event { level, name, id: id.map(|id| id.to_string()), message });
        }
    }

    pub fn record(
        &self,
        now: SystemTime,
        event: &str,
        fill: impl FnOnce(Object) -> Object,
    ) -> Result<EventId, Error> {
        self.shared.store.audit.write(now, |record| fill(self.heading(event, record)))
    }

    fn heading(&self, event: &str, record: Object) -> Object {
        let record = record.text("event", event).text("server", &self.server);
        let record = record.text("principal", &self.principal);
        record.maybe_raw("monitor", self.is_monitoring().then_some("true"))
    }

    /// Writes a record about `exchange`, with its findings and the fields that hooks attached.
    pub fn record_about(
        &self,
        now: SystemTime,
        event: &str,
        exchange: &Exchange,
        fill: impl FnOnce(Object) -> Object,
    ) -> Result<EventId, Error> {
        self.record(now, event, self.about(exchange, fill))
    }

    /// As [`Context::record_about`], if the exchange can pay its dues.
    pub fn record_paying(
        &self,
        now: SystemTime,
        event: &str,
        exchange: &Exchange,
        fill: impl FnOnce(Object) -> Object,
    ) -> Result<Result<EventId, Blocked>, Error> {
        let fill = self.about(exchange, fill);
        self.shared
            .store
            .record(&exchange.dues.gate(), now, |record| fill(self.heading(event, record)))
    }

    fn about(
        &self,
        exchange: &Exchange,
        fill: impl FnOnce(Object) -> Object,
    ) -> impl FnOnce(Object) -> Object {
        let unusual_method = (!exchange.is_call()).then(|| self.shown(&exchange.method, 256));
        let fields = exchange.fields.iter().map(|(name, json)| format!("{}:{json}", quoted(name)));
        let fields = (!exchange.fields.is_empty()).then(|| {
            let fields = format!("{{{}}}", fields.collect::<Vec<_>>().join(","));
            Json::parse(fields).ok().map(|json| self.excerpt(json.root(), exchange))
        });
        move |mut record: Object| {
            record = record.text("method", unusual_method.as_deref().unwrap_or(&exchange.method));
            record =
                record.maybe_text("tool", exchange.origin.tool.as_ref().map(|tool| &*tool.shown));
            if let Some(call) = exchange.origin.record {
                record = call.write("call", record);
            }
            record = fill(record).maybe_raw("findings", summary(&exchange.findings).as_deref());
            fields
                .flatten()
                .into_iter()
                .fold(record, |record, fields| fields.write("fields", record))
        }
    }

    /// Tells the host what was found in the message that is leaving, and hands it the findings.
    pub fn announce_findings(&self, turn: &mut Turn, exchange: &mut Exchange, id: Option<EventId>) {
        let place = || match &exchange.origin.tool {
            Some(tool) => format!("`{}`", tool.shown),
            None => self.shown(&exchange.method, 64),
        };
        let rules = |injections: bool| {
            let found =
                exchange.findings.iter().filter(|f| (f.kind == Kind::Injection) == injections);
            let mut rules: Vec<_> = found.map(|finding| &*finding.rule).collect();
            let count = rules.len();
            rules.sort_unstable();
            rules.dedup();
            (count > 0).then(|| (count, rules.join(", ")))
        };
        if let Some((count, rules)) = rules(false) {
            self.log(turn, LogLevel::Info, "masked", id, || {
                format!("masked {count} value{} from {} ({rules})", plural(count), place())
            });
        }
        if let Some((_, rules)) = rules(true) {
            self.log(turn, LogLevel::Warn, "flagged", id, || {
                format!("flagged a possible prompt injection from {} ({rules})", place())
            });
        }
        turn.step.findings.append(&mut exchange.findings);
    }

    /// Records a refusal, and answers the request with it if an answer is owed.
    pub fn refuse(
        &self,
        turn: &mut Turn,
        exchange: &mut Exchange,
        refusal: Refusal,
        request: Option<Summary>,
    ) -> Option<EventId> {
        let is_recorded = self.is_recorded(turn, exchange.from);
        let recorded = is_recorded.then(|| self.record_refusal(turn, exchange, &refusal, request));
        let recorded = recorded.flatten();
        let failure = refusal.failure(exchange);
        exchange.watch_end(Verdict::Refused, Some(failure), Some(&refusal.rule));
        let event = recorded.as_ref().map(EventId::to_string);
        let text = refusal.text(exchange, event.as_deref());
        let is_owed = exchange.id.is_some() && !exchange.is_cancelled && !exchange.is_own;
        if is_owed {
            turn.send(exchange.from, refusal.reply(exchange, &text, event.as_deref()));
        }
        turn.decide(if is_owed { Verdict::Refused } else { Verdict::Dropped });
        turn.step.findings.append(&mut exchange.findings);
        if is_recorded {
            self.log(turn, LogLevel::Warn, "refused", recorded, || text);
        }
        recorded
    }

    pub fn record_refusal(
        &self,
        turn: &Turn,
        exchange: &Exchange,
        refusal: &Refusal,
        request: Option<Summary>,
    ) -> Option<EventId> {
        let recorded = self.record_about(turn.now, "refused", exchange, |record| {
            let outcome = if refusal.is_of_answer { "withheld" } else { "refused" };
            let record = record.text("outcome", outcome).text("rule", &refusal.rule);
            let record = record
                .text("reason", &refusal.why)
                .maybe_text("approval", refusal.approval.as_deref());
            request.iter().fold(record, |record, request| request.write(record))
        });
        recorded.ok()
    }

    /// Records a message that is not forwarded and that nobody waits for.
    pub fn drop_message(&self, turn: &mut Turn, from: Side, why: &str) {
        turn.decide(Verdict::Dropped);
        if !self.is_recorded(turn, from) {
            return;
        }
        let fill = |record: Object| record.text("from", from.as_str()).text("reason", why);
        let id = self.record(turn.now, "dropped", fill).ok();
        self.log(turn, LogLevel::Warn, "dropped", id, || {
            format!("dropped a message from the {}: {why}", from.as_str())
        });
    }
}

pub(super) fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// The findings counted by rule, as JSON.
pub(super) fn summary(findings: &[Finding]) -> Option<String> {
    findings.first()?;
    let mut counts = BTreeMap::new();
    for Finding { kind, rule, level, .. } in findings {
        *counts.entry((kind.as_str(), &**rule, level.as_str())).or_insert(0usize) += 1;
    }
    let entries = counts.into_iter().map(|((kind, rule, level), count)| {
        Object::new()
            .text("kind", kind)
            .text("rule", rule)
            .text("level", level)
            .number("count", count)
            .finish()
    });
    Some(crate::wire::array(entries))
}
