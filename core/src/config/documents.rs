//! The section that says how tools name documents and their text.

use serde::Deserialize;

/// More argument names for writing masked documents back, beside the built-in ones.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Documents {
    /// Arguments that name a document, as `path` does.
    pub names: Vec<String>,
    /// Arguments that say where that name holds, as `owner` and `repo` do.
    pub scopes: Vec<String>,
    /// Arguments that hold a document's whole text, as `content` does.
    pub contents: Vec<String>,
    /// Pairs of arguments that hold an edit's old and new text.
    pub edits: Vec<(String, String)>,
}
