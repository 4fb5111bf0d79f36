//! The user's own rules: custom patterns and rule packs.
//!
//! They may match what the prefilter does not mark, so their keywords get a search of their own.

use aho_corasick::AhoCorasick;

use super::formats::{FIRST_USER_RULE, Format, Trigger};
use super::hits::RuleId;
use super::index::Keywords;
use crate::ConfigError;
use crate::config::CustomPattern;
use crate::custom::AnyMatch;

#[derive(Default)]
pub(super) struct UserRules {
    pub formats: Vec<Format>,
    pub labels: Option<Keywords>,
    /// Prefixes and infixes, and the rule of each.
    pub keywords: Option<(AhoCorasick, Vec<RuleId>)>,
    pub without_keywords: Vec<RuleId>,
    /// Of the rules without keywords.
    pub any_match: AnyMatch,
}

impl UserRules {
    pub fn new(custom: &[CustomPattern], from_packs: Vec<Format>) -> Result<Self, ConfigError> {
        let mut formats = Vec::new();
        for (index, custom) in custom.iter().enumerate() {
            let pattern = custom.compile(&format!("redaction.custom[{index}]"))?;
            let description = custom.description.clone().unwrap_or_else(|| "Custom pattern".into());
            let texts = [custom.name.clone(), description, "custom".into(), String::new()];
            formats.push(Format::of_user(texts, Trigger::Custom, pattern));
        }
        formats.extend(from_packs);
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
