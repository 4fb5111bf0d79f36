//! Tells the client to list again when a person has approved a definition that was waiting.

use std::time::Duration;

use foldhash::HashSet;

use super::report::Turn;
use super::{Session, Side};
use crate::{DefinitionKind, Error, wire};

/// How often a session with definitions in review looks whether a person has approved any.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Session {
    /// The kinds of which a definition that awaited review has been approved since the last look.
    fn take_approved(&mut self) -> Result<HashSet<DefinitionKind>, Error> {
        let (store, server) = (&self.context.shared.store, &*self.context.server);
        let changes = store.changes()?;
        if changes == self.catalog.changes_seen {
            return Ok(HashSet::default());
        }
        let (pins, waiting) = (store.pins(Some(server))?, &mut self.catalog.in_review);
        let mut kinds: HashSet<_> = waiting.iter().map(|(kind, _)| *kind).collect();
        kinds.retain(|&kind| {
            let mut pinned = pins.all(server, kind).flat_map(|(_, pins)| pins);
            pinned.any(|pin| waiting.contains(&(kind, pin.sha256.clone())))
        });
        waiting.retain(|(kind, _)| !kinds.contains(kind));
        self.catalog.changes_seen = changes;
        Ok(kinds)
    }

    pub(super) fn look_for_reviews(&mut self, turn: &mut Turn) {
        if self.catalog.next_look.is_none_or(|due| due > turn.now) {
            return;
        }
        let kinds = self.take_approved().unwrap_or_default();
        self.catalog.next_look =
            (!self.catalog.in_review.is_empty()).then(|| turn.now + LOOK_EVERY);
        if !kinds.is_empty() {
            self.catalog.go_stale();
        }
        let is_due = |wanted: &[DefinitionKind]| wanted.iter().any(|kind| kinds.contains(kind));
        let lists = [
            ("tools", is_due(&[DefinitionKind::Tools])),
            ("prompts", is_due(&[DefinitionKind::Prompts])),
            ("resources", is_due(&[DefinitionKind::Resources, DefinitionKind::ResourceTemplates])),
        ];
        for (list, _) in lists.into_iter().filter(|(_, is_due)| *is_due) {
            if self.has_shaken_hands {
                turn.send(Side::Client, wire::list_changed(list, None));
            }
            for listening in self.ledger.all_open().filter(|open| open.subscribed.contains(&list)) {
                turn.send(Side::Client, wire::list_changed(list, listening.raw_id()));
            }
        }
    }
}
