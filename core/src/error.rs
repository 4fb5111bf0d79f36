//! Errors of the caller's making. A hostile message is never one: it gets a verdict.

/// Bad configuration, state that cannot be used, or misuse of the interface.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `place` is a key path such as `policy.rules[0].match`, after the file and line if known.
    #[error("{place}: {problem}")]
    Config { place: String, problem: String },
    /// Pins, the audit log or the database cannot be read or written.
    #[error("{0}")]
    State(String),
    /// An argument is not what the function takes.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// A name for the kind of error that stays the same between versions.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Config { .. } => "config",
            Self::State(_) => "state",
            Self::Usage(_) => "usage",
        }
    }

    pub(crate) fn config(place: impl Into<String>, problem: impl ToString) -> Self {
        Self::Config { place: place.into(), problem: problem.to_string() }
    }

    /// Reports `given` as unknown, and offers the nearest of the `valid` spellings.
    pub(crate) fn unknown<'a>(
        place: impl Into<String>,
        what: &str,
        given: &str,
        valid: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let lower = given.to_lowercase();
        let nearest =
            valid.into_iter().min_by_key(|name| strsim::osa_distance(&lower, &name.to_lowercase()));
        let hint = nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
        Self::config(place, format!("unknown {what} `{given}`{hint}"))
    }
}
