//! Trust in definitions: what is pinned, what a change means, and what awaits review.

mod difference;
mod judge;
mod review;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Target;
use crate::json::Value;
use crate::store::Key;

pub use difference::{Difference, Topic};
pub(crate) use judge::{Judge, Judged, Standing, stored_name};
pub use review::{Change, ChangeStatus};

/// How long sessions that listed earlier are told that a pinned tool was seen to differ.
pub(crate) const DOUBT_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);

/// The mark that is renewed whenever a session finds a pinned tool unfit to call. A session that
/// listed before then lists again, and judges for itself. Only the one tool is in doubt, and
/// finding it as pinned leaves no mark, so sessions cannot keep each other listing.
pub(crate) fn doubt(server: &str, tool: &str) -> Key {
    Key::of(&["doubt", server, tool])
}

/// What a server defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DefinitionKind {
    Instructions,
    Prompts,
    ResourceTemplates,
    /// Resources come and go, so only those that a person approved in spite of a finding are pinned.
    Resources,
    Tools,
}

impl DefinitionKind {
    /// The kind that the result of `method` holds.
    pub(crate) fn in_result_of(method: &str) -> Option<Self> {
        Some(match method {
            "initialize" | "server/discover" => Self::Instructions,
            "prompts/list" => Self::Prompts,
            "resources/templates/list" => Self::ResourceTemplates,
            "resources/list" => Self::Resources,
            "tools/list" => Self::Tools,
            _ => return None,
        })
    }

    /// The member of the result that holds them, which is also the kind's name in stored files.
    pub fn member(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Prompts => "prompts",
            Self::ResourceTemplates => "resourceTemplates",
            Self::Resources => "resources",
            Self::Tools => "tools",
        }
    }

    /// The policy rules that can hide one of them.
    pub(crate) fn target(self) -> Option<Target> {
        match self {
            Self::Tools => Some(Target::Tool),
            Self::Prompts => Some(Target::Prompt),
            Self::Resources => Some(Target::Resource),
            Self::Instructions | Self::ResourceTemplates => None,
        }
    }

    /// The word for one of them.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Prompts => "prompt",
            Self::ResourceTemplates => "resource template",
            Self::Resources => "resource",
            Self::Tools => "tool",
        }
    }

    /// The name of `definition`, if it has a usable one.
    pub(crate) fn name_of(self, definition: Value<'_>) -> Option<&str> {
        let key = match self {
            Self::Instructions => return Some("instructions"),
            Self::ResourceTemplates => "uriTemplate",
            Self::Resources => "uri",
            Self::Prompts | Self::Tools => "name",
        };
        definition.text_of(key).filter(|name| self == Self::Resources || name.len() <= 2048)
    }
}
