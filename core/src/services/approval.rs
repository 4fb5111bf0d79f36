//! What a person is shown of a snapshot, and their approval of exactly that.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::contents::Contents;
use super::{Problem, Record, Service, Snapshot};
use crate::store::millis;
use crate::{Change, DefinitionKind, Guard};

impl Guard {
    /// How snapshot `id` differs from snapshot `base`, or from nothing.
    pub fn snapshot_changes(
        &self,
        name: &str,
        base: Option<u64>,
        id: u64,
    ) -> Result<Vec<Change>, Problem> {
        let (before, after) = self.0.with_record(name, |record, rows| {
            let mut read = |id| Ok::<_, Problem>(record.contents(rows, record.snapshot(id)?)?);
            Ok((base.map_or(Ok(Contents::default()), &mut read)?, read(id)?))
        })?;
        Ok(after.changes_since(&before, &self.0, name))
    }

    /// Trusts exactly this snapshot, and pins what it changes against the approved one. The service
    /// is enabled, unless its server has changed again since. Without `id`, the snapshots that wait
    /// must all be the same.
    pub fn approve_snapshot(
        &self,
        name: &str,
        id: Option<u64>,
        now: SystemTime,
    ) -> Result<(Service, Snapshot), Problem> {
        let (snapshot, base) = self.0.with_record(name, |record, _| {
            let snapshot = id.map_or_else(|| record.only_waiting(), |id| record.snapshot(id))?;
            Ok((snapshot.clone(), record.service.approved.as_ref().map(|approved| approved.id)))
        })?;
        let mut changes = self.snapshot_changes(name, base, snapshot.id)?;
        changes.retain(|change| change.kind != DefinitionKind::Resources);
        self.0.audit_service(name, "snapshot_approved", now, |record| snapshot.write(record))?;
        // Pins come first, so that no client of the enabled service finds them behind.
        self.approve_changes(&changes, now)?;
        let service = self.0.change_record(name, |record, rows| {
            let snapshot = record.snapshot(snapshot.id)?.clone();
            record.approve(rows, &snapshot)?;
            let is_settled = record.snapshots().all(|snapshot| !snapshot.is_waiting);
            record.service.enabled |= is_settled;
            record.service.updated_at = millis(now);
            Ok(())
        })?;
        let snapshot = service.approved.clone().unwrap_or(snapshot);
        Ok((service, snapshot))
    }
}

impl Record {
    fn only_waiting(&self) -> Result<&Snapshot, Problem> {
        let waiting = self.snapshots().filter(|snapshot| snapshot.is_waiting);
        let distinct: BTreeSet<_> = waiting.map(|snapshot| &snapshot.digest).collect();
        let name = &self.service.name;
        match (&self.service.waiting, distinct.len()) {
            (Some(snapshot), 1) => Ok(snapshot),
            (None, _) => Err(Problem::Conflict(format!("no snapshot of `{name}` awaits approval"))),
            (_, count) => Err(Problem::Conflict(format!(
                "{count} different snapshots of `{name}` await approval; name the one that you saw"
            ))),
        }
    }
}
