//! The chain of hooks and the local tools: which there are, and which messages each one sees.

pub(crate) mod listing;

use std::time::Duration;

use crate::config::{Hook, Stage};
use crate::json::{Edits, Json};
use crate::{Error, Side, glob};

const DEFAULT_TIMEOUT_MS: u32 = 10_000;

/// Only ever added to, so that a place in it names the same hook or tool for good.
#[derive(Clone, Default)]
pub(crate) struct Chain {
    pub hooks: Vec<Hook>,
    pub tools: Vec<LocalTool>,
}

#[derive(Clone)]
pub(crate) struct LocalTool {
    pub name: String,
    pub definition: String,
    pub timeout: Duration,
}

/// What a hook's filters are matched against.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub stage: Stage,
    /// Who sent the request or notification.
    pub from: Side,
    pub method: &'a str,
    pub server: &'a str,
    pub tool: Option<&'a str>,
}

impl Chain {
    pub fn new(configured: &[Hook]) -> Result<Self, Error> {
        let mut chain = Self::default();
        for (index, hook) in configured.iter().enumerate() {
            let invalid = |problem| Err(Error::config(format!("hooks[{index}]"), problem));
            let [kind] = hook.kinds()[..] else {
                return invalid(
                    "give exactly one of `url`, `explain`, `descriptions`, `log`, `limits` and `rateLimit`",
                );
            };
            if hook.url.as_ref().is_some_and(|url| !crate::url::is_web(url)) {
                return invalid("`url` must start with `http://` or `https://`");
            }
            if hook.rate_limit.as_ref().is_some_and(|q| q.per_minute.or(q.per_hour).is_none()) {
                return invalid("`rateLimit` needs `perMinute` or `perHour`");
            }
            if hook.observer && !matches!(kind, "url" | "log") {
                return invalid("only `url` and `log` hooks can be observers");
            }
            let name = if kind == "url" { format!("hooks[{index}]") } else { kind.into() };
            chain.hooks.push(Hook { name: hook.name.clone().or(Some(name)), ..hook.clone() });
        }
        Ok(chain)
    }

    pub fn add_hook(&mut self, mut hook: Hook) -> Result<usize, Error> {
        if let Some(kind) = hook.kinds().first() {
            return Err(Error::Usage(format!("`{kind}` belongs in the config's `hooks`")));
        }
        hook.name.get_or_insert_with(|| format!("hook-{}", self.hooks.len() + 1));
        self.hooks.push(hook);
        Ok(self.hooks.len() - 1)
    }

    pub fn add_tool(&mut self, definition: &str, timeout: Duration) -> Result<usize, Error> {
        let invalid = |problem: &str| Error::Usage(format!("cannot add the tool: {problem}"));
        let json = Json::parse(definition).map_err(|error| invalid(&error.to_string()))?;
        let json =
            Json::parse(json.root().one_line()).map_err(|error| invalid(&error.to_string()))?;
        let name = json.root().text_of("name").ok_or_else(|| invalid("it has no `name`"))?;
        if self.tool(name).is_some() {
            return Err(invalid(&format!("there is already one named `{name}`")));
        }
        let mut edits = Edits::default();
        if json.root().get("inputSchema").is_none() {
            edits.set(json.root(), &[("inputSchema", r#"{"type":"object"}"#)]);
        }
        self.tools.push(LocalTool {
            name: name.into(),
            definition: edits.apply(json.root()),
            timeout,
        });
        Ok(self.tools.len() - 1)
    }

    pub fn tool(&self, name: &str) -> Option<usize> {
        self.tools.iter().position(|tool| tool.name == name)
    }
}

impl Hook {
    fn kinds(&self) -> Vec<&'static str> {
        let kinds = [
            ("url", self.url.is_some()),
            ("explain", self.explain.is_some()),
            ("descriptions", self.descriptions.is_some()),
            ("log", self.log.is_some()),
            ("limits", self.limits.is_some()),
            ("rateLimit", self.rate_limit.is_some()),
        ];
        kinds.into_iter().filter_map(|(kind, is_set)| is_set.then_some(kind)).collect()
    }

    /// How long the hook may take.
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS).into())
    }

    pub(crate) fn label(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Its name as the rule of a refusal.
    pub(crate) fn rule(&self) -> String {
        format!("hook:{}", self.label())
    }

    fn edits_lists(&self) -> bool {
        self.explain.is_some() || self.descriptions.is_some()
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.edits_lists()
            || self.log.is_some()
            || self.limits.is_some()
            || self.rate_limit.is_some()
    }

    pub(crate) fn sees(&self, subject: Subject) -> bool {
        // Those that edit lists apply their filter for tools to each entry.
        let is_list_to_edit =
            self.edits_lists() && subject.method == crate::wire::method::TOOLS_LIST;
        self.on.as_ref().is_none_or(|stages| stages.contains(&subject.stage))
            && self.from.is_none_or(|side| side == subject.from)
            && self.methods.as_ref().is_none_or(|methods| methods.matches(subject.method))
            && self.servers.as_ref().is_none_or(|servers| servers.matches(subject.server))
            && (is_list_to_edit || self.sees_tool(subject.server, subject.tool))
    }

    fn sees_tool(&self, server: &str, tool: Option<&str>) -> bool {
        self.tools.as_ref().is_none_or(|patterns| {
            tool.is_some_and(|tool| {
                patterns.any(|pattern| glob::matches_tool(pattern, server, tool))
            })
        })
    }
}
