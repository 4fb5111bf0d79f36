//! The user's own rules: custom patterns and rule packs.
//!
//! They may match what the prefilter does not mark, so their keywords get a search of their own.

use aho_corasick::AhoCorasick;

use super::formats::{Format, Trigger};
use super::hits::{Rank, RuleId};
use super::index::Keywords;
use super::pass::Pass;
use super::{FIRST_USER_RULE, RulePack};
use crate::ConfigError;
use crate::config::CustomPattern;
use crate::custom::AnyMatch;

#[derive(Default)]
pub(super) struct UserRules {
    pub formats: Vec<Format>,
    pub labels: Option<Keywords>,
    /// Prefixes and infixes, and the rule of each.
    keywords: Option<(AhoCorasick, Vec<RuleId>)>,
    without_keywords: Vec<RuleId>,
    /// Of the rules without keywords.
    any_match: AnyMatch,
}

impl UserRules {
    pub fn new(custom: &[CustomPattern], packs: Vec<RulePack>) -> Result<Self, ConfigError> {
        let mut formats = Vec::new();
        for (index, custom) in custom.iter().enumerate() {
            let pattern = custom.compile(&format!("redaction.custom[{index}]"))?;
            let description = custom.description.clone().unwrap_or_else(|| "Custom pattern".into());
            let texts = [custom.name.clone(), description, "custom".into(), String::new()];
            formats.push(Format::of_user(texts, Trigger::Custom, pattern));
        }
        for pack in packs {
            formats.extend(pack.compile()?);
        }
        let (mut words, mut rules, mut without_keywords) = (Vec::new(), Vec::new(), Vec::new());
        for (rule, format) in (FIRST_USER_RULE..).zip(&formats) {
            match format.trigger {
                Trigger::Prefix | Trigger::Infix => {
                    words.extend(format.keywords.split(' '));
                    rules.resize(words.len(), rule);
                }
                Trigger::Anywhere | Trigger::Custom => without_keywords.push(rule),
                Trigger::Label => {}
            }
        }
        let searcher = (!words.is_empty()).then(|| AhoCorasick::new(words)).transpose();
        let searcher = searcher.map_err(|error| ConfigError::new("redaction.rulePacks", error))?;
        let has_labels = formats.iter().any(|format| format.trigger == Trigger::Label);
        let labels = has_labels.then(|| Keywords::new(&formats, FIRST_USER_RULE, Trigger::Label));
        let pattern = |rule: &RuleId| formats[rule - FIRST_USER_RULE].pattern();
        Ok(Self {
            any_match: AnyMatch::new(without_keywords.iter().filter_map(pattern)),
            formats,
            labels,
            keywords: searcher.map(|searcher| (searcher, rules)),
            without_keywords,
        })
    }
}

impl Pass<'_> {
    pub fn user_rules(&mut self) {
        let user = &self.scanner.user;
        let mut present = Vec::new();
        if let Some((searcher, rules)) = &user.keywords {
            for found in searcher.find_overlapping_iter(self.text) {
                let rule = rules[found.pattern()];
                if let Err(place) = present.binary_search(&rule) {
                    present.insert(place, rule);
                }
            }
        }
        let others =
            if user.any_match.may_match(self.string) { &user.without_keywords[..] } else { &[] };
        for &rule in others.iter().chain(&present) {
            if self.scanner.enabled[rule] {
                self.format_in(rule, 0..self.text.len(), Rank::Custom);
            }
        }
    }
}
