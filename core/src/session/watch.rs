//! Follows a client's request for the observer, and reports it when it is dropped, however it ends.

use std::time::{Duration, SystemTime};

use super::turn::Posted;
use crate::json::{Edits, Object, Value, quoted};
use crate::observe::{Failure, Observer, Request, Span, known_method};
use crate::pins::Trust;
use crate::pipeline::{Context, Tool};
use crate::step::Verdict;
use crate::wire::code::{CLOSED, TRANSPORT_FAILED};
use crate::wire::meta::VERSION_KEY;
use crate::wire::{Message, MessageKind, Provenance, method};

const TRACEPARENT: &str = "traceparent";

/// Empty, and free, unless a host takes observations.
#[derive(Default)]
pub(super) struct Watch(Option<Box<Watched>>);

struct Watched {
    observer: Observer,
    request: Request,
    sent: Option<SystemTime>,
    answered: Option<SystemTime>,
}

impl Watch {
    pub fn begin(context: &Context, request: &Message, posted: &Posted, now: SystemTime) -> Self {
        let Some(observer) = context.shared().observer.get().cloned() else { return Self(None) };
        let Some(id) = request.root().get("id") else { return Self(None) };
        let meta = |key| request.field("_meta").and_then(|meta| meta.text_of(key));
        let shown = |text: &str| context.shown(text, 128);
        let ratio =
            context.config().traces.as_ref().map(|traces| traces.sample_ratio.unwrap_or(1.0));
        let caller = meta(TRACEPARENT).or(posted.traceparent.as_deref());
        let prompt = request.field("name").filter(|_| request.method() == method::PROMPTS_GET);
        let request = Request {
            server: context.server().into(),
            method: known_method(request.method()),
            tool: None,
            prompt: prompt.and_then(Value::as_str).map(shown),
            id: shown(posted.id.as_deref().unwrap_or(id.raw()).trim_matches('"')),
            revision: meta(VERSION_KEY).or(posted.revision.as_deref()).map(shown),
            verdict: Verdict::Dropped,
            rule: None,
            failure: None,
            was_answered: None,
            started: now,
            duration: Duration::ZERO,
            added: Duration::ZERO,
            span: ratio.and_then(|ratio| Span::begin(caller, ratio)),
        };
        Self(Some(Box::new(Watched { observer, request, sent: None, answered: None })))
    }

    /// The edits that continue the caller's trace to the server. Outside a trace there are none.
    pub fn trace_edits(&self, request: &Message) -> Edits {
        let mut edits = Edits::default();
        let span = self.0.as_ref().and_then(|watched| watched.request.span);
        let Some(span) = span.filter(|span| span.parent.is_some()) else { return edits };
        match (request.body(), request.field("_meta")) {
            (_, Some(meta)) if meta.is_object() => {
                edits.set(meta, &[(TRACEPARENT, &quoted(&span.traceparent()))]);
            }
            (Some(params), None) if params.is_object() => {
                let meta = Object::new().text(TRACEPARENT, &span.traceparent()).finish();
                edits.set(params, &[("_meta", &meta)]);
            }
            _ => {}
        }
        edits
    }

    pub fn request_leaves(&mut self) {
        if let Some(watched) = &mut self.0 {
            watched.sent = Some(SystemTime::now());
        }
    }

    pub fn answer_arrives(&mut self, answer: &Message, now: SystemTime) {
        if let Some(watched) = &mut self.0 {
            watched.answered = Some(now);
            watched.request.was_answered =
                Some(failure(answer) != Some(Failure::Code(TRANSPORT_FAILED)));
        }
    }

    pub fn answer_leaves(&mut self, answer: &Message, tool: Option<&Tool>) {
        if self.0.is_some() {
            let is_changed = answer.provenance() == Provenance::Changed;
            let verdict = if is_changed { Verdict::Changed } else { Verdict::Pass };
            self.end(verdict, tool, failure(answer), None);
        }
    }

    pub fn end(
        &mut self,
        verdict: Verdict,
        tool: Option<&Tool>,
        failure: Option<Failure>,
        rule: Option<&str>,
    ) {
        let Some(mut watched) = self.0.take() else { return };
        let Watched { request, sent, .. } = &mut *watched;
        request.tool = tool.filter(|tool| tool.trust != Trust::Unlisted).map(|it| it.shown.clone());
        (request.verdict, request.failure, request.rule) = (verdict, failure, rule.map(Into::into));
        // A subscription is meant to last until the connection ends.
        if failure == Some(Failure::Code(CLOSED))
            && sent.is_some()
            && request.method != method::LISTEN
        {
            request.was_answered = Some(false);
        }
    }
}

fn failure(answer: &Message) -> Option<Failure> {
    if answer.kind() == MessageKind::Error {
        let code = answer.field("code").and_then(Value::as_f64).unwrap_or(0.0);
        return Some(Failure::Code(code as i32));
    }
    answer.field("isError")?.as_bool()?.then_some(Failure::Tool)
}

impl Drop for Watched {
    fn drop(&mut self) {
        let now = SystemTime::now();
        let between = |start, end: SystemTime| end.duration_since(start).unwrap_or_default();
        let in_server = self.sent.map(|sent| between(sent, self.answered.unwrap_or(now)));
        self.request.duration = between(self.request.started, now);
        self.request.added = self.request.duration.saturating_sub(in_server.unwrap_or_default());
        self.observer.note(|kept| kept.requests.push(self.request.clone()));
    }
}
