//! Takes over a service and its history from another gateway.

use std::time::SystemTime;

use super::record::MOST_SNAPSHOTS;
use super::{Listing, Problem, Service, Source, Status};
use crate::Guard;
use crate::config::{NewService, Polling};
use crate::store::millis;

/// The names that were ever imported. A service that was deleted since stays deleted.
const IMPORTED: &str = "imported";

pub struct PastSnapshot {
    /// As [`Listing::parse`] takes it.
    pub json: String,
    pub status: Status,
    pub taken: SystemTime,
}

#[derive(Debug)]
pub enum Imported {
    Now(Box<Service>),
    Earlier,
    /// A service of this name is stored already, and was left as it is.
    NameTaken,
}

impl Guard {
    /// `history` is oldest first. Its last approved snapshot is trusted and pinned. An empty one is
    /// left out, since that is how MCP Guardian stores a listing that failed.
    pub fn import_service(
        &self,
        new: &NewService,
        created: SystemTime,
        history: &[PastSnapshot],
        now: SystemTime,
    ) -> Result<Imported, Problem> {
        let (shared, name) = (&*self.0, &*new.name);
        new.validate(&Polling { min_check_frequency: 0, ..Polling::default() })
            .map_err(Problem::Invalid)?;
        if shared.store.transact(|rows| rows.get(IMPORTED, name))?.is_some() {
            return Ok(Imported::Earlier);
        }
        if self.service(name).is_ok() {
            return Ok(Imported::NameTaken);
        }
        let (mut kept, mut approved) = (Vec::new(), None);
        for past in history.iter().rev() {
            let is_trust = approved.is_none() && past.status != Status::Unapproved;
            if kept.len() < MOST_SNAPSHOTS || is_trust {
                let listing = Listing::parse(&past.json)?;
                if !listing.is_empty() {
                    kept.push((past, listing.contents(shared, name)));
                    approved = approved.or(is_trust.then_some(listing));
                }
            }
        }
        approved.map(|listing| self.pin_first_sight(name, &listing, now)).transpose()?;
        let service = Service { created_at: millis(created), ..Service::at_url(new, now) };
        let stored = shared.insert(&service, |record, rows| {
            for (past, contents) in kept.iter().rev() {
                if past.status != Status::Unapproved {
                    record.settle(|_| true);
                }
                record.add(rows, contents, past.status, Source::Import, millis(past.taken))?;
            }
            if record.snapshots().any(|snapshot| snapshot.is_waiting) {
                shared.disable(&mut record.service, millis(now));
            }
            rows.put(IMPORTED, name, "")
        })?;
        let Some(service) = stored else { return Ok(Imported::NameTaken) };
        shared.audit_service(name, "service_imported", now, |record| {
            let record = record.text("outcome", service.state());
            service.approved.iter().fold(record, |record, approved| approved.write(record))
        })?;
        Ok(Imported::Now(service.into()))
    }
}
