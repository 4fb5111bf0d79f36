//! The store of a folder or of memory: SQLite for rows, and a mapped table for buckets and marks.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::counters::Counters;
use super::database::Database;
use super::{Backend, Blocked, CounterOps, Key, Work};
use crate::Error;

pub(super) struct Local {
    pub database: Database,
    counters_file: Option<PathBuf>,
    counters: OnceLock<Counters>,
}

impl Local {
    pub fn new(folder: Option<&Path>) -> Self {
        Self {
            database: Database::new(folder.map(|folder| folder.join("state.db"))),
            counters_file: folder.map(|folder| folder.join("counters")),
            counters: OnceLock::new(),
        }
    }

    pub fn counters(&self) -> Result<&Counters, Error> {
        if let Some(counters) = self.counters.get() {
            return Ok(counters);
        }
        let counters = Counters::open(self.counters_file.as_deref())?;
        Ok(self.counters.get_or_init(|| counters))
    }
}

impl Backend for Local {
    fn transact(&self, work: Work) -> Result<(), Error> {
        let counters = self.counters()?;
        let is_change = self.database.transact(|tables| work(tables).map(|()| tables.is_change))?;
        if is_change {
            counters.count_change();
        }
        Ok(())
    }

    fn may_have_rows(&self) -> bool {
        self.database.exists()
    }

    fn update_counters(
        &self,
        ops: &CounterOps,
        now: SystemTime,
    ) -> Result<Result<(), Blocked>, Error> {
        let counters = self.counters()?;
        if ops.not_renewed.is_some_and(|(key, until)| counters.lasts_beyond(key, until)) {
            return Ok(Err(Blocked::Renewed));
        }
        for take in ops.buckets {
            if let Err(wait) = counters.take(*take, now) {
                return Ok(Err(Blocked::Empty(*take, wait)));
            }
        }
        if ops.unmarked.is_some_and(|key| counters.lasts_beyond(key, now)) {
            return Ok(Err(Blocked::Marked));
        }
        ops.marks.iter().try_for_each(|(key, life)| counters.mark(*key, now + *life, now)).map(Ok)
    }

    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        self.counters().map(|counters| counters.unmark(key, until))
    }

    fn changes(&self) -> Result<u64, Error> {
        self.counters().map(Counters::changes)
    }

    fn time(&self, now: SystemTime) -> Result<SystemTime, Error> {
        Ok(now)
    }

    fn check(&self) -> Result<(), Error> {
        self.transact(&mut |_| Ok(()))
    }
}
