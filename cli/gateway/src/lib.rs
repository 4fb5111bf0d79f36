//! The gateways of the `callward` command, without their sockets.
//!
//! Like a [`callward::Session`], each is handed messages and the time, and says what to send.
//! It is a part of the command, and makes no promise of its own to stay the same.

pub mod aggregate;
mod hash;
pub mod http;
pub mod services;
pub mod sign_in;
