//! The operations of a store, each as a step or a few.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::address::Address;
use super::counters::{journal_keys, micros, outcome, step_for, time_key};
use super::import::RedisImport;
use super::link::{FRESH, Link, Step};
use super::{rows, stream};
use crate::store::backend::{self, Backend, Import, Remote, Retention, Work};
use crate::store::chain::{Chain, EventId};
use crate::store::counter_ops::{Blocked, CounterOps, Key};
use crate::store::page::Page;
use crate::{Error, config, printable::printable};

pub struct Redis {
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
}

impl Remote for Redis {
    fn name(&self) -> &str {
        &self.link.address.name
    }

    fn inherit(&self, old: &dyn Remote) {
        if let Some(old) = (old as &dyn Any).downcast_ref::<Self>() {
            self.link.inherit(&old.link);
        }
    }

    fn accept(&self) -> Result<(), Error> {
        self.link.run(Step::new("accept")).map(drop)
    }

    fn warnings(&self) -> Vec<String> {
        let ask = |mut to| redis::cmd("INFO").arg("memory").query::<String>(&mut to);
        let info = self.link.address.connect().and_then(ask).unwrap_or_default();
        let policy = info.lines().find_map(|line| line.strip_prefix("maxmemory_policy:"));
        let advice = "Set `maxmemory-policy noeviction`";
        match policy.map(str::trim) {
            Some("noeviction") => Vec::new(),
            Some(policy) if policy.starts_with("volatile") => vec![format!(
                "Redis has the eviction policy `{}`, which is unsafe: when it is full, it forgets \
                 rate limits. {advice}.",
                printable(policy)
            )],
            Some(policy) => vec![format!(
                "Redis has the eviction policy `{}`, which is unsafe: when it is full, it forgets \
                 rate limits, the audit log or pins, and without pins every call is refused. {advice}.",
                printable(policy)
            )],
            None => vec![format!(
                "Redis does not tell its eviction policy, perhaps since this user may not run `INFO`. {advice}."
            )],
        }
    }

    fn get_lately(&self, table: &str, key: &str) -> Result<Option<String>, Error> {
        let (row, asked) = ((table.to_owned(), key.to_owned()), Instant::now());
        let is_fresh = |(at, _): &Reading| at.elapsed() < FRESH;
        if let Some((_, value)) = self.read_lately.lock().get(&row).filter(|read| is_fresh(read)) {
            return Ok(value.clone());
        }
        let value = backend::transact(self, |rows| rows.get(table, key))?;
        let mut read_lately = self.read_lately.lock();
        read_lately.retain(|_, read| is_fresh(read));
        read_lately.insert(row, (asked, value.clone()));
        Ok(value)
    }

    fn stream_name(&self) -> String {
        format!("the stream {} of {}", self.link.address.key("audit"), self.name())
    }

    fn append(
        &self,
        ops: &CounterOps,
        retention: Retention,
        draft: &mut dyn FnMut(&mut Chain),
        written: &dyn Fn(&str),
    ) -> Result<Result<EventId, Blocked>, Error> {
        stream::append(&self.link, ops, retention, draft, written)
    }

    fn has_dropped_records(&self) -> Result<bool, Error> {
        Ok(self.link.run(Step::new("has_dropped"))?.status == "yes")
    }

    fn page(&self, cursor: Option<&str>, most: usize) -> Result<Page, Error> {
        stream::page(&self.link, cursor, most)
    }

    fn start_import(&self) -> Result<Box<dyn Import + '_>, Error> {
        Ok(Box::new(RedisImport::start(&self.link)?))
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
        outcome(&self.link, ops, &self.link.run(step_for(&self.link, ops))?)
    }

    fn unmark(&self, key: Key, until: SystemTime) -> Result<(), Error> {
        let mut step = Step::on("unmark", time_key(&self.link, key));
        step.add(micros(until));
        self.link.run(step).map(drop)
    }

    fn journal(&self, key: Key) -> Result<String, Error> {
        let mut step = Step::new("journal");
        step.keys.extend(journal_keys(&self.link, key));
        Ok(self.link.run(step)?.values.concat())
    }

    fn changes(&self) -> Result<u64, Error> {
        Ok(self.link.status()?.changes)
    }

    fn time(&self, _: SystemTime) -> Result<SystemTime, Error> {
        let status = self.link.status()?;
        Ok(SystemTime::UNIX_EPOCH + Duration::from_micros(status.time_now()))
    }

    fn check(&self) -> Result<(), Error> {
        // Even this leaves a receipt, so a replica that cannot be written to fails it.
        self.link.run(step_for(&self.link, &CounterOps::default())).map(drop)
    }
}
