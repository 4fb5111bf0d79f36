//! Services, their snapshots and the admin page's sign-ins, on real stores.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod drift;
#[allow(dead_code)]
#[path = "../../../../core/tests/engine/redis_server.rs"]
mod redis_server;
#[allow(dead_code)]
#[path = "../../../../core/tests/engine/rig.rs"]
mod rig;
mod roots;
mod stores;
