//! Keeps the HTTP headers that repeat a request in line with it.

use super::Session;
use super::refusal::Refusal;
use crate::json::{Json, Value};
use crate::wire::headers::{self, HeaderError};
pub(crate) use crate::wire::headers::{Headers, check_arguments};

impl Session {
    /// Makes `headers` agree with a `message` that a step sends to the server. Those that repeat
    /// the body are dropped, and for a request of 2026-07-28 or later, made anew in lower case.
    pub fn mirror_headers(&self, message: &str, headers: &mut Vec<(String, String)>) {
        headers::remove_mirrored(headers);
        if let Ok(json) = Json::parse(message) {
            self.mirror(json.root(), headers);
        }
    }

    pub(crate) fn mirror(&self, message: Value, headers: &mut Headers) {
        headers::mirror(
            message,
            |name| self.catalog.get(&self.context, name)?.field("inputSchema"),
            headers,
        );
    }
}

impl From<HeaderError> for Refusal {
    fn from(error: HeaderError) -> Self {
        match error {
            HeaderError::Mismatch(header) => Self::mismatch(header),
            HeaderError::IncompleteMeta(why) => Self::bad_params(why),
            HeaderError::UnknownRevision => {
                Self::invalid("its MCP-Protocol-Version is not a known revision")
            }
        }
    }
}
