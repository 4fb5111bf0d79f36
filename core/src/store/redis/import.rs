//! Fills an empty store from elsewhere, in pieces that keep Redis free for others.

use std::time::Duration;

use super::counters::step_for;
use super::link::{Link, Step};
use super::rows::Draft;
use crate::Error;
use crate::store::backend::Import;
use crate::store::counter_ops::{CounterOps, Key};
use crate::store::rows::Rows;

const PIECE: usize = 500;

pub(super) struct RedisImport<'a> {
    link: &'a Link,
    token: String,
    records: Vec<String>,
}

impl<'a> RedisImport<'a> {
    pub fn start(link: &'a Link) -> Result<Self, Error> {
        let import = Self { link, token: crate::random_hex::<8>()?, records: Vec::new() };
        let mut start = Step::new("start_move");
        start.keys = link.run(Step::new("tables"))?.values;
        import.run(start)?;
        Ok(import)
    }

    fn run(&self, mut step: Step) -> Result<(), Error> {
        step.mover.clone_from(&self.token);
        self.link.run(step).map(drop)
    }

    fn flush(&mut self) -> Result<(), Error> {
        let mut step = Step::new("append");
        step.arguments = std::mem::take(&mut self.records);
        self.run(step)
    }
}

impl Import for RedisImport<'_> {
    fn add_rows(&self, table: &str, rows: &[(String, String)]) -> Result<(), Error> {
        for piece in rows.chunks(PIECE) {
            let mut draft = Draft::new(self.link);
            for (key, value) in piece {
                draft.put(table, key, value)?;
            }
            self.run(draft.step())?;
        }
        Ok(())
    }

    fn add_marks(&self, marks: &[(Key, Duration)]) -> Result<(), Error> {
        for marks in marks.chunks(PIECE) {
            self.run(step_for(self.link, &CounterOps { marks, ..CounterOps::default() }))?;
        }
        Ok(())
    }

    fn add_record(&mut self, line: String) -> Result<(), Error> {
        self.records.push(line);
        if self.records.len() < PIECE { Ok(()) } else { self.flush() }
    }

    fn finish(&mut self, has_dropped_records: bool) -> Result<(), Error> {
        self.flush()?;
        let mut step = Step::new("finish_move");
        step.add(u8::from(has_dropped_records));
        self.run(step)
    }
}
