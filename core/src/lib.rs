//! The security layer for Model Context Protocol traffic.

pub mod config;
mod error;
pub mod scan;

pub use error::Error;
pub use scan::{Finding, Kind, Level};
