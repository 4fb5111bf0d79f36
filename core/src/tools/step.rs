//! What a call to a plain tool tells its host.

use std::time::Duration;

use crate::Finding;
use crate::refused::Refused;
use crate::step::{Ask, Event};

/// One step of a [`ToolCall`](crate::ToolCall).
#[derive(Debug)]
#[must_use]
pub struct ToolStep {
    /// What the host has to do next.
    pub action: ToolAction,
    /// For the host's log, at or above the config's `logLevel`.
    pub events: Vec<Event>,
    /// What the detectors found.
    pub findings: Vec<Finding>,
}

/// What the host has to do next with a call.
#[derive(Debug)]
pub enum ToolAction {
    /// Run the tool, and give what it returns to [`ToolCall::finish`](crate::ToolCall::finish).
    Run {
        /// The JSON object to run it with, if that is not the one that the model wrote. It may hold
        /// secrets that have been put back.
        arguments: Option<String>,
    },
    /// Get this answered, and give the answer to [`ToolCall::resume`](crate::ToolCall::resume).
    Ask {
        /// The question, and whom it is for.
        ask: Ask,
        /// An answer that takes longer counts as none.
        timeout: Duration,
    },
    /// Give the model this result. The call has ended.
    Return {
        /// Its JSON, if that is not what the tool returned.
        value: Option<String>,
        /// Warnings to show the model beside it.
        notices: Vec<String>,
    },
    /// Give the model this refusal. The call has ended.
    Refuse(Refused),
}
