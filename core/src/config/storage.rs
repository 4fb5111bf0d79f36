//! The sections about pins and the audit log.

use std::path::PathBuf;

use serde::Deserialize;

/// Trust in the definitions of tools, prompts, resource templates and server instructions.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Pinning {
    /// Whether to pin definitions and compare them.
    pub enabled: bool,
    /// If absent, `pins.json` in the state folder, or Redis.
    pub pin_file: Option<PathBuf>,
    /// What happens to a tool that has no pin.
    pub on_new_tool: OnNewTool,
    /// What happens to a tool that differs from its pin.
    pub on_changed_tool: OnChangedTool,
    /// Treats every first sight as awaiting review, so that the pin file is only read.
    #[serde(skip)]
    pub is_frozen: bool,
}

impl Default for Pinning {
    fn default() -> Self {
        Self {
            enabled: true,
            pin_file: None,
            on_new_tool: OnNewTool::Pin,
            on_changed_tool: OnChangedTool::Block,
            is_frozen: false,
        }
    }
}

/// What happens to a tool that has no pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum OnNewTool {
    /// Trust it on first sight, unless it is poisoned.
    Pin,
    /// Withhold it until a person has reviewed it.
    Block,
}

/// What happens to a tool that differs from its pin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum OnChangedTool {
    /// List the approved definition and refuse calls, until the change is reviewed.
    Block,
    /// As `block`, but allow calls when only clean prose changed.
    Keep,
    /// List the new definition and allow calls, unless it is poisoned.
    Warn,
}

/// The log of calls, refusals and findings.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Audit {
    /// Whether records are written.
    pub enabled: bool,
    /// If absent, `audit.jsonl` in the state folder, or a stream in Redis.
    pub file: Option<PathBuf>,
    /// Whether to record the first 4 KB of a call's arguments, masked.
    pub include_arguments: bool,
    /// Whether to record the first 4 KB of a call's result, masked.
    pub include_results: bool,
    /// The size at which the log is rotated.
    pub max_bytes: usize,
    /// How many rotated files to keep. A stream holds as much as these and the current one.
    pub keep_files: usize,
    /// Records that are older than this many days are deleted. If absent, only the size limits them.
    pub max_age_days: Option<u32>,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            enabled: true,
            file: None,
            include_arguments: true,
            include_results: false,
            max_bytes: 64 << 20,
            keep_files: 10,
            max_age_days: None,
        }
    }
}
