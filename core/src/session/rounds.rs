//! Our own round of `input_required`, and how it fits among the server's.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::approval::Pending;
use super::ledger::Passage;
use super::message::Message;
use super::needs::{Cause, Need};
use super::refusal::Refusal;
use super::report::Turn;
use super::{Session, Side, Verdict};
use crate::approval::rounds::{LARGEST_UPSTREAM, PREFIX, Round};
use crate::approval::{Decision, prompt};
use crate::json::{Edits, Object, Value};
use crate::wire::envelope;

const ROUND_MEMBERS: [&str; 2] = ["requestState", "inputResponses"];

impl Session {
    fn timeout(&self) -> Duration {
        Duration::from_millis(self.context.shared.config.approval.timeout_ms.into())
    }

    /// Answers the request with a form, after which the client repeats it.
    pub(super) fn ask_by_round(
        &mut self,
        turn: &mut Turn,
        passage: Passage,
        pending: Pending,
        form: &str,
    ) {
        let member =
            |key: &&str| Some(format!("\"{key}\":{}", passage.message.field(key)?.one_line()));
        let upstream: Vec<_> = ROUND_MEMBERS.iter().filter_map(member).collect();
        let name =
            crate::random::<16>().ok().filter(|_| upstream.concat().len() <= LARGEST_UPSTREAM);
        let Some(state) = name.map(|name| format!("{PREFIX}:{}", hex::encode(name))) else {
            return self.refuse(
                turn,
                passage,
                Refusal::unapproved(&pending.needs, "it needs approval", Some(&pending.id)),
            );
        };
        let request = Object::new().text("method", "elicitation/create").raw("params", form);
        let result = Object::new()
            .text("resultType", "input_required")
            .raw("inputRequests", &Object::new().raw(PREFIX, &request.finish()).finish())
            .text("requestState", &state);
        let Pending { id: approval, digest, asked_at, .. } = pending;
        let round =
            Round { digest, approval, asked_at, expires: turn.now + self.timeout(), upstream };
        self.context.shared.rounds.put(state, round);
        turn.send(
            Side::Client,
            envelope(passage.exchange.raw_id()).raw("result", &result.finish()).finish(),
        );
        turn.decide(Verdict::Held);
    }

    /// Takes our state and the person's answer out of a repeated request, and puts the server's back.
    pub(super) fn take_round(
        &self,
        turn: &Turn,
        Passage { message, exchange }: &mut Passage,
    ) -> Result<(), Refusal> {
        let Some((params, state)) = message.body().zip(our_state(message)) else { return Ok(()) };
        let round = self.context.shared.rounds.take(state, turn.now).ok_or_else(|| {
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
            &round.upstream,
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
            let expires = turn.now + self.timeout();
            let round = Round {
                digest: digest.clone(),
                approval: String::new(),
                asked_at: 0,
                expires,
                upstream: Vec::new(),
            };
            self.context.shared.rounds.put(carried(digest, state), round);
        }
        Ok(())
    }

    /// The digest of a request that continues an approved call in a round of its server's.
    pub(super) fn carried_approval(
        &self,
        turn: &Turn,
        passage: &Passage,
        needs: &[Need],
    ) -> Option<String> {
        ROUND_MEMBERS.iter().find_map(|key| passage.message.field(key))?;
        let name = carried(&self.digest(passage, needs), passage.message.field("requestState"));
        self.context.shared.rounds.take(&name, turn.now).map(|round| round.digest)
    }
}

fn our_state<'m>(message: &'m Message) -> Option<&'m str> {
    message.field("requestState")?.as_str().filter(|state| state.starts_with(PREFIX))
}

fn carried(digest: &str, state: Option<Value>) -> String {
    format!(
        "{digest}:{}",
        hex::encode(Sha256::digest(state.and_then(Value::as_str).unwrap_or_default()))
    )
}
