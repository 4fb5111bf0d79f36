//! The secret detector's public face.

use super::document::Document;
use super::hits::{self, Hit};
use super::pack::RulePack;
use super::pass::Pass;
use super::rule_set::{RuleInfo, RuleSet, Runs};
use super::user::UserRules;
use super::{context, looks, run};
use crate::config::Redaction;
use crate::{ConfigError, Finding, Kind, Level};

/// The compiled rules. Shared between threads.
///
/// Creating one takes microseconds: a built-in pattern is compiled when a text first needs it.
///
/// ```
/// use callward_scan::{config::Redaction, secret::SecretScanner};
///
/// let (text, mut findings) = ("DB_PASSWORD=hunter2!", Vec::new());
/// SecretScanner::new(&Redaction::default())?.scan(text, None, &mut findings);
/// assert_eq!(&text[findings[0].start..findings[0].end], "hunter2!");
/// # Ok::<(), callward_scan::ConfigError>(())
/// ```
pub struct SecretScanner {
    rules: RuleSet,
}

/// What is known about a text apart from its own characters.
#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    /// The name that the text is the value of, such as its key in JSON.
    pub name: Option<&'a str>,
    /// The path or URI of the file that the text was read from. It tells data from code.
    pub document: Option<&'a str>,
    /// The text is a JSON number, which only its name can show to be a secret.
    pub is_number: bool,
    /// The text goes into the audit log, so the opt-in rules run too.
    pub is_for_audit: bool,
}

/// The findings in one text, in order and without overlaps.
pub struct Scanned<'s> {
    rules: &'s RuleSet,
    hits: std::vec::IntoIter<Hit>,
    /// The text may speak of a credential that stands in another string of the same tree: see
    /// [`tree::named_values`](super::tree::named_values).
    pub has_name: bool,
    /// The text has the first line of a private key, and not the last.
    pub opens_private_key: bool,
}

impl SecretScanner {
    /// Reads the rule packs that `config` names. Fails on a bad pack, pattern or rule name.
    pub fn new(config: &Redaction) -> Result<Self, ConfigError> {
        let mut from_packs = Vec::new();
        for path in &config.rule_packs {
            from_packs.extend(RulePack::load(path)?.compile()?);
        }
        let mut rules = RuleSet::new(UserRules::new(&config.custom, from_packs)?);
        rules.set("redaction.enableOptIn", &config.enable_opt_in, Runs::Always)?;
        rules.set("redaction.disable", &config.disable, Runs::Never)?;
        Ok(Self { rules })
    }

    /// Every rule, whether on or off: parsers, built-in formats, then the user's own.
    pub fn rules(&self) -> Vec<RuleInfo> {
        self.rules.list()
    }

    /// Appends the values in `text`, in order and without overlaps. `key` names the JSON member
    /// whose value `text` is, if any. Time is linear in the length of `text`.
    pub fn scan(&self, text: &str, key: Option<&str>, findings: &mut Vec<Finding>) {
        findings.extend(self.scan_in(text, Context { name: key, ..Context::default() }));
    }

    /// As [`Self::scan`], with all that is known about the text.
    pub fn scan_in(&self, text: &str, context: Context) -> Scanned<'_> {
        let mut pass = Pass::new(&self.rules, text);
        pass.key = context.name.unwrap_or_default().as_bytes();
        if let Some(name) = context.document {
            pass.document = Document::named(name);
        }
        if context.is_for_audit {
            pass.least = Runs::ForAudit;
        }
        if context.is_number {
            run::number(&mut pass);
        } else {
            run::run(&mut pass);
        }
        if !pass.hits.is_empty() {
            hits::merge(text, &mut pass.hits);
        }
        let (has_name, opens_private_key) = (pass.seen.name, pass.seen.open_private_key);
        Scanned { rules: &self.rules, hits: pass.hits.into_iter(), has_name, opens_private_key }
    }
}

impl Iterator for Scanned<'_> {
    type Item = Finding;

    #[inline]
    fn next(&mut self) -> Option<Finding> {
        let Hit { span, rule, is_sure, .. } = self.hits.next()?;
        let RuleInfo { name: rule, description: reason, kind, .. } = self.rules.describe(rule);
        let (start, end, level) = (span.start, span.end, Level::Block);
        Some(Finding { kind, rule, start, end, level, reason, pointer: None, is_sure })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.hits.size_hint()
    }
}

impl ExactSizeIterator for Scanned<'_> {}

/// The credentials in an environment variable or header that we hand to a server: its name says so
/// or its value has a known format, and the value is no ordinary word, path or URL.
///
/// A server repeats the token of `Bearer TOKEN` without its
/// scheme, and the password of a URL without the URL, so those count by themselves.
pub fn credentials_in<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let mut findings = Vec::new();
    let scanner = SecretScanner { rules: RuleSet::new(UserRules::default()) };
    scanner.scan(value, Some(name), &mut findings);
    let secrets = findings.iter().filter(|finding| finding.kind == Kind::Secret);
    let mut parts: Vec<_> = secrets.filter_map(|found| value.get(found.start..found.end)).collect();
    let is_named = context::names_credential(name.as_bytes(), value.as_bytes());
    if (is_named || !parts.is_empty()) && !parts.contains(&value) {
        parts.push(value);
    }
    parts.retain(|part| part.len() >= 8 && looks::is_distinctive(part.as_bytes()));
    parts
}
