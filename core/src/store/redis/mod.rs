//! The store in Redis or Valkey. Each step is one run of `steps.lua`, so it is atomic, goes by the
//! server's clock, and first checks that the store is the one that this process knows.

mod address;
mod filling;
mod identity;
mod link;
mod rows;
mod stream;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Backend, Blocked, CounterOps, Key, Work};
use crate::{Error, config};

use address::Address;
use link::{FRESH, Link, Reply, Step};

pub(super) struct Redis {
    link: Arc<Link>,
    /// By table and key.
    read_lately: Mutex<HashMap<(String, String), Reading>>,
}

type Reading = (Instant, Option<String>);

impl Redis {
    /// `folder` is where this machine remembers which store it has used.
    pub fn new(url: &str, config: &config::Redis, folder: Option<&Path>) -> Result<Self, Error> {
        let link = Link::new(Address::new(url, config)?, folder);
        Ok(Self { link, read_lately: Mutex::default() })
    }

    /// The URL without its password, and the prefix.
    pub fn name(&self) -> &str {
        &self.link.address.name
    }

    pub fn inherit(&self, old: &Self) {
        self.link.inherit(&old.link);
    }

    pub fn accept(&self) -> Result<(), Error> {
        self.link.run(Step::new("accept")).map(drop)
    }

    pub fn lately(
        &self,
        table: &str,
        key: &str,
        get: impl FnOnce() -> Result<Option<String>, Error>,
    ) -> Result<Option<String>, Error> {
        let (row, asked) = ((table.to_owned(), key.to_owned()), Instant::now());
        let is_fresh = |(at, _): &Reading| at.elapsed() < FRESH;
        if let Some((_, value)) = self.read_lately.lock().get(&row).filter(|read| is_fresh(read)) {
            return Ok(value.clone());
        }
        let value = get()?;
        let mut read_lately = self.read_lately.lock();
        read_lately.retain(|_, read| is_fresh(read));
        read_lately.insert(row, (asked, value.clone()));
        Ok(value)
    }

    fn time_key(&self, key: Key) -> String {
        self.link.address.key(format_args!("time:{:016x}", key.0))
    }

    /// The step that passes `ops`. A record may follow as a further argument.
    fn passing(&self, ops: &CounterOps) -> Step {
        let mut step = Step::new("pass");
        let mut add = |what: &str, key: Key, first: u64, second: u64| {
            step.keys.push(self.time_key(key));
            step.add(what).add(first).add(second);
        };
        ops.not_renewed.inspect(|(key, until)| add("not_renewed", *key, micros(*until), 0));
        for take in ops.buckets {
            let (cost, capacity) = take.cost_and_capacity();
            add("take", take.key, cost / 1000, capacity / 1000);
        }
        ops.unmarked.inspect(|key| add("unmarked", *key, 0, 0));
        ops.marks.iter().for_each(|(key, life)| add("mark", *key, life.as_micros() as u64, 0));
        step
    }

    fn blocked(&self, ops: &CounterOps, reply: &Reply) -> Result<Result<(), Blocked>, Error> {
        let empty = || {
            let (index, wait) = reply.status.strip_prefix("empty ")?.split_once(' ')?;
            let take = ops.buckets.get(index.parse::<usize>().ok()?)?;
            Some(Blocked::Empty(*take, Duration::from_micros(wait.parse().ok()?)))
        };
        Ok(match &*reply.status {
            "ok" => Ok(()),
            "renewed" => Err(Blocked::Renewed),
            "marked" => Err(Blocked::Marked),
            _ => Err(empty().ok_or_else(|| self.link.address.failed("its reply is unreadable"))?),
        })
    }
}

impl Backend for Redis {
    fn transact(&self, work: Work) -> Result<(), Error> {
        rows::transact(&self.link, work, |table| {
            self.read_lately.lock().retain(|(read, _), _| read != table);
        })
    }

    fn may_have_rows(&self) -> bool {
        true
    }

    fn update_counters(
        &self,
        ops: &CounterOps,
        _: SystemTime,
    ) -> Result<Result<(), Blocked>, Error> {
        self.blocked(ops, &self.link.run(self.passing(ops))?)
    }

    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        let mut step = Step::on("unmark", self.time_key(key));
        step.add(micros(until));
        self.link.run(step).map(drop)
    }

    fn changes(&self) -> Result<u64, Error> {
        self.link.news().map(|news| news.changes)
    }

    fn time(&self, _: SystemTime) -> Result<SystemTime, Error> {
        let news = self.link.news()?;
        Ok(SystemTime::UNIX_EPOCH + Duration::from_micros(news.time_now()))
    }

    fn check(&self) -> Result<(), Error> {
        // Even this leaves a receipt, so a replica that cannot be written to fails it.
        self.link.run(self.passing(&CounterOps::default())).map(drop)
    }
}

fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}
