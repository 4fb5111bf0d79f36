//! The detectors. They read text and report spans; they change nothing and keep no state.

mod custom;
mod finding;
pub mod injection;
pub mod secret;

pub use finding::{Finding, Kind, Level};
