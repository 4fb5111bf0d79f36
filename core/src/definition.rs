//! The kinds of things that a server defines, and where its messages hold them.

use serde::{Deserialize, Serialize};

use crate::config::Target;
use crate::json::Value;
use crate::wire::method;

/// What a server defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DefinitionKind {
    /// The text that a server gives the model in its handshake.
    Instructions,
    /// Its prompts.
    Prompts,
    /// Its resource templates.
    ResourceTemplates,
    /// Resources come and go, so only those that a person approved in spite of a finding are pinned.
    Resources,
    /// Its tools.
    Tools,
}

impl DefinitionKind {
    /// The kind that the result of `method` holds.
    pub(crate) fn in_result_of(method: &str) -> Option<Self> {
        Some(match method {
            method::INITIALIZE | method::DISCOVER => Self::Instructions,
            method::PROMPTS_LIST => Self::Prompts,
            method::RESOURCE_TEMPLATES_LIST => Self::ResourceTemplates,
            method::RESOURCES_LIST => Self::Resources,
            method::TOOLS_LIST => Self::Tools,
            _ => return None,
        })
    }

    /// The method that lists them. Instructions come with the handshake.
    pub fn method(self) -> &'static str {
        match self {
            Self::Instructions => method::INITIALIZE,
            Self::Prompts => method::PROMPTS_LIST,
            Self::ResourceTemplates => method::RESOURCE_TEMPLATES_LIST,
            Self::Resources => method::RESOURCES_LIST,
            Self::Tools => method::TOOLS_LIST,
        }
    }

    /// The list whose `list_changed` notification covers them.
    pub(crate) fn changing_list(self) -> Option<&'static str> {
        match self {
            Self::Instructions => None,
            Self::ResourceTemplates => Some(Self::Resources.member()),
            listed => Some(listed.member()),
        }
    }

    /// The kind that defines what a request for `target` uses.
    pub(crate) fn of(target: Target) -> Self {
        match target {
            Target::Tool => Self::Tools,
            Target::Prompt => Self::Prompts,
            Target::Resource => Self::Resources,
        }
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
