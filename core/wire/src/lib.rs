//! Callward's protocol layer: what a message of the Model Context Protocol is, and how to read,
//! edit and write one. It makes no security decision and does no I/O.
//!
//! It is a part of the crate `callward`, and makes no promise of its own to stay the same.

mod build;
pub mod code;
pub mod headers;
mod id;
pub mod json;
mod message;
pub mod meta;
pub mod method;
mod outline;
mod paging;
pub mod revision;
mod side;

pub use build::*;
pub use id::{Id, RequestId};
pub use message::{Message, MessageKind, Provenance, is_batch};
pub use outline::{Envelope, Outline};
pub use paging::{NextPage, Pages};
pub use side::Side;
