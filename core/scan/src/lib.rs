//! Callward's detectors for secrets, personal data and prompt injection.
//!
//! They read text and report spans. They change nothing, keep no state, and know nothing of MCP.

pub mod config;
mod custom;
mod error;
mod finding;
pub mod injection;
#[doc(hidden)]
pub mod jsonc;
pub mod secret;

pub use error::ConfigError;
pub use finding::{Finding, Kind, Level};
