//! Our own round of `input_required`, and how it fits among the server's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::approval::Pending;
use super::ledger::Passage;
use super::message::Message;
use super::needs::{Cause, Need};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::approval::rounds::{PREFIX, Round};
use crate::approval::{Decision, prompt};
use crate::json::{Edits, Object, Value};
use crate::wire::envelope;

const ROUND_MEMBERS: [&str; 2] = ["requestState", "inputResponses"];
const NAME_BYTES: usize = 16;
/// The most of a server's own round that is carried while ours runs.
const LARGEST_UPSTREAM: usize = 64 << 10;

impl Session {
    /// Answers the request with a form, after which the client repeats it.
    pub(super) fn ask_by_round(
        &mut self,
        turn: &mut Turn,
        mut passage: Passage,
        pending: Pending,
        form: &str,
    ) {
        let member =
            |key: &&str| Some(format!("\"{key}\":{}", passage.message.field(key)?.one_line()));
        let upstream = ROUND_MEMBERS.iter().filter_map(member).collect::<Vec<_>>().join(",");
        let name =
            crate::random::<NAME_BYTES>().ok().filter(|_| upstream.len() <= LARGEST_UPSTREAM);
        // What the client has told the server may be secret, so the client keeps it and no store does.
        let upstream = BASE64_URL_SAFE_NO_PAD.encode(upstream);
        let Some(state) = name.map(|name| format!("{PREFIX}:{}{upstream}", hex::encode(name)))
        else {
            return self.refuse(
                turn,
                passage,
                Refusal::unapproved(
                    &pending.needs,
                    "it needs approval",
                    Some((&self.context.shared.config, &pending.id)),
                ),
            );
        };
        let request = Object::new().text("method", "elicitation/create").raw("params", form);
        let result = crate::wire::input_required(PREFIX, &request.finish(), &state);
        let Pending { id: approval, digest, asked_at, .. } = pending;
        let (context, round) = (&self.context, Round { digest, approval, asked_at });
        if let Err(error) = context.shared.open_round(&context.server, &[&state], round, turn.now) {
            return self.refuse(turn, passage, Refusal::state(error));
        }
        turn.send(
            Side::Client,
            envelope(passage.exchange.raw_id()).raw("result", &result).finish(),
        );
        passage.exchange.watch_end(Verdict::Held, None, None);
        turn.decide(Verdict::Held);
    }

    /// Takes our state and the person's answer out of a repeated request, and puts the server's back.
    pub(super) fn take_round(
        &self,
        turn: &Turn,
        Passage { message, exchange }: &mut Passage,
    ) -> Result<(), Refusal> {
        let Some((params, state)) = message.body().zip(our_state(message)) else { return Ok(()) };
        let round = self.context.shared.take_round(&self.context.server, &[state], turn.now);
        let upstream = state
            .get(PREFIX.len() + 1 + 2 * NAME_BYTES..)
            .and_then(|last| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(last).ok()?).ok());
        let (round, upstream) = round.map_err(Refusal::state)?.zip(upstream).ok_or_else(|| {
            Refusal::new(
                "approval",
                "its approval is unknown, used or expired",
                "Make the call anew.",
            )
        })?;
        let decision = params.at(&["inputResponses", PREFIX]).and_then(prompt::decision);
        let mut edits = Edits::default();
        edits.rework(
            params,
            |member| member.key().is_some_and(|key| ROUND_MEMBERS.contains(&key)),
            Some(upstream).filter(|members| !members.is_empty()).as_slice(),
        );
        exchange.round = Some((round, decision));
        message.edit(edits).map_err(Refusal::malformed)
    }

    /// Goes on with a request that comes back from our round.
    pub(super) fn finish_round(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        mut needs: Vec<Need>,
        (round, said): (Round, Option<Decision>),
    ) {
        let Round { digest, approval: id, asked_at, .. } = round;
        if digest != self.digest(&passage, &needs) {
            let why = "it is not the call that the user was asked about";
            return self.refuse(
                turn,
                passage,
                Refusal::new("approval", why, "Make the call anew."),
            );
        }
        // A yes to another call may have ended the caution meanwhile. This answer still decides.
        if needs.is_empty() {
            let reason = "the user was asked about it".into();
            needs.push(Need { cause: Cause::Lapsed, rule: "approval".into(), reason });
        }
        self.answered(
            turn,
            passage,
            Pending { id, digest, asked_at, needs, elicitation: None },
            said,
            "client",
        );
    }

    /// Refuses a server's round that poses as ours, and lets a yes last into the server's next round.
    pub(super) fn check_server_round(
        &self,
        turn: &Turn,
        Passage { message, exchange }: &Passage,
    ) -> Result<(), Refusal> {
        let (requests, state) = (message.field("inputRequests"), message.field("requestState"));
        if our_state(message).is_some()
            || requests.into_iter().flat_map(Value::members).any(|(key, _)| key.starts_with(PREFIX))
        {
            return Err(Refusal::new(
                "approval",
                "it poses as Callward's own request for approval",
                "Tell the user.",
            ));
        }
        if let Some((digest, _)) =
            exchange.approval.as_ref().filter(|_| requests.or(state).is_some())
        {
            let round = Round { digest: digest.clone(), approval: String::new(), asked_at: 0 };
            let (context, name) = (&self.context, carried(digest, state));
            context
                .shared
                .open_round(&context.server, &name, round, turn.now)
                .map_err(Refusal::state)?;
        }
        Ok(())
    }

    /// The digest of a request that continues an approved call in a round of its server's.
    pub(super) fn carried_approval(
        &self,
        turn: &Turn,
        passage: &Passage,
        needs: &[Need],
    ) -> Result<Option<String>, Refusal> {
        if ROUND_MEMBERS.iter().all(|key| passage.message.field(key).is_none()) {
            return Ok(None);
        }
        let (context, digest) = (&self.context, self.digest(passage, needs));
        let name = carried(&digest, passage.message.field("requestState"));
        let round = context.shared.take_round(&context.server, &name, turn.now);
        Ok(round.map_err(Refusal::state)?.map(|round| round.digest))
    }
}

fn our_state<'m>(message: &'m Message) -> Option<&'m str> {
    message.field("requestState")?.as_str().filter(|state| state.starts_with(PREFIX))
}

fn carried<'a>(digest: &'a str, state: Option<Value<'a>>) -> [&'a str; 2] {
    [digest, state.and_then(Value::as_str).unwrap_or_default()]
}
