//! Keeps a server from pushing history out of the audit log with messages that nobody asked for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many records a server may cause beyond one for each message of its client.
const BURST: u64 = 1000;

#[derive(Default)]
pub(super) struct Allowance {
    used: AtomicU64,
    unrecorded: AtomicU64,
}

impl Allowance {
    pub fn earn(&self) {
        self.used.store(self.used.load(Relaxed).saturating_sub(1), Relaxed);
    }

    /// An error is how many messages have gone without a record, this one included.
    pub fn spend(&self) -> Result<(), u64> {
        if self.used.load(Relaxed) >= BURST {
            return Err(self.unrecorded.fetch_add(1, Relaxed) + 1);
        }
        self.used.fetch_add(1, Relaxed);
        Ok(())
    }
}
