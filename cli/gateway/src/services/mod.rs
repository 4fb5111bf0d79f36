//! The servers that the HTTP gateway offers, what a person has approved of each, and whether it may
//! be used. The host lists a server into a [`Survey`]; every decision about that is made here.
//!
//! `contents` is what a snapshot holds, `record` and `storage` what is stored of a service, `checks`
//! and `live` find drift, and `approval` ends it.

mod approval;
mod checks;
mod contents;
mod import;
mod live;
mod manage;
mod record;
mod service;
mod storage;

pub use approval::{approve, snapshot_changes};
pub use checks::{claim_due_checks, record_failure, record_listing};
pub use contents::{Listing, Survey};
pub use import::{Imported, PastSnapshot, import};
pub use live::LiveDrift;
pub use manage::{
    Edit, add, add_configured, check_new, delete, edit, get, list, snapshot, snapshots,
};
pub use service::{Check, Problem, Service, Snapshot, Source, Status};
