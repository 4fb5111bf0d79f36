//! The requests that servers make of a legacy client: sampling, elicitation and roots.
//!
//! Servers' ids may collide, so the client is sent a number of ours as the id and as the progress
//! token. The client takes all servers for one, so each is shown only the tasks that it started.

use std::collections::BTreeMap;

use callward_wire::code::UNREADABLE_ANSWER;
use callward_wire::json::{Edits, Value};
use callward_wire::{self as wire, Id, Message, Outline, RequestId};
use foldhash::HashMap;

use super::bounded_set::BoundedSet;
use super::connection_id::ConnectionId;
use super::context::Context;
use super::names;
use super::servers::Servers;

#[derive(Default)]
pub struct Questions {
    /// By our number.
    open: BTreeMap<u64, Question>,
    /// The ids of the tasks that the client runs for each server.
    tasks: HashMap<ConnectionId, BoundedSet<String>>,
}

struct Question {
    connection: ConnectionId,
    /// The server's own.
    id: RequestId,
    /// The server's own, as JSON.
    progress_token: Option<String>,
}

impl Questions {
    /// Sends the client a server's request, with these further edits.
    pub fn ask(
        &mut self,
        from: ConnectionId,
        request: &Message,
        mut edits: Edits,
        context: &mut Context,
    ) {
        let Some(value) = request.root().get("id") else { return };
        let Some(id) = RequestId::of(value) else { return };
        let number = context.next_token();
        edits.replace(value, number.to_string());
        let token = request.progress_token();
        if let Some(token) = token {
            edits.replace(token, number.to_string());
        }
        let progress_token = token.map(|token| token.raw().into());
        self.open.insert(number, Question { connection: from, id, progress_token });
        context.notify(edits.apply(request.root()));
    }

    /// Takes the client's answer to the server that asked.
    pub fn answer(&mut self, answer: Message, servers: &mut Servers, context: &mut Context) {
        let Some(value) = answer.root().get("id") else { return };
        let Some(question) = Id::of(value).and_then(|id| self.take(&id)) else { return };
        let Some(index) = servers.index_of_run(question.connection) else { return };
        let mut edits = Edits::default();
        edits.replace(value, question.id.raw);
        if let Some(body) = answer.body() {
            names::unqualify_ids(servers[index].name(), body, &mut edits);
            if let Some(created) = body.get("task").and_then(|task| task.text_of("taskId")) {
                self.tasks.entry(question.connection).or_default().insert(created.into());
            }
            if let Some(tasks) = body.get("tasks") {
                edits.rework(tasks, |task| !self.has_started(question.connection, task), &[]);
            }
        }
        servers.forward(question.connection, answer, edits, context);
    }

    /// Tells the servers whose questions were answered by a message that cannot be read.
    pub fn answer_unreadable(
        &mut self,
        outline: &Outline,
        servers: &mut Servers,
        context: &mut Context,
    ) {
        let answers = outline.envelopes().iter().filter(|envelope| envelope.is_answer());
        for id in answers.flat_map(RequestId::salvaged) {
            if let Some(question) = self.take(&id.id)
                && let Some(connection) = servers.connection(question.connection)
            {
                let why = "The client's answer is malformed, or past Callward's limits.";
                connection.send_error(&question.id.raw, UNREADABLE_ANSWER, why, context);
            }
        }
    }

    /// Takes the client's progress on a question to the server that asked.
    pub fn progress(&self, notification: Message, servers: &mut Servers, context: &mut Context) {
        let Some(value) = notification.field("progressToken") else { return };
        let question = Id::of(value).and_then(|token| self.open.get(&number_of(&token)?));
        if let Some(Question { connection, progress_token: Some(token), .. }) = question {
            let mut edits = Edits::default();
            edits.replace(value, token);
            servers.forward(*connection, notification, edits, context);
        }
    }

    /// Takes the status of one of the client's tasks to the server that started it.
    pub fn task_status(&self, notification: Message, servers: &mut Servers, context: &mut Context) {
        let Some(params) = notification.body() else { return };
        let mut running = servers.iter().filter_map(|server| server.run());
        if let Some(owner) = running.find(|connection| self.has_started(*connection, params)) {
            servers.forward(owner, notification, Edits::default(), context);
        }
    }

    /// Whether `object` names a task that the client runs for this server.
    pub fn has_started(&self, connection: ConnectionId, object: Value) -> bool {
        let (tasks, id) = (self.tasks.get(&connection), object.text_of("taskId"));
        tasks.zip(id).is_some_and(|(tasks, id)| tasks.contains(id))
    }

    /// Passes on a server's cancellation. It can cancel only what it has asked itself.
    pub fn cancel(&mut self, from: ConnectionId, notification: &Message, context: &mut Context) {
        let Some(value) = notification.field("requestId") else { return };
        let Some(id) = Id::of(value) else { return };
        let is_it = |question: &Question| question.connection == from && question.id.id == id;
        if let Some((&number, _)) = self.open.iter().rfind(|(_, question)| is_it(question)) {
            self.open.remove(&number);
            let mut edits = Edits::default();
            edits.replace(value, number.to_string());
            context.notify(edits.apply(notification.root()));
        }
    }

    /// Cancels the questions of a connection that has ended.
    pub fn forget(&mut self, connection: ConnectionId, context: &mut Context) {
        self.tasks.remove(&connection);
        self.open.retain(|number, question| {
            if question.connection == connection {
                context.notify(wire::cancellation(&number.to_string()));
            }
            question.connection != connection
        });
    }

    fn take(&mut self, id: &Id) -> Option<Question> {
        self.open.remove(&number_of(id)?)
    }
}

/// One of our numbers, which the client may have written as a string.
fn number_of(id: &Id) -> Option<u64> {
    match (id, id.in_other_type()) {
        (&Id::Integer(number), _) | (_, Some(Id::Integer(number))) => number.try_into().ok(),
        _ => None,
    }
}
