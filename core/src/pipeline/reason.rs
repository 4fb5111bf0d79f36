//! Why a call needs a person's yes.

use std::borrow::Cow;

/// How many passages or destinations one reason shows.
pub(super) const MOST_SHOWN: usize = 3;

pub(crate) struct Reason {
    pub cause: Cause,
    pub rule: Cow<'static, str>,
    /// A clause that the person and the model read.
    pub text: String,
    /// Sentences that show the cause, masked and printable. They quote servers, so the model never
    /// gets them.
    pub evidence: Vec<String>,
    pub settles: Vec<Settles>,
}

/// A passage or a destination that a yes allows for good.
pub(crate) struct Settles {
    pub digest: String,
    /// When the model first read it, in milliseconds by the store's clock.
    pub since: i64,
}

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cause {
    Placeholder,
    OwnState,
    Injection,
    Destination,
    Credential,
    /// A policy rule that the caller may not answer.
    OtherApprover,
    Policy,
    /// The person has been asked, for a reason that no longer holds.
    AlreadyAsked,
}

impl Reason {
    pub fn new(cause: Cause, rule: impl Into<Cow<'static, str>>, text: impl Into<String>) -> Self {
        Self {
            cause,
            rule: rule.into(),
            text: text.into(),
            evidence: Vec::new(),
            settles: Vec::new(),
        }
    }
}

impl Cause {
    /// Whether a yes may hold for the tool until the connection ends.
    pub fn can_be_remembered(self) -> bool {
        matches!(self, Self::Policy | Self::Credential)
    }
}

/// All the reasons of one call, the gravest first.
pub(crate) struct Reasons(Vec<Reason>);

impl Reasons {
    pub fn new(mut reasons: Vec<Reason>) -> Self {
        reasons.sort_by_key(|reason| reason.cause);
        Self(reasons)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Reason> {
        self.0.iter()
    }

    /// What a person reads after the text: nothing, or sentences with a full stop before each.
    pub fn evidence(&self) -> String {
        self.0.iter().flat_map(|reason| &reason.evidence).flat_map(|it| [". ", it]).collect()
    }

    pub fn causes(&self) -> impl Iterator<Item = Cause> {
        self.0.iter().map(|reason| reason.cause)
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.causes().any(|other| other == cause)
    }

    pub fn rules(&self) -> String {
        self.0.iter().map(|reason| &*reason.rule).collect::<Vec<_>>().join(", ")
    }

    pub fn text(&self) -> String {
        // A placeholder's reason ends in a sentence of advice.
        let link = if self.has(Cause::Placeholder) { ". Also, " } else { "; and " };
        self.0.iter().map(|reason| &*reason.text).collect::<Vec<_>>().join(link)
    }
}
