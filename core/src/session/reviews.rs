//! Notices when a person has approved a definition that this session has seen waiting for review.

use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use crate::Error;
use crate::definition::DefinitionKind;
use crate::pins;
use crate::pipeline::{Context, MOST_NAMES};

const POLL_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Reviews {
    /// The hashes of the definitions that wait.
    waiting: HashSet<(DefinitionKind, String)>,
    /// The store's count of changes at the last look.
    changes_seen: u64,
    next_poll: Option<SystemTime>,
}

impl Reviews {
    /// `changes` is the store's count from before the definition was checked.
    pub fn watch(&mut self, kind: DefinitionKind, sha256: &str, changes: u64, now: SystemTime) {
        if self.waiting.is_empty() {
            self.changes_seen = changes;
        }
        if self.waiting.len() < MOST_NAMES {
            self.waiting.insert((kind, sha256.into()));
        }
        self.next_poll.get_or_insert(now + POLL_EVERY);
    }

    pub fn next_poll(&self) -> Option<SystemTime> {
        self.next_poll
    }

    /// The kinds of which a definition has been approved since the last look.
    pub fn poll(&mut self, context: &Context, now: SystemTime) -> HashSet<DefinitionKind> {
        if self.next_poll.is_none_or(|due| due > now) {
            return HashSet::default();
        }
        let kinds = self.take_approved(context).unwrap_or_default();
        self.next_poll = (!self.waiting.is_empty()).then(|| now + POLL_EVERY);
        kinds
    }

    fn take_approved(&mut self, context: &Context) -> Result<HashSet<DefinitionKind>, Error> {
        let changes = context.shared().store.changes()?;
        let mut kinds = HashSet::default();
        if changes == self.changes_seen {
            return Ok(kinds);
        }
        let mut by_kind: HashMap<_, HashSet<_>> = HashMap::default();
        for (kind, sha256) in &self.waiting {
            by_kind.entry(*kind).or_default().insert(&**sha256);
        }
        for (kind, hashes) in by_kind {
            if pins::approved_among(context.shared(), context.pin_name(), kind, &hashes)? {
                kinds.insert(kind);
            }
        }
        self.waiting.retain(|(kind, _)| !kinds.contains(kind));
        self.changes_seen = changes;
        Ok(kinds)
    }
}
