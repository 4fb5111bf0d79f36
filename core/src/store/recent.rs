//! The latest audit records of one process, in memory, for a gateway to show its client.

use std::collections::VecDeque;

use parking_lot::Mutex;

pub(crate) const MOST_RECENT: usize = 100;

/// Keeps nothing until it is asked to.
#[derive(Default)]
pub(crate) struct Recent(Mutex<Option<VecDeque<String>>>);

impl Recent {
    pub fn start(&self) {
        self.0.lock().get_or_insert_default();
    }

    /// `write` is given an empty buffer, and returns the record.
    pub(super) fn add(&self, write: impl FnOnce(String) -> String) {
        if let Some(records) = &mut *self.0.lock() {
            let oldest = (records.len() == MOST_RECENT).then(|| records.pop_front()).flatten();
            let mut buffer = oldest.unwrap_or_default();
            buffer.clear();
            records.push_back(write(buffer));
        }
    }

    /// Oldest first.
    pub fn last(&self, count: usize) -> Vec<String> {
        let records = self.0.lock();
        let newest = records.iter().flatten().rev().take(count);
        let mut last: Vec<_> = newest.cloned().collect();
        last.reverse();
        last
    }
}
