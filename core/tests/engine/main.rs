//! The engine's behaviour, through its public interface.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

#[cfg(unix)]
mod against_bash;
mod approval;
mod audit;
mod broken_state;
mod config;
mod flow;
mod formats;
mod hooks;
mod injection;
mod masking;
mod origins;
mod own_state;
mod pauses;
mod pins;
mod pins_apart;
mod policy;
mod redis_server;
mod rig;
mod serialised;
mod shared_redis;
mod steps;
mod stores;
mod tools;
mod uris;
mod values;
mod vault;
mod wire;
mod write_back;
