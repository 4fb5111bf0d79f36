//! The SQLite database that holds the rows of a folder or of memory. A clean call never opens it.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

use super::{Rows, check_version, failed, open_private};
use crate::Error;

const VERSION: u32 = 2;
const ROWS: &str = "CREATE TABLE IF NOT EXISTS rows (
    tab TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (tab, key)
)";
const FROM_VERSION_1: &str = include_str!("from_version_1.sql");

pub(super) struct Database {
    path: Option<PathBuf>,
    /// A connection to a file lasts one transaction, so that none is carried across a `fork`.
    in_memory: Mutex<Option<Connection>>,
}

pub(super) struct Tables<'a> {
    transaction: Transaction<'a>,
    name: &'a Path,
    pub is_change: bool,
}

impl Database {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, in_memory: Mutex::new(None) }
    }

    /// Whether anything was ever written.
    pub fn exists(&self) -> bool {
        self.path.as_ref().map_or_else(|| self.in_memory.lock().is_some(), |path| path.exists())
    }

    pub fn transact<T>(
        &self,
        work: impl FnOnce(&mut Tables) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let name = self.path.as_deref().unwrap_or(Path::new("the database"));
        let unusable = failed::<rusqlite::Error>("use", name);
        let mut in_memory = self.in_memory.lock();
        let mut on_disk;
        let connection = match (&self.path, &mut *in_memory) {
            (Some(path), _) => {
                if !path.exists() {
                    open_private(path, OpenOptions::new().write(true))
                        .map_err(failed("create", path))?;
                }
                on_disk = Connection::open(path).map_err(&unusable)?;
                &mut on_disk
            }
            (None, Some(connection)) => connection,
            (None, empty) => empty.insert(Connection::open_in_memory().map_err(&unusable)?),
        };
        connection.busy_timeout(Duration::from_secs(10)).map_err(&unusable)?;
        let transaction = connection
            .transaction_with_behavior(TransactionBehavior::Immediate)
            .map_err(&unusable)?;
        check_version(name, prepare(&transaction).map_err(&unusable)?.into(), VERSION.into())?;
        let mut tables = Tables { transaction, name, is_change: false };
        let outcome = work(&mut tables)?;
        tables.transaction.commit().map_err(&unusable)?;
        Ok(outcome)
    }
}

/// Brings a new or older database up to date, and returns the format version.
fn prepare(transaction: &Transaction) -> rusqlite::Result<u32> {
    let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version >= VERSION {
        return Ok(version);
    }
    transaction.execute_batch(ROWS)?;
    if version == 1 {
        transaction.execute_batch(FROM_VERSION_1)?;
    }
    transaction.pragma_update(None, "user_version", VERSION)?;
    Ok(VERSION)
}

impl Tables<'_> {
    /// Those that hold a row.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let query = self.transaction.prepare("SELECT DISTINCT tab FROM rows");
        let names = query.and_then(|mut query| query.query_map([], |row| row.get(0))?.collect());
        names.map_err(failed("read", self.name))
    }

    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<(), Error> {
        self.transaction.execute(statement, values).map(drop).map_err(failed("write", self.name))
    }
}

impl Rows for Tables<'_> {
    fn get(&mut self, table: &str, key: &str) -> Result<Option<String>, Error> {
        let query = "SELECT value FROM rows WHERE tab = ? AND key = ?";
        let value = self.transaction.query_row(query, [table, key], |row| row.get(0));
        value.optional().map_err(failed("read", self.name))
    }

    fn all(&mut self, table: &str) -> Result<Vec<(String, String)>, Error> {
        let query = "SELECT key, value FROM rows WHERE tab = ? ORDER BY key";
        let rows = self.transaction.prepare(query).and_then(|mut query| {
            query.query_map([table], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        });
        rows.map_err(failed("read", self.name))
    }

    fn put(&mut self, table: &str, key: &str, value: &str) -> Result<(), Error> {
        self.execute("REPLACE INTO rows VALUES (?, ?, ?)", [table, key, value])
    }

    fn remove(&mut self, table: &str, key: &str) -> Result<(), Error> {
        self.execute("DELETE FROM rows WHERE tab = ? AND key = ?", [table, key])
    }

    fn count_change(&mut self) {
        self.is_change = true;
    }
}
