//! The commands, run as a user runs them, with the demo's server behind the proxy.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod files;
mod home;
mod hooks;
mod masking;
mod proxy;
mod status;
mod trust;
mod wrap;
