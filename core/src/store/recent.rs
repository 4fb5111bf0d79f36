//! The latest audit records of one process, in memory, for a gateway to show.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::page::Page;

const MOST_RECENT: usize = 100;

/// Keeps nothing until it is asked to.
#[derive(Default)]
pub(crate) struct Recent(Mutex<Option<Kept>>);

#[derive(Default)]
struct Kept {
    records: VecDeque<String>,
    forgotten: usize,
}

impl Recent {
    /// `write` is given an empty buffer, and returns the record.
    pub(super) fn add(&self, write: impl FnOnce(String) -> String) {
        if let Some(Kept { records, forgotten }) = &mut *self.0.lock() {
            let oldest = (records.len() == MOST_RECENT).then(|| records.pop_front()).flatten();
            *forgotten += usize::from(oldest.is_some());
            let mut buffer = oldest.unwrap_or_default();
            buffer.clear();
            records.push_back(write(buffer));
        }
    }

    /// Oldest first.
    pub fn last(&self, count: usize) -> Vec<String> {
        self.page(None, count).lines
    }

    /// The records after `cursor`, or else the last. From here on records are kept.
    pub(super) fn page(&self, cursor: Option<&str>, most: usize) -> Page {
        let mut kept = self.0.lock();
        let Kept { records, forgotten } = kept.get_or_insert_default();
        let start = cursor.map_or(records.len().saturating_sub(most), |cursor| {
            cursor.parse().unwrap_or(0usize).saturating_sub(*forgotten).min(records.len())
        });
        let lines: Vec<_> = records.range(start..).take(most).cloned().collect();
        Page { cursor: (*forgotten + start + lines.len()).to_string(), lines }
    }
}
