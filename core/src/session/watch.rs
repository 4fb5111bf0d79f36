//! Follows a client's request for the observer, and reports it when it is dropped, however it ends.

use std::time::{Duration, SystemTime};

use super::ledger::{Exchange, Passage};
use super::message::{Message, State};
use super::report::{Context, Turn};
use super::{Step, Verdict};
use crate::config::Stage;
use crate::json::{Edits, Object, Value, quoted};
use crate::observe::{Failure, Observer, Request, Span, known_method};
use crate::pins::Standing;
use crate::wire::{code::CLOSED, code::TRANSPORT_FAILED, meta::VERSION_KEY};

const TRACEPARENT: &str = "traceparent";

pub(super) struct Watch {
    observer: Observer,
    request: Request,
    sent: Option<SystemTime>,
    answered: Option<SystemTime>,
}

impl Context {
    pub fn watch(&self, turn: &Turn, request: &Message) -> Option<Box<Watch>> {
        let observer = self.shared.observer.get()?.clone();
        let (id, meta) = (request.root().get("id")?, request.field("_meta"));
        let noted = |key| meta.and_then(|meta| meta.text_of(key));
        let shown = |text: &str| self.shown(text, 128);
        let ratio =
            self.shared.config.traces.as_ref().map(|traces| traces.sample_ratio.unwrap_or(1.0));
        let caller = noted(TRACEPARENT).or(turn.posted.traceparent.as_deref());
        let prompt = request.field("name").filter(|_| request.method() == "prompts/get");
        let written = turn.posted.id.as_deref().unwrap_or(id.raw());
        let request = Request {
            server: self.server.clone(),
            method: known_method(request.method()),
            tool: None,
            prompt: prompt.and_then(Value::as_str).map(shown),
            id: shown(written.trim_matches('"')),
            revision: noted(VERSION_KEY).or(turn.posted.revision.as_deref()).map(shown),
            verdict: Verdict::Dropped,
            rule: None,
            failure: None,
            was_answered: None,
            started: turn.now,
            duration: Duration::ZERO,
            added: Duration::ZERO,
            span: ratio.and_then(|ratio| Span::begin(caller, ratio)),
        };
        Some(Box::new(Watch { observer, request, sent: None, answered: None }))
    }

    pub fn observe_findings(&self, step: &Step) {
        if let Some(observer) = self.shared.observer.get().filter(|_| !step.findings.is_empty()) {
            let found =
                step.findings.iter().map(|it| (self.server.clone(), it.kind, it.rule.clone()));
            observer.note(|kept| kept.findings.extend(found));
        }
    }
}

impl Passage<'_> {
    /// Continues the caller's trace to the server. A request outside a trace stays as it is.
    pub fn pass_trace_on(&self, edits: &mut Edits) {
        let span = self.exchange.watch.as_ref().and_then(|watch| watch.request.span);
        let Some(span) = span.filter(|span| span.parent.is_some()) else { return };
        match (self.message.body(), self.message.field("_meta")) {
            (_, Some(meta)) if meta.is_object() => {
                edits.set(meta, &[(TRACEPARENT, &quoted(&span.traceparent()))])
            }
            (Some(params), None) if params.is_object() => {
                let meta = Object::new().text(TRACEPARENT, &span.traceparent()).finish();
                edits.set(params, &[("_meta", &meta)]);
            }
            _ => {}
        }
    }

    pub fn watch_answer_arrive(&mut self, turn: &Turn) {
        if let Some(watch) = &mut self.exchange.watch {
            watch.answered = Some(turn.now);
            watch.request.was_answered =
                Some(failure(&self.message) != Some(Failure::Code(TRANSPORT_FAILED)));
        }
    }

    pub fn watch_answer_leave(&mut self) {
        if self.exchange.watch.is_some() {
            let verdict = if self.message.provenance() == State::Changed {
                Verdict::Changed
            } else {
                Verdict::Pass
            };
            self.exchange.watch_end(verdict, failure(&self.message), None);
        }
    }
}

impl Exchange {
    pub fn watch_leave(&mut self) {
        self.watch.iter_mut().for_each(|watch| watch.sent = Some(SystemTime::now()));
    }

    pub fn watch_end(&mut self, verdict: Verdict, failure: Option<Failure>, rule: Option<&str>) {
        let Some(Watch { request, sent, .. }) = self.watch.as_deref_mut() else { return };
        let tool = self.origin.tool.as_ref().filter(|tool| tool.standing != Standing::Unlisted);
        request.tool = tool.map(|tool| tool.shown.clone());
        (request.verdict, request.failure, request.rule) = (verdict, failure, rule.map(Into::into));
        // A subscription is meant to last until the connection ends.
        if failure == Some(Failure::Code(CLOSED))
            && sent.is_some()
            && request.method != "subscriptions/listen"
        {
            request.was_answered = Some(false);
        }
    }
}

fn failure(answer: &Message) -> Option<Failure> {
    match answer.kind() {
        Stage::Error => {
            Some(Failure::Code(answer.field("code").and_then(Value::as_f64).unwrap_or(0.0) as i32))
        }
        _ => (answer.field("isError")?.as_bool()?).then_some(Failure::Tool),
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let now = SystemTime::now();
        let until = |end: SystemTime, start| end.duration_since(start).unwrap_or_default();
        let servers = self.sent.map(|sent| until(self.answered.unwrap_or(now), sent));
        self.request.duration = until(now, self.request.started);
        self.request.added = self.request.duration.saturating_sub(servers.unwrap_or_default());
        self.observer.note(|kept| kept.requests.push(self.request.clone()));
    }
}
