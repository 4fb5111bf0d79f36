//! Takes over a service and its history from another gateway.

use std::time::SystemTime;

use callward::Guard;
use callward::config::{NewService, Polling};
use callward::hosting::{self, millis};

use super::checks::pin_first_sight;
use super::contents::Listing;
use super::manage::get;
use super::record::MOST_SNAPSHOTS;
use super::service::{Problem, Service, Source, Status};
use super::storage::insert;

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

/// `history` is oldest first. Its last approved snapshot is trusted and pinned. An empty one is
/// left out, since that is how MCP Guardian stores a listing that failed.
pub fn import(
    guard: &Guard,
    new: &NewService,
    created: SystemTime,
    history: &[PastSnapshot],
    now: SystemTime,
) -> Result<Imported, Problem> {
    let name = &*new.name;
    hosting::check_entry(new, &Polling { min_check_frequency: 0, ..Polling::default() })
        .map_err(Problem::Invalid)?;
    if hosting::transact(guard, |rows| rows.get(IMPORTED, name))?.is_some() {
        return Ok(Imported::Earlier);
    }
    if get(guard, name).is_ok() {
        return Ok(Imported::NameTaken);
    }
    let (mut kept, mut approved) = (Vec::new(), None);
    for past in history.iter().rev() {
        let is_last_approved = approved.is_none() && past.status != Status::Unapproved;
        if kept.len() < MOST_SNAPSHOTS || is_last_approved {
            let listing = Listing::parse(&past.json)?;
            if !listing.is_empty() {
                kept.push((past, listing.contents(guard, name)));
                approved = approved.or(is_last_approved.then_some(listing));
            }
        }
    }
    if let Some(listing) = approved {
        pin_first_sight(guard, name, &listing, now)?;
    }
    let service = Service { created_at: millis(created), ..Service::at_url(new, now) };
    let stored = insert(guard, &service, |record, rows| {
        for (past, contents) in kept.iter().rev() {
            if past.status != Status::Unapproved {
                record.stop_waiting(|_| true);
            }
            record.add(rows, contents, past.status, Source::Import, millis(past.taken))?;
        }
        if record.snapshots().any(|snapshot| snapshot.is_waiting) {
            record.service.disable(guard.config(), millis(now));
        }
        rows.put(IMPORTED, name, "")
    })?;
    let Some(service) = stored else { return Ok(Imported::NameTaken) };
    hosting::audit(guard, "service_imported", name, now, |record| {
        let record = record.text("outcome", service.state());
        match &service.approved {
            Some(approved) => approved.write(record),
            None => record,
        }
    })?;
    Ok(Imported::Now(service.into()))
}
