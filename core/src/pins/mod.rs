//! Trust in definitions: what is pinned, what a change means, and what awaits review.

mod check;
mod difference;
mod review;
mod trust;

pub(crate) use check::{Checked, PinCheck, stored_name};
pub use difference::{Difference, Topic};
pub use review::{Change, ChangeStatus};
pub(crate) use review::{approve, awaits_review, changes};
pub(crate) use trust::{MARK_LASTS, Trust, change_mark};
