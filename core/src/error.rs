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
}

impl From<callward_scan::ConfigError> for Error {
    fn from(error: callward_scan::ConfigError) -> Self {
        Self::Config { place: error.place, problem: error.problem }
    }
}
