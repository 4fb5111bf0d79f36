//! Errors of the caller's making. A hostile message is never one: it gets a verdict.

/// Bad configuration, state that cannot be used, or misuse of the interface.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config cannot be read, or has a rule that cannot work.
    #[error("{place}: {problem}")]
    Config {
        /// A key path such as `policy.rules[0].match`, after the file and line if they are known.
        place: String,
        /// What is wrong there, and how to write it.
        problem: String,
    },
    /// Pins, the audit log or the database cannot be read or written.
    #[error("{0}")]
    State(String),
    /// A text that should be JSON is not.
    #[error("{what} cannot be read: {problem}")]
    Json {
        /// Such as "the definition".
        what: &'static str,
        /// What the parser says. It quotes nothing of the text.
        problem: String,
    },
    /// A server's name has a character or a length that a name may not have.
    #[error("{0}")]
    ServerName(String),
    /// A call that a person answers has expired, or has been answered already.
    #[error("call {id} has expired or has been answered")]
    NotWaiting {
        /// The call's id.
        id: String,
    },
    /// Any other argument is not what the function takes.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// A name for the kind of error that stays the same between versions.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Config { .. } => "config",
            Self::State(_) => "state",
            Self::Json { .. } | Self::ServerName(_) | Self::NotWaiting { .. } | Self::Usage(_) => {
                "usage"
            }
        }
    }

    pub(crate) fn json(what: &'static str, problem: impl ToString) -> Self {
        Self::Json { what, problem: problem.to_string() }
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
