//! Trust in definitions: what is pinned, what a change means, and what awaits review.

mod difference;
mod judge;
mod review;

use std::time::Duration;

use crate::DefinitionKind;
use crate::store::Key;

pub use difference::{Difference, Topic};
pub(crate) use judge::{Judge, Judged, Standing, stored_name};
pub use review::{Change, ChangeStatus};

/// How long sessions that listed earlier are told that a pinned tool was seen to differ.
pub(crate) const DOUBT_LASTS: Duration = Duration::from_secs(30 * 24 * 3600);

/// The mark that is renewed whenever a session finds a pinned tool unfit to call. A session that
/// listed before then lists again, and judges for itself. Only the one tool is in doubt, and
/// finding it as pinned leaves no mark, so sessions cannot keep each other listing.
pub(crate) fn doubt(server: &str, tool: &str) -> Key {
    Key::of(&["doubt", server, tool])
}
