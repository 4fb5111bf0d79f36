//! The tasks that the client runs for a server's sampling or elicitation. The client takes all
//! servers for one, so each is shown only those that it started.

use super::Gateway;
use super::member::Connection;
use super::server::{Read, remember};
use callward_wire::Message;
use callward_wire::json::{Edits, Value};

impl Connection {
    /// Whether `object` names a task that the client runs for this server.
    pub fn has_started(&self, object: Value) -> bool {
        object.text_of("taskId").is_some_and(|id| self.client_tasks.contains(id))
    }

    /// Notes a task that the client's result creates, and takes those of others out of a list.
    pub fn sift_tasks(&mut self, result: Value, edits: &mut Edits) {
        let created = result.get("task").and_then(|task| task.text_of("taskId"));
        remember(&mut self.client_tasks, created.map(str::to_owned));
        if let Some(tasks) = result.get("tasks") {
            edits.rework(tasks, |task| !self.has_started(task), &[]);
        }
    }
}

impl Gateway {
    pub(super) fn take_task_status(&mut self, notification: Message) {
        let owner = self.members.iter().position(|member| {
            let pair = member.connection.as_ref().zip(notification.body());
            pair.is_some_and(|(connection, params)| connection.has_started(params))
        });
        if let Some(index) = owner {
            self.pass(index, notification, Read::Nothing);
        }
    }
}
