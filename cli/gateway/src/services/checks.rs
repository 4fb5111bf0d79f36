//! Checks: which are due, and what a whole listing means for its service.

use std::collections::BTreeSet;
use std::time::SystemTime;

use callward::hosting::{self, FirstSight, definition_name, millis, printable, shortened};
use callward::{DefinitionKind, Error, Guard, Level};

use super::contents::{Contents, Listing};
use super::record;
use super::service::{Check, Problem, Service, Source, Status};
use super::storage::change_record;

/// Up to `most` services that are to be listed now. No other process is given them meanwhile.
pub fn claim_due_checks(
    guard: &Guard,
    most: usize,
    now: SystemTime,
) -> Result<Vec<Service>, Error> {
    let now = millis(hosting::store_time(guard, now)?);
    hosting::transact(guard, |rows| {
        let mut due = record::services(rows)?;
        due.retain(|service| service.is_offered(guard.config()) && is_due(guard, service, now));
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
    guard: &Guard,
    service: &Service,
    listing: &Listing,
    now: SystemTime,
) -> Result<Service, Problem> {
    let (name, at) = (&*service.name, millis(now));
    let contents = listing.contents(guard, name);
    let is_pinned = service.latest.is_none() && pin_first_sight(guard, name, listing, now)?;
    // A snapshot from before checks asked in every era is compared with the same part of the
    // listing, once. The rest is a first sight.
    let first_era = listing.first_era().filter(|_| !service.has_every_era);
    let first_era = first_era.map(|listing| listing.contents(guard, name));
    let service = change_record(guard, name, |record, rows| {
        check_unchanged(&record.service, service)?;
        let first_era = first_era.iter().filter(|_| !record.service.has_every_era);
        let mut compared = std::iter::once(&contents).chain(first_era);
        let status = match record.approved_contents(rows)? {
            Some(_)
                if record.snapshots().any(|one| one.is_waiting && one.source == Source::NewUrl) =>
            {
                Status::Unapproved
            }
            Some((whole, also)) if compared.any(|found| is_same(guard, found, &whole, also)) => {
                // What an earlier check found is no longer on offer.
                record.stop_waiting(|snapshot| {
                    matches!(snapshot.source, Source::Check | Source::Import)
                });
                Status::SystemApproved
            }
            None if is_pinned && record.service.latest.is_none() => Status::UserApproved,
            _ => Status::Unapproved,
        };
        record.add(rows, &contents, status, Source::Check, at)?;
        record.service.last_check = Some(Check { at, failure: None });
        record.service.has_every_era = true;
        if status == Status::Unapproved {
            record.service.disable(guard.config(), at);
        }
        Ok(())
    })?;
    let is_as_approved =
        service.latest.as_ref().is_some_and(|it| it.status == Status::SystemApproved);
    if first_era.is_some() && is_as_approved {
        pin_first_sight(guard, name, listing, now)?;
    }
    audit_snapshot(guard, &service, now)?;
    Ok(service)
}

/// Records that `service` could not be listed. That is no snapshot, and disables nothing.
pub fn record_failure(
    guard: &Guard,
    service: &Service,
    why: &str,
    now: SystemTime,
) -> Result<Service, Problem> {
    let why = printable(&shortened(&guard.redact(why), 512)).into_owned();
    let service = change_record(guard, &service.name, |record, _| {
        check_unchanged(&record.service, service)?;
        record.service.last_check = Some(Check { at: millis(now), failure: Some(why.clone()) });
        Ok(())
    })?;
    hosting::audit(guard, "check_failed", &service.name, now, |record| {
        record.text("outcome", "error").text("reason", &why)
    })?;
    Ok(service)
}

/// Pins a listing as a client's first sight of it would, so that what is poisoned stays
/// withheld. Returns whether it agrees with the pins that the name had before.
pub(super) fn pin_first_sight(
    guard: &Guard,
    server: &str,
    listing: &Listing,
    now: SystemTime,
) -> Result<bool, Error> {
    let parsed: Vec<_> = listing.parsed().collect();
    let mut agrees = true;
    // A name has several definitions if the server words it by the client's capabilities.
    let mut variants = Listing::default();
    for of_kind in parsed.chunk_by(|a, b| a.0 == b.0) {
        let kind = of_kind[0].0;
        if kind == DefinitionKind::Resources {
            continue;
        }
        let definitions: Vec<_> = of_kind.iter().map(|(_, json)| json.root()).collect();
        let by_name: Vec<_> = definitions
            .chunk_by(|a, b| definition_name(kind, *a) == definition_name(kind, *b))
            .collect();
        let outcomes = hosting::pin_first_sight(guard, server, kind, &by_name, now)?;
        for (outcome, of_name) in outcomes.into_iter().zip(by_name) {
            agrees &= outcome != FirstSight::Differs;
            if outcome == FirstSight::NewlyPinned && of_name.len() > 1 {
                for definition in of_name {
                    // They fit, since they are a part of `listing`.
                    let _ = variants.add(kind, *definition);
                }
            }
        }
    }
    let mut variants =
        variants.contents(guard, server).changes_since(&Contents::default(), guard, server);
    variants.retain(|one| one.findings.iter().all(|finding| finding.level != Level::Block));
    if !variants.is_empty() {
        guard.approve_changes(&variants, now)?;
    }
    Ok(agrees)
}

/// A listing says nothing about a service that was replaced or moved while it was taken.
fn check_unchanged(stored: &Service, listed: &Service) -> Result<(), Problem> {
    if stored.id == listed.id && stored.upstream_url == listed.upstream_url {
        return Ok(());
    }
    Err(Problem::Conflict(format!("`{}` was changed during its check", stored.name)))
}

fn is_due(guard: &Guard, service: &Service, now: i64) -> bool {
    // Without an account that the config gives for it, a check would only be turned away.
    let entry =
        guard.config().servers.get(&service.name).filter(|_| service.upstream_url.is_none());
    if entry.is_some_and(|it| it.has_own_accounts() && it.check_frequency_minutes.is_none()) {
        return false;
    }
    if service.wants_check() {
        return true;
    }
    let checked = service.last_check.as_ref().map(|check| check.at);
    let Some(last) = service.claimed_at.or(checked) else {
        return service.latest.is_none()
            || (service.enabled && service.check_frequency_minutes > 0);
    };
    let seconds = match service.latest {
        // The first snapshot has failed so far.
        None => i64::from(guard.config().polling.interval_seconds),
        Some(_) => i64::from(service.check_frequency_minutes) * 60,
    };
    service.enabled && seconds > 0 && now - last >= seconds * 1000
}

pub(super) fn counts_as_drift(guard: &Guard, kind: DefinitionKind) -> bool {
    match kind {
        DefinitionKind::Instructions => false,
        DefinitionKind::Resources => guard.config().drift.include_resources,
        _ => true,
    }
}

fn is_same(guard: &Guard, found: &Contents, approved: &Contents, also: &BTreeSet<String>) -> bool {
    let (hashes, places) = (approved.hashes(), found.places());
    let has_equal = approved.has_equal();
    let mut listed = found.definitions.iter().filter(|one| counts_as_drift(guard, one.kind));
    let mut expected = approved.definitions.iter().filter(|one| counts_as_drift(guard, one.kind));
    listed.all(|one| hashes.contains(&*one.sha256) || also.contains(&one.sha256) || has_equal(one))
        && expected.all(|one| places.contains(&one.place()))
}

pub(super) fn audit_snapshot(
    guard: &Guard,
    service: &Service,
    now: SystemTime,
) -> Result<(), Error> {
    let Some(latest) = &service.latest else { return Ok(()) };
    let (event, reason) = match (latest.status, latest.source) {
        (Status::UserApproved, _) => ("snapshot_taken", "this first snapshot is trusted as it is"),
        (Status::SystemApproved, _) => {
            ("snapshot_taken", "the server still offers what was approved")
        }
        (_, Source::Traffic) => {
            ("drift_detected", "the server sent a client a definition that nobody has approved")
        }
        _ => (
            "drift_detected",
            "a check found that the server's definitions differ from the approved ones",
        ),
    };
    hosting::audit(guard, event, &service.name, now, |record| {
        latest.write(record).text("outcome", service.state()).text("reason", reason)
    })?;
    Ok(())
}
