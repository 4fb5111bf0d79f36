//! Callward's protocol layer: what a message of the Model Context Protocol is, and how to read,
//! edit and write one. It makes no security decision and does no I/O.
//!
//! It is a part of the crate `callward`, and makes no promise of its own to stay the same.

mod build;
pub mod code;
mod handshake;
pub mod headers;
mod id;
pub mod json;
mod list;
mod message;
pub mod meta;
pub mod method;
mod outline;
mod paging;
pub mod revision;
mod side;
mod summary;

pub use build::*;
pub use handshake::{ClientHello, Era, Handshake, HandshakeStep, ServerHello, own_info};
pub use id::{Id, RequestId};
pub use list::{AfterPage, List, ListReader};
pub use message::{Message, MessageKind, Provenance, is_batch};
pub use outline::{Envelope, Outline};
pub use side::Side;
pub use summary::{Summary, messages};
