//! Finds credentials and personal data.
//!
//! One vectorised pass (`prefilter`) marks where to look. At those places `formats` tries the
//! patterns of known tokens, `context` reads values by the syntax around them, and `decode` opens
//! encoded text for another pass. `hits` turns what they report into findings.

mod bytes;
mod card;
mod coded;
mod context;
mod cue;
mod decode;
mod formats;
mod hits;
mod index;
mod known;
mod looks;
mod pack;
mod pass;
mod personal;
mod prefilter;
mod sample;
mod shape;
mod user;

use std::borrow::Cow;

pub use known::KnownValues;
pub use pack::{RulePack, SampleFailure};

use self::coded::CODED;
use self::formats::{BUILT_IN, Format};
use self::hits::{Hit, RuleId};
use self::pass::Pass;
use self::user::UserRules;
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
    /// By [`RuleId`].
    enabled: Vec<bool>,
    has_opt_in: bool,
    user: UserRules,
    simd: fearless_simd::Level,
}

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

const FIRST_FORMAT: RuleId = CODED.len();
const FIRST_USER_RULE: RuleId = FIRST_FORMAT + formats::COUNT;

impl SecretScanner {
    /// Reads the rule packs that `config` names. Fails on a bad pack, pattern or rule name.
    pub fn new(config: &Redaction) -> Result<Self, ConfigError> {
        let packs = config.rule_packs.iter().map(RulePack::load).collect::<Result<_, _>>()?;
        let mut scanner = Self::with(UserRules::new(&config.custom, packs)?);
        scanner.switch("redaction.enableOptIn", &config.enable_opt_in, true)?;
        scanner.switch("redaction.disable", &config.disable, false)?;
        scanner.has_opt_in =
            CODED.iter().zip(&scanner.enabled).any(|(rule, &on)| rule.opt_in && on);
        Ok(scanner)
    }

    fn with(user: UserRules) -> Self {
        let mut enabled: Vec<_> = CODED.iter().map(|rule| !rule.opt_in).collect();
        enabled.resize(FIRST_USER_RULE + user.formats.len(), true);
        Self { enabled, has_opt_in: false, user, simd: fearless_simd::Level::new() }
    }

    fn switch(&mut self, key: &str, names: &[String], on: bool) -> Result<(), ConfigError> {
        for (index, name) in names.iter().enumerate() {
            let rules = self.rules();
            if rules.iter().all(|rule| rule.name != *name) {
                let valid = rules.iter().filter(|rule| rule.opt_in || !on).map(|rule| &*rule.name);
                return Err(ConfigError::unknown(format!("{key}[{index}]"), "rule", name, valid));
            }
            for (enabled, _) in
                self.enabled.iter_mut().zip(&rules).filter(|(_, rule)| rule.name == *name)
            {
                *enabled = on;
            }
        }
        Ok(())
    }

    /// Every rule, whether on or off: parsers, built-in formats, then the user's own.
    pub fn rules(&self) -> Vec<RuleInfo> {
        (0..self.enabled.len()).map(|rule| self.describe(rule)).collect()
    }

    fn format(&self, rule: RuleId) -> &Format {
        match rule.checked_sub(FIRST_USER_RULE) {
            Some(index) => &self.user.formats[index],
            None => &BUILT_IN[rule - FIRST_FORMAT],
        }
    }

    fn describe(&self, rule: RuleId) -> RuleInfo {
        let enabled = self.enabled[rule];
        if let Some(coded) = CODED.get(rule) {
            let (name, description) = (coded.name.into(), coded.description.into());
            let (kind, opt_in) = (coded.kind(), coded.opt_in);
            return RuleInfo { name, description, kind, source: "parser".into(), opt_in, enabled };
        }
        let Format { name, description, source, .. } = self.format(rule);
        let (name, description, source) = (name.clone(), description.clone(), source.clone());
        RuleInfo { name, description, kind: Kind::Secret, source, opt_in: false, enabled }
    }

    /// Appends the values in `text`, in order and without overlaps. `key` names the JSON member
    /// whose value `text` is, if any. Time is linear in the length of `text`.
    pub fn scan(&self, text: &str, key: Option<&str>, findings: &mut Vec<Finding>) {
        findings.extend(self.in_value(text, key, false));
    }

    /// As [`Self::scan`]. Of a JSON number, only its name can tell that it is a secret.
    #[inline]
    pub fn in_value(
        &self,
        text: &str,
        key: Option<&str>,
        is_number: bool,
    ) -> impl Iterator<Item = Finding> + use<'_> {
        self.hits(text, key.unwrap_or_default(), is_number).into_iter().map(
            |Hit { span, rule, .. }| {
                let RuleInfo { name: rule, description: reason, kind, .. } = self.describe(rule);
                let (start, end) = (span.start, span.end);
                Finding { kind, rule, start, end, level: Level::Block, reason, pointer: None }
            },
        )
    }

    fn hits(&self, text: &str, key: &str, is_number: bool) -> Vec<Hit> {
        let mut pass = Pass::new(self, text, 0);
        pass.key = key.as_bytes();
        if is_number {
            pass.number();
        } else {
            pass.run();
            pass.member();
        }
        if !pass.hits.is_empty() {
            hits::merge(text, &mut pass.hits);
        }
        pass.hits
    }
}

/// Whether a JSON number, as it was written, could be a secret under any name.
#[inline]
pub fn may_be_secret_number(number: &str) -> bool {
    number.len() >= 4 && number.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a name says that its value is a credential or a card number.
pub fn is_telling_name(name: &str) -> bool {
    context::has_meaning(name.as_bytes()) || card::is_announced(name.as_bytes())
}

/// Whether a masked value is unlike enough to ordinary text to be masked wherever it appears.
pub fn is_distinctive(value: &str) -> bool {
    value.chars().nth(11).is_some() && looks::is_distinctive(value.as_bytes())
}

/// The credentials in an environment variable or header that we hand to a server: its name says so
/// or its value has a known format, and the value is no ordinary word, path or URL.
///
/// A server repeats the token of `Bearer TOKEN` without its
/// scheme, and the password of a URL without the URL, so those count by themselves.
pub fn credentials_in<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let mut findings = Vec::new();
    SecretScanner::with(UserRules::default()).scan(value, Some(name), &mut findings);
    let secrets = findings.iter().filter(|finding| finding.kind == Kind::Secret);
    let mut parts: Vec<_> = secrets.filter_map(|found| value.get(found.start..found.end)).collect();
    let is_named = context::names_credential(name.as_bytes(), value.as_bytes());
    if (is_named || !parts.is_empty()) && !parts.contains(&value) {
        parts.push(value);
    }
    parts.retain(|part| part.len() >= 8 && looks::is_distinctive(part.as_bytes()));
    parts
}
