//! Transactions over tables, each a hash. Writes are kept back, and take effect together if all
//! that was read is still as it was; otherwise the work is done again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::link::{Link, Step};
use crate::Error;
use crate::store::backend::Work;
use crate::store::lock::LONGEST_WAIT;
use crate::store::rows::Rows;

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// `wrote` is told of each table that was written to.
pub(super) fn transact(link: &Link, work: Work, wrote: impl Fn(&str)) -> Result<(), Error> {
    let (started, mut pause) = (Instant::now(), Duration::from_micros(500));
    while started.elapsed() < LONGEST_WAIT {
        let mut draft = Draft::new(link);
        let outcome = work(&mut draft);
        if outcome.is_err() {
            // Rows that never stood together may be the cause, so what was read is still checked.
            draft.drop_writes();
        }
        if draft.is_broken || draft.commit()? {
            for (name, _) in draft.tables.iter().filter(|(_, table)| !table.written.is_empty()) {
                wrote(name);
            }
            return outcome;
        }
        std::thread::sleep(pause.mul_f64(fastrand::f64()));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Err(link.address.failed("too many others are changing the same rows"))
}

pub(super) struct Draft<'a> {
    link: &'a Link,
    tables: BTreeMap<String, Table>,
    readings: usize,
    is_change: bool,
    is_broken: bool,
}

#[derive(Default)]
struct Table {
    /// Its version, if it was read whole.
    version: Option<String>,
    read: BTreeMap<String, Option<String>>,
    written: BTreeMap<String, Option<String>>,
}

impl<'a> Draft<'a> {
    pub fn new(link: &'a Link) -> Self {
        Self { link, tables: BTreeMap::new(), readings: 0, is_change: false, is_broken: false }
    }

    fn table(&mut self, name: &str) -> &mut Table {
        self.tables.entry(name.into()).or_default()
    }

    fn key(&self, table: &str) -> String {
        self.link.address.key(format_args!("rows:{table}"))
    }

    fn read(&mut self, step: Step) -> Result<std::vec::IntoIter<String>, Error> {
        self.readings += 1;
        let reply = self.link.run(step).inspect_err(|_| self.is_broken = true)?;
        Ok(reply.values.into_iter())
    }

    fn drop_writes(&mut self) {
        self.is_change = false;
        self.tables.values_mut().for_each(|table| table.written.clear());
    }

    fn commit(&self) -> Result<bool, Error> {
        let writes = |table: &Table| !table.written.is_empty();
        if self.readings <= 1 && !self.is_change && !self.tables.values().any(writes) {
            return Ok(true);
        }
        Ok(self.link.run(self.step())?.status == "ok")
    }

    pub fn step(&self) -> Step {
        fn add_rows(step: &mut Step, rows: &BTreeMap<String, Option<String>>) {
            step.add(rows.len());
            for (key, value) in rows {
                step.add(key).add(u8::from(value.is_some())).add(value.as_deref().unwrap_or(""));
            }
        }
        let mut step = Step::new("commit");
        for (name, table) in &self.tables {
            step.keys.push(self.key(name));
            add_rows(step.add(table.version.as_deref().unwrap_or("")), &table.read);
        }
        for table in self.tables.values() {
            add_rows(&mut step, &table.written);
        }
        step.add(u8::from(self.is_change));
        step
    }
}

impl Rows for Draft<'_> {
    fn get(&mut self, table: &str, key: &str) -> Result<Option<String>, Error> {
        let Table { read, written, .. } = self.table(table);
        if let Some(value) = written.get(key).or(read.get(key)) {
            return Ok(value.clone());
        }
        let mut step = Step::on("get", self.key(table));
        step.add(key);
        let value = self.read(step)?.next();
        self.table(table).read.insert(key.into(), value.clone());
        Ok(value)
    }

    fn all(&mut self, table: &str) -> Result<Vec<(String, String)>, Error> {
        let mut values = self.read(Step::on("all", self.key(table)))?;
        let version = values.next_back().unwrap_or_default();
        self.table(table).version.get_or_insert(version);
        let mut all = BTreeMap::from_iter(std::iter::from_fn(|| values.next().zip(values.next())));
        for (key, value) in &self.table(table).written {
            match value {
                Some(value) => all.insert(key.clone(), value.clone()),
                None => all.remove(key),
            };
        }
        Ok(all.into_iter().collect())
    }

    fn put(&mut self, table: &str, key: &str, value: &str) -> Result<(), Error> {
        self.table(table).written.insert(key.into(), Some(value.into()));
        Ok(())
    }

    fn remove(&mut self, table: &str, key: &str) -> Result<(), Error> {
        self.table(table).written.insert(key.into(), None);
        Ok(())
    }

    fn count_change(&mut self) {
        self.is_change = true;
    }
}
