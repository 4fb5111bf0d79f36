//! The audit log: the records that are written to it, its hash chains, and what can be learned
//! from it.

mod advice;
mod entry;
mod excerpt;
mod learn;
mod query;
mod record;
mod verify;

pub use crate::store::{Page, Place};
pub use advice::Advice;
pub(crate) use entry::{
    AboutDefinition, AboutMessage, Approved, AuditEvent, CallOutcome, DefinitionEvent, Entry,
    RequestSummary, WOULD_ASK,
};
pub(crate) use excerpt::{EXCERPT_BYTES, Excerpt};
pub use learn::Learner;
pub use query::Query;
pub use record::{Record, Tally};
pub(crate) use verify::verify;
pub use verify::{Fault, Verification};
