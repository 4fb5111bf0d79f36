//! What a detector reports.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// One span of text that a detector objects to. It never holds the text itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub rule: Cow<'static, str>,
    /// Byte offset into the scanned string, on a character boundary.
    pub start: usize,
    pub end: usize,
    pub level: Level,
    /// What was found, in words for a person.
    pub reason: Cow<'static, str>,
    /// The JSON pointer of the string, when it stood in a definition or a message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pointer: Option<String>,
    /// Set for a value that is surely a secret, by its format or by a name that leaves no doubt.
    /// Only such a value should be masked in other documents, where nothing says what it is.
    #[serde(skip)]
    pub is_sure: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Secret,
    Pii,
    Injection,
}

/// How sure the detector is. Secrets and personal data always have level `block`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Flag,
    Block,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::Pii => "pii",
            Self::Injection => "injection",
        }
    }
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Flag => "flag",
            Self::Block => "block",
        }
    }
}
