//! The engine's behaviour, through its public interface.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod approval;
mod audit;
mod config;
mod flow;
mod formats;
mod hooks;
mod injection;
mod masking;
mod pins;
mod policy;
mod redis_server;
mod rig;
mod shared_redis;
mod stores;
mod values;
mod wire;
mod write_back;
