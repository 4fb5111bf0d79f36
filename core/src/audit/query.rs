//! Chooses records of the log.

use serde::Deserialize;

use super::record::Record;
use crate::glob;

/// Which records are wanted. Names are globs, and what is absent matches all.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// From this time on, in UTC as records write it: `2027-01-02T13:00:00.000Z`, or a start of that.
    pub since: Option<String>,
    /// Before this time.
    pub until: Option<String>,
    /// The server's name.
    pub server: Option<String>,
    /// The name of a tool or prompt, or a resource's URI; also as `server__tool`.
    pub tool: Option<String>,
    /// Whom the client acted for.
    pub principal: Option<String>,
    /// Such as `ok`, `error`, `flagged`, `refused`, `withheld` or `cancelled`.
    pub outcome: Option<String>,
    /// A rule that decided or found something.
    pub rule: Option<String>,
    /// Such as `call`, `result`, `refused` or `pinned`.
    pub event: Option<String>,
}

impl Query {
    /// Whether it wants `record`.
    pub fn matches(&self, record: &Record) -> bool {
        let fits = |pattern: &Option<String>, key| {
            pattern
                .as_ref()
                .is_none_or(|it| record.text(key).is_some_and(|text| glob::matches(it, text)))
        };
        let is_tool = |pattern: &String| {
            let Some(name) = record.subject() else { return false };
            let qualified = || format!("{}__{name}", record.text("server").unwrap_or_default());
            glob::matches(pattern, name)
                || (pattern.contains("__") && glob::matches(pattern, &qualified()))
        };
        self.since.as_deref().is_none_or(|since| record.text("ts") >= Some(since))
            && self.until.as_deref().is_none_or(|until| record.text("ts") < Some(until))
            && fits(&self.server, "server")
            && fits(&self.principal, "principal")
            && fits(&self.outcome, "outcome")
            && fits(&self.event, "event")
            && self.tool.as_ref().is_none_or(is_tool)
            && self
                .rule
                .as_ref()
                .is_none_or(|it| record.rules().any(|rule| glob::matches(it, rule)))
    }
}
