//! Every way of saying no. A refusal names what happened, the rule, its event and what to do next,
//! and never repeats text from a server.

use std::borrow::Cow;
use std::time::Duration;

use super::context::Context;
use super::reason::{Cause, Reasons};
use crate::config::Config;
use crate::mask::Misplaced;
use crate::pins::Trust;
use crate::policy::Ruling;
use crate::refused::Refused;
use crate::store::Bucket;
use crate::wire::headers::HeaderError;
use crate::{Error, Finding};

const SAID_NO: &str = "the user said no";

/// Why a message does not go on, and what its sender can do about it.
#[derive(Clone)]
pub(crate) struct Refusal {
    kind: RefusalKind,
    rule: Cow<'static, str>,
    why: Box<str>,
    /// What the audit log adds to `why`. It quotes servers, so the sender does not get it.
    evidence: Box<str>,
    next: Cow<'static, str>,
    retry_after: Option<Duration>,
    /// The id under which a terminal can approve the request.
    approval: Option<Box<str>>,
    /// Whether the request had already reached the other side.
    is_of_answer: bool,
    /// Whether `next` is for whoever runs the guard, and not for a host's own users.
    is_for_operator: bool,
}

/// What a front end needs to choose its form of error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefusalKind {
    /// A guard has decided against a sound message.
    Rule,
    Unparsable,
    Malformed,
    BadParams,
    HeaderMismatch,
    NoSuchMethod,
    /// The connection has ended.
    Closed,
}

impl Refusal {
    /// `why` is a clause, and `next` a sentence.
    pub fn new(
        rule: impl Into<Cow<'static, str>>,
        why: impl Into<String>,
        next: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self {
            kind: RefusalKind::Rule,
            rule: rule.into(),
            why: why.into().into(),
            evidence: Box::default(),
            next: next.into(),
            retry_after: None,
            approval: None,
            is_of_answer: false,
            is_for_operator: false,
        }
    }

    /// For a message that cannot be inspected.
    pub fn malformed(why: impl ToString) -> Self {
        let next = "Callward passes on nothing that it cannot inspect. If the message is only too large or too deeply nested, raise `limits.maxMessageBytes` or `limits.maxDepth` in the config.";
        Self {
            kind: RefusalKind::Malformed,
            ..Self::new("malformed", why.to_string(), next).for_operator()
        }
    }

    pub fn unparsable(why: impl ToString) -> Self {
        Self { kind: RefusalKind::Unparsable, ..Self::malformed(why) }
    }

    /// For a request whose contents are not what its method takes.
    pub fn bad_params(why: &str) -> Self {
        Self { kind: RefusalKind::BadParams, ..Self::new("malformed", why, "Correct the request.") }
    }

    /// For a request that disagrees with one of its HTTP headers.
    pub fn mismatch(header: &str) -> Self {
        let why = format!("its {header} header is missing, or does not agree with its body");
        let refusal = Self::new("header-mismatch", why, "Correct the request.");
        Self { kind: RefusalKind::HeaderMismatch, ..refusal }
    }

    /// For a request that breaks the protocol.
    pub fn invalid(why: &str) -> Self {
        Self { kind: RefusalKind::Malformed, ..Self::bad_params(why) }
    }

    /// For a request that nobody serves.
    pub fn no_such_method(why: &str) -> Self {
        Self { kind: RefusalKind::NoSuchMethod, ..Self::bad_params(why) }
    }

    pub fn closed() -> Self {
        let next = "It may or may not have been carried out. Check before trying again.";
        let refusal = Self::new("closed", "the connection ended before an answer came", next);
        Self { kind: RefusalKind::Closed, ..refusal }
    }

    /// For a message past `limits.maxOpenRequests`.
    pub fn crowded() -> Self {
        let next = "Wait for some to finish, or raise `limits.maxOpenRequests`.";
        Self::new("limits.maxOpenRequests", "too many messages are already waiting", next)
            .for_operator()
    }

    pub fn state(error: Error) -> Self {
        let next = "Ask the user to repair this; `callward check` tests it.";
        Self::new("state", error.to_string(), next).for_operator()
    }

    pub(super) fn denied(config: &Config, ruling: Ruling) -> Self {
        let next = "Do not work around this; the user can change the policy.";
        Self::new(ruling.name(), ruling.describe(config), next)
    }

    /// `id` is what a terminal can approve.
    pub(super) fn unapproved(
        config: &Config,
        reasons: &Reasons,
        outcome: &str,
        id: Option<&str>,
    ) -> Self {
        let (why, ask) = if reasons.has(Cause::Placeholder) {
            (reasons.text(), "If the user wants the call as it is, they can")
        } else {
            (format!("{outcome}: {}", reasons.text()), "Ask the user to")
        };
        let next = match id {
            None => "Tell the user.".into(),
            Some(id) => format!(
                "{ask} run `{}` in a terminal; then make exactly the same call again.",
                config.command(&format!("approve {id}"))
            ),
        };
        Self {
            approval: id.map(Into::into),
            evidence: reasons.evidence().into(),
            ..Self::new(reasons.rules(), why, next).for_operator()
        }
    }

    pub(super) fn declined(config: &Config, reasons: &Reasons, id: &str) -> Self {
        let command = config.command(&format!("approve {id}"));
        let next =
            format!("Do not try again or work around this. The user can still run `{command}`.");
        Self {
            approval: Some(id.into()),
            evidence: reasons.evidence().into(),
            ..Self::new(reasons.rules(), SAID_NO, next).for_operator()
        }
    }

    pub(super) fn rate_limited(rule: Cow<'static, str>, bucket: Bucket, wait: Duration) -> Self {
        let calls = if bucket.tokens == 1.0 { "call" } else { "calls" };
        let why = format!("the limit is {} {calls} {}", bucket.tokens, period_name(bucket.period));
        let seconds = (wait.as_secs_f64() * 10.0).ceil() / 10.0;
        Self {
            retry_after: Some(wait),
            ..Self::new(rule, why, format!("Try again in {seconds} s."))
        }
    }

    /// Why the pins do not let a definition be used, if they do not.
    pub(super) fn untrusted(trust: Trust, context: &Context) -> Option<Self> {
        let review =
            || format!("Ask the user to run `{}` in a terminal.", context.review_command());
        let tell = || "Tell the user; the server has to correct it.".to_owned();
        let (rule, why, next) = match trust {
            Trust::Trusted | Trust::Tolerated | Trust::Unlisted => return None,
            Trust::Changed => {
                ("pin-changed", "its definition has changed since it was approved", review())
            }
            Trust::Unreviewed => ("pin-new", "its definition has not been approved", review()),
            Trust::Poisoned => {
                ("poisoned", "its definition looks like a prompt injection", review())
            }
            Trust::Ambiguous => ("duplicate-name", "the server lists its name twice", tell()),
            Trust::Unusable => {
                ("unusable-definition", "its definition has no name or is too large", tell())
            }
        };
        Some(Self::new(rule, why, next).for_operator())
    }

    pub(super) fn unlisted() -> Self {
        Self::new("unlisted", "the server lists no such tool", "Use a tool from the list.")
    }

    pub fn listing_failed(why: &str) -> Self {
        let why = format!("its definition could not be checked, because {why}");
        Self::new("listing-failed", why, "Try again, and tell the user if this goes on.")
    }

    /// What a call gets when the list that it waited for is refused so.
    pub fn of_listing(self) -> Self {
        if self.rule == "state" { self } else { Self::listing_failed(&self.why) }
    }

    pub(super) fn injected(finding: &Finding) -> Self {
        let why = format!("it looks like a prompt injection ({})", finding.reason);
        let next = "Tell the user, who can add an exception if it is harmless.";
        Self::new(finding.rule.clone(), why, next).for_operator()
    }

    pub(super) fn misplaced(misplaced: &Misplaced) -> Self {
        Self::new("placeholder", misplaced.problem, misplaced.advice())
    }

    fn for_operator(self) -> Self {
        Self { is_for_operator: true, ..self }
    }

    /// Puts the host's own wording in `refused`, if the config has one.
    pub(super) fn reword_for_host(&self, config: &Config, subject: &str, refused: &mut Refused) {
        // The store's errors name its folder or its address.
        let reason = match &*self.rule {
            "state" => "the guard cannot use its state",
            "listing-failed" => "its definition could not be checked",
            _ => &self.why,
        };
        let advice = if self.is_for_operator { "" } else { &self.next };
        let (event, approval) = (refused.event.as_deref(), refused.approval.as_deref());
        let values = [
            subject,
            reason,
            advice,
            &self.rule,
            event.unwrap_or_default(),
            approval.unwrap_or_default(),
        ];
        let can_be_approved = approval.is_some() && *self.why != *SAID_NO;
        if let Some(message) = config.refusals.worded(can_be_approved, values) {
            refused.message = message;
        } else if config.refusals.is_for_remote_users {
            let next = match approval {
                Some(id) if can_be_approved => &format!(
                    "An administrator can approve it under the id {id}; then make exactly the same call again."
                ),
                Some(_) => "Do not try again or work around this.",
                None if self.is_for_operator => "Tell the user, who can ask an administrator.",
                None => advice,
            };
            refused.message = self.sentences(subject, reason, next, event);
        }
    }

    /// The same refusal, of an answer whose request has been carried out.
    pub fn of_answer(self) -> Self {
        Self { is_of_answer: true, ..self }
    }

    pub fn is_of_answer(&self) -> bool {
        self.is_of_answer
    }

    pub fn kind(&self) -> RefusalKind {
        self.kind
    }

    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The reason as the audit log gives it.
    pub fn why_with_evidence(&self) -> String {
        format!("{}{}", self.why, self.evidence)
    }

    pub fn why(&self) -> &str {
        &self.why
    }

    pub fn approval(&self) -> Option<&str> {
        self.approval.as_deref()
    }

    /// What the model and the person read. `subject` is such as "the request".
    pub(super) fn worded(&self, subject: &str, event: Option<String>) -> Refused {
        Refused {
            message: self.sentences(subject, &self.why, &self.next, event.as_deref()),
            rule: self.rule.to_string(),
            event,
            approval: self.approval().map(Into::into),
            retry_after_ms: self.retry_after.map(|wait| wait.as_millis() as u64 + 1),
        }
    }

    fn sentences(&self, subject: &str, why: &str, next: &str, event: Option<&str>) -> String {
        let action = match self.kind {
            RefusalKind::Closed => "gave up on",
            _ if self.is_of_answer => "withheld the answer to",
            _ => "refused",
        };
        let named = event.map(|event| format!(", event {event}")).unwrap_or_default();
        format!("Callward {action} {subject}: {why}. {next} (Rule {}{named}.)", self.rule)
    }
}

impl From<HeaderError> for Refusal {
    fn from(error: HeaderError) -> Self {
        match error {
            HeaderError::Mismatch(header) => Self::mismatch(header),
            HeaderError::IncompleteMeta(why) => Self::bad_params(why),
            HeaderError::UnknownRevision => {
                Self::invalid("its MCP-Protocol-Version header names no known version of MCP")
            }
        }
    }
}

pub(super) const MINUTE: Duration = Duration::from_secs(60);
pub(super) const HOUR: Duration = Duration::from_secs(3600);

pub(super) fn period_name(period: Duration) -> &'static str {
    if period == HOUR { "an hour" } else { "a minute" }
}
