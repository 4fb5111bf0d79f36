//! The gateway's routing, on a simulated clock. `tests/e2e` has it with real processes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod doorman;
mod eras;
mod lifecycle;
mod merging;
mod routing;
mod world;
