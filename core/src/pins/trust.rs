//! How far a definition is trusted, and how sessions tell each other that one no longer is.

use std::time::Duration;

use crate::store::Key;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    Trusted,
    /// It differs from what was approved, in a way that stops no call.
    Tolerated,
    Changed,
    Unreviewed,
    Poisoned,
    /// Two in one list share its name.
    Ambiguous,
    /// It has no name, or is past a limit.
    Unusable,
    /// The server does not list it.
    Unlisted,
}

impl Trust {
    /// Whether it is kept out of lists.
    pub fn is_withheld(self) -> bool {
        matches!(self, Self::Unreviewed | Self::Poisoned | Self::Ambiguous | Self::Unusable)
    }

    pub fn awaits_review(self) -> bool {
        matches!(self, Self::Changed | Self::Tolerated | Self::Unreviewed | Self::Poisoned)
    }
}

/// How long a [`change_mark`] lasts, and so how long sessions that listed earlier are told.
pub(crate) const MARK_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);

/// The mark that a session renews whenever it sees that a pinned tool has changed. A session that
/// listed the tool before then lists again, and checks for itself. Finding the tool as it was
/// pinned leaves no mark, so sessions cannot keep each other listing.
pub(crate) fn change_mark(server: &str, tool: &str) -> Key {
    // The first word is a part of the stored key.
    Key::of(&["doubt", server, tool])
}
