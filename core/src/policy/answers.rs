//! The flagged passages that a client has read, and what its person has allowed. A clean call reads
//! neither.

use std::time::SystemTime;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::flow::CAUTION;
use super::origins::Source;
use crate::Error;
use crate::store::{Expiring, Key, Row, Store, hash_parts, millis};

/// By client: digests of passages and destinations, the latest last.
const ALLOWED: Expiring<Vec<String>> = Expiring::new("allowed", 10_000, 256 << 20);
const MOST_ALLOWED: usize = 4096;
/// How long a client's answers are kept after its last one, in milliseconds.
const ALLOWED_FOR: i64 = 366 * 24 * 3600 * 1000;

/// A passage of level `block` that has reached the model. Its JSON is a line of a journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Flagged {
    pub digest: String,
    pub source: Source,
    /// Masked and printable.
    pub text: String,
    /// In milliseconds, by the store's clock.
    pub read_at: i64,
}

/// Stands for a passage or a destination among what is allowed.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(&hash_parts(parts)[..12])
}

/// One client's view of both.
pub(crate) struct Answers<'a> {
    store: &'a Store,
    journal: Key,
    row: String,
    now: i64,
}

impl<'a> Answers<'a> {
    /// A principal's clients share `mark` and its passages, and each answers for itself.
    pub fn new(
        store: &'a Store,
        mark: Key,
        client: Option<&str>,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let row = format!("flow/{}", mark.child(client.unwrap_or_default()));
        Ok(Self { store, journal: mark.child("passages"), row, now: millis(store.time(now)?) })
    }

    /// The line that notes a passage as read, and its journal.
    pub fn line_for(&self, digest: String, source: Source, text: String) -> (Key, String) {
        let passage = Flagged { digest, source, text, read_at: self.now };
        (self.journal, format!("\n{}", serde_json::to_string(&passage).unwrap_or_default()))
    }

    pub fn allowed(&self) -> Result<HashSet<String>, Error> {
        if !self.store.may_have_rows() {
            return Ok(HashSet::default());
        }
        let row = self.store.transact(|rows| ALLOWED.get(rows, &self.row, self.now))?;
        Ok(row.into_iter().flat_map(|row| row.value).collect())
    }

    /// The passages of the last ten minutes that are not settled, each as it was first read. Nothing
    /// if none is known at all, as when an older Callward has set the mark.
    pub fn open_passages(&self) -> Result<Option<Vec<Flagged>>, Error> {
        let journal = self.store.journal(self.journal)?;
        let mut all: Vec<Flagged> = journal.lines().flat_map(serde_json::from_str).collect();
        all.retain(|passage| passage.read_at > self.now - CAUTION.as_millis() as i64);
        if all.is_empty() {
            return Ok(None);
        }
        let mut known = self.allowed()?;
        all.retain(|passage| known.insert(passage.digest.clone()));
        Ok(Some(all))
    }

    pub fn allow(&self, digests: &[&str]) -> Result<(), Error> {
        let put = self.store.transact(|rows| {
            let mut all =
                ALLOWED.get(rows, &self.row, self.now)?.map(|row| row.value).unwrap_or_default();
            all.extend(digests.iter().take(MOST_ALLOWED).map(|digest| (*digest).to_owned()));
            all.drain(..all.len().saturating_sub(MOST_ALLOWED));
            ALLOWED.put(rows, &self.row, &Row::new(all, self.now + ALLOWED_FOR))
        })?;
        ALLOWED.sweep(self.store, put, self.now)
    }
}
