//! What a person does to a store in Redis: fill it from a folder, or accept it as it is.

use std::time::SystemTime;

use super::{Kind, Rows, Store, pins};
use crate::Error;

/// How much was moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moved {
    pub pins: usize,
    pub records: usize,
    /// Held calls, changes that await review, services and snapshots.
    pub rows: usize,
    /// Rate buckets and marks that are still in force.
    pub counters: usize,
}

impl Store {
    pub fn move_to(&self, target: &Store, now: SystemTime) -> Result<Moved, Error> {
        let (Kind::Local(local), Some(folder)) = (&self.kind, &self.folder) else {
            return Err(Error::Usage("state can only be moved from a folder".into()));
        };
        if !folder.is_dir() {
            return Err(Error::Usage(format!("there is no state in {}", folder.display())));
        }
        let redis = in_redis(target)?;
        let pinned = self.pins(None)?;
        let mut tables = local.database.transact(|tables| {
            let names = tables.names()?.into_iter();
            let whole = names.map(|name| tables.all(&name).map(|rows| (name, rows)));
            whole.collect::<Result<Vec<_>, _>>()
        })?;
        let counters = local.counters()?.in_force(now);
        let rows = tables.iter().map(|(_, rows)| rows.len()).sum();
        tables.push((pins::TABLE.into(), pinned.to_rows()?));

        let mut filling = redis.start_filling()?;
        tables.iter().try_for_each(|(name, rows)| filling.add_rows(name, rows))?;
        filling.add_marks(&counters)?;
        let mut records = 0;
        self.audit.read_all(|line, _| {
            let line = line.trim_ascii();
            if line.is_empty() {
                return Ok(());
            }
            records += 1;
            filling.add_record(String::from_utf8_lossy(line).into())
        })?;
        filling.finish(self.audit.has_dropped_any()?)?;
        Ok(Moved { pins: pinned.count(), records, rows, counters: counters.len() })
    }

    pub fn accept(&self, now: SystemTime) -> Result<(), Error> {
        in_redis(self)?.accept()?;
        self.audit.write(now, |record| record.text("event", "state_accepted")).map(drop)
    }
}

fn in_redis(store: &Store) -> Result<&super::Redis, Error> {
    let elsewhere = || Error::Usage(format!("`state` is {}, not a Redis URL", store.place()));
    store.redis().ok_or_else(elsewhere)
}
