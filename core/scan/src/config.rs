//! The sections that set up the detectors.

use std::path::PathBuf;

use serde::Deserialize;

/// Masking of secrets and personal data.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Redaction {
    /// Whether to mask what servers send. The audit log is masked either way.
    pub enabled: bool,
    /// Names of rules to turn off.
    pub disable: Vec<String>,
    /// Opt-in rules to turn on: `email`, `phone`, `iban`, `us-ssn`, `ipv4`, `ipv6`.
    pub enable_opt_in: Vec<String>,
    /// Patterns of your own.
    pub custom: Vec<CustomPattern>,
    /// Files of further rules. Relative paths start at the config file.
    pub rule_packs: Vec<PathBuf>,
    /// Findings to let through.
    pub exceptions: Vec<Exception>,
    /// Whether to also mask secrets in the arguments that go to a server.
    pub redact_arguments: bool,
}

impl Default for Redaction {
    fn default() -> Self {
        Self {
            enabled: true,
            disable: Vec::new(),
            enable_opt_in: Vec::new(),
            custom: Vec::new(),
            rule_packs: Vec::new(),
            exceptions: Vec::new(),
            redact_arguments: false,
        }
    }
}

/// Screening for prompt injection and poisoned definitions.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Injection {
    /// What happens to a result with a finding.
    pub action: InjectionAction,
    /// Whether to screen tools, prompts, resource templates and server instructions.
    pub scan_tool_descriptions: bool,
    /// Patterns of your own. A match has level `block`.
    pub custom: Vec<CustomPattern>,
    /// Findings to let through.
    pub exceptions: Vec<Exception>,
}

impl Default for Injection {
    fn default() -> Self {
        Self {
            action: InjectionAction::Flag,
            scan_tool_descriptions: true,
            custom: Vec::new(),
            exceptions: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum InjectionAction {
    /// Add a notice that tells the model that the text is data.
    Flag,
    /// Withhold a message with a finding of level `block`, and flag the rest.
    Block,
    /// Do not screen.
    Off,
}

/// A regular expression of your own.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CustomPattern {
    /// The rule's name in findings, placeholders and the audit log.
    pub name: String,
    /// The expression. Look-around and back-references are not supported.
    pub pattern: String,
    /// The reason that findings carry.
    pub description: Option<String>,
    /// JavaScript flags; `gi` if absent.
    pub flags: Option<String>,
}

/// Lets a finding through when every field that is given matches it.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Exception {
    /// A glob for the rule's name.
    pub rule: Option<String>,
    /// A glob for the server's name.
    pub server: Option<String>,
    /// A glob for the tool's own name.
    pub tool: Option<String>,
    /// A glob for the path or URI of the one document that the call names.
    pub path: Option<String>,
    /// The exact text that was found.
    pub value: Option<String>,
    /// The SHA-256 of that text in hexadecimal, which keeps it out of the config.
    pub sha256: Option<String>,
    /// Why, for whoever reads the config.
    pub reason: Option<String>,
}
