//! Both scanners, with the user's exceptions applied. Nothing else calls a scanner.

use sha2::{Digest, Sha256};

use crate::config::{Config, Exception};
use crate::scan::injection::{InjectionScanner, Surface};
use crate::scan::secret::SecretScanner;
use crate::{Error, Finding, glob};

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

    #[inline]
    pub fn secrets(&self, text: &str, key: Option<&str>, source: Source) -> Vec<Finding> {
        let mut findings = Vec::new();
        // Every element of a list has its key, so reading all of a huge one would be quadratic.
        self.secrets.scan(text, key.filter(|key| key.len() <= 256), &mut findings);
        findings.retain(|finding| !self.lets_secret_through(finding, text, source));
        findings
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
                .is_none_or(|hash| hash.eq_ignore_ascii_case(&hex::encode(Sha256::digest(found))))
    })
}
