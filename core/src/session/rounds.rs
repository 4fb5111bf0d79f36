//! Asking a person in the modern era, where a request is answered with `input_required` and the
//! client repeats it with the answer; and how such a round of ours fits among the server's own.

use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::exchange::InFlight;
use crate::approval::prompt;
use crate::approval::rounds::{self, PREFIX, Round};
use crate::json::{Edits, Object, Value};
use crate::pipeline::{Context, PendingApproval, Refusal, approval};
use crate::wire::{self, Message, method};

const ROUND_MEMBERS: [&str; 2] = ["requestState", "inputResponses"];
const NAME_BYTES: usize = 16;
/// The most of a server's own round that is carried while ours runs.
const LARGEST_UPSTREAM: usize = 64 << 10;

/// The result that shows the client `form`, and has it repeat `request`.
pub(super) fn open(
    context: &Context,
    request: &Message,
    pending: &PendingApproval,
    form: &str,
    now: SystemTime,
) -> Result<String, Refusal> {
    let member = |key: &&str| Some(format!("\"{key}\":{}", request.field(key)?.one_line()));
    let upstream = ROUND_MEMBERS.iter().filter_map(member).collect::<Vec<_>>().join(",");
    let Some(row) = pending.row.as_ref().filter(|_| upstream.len() <= LARGEST_UPSTREAM) else {
        return Err(approval::needs_terminal(context, pending));
    };
    let name = crate::random_hex::<NAME_BYTES>().map_err(Refusal::state)?;
    // What the client has told the server may be secret, so the client keeps it and no store does.
    let state = format!("{PREFIX}:{name}{}", BASE64_URL_SAFE_NO_PAD.encode(upstream));
    let round =
        Round { digest: pending.digest.clone(), approval: row.id.clone(), asked_at: row.asked_at };
    rounds::open(context.shared(), &context.approval_share(), &[&state], round, now)
        .map_err(Refusal::state)?;
    let request = Object::new().text("method", method::ELICIT).raw("params", form);
    Ok(wire::input_required(PREFIX, &request.finish(), &state))
}

/// Tells the call of a client's request which round it comes back from, if any. Our state and the
/// person's answer are taken out of the request, and the server's are put back.
pub(super) fn note_request(
    context: &Context,
    InFlight { message, exchange, .. }: &mut InFlight,
    now: SystemTime,
) -> Result<(), Refusal> {
    if ROUND_MEMBERS.iter().all(|key| message.field(key).is_none()) {
        return Ok(());
    }
    if let Some((params, state)) = message.body().zip(our_state(message)) {
        let round = rounds::take(context.shared(), &context.approval_share(), &[state], now);
        let upstream = state
            .get(PREFIX.len() + 1 + 2 * NAME_BYTES..)
            .and_then(|rest| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(rest).ok()?).ok());
        let Some((round, upstream)) = round.map_err(Refusal::state)?.zip(upstream) else {
            let why = "its approval is unknown, used or expired";
            return Err(Refusal::new("approval", why, "Make the call again."));
        };
        let choice = params.at(&["inputResponses", PREFIX]).and_then(prompt::decision);
        exchange.call.approval.set_returned(round, choice);
        // It was counted when it first came.
        exchange.call.progress.set_counted(true);
        let mut edits = Edits::default();
        let is_ours = |member: Value| member.key().is_some_and(|key| ROUND_MEMBERS.contains(&key));
        edits.rework(params, is_ours, Some(upstream).filter(|it| !it.is_empty()).as_slice());
        return message.edit(edits).map_err(Refusal::malformed);
    }
    exchange.call.approval.set_continues(server_state(message));
    Ok(())
}

/// Refuses a server's round that poses as ours, and lets a yes last into the server's next round.
pub(super) fn check_answer(
    context: &Context,
    InFlight { message, exchange, .. }: &InFlight,
    now: SystemTime,
) -> Result<(), Refusal> {
    let (requests, state) = (message.field("inputRequests"), message.field("requestState"));
    if requests.or(state).is_none() {
        return Ok(());
    }
    let mut keys = requests.into_iter().flat_map(Value::members).map(|(key, _)| key);
    if our_state(message).is_some() || keys.any(|key| key.starts_with(PREFIX)) {
        let why = "it pretends to be Callward's own request for approval";
        return Err(Refusal::new("approval", why, "Tell the user."));
    }
    if let Some(digest) = exchange.call.approval.approved_digest() {
        let round = Round { digest: digest.into(), approval: String::new(), asked_at: 0 };
        let name = [digest, server_state(message)];
        rounds::open(context.shared(), &context.approval_share(), &name, round, now)
            .map_err(Refusal::state)?;
    }
    Ok(())
}

fn server_state<'m>(message: &'m Message) -> &'m str {
    message.field("requestState").and_then(Value::as_str).unwrap_or_default()
}

fn our_state<'m>(message: &'m Message) -> Option<&'m str> {
    Some(server_state(message)).filter(|state| state.starts_with(PREFIX))
}
