//! Every way of saying no. A refusal names what happened, the rule, its event and what to do next,
//! and never repeats text from a server.

use std::borrow::Cow;
use std::time::Duration;

use super::catalog::Tool;
use super::ledger::Exchange;
use super::needs::{Cause, Need};
use super::report::Context;
use crate::config::Config;
use crate::json::Object;
use crate::mask::{Misplaced, notice::text_block};
use crate::observe::Failure;
use crate::pins::Standing;
use crate::policy::Ruling;
use crate::wire::{
    self, code::CLOSED, code::HEADER_MISMATCH, code::INVALID_PARAMS, code::INVALID_REQUEST,
    code::METHOD_NOT_FOUND, code::PARSE_ERROR, code::REFUSED, code::UNREADABLE_ANSWER,
};
use crate::{Error, Finding};

pub(crate) struct Refusal {
    code: i32,
    pub rule: Cow<'static, str>,
    pub why: String,
    next: Cow<'static, str>,
    retry_after: Option<Duration>,
    /// The id under which a terminal can approve the request.
    pub approval: Option<String>,
    /// Whether the request had already reached the other side.
    pub is_of_answer: bool,
}

impl Refusal {
    pub fn new(
        rule: impl Into<Cow<'static, str>>,
        why: impl Into<String>,
        next: impl Into<Cow<'static, str>>,
    ) -> Self {
        let (rule, why, next) = (rule.into(), why.into(), next.into());
        Self {
            code: REFUSED,
            rule,
            why,
            next,
            retry_after: None,
            approval: None,
            is_of_answer: false,
        }
    }

    pub fn of_answer(self) -> Self {
        let code = if self.code == INVALID_REQUEST { UNREADABLE_ANSWER } else { self.code };
        Self { code, is_of_answer: true, ..self }
    }

    pub fn malformed(why: impl ToString) -> Self {
        let next =
            "What cannot be inspected is not forwarded; the config's `limits` set size and depth.";
        Self { code: INVALID_REQUEST, ..Self::new("malformed", why.to_string(), next) }
    }

    pub fn unparsable(why: impl ToString) -> Self {
        Self { code: PARSE_ERROR, ..Self::malformed(why) }
    }

    pub fn bad_params(why: &str) -> Self {
        Self { code: INVALID_PARAMS, ..Self::new("malformed", why, "Correct the request.") }
    }

    pub fn mismatch(header: &str) -> Self {
        let why = format!("its {header} header is missing, or does not agree with its body");
        Self { code: HEADER_MISMATCH, ..Self::new("header-mismatch", why, "Correct the request.") }
    }

    pub fn invalid(why: &str) -> Self {
        Self { code: INVALID_REQUEST, ..Self::bad_params(why) }
    }

    pub fn no_such_method(why: &str) -> Self {
        Self { code: METHOD_NOT_FOUND, ..Self::bad_params(why) }
    }

    pub fn closed() -> Self {
        let next = "It may or may not have been carried out. Check before trying again.";
        Self {
            code: CLOSED,
            ..Self::new("closed", "the connection ended before an answer came", next)
        }
    }

    pub fn crowded() -> Self {
        let next = "Wait for some to finish, or raise `limits.maxOpenRequests`.";
        Self::new("limits.maxOpenRequests", "too many messages are already waiting", next)
    }

    pub fn state(error: Error) -> Self {
        Self::new(
            "state",
            error.to_string(),
            "Ask the user to repair this; `callward check` tests it.",
        )
    }

    pub fn denied(config: &Config, ruling: Ruling) -> Self {
        let next = "Do not work around this; the user can change the policy.";
        Self::new(ruling.name(), ruling.describe(config), next)
    }

    /// `id` is what a terminal can approve, with that config.
    pub(super) fn unapproved(needs: &[Need], outcome: &str, id: Option<(&Config, &str)>) -> Self {
        let rules = needs.iter().map(|need| &*need.rule).collect::<Vec<_>>().join(", ");
        let reasons = needs.iter().map(|need| &*need.reason).collect::<Vec<_>>().join("; and ");
        let is_placeholder = needs.iter().any(|need| need.cause == Cause::Placeholder);
        let ask = if is_placeholder {
            "If the user wants the value there, they can"
        } else {
            "Ask the user to"
        };
        let next = id.map_or("Tell the user.".into(), |(config, id)| {
            let command = config.command(&format!("approve {id}"));
            format!("{ask} run `{command}` in a terminal; then make exactly the same call again.")
        });
        let why = if is_placeholder {
            reasons.trim_end_matches('.').into()
        } else {
            format!("{outcome}: {reasons}")
        };
        Self { approval: id.map(|(_, id)| id.into()), ..Self::new(rules, why, next) }
    }

    pub(super) fn declined(needs: &[Need], config: &Config, id: &str) -> Self {
        let command = config.command(&format!("approve {id}"));
        let next =
            format!("Do not try again or work around this. The user can still run `{command}`.");
        Self {
            why: "the user said no".into(),
            next: next.into(),
            ..Self::unapproved(needs, "", Some((config, id)))
        }
    }

    pub fn too_fast(rule: impl Into<Cow<'static, str>>, limit: &str, wait: Duration) -> Self {
        let seconds = (wait.as_secs_f64() * 10.0).ceil() / 10.0;
        let (why, next) = (format!("the limit is {limit}"), format!("Try again in {seconds} s."));
        Self { retry_after: Some(wait), ..Self::new(rule, why, next) }
    }

    /// Why a tool or prompt of this standing cannot be used, if it cannot.
    pub(super) fn untrusted(standing: Standing, context: &Context) -> Option<Self> {
        let review =
            || format!("Ask the user to run `{}` in a terminal.", context.review_command());
        let tell = "Tell the user; the server has to correct it.";
        Some(match standing {
            Standing::Trusted | Standing::Tolerated => return None,
            Standing::Changed => Self::new(
                "pin-changed",
                "its definition has changed since it was approved",
                review(),
            ),
            Standing::Unreviewed => {
                Self::new("pin-new", "its definition has not been approved", review())
            }
            Standing::Poisoned => {
                Self::new("poisoned", "its definition looks like a prompt injection", review())
            }
            Standing::Ambiguous => {
                Self::new("duplicate-name", "the server lists its name twice", tell)
            }
            Standing::Unusable => {
                Self::new("unusable-definition", "its definition is past a limit", tell)
            }
            Standing::Unlisted => {
                Self::new("unlisted", "the server lists no such tool", "Use a tool from the list.")
            }
        })
    }

    pub fn unlistable(why: &str) -> Self {
        let why = format!("its definition could not be checked, because {why}");
        Self::new("listing-failed", why, "Try again, and tell the user if this goes on.")
    }

    pub fn injected(finding: &Finding) -> Self {
        let why = format!("it looks like a prompt injection ({})", finding.reason);
        Self::new(
            finding.rule.clone(),
            why,
            "Tell the user, who can add an exception if it is harmless.",
        )
    }

    pub fn misplaced(misplaced: &Misplaced) -> Self {
        Self::new("placeholder", misplaced.problem, misplaced.advice())
    }

    /// What the model and the person read.
    pub(super) fn text(&self, exchange: &Exchange, event: Option<&str>) -> String {
        let tool = exchange.origin.tool.as_deref().map(|Tool { shown, .. }| shown);
        let subject = match (tool, &exchange.id) {
            (Some(tool), _) => format!("the call to `{tool}`"),
            (None, Some(_)) => "the request".into(),
            (None, None) => "a message".into(),
        };
        let action = match (self.code, self.is_of_answer) {
            (CLOSED, _) => "gave up on",
            (_, true) => "withheld the answer to",
            (_, false) => "refused",
        };
        let event = event.map(|event| format!(", event {event}")).unwrap_or_default();
        format!(
            "Callward {action} {subject}: {}. {} (Rule {}{event}.)",
            self.why, self.next, self.rule
        )
    }

    /// Clients show the model a failed result but may hide an error. One that asked for a task
    /// accepts no result but a task.
    pub(super) fn failure(&self, exchange: &Exchange) -> Failure {
        match self.code == REFUSED && exchange.is_call() && !exchange.wants_task {
            true => Failure::Tool,
            false => Failure::Code(self.code),
        }
    }

    /// The reply to the request, valid in its revision.
    pub(super) fn reply(&self, exchange: &Exchange, text: &str, event: Option<&str>) -> String {
        let details = Object::new()
            .text("rule", &self.rule)
            .maybe_text("event", event)
            .maybe_text("approval", self.approval.as_deref());
        let waits = self.retry_after.into_iter().map(|wait| wait.as_millis() as u64 + 1);
        let details =
            waits.fold(details, |details, wait| details.number("retryAfterMs", wait)).finish();
        let raw_id = exchange.raw_id().unwrap_or("null");
        if self.failure(exchange) == Failure::Tool {
            let result = Object::new()
                .raw("content", &format!("[{}]", text_block(text)))
                .raw("isError", "true")
                .maybe_text("resultType", exchange.is_modern.then_some("complete"))
                .raw("_meta", &Object::new().raw("callward/refusal", &details).finish());
            return wire::result(raw_id, &result.finish());
        }
        wire::error(raw_id, self.code, text, Some(&details))
    }
}
