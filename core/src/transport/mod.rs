//! Guards a transport of `rmcp`, the official Rust SDK, in a client or in a server.

mod driver;
mod guarded;
mod handoff;
mod wrap;

pub use guarded::GuardedTransport;
pub use handoff::TransportError;
pub use wrap::Wrap;
