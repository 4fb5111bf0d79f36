//! Tables whose rows expire, and of which each server has a bounded share.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use foldhash::HashMap;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::files::other_version;
use super::handle::Store;
use super::rows::Rows;
use crate::Error;

const VERSION: u64 = 1;
/// How many times a table is read whole, on average, while a server fills its share once.
const SWEEPS: f64 = 16.0;

/// A key is a server's name, a slash, and anything. Times are the store's, in milliseconds.
pub(crate) struct Expiring<T> {
    table: &'static str,
    most_rows: usize,
    most_bytes: usize,
    values: PhantomData<T>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Row<T> {
    version: u64,
    pub expires: i64,
    /// Orders the rows that one process made within a millisecond.
    pub order: u64,
    pub value: T,
}

impl<T> Row<T> {
    pub fn new(value: T, expires: i64) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { version: VERSION, expires, order: MADE.fetch_add(1, Relaxed), value }
    }
}

impl<T: Serialize + DeserializeOwned> Expiring<T> {
    pub const fn new(table: &'static str, most_rows: usize, most_bytes: usize) -> Self {
        Self { table, most_rows, most_bytes, values: PhantomData }
    }

    pub fn get(&self, rows: &mut dyn Rows, key: &str, now: i64) -> Result<Option<Row<T>>, Error> {
        let row = rows.get(self.table, key)?.map(|text| self.parse::<T>(&text)).transpose()?;
        Ok(row.filter(|row| row.expires > now))
    }

    /// By [`Store::get_lately`], and whether or not it has expired.
    pub fn had_lately(&self, store: &Store, key: &str) -> Result<bool, Error> {
        Ok(store.may_have_rows() && store.get_lately(self.table, key)?.is_some())
    }

    /// In the order of their keys.
    pub fn all(&self, store: &Store, now: i64) -> Result<Vec<(String, Row<T>)>, Error> {
        let mut all = self.read(store, |_, row| row)?;
        all.retain(|(_, row)| row.expires > now);
        Ok(all)
    }

    /// Returns the part of its server's share that the row takes, for [`Expiring::sweep`].
    pub fn put(&self, rows: &mut dyn Rows, key: &str, row: &Row<T>) -> Result<f64, Error> {
        let text = serde_json::to_string(row).map_err(|error| self.unusable(error))?;
        rows.put(self.table, key, &text)?;
        Ok((1.0 / self.most_rows as f64).max(text.len() as f64 / self.most_bytes as f64))
    }

    pub fn remove(&self, rows: &mut dyn Rows, key: &str) -> Result<(), Error> {
        rows.remove(self.table, key)
    }

    /// Now and then removes what has expired, and each server's oldest rows past its share. Chance
    /// decides by how much was `put`, which keeps the cost linear with no count that all must share.
    pub fn sweep(&self, store: &Store, put: f64, now: i64) -> Result<(), Error> {
        if fastrand::f64() >= put * SWEEPS {
            return Ok(());
        }
        let measure = |text: &str, row: Row<IgnoredAny>| (row.expires, row.order, text.len());
        let mut all = self.read(store, measure)?;
        all.sort_unstable_by_key(|(_, age)| std::cmp::Reverse(*age));
        let mut used: HashMap<&str, (usize, usize)> = HashMap::default();
        let mut surplus = Vec::new();
        for (key, (expires, _, size)) in &all {
            let (count, bytes) = used.entry(key.split('/').next().unwrap_or(key)).or_default();
            (*count, *bytes) = (*count + 1, *bytes + size);
            if *expires <= now || *count > self.most_rows || *bytes > self.most_bytes {
                surplus.push(key);
            }
        }
        // Apart from the reading, so that it never has to be done again on a busy table. A row that
        // was renewed in between is lost, which only means that a person is asked once more.
        store.transact(|rows| surplus.iter().try_for_each(|key| rows.remove(self.table, key)))
    }

    fn read<V: DeserializeOwned, K>(
        &self,
        store: &Store,
        keep: impl Fn(&str, Row<V>) -> K,
    ) -> Result<Vec<(String, K)>, Error> {
        if !store.may_have_rows() {
            return Ok(Vec::new());
        }
        let texts = store.transact(|rows| rows.all(self.table))?;
        texts.into_iter().map(|(key, text)| Ok((key, keep(&text, self.parse(&text)?)))).collect()
    }

    fn parse<V: DeserializeOwned>(&self, text: &str) -> Result<Row<V>, Error> {
        let row: Row<V> = serde_json::from_str(text).map_err(|error| self.unusable(error))?;
        match row.version {
            VERSION => Ok(row),
            found => Err(self.unusable(other_version(found, VERSION))),
        }
    }

    fn unusable(&self, problem: impl std::fmt::Display) -> Error {
        Error::State(format!("cannot use a row of the table `{}`: {problem}", self.table))
    }
}

/// A time as rows hold it.
pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
