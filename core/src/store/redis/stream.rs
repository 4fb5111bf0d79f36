//! The audit log as a stream. Each entry has one field, `record`, with a line of the log.

use super::counters::{outcome, step_for};
use super::link::{Link, Step};
use crate::Error;
use crate::store::backend::Retention;
use crate::store::chain::{Chain, EventId};
use crate::store::counter_ops::{Blocked, CounterOps};
use crate::store::page::Page;

pub(super) fn append(
    link: &Link,
    ops: &CounterOps,
    retention: Retention,
    draft: &mut dyn FnMut(&mut Chain),
    written: &dyn Fn(&str),
) -> Result<Result<EventId, Blocked>, Error> {
    let max_bytes = retention.max_bytes.saturating_mul(retention.keep_files as u64 + 1);
    let max_age = retention.max_age.unwrap_or_default().as_millis();
    link.with_caller(|caller| {
        let mut chain = caller.chain.take().map_or_else(Chain::new, Ok)?;
        draft(&mut chain);
        let mut step = step_for(link, ops);
        step.add(max_bytes).add(max_age).add(&chain.line);
        let outcome = outcome(link, ops, &link.send(caller, &step)?)?;
        let chain = caller.chain.insert(chain);
        if let Err(blocked) = outcome {
            return Ok(Err(blocked));
        }
        written(&chain.line);
        Ok(Ok(chain.advance()))
    })
}

/// The records after `cursor`, or else the last. A cursor is an entry's id.
pub(super) fn page(link: &Link, cursor: Option<&str>, most: usize) -> Result<Page, Error> {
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
    let mut lines = link.run(step)?.values;
    let cursor = lines.pop().unwrap_or_else(|| cursor.unwrap_or_default().into());
    lines.truncate(most);
    Ok(Page { lines, cursor })
}
