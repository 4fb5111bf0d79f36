//! The store of a folder or of memory: SQLite for rows, a mapped table for buckets and marks,
//! and journals.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use super::backend::{Backend, Work};
use super::counter_ops::{Blocked, CounterOps, Key};
use super::counters::{Counters, LOST_MARKS};
use super::database::Database;
use super::journal::Journals;
use super::rows::Rows;
use crate::Error;

/// Names the mark that frees one owner from [`LOST_MARKS`].
const ANSWERED: &str = "answered";

type Table = Vec<(String, String)>;

pub(super) struct Local {
    database: Database,
    counters_file: Option<PathBuf>,
    counters: OnceLock<Counters>,
    journals: Journals,
}

impl Local {
    pub fn new(folder: Option<&Path>) -> Self {
        Self {
            database: Database::new(folder.map(|folder| folder.join("state.db"))),
            counters_file: folder.map(|folder| folder.join("counters")),
            counters: OnceLock::new(),
            journals: Journals::new(folder),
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
        if ops.has_only_lines() {
            return self.journals.append_all(ops.lines).map(Ok);
        }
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
        let may_be_lost = |key: Key| stands(LOST_MARKS) && !stands(key.child(ANSWERED));
        if ops.unmarked.is_some_and(|key| stands(key) || may_be_lost(key)) {
            return Ok(Err(Blocked::Marked));
        }
        if !ops.lookups.is_empty() && self.journals.has_suspect(ops.lookups)? {
            return Ok(Err(Blocked::Suspect));
        }
        self.journals.append_all(ops.lines)?;
        for (key, life) in ops.marks {
            counters.mark(*key, now + *life, now)?;
        }
        Ok(Ok(()))
    }

    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        let counters = self.counters()?;
        counters.unmark(key, until);
        if counters.lasts_beyond(LOST_MARKS, SystemTime::UNIX_EPOCH)
            && !counters.lasts_beyond(LOST_MARKS, until)
        {
            counters.mark(key.child(ANSWERED), until, SystemTime::UNIX_EPOCH)?;
        }
        Ok(())
    }

    fn journal(&self, key: Key) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.journals.read(key)?).into_owned())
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
