//! Remembers which call made each task, since a task's result is that call's result.

use indexmap::IndexMap;

use super::ledger::{Origin, Passage};

const MOST_TASKS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Tasks {
    origins: IndexMap<String, Origin>,
    bytes: usize,
}

impl Tasks {
    pub fn remember(&mut self, Passage { message, exchange }: &Passage) {
        let task = message.field("task").or(message.body()).filter(|_| exchange.is_call());
        let Some(id) = task.and_then(|task| task.text_of("taskId")) else { return };
        self.bytes += id.len() + exchange.origin.size();
        self.origins.insert(id.into(), exchange.origin.clone());
        if self.origins.len() > MOST_TASKS || self.bytes > MOST_BYTES {
            self.origins.drain(..self.origins.len().div_ceil(2));
            self.bytes = self.origins.iter().map(|(id, origin)| id.len() + origin.size()).sum();
        }
    }

    /// Gives a message about a task the origin of that task.
    pub fn attach(&self, Passage { message, exchange }: &mut Passage) {
        if exchange.method.trim_start_matches("notifications/").starts_with("tasks")
            && let Some(origin) =
                message.body().and_then(|params| self.origins.get(params.text_of("taskId")?))
        {
            exchange.origin = origin.clone();
        }
    }
}
