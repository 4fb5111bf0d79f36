//! What the host is told of one step: events for its log, and findings.

use std::time::SystemTime;

use super::call::Call;
use super::context::Context;
use crate::audit::{AuditEvent, Entry};
use crate::config::LogLevel;
use crate::naming::LOCAL;
use crate::printable::printable;
use crate::step::Event;
use crate::store::EventId;
use crate::wire::Side;
use crate::{Error, Finding};

pub(crate) struct Report {
    /// The time of the step.
    pub now: SystemTime,
    pub events: Vec<Event>,
    pub findings: Vec<Finding>,
    pub puts_off: PutOff,
}

/// The use of the store that a step leaves to its host, by pausing the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PutOff {
    Nothing,
    /// The step runs on an event loop, and a state folder's database may be slow or locked.
    Database,
    /// Other calls of the connection would have to wait while this one's record goes to Redis.
    Record,
}

impl PutOff {
    /// With Redis no step runs on the loop, memory never waits, and a monitor holds no message.
    pub fn on_event_loop(context: &Context) -> Self {
        let store = &context.shared().store;
        if store.folder.is_none() || store.is_remote() || context.is_monitoring() {
            return Self::Nothing;
        }
        Self::Database
    }
}

impl Report {
    pub fn new(now: SystemTime) -> Self {
        Self { now, events: Vec::new(), findings: Vec::new(), puts_off: PutOff::Nothing }
    }

    /// Adds an event, if the config wants its level. `message` must be masked already.
    pub fn log(
        &mut self,
        context: &Context,
        level: LogLevel,
        name: &'static str,
        record: Option<EventId>,
        message: impl FnOnce() -> String,
    ) {
        if level >= context.config().log_level {
            self.add(context, level, name, record, message());
        }
    }

    /// As [`Report::log`], for an event about `call`. It is handed back for further details.
    pub fn log_call(
        &mut self,
        context: &Context,
        call: &Call,
        level: LogLevel,
        name: &'static str,
        record: Option<EventId>,
        message: impl FnOnce() -> String,
    ) -> Option<&mut Event> {
        (level >= context.config().log_level)
            .then(|| self.add_about(context, call, level, name, record, message()))
    }

    /// Adds an event about `call`, whatever the config's level.
    pub fn add_about(
        &mut self,
        context: &Context,
        call: &Call,
        level: LogLevel,
        name: &'static str,
        record: Option<EventId>,
        message: String,
    ) -> &mut Event {
        let duration = self.now.duration_since(call.started()).unwrap_or_default();
        let event = self.add(context, level, name, record, message);
        event.tool = call.tool().map(|tool| tool.shown.clone());
        event.duration_ms = Some(duration.as_secs_f64() * 1000.0);
        event
    }

    fn add(
        &mut self,
        context: &Context,
        level: LogLevel,
        name: &'static str,
        record: Option<EventId>,
        message: String,
    ) -> &mut Event {
        let mode = if context.is_monitoring() { " (monitor only, nothing is changed)" } else { "" };
        let message = printable(&format!("{}{mode}: {message}", context.server())).into_owned();
        let mut event = Event::new(level, name, record.map(|id| id.to_string()), message);
        event.server = Some(context.server().into());
        event.principal = Some(printable(context.principal()).into_owned());
        let place = self.events.len();
        self.events.push(event);
        &mut self.events[place]
    }

    /// Writes an audit record that is about no call.
    pub fn record(&self, context: &Context, event: AuditEvent) -> Result<EventId, Error> {
        let entry = entry(context, event);
        context.shared().store.audit.write(self.now, |record| entry.write(record))
    }

    /// Whether a message that `from` began gets its audit record. A flood of the server's gets one
    /// record each time that it doubles.
    pub fn may_record(&mut self, context: &Context, from: Side) -> bool {
        if from == Side::Client {
            return true;
        }
        let Err(count) = context.record_budget().spend() else { return true };
        self.note_flood(context, "the server sends too many messages that nobody asked for", count);
        false
    }

    /// As [`Report::may_record`], for a message that is refused or dropped.
    pub fn may_record_refusal(&mut self, context: &Context, from: Side) -> bool {
        if from == Side::Server || context.principal() == LOCAL {
            return self.may_record(context, from);
        }
        let budget = &context.shared().refusal_budget;
        let Err(count) = budget.spend(context.principal(), self.now) else { return true };
        self.note_flood(context, "this user's requests are refused too often", count);
        false
    }

    fn note_flood(&mut self, context: &Context, what: &str, count: u64) {
        if count.is_power_of_two() {
            let reason = format!("{what}; messages left out of the audit log so far: {count}");
            let id = self.record(context, AuditEvent::Flood { reason: &reason }).ok();
            self.log(context, LogLevel::Warn, "flood", id, || reason);
        }
    }
}

pub(super) fn entry<'a>(context: &'a Context, event: AuditEvent<'a>) -> Entry<'a> {
    Entry {
        server: context.server(),
        principal: Some(context.principal()),
        is_monitor: context.is_monitoring(),
        message: None,
        event,
    }
}

pub(crate) fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}
