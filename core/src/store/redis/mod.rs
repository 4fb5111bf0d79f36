//! The store in Redis or Valkey. Each step is one run of `steps.lua`, so it is atomic, goes by the
//! server's clock, and first checks that the store is the one that this process knows.

mod address;
mod counters;
mod identity;
mod import;
mod link;
mod rows;
mod store;
mod stream;

pub(super) use store::Redis;
