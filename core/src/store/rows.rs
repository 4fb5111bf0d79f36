//! Tables of texts by key: what every kind of store offers to the decisions that keep records.

use crate::Error;

/// The tables as one transaction sees them, its own writes included. With Redis each `get` and
/// `all` is a round trip, and after `all` any other write to that table makes the work run again.
pub trait Rows {
    /// The row of this key.
    fn get(&mut self, table: &str, key: &str) -> Result<Option<String>, Error>;
    /// Keys and values, in the order of the keys.
    fn all(&mut self, table: &str) -> Result<Vec<(String, String)>, Error>;
    /// Adds or replaces a row.
    fn put(&mut self, table: &str, key: &str, value: &str) -> Result<(), Error>;
    /// Removes a row, if it is there.
    fn remove(&mut self, table: &str, key: &str) -> Result<(), Error>;
    /// Moves [`Store::changes`](super::Store::changes) when the transaction takes effect, so that
    /// running guards look again.
    fn count_change(&mut self);
}
