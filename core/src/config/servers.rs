//! The sections that only the `callward` command acts on.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use crate::{Error, naming};

/// A server to start, or one to connect to. `${NAME}` in `args`, `env`, `url` and `headers`
/// stands for an environment variable.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Server {
    /// The program to start.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Environment variables for it.
    pub env: IndexMap<String, String>,
    /// The folder to start it in.
    pub cwd: Option<PathBuf>,
    /// The URL of a remote server, in place of a command.
    pub url: Option<String>,
    /// Headers for that URL.
    pub headers: IndexMap<String, String>,
    /// The minutes between checks for drift when `serve` first stores it; 0 for none. If absent, 60.
    pub check_frequency_minutes: Option<u32>,
}

impl Server {
    pub(super) fn validate(&self, name: &str) -> Result<(), Error> {
        let invalid = |problem| Error::config(format!("servers.{name}"), problem);
        naming::check(name).map_err(invalid)?;
        match (&self.command, &self.url) {
            (Some(_), None) | (None, Some(_)) => Ok(()),
            _ => Err(invalid("give either `command` or `url`".into())),
        }
    }
}

/// The gateway in front of several servers.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Gateway {
    /// Whether to offer `callward__status` and `callward__recent_events`.
    pub expose_status_tools: bool,
    /// Instructions that the gateway gives its client.
    pub instructions: Option<String>,
}

impl Default for Gateway {
    fn default() -> Self {
        Self { expose_status_tools: true, instructions: None }
    }
}
