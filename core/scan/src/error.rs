//! What is wrong with a config, a custom pattern or a rule pack.

use std::fmt;

/// A mistake in something that the user wrote. Scanning itself never fails.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    /// A key path such as `redaction.custom[0].pattern`, after the file and line if known.
    pub place: String,
    /// What is wrong there, in words for a person.
    pub problem: String,
}

impl ConfigError {
    /// Reports `problem` at `place`.
    pub fn new(place: impl Into<String>, problem: impl ToString) -> Self {
        Self { place: place.into(), problem: problem.to_string() }
    }

    /// Reports `given` as unknown, and offers the nearest of the `valid` spellings.
    pub fn unknown<'a>(
        place: impl Into<String>,
        what: &str,
        given: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let lower = given.to_lowercase();
        let nearest =
            valid.into_iter().min_by_key(|name| strsim::osa_distance(&lower, &name.to_lowercase()));
        let hint = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        Self::new(place, format!("unknown {what} `{given}`{hint}"))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.place, self.problem)
    }
}

impl std::error::Error for ConfigError {}
