//! Audit records and the events that go with them. Everything in either is masked first.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::embedding::Posted;
use super::ledger::{Exchange, Passage};
use super::message::{Message, State};
use super::refusal::Refusal;
use super::{Body, Event, Outgoing, Side, Step, Verdict};
use crate::config::{Hints, LogLevel, Mode, Target};
use crate::detect::Source;
use crate::guard::Shared;
use crate::json::{Edits, Json, Object, Value, quoted};
use crate::mask::{Masker, Vault};
use crate::policy::{Shortlist, Subject};
use crate::printable::{head, printable, shortened};
use crate::store::{Barrier, EventId, Key};
use crate::{Error, Finding, Kind};

/// How much of a call's arguments, result or attached fields one record holds.
pub(super) const EXCERPT_BYTES: usize = 4096;

/// What stays the same for a whole session.
pub(super) struct Context {
    pub shared: Arc<Shared>,
    pub vault: Arc<Vault>,
    pub server: String,
    pub principal: String,
    /// The mark that an injection leaves for flow rules.
    pub mark: Key,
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
        self.step.send.push(Outgoing { to, body: Body::Text(text) });
    }

    pub fn forward(&mut self, to: Side, message: Message) {
        self.decide(if message.state == State::Changed { Verdict::Changed } else { Verdict::Pass });
        match message.state {
            State::Borrowed => self.step.send.push(Outgoing { to, body: Body::Original }),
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
    ) -> Result<Result<EventId, Barrier>, Error> {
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

    pub fn excerpt(&self, value: Value, exchange: &Exchange) -> Excerpt {
        Self::excerpt_of(value, self.masker(exchange.tool_name()).json(value))
    }

    /// `masked` is the text of `value`, and is borrowed if masking changed nothing.
    fn excerpt_of(value: Value, masked: Cow<str>) -> Excerpt {
        // In valid JSON a line break is only ever white space.
        let whole = |json: &str| match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
            None => Excerpt::Whole(json.into()),
            Some(_) => Excerpt::Whole(json.replace(['\n', '\r'], " ")),
        };
        if masked.len() <= EXCERPT_BYTES {
            return whole(&masked);
        }
        // A long text must not crowd out the path that follows it.
        let may_fit = value.descendants().nth(EXCERPT_BYTES).is_none();
        let is_changed = matches!(masked, Cow::Owned(_));
        let json = (may_fit && is_changed).then(|| Json::parse(&*masked).ok()).flatten();
        let root = json.as_ref().map(Json::root).or((may_fit && !is_changed).then_some(value));
        let shorter = |length| Some(with_short_strings(root?, length));
        let fitting =
            [1024, 128].into_iter().filter_map(shorter).find(|json| json.len() <= EXCERPT_BYTES);
        fitting
            .map_or_else(|| Excerpt::Cut(head(&masked, EXCERPT_BYTES).into()), |json| whole(&json))
    }

    /// What a record says of a client's request. `is_clean` says that its arguments need no masking.
    pub fn summarise(&self, passage: &Passage, is_clean: bool) -> Summary {
        let name = match passage.exchange.target() {
            Some(kind @ (Target::Prompt | Target::Resource)) => {
                Some((kind.as_str(), self.shown(passage.name(), 1024)))
            }
            _ => None,
        };
        let is_wanted =
            self.shared.config.audit.include_arguments && self.shared.store.audit.is_kept();
        let arguments = passage.message.field("arguments").filter(|_| is_wanted);
        Summary {
            name,
            arguments: arguments.map(|arguments| match is_clean {
                true => Self::excerpt_of(arguments, arguments.raw().into()),
                false => self.excerpt(arguments, &passage.exchange),
            }),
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
        let recorded = self.record_about(turn.now, "refused", exchange, |record| {
            let outcome = if refusal.is_of_answer { "withheld" } else { "refused" };
            let record = record.text("outcome", outcome).text("rule", &refusal.rule);
            let record = record
                .text("reason", &refusal.why)
                .maybe_text("approval", refusal.approval.as_deref());
            request.iter().fold(record, |record, request| request.write(record))
        });
        let failure = refusal.failure(exchange);
        exchange.watch_end(Verdict::Refused, Some(failure), Some(&refusal.rule));
        let event = recorded.as_ref().ok().map(EventId::to_string);
        let text = refusal.text(exchange, event.as_deref());
        let is_owed = exchange.id.is_some() && !exchange.is_cancelled && !exchange.is_own;
        if is_owed {
            turn.send(exchange.from, refusal.reply(exchange, &text, event.as_deref()));
        }
        turn.decide(if is_owed { Verdict::Refused } else { Verdict::Dropped });
        turn.step.findings.append(&mut exchange.findings);
        self.log(turn, LogLevel::Warn, "refused", recorded.clone().ok(), || text);
        recorded.ok()
    }

    /// Records a message that is not forwarded and that nobody waits for.
    pub fn drop_message(&self, turn: &mut Turn, from: Side, why: &str) {
        let fill = |record: Object| record.text("from", from.as_str()).text("reason", why);
        let id = self.record(turn.now, "dropped", fill).ok();
        turn.decide(Verdict::Dropped);
        self.log(turn, LogLevel::Warn, "dropped", id, || {
            format!("dropped a message from the {}: {why}", from.as_str())
        });
    }
}

pub(super) struct Summary {
    /// The key and the name of a prompt or a resource.
    name: Option<(&'static str, String)>,
    arguments: Option<Excerpt>,
}

impl Summary {
    pub fn write(&self, record: Object) -> Object {
        let record = self.name.iter().fold(record, |record, (key, name)| record.text(key, name));
        self.arguments.iter().fold(record, |record, arguments| arguments.write("arguments", record))
    }
}

fn with_short_strings(json: Value, length: usize) -> String {
    let mut edits = Edits::default();
    for (string, text) in
        json.strings().filter(|(string, text)| text.len() > length && !string.is_key())
    {
        edits.replace(string, quoted(&shortened(text, length)));
    }
    edits.apply(json)
}

/// Masked JSON for a record.
pub(super) enum Excerpt {
    Whole(String),
    /// The start of its text.
    Cut(String),
}

impl Excerpt {
    pub fn write(&self, key: &str, record: Object) -> Object {
        match self {
            Self::Whole(json) => record.raw(key, json),
            Self::Cut(text) => record.text(&format!("{key}Cut"), text),
        }
    }

    pub fn text(&self) -> &str {
        let (Self::Whole(text) | Self::Cut(text)) = self;
        text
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
    Some(format!("[{}]", entries.collect::<Vec<_>>().join(",")))
}
