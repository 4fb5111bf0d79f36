//! The only I/O in the core: pins, the audit log, tables of rows, rate buckets and marks. They are
//! kept in memory, in a folder that any number of processes may use, or in Redis. A store makes no
//! decision, opens nothing until it is needed, and ends every wait within ten seconds.

mod append;
mod audit;
#[cfg_attr(not(feature = "redis"), allow(dead_code))]
mod backend;
mod chain;
mod counter_ops;
mod counters;
mod database;
mod deferred;
mod disk;
mod doorman;
mod expiring;
mod files;
mod fork;
mod handle;
mod journal;
mod local;
mod lock;
mod log_reader;
mod page;
pub(crate) mod paths;
mod pin_file;
mod pins;
mod prepared;
mod recent;
#[cfg(feature = "redis")]
mod redis;
mod rotation;
mod rows;
mod sealed;
mod transfer;
mod wrapped;

pub(crate) use chain::{EventId, RECORD_START, chain_hash};
pub(crate) use counter_ops::{
    Bucket, CounterOps, JOURNAL_LIFETIME, Key, Lookup, Token, hash_parts,
};
pub(crate) use deferred::{CommitError, Deferred};
pub(crate) use disk::Disk;
pub(crate) use doorman::DoormanPins;
pub(crate) use expiring::{Expiring, Row, millis};
pub use files::create_private_folder;
pub(crate) use handle::Store;
pub use page::{Page, Place};
pub(crate) use pin_file::PinFile;
pub(crate) use pins::{Pin, Pins};
pub(crate) use prepared::PreparedWrite;
pub use rows::Rows;
pub(crate) use sealed::{Loaded, Plain, SealedValues};
pub use transfer::Moved;
pub(crate) use wrapped::WrappedConfigs;
