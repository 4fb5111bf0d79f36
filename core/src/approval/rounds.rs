//! Approval in revision 2026-07-28, where the client repeats a call with the person's answer.
//!
//! Our `requestState` is only a random name for a record that stays here, so it cannot be forged,
//! and works once. The records are the guard's, since the repeat may come on another connection.

use std::time::SystemTime;

use indexmap::IndexMap;
use parking_lot::Mutex;

/// Starts our `requestState` and our key in `inputRequests`. A server may use neither.
pub(crate) const PREFIX: &str = "callward-approval";
const MOST_ROUNDS: usize = 1024;
/// The most of a server's own round that is kept while ours runs.
pub(crate) const LARGEST_UPSTREAM: usize = 64 << 10;

pub(crate) struct Round {
    pub digest: String,
    pub approval: String,
    pub asked_at: i64,
    pub expires: SystemTime,
    /// The `requestState` and `inputResponses` that the call had for its server, as JSON members.
    pub upstream: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Rounds(Mutex<IndexMap<String, Round>>);

impl Rounds {
    pub fn put(&self, name: String, round: Round) {
        let mut rounds = self.0.lock();
        if rounds.len() >= MOST_ROUNDS {
            rounds.drain(..MOST_ROUNDS / 4);
        }
        rounds.insert(name, round);
    }

    pub fn take(&self, name: &str, now: SystemTime) -> Option<Round> {
        self.0.lock().shift_remove(name).filter(|round| round.expires > now)
    }
}
