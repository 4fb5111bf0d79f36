//! Decides what may be called. The first rule that matches holds.

use crate::config::{Action, Config};
use crate::glob;

/// What the policy says of one tool.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ruling {
    pub action: Action,
    /// The rule's place in `policy.rules`; absent for the default action.
    pub rule: Option<usize>,
}

pub(crate) fn ruling(config: &Config, server: &str, tool: &str) -> Ruling {
    let rules = &config.policy.rules;
    let rule = rules.iter().position(|rule| {
        // Among several servers, any one could take the name of a tool that is allowed.
        let qualified_only = rule.action == Action::Allow && config.servers.len() > 1;
        let test = if qualified_only { glob::matches_qualified } else { glob::matches_tool };
        rule.matches.any(|pattern| test(pattern, server, tool))
    });
    Ruling { action: rule.map_or(config.policy.default_action, |rule| rules[rule].action), rule }
}

/// The calls a minute that one principal may make to a tool, if there is a limit.
pub(crate) fn rate(config: &Config, server: &str, tool: &str) -> Option<f64> {
    let mut limits = config.rate_limit.per_tool.iter();
    let own = limits.find(|(pattern, _)| glob::matches_tool(pattern, server, tool));
    Some(own.map_or(config.rate_limit.per_minute, |(_, rate)| *rate)).filter(|rate| *rate > 0.0)
}

impl Ruling {
    /// The rule's place in the config.
    pub fn name(self) -> String {
        self.rule.map_or("policy.defaultAction".into(), |rule| format!("policy.rules[{rule}]"))
    }

    pub fn reason(self, config: &Config) -> Option<&str> {
        config.policy.rules.get(self.rule?)?.reason.as_deref()
    }
}
