//! Drift in live traffic. A client sees one page of one list, as the server words it for that
//! client, so only a definition that nobody approved is drift, and never one that is missing.

use std::sync::Arc;
use std::time::SystemTime;

use super::contents::{Definition, MOST_BYTES};
use super::{Problem, Record, Source, Status};
use crate::guard::{Approved, Shared};
use crate::json::Value;
use crate::mask::Masker;
use crate::sha256;
use crate::store::{Rows, millis};
use crate::{DefinitionKind, Error};

impl Record {
    fn approved_hashes(&self, rows: &mut dyn Rows) -> Result<Approved, Error> {
        Ok(self.trust(rows)?.map(|(whole, also)| {
            let hashes = whole.definitions.into_iter().map(|definition| definition.sha256);
            Arc::new(hashes.chain(also.iter().cloned()).collect())
        }))
    }
}

impl Shared {
    /// Whether a page on its way to a client shows that the service has drifted. If so, a snapshot
    /// of that awaits a person, and the service is disabled.
    pub(crate) fn notice_drift(
        &self,
        name: &str,
        masker: &Masker,
        kind: DefinitionKind,
        page: &[Value],
        now: SystemTime,
    ) -> Result<bool, Error> {
        if !self.config.drift.include_live_traffic || !self.counts_as_drift(kind) {
            return Ok(false);
        }
        let outcome = self.approved(name).and_then(|approved| {
            let Some(approved) = approved else { return Ok(false) };
            let unknown = page.iter().filter(|one| !approved.contains(&sha256(one.canonical())));
            let mut bytes = 0;
            let fitting = unknown.take_while(|one| {
                let has_room = bytes < MOST_BYTES;
                bytes += one.raw().len().max(128);
                has_room
            });
            let seen: Vec<_> = fitting.map(|one| Definition::new(masker, kind, *one)).collect();
            Ok(!seen.is_empty() && self.record_drift(name, &seen, now)?)
        });
        match outcome {
            Err(Problem::Failed(error)) => Err(error),
            // A server that is no service is left to the pins.
            outcome => Ok(outcome.unwrap_or(false)),
        }
    }

    fn approved(&self, name: &str) -> Result<Approved, Problem> {
        let revision = self.store.changes()?;
        if let Some((_, known)) = self.trusted.lock().get(name).filter(|(at, _)| *at == revision) {
            return Ok(known.clone());
        }
        let approved =
            match self.with_record(name, |record, rows| Ok(record.approved_hashes(rows)?)) {
                Err(Problem::Unknown(_)) => None,
                approved => approved?,
            };
        self.trusted.lock().insert(name.into(), (revision, approved.clone()));
        Ok(approved)
    }

    fn record_drift(
        &self,
        name: &str,
        seen: &[Definition],
        now: SystemTime,
    ) -> Result<bool, Problem> {
        let (has_drifted, changed) = self.with_record(name, |record, rows| {
            // A person may have approved it a moment ago.
            let approved = record.approved_hashes(rows)?;
            let is_approved =
                |one: &Definition| approved.iter().all(|all| all.contains(&one.sha256));
            let service = &record.service;
            let base = service.waiting.as_ref().or(service.approved.as_ref());
            let Some(base) = base.filter(|_| !seen.iter().all(is_approved)) else {
                return Ok((false, None));
            };
            let contents = record.contents(rows, base)?;
            let known = contents.hashes();
            let is_full = contents.definitions.iter().map(|one| one.json.len()).sum::<usize>()
                > 2 * MOST_BYTES;
            if base.is_waiting && (is_full || seen.iter().all(|one| known.contains(&*one.sha256))) {
                return Ok((true, None));
            }
            let at = millis(now);
            record.add(rows, &contents.overlaid(seen), Status::Unapproved, Source::Traffic, at)?;
            self.disable(&mut record.service, at);
            rows.count_change();
            Ok((true, Some(record.save(rows)?)))
        })?;
        if let Some(service) = changed {
            self.audit_snapshot(&service, now)?;
        }
        Ok(has_drifted)
    }
}
