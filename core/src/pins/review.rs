//! The definitions that await a person, and their approval.

use std::time::{Duration, SystemTime};

use rusqlite::params;
use serde::Serialize;

use super::{DefinitionKind, Difference, difference};
use crate::guard::Shared;
use crate::json::{Json, Object};
use crate::store::{Pin, Pins, millis};
use crate::{Error, Finding, Guard, Kind};

/// How long a change that is no longer seen stays up for review, and what one server may have there.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_CHANGES: i64 = 10_000;
const MOST_BYTES: i64 = 64 << 20;

/// A definition that differs from the pins.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub server: String,
    pub kind: DefinitionKind,
    pub name: String,
    pub status: ChangeStatus,
    /// Against the last approved definition. Secrets are masked.
    pub differences: Vec<Difference>,
    /// The injections in the new definition.
    pub findings: Vec<Finding>,
    /// Of the new definition as the server sent it.
    pub sha256: String,
    #[serde(skip)]
    pub(crate) definition: String,
}

impl Change {
    /// Works out its differences from `old`, and its findings.
    pub(crate) fn against(mut self, old: Option<Json>, shared: &Shared) -> Self {
        if let Ok(new) = Json::parse(&*self.definition) {
            self.differences = difference::between(old.as_ref().map(Json::root), Some(new.root()));
            self.findings = shared.scan_definition(new.root(), Some(&self.server));
            self.findings.retain(|finding| finding.kind == Kind::Injection);
        }
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeStatus {
    Changed,
    New,
    /// New, with a finding of level `block`.
    Withheld,
    /// Pinned, but missing from the last whole listing. This stops nothing.
    Removed,
}

impl ChangeStatus {
    const ALL: [Self; 4] = [Self::Changed, Self::New, Self::Withheld, Self::Removed];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::New => "new",
            Self::Withheld => "withheld",
            Self::Removed => "removed",
        }
    }
}

/// A definition as a session saw it, masked.
pub(super) struct Sighting {
    pub name: String,
    pub status: ChangeStatus,
    pub sha256: String,
    pub definition: String,
}

/// Configs with pin files of their own may share a database.
fn pin_file(shared: &Shared) -> String {
    let own = shared.config.pinning.pin_file.as_ref();
    own.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default()
}

pub(super) fn record(
    shared: &Shared,
    server: &str,
    kind: DefinitionKind,
    sightings: &[Sighting],
    now: SystemTime,
) -> Result<(), Error> {
    if sightings.is_empty() {
        return Ok(());
    }
    shared.store.database.transact(|db| {
        db.execute("DELETE FROM changes WHERE seen_at < ?", [millis(now) - KEPT_FOR.as_millis() as i64])?;
        let mut insert = db.prepare("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
        let (file, kind) = (pin_file(shared), kind.member());
        for Sighting { name, status, sha256, definition } in sightings {
            let status = status.as_str();
            insert.execute(params![file, server, kind, name, status, sha256, definition, millis(now)])?;
        }
        let oldest_past_the_caps = "DELETE FROM changes WHERE rowid IN (
            SELECT rowid FROM (
                SELECT rowid, count(*) OVER newer AS count, sum(length(definition)) OVER newer AS bytes
                FROM changes WHERE server = ? WINDOW newer AS (ORDER BY rowid DESC)
            ) WHERE count > ? OR bytes > ?)";
        db.execute(oldest_past_the_caps, params![server, MOST_CHANGES, MOST_BYTES]).map(drop)
    })
}

pub(super) fn record_removed(
    shared: &Shared,
    server: &str,
    kind: DefinitionKind,
    names: &[&str],
    now: SystemTime,
) -> Result<(), Error> {
    if names.is_empty() && !shared.store.database.exists() {
        return Ok(());
    }
    shared.store.database.transact(|db| {
        let (file, kind) = (pin_file(shared), kind.member());
        let forget = "DELETE FROM changes
            WHERE pin_file = ? AND server = ? AND kind = ? AND status = 'removed'";
        db.execute(forget, params![file, server, kind])?;
        let mut insert =
            db.prepare("REPLACE INTO changes VALUES (?, ?, ?, ?, 'removed', '', '', ?)")?;
        names.iter().try_for_each(|name| {
            insert.execute(params![file, server, kind, name, millis(now)]).map(drop)
        })
    })
}

impl Guard {
    /// What awaits review, for one server or for all.
    pub fn changes(&self, server: Option<&str>) -> Result<Vec<Change>, Error> {
        let (shared, pins) = (&self.0, self.0.store.pins.read()?);
        if !shared.store.database.exists() {
            return Ok(Vec::new());
        }
        let rows: Vec<[String; 6]> = shared.store.database.transact(|db| {
            let query = "SELECT server, kind, name, status, sha256, definition FROM changes
                WHERE pin_file = ?1 AND server = coalesce(?2, server) ORDER BY server, kind, name";
            let mut query = db.prepare(query)?;
            let rows = query.query_map(params![pin_file(shared), server], |row| {
                Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?])
            })?;
            rows.collect()
        })?;
        Ok(rows.into_iter().filter_map(|row| self.change(row, &pins)).collect())
    }

    fn change(&self, row: [String; 6], pins: &Pins) -> Option<Change> {
        let [server, kind, name, status, sha256, definition] = row;
        let kind = DefinitionKind::ALL.into_iter().find(|known| known.member() == kind)?;
        let status = ChangeStatus::ALL.into_iter().find(|known| known.as_str() == status)?;
        let approved = pins.of(&server, kind, &name);
        let is_settled = match status {
            ChangeStatus::Removed => approved.is_empty(),
            _ => approved.iter().any(|pin| pin.sha256 == sha256),
        };
        if is_settled {
            return None;
        }
        let (old, (differences, findings)) =
            (approved.last().and_then(Pin::definition), Default::default());
        let change =
            Change { server, kind, name, status, differences, findings, sha256, definition };
        Some(change.against(old, &self.0))
    }

    /// Trusts exactly these definitions, whatever their servers have sent since. Running guards follow.
    pub fn approve_changes(&self, changes: &[Change], now: SystemTime) -> Result<(), Error> {
        let store = &self.0.store;
        for Change { server, kind, name, status, sha256, .. } in changes {
            store.audit.write(now, |record: Object| {
                let record = record.text("event", "definition_approved").text("server", server);
                let record = record.text("kind", kind.member()).text("name", name);
                record.text("status", status.as_str()).text("sha256", sha256)
            })?;
        }
        store.pins.update(|pins| {
            for Change { server, kind, name, status, sha256, definition, .. } in changes {
                match status {
                    ChangeStatus::Removed => pins.remove(server, *kind, name),
                    _ => Pin::new(sha256, definition)
                        .into_iter()
                        .for_each(|pin| pins.add(server, *kind, name, pin)),
                }
            }
        })?;
        store.counters()?.count_change();
        store.database.transact(|db| {
            let mut forget = db.prepare(
                "DELETE FROM changes
                WHERE pin_file = ? AND server = ? AND kind = ? AND name = ? AND sha256 = ?",
            )?;
            changes.iter().try_for_each(|Change { server, kind, name, sha256, .. }| {
                forget
                    .execute(params![pin_file(&self.0), server, kind.member(), name, sha256])
                    .map(drop)
            })
        })
    }
}
