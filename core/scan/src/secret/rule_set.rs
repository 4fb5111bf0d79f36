//! All the rules of one scanner, and which of them are on.

use std::borrow::Cow;

use super::coded::CODED;
use super::formats::{BUILT_IN, FIRST_FORMAT, FIRST_USER_RULE, Format};
use super::hits::RuleId;
use super::user::UserRules;
use crate::{ConfigError, Kind};

/// One line of a list of rules.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleInfo {
    pub name: Cow<'static, str>,
    pub description: Cow<'static, str>,
    pub kind: Kind,
    /// A built-in pack's name, `parser`, a pack file's path, or `custom`.
    pub source: Cow<'static, str>,
    /// Whether the rule is off unless `enableOptIn` names it.
    pub opt_in: bool,
    pub enabled: bool,
}

/// When a rule runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runs {
    Never,
    /// Only on text for the audit log, as an opt-in rule does until it is turned on.
    ForAudit,
    Always,
}

pub(super) struct RuleSet {
    /// By [`RuleId`].
    runs: Vec<Runs>,
    has_opt_in: bool,
    pub user: UserRules,
    pub simd: fearless_simd::Level,
}

impl RuleSet {
    pub fn new(user: UserRules) -> Self {
        let by_default = |opt_in| if opt_in { Runs::ForAudit } else { Runs::Always };
        let mut runs: Vec<_> = CODED.iter().map(|rule| by_default(rule.opt_in)).collect();
        runs.resize(FIRST_USER_RULE + user.formats.len(), Runs::Always);
        Self { runs, has_opt_in: false, user, simd: fearless_simd::Level::new() }
    }

    /// Sets when the rules that the config lists under `key` run.
    pub fn set(&mut self, key: &str, names: &[String], runs: Runs) -> Result<(), ConfigError> {
        for (index, name) in names.iter().enumerate() {
            let rules = self.list();
            if rules.iter().all(|rule| rule.name != *name) {
                let valid = rules.iter().filter(|rule| rule.opt_in || runs == Runs::Never);
                let valid = valid.map(|rule| &*rule.name);
                return Err(ConfigError::unknown(format!("{key}[{index}]"), "rule", name, valid));
            }
            for (id, rule) in rules.iter().enumerate() {
                if rule.name == *name {
                    self.runs[id] = runs;
                }
            }
        }
        self.has_opt_in =
            CODED.iter().zip(&self.runs).any(|(rule, &runs)| rule.opt_in && runs == Runs::Always);
        Ok(())
    }

    #[inline]
    pub fn runs(&self, rule: RuleId) -> Runs {
        self.runs[rule]
    }

    /// Whether any opt-in rule has been turned on.
    pub fn has_opt_in(&self) -> bool {
        self.has_opt_in
    }

    pub fn list(&self) -> Vec<RuleInfo> {
        (0..self.runs.len()).map(|rule| self.describe(rule)).collect()
    }

    pub fn format(&self, rule: RuleId) -> &Format {
        match rule.checked_sub(FIRST_USER_RULE) {
            Some(index) => &self.user.formats[index],
            None => &BUILT_IN[rule - FIRST_FORMAT],
        }
    }

    pub fn describe(&self, rule: RuleId) -> RuleInfo {
        let enabled = self.runs[rule] == Runs::Always;
        if let Some(coded) = CODED.get(rule) {
            let (name, description) = (coded.name.into(), coded.description.into());
            let (kind, opt_in) = (coded.kind(), coded.opt_in);
            return RuleInfo { name, description, kind, source: "parser".into(), opt_in, enabled };
        }
        let Format { name, description, source, .. } = self.format(rule);
        let (name, description, source) = (name.clone(), description.clone(), source.clone());
        RuleInfo { name, description, kind: Kind::Secret, source, opt_in: false, enabled }
    }
}
