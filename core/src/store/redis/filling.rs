//! Fills an empty store from elsewhere, in pieces that keep Redis free for others.

use std::time::Duration;

use super::Redis;
use super::link::Step;
use super::rows::Draft;
use crate::Error;
use crate::store::{CounterOps, Key, Rows};

const PIECE: usize = 500;

/// While it lasts, the store refuses everyone else.
pub struct Filling<'a> {
    redis: &'a Redis,
    token: String,
    records: Vec<String>,
}

impl Redis {
    pub fn start_filling(&self) -> Result<Filling<'_>, Error> {
        let token = crate::random_hex::<8>()?;
        let filling = Filling { redis: self, token, records: Vec::new() };
        let tables = self.link.run(Step::new("tables"))?.values;
        let mut start = Step::new("start_move");
        start.keys = tables;
        filling.run(start).map(|()| filling)
    }
}

impl Filling<'_> {
    fn run(&self, mut step: Step) -> Result<(), Error> {
        step.mover.clone_from(&self.token);
        self.redis.link.run(step).map(drop)
    }

    pub fn add_rows(&self, table: &str, rows: &[(String, String)]) -> Result<(), Error> {
        rows.chunks(PIECE).try_for_each(|piece| {
            let mut draft = Draft::new(&self.redis.link);
            piece.iter().try_for_each(|(key, value)| draft.put(table, key, value))?;
            self.run(draft.step())
        })
    }

    /// A bucket too is only a time.
    pub fn add_marks(&self, marks: &[(Key, Duration)]) -> Result<(), Error> {
        let add =
            |marks| self.run(self.redis.passing(&CounterOps { marks, ..CounterOps::default() }));
        marks.chunks(PIECE).try_for_each(add)
    }

    pub fn add_record(&mut self, line: String) -> Result<(), Error> {
        self.records.push(line);
        if self.records.len() < PIECE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<(), Error> {
        let mut step = Step::new("append");
        step.arguments = std::mem::take(&mut self.records);
        self.run(step)
    }

    pub fn finish(mut self, has_dropped_records: bool) -> Result<(), Error> {
        self.flush()?;
        let mut step = Step::new("finish_move");
        step.add(u8::from(has_dropped_records));
        self.run(step)
    }
}
