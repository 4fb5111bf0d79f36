//! The configuration, which is the same on every surface.

mod scanning;

pub use scanning::*;
