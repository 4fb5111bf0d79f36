//! The questions of a session's asks, as Rust values.

use serde::Deserialize;
use serde_json::Value;

use crate::approval::Decision;
use crate::config::Stage;
use crate::step::{Ask, Responder};
use crate::wire::Side;
use crate::{Error, Finding};

/// What an [`Ask`] asks, by whom it is for.
#[derive(Debug, Clone)]
pub enum Asked {
    /// A hook is shown a message.
    Hook(Question),
    /// A local tool is called.
    Tool(Question),
    /// A person is asked whether a call may go ahead.
    Person(ApprovalQuestion),
}

/// What a hook or a local tool is asked. A member that the message lacks is `null`.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// The kind of message.
    pub stage: Stage,
    /// Who sent the request or notification.
    pub from: Side,
    /// The method of the request or notification.
    pub method: String,
    /// The user's name for the server.
    pub server: String,
    /// Whom the client acts for.
    pub principal: String,
    /// The tool, if the message is a call or its answer.
    pub tool: Option<String>,
    /// With an answer, those of its request. Secrets that were masked before are masked here too.
    #[serde(default)]
    pub params: Value,
    /// The result, after masking.
    #[serde(default)]
    pub result: Value,
    /// The error, after masking.
    #[serde(default)]
    pub error: Value,
    /// What the detectors found in the message.
    pub findings: Vec<Finding>,
}

/// What a person is asked about a call. Every text in it is masked.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct ApprovalQuestion {
    /// What `callward approve` takes.
    pub id: String,
    /// The user's name for the server.
    pub server: String,
    /// Whom the client acts for.
    pub principal: String,
    /// A tool's or prompt's name, or a resource's URI.
    pub tool: String,
    /// The rules that ask, separated by commas.
    pub rule: String,
    /// Why they ask.
    pub reason: String,
    /// The call's arguments.
    pub arguments: Value,
    /// All of that as a text to show.
    pub prompt: String,
    /// The answers to offer.
    pub choices: Vec<Decision>,
}

impl TryFrom<&Ask> for Asked {
    type Error = Error;

    /// Fails only for JSON that `serde_json` does not take, such as a lone surrogate.
    fn try_from(ask: &Ask) -> Result<Self, Error> {
        let asked = match ask.responder {
            Responder::Hook(_) => serde_json::from_str(&ask.question).map(Self::Hook),
            Responder::Tool(_) => serde_json::from_str(&ask.question).map(Self::Tool),
            Responder::Person => serde_json::from_str(&ask.question).map(Self::Person),
        };
        // The parser's own message could quote the message.
        asked.map_err(|_| Error::json("the question", "serde_json does not take it"))
    }
}
