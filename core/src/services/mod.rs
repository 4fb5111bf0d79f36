//! The servers that the HTTP gateway offers, what a person has approved of each, and whether it may
//! be used. A host lists a server through [`Guard::survey`]; every decision about that is made here.
//!
//! `contents` is what a snapshot holds, `record` what is stored of a service, `checks` and `live`
//! find drift, and `approval` ends it.

mod approval;
mod checks;
mod contents;
mod import;
mod live;
mod record;
mod sign_in;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::config::{NewService, check_url};
use crate::json::Object;
use crate::store::millis;
use crate::{Error, Guard};

pub use contents::Listing;
pub use import::{Imported, PastSnapshot};
use record::Record;

/// The minutes between checks of one of the config's `servers` that names none.
const USUAL_FREQUENCY: u32 = 60;

/// Its times are milliseconds since 1970.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Service {
    pub id: u64,
    pub name: String,
    /// Absent for the server of this name in the config's `servers`. It may hold credentials, and
    /// `${NAME}` in it is plain text.
    pub upstream_url: Option<String>,
    pub enabled: bool,
    pub check_frequency_minutes: u32,
    pub created_at: i64,
    pub updated_at: i64,
    pub last_check: Option<Check>,
    pub latest: Option<Snapshot>,
    /// What it is compared with.
    pub approved: Option<Snapshot>,
    /// The newest of the snapshots that await a person.
    pub waiting: Option<Snapshot>,
    /// When some process last set out to check it.
    claimed_at: Option<i64>,
}

/// The outcome of asking a server for its lists.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub at: i64,
    /// Masked and printable.
    pub failure: Option<String>,
}

/// What a server defined at one time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: u64,
    /// The SHA-256 of `{tools, resources, resource_templates, prompts}` in the form of RFC 8785.
    pub hash: String,
    pub status: Status,
    pub source: Source,
    pub created_at: i64,
    /// Checks in a row that find the same share one snapshot.
    pub last_seen_at: i64,
    pub times_seen: u64,
    pub is_waiting: bool,
    /// Names its contents. Unlike `hash`, it can be worked out again from masked definitions.
    digest: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    UserApproved,
    /// A check found nothing but what was approved.
    SystemApproved,
    Unapproved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Check,
    /// The approved snapshot, with what a client's listing showed in its place.
    Traffic,
    /// The first listing at a new URL.
    NewUrl,
    Import,
}

/// What to change of a service.
#[derive(Default)]
pub struct Edit {
    /// A new URL, with what the server there lists.
    pub address: Option<(String, Listing)>,
    pub enabled: Option<bool>,
    pub check_frequency_minutes: Option<u32>,
}

/// Why something was not done to a service.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Invalid(String),
    /// It does not fit the state that the service is in.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

impl Guard {
    /// By name. One that has left the config's `servers` is left out, and keeps its history and
    /// trust for when it is back.
    pub fn services(&self) -> Result<Vec<Service>, Error> {
        let mut services = self.0.store.transact(record::services)?;
        services.retain(|service| self.0.offers(service));
        Ok(services)
    }

    pub fn service(&self, name: &str) -> Result<Service, Problem> {
        self.0.with_record(name, |record, _| Ok(record.service.clone()))
    }

    /// Stores the config's `services` and `servers`, apart from those whose names are stored
    /// already. Their first snapshots are then due.
    pub fn add_configured_services(&self) -> Result<(), Error> {
        let (config, now) = (self.config(), SystemTime::now());
        let usual = USUAL_FREQUENCY.max(config.polling.min_check_frequency);
        let servers = config.servers.iter().map(|(name, server)| {
            Service::new(name, server.check_frequency_minutes.unwrap_or(usual), now)
        });
        let services = config.services.iter().map(|new| Service::at_url(new, now));
        for service in services.chain(servers) {
            if self.0.insert(&service, |_, _| Ok(()))?.is_some() {
                self.0.audit_service(&service.name, "service_added", now, |record| record)?;
            }
        }
        Ok(())
    }

    /// Whether [`Guard::add_service`] would take it, which is worth knowing before it is listed.
    pub fn check_new_service(&self, new: &NewService) -> Result<(), Problem> {
        new.validate(&self.config().polling).map_err(Problem::Invalid)?;
        match self.service(&new.name) {
            Ok(_) => Err(taken(&new.name)),
            Err(Problem::Unknown(_)) => Ok(()),
            Err(problem) => Err(problem),
        }
    }

    /// Stores a service, with `listing` as its first snapshot.
    pub fn add_service(
        &self,
        new: &NewService,
        listing: &Listing,
        now: SystemTime,
    ) -> Result<Service, Problem> {
        self.check_new_service(new)?;
        let claimed_at = Some(millis(self.0.store.time(now)?));
        let service = Service { claimed_at, ..Service::at_url(new, now) };
        let service = self.0.insert(&service, |_, _| Ok(()))?.ok_or_else(|| taken(&new.name))?;
        self.0.audit_service(&new.name, "service_added", now, |record| record)?;
        self.record_listing(&service, listing, now)
    }

    /// A new URL disables the service until its snapshot is approved, whatever that holds.
    pub fn edit_service(
        &self,
        name: &str,
        edit: &Edit,
        now: SystemTime,
    ) -> Result<Service, Problem> {
        let minutes = edit.check_frequency_minutes;
        self.config().polling.check(minutes.unwrap_or(0)).map_err(Problem::Invalid)?;
        edit.address.iter().try_for_each(|(url, _)| check_url(url)).map_err(Problem::Invalid)?;
        let moved = edit.address.as_ref().map(|(url, all)| (url, all.contents(&self.0, name)));
        let service = self.0.change_record(name, |record, rows| {
            if let Some((url, contents)) = &moved {
                record.service.check_movable()?;
                record.service.upstream_url = Some((*url).clone());
                record.service.last_check = Some(Check { at: millis(now), failure: None });
                // What the old address offered can no longer be approved to any purpose.
                record.settle(|_| true);
                record.add(rows, contents, Status::Unapproved, Source::NewUrl, millis(now))?;
                record.service.enabled = false;
            } else if let Some(enabled) = edit.enabled {
                let waiting = record.service.waiting.as_ref();
                if let Some(Snapshot { id, .. }) = waiting.filter(|_| enabled) {
                    let problem = format!("snapshot {id} of `{name}` must be approved first");
                    return Err(Problem::Conflict(problem));
                }
                record.service.enabled = enabled;
            }
            let service = &mut record.service;
            service.check_frequency_minutes = minutes.unwrap_or(service.check_frequency_minutes);
            service.updated_at = millis(now);
            Ok(())
        })?;
        self.0.audit_service(name, "service_changed", now, |record| {
            let record = record.text("outcome", service.state());
            let record = record.number("checkFrequencyMinutes", service.check_frequency_minutes);
            record.maybe_text("reason", moved.is_some().then_some("it has a new URL"))
        })?;
        Ok(service)
    }

    /// Forgets a service and its history. Unless the config's `servers` still has the name, its pins
    /// go too, so that another server can take it.
    pub fn delete_service(&self, name: &str, now: SystemTime) -> Result<(), Problem> {
        self.0.with_record(name, |record, rows| {
            rows.count_change();
            Ok(record.delete(rows)?)
        })?;
        if !self.config().servers.contains_key(name) {
            self.0.store.update_pins(&[name], |pins| pins.forget(name))?;
        }
        Ok(self.0.audit_service(name, "service_deleted", now, |record| record)?)
    }

    /// Newest first.
    pub fn snapshots(&self, name: &str) -> Result<Vec<Snapshot>, Problem> {
        self.0.with_record(name, |record, _| Ok(record.snapshots().rev().cloned().collect()))
    }

    /// A snapshot, and what it holds as canonical JSON with secrets masked.
    pub fn snapshot(&self, name: &str, id: u64) -> Result<(Snapshot, String), Problem> {
        self.0.with_record(name, |record, rows| {
            let snapshot = record.snapshot(id)?;
            Ok((snapshot.clone(), record.contents(rows, snapshot)?.json()))
        })
    }

    /// Differs after anyone has changed a service, or answered a call or a review. It is cheap
    /// enough to ask for each request.
    pub fn revision(&self) -> Result<u64, Error> {
        self.0.store.changes()
    }
}

fn taken(name: &str) -> Problem {
    Problem::Invalid(format!("there is a service `{name}` already"))
}

impl Service {
    fn new(name: &str, check_frequency_minutes: u32, now: SystemTime) -> Self {
        Self {
            id: 0,
            name: name.into(),
            upstream_url: None,
            enabled: true,
            check_frequency_minutes,
            created_at: millis(now),
            updated_at: millis(now),
            last_check: None,
            latest: None,
            approved: None,
            waiting: None,
            claimed_at: None,
        }
    }

    fn at_url(new: &NewService, now: SystemTime) -> Self {
        let plain = Self::new(&new.name, new.check_frequency_minutes, now);
        Self { upstream_url: Some(new.upstream_url.clone()), enabled: new.enabled, ..plain }
    }

    /// Whether it may be given a new URL.
    pub fn check_movable(&self) -> Result<(), Problem> {
        let problem = || format!("the address of `{}` is in the config's `servers`", self.name);
        self.upstream_url.as_ref().map(drop).ok_or_else(|| Problem::Invalid(problem()))
    }

    fn state(&self) -> &'static str {
        if self.enabled { "enabled" } else { "disabled" }
    }
}

impl Snapshot {
    fn write(&self, record: Object) -> Object {
        record.number("snapshot", self.id).text("sha256", &self.hash)
    }
}
