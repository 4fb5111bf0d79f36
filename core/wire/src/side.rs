//! The two ends of a connection.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
/// One end of a connection.
pub enum Side {
    Client,
    Server,
}

impl Side {
    /// The opposite end.
    pub fn other(self) -> Self {
        if self == Self::Client { Self::Server } else { Self::Client }
    }

    /// `client` or `server`.
    pub fn as_str(self) -> &'static str {
        if self == Self::Client { "client" } else { "server" }
    }
}
