//! What a message owes the store: tokens from buckets, a look at marks, a mark to leave. They are
//! gathered on its way and paid together with its audit record, so a clean call reaches a store in
//! Redis twice. Nobody outside hears of a message until it has paid.

use std::time::{Duration, SystemTime};

use super::Session;
use super::ledger::{Exchange, Passage};
use super::refusal::Refusal;
use super::report::Turn;
use crate::Error;
use crate::store::{Blocked, Bucket, CounterOps, Key};

#[derive(Default)]
pub(super) struct Dues {
    /// The tool's mark of doubt, and the time that it outlasts if it is newer than our listing.
    pub doubt: Option<(Key, SystemTime)>,
    pub takes: Vec<Bucket>,
    /// The buckets among them that are a hook's, with the hook's place.
    pub quotas: Vec<(Key, usize)>,
    /// The mark of an injection, if it would make this call need a person.
    pub heeds: Option<Key>,
    /// That mark, if this message brings an injection to the model.
    pub leaves: Option<(Key, Duration)>,
}

impl Dues {
    pub fn gate(&self) -> CounterOps<'_> {
        CounterOps {
            not_renewed: self.doubt,
            buckets: &self.takes,
            unmarked: self.heeds,
            marks: self.leaves.as_slice(),
        }
    }
}

/// Why a message does not go on as it was about to.
pub(super) enum Stop {
    Refused(Refusal),
    /// Another session has seen its tool differ since we listed it.
    Doubted,
    /// An injection has reached the model lately.
    Cautioned,
}

impl Exchange {
    /// Takes what the store said to [`Dues::ops`].
    pub fn settle<T>(&mut self, passed: Result<Result<T, Blocked>, Error>) -> Result<T, Stop> {
        let dues = std::mem::take(&mut self.dues);
        passed.map_err(|error| Stop::Refused(Refusal::state(error)))?.map_err(|blocked| {
            match blocked {
                Blocked::Renewed => {
                    (self.dues.takes, self.dues.quotas) = (dues.takes, dues.quotas);
                    Stop::Doubted
                }
                Blocked::Marked => Stop::Cautioned,
                Blocked::Empty(Bucket { key, tokens, period }, wait) => {
                    let quota = dues.quotas.iter().find(|(bucket, _)| *bucket == key);
                    let hook = quota.map(|(_, index)| self.chain.hooks[*index].label());
                    let rule = hook.map_or("rateLimit".into(), |label| format!("hook:{label}"));
                    let calls = if tokens == 1.0 { "call" } else { "calls" };
                    let limit = format!("{tokens} {calls} {}", period_name(period));
                    Stop::Refused(Refusal::too_fast(rule, &limit, wait))
                }
            }
        })
    }
}

pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn period_name(period: Duration) -> &'static str {
    if period == HOUR { "an hour" } else { "a minute" }
}

impl Session {
    /// Pays now, where no record is written.
    pub(super) fn pay(&self, turn: &Turn, exchange: &mut Exchange) -> Result<(), Stop> {
        let passed = self.context.shared.store.update_counters(&exchange.dues.gate(), turn.now);
        exchange.settle(passed)
    }

    /// Takes a stopped message its other way. `next_hook` is the first that has not seen it.
    pub(super) fn divert(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        stop: Stop,
        next_hook: usize,
    ) {
        match stop {
            Stop::Refused(refusal) => self.refuse(turn, passage, refusal),
            Stop::Doubted => {
                self.catalog.go_stale();
                self.list_first(turn, passage, next_hook);
            }
            Stop::Cautioned => self.dispatch_paid(turn, passage, true),
        }
    }
}
