//! The requests that legacy servers make of a modern client, which takes no requests.
//!
//! One of the client's calls to that server is answered with `input_required`, while the server
//! goes on waiting. The client's repeated call brings the answer, and takes the place of the first.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use callward::{Error, Token};
use callward_wire::code::{INVALID_PARAMS, METHOD_NOT_FOUND, UNTRANSLATABLE};
use callward_wire::json::{Edits, Json, Object, Value};
use callward_wire::revision::MODERN;
use callward_wire::{self as wire, Id, Message, RequestId, method};
use foldhash::HashMap;

use super::calls::{Call, Calls, Interruption, Retry};
use super::connection::Connection;
use super::connection_id::ConnectionId;
use super::context::{Context, secret_prefix};
use super::servers::Servers;

/// How long the client may take to come back with its answer.
const ROUND_TIMEOUT: Duration = Duration::from_secs(600);
/// The key of our request among `inputRequests`.
const INPUT: &str = "input";
/// Ends the `requestState` of a call that was asked for roots before it was sent.
const UNSENT: &str = "-unsent";
const EXPIRED: &str = "The question that this request answers has expired, or its server has ended. \
    The call may or may not have been carried out.";

pub struct Rounds {
    /// By our number, and so oldest first.
    open: BTreeMap<u64, Round>,
    /// The client's roots, for a server that had stopped waiting for them and will ask again.
    late_roots: HashMap<ConnectionId, String>,
    /// Starts our `requestState`. No server ever sees it.
    state_prefix: String,
}

struct Round {
    connection: ConnectionId,
    /// Of the server's request.
    id: RequestId,
    /// The member of `inputRequests`.
    request: String,
    /// Roots are asked for outside any call, and a server without them may allow more. So that
    /// request waits for the client's next call, however long that takes.
    is_roots: bool,
    /// Whether the server has stopped waiting.
    is_cancelled: bool,
    /// The call that was answered with it.
    call: Option<Token>,
    /// The server's answer to that call, if it came before the client was back.
    early_answer: Option<String>,
    deadline: Option<SystemTime>,
}

impl Rounds {
    pub fn new() -> Result<Self, Error> {
        let state_prefix = secret_prefix()?;
        Ok(Self { open: BTreeMap::new(), late_roots: HashMap::default(), state_prefix })
    }

    /// Takes a server's request, which needs these edits on its way to the client.
    pub fn ask(
        &mut self,
        from: &mut Connection,
        request: &Message,
        edits: Edits,
        calls: &mut Calls,
        context: &mut Context,
    ) {
        let Some(id) = request.root().get("id").and_then(RequestId::of) else { return };
        let connection = from.id();
        let is_roots = request.method() == method::ROOTS_LIST;
        if is_roots && let Some(roots) = self.late_roots.remove(&connection) {
            return from.send(wire::result(&id.raw, &roots), context);
        }
        let capability = match request.method() {
            method::ROOTS_LIST => Some("roots"),
            method::CREATE_MESSAGE => Some("sampling"),
            method::ELICIT => Some("elicitation"),
            _ => None,
        };
        let client = context.client.as_ref();
        if !client.zip(capability).is_some_and(|(client, name)| client.has_capability(name)) {
            let why = "The client does not support this request.";
            return from.send_error(&id.raw, METHOD_NOT_FOUND, why, context);
        }
        if is_roots {
            // The newest request for roots stands for those that the server has given up on.
            self.open.retain(|_, old| {
                old.connection != connection || !old.is_cancelled || old.call.is_some()
            });
        } else if !calls.on(connection).any(|(_, call)| call.is_interruptible()) {
            let why = format!(
                "The client uses MCP {MODERN}, in which a server can ask it something \
                    only while one of its calls is running."
            );
            return from.send_error(&id.raw, UNTRANSLATABLE, &why, context);
        }
        let params = request.body().map(|params| edits.apply(params));
        let input = Object::new().text("method", request.method());
        let round = Round {
            connection,
            id,
            request: input.maybe_raw("params", params.as_deref()).finish(),
            is_roots,
            is_cancelled: false,
            call: None,
            early_answer: None,
            deadline: (!is_roots).then_some(context.now + ROUND_TIMEOUT),
        };
        self.open.insert(context.next_token(), round);
        self.interrupt_a_call(connection, calls, context);
    }

    /// Puts a server's oldest waiting request to a call that the client has open, if there are both.
    fn interrupt_a_call(&mut self, on: ConnectionId, calls: &mut Calls, context: &mut Context) {
        let Some((number, round)) = self.open.iter_mut().find(|(_, round)| round.is_waiting(on))
        else {
            return;
        };
        let is_open = |call: &Call| call.interruption.is_none() || call.retry().is_some();
        let open = calls.on(on).filter(|(_, call)| call.is_interruptible() && is_open(call));
        let Some(token) = open.map(|(token, _)| token).min() else { return };
        let Some(call) = calls.get_mut(token) else { return };
        let raw_id = call.retry().map_or_else(|| call.raw_id(), |retry| retry.id.raw.clone());
        context.reply(round.input_required(&raw_id, &format!("{}{number}", self.state_prefix)));
        call.interruption = Some(Interruption { round: *number, retry: None }.into());
        round.call = Some(token);
        round.deadline = Some(context.now + ROUND_TIMEOUT);
    }

    /// Looks at a modern request on its way to a legacy server. Returns true if the request ends
    /// here. Otherwise it is to be forwarded with `edits`.
    pub fn intercept(
        &mut self,
        request: &Message,
        call: &Call,
        edits: &mut Edits,
        to: &mut Connection,
        calls: &mut Calls,
        context: &mut Context,
    ) -> bool {
        let Some(state) = request.field("requestState").and_then(Value::as_str) else {
            return call.is_interruptible() && self.ask_for_roots_first(request, to.id(), context);
        };
        let Some(number) = state.strip_prefix(&self.state_prefix) else { return false };
        if let Some(params) = request.body() {
            let is_ours = |one: Value| matches!(one.key(), Some("requestState" | "inputResponses"));
            edits.rework(params, is_ours, &[]);
        }
        let is_unsent = number.ends_with(UNSENT);
        let is_its_round = |number: &u64| {
            let round = self.open.get(number);
            round.is_some_and(|it| it.connection == to.id() && it.call.is_none() == is_unsent)
        };
        let number = number.trim_end_matches(UNSENT).parse().ok().filter(is_its_round);
        if let Some(round) = number.and_then(|number| self.open.remove(&number)) {
            self.pass_input_on(&round, request, to, context);
            if !is_unsent {
                resume_call(round, request, calls, context);
            }
            self.interrupt_a_call(to.id(), calls, context);
        } else if !is_unsent {
            context.reply(wire::error(request.raw_id(), INVALID_PARAMS, EXPIRED, None));
        }
        // An unsent call goes on even without its round: calls made side by side were all asked
        // for the roots, and the first has brought them.
        !is_unsent
    }

    /// Answers a call that has not been sent with its server's request for roots, if one waits.
    fn ask_for_roots_first(
        &self,
        request: &Message,
        on: ConnectionId,
        context: &mut Context,
    ) -> bool {
        let Some((number, round)) =
            self.open.iter().find(|(_, it)| it.is_roots && it.is_waiting(on))
        else {
            return false;
        };
        let state = format!("{}{number}{UNSENT}", self.state_prefix);
        context.reply(round.input_required(request.raw_id(), &state));
        true
    }

    /// Gives the server the input that a repeated call has brought.
    fn pass_input_on(
        &mut self,
        round: &Round,
        retry: &Message,
        to: &mut Connection,
        context: &mut Context,
    ) {
        let inputs = retry.field("inputResponses");
        match inputs.and_then(|all| all.get(INPUT)).filter(|input| input.is_object()) {
            Some(roots) if round.is_cancelled && round.is_roots => {
                self.late_roots.insert(to.id(), roots.raw().into());
                to.send(wire::notification(method::ROOTS_CHANGED, None), context);
            }
            _ if round.is_cancelled => {}
            Some(input) => to.send(wire::result(&round.id.raw, input.raw()), context),
            None => {
                to.send_error(&round.id.raw, UNTRANSLATABLE, "The client gave no answer.", context)
            }
        }
    }

    /// Takes the server's answer to a call that was interrupted.
    pub fn answer(&mut self, interruption: Interruption, text: String, context: &mut Context) {
        if let Some(retry) = interruption.retry {
            context.reply(with_id(&text, &retry.id.raw));
        } else if let Some(round) = self.open.get_mut(&interruption.round) {
            round.early_answer = Some(text);
        }
    }

    /// Takes a server's cancellation of its request.
    pub fn cancel(&mut self, from: ConnectionId, id: &Id) {
        let is_it = |round: &Round| round.connection == from && round.id.id == *id;
        let Some((&number, round)) = self.open.iter_mut().rfind(|(_, round)| is_it(round)) else {
            return;
        };
        round.is_cancelled = true;
        if !round.is_roots && round.call.is_none() {
            self.open.remove(&number);
        }
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.open.values().filter_map(|round| round.deadline).min()
    }

    /// Gives up on the rounds for which the client has not come back, and on their calls.
    pub fn expire(&mut self, servers: &mut Servers, calls: &mut Calls, context: &mut Context) {
        self.open.retain(|_, round| {
            if round.deadline.is_none_or(|due| due > context.now) {
                return true;
            }
            let Some(connection) = servers.connection(round.connection) else { return false };
            if !round.is_cancelled {
                let why = "The client did not answer in time.";
                connection.send_error(&round.id.raw, UNTRANSLATABLE, why, context);
            }
            if let Some(call) = round.call.and_then(|token| calls.remove(token)) {
                connection.send(wire::cancellation(&call.raw_id()), context);
            }
            false
        });
    }

    pub fn forget(&mut self, connection: ConnectionId) {
        self.open.retain(|_, round| round.connection != connection);
        self.late_roots.remove(&connection);
    }
}

impl Round {
    /// Whether it is a request of this server's that has not been put to the client.
    fn is_waiting(&self, on: ConnectionId) -> bool {
        self.connection == on && self.call.is_none()
    }

    fn input_required(&self, raw_id: &str, state: &str) -> String {
        wire::result(raw_id, &wire::input_required(INPUT, &self.request, state))
    }
}

/// Has `retry` take the place of the call that `round` interrupted.
fn resume_call(round: Round, retry: &Message, calls: &mut Calls, context: &mut Context) {
    if let Some(answer) = round.early_answer {
        return context.reply(with_id(&answer, retry.raw_id()));
    }
    let interruption = round.call.and_then(|token| calls.get_mut(token)?.interruption.as_mut());
    let Some((interruption, id)) = interruption.zip(retry.root().get("id").and_then(RequestId::of))
    else {
        return context.reply(wire::error(retry.raw_id(), INVALID_PARAMS, EXPIRED, None));
    };
    let token = retry.progress_token();
    interruption.retry = Some(Retry { id, progress_token: token.map(|token| token.raw().into()) });
}

fn with_id(answer: &str, raw_id: &str) -> String {
    let Ok(json) = Json::parse(answer) else { return answer.into() };
    let mut edits = Edits::default();
    edits.set(json.root(), &[("id", raw_id)]);
    edits.apply(json.root())
}
