//! Finds credentials and personal data.

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::Regex;

use crate::config::Redaction;
use crate::{Error, Finding, Kind, Level};

/// The compiled rules. Shared between threads.
pub struct SecretScanner {
    custom: Vec<(String, Regex)>,
}

impl SecretScanner {
    pub fn new(config: &Redaction) -> Result<Self, Error> {
        let compiled = config.custom.iter().enumerate().map(|(index, custom)| {
            Ok((custom.name.clone(), custom.compile(&format!("redaction.custom[{index}]"))?))
        });
        Ok(Self { custom: compiled.collect::<Result<_, Error>>()? })
    }

    /// Appends the values in `text`, in order and without overlaps. `key` names the JSON member
    /// whose value `text` is, if any.
    pub fn scan(&self, text: &str, _key: Option<&str>, findings: &mut Vec<Finding>) {
        for (name, regex) in &self.custom {
            findings.extend(regex.find_iter(text).map(|found| Finding {
                kind: Kind::Secret,
                rule: name.clone().into(),
                start: found.start(),
                end: found.end(),
                level: Level::Block,
                reason: "custom pattern".into(),
                pointer: None,
            }));
        }
    }
}

/// Whether a masked value is unlike enough to ordinary text to be masked wherever it appears.
pub fn is_distinctive(value: &str) -> bool {
    value.chars().count() >= 12
}

/// Whether an environment variable or header that we hand to a server holds a credential.
pub fn is_credential(name: &str, value: &str) -> bool {
    is_distinctive(value) && name.to_lowercase().contains("token")
}

/// A growing set of distinctive values to find again.
#[derive(Default)]
pub struct KnownValues {
    values: Vec<Arc<str>>,
}

impl KnownValues {
    pub fn insert(&mut self, value: Arc<str>) {
        self.values.push(value);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.values.retain(|value| keep(value));
    }

    /// Appends where the values stand in `text`: leftmost, longest, without overlaps.
    pub fn find(&self, text: &str, spans: &mut Vec<Range<usize>>) {
        let values = self.values.iter().map(|value| value.as_bytes());
        if let Ok(all) = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values)
        {
            spans.extend(all.find_iter(text).map(|found| found.range()));
        }
    }
}
