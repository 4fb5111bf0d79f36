//! The store of a folder or of memory: SQLite for rows, and a mapped table for buckets and marks.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use super::backend::{Backend, Work};
use super::counter_ops::{Blocked, CounterOps, Key};
use super::counters::{Counters, LOST_MARKS};
use super::database::Database;
use super::rows::Rows;
use crate::Error;

type Table = Vec<(String, String)>;

pub(super) struct Local {
    database: Database,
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

    fn counters(&self) -> Result<&Counters, Error> {
        if let Some(counters) = self.counters.get() {
            counters.check()?;
            return Ok(counters);
        }
        let counters = Counters::open(self.counters_file.as_deref())?;
        Ok(self.counters.get_or_init(|| counters))
    }

    /// Every table, with its name.
    pub fn tables(&self) -> Result<Vec<(String, Table)>, Error> {
        self.database.transact(|tables| {
            let names = tables.names()?.into_iter();
            names.map(|name| tables.all(&name).map(|rows| (name, rows))).collect()
        })
    }

    pub fn counters_in_force(&self, now: SystemTime) -> Result<Vec<(Key, Duration)>, Error> {
        Ok(self.counters()?.in_force(now))
    }
}

impl Backend for Local {
    fn transact(&self, work: Work) -> Result<(), Error> {
        self.counters()?;
        let is_change = self.database.transact(|tables| work(tables).map(|()| tables.is_change))?;
        if is_change {
            self.counters()?.count_change();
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
        for bucket in ops.buckets {
            if let Err(wait) = counters.take(*bucket, now) {
                return Ok(Err(Blocked::Empty(*bucket, wait)));
            }
        }
        let stands = |key| counters.lasts_beyond(key, now);
        if ops.unmarked.is_some_and(|key| stands(key) || stands(LOST_MARKS)) {
            return Ok(Err(Blocked::Marked));
        }
        for (key, life) in ops.marks {
            counters.mark(*key, now + *life, now)?;
        }
        Ok(Ok(()))
    }

    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        let counters = self.counters()?;
        counters.unmark(key, until);
        counters.unmark(LOST_MARKS, until);
        Ok(())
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
