//! Rules that act on what has been seen, and so are quiet in ordinary work.

use std::borrow::Cow;
use std::time::Duration;

use crate::json::Value;
use crate::mask::{Coverage, Masker};
use crate::naming::LOCAL;
use crate::store::Key;
use crate::{Config, Kind};

/// How long calls need approval after an injection has reached the model.
pub(crate) const CAUTION: Duration = Duration::from_secs(600);

/// Rules that go by what stands around a value. Ordinary code and test data meet them too often
/// to stop a call for.
const BY_CONTEXT: [&str; 6] = [
    "generic-credential",
    "basic-auth-url",
    "bearer-header",
    "authorization-header",
    "command-line-password",
    "session-cookie",
];

/// The mark is the principal's, else the client's, else that of everyone who shares the state.
pub(crate) fn mark(principal: &str, client: Option<&str>) -> Key {
    match (principal, client) {
        (LOCAL, Some(client)) => Key::of(&["injection", "client", client]),
        (LOCAL, None) => Key::of(&["injection"]),
        _ => Key::of(&["injection", "principal", principal]),
    }
}

/// What a call's arguments hold.
pub(crate) enum Contents {
    /// Nothing that would be masked.
    Clean,
    /// The first credential that is known by its format or was configured.
    Credential {
        rule: Cow<'static, str>,
        argument: String,
    },
    Other,
}

pub(crate) fn contents_of(config: &Config, masker: Masker, arguments: Value) -> Contents {
    // A custom pattern may as well stand for a ticket number or a host name.
    let is_custom = |rule: &str| config.redaction.custom.iter().any(|custom| custom.name == rule);
    let mut contents = Contents::Clean;
    for (place, text) in arguments.texts() {
        for found in masker.find(text, place, Coverage::All) {
            if found.kind == Kind::Secret
                && !place.is_number()
                && !BY_CONTEXT.contains(&&*found.rule)
                && !is_custom(&found.rule)
            {
                return Contents::Credential {
                    rule: found.rule,
                    argument: place.label().unwrap_or_default().into(),
                };
            }
            contents = Contents::Other;
        }
    }
    contents
}
