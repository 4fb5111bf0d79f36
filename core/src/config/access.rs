//! The sections that say which calls may be made, and how often.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Globs;

/// Which tools may be called.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    /// What happens to a call that no rule matches.
    pub default_action: Action,
    /// The first rule that matches decides.
    pub rules: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Globs for `server__tool`. One without `__` also matches the tool's own name, except in an
    /// allow rule when there are several servers.
    #[serde(rename = "match")]
    pub matches: Globs,
    pub action: Action,
    /// Why, for the model and the person.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Allow,
    /// Refuse the call, and leave the tool out of lists.
    Deny,
    /// Ask a person.
    Approve,
}

/// Calls a minute for each tool and principal. A minute's worth may come at once.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RateLimit {
    /// Zero or less is unlimited.
    pub per_minute: f64,
    /// Limits by glob. The first that matches holds.
    pub per_tool: IndexMap<String, f64>,
}

impl Default for RateLimit {
    fn default() -> Self {
        Self { per_minute: 120.0, per_tool: IndexMap::new() }
    }
}

/// Calls that need a person's approval.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Approval {
    /// What happens when nobody can be asked.
    pub fallback: Fallback,
    /// How long a call waits for an answer. No answer is a no.
    pub timeout_ms: u32,
}

impl Default for Approval {
    fn default() -> Self {
        Self { fallback: Fallback::Deny, timeout_ms: 120_000 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Deny,
    Allow,
}
