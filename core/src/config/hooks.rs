//! The section that lists hooks.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::glob::Globs;
pub use crate::wire::MessageKind as Stage;
use crate::{Error, Side};

/// One link of the chain. In a config it has exactly one of `url`, `explain`, `descriptions`,
/// `log`, `limits` and `rateLimit`; one that a host adds has none of them.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Hook {
    /// The hook's name in refusals and the audit log.
    pub name: Option<String>,
    /// The methods that it sees; all if absent.
    pub methods: Option<Globs>,
    /// The servers whose traffic it sees; all if absent.
    pub servers: Option<Globs>,
    /// The tools whose calls it sees, as in policy rules. With this, it sees nothing but calls.
    pub tools: Option<Globs>,
    /// The kinds of message that it sees; all if absent.
    pub on: Option<Vec<Stage>>,
    /// Whose requests and notifications it sees, with their answers; both sides' if absent.
    pub from: Option<Side>,
    /// How long it may take; 10,000 if absent.
    pub timeout_ms: Option<u32>,
    /// An observer can change and stop nothing, and its failure is only logged.
    pub observer: bool,

    /// A remote hook on Civic's wire format. Only the `callward` command serves these.
    pub url: Option<String>,
    /// Headers for `url`. `${NAME}` stands for an environment variable.
    pub headers: IndexMap<String, String>,
    /// Makes the model give a reason for each call.
    pub explain: Option<Explain>,
    /// New descriptions, by a glob for `server__tool`. The first that matches holds.
    pub descriptions: Option<IndexMap<String, Description>>,
    /// Reports each message as an event.
    pub log: Option<Log>,
    /// Refuses results that are too large.
    pub limits: Option<ResultLimits>,
    /// Limits how often the tools are called.
    pub rate_limit: Option<Quota>,
}

impl Hook {
    /// Reads the options of a hook that a host adds, as [`Config::parse`](super::Config::parse) would.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        Ok(callward_scan::jsonc::parse_jsonc(name, text)?)
    }
}

/// Makes the model give a reason for each call, which goes to the audit log and not to the server.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Explain {
    /// What the model is asked to write.
    pub description: Option<String>,
}

/// The text that the model sees in place of a tool's description, or around it.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    /// A text in place of the tool's own.
    pub replace: Option<String>,
    /// A text before it.
    pub prepend: Option<String>,
    /// A text after it.
    pub append: Option<String>,
}

/// Reports each message as an event of level `info`.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// Whether to include the first 4 KB of its contents, masked.
    pub contents: bool,
}

/// Refuses results of calls, reads and prompts that are too large.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ResultLimits {
    /// The size of the whole result as JSON.
    pub max_result_bytes: Option<usize>,
    /// The decoded size of its images, audio and blobs together. Zero refuses them all.
    pub max_binary_bytes: Option<usize>,
}

/// Limits the calls of each principal, over all the tools that the hook sees.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Quota {
    /// How many calls a minute.
    pub per_minute: Option<std::num::NonZeroU32>,
    /// How many calls an hour.
    pub per_hour: Option<std::num::NonZeroU32>,
    /// Count apart for each value of this argument. Dots lead into nested objects.
    pub by_argument: Option<String>,
}
