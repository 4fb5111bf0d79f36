//! What each kind of store does. Every operation is atomic, and `Store` describes each.

use std::any::Any;
use std::time::{Duration, SystemTime};

use super::chain::{Chain, EventId};
use super::counter_ops::{Blocked, CounterOps, Key};
use super::page::Page;
use super::rows::Rows;
use crate::Error;

pub(super) type Work<'a> = &'a mut dyn FnMut(&mut dyn Rows) -> Result<(), Error>;

pub(super) trait Backend: Send + Sync {
    fn transact(&self, work: Work) -> Result<(), Error>;
    fn may_have_rows(&self) -> bool;
    fn update_counters(
        &self,
        ops: &CounterOps,
        now: SystemTime,
    ) -> Result<Result<(), Blocked>, Error>;
    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error>;
    fn journal(&self, key: Key) -> Result<String, Error>;
    fn changes(&self) -> Result<u64, Error>;
    fn time(&self, now: SystemTime) -> Result<SystemTime, Error>;
    fn check(&self) -> Result<(), Error>;
}

/// What a store on the network does besides. Only Redis is one, in builds that have its feature.
pub(super) trait Remote: Backend + Any {
    /// For a person to read. It holds no password.
    fn name(&self) -> &str;
    /// Takes over what `old` knows of the store, if both are the same one.
    fn inherit(&self, old: &dyn Remote);
    fn accept(&self) -> Result<(), Error>;
    /// What about the server's settings could lose state.
    fn warnings(&self) -> Vec<String>;
    fn get_lately(&self, table: &str, key: &str) -> Result<Option<String>, Error>;

    fn stream_name(&self) -> String;
    /// If `ops` is not blocked, appends the record that `draft` adds to a chain, and tells `written`.
    fn append(
        &self,
        ops: &CounterOps,
        retention: Retention,
        draft: &mut dyn FnMut(&mut Chain),
        written: &dyn Fn(&str),
    ) -> Result<Result<EventId, Blocked>, Error>;
    fn has_dropped_records(&self) -> Result<bool, Error>;
    /// The records after `cursor`, or else the last.
    fn page(&self, cursor: Option<&str>, most: usize) -> Result<Page, Error>;

    /// Starts to fill an empty store, which refuses everyone else until that has finished.
    fn start_import(&self) -> Result<Box<dyn Import + '_>, Error>;
}

/// How much of the audit log is kept.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    /// The size of one file. A stream holds as much as the current file and the rotated ones.
    pub max_bytes: u64,
    pub keep_files: usize,
    pub max_age: Option<Duration>,
}

pub(super) trait Import {
    fn add_rows(&self, table: &str, rows: &[(String, String)]) -> Result<(), Error>;
    /// Marks and buckets, each with how long it lasts.
    fn add_marks(&self, marks: &[(Key, Duration)]) -> Result<(), Error>;
    fn add_record(&mut self, line: String) -> Result<(), Error>;
    fn finish(&mut self, has_dropped_records: bool) -> Result<(), Error>;
}

pub(super) fn transact<T>(
    backend: &dyn Backend,
    mut work: impl FnMut(&mut dyn Rows) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut outcome = None;
    backend.transact(&mut |rows| {
        outcome = Some(work(rows)?);
        Ok(())
    })?;
    outcome.ok_or_else(|| Error::State("a transaction did not run".into()))
}
