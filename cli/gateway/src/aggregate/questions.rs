//! The requests that servers make of the client: sampling, elicitation and roots. A legacy client
//! gets them under ids of ours, and a modern one in `rounds`.

use std::time::SystemTime;

use super::requests::raw_id;
use super::rounds::Round;
use super::server::Read;
use super::{ConnectionId, Gateway, names};
use callward::Outline;
use callward_wire as wire;
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::Edits;

pub struct Question {
    pub connection: ConnectionId,
    id: Id,
    pub raw_id: String,
    /// The server's own, as written.
    progress_token: Option<String>,
    /// For a modern client.
    pub round: Option<Round>,
    pub deadline: Option<SystemTime>,
}

impl Gateway {
    pub(super) fn take_question(&mut self, index: usize, request: &Message) {
        let number = self.next_serial();
        let (member, raw_id) = (&mut self.members[index], raw_id(request));
        let (Some(client), Some(connection)) = (&self.client, &mut member.connection) else {
            return;
        };
        let Some((value, id)) =
            request.root().get("id").and_then(|value| Some((value, Id::of(value)?)))
        else {
            return;
        };
        let is_roots = request.method() == "roots/list";
        let known = if request.method() == "ping" {
            Some("{}".into())
        } else {
            connection.late_roots.take_if(|_| is_roots)
        };
        if let Some(result) = known {
            return self.tell(index, &wire::result(raw_id, &result));
        }
        let mut edits = Edits::default();
        match request.body() {
            Some(params) if params.get("taskId").is_none() => {
                names::qualify_ids(&member.name, params, &mut edits)
            }
            Some(params) if !connection.has_started(params) => {
                return self.tell(
                    index,
                    &wire::error(
                        raw_id,
                        wire::code::INVALID_PARAMS,
                        "There is no such task.",
                        None,
                    ),
                );
            }
            _ => {}
        }
        let connection = connection.id;
        let token = request.field("_meta").and_then(|meta| meta.get("progressToken"));
        let progress_token = token.map(|token| token.raw().into());
        let question = Question {
            connection,
            id,
            raw_id: raw_id.into(),
            progress_token,
            round: None,
            deadline: None,
        };
        if !client.is_modern {
            token
                .into_iter()
                .chain([value])
                .for_each(|value| edits.replace(value, number.to_string()));
            self.questions.insert(number, question);
            return self.send_unasked(edits.apply(request.root()));
        }
        self.ask_by_round(index, number, question, request, edits);
    }

    /// Takes a legacy client's answer to the server that asked.
    pub(super) fn take_answer(&mut self, mut answer: Message) {
        let Some((value, number)) =
            answer.root().get("id").and_then(|id| Some((id, self.sent_question(Id::of(id)?)?)))
        else {
            return;
        };
        let Some(question) = self.questions.remove(&number) else { return };
        let Some(index) = self.member_of(question.connection) else { return };
        let mut edits = Edits::default();
        edits.replace(value, question.raw_id);
        let member = &mut self.members[index];
        if let Some((connection, body)) = member.connection.as_mut().zip(answer.body()) {
            names::unqualify_ids(&member.name, body, &mut edits);
            connection.sift_tasks(body, &mut edits);
        }
        if answer.edit(edits).is_ok() {
            self.pass(index, answer, Read::Nothing);
        }
    }

    /// Tells the servers whose questions were answered by a message that cannot be read.
    pub(super) fn fail_questions(&mut self, outline: &Outline) {
        let answers = outline.envelopes().iter().filter(|envelope| envelope.is_answer());
        for wire::RequestId { id, .. } in answers.flat_map(wire::RequestId::salvaged) {
            if let Some(question) =
                self.sent_question(id).and_then(|number| self.questions.remove(&number))
                && let Some(index) = self.member_of(question.connection)
            {
                let why = "The client's answer is malformed, or past Callward's limits.";
                self.tell(
                    index,
                    &wire::error(&question.raw_id, wire::code::UNREADABLE_ANSWER, why, None),
                );
            }
        }
    }

    fn sent_question(&self, id: Id) -> Option<u64> {
        let Id::Integer(number) = id else { return None };
        u64::try_from(number)
            .ok()
            .filter(|number| self.questions.get(number).is_some_and(|one| one.round.is_none()))
    }

    pub(super) fn progress_of_question(&mut self, mut notification: Message) {
        let Some(token) = notification.field("progressToken") else { return };
        let Some(question) =
            Id::of(token).and_then(|token| self.questions.get(&self.sent_question(token)?))
        else {
            return;
        };
        let Some((index, own)) =
            self.member_of(question.connection).zip(question.progress_token.clone())
        else {
            return;
        };
        let mut edits = Edits::default();
        edits.replace(token, own);
        if notification.edit(edits).is_ok() {
            self.pass(index, notification, Read::Nothing);
        }
    }

    /// A server can cancel only what it has asked itself.
    pub(super) fn question_cancelled(&mut self, index: usize, notification: &Message) {
        let Some(value) = notification.field("requestId") else { return };
        let (run, id) = (self.members[index].run, Id::of(value));
        let is_it = |question: &Question| {
            Some(question.connection) == run && Some(&question.id) == id.as_ref()
        };
        let Some((&number, question)) =
            self.questions.iter_mut().rfind(|(_, question)| is_it(question))
        else {
            return;
        };
        match &mut question.round {
            Some(round) if round.is_roots || round.call.is_some() => round.has_lapsed = true,
            Some(_) => drop(self.questions.remove(&number)),
            None => {
                let mut edits = Edits::default();
                edits.replace(value, number.to_string());
                self.questions.remove(&number);
                self.send_unasked(edits.apply(notification.root()));
            }
        }
    }

    pub(super) fn drop_questions(&mut self, connection: ConnectionId) {
        let mut sent = Vec::new();
        self.questions.retain(|number, question| {
            sent.extend(
                (question.connection == connection && question.round.is_none()).then_some(*number),
            );
            question.connection != connection
        });
        sent.into_iter()
            .for_each(|number| self.send_unasked(wire::cancellation(&number.to_string())));
    }
}
