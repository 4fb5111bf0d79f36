//! The audit log as a stream. Each entry has one field, `record`, with a line of the log.

use super::Redis;
use super::link::Step;
use crate::Error;
use crate::store::Page;
use crate::store::chain::Chain;
use crate::store::{Blocked, CounterOps, EventId};

impl Redis {
    pub fn stream_name(&self) -> String {
        format!("the stream {} of {}", self.link.address.key("audit"), self.name())
    }

    /// Appends the record that `draft` adds to a chain, if `ops` is passed, and keeps the stream
    /// within `most_bytes`.
    pub fn append(
        &self,
        ops: &CounterOps,
        most_bytes: u64,
        draft: impl FnOnce(&mut Chain),
        written: impl FnOnce(&str),
    ) -> Result<Result<EventId, Blocked>, Error> {
        self.link.with_caller(|caller| {
            let mut chain = caller.chain.take().map_or_else(Chain::new, Ok)?;
            draft(&mut chain);
            let mut step = self.passing(ops);
            step.add(most_bytes).add(&chain.line);
            let passed = self.blocked(ops, &self.link.send(caller, &step)?)?;
            let chain = caller.chain.insert(chain);
            Ok(passed.map(|()| {
                written(&chain.line);
                chain.advance()
            }))
        })
    }

    pub fn has_dropped_records(&self) -> Result<bool, Error> {
        Ok(self.link.run(Step::new("has_dropped"))?.status == "yes")
    }

    /// The records after `cursor`, or else the last. A cursor is an entry's id.
    pub fn page(&self, cursor: Option<&str>, most: usize) -> Result<Page, Error> {
        let is_id = |cursor: &&str| {
            let parts = cursor.split_once('-');
            parts.is_some_and(|(time, n)| [time, n].iter().all(|n| n.parse::<u64>().is_ok()))
        };
        let cursor = cursor.map(|cursor| Some(cursor).filter(is_id).unwrap_or("0-0"));
        if let Some(cursor) = cursor.filter(|_| most == 0) {
            return Ok(Page { lines: Vec::new(), cursor: cursor.into() });
        }
        let mut step = Step::new("page");
        step.add(cursor.unwrap_or("")).add(most.clamp(1, i32::MAX as usize));
        let mut lines = self.link.run(step)?.values;
        let cursor = lines.pop().unwrap_or_else(|| cursor.unwrap_or_default().into());
        lines.truncate(most);
        Ok(Page { lines, cursor })
    }
}
