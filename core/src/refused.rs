//! A refusal as a program reads it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why a call was refused, or its result withheld.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{message}")]
#[non_exhaustive]
pub struct Refused {
    /// For the model and the person: what happened, why, and what to do next.
    #[serde(skip)]
    pub message: String,
    /// Such as `policy.rules[0]`, `pin-changed` or `rateLimit`.
    pub rule: String,
    /// The id of its audit record, which `callward why` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// The id under which a person can still approve the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_after_ms: Option<u64>,
}

impl Refused {
    /// For a rate limit, how long until the same call would pass.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_ms.map(Duration::from_millis)
    }
}
