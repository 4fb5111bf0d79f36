//! The SQLite database of what awaits a person. A clean call never opens it.

use std::fs::OpenOptions;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::{check_version, failed, open_private};
use crate::Error;

const VERSION: u32 = 1;
const TABLES: &str = "
    CREATE TABLE changes (
        pin_file TEXT NOT NULL, server TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        status TEXT NOT NULL, sha256 TEXT NOT NULL, definition TEXT NOT NULL,
        seen_at INTEGER NOT NULL,
        PRIMARY KEY (pin_file, server, kind, name)
    );
    CREATE TABLE approvals (
        id TEXT PRIMARY KEY, digest TEXT NOT NULL UNIQUE, status TEXT NOT NULL,
        server TEXT NOT NULL, principal TEXT NOT NULL, name TEXT NOT NULL, rule TEXT NOT NULL,
        reason TEXT NOT NULL, arguments TEXT NOT NULL, can_remember INTEGER NOT NULL,
        asked_at INTEGER NOT NULL, expires_at INTEGER NOT NULL, valid_for INTEGER NOT NULL
    );
    CREATE TABLE rows (
        tab TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (tab, key)
    );
";

pub(crate) struct Database {
    path: Option<PathBuf>,
    /// A connection to a file lasts one transaction, so that none is carried across a `fork`.
    in_memory: Mutex<Option<Connection>>,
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
        work: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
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
        let outcome = work(&transaction).map_err(&unusable)?;
        transaction.commit().map_err(&unusable)?;
        Ok(outcome)
    }
}

/// Creates the tables of a new database, and returns the format version.
fn prepare(transaction: &Transaction) -> rusqlite::Result<u32> {
    let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version != 0 {
        return Ok(version);
    }
    transaction.execute_batch(TABLES)?;
    transaction.pragma_update(None, "user_version", VERSION)?;
    Ok(VERSION)
}

/// A time as the database holds it.
pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
