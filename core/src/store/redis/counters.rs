//! Buckets and marks, each a time under a key of its own; and journals, each two strings.

use std::time::{Duration, SystemTime};

use super::link::{Link, Reply, Step};
use crate::Error;
use crate::store::counter_ops::{Blocked, CounterOps, Key, Token};

pub(super) fn time_key(link: &Link, key: Key) -> String {
    link.address.key(format_args!("time:{:016x}", key.0))
}

/// The keys of a journal's older and newer part. Their names hold the format's version.
pub(super) fn journal_keys(link: &Link, key: Key) -> [String; 2] {
    ["old", "new"].map(|part| link.address.key(format_args!("origins-1:{key}:{part}")))
}

/// The step that does `ops`. A record may follow as further arguments.
pub(super) fn step_for(link: &Link, ops: &CounterOps) -> Step {
    let mut step = Step::new("update_counters");
    let mut add = |what: &str, key: Key, first: u64, second: u64| {
        step.keys.push(time_key(link, key));
        step.add(what).add(first).add(second);
    };
    if let Some((key, until)) = ops.not_renewed {
        add("not_renewed", key, micros(until), 0);
    }
    for bucket in ops.buckets {
        let (cost, capacity) = bucket.cost_and_capacity();
        add("take", bucket.key, cost / 1000, capacity / 1000);
    }
    if let Some(key) = ops.unmarked {
        add("unmarked", key, 0, 0);
    }
    let mut add_for_journal = |what: &str, key: Key, first: &str, second: &str| {
        step.keys.extend(journal_keys(link, key));
        step.add(what).add(first).add(second);
    };
    for lookup in ops.lookups {
        let what = if lookup.vouches { "look_up_and_vouch" } else { "look_up" };
        let [suspects, clearances] =
            [&lookup.suspects, &lookup.clearances].map(|it| Token::line(it));
        add_for_journal(what, lookup.journal, &suspects, &clearances);
    }
    for (journal, line) in ops.lines {
        add_for_journal("line", *journal, line, "");
    }
    for (key, life) in ops.marks {
        step.keys.push(time_key(link, *key));
        step.add("mark").add(life.as_micros()).add(0);
    }
    step
}

/// Reads the reply to [`step_for`].
pub(super) fn outcome(
    link: &Link,
    ops: &CounterOps,
    reply: &Reply,
) -> Result<Result<(), Blocked>, Error> {
    let empty = || {
        let (index, wait) = reply.status.strip_prefix("empty ")?.split_once(' ')?;
        let bucket = ops.buckets.get(index.parse::<usize>().ok()?)?;
        Some(Blocked::Empty(*bucket, Duration::from_micros(wait.parse().ok()?)))
    };
    Ok(match &*reply.status {
        "ok" => Ok(()),
        "renewed" => Err(Blocked::Renewed),
        "suspect" => Err(Blocked::Suspect),
        "marked" => Err(Blocked::Marked),
        _ => Err(empty().ok_or_else(|| link.address.failed("its reply is unreadable"))?),
    })
}

pub(super) fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}
