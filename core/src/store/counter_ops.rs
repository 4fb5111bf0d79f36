//! All that one message asks of the buckets and marks, gathered so that a store far away can do it
//! in one round trip.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// Checks and updates, done in the order of the fields until one is [`Blocked`].
#[derive(Default)]
pub(crate) struct CounterOps<'a> {
    /// A mark that must not last beyond this time, by the store's clock.
    pub not_renewed: Option<(Key, SystemTime)>,
    /// One token is taken from each.
    pub buckets: &'a [Bucket],
    /// A mark that must not stand.
    pub unmarked: Option<Key>,
    /// Marks to set, and how long each lasts at least.
    pub marks: &'a [(Key, Duration)],
}

impl CounterOps<'_> {
    pub fn is_empty(&self) -> bool {
        self.not_renewed.is_none()
            && self.buckets.is_empty()
            && self.unmarked.is_none()
            && self.marks.is_empty()
    }
}

/// The check that stopped a [`CounterOps`].
pub(crate) enum Blocked {
    Renewed,
    /// A bucket is empty, and has a token again after this long.
    Empty(Bucket, Duration),
    Marked,
}

/// A rate limit: a bucket that refills with `tokens` in each `period`. A store keeps only the time
/// at which the bucket is full again, and a token moves that time on by its cost.
#[derive(Clone, Copy)]
pub(crate) struct Bucket {
    pub key: Key,
    pub tokens: f64,
    pub period: Duration,
}

impl Bucket {
    /// In nanoseconds.
    pub(super) fn cost_and_capacity(self) -> (u64, u64) {
        let cost = ((self.period.as_nanos() as f64 / self.tokens) as u64).min(u64::MAX / 4);
        (cost, cost.max(self.period.as_nanos() as u64))
    }
}

/// Names a bucket or a mark alike in every process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(pub(super) u64);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        let hash = hash_parts(parts.iter().copied());
        Self(hash.iter().take(8).fold(0, |key, &byte| key << 8 | u64::from(byte)))
    }
}

/// A SHA-256 that tells where each part ends.
pub(crate) fn hash_parts<'a>(parts: impl IntoIterator<Item = &'a str>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}
