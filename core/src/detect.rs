//! Both scanners, with the user's exceptions applied. Nothing else calls a scanner.

use crate::config::{Config, Exception};
use crate::json::Value;
use crate::scan::injection::{InjectionScanner, Surface};
use crate::scan::secret::{SecretScanner, is_telling_name};
use crate::{Error, Finding, glob};

const LONGEST_NAME: usize = 256;

pub(crate) struct Detectors {
    secrets: SecretScanner,
    injections: InjectionScanner,
    secret_exceptions: Vec<Exception>,
    injection_exceptions: Vec<Exception>,
}

/// Where a text came from. Text that is scanned on its own has no server.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Source<'a> {
    pub server: Option<&'a str>,
    pub tool: Option<&'a str>,
}

impl Detectors {
    pub fn new(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            secrets: SecretScanner::new(&config.redaction)?,
            injections: InjectionScanner::new(&config.injection)?,
            secret_exceptions: checked("redaction", &config.redaction.exceptions)?,
            injection_exceptions: checked("injection", &config.injection.exceptions)?,
        })
    }

    /// `place` is the string or number of a document that `text` was read from, if any.
    #[inline]
    pub fn secrets<'a>(
        &'a self,
        text: &'a str,
        place: Option<Value>,
        source: Source<'a>,
    ) -> impl Iterator<Item = Finding> + use<'a> {
        let is_number = place.is_some_and(Value::is_number);
        self.named_secrets(text, place.and_then(|place| name_of(text, place)), is_number, source)
    }

    /// As [`Detectors::secrets`], for a caller that has the result of [`name_of`] already.
    #[inline]
    pub fn named_secrets<'a>(
        &'a self,
        text: &'a str,
        name: Option<&str>,
        is_number: bool,
        source: Source<'a>,
    ) -> impl Iterator<Item = Finding> + use<'a> {
        let findings = self.secrets.in_value(text, name, is_number);
        findings.filter(move |finding| !self.lets_secret_through(finding, text, source))
    }

    #[inline]
    pub fn injections(&self, text: &str, surface: Surface, source: Source) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.injections.scan(text, surface, &mut findings);
        findings.retain(|finding| !excepted(&self.injection_exceptions, finding, text, source));
        findings
    }

    pub fn lets_secret_through(&self, finding: &Finding, text: &str, source: Source) -> bool {
        excepted(&self.secret_exceptions, finding, text, source)
    }
}

/// What a document calls this value: its key, unless that only points to a name nearby, as in
/// `{"name": "DB_PASSWORD", "value": …}` and `{"card": {"number": …}}`.
#[inline]
pub(crate) fn name_of<'j>(text: &str, value: Value<'j>) -> Option<&'j str> {
    const SHORTEST_NAMED: usize = 4;
    if text.len() < SHORTEST_NAMED {
        return None;
    }
    // Every element of a list has its key, so reading all of a huge one would be quadratic.
    let key = value.label().filter(|key| key.len() <= LONGEST_NAME)?;
    is_vague(key).then(|| name_nearby(value, key)).flatten().or(Some(key))
}

/// Whether a key may only point to a name nearby.
#[inline]
pub(crate) fn is_vague(key: &str) -> bool {
    matches!(key.bytes().last(), Some(b'e' | b'E' | b's' | b'r' | b'l' | b't'))
        && (ends_in(key, &["value", "values"])
            || matches!(key, "val" | "default" | "number" | "Number"))
}

#[cold]
fn name_nearby<'j>(value: Value<'j>, key: &str) -> Option<&'j str> {
    const MEMBERS_READ: usize = 16;
    let object = value.ancestors().take(2).find(|parent| parent.is_object())?;
    let is_naming =
        |key: &str| ends_in(key, &["name", "key", "variable", "field", "label"]) || key == "id";
    let members = object.members().take(MEMBERS_READ).filter(|(key, _)| is_naming(key));
    let names = members.filter_map(|(_, name)| name.as_str()).chain(object.label());
    let mut names = names.filter(|name| name.len() <= LONGEST_NAME);
    match key {
        _ if is_telling_name(key) => None,
        "number" | "Number" => {
            names.find(|name| is_telling_name(name) && ends_in(name, &["card", "cards", "cc"]))
        }
        // A vendor's name tells only together with the shape of the value.
        _ => names
            .clone()
            .find(|name| is_telling_name(name))
            .or(names.next().filter(|name| !ends_in(name, &["id"]))),
    }
}

/// In any case.
pub(crate) fn ends_in(name: &str, endings: &[&str]) -> bool {
    let tail = |length| &name.as_bytes()[name.len().saturating_sub(length)..];
    endings.iter().any(|ending| tail(ending.len()).eq_ignore_ascii_case(ending.as_bytes()))
}

fn checked(section: &str, exceptions: &[Exception]) -> Result<Vec<Exception>, Error> {
    for (index, exception) in exceptions.iter().enumerate() {
        let Exception { rule, server, tool, value, sha256, reason: _ } = exception;
        let place = format!("{section}.exceptions[{index}]");
        if [rule, server, tool, value, sha256].iter().all(|field| field.is_none()) {
            let problem = "give at least one of `rule`, `server`, `tool`, `value` and `sha256`";
            return Err(Error::config(place, problem));
        }
        if sha256.as_ref().is_some_and(|hash| hex::decode_to_slice(hash, &mut [0; 32]).is_err()) {
            return Err(Error::config(place + ".sha256", "expected 64 hexadecimal digits"));
        }
    }
    Ok(exceptions.to_vec())
}

fn excepted(exceptions: &[Exception], finding: &Finding, text: &str, source: Source) -> bool {
    let found = text.get(finding.start..finding.end).unwrap_or_default();
    let fits = |pattern: &Option<String>, name: Option<&str>| {
        pattern.as_ref().is_none_or(|pattern| name.is_some_and(|name| glob::matches(pattern, name)))
    };
    exceptions.iter().any(|exception| {
        fits(&exception.rule, Some(&finding.rule))
            && fits(&exception.server, source.server)
            && fits(&exception.tool, source.tool)
            && exception.value.as_ref().is_none_or(|value| value == found)
            && exception
                .sha256
                .as_ref()
                .is_none_or(|hash| hash.eq_ignore_ascii_case(&crate::sha256(found)))
    })
}
