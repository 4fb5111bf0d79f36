//! Checks: which are due, and what a whole listing means for its service.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::contents::Contents;
use super::record::{self, Record};
use super::{Check, Listing, Problem, Service, Source, Status};
use crate::config::Mode;
use crate::guard::Shared;
use crate::json::Json;
use crate::pins::{Judge, Standing, stored_name};
use crate::printable::shortened;
use crate::sha256;
use crate::store::millis;
use crate::{DefinitionKind, Error, Guard, Level, printable};

impl Guard {
    /// Up to `most` services that are to be listed now. No other process is given them meanwhile.
    pub fn claim_due_checks(&self, most: usize, now: SystemTime) -> Result<Vec<Service>, Error> {
        let now = millis(self.0.store.time(now)?);
        self.0.store.transact(|rows| {
            let mut due = record::services(rows)?;
            due.retain(|service| self.0.offers(service) && self.0.is_due(service, now));
            due.sort_by_key(|service| service.claimed_at);
            due.truncate(most);
            for service in &mut due {
                service.claimed_at = Some(now);
                record::save_service(rows, service)?;
            }
            Ok(due)
        })
    }

    /// Records what `service` listed, and disables it if that is not what was approved.
    pub fn record_listing(
        &self,
        service: &Service,
        listing: &Listing,
        now: SystemTime,
    ) -> Result<Service, Problem> {
        let (shared, name, at) = (&*self.0, &*service.name, millis(now));
        let contents = listing.contents(shared, name);
        let is_pinned = service.latest.is_none() && self.pin_first_sight(name, listing, now)?;
        let service = shared.change_record(name, |record, rows| {
            record.check_is(service)?;
            let status = match record.trust(rows)? {
                Some(_)
                    if record
                        .snapshots()
                        .any(|one| one.is_waiting && one.source == Source::NewUrl) =>
                {
                    Status::Unapproved
                }
                Some((whole, also)) if shared.is_same(&contents, &whole, also) => {
                    // What an earlier check found is no longer on offer.
                    record.settle(|snapshot| {
                        matches!(snapshot.source, Source::Check | Source::Import)
                    });
                    Status::SystemApproved
                }
                None if is_pinned && record.service.latest.is_none() => Status::UserApproved,
                _ => Status::Unapproved,
            };
            record.add(rows, &contents, status, Source::Check, at)?;
            record.service.last_check = Some(Check { at, failure: None });
            if status == Status::Unapproved {
                shared.disable(&mut record.service, at);
            }
            Ok(())
        })?;
        shared.audit_snapshot(&service, now)?;
        Ok(service)
    }

    /// Records that `service` could not be listed. That is no snapshot, and disables nothing.
    pub fn record_failure(
        &self,
        service: &Service,
        why: &str,
        now: SystemTime,
    ) -> Result<Service, Problem> {
        let why = printable(&shortened(&self.redact(why), 512)).into_owned();
        let service = self.0.change_record(&service.name, |record, _| {
            record.check_is(service)?;
            record.service.last_check = Some(Check { at: millis(now), failure: Some(why.clone()) });
            Ok(())
        })?;
        self.0.audit_service(&service.name, "check_failed", now, |record| {
            record.text("outcome", "error").text("reason", &why)
        })?;
        Ok(service)
    }

    /// Pins a listing as a client's first sight of it would, so that what is poisoned stays
    /// withheld. Returns whether it agrees with the pins that the name had before.
    pub(super) fn pin_first_sight(
        &self,
        server: &str,
        listing: &Listing,
        now: SystemTime,
    ) -> Result<bool, Error> {
        let (shared, pins) = (&*self.0, self.0.store.pins(Some(server))?);
        let (masker, parsed) = (shared.masker_for(server), listing.parsed().collect::<Vec<_>>());
        let (mut agrees, mut variants) = (true, Listing::default());
        for of_kind in parsed.chunk_by(|a, b| a.0 == b.0) {
            let kind = of_kind[0].0;
            if kind == DefinitionKind::Resources {
                continue;
            }
            let is_pinned = |(_, json): &&(_, Json)| {
                let name = kind.name_of(json.root()).unwrap_or_default();
                let pinned = pins.of(server, kind, &stored_name(&shared.detectors, name));
                pinned.iter().any(|pin| pin.sha256 == sha256(json.text()))
            };
            let by_name =
                of_kind.chunk_by(|a, b| kind.name_of(a.1.root()) == kind.name_of(b.1.root()));
            let one_of = |all| <[_]>::iter(all).find(is_pinned).unwrap_or(&all[0]).1.root();
            let page: Vec<_> = by_name.clone().map(one_of).collect();
            let judge = Judge {
                shared,
                masker,
                server,
                kind,
                now,
                withholds_new: false,
                known_hash: &|_, _| None,
            };
            for (judged, all) in judge.page(&page)?.iter().zip(by_name) {
                agrees &= !matches!(judged.standing, Standing::Changed | Standing::Tolerated);
                if judged.is_newly_pinned && all.len() > 1 {
                    all.iter().for_each(|(_, json)| _ = variants.add(kind, json.root()));
                }
            }
        }
        let mut variants =
            variants.contents(shared, server).changes_since(&Contents::default(), shared, server);
        variants.retain(|one| one.findings.iter().all(|finding| finding.level != Level::Block));
        if !variants.is_empty() {
            self.approve_changes(&variants, now)?;
        }
        Ok(agrees)
    }
}

impl Record {
    /// A listing says nothing about a service that was replaced or moved while it was taken.
    fn check_is(&self, listed: &Service) -> Result<(), Problem> {
        let Service { id, upstream_url, name, .. } = &self.service;
        match (id, upstream_url) == (&listed.id, &listed.upstream_url) {
            true => Ok(()),
            false => Err(Problem::Conflict(format!("`{name}` was changed during its check"))),
        }
    }
}

impl Shared {
    fn is_due(&self, service: &Service, now: i64) -> bool {
        let checked = service.last_check.as_ref().map(|check| check.at);
        let Some(last) = service.claimed_at.or(checked) else {
            return service.latest.is_none()
                || (service.enabled && service.check_frequency_minutes > 0);
        };
        let seconds = match service.latest {
            // The first snapshot has failed so far.
            None => i64::from(self.config.polling.interval_seconds),
            Some(_) => i64::from(service.check_frequency_minutes) * 60,
        };
        service.enabled && seconds > 0 && now - last >= seconds * 1000
    }

    pub(super) fn counts_as_drift(&self, kind: DefinitionKind) -> bool {
        match kind {
            DefinitionKind::Instructions => false,
            DefinitionKind::Resources => self.config.drift.include_resources,
            _ => true,
        }
    }

    fn is_same(&self, found: &Contents, approved: &Contents, also: &BTreeSet<String>) -> bool {
        let (hashes, places) = (approved.hashes(), found.places());
        let mut listed = found.definitions.iter().filter(|one| self.counts_as_drift(one.kind));
        let mut expected = approved.definitions.iter().filter(|one| self.counts_as_drift(one.kind));
        listed.all(|one| hashes.contains(&*one.sha256) || also.contains(&one.sha256))
            && expected.all(|one| places.contains(&one.place()))
    }

    pub(super) fn disable(&self, service: &mut Service, at: i64) {
        if service.enabled && self.config.mode != Mode::Monitor {
            (service.enabled, service.updated_at) = (false, at);
        }
    }

    pub(super) fn audit_snapshot(&self, service: &Service, now: SystemTime) -> Result<(), Error> {
        let Some(latest) = &service.latest else { return Ok(()) };
        let (event, reason) = match (latest.status, latest.source) {
            (Status::UserApproved, _) => ("snapshot_taken", "it is the first"),
            (Status::SystemApproved, _) => ("snapshot_taken", "it is as approved"),
            (_, Source::Traffic) => ("drift_detected", "a client was sent what nobody approved"),
            _ => ("drift_detected", "a check found what nobody approved"),
        };
        self.audit_service(&service.name, event, now, |record| {
            latest.write(record).text("outcome", service.state()).text("reason", reason)
        })
    }
}
