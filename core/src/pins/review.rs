//! The definitions that await a person, and their approval.

use std::time::SystemTime;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::difference::{self, Difference};
use super::trust::MARK_LASTS;
use crate::audit::{AboutDefinition, AuditEvent, Entry};
use crate::definition::DefinitionKind;
use crate::json::Json;
use crate::shared::Shared;
use crate::store::{Expiring, Pin, Pins, Row, millis};
use crate::{Error, Finding, Kind};

/// How many milliseconds a change that is no longer seen stays up for review, at least.
const KEPT_FOR: i64 = MARK_LASTS.as_millis() as i64;
const CHANGES: Expiring<Sighting> = Expiring::new("changes", 10_000, 64 << 20);
const REMOVALS: Expiring<Removal> = Expiring::new("removals", 256, 64 << 20);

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::New => "new",
            Self::Withheld => "withheld",
            Self::Removed => "removed",
        }
    }
}

/// The definitions of one kind of one server. Configs with pin files of their own may share a store.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct List {
    pin_file: String,
    server: String,
    kind: DefinitionKind,
}

impl List {
    pub fn new(shared: &Shared, server: &str, kind: DefinitionKind) -> Self {
        Self { pin_file: pin_file(shared), server: server.into(), kind }
    }

    fn key(&self) -> String {
        format!("{}/{}/{}", self.server, self.kind.member(), self.pin_file)
    }

    fn key_of(&self, name: &str) -> String {
        format!("{}\n{name}", self.key())
    }
}

/// A definition as a session saw it, masked.
#[derive(Serialize, Deserialize)]
pub(super) struct Sighting {
    #[serde(flatten)]
    pub list: List,
    pub name: String,
    pub status: ChangeStatus,
    pub sha256: String,
    pub definition: String,
}

/// The pinned names that the last whole listing lacked.
#[derive(Serialize, Deserialize)]
struct Removal {
    #[serde(flatten)]
    list: List,
    names: Vec<String>,
}

fn pin_file(shared: &Shared) -> String {
    let own = shared.config.pinning.pin_file.as_ref();
    own.map(|path| path.to_string_lossy().into_owned()).unwrap_or_default()
}

pub(super) fn record(
    shared: &Shared,
    sightings: Vec<Sighting>,
    now: SystemTime,
) -> Result<(), Error> {
    if sightings.is_empty() {
        return Ok(());
    }
    let (store, now) = (&shared.store, millis(shared.store.time(now)?));
    let seen: Vec<_> = sightings.into_iter().map(|seen| Row::new(seen, now + KEPT_FOR)).collect();
    let put = store.transact(|rows| {
        let key = |Sighting { list, name, .. }: &Sighting| list.key_of(name);
        seen.iter().map(|row| CHANGES.put(rows, &key(&row.value), row)).sum()
    })?;
    CHANGES.sweep(store, put, now)
}

pub(super) fn record_removed(
    shared: &Shared,
    list: List,
    names: Vec<String>,
    now: SystemTime,
) -> Result<(), Error> {
    let (store, key) = (&shared.store, list.key());
    if names.is_empty() && !REMOVALS.had_lately(store, &key)? {
        return Ok(());
    }
    let now = millis(store.time(now)?);
    let row = Row::new(Removal { list, names }, now + KEPT_FOR);
    let Removal { list, names } = &row.value;
    let put = store.transact(|rows| {
        if names.is_empty() {
            return REMOVALS.remove(rows, &key).map(|()| 0.0);
        }
        names.iter().try_for_each(|name| CHANGES.remove(rows, &list.key_of(name)))?;
        REMOVALS.put(rows, &key, &row)
    })?;
    REMOVALS.sweep(store, put, now)
}

/// What awaits review, for one server or for all.
pub(crate) fn changes(shared: &Shared, server: Option<&str>) -> Result<Vec<Change>, Error> {
    let (store, pin_file) = (&shared.store, pin_file(shared));
    let pins = store.pins(server)?;
    let seen = CHANGES.all(store, i64::MIN)?.into_iter().map(|(_, row)| row.value);
    let removed = REMOVALS.all(store, i64::MIN)?.into_iter().flat_map(|(_, row)| {
        let Removal { list, names } = row.value;
        names.into_iter().map(move |name| {
            let (status, sha256, definition) = (ChangeStatus::Removed, "".into(), "".into());
            Sighting { list: list.clone(), name, status, sha256, definition }
        })
    });
    let is_wanted = |Sighting { list, .. }: &Sighting| {
        list.pin_file == pin_file && server.is_none_or(|server| server == list.server)
    };
    let mut all: Vec<_> = seen.chain(removed).filter(is_wanted).collect();
    fn place(Sighting { list, name, .. }: &Sighting) -> (&str, DefinitionKind, &str) {
        (&list.server, list.kind, name)
    }
    // A removal ends a sighting, so where there are both the sighting is the later.
    all.sort_by(|one, other| place(one).cmp(&place(other)));
    all.dedup_by(|one, other| place(one) == place(other));
    Ok(all.into_iter().filter_map(|seen| change(shared, seen, &pins)).collect())
}

fn change(shared: &Shared, sighting: Sighting, pins: &Pins) -> Option<Change> {
    let Sighting { list: List { server, kind, .. }, name, status, sha256, definition } = sighting;
    let approved = pins.of(&server, kind, &name);
    let is_resolved = match status {
        ChangeStatus::Removed => approved.is_empty(),
        _ => approved.iter().any(|pin| pin.sha256 == sha256),
    };
    if is_resolved {
        return None;
    }
    let (old, (differences, findings)) =
        (approved.last().and_then(Pin::definition), Default::default());
    let change = Change { server, kind, name, status, differences, findings, sha256, definition };
    Some(change.against(old, shared))
}

/// Trusts exactly these definitions, whatever their servers have sent since. Running guards follow.
pub(crate) fn approve(shared: &Shared, changes: &[Change], now: SystemTime) -> Result<(), Error> {
    let store = &shared.store;
    for Change { server, kind, name, status, sha256, .. } in changes {
        let definition = AboutDefinition { kind: *kind, name, sha256 };
        let entry = Entry::new(
            server,
            AuditEvent::DefinitionApproved { definition, status: status.as_str() },
        );
        store.audit.write(now, |record| entry.write(record))?;
    }
    let servers: HashSet<_> = changes.iter().map(|change| &*change.server).collect();
    store.update_pins(&Vec::from_iter(servers), |pins| {
        for Change { server, kind, name, status, sha256, definition, .. } in changes {
            if *status == ChangeStatus::Removed {
                pins.remove(server, *kind, name);
            } else if let Some(pin) = Pin::new(sha256, definition) {
                pins.add(server, *kind, name, pin);
            }
        }
    })?;
    let approved = changes.iter().map(|Change { server, kind, name, sha256, .. }| {
        (List::new(shared, server, *kind).key_of(name), sha256.clone())
    });
    let approved: HashSet<_> = approved.collect();
    let seen = CHANGES.all(store, i64::MIN)?.into_iter().map(|(key, row)| (key, row.value.sha256));
    let resolved: Vec<_> = seen.filter(|seen| approved.contains(seen)).collect();
    store.transact(|rows| {
        rows.count_change();
        resolved.iter().try_for_each(|(key, _)| CHANGES.remove(rows, key))
    })
}

/// Whether any session has seen a definition of this name that is not approved.
pub(crate) fn awaits_review(
    shared: &Shared,
    server: &str,
    kind: DefinitionKind,
    stored_name: &str,
) -> Result<bool, Error> {
    CHANGES.had_lately(&shared.store, &List::new(shared, server, kind).key_of(stored_name))
}
