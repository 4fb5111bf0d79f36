//! Remembers which call made each task, since a task's result is that call's result.

use indexmap::IndexMap;

use crate::pipeline::{Call, Origin};
use crate::wire::{Message, method};

const MOST_TASKS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Tasks {
    origins: IndexMap<String, Origin>,
    bytes: usize,
}

impl Tasks {
    /// Notes the task that `answer` makes of `call`, if it makes one.
    pub fn remember(&mut self, answer: &Message, call: &Call) {
        let task = answer.field("task").or(answer.body()).filter(|_| call.is_tool_call());
        let Some(id) = task.and_then(|task| task.text_of("taskId")) else { return };
        self.bytes += id.len() + call.origin.size();
        self.origins.insert(id.into(), call.origin.clone());
        if self.origins.len() > MOST_TASKS || self.bytes > MOST_BYTES {
            self.origins.drain(..self.origins.len().div_ceil(2));
            self.bytes = self.origins.iter().map(|(id, origin)| id.len() + origin.size()).sum();
        }
    }

    /// Gives a request or notification about a task the origin of that task.
    pub fn attach(&self, message: &Message, call: &mut Call) {
        if method::is_about_task(call.method())
            && let Some(id) = message.body().and_then(|params| params.text_of("taskId"))
            && let Some(origin) = self.origins.get(id)
        {
            call.origin = origin.clone();
        }
    }
}
