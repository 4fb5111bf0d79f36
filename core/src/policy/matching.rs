//! Three-valued matching, so that what cannot be evaluated satisfies no `allow` and escapes no `deny`.

use crate::config::Action;

/// Whether a rule, or a part of one, matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    /// It cannot be evaluated, or holds of some readings and not of others.
    Unsure,
    Yes,
}

impl Match {
    pub fn of(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }

    /// Sure only if there are readings, and all agree.
    pub fn agreed(readings: impl IntoIterator<Item = Self>) -> Self {
        readings
            .into_iter()
            .reduce(|a, b| if a == b { a } else { Self::Unsure })
            .unwrap_or(Self::Unsure)
    }

    pub fn triggers(self, action: Action) -> bool {
        self == Self::Yes || (self == Self::Unsure && action != Action::Allow)
    }
}
