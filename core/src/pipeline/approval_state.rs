//! What is remembered of a person's answers: for one call, and for a whole connection.

use foldhash::HashSet;
use parking_lot::Mutex;

use super::reason::{Cause, Reasons};
use crate::approval::Decision;
use crate::approval::rounds::Round;
use crate::audit::Approved;
use crate::config::Target;

const MOST_GRANTS: usize = 10_000;

/// A call that waits for a person.
pub(crate) struct PendingApproval {
    pub(super) reasons: Reasons,
    /// What a yes is bound to.
    pub digest: String,
    /// Its row in the store, once a terminal can answer it.
    pub row: Option<ApprovalRow>,
}

pub(crate) struct ApprovalRow {
    pub id: String,
    /// Milliseconds since 1970, by the store's clock.
    pub asked_at: i64,
}

impl PendingApproval {
    pub fn id(&self) -> Option<&str> {
        self.row.as_ref().map(|row| &*row.id)
    }
}

/// Where one call stands with the person.
#[derive(Default)]
pub(crate) struct ApprovalState {
    /// Once they have said yes: the digest that they approved, and how.
    given: Option<Box<(String, Approved)>>,
    /// The question that the client repeats this call from, and what the person chose.
    returned: Option<Box<(Round, Option<Decision>)>>,
    /// The server's own state, if the call goes on with an earlier one at the server's request.
    continues: Option<String>,
}

impl ApprovalState {
    pub fn approved_digest(&self) -> Option<&str> {
        self.given.as_deref().map(|(digest, _)| &**digest)
    }

    pub(super) fn approved(&self) -> Option<&Approved> {
        self.given.as_deref().map(|(_, how)| how)
    }

    pub(super) fn give(&mut self, digest: String, how: Approved) {
        self.given = Some(Box::new((digest, how)));
    }

    pub fn set_returned(&mut self, round: Round, choice: Option<Decision>) {
        self.returned = Some(Box::new((round, choice)));
    }

    pub(super) fn has_returned(&self) -> bool {
        self.returned.is_some()
    }

    pub(super) fn take_returned(&mut self) -> Option<(Round, Option<Decision>)> {
        self.returned.take().map(|returned| *returned)
    }

    pub fn set_continues(&mut self, server_state: &str) {
        self.continues = Some(server_state.into());
    }

    pub(super) fn take_continues(&mut self) -> Option<String> {
        self.continues.take()
    }
}

/// What a person has allowed until the connection ends, and in spite of what.
#[derive(Default)]
pub(crate) struct Grants(Mutex<HashSet<(Option<Target>, String, Cause)>>);

impl Grants {
    pub(super) fn covers(&self, target: Option<Target>, name: &str, cause: Cause) -> bool {
        self.0.lock().contains(&(target, name.into(), cause))
    }

    pub(super) fn add(&self, target: Option<Target>, name: &str, cause: Cause) {
        let mut grants = self.0.lock();
        if grants.len() < MOST_GRANTS {
            grants.insert((target, name.into(), cause));
        }
    }
}
