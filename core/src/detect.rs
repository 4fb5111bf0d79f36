//! Both scanners, with the user's exceptions applied. Nothing else calls a scanner.

use crate::config::{Config, Exception};
use crate::json::Value;
use crate::scan::injection::{InjectionScanner, Setting, Surface};
use crate::scan::secret::{Context, Scanned, SecretScanner, tree};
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
    /// The normalised name of the one document that the call named.
    pub path: Option<&'a str>,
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
        let name = place.and_then(|place| name_of(text, place));
        let context =
            Context { name, is_number: place.is_some_and(Value::is_number), ..Context::default() };
        self.unless_excepted(self.scan_secrets(text, context), text, source)
    }

    /// The scanner's own answer. Its findings must go through [`Self::unless_excepted`].
    #[inline]
    pub fn scan_secrets(&self, text: &str, context: Context) -> Scanned<'_> {
        self.secrets.scan_in(text, context)
    }

    #[inline]
    pub fn unless_excepted<'a>(
        &'a self,
        findings: Scanned<'a>,
        text: &'a str,
        source: Source<'a>,
    ) -> impl Iterator<Item = Finding> + use<'a> {
        findings.filter(move |finding| !self.lets_secret_through(finding, text, source))
    }

    #[inline]
    pub fn injections(&self, text: &str, surface: Surface, source: Source) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.injections.scan(text, surface, &mut findings);
        findings.retain(|finding| !excepted(&self.injection_exceptions, finding, text, source));
        findings
    }

    /// The injections in each string of a definition. `setting` has what is known of other definitions.
    pub fn injections_in_definition<'j>(
        &self,
        definition: Value<'j>,
        setting: Setting,
        source: Source,
    ) -> Vec<(Value<'j>, Finding)> {
        let schema = definition.get("inputSchema").or(definition.get("arguments"));
        let words = schema.into_iter().flat_map(Value::strings).map(|(_, text)| text);
        let declared: Vec<_> = words.filter(|text| !text.contains(' ')).collect();
        let name = definition.text_of("name").unwrap_or_default();
        let setting = Setting { name, declared: &declared, ..setting };
        let (mut all, mut findings) = (Vec::new(), Vec::new());
        for (string, text) in definition.strings() {
            self.injections.scan_in(text, Surface::Definition, &setting, &mut findings);
            findings.retain(|finding| !excepted(&self.injection_exceptions, finding, text, source));
            all.extend(findings.drain(..).map(|finding| (string, finding)));
        }
        all
    }

    pub fn has_path_exceptions(&self) -> bool {
        self.secret_exceptions.iter().chain(&self.injection_exceptions).any(|it| it.path.is_some())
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
    tree::name_of(JsonNode(value), value.label()?)
}

/// A value of a message, as the scanner's rules for trees see it.
#[derive(Clone, Copy)]
pub(crate) struct JsonNode<'j>(pub Value<'j>);

impl<'j> tree::Node<'j> for JsonNode<'j> {
    fn key(self) -> Option<&'j str> {
        self.0.key()
    }

    fn text(self) -> Option<&'j str> {
        self.0.as_text().or_else(|| self.0.as_bool().map(|_| self.0.raw()))
    }

    fn parent(self) -> Option<Self> {
        self.0.parent().map(Self)
    }

    fn children(self) -> impl Iterator<Item = Self> + Clone {
        self.0.elements().chain(self.0.members().map(|(_, value)| value)).map(Self)
    }
}

fn checked(section: &str, exceptions: &[Exception]) -> Result<Vec<Exception>, Error> {
    for (index, exception) in exceptions.iter().enumerate() {
        let Exception { rule, server, tool, path, value, sha256, reason: _ } = exception;
        let place = format!("{section}.exceptions[{index}]");
        if [rule, server, tool, path, value, sha256].iter().all(|field| field.is_none()) {
            let problem =
                "give at least one of `rule`, `server`, `tool`, `path`, `value` and `sha256`";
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
            && fits(&exception.path, source.path)
            && exception.value.as_ref().is_none_or(|value| value == found)
            && exception
                .sha256
                .as_ref()
                .is_none_or(|hash| hash.eq_ignore_ascii_case(&crate::sha256(found)))
    })
}
