//! The MCP front end of the pipeline. It adds what is particular to the protocol: ids, batches,
//! lists, handshakes and the two eras. It is handed messages and the time, and moves no bytes.
//!
//! `api` is what hosts call. `intake` turns bytes into messages, and `router` takes each message
//! to the pipeline and acts on the outcome. The other files are the parts that the router owns.

mod api;
mod approver;
mod completions;
mod errands;
mod exchange;
mod exits;
mod given;
mod intake;
mod list_role;
mod lists;
mod log_filter;
mod options;
mod own_listings;
mod payload;
mod pending;
mod reviews;
mod roots;
mod rounds;
mod router;
mod tasks;
mod turn;
mod watch;

pub use api::Session;
pub use errands::Errand;
pub use list_role::{Collector, DefinitionMasker, DriftCheck, ListRole};
pub use log_filter::LogFilter;
pub use options::SessionOptions;
pub use turn::Posted;
