//! The command in front of remote servers, each of which a test runs itself on loopback.

#![cfg(test)]

mod client;
mod gateway;
mod legacy;
mod login;
mod older;
mod server;
mod wire;
