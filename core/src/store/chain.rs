//! Makes audit records. Each writer has a hash chain of its own, so writers share a log with nothing
//! but an atomic append.
//!
//! A record's `hash` is the SHA-256 of the previous record's hash (in hexadecimal) followed by the
//! record's text up to `,"hash"`. The first record of a chain, and in each file, carries `prev`.

use std::fmt::{self, Write as _};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Error;
use crate::json::Object;

const VERSION: u64 = 1;
/// How every record begins.
pub(crate) const RECORD_START: &[u8] = b"{\"v\":1,\"ts\":\"";

pub(super) struct Chain {
    /// The record that was last drafted.
    pub line: String,
    next: EventId,
    previous_hash: [u8; 64],
    drafted_hash: [u8; 64],
    /// The millisecond of the last record, and its text.
    clock: (u64, String),
}

impl Chain {
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            line: String::new(),
            next: EventId { chain: u64::from_le_bytes(crate::random()?), sequence: 1 },
            previous_hash: [b'0'; 64],
            drafted_hash: [b'0'; 64],
            clock: (u64::MAX, String::new()),
        })
    }

    /// Makes the next record, with the members that `fill` adds.
    pub fn draft(
        &mut self,
        now: SystemTime,
        is_first_in_file: bool,
        fill: impl FnOnce(Object) -> Object,
    ) {
        let record = Object::reusing(std::mem::take(&mut self.line)).number("v", VERSION);
        let mut record = fill(self.stamp(now, record));
        if is_first_in_file || self.next.sequence == 1 {
            record = record.text("prev", as_text(&self.previous_hash));
        }
        self.drafted_hash = chain_hash(&self.previous_hash, record.so_far().as_bytes());
        self.line = record.text("hash", as_text(&self.drafted_hash)).finish();
    }

    /// Adds the time and the next id.
    pub fn stamp(&mut self, now: SystemTime, record: Object) -> Object {
        let record = record.text("ts", self.timestamp(now));
        self.next.write("id", record)
    }

    /// Counts the next record as written, and returns its id.
    pub fn advance(&mut self) -> EventId {
        let id = self.next;
        (self.next.sequence, self.previous_hash) = (id.sequence + 1, self.drafted_hash);
        id
    }

    /// RFC 3339 in UTC, to the millisecond.
    fn timestamp(&mut self, now: SystemTime) -> &str {
        let since = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (millisecond, text) = &mut self.clock;
        if std::mem::replace(millisecond, since.as_millis() as u64) != *millisecond {
            text.clear();
            let _ = write!(text, "{:.3}", jiff::Timestamp::try_from(now).unwrap_or_default());
        }
        text
    }
}

/// Names one record: its chain and its place in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct EventId {
    chain: u64,
    sequence: u64,
}

impl EventId {
    pub fn write(self, key: &str, record: Object) -> Object {
        record.text(key, self.format(&mut [0; 32]))
    }

    /// By hand, since `fmt` would be a tenth of the cost of a small call.
    fn format(self, buffer: &mut [u8; 32]) -> &str {
        let mut digits = itoa::Buffer::new();
        let sequence = digits.format(self.sequence).as_bytes();
        let _ = hex::encode_to_slice(&self.chain.to_le_bytes()[..5], &mut buffer[..10]);
        buffer[10] = b'-';
        buffer[11..][..sequence.len()].copy_from_slice(sequence);
        std::str::from_utf8(&buffer[..11 + sequence.len()]).unwrap_or_default()
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.format(&mut [0; 32]))
    }
}

pub(crate) fn chain_hash(previous: &[u8], record: &[u8]) -> [u8; 64] {
    let mut hash = [0; 64];
    let digest = Sha256::new().chain_update(previous).chain_update(record).finalize();
    let _ = hex::encode_to_slice(digest, &mut hash);
    hash
}

fn as_text(hash: &[u8; 64]) -> &str {
    std::str::from_utf8(hash).unwrap_or_default()
}
