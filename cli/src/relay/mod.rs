//! Carries messages between a client and its servers on plain threads: an async runtime's standard
//! streams alone would double the round trip.
//!
//! `driver` is the loop, for `one_server` here and for the gateway. It reads `lines` and writes to
//! `outlet`s. `upstream` is a server, be it a `child` process or behind a URL.

mod alarm;
mod child;
mod driver;
mod lines;
mod one_server;
mod outlet;
mod process;
mod stdio;
mod upstream;

pub use child::Launch;
pub use driver::{Driver, Engine, Turn};
pub use lines::Line;
pub use one_server::OneServer;
pub use outlet::{Outlet, Sink};
pub use process::{Signals, own_streams};
pub use stdio::{HELD_GRACE, over_stdio};
pub use upstream::{Target, Upstream};
