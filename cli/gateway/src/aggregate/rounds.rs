//! A modern client takes no requests. So when a legacy server asks something, a call to it is answered
//! with `input_required`, while the server goes on waiting. The client's repeated call brings the
//! answer, and takes the place of the first.

use std::time::Duration;

use super::questions::Question;
use super::requests::{Call, Kind, raw_id};
use super::{ConnectionId, Gateway};
use callward_wire as wire;
use callward_wire::Id;
use callward_wire::Message;
use callward_wire::json::{Edits, Json, Object, Value, quoted};

/// How long a modern client may take to come back with its answer.
const ROUND_TIMEOUT: Duration = Duration::from_secs(600);
/// The key of our request among `inputRequests`.
const INPUT: &str = "input";
/// Ends the `requestState` of a call that was asked for roots before it was sent.
const UNSENT: &str = "-unsent";
const EXPIRED: &str = "This round has expired, or its server has ended. The call may or may not have been carried out.";

pub struct Round {
    /// The member of `inputRequests`.
    request: String,
    /// Roots are asked for outside any call, and a server without them may allow more.
    pub is_roots: bool,
    /// Whether the server has stopped waiting.
    pub has_lapsed: bool,
    /// The call that was answered with it.
    pub call: Option<Id>,
    /// The answer to that call, if it came while the client was away.
    outcome: Option<String>,
}

/// A call whose first id has been answered with a question.
pub struct Away {
    first_raw_id: String,
    question: u64,
    /// The client's repeated call, while it has one open.
    repeat: Option<Repeat>,
}

struct Repeat {
    id: Id,
    raw_id: String,
    progress_token: Option<String>,
}

impl Away {
    pub fn progress_token(&self) -> Option<&str> {
        self.repeat.as_ref()?.progress_token.as_deref()
    }
}

impl Call {
    fn takes_questions(&self, connection: ConnectionId) -> bool {
        self.is_modern
            && self.connection == connection
            && matches!(self.kind, Kind::Call | Kind::Prompt | Kind::Read)
    }
}

impl Gateway {
    /// `edits` are those that `request` needs on its way to the client.
    pub(super) fn ask_by_round(
        &mut self,
        index: usize,
        number: u64,
        mut question: Question,
        request: &Message,
        edits: Edits,
    ) {
        let Some(client) = &self.client else { return };
        let (connection, raw_id) = (question.connection, raw_id(request));
        let is_roots = request.method() == "roots/list";
        let capability = match request.method() {
            "roots/list" | "sampling/createMessage" | "elicitation/create" => {
                request.method().split('/').next()
            }
            _ => None,
        };
        let is_declared = Json::parse(&*client.capabilities)
            .is_ok_and(|all| capability.is_some_and(|name| all.root().get(name).is_some()));
        if !is_declared {
            return self.tell(
                index,
                &wire::error(
                    raw_id,
                    wire::code::METHOD_NOT_FOUND,
                    "The client does not take this request.",
                    None,
                ),
            );
        }
        if !is_roots && !self.calls.values().any(|call| call.takes_questions(connection)) {
            let why = format!(
                "A client of MCP {} can be asked only during one of its calls.",
                wire::revision::MODERN
            );
            return self.tell(index, &wire::error(raw_id, wire::code::UNTRANSLATABLE, &why, None));
        }
        let params = request.body().map(|params| edits.apply(params));
        let request = Object::new()
            .text("method", request.method())
            .maybe_raw("params", params.as_deref())
            .finish();
        // The newest request for roots stands for all that have lapsed.
        self.questions.retain(|_, old| {
            !is_roots
                || old.connection != connection
                || old.round.as_ref().is_none_or(|old| !old.has_lapsed || old.call.is_some())
        });
        question.round =
            Some(Round { request, is_roots, has_lapsed: false, call: None, outcome: None });
        question.deadline = (!is_roots).then_some(self.now + ROUND_TIMEOUT);
        self.questions.insert(number, question);
        self.pose(connection);
    }

    fn unposed(&self, connection: ConnectionId) -> impl Iterator<Item = (u64, &Round)> {
        let own =
            self.questions.iter().filter(move |(_, question)| question.connection == connection);
        own.filter_map(|(number, question)| {
            Some((*number, question.round.as_ref().filter(|round| round.call.is_none())?))
        })
    }

    fn input_required(&self, raw_id: &str, number: u64, mark: &str, round: &Round) -> String {
        let state = format!("{}{number}{mark}", self.state_prefix);
        wire::result(raw_id, &wire::input_required(INPUT, &round.request, &state))
    }

    /// Puts the oldest waiting question to a call that the client has open, if there are both.
    fn pose(&mut self, connection: ConnectionId) {
        let Some((number, round)) = self.unposed(connection).next() else { return };
        let is_open = |call: &Call| {
            call.takes_questions(connection)
                && call.away.as_ref().is_none_or(|away| away.repeat.is_some())
        };
        let Some((id, call)) = self.calls.iter().find(|(_, call)| is_open(call)) else { return };
        let (id, first_raw_id) = (id.clone(), written(id));
        let repeat = call.away.as_ref().and_then(|away| away.repeat.as_ref());
        self.reply(self.input_required(
            repeat.map_or(&first_raw_id, |repeat| &repeat.raw_id),
            number,
            "",
            round,
        ));
        if let Some((call, question)) = self.calls.get_mut(&id).zip(self.questions.get_mut(&number))
        {
            call.away = Some(Box::new(Away { first_raw_id, question: number, repeat: None }));
            question.deadline = Some(self.now + ROUND_TIMEOUT);
            question.round.iter_mut().for_each(|round| round.call = Some(id.clone()));
        }
    }

    /// Looks at a modern request on its way to a legacy server, and says whether it ends here.
    pub(super) fn is_round_of_ours(
        &mut self,
        index: usize,
        request: &Message,
        call: &Call,
        edits: &mut Edits,
    ) -> bool {
        let (connection, raw_id) = (call.connection, raw_id(request));
        let state = request.field("requestState").and_then(Value::as_str);
        let Some(number) = state.and_then(|state| state.strip_prefix(&self.state_prefix)) else {
            let roots = self.unposed(connection).find(|(_, round)| {
                round.is_roots && state.is_none() && call.takes_questions(connection)
            });
            let reply =
                roots.map(|(number, round)| self.input_required(raw_id, number, UNSENT, round));
            return reply.map(|reply| self.reply(reply)).is_some();
        };
        let is_unsent = number.ends_with(UNSENT);
        if let Some(params) = request.body() {
            edits.rework(
                params,
                |member| matches!(member.key(), Some("requestState" | "inputResponses")),
                &[],
            );
        }
        let is_own = |number: &u64| {
            let question =
                self.questions.get(number).filter(|question| question.connection == connection);
            question
                .and_then(|one| one.round.as_ref())
                .is_some_and(|round| round.call.is_none() == is_unsent)
        };
        let question = number
            .trim_end_matches(UNSENT)
            .parse()
            .ok()
            .filter(is_own)
            .and_then(|number| self.questions.remove(&number));
        let Some(Question { raw_id: asked, round: Some(round), .. }) = question else {
            // Calls made side by side were all asked for the roots, and the first has brought them.
            if is_unsent {
                return false;
            }
            self.reply(wire::error(raw_id, wire::code::INVALID_PARAMS, EXPIRED, None));
            return true;
        };
        let answer = request
            .field("inputResponses")
            .and_then(|all| all.get(INPUT))
            .filter(|answer| answer.is_object());
        let first = round.call.as_ref().and_then(|id| self.calls.get_mut(id)?.away.as_mut());
        let is_lost = !is_unsent && first.is_none();
        if let Some((away, id)) = first.zip(request.id()) {
            let token = request.field("_meta").and_then(|meta| meta.get("progressToken"));
            away.repeat = Some(Repeat {
                id,
                raw_id: raw_id.into(),
                progress_token: token.map(|token| token.raw().into()),
            });
        }
        match (answer, round.has_lapsed) {
            (Some(answer), false) => self.tell(index, &wire::result(&asked, answer.raw())),
            (None, false) => self.tell(
                index,
                &wire::error(
                    &asked,
                    wire::code::UNTRANSLATABLE,
                    "The client gave no answer.",
                    None,
                ),
            ),
            (Some(roots), true) if round.is_roots => {
                self.members[index]
                    .connection
                    .iter_mut()
                    .for_each(|one| one.late_roots = Some(roots.raw().into()));
                self.tell(index, &wire::notification("notifications/roots/list_changed", None));
            }
            (_, true) => {}
        }
        match round.outcome {
            Some(outcome) => self.reply(with_id(&outcome, raw_id)),
            None if is_lost => {
                self.reply(wire::error(raw_id, wire::code::INVALID_PARAMS, EXPIRED, None))
            }
            None => {}
        }
        self.pose(connection);
        !is_unsent
    }

    pub(super) fn deliver_in_later_round(&mut self, away: Away, text: String) {
        match (
            away.repeat,
            self.questions.get_mut(&away.question).and_then(|one| one.round.as_mut()),
        ) {
            (Some(repeat), _) => self.reply(with_id(&text, &repeat.raw_id)),
            (None, Some(round)) => round.outcome = Some(text),
            (None, None) => {}
        }
    }

    /// The id under which the server has the call that the client has repeated as `id`.
    pub(super) fn first_round_of(&self, id: &Id) -> Option<(Id, String)> {
        self.calls.iter().find_map(|(first, call)| {
            let away = call.away.as_ref()?;
            (away.repeat.as_ref()?.id == *id).then(|| (first.clone(), away.first_raw_id.clone()))
        })
    }

    pub(super) fn expire_questions(&mut self) {
        let due = self
            .questions
            .iter()
            .filter(|(_, one)| one.deadline.is_some_and(|due| due <= self.now));
        for number in due.map(|(number, _)| *number).collect::<Vec<_>>() {
            let Some(Question { connection, raw_id, round: Some(round), .. }) =
                self.questions.remove(&number)
            else {
                continue;
            };
            let Some(index) = self.member_of(connection) else { continue };
            if !round.has_lapsed {
                self.tell(
                    index,
                    &wire::error(
                        &raw_id,
                        wire::code::UNTRANSLATABLE,
                        "The client did not answer in time.",
                        None,
                    ),
                );
            }
            if let Some(away) = round
                .call
                .filter(|_| round.outcome.is_none())
                .and_then(|id| self.calls.remove(&id)?.away)
            {
                self.tell(index, &wire::cancellation(&away.first_raw_id));
            }
        }
    }
}

fn with_id(answer: &str, raw_id: &str) -> String {
    let Ok(json) = Json::parse(answer) else { return answer.into() };
    let mut edits = Edits::default();
    edits.set(json.root(), &[("id", raw_id)]);
    edits.apply(json.root())
}

fn written(id: &Id) -> String {
    match id {
        Id::Integer(number) => number.to_string(),
        Id::Number(raw) => raw.to_string(),
        Id::Text(text) => quoted(text),
    }
}
