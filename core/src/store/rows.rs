//! Tables of texts by key: what every kind of store offers to the decisions that keep records.

use rusqlite::{OptionalExtension, Transaction};

use crate::Error;

#[allow(dead_code)]
/// The tables as one transaction sees them, its own writes included.
pub(crate) trait Rows {
    fn get(&mut self, table: &str, key: &str) -> Result<Option<String>, Error>;
    /// Keys and values, in the order of the keys.
    fn all(&mut self, table: &str) -> Result<Vec<(String, String)>, Error>;
    fn put(&mut self, table: &str, key: &str, value: &str) -> Result<(), Error>;
    fn remove(&mut self, table: &str, key: &str) -> Result<(), Error>;
    fn clear(&mut self, table: &str) -> Result<(), Error>;
}

fn unusable(error: rusqlite::Error) -> Error {
    Error::State(format!("cannot use the database: {error}"))
}

impl Rows for &Transaction<'_> {
    fn get(&mut self, table: &str, key: &str) -> Result<Option<String>, Error> {
        let query = "SELECT value FROM rows WHERE tab = ? AND key = ?";
        self.query_row(query, [table, key], |row| row.get(0)).optional().map_err(unusable)
    }

    fn all(&mut self, table: &str) -> Result<Vec<(String, String)>, Error> {
        let query = "SELECT key, value FROM rows WHERE tab = ? ORDER BY key";
        let mut query = self.prepare(query).map_err(unusable)?;
        let rows = query.query_map([table], |row| Ok((row.get(0)?, row.get(1)?)));
        rows.and_then(Iterator::collect).map_err(unusable)
    }

    fn put(&mut self, table: &str, key: &str, value: &str) -> Result<(), Error> {
        let put = "REPLACE INTO rows VALUES (?, ?, ?)";
        self.execute(put, [table, key, value]).map(drop).map_err(unusable)
    }

    fn remove(&mut self, table: &str, key: &str) -> Result<(), Error> {
        let remove = "DELETE FROM rows WHERE tab = ? AND key = ?";
        self.execute(remove, [table, key]).map(drop).map_err(unusable)
    }

    fn clear(&mut self, table: &str) -> Result<(), Error> {
        self.execute("DELETE FROM rows WHERE tab = ?", [table]).map(drop).map_err(unusable)
    }
}
