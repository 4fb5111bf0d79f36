//! The configuration, which is the same on every surface.

#[allow(dead_code)]
mod jsonc;
mod scanning;

#[allow(unused_imports)]
pub(crate) use jsonc::parse_jsonc;
pub use scanning::*;
