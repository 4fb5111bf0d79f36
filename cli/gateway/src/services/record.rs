//! What is stored of one service. Its history and each snapshot's contents are rows of their own, so
//! that listing the services reads little.

use std::collections::BTreeSet;

use callward::Error;
use callward::hosting::Rows;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::service::{Problem, Service, Snapshot, Source, Status};

const SERVICES: &str = "services";
const HISTORIES: &str = "histories";
const CONTENTS: &str = "snapshots";
const LAST_IDS: &str = "last-ids";

/// How many snapshots of one service are kept.
pub(super) const MOST_SNAPSHOTS: usize = 100;
const MOST_VARIANTS: usize = 10_000;

pub(super) struct Record {
    pub service: Service,
    history: History,
}

#[derive(Default, Serialize, Deserialize)]
struct History {
    /// Oldest first.
    snapshots: Vec<Snapshot>,
    approved: Option<u64>,
    /// The last approved snapshot that is a whole listing, which says what must not go missing.
    whole: Option<u64>,
    /// The hashes of approved definitions that clients were sent, and no check has found.
    variants: BTreeSet<String>,
}

fn parse<T: DeserializeOwned>(row: &str) -> Result<T, Error> {
    serde_json::from_str(row)
        .map_err(|error| Error::State(format!("cannot read a service: {error}")))
}

fn put(rows: &mut dyn Rows, table: &str, key: &str, value: &impl Serialize) -> Result<(), Error> {
    let unwritable = |error| Error::State(format!("cannot write a service: {error}"));
    rows.put(table, key, &serde_json::to_string(value).map_err(unwritable)?)
}

fn next_id(rows: &mut dyn Rows, table: &str) -> Result<u64, Error> {
    let id = rows.get(LAST_IDS, table)?.map_or(Ok(0), |last| parse::<u64>(&last))? + 1;
    put(rows, LAST_IDS, table, &id).map(|()| id)
}

pub(super) fn services(rows: &mut dyn Rows) -> Result<Vec<Service>, Error> {
    rows.all(SERVICES)?.iter().map(|(_, row)| parse(row)).collect()
}

pub(super) fn save_service(rows: &mut dyn Rows, service: &Service) -> Result<(), Error> {
    put(rows, SERVICES, &service.name, service)
}

impl Record {
    /// The record of a new service, which gets the next id.
    pub fn create(rows: &mut dyn Rows, service: &Service) -> Result<Self, Error> {
        let service = Service { id: next_id(rows, SERVICES)?, ..service.clone() };
        Ok(Self { service, history: History::default() })
    }

    pub fn load(rows: &mut dyn Rows, name: &str) -> Result<Option<Self>, Error> {
        let Some(service) = rows.get(SERVICES, name)? else { return Ok(None) };
        let history = rows.get(HISTORIES, name)?.map(|row| parse(&row)).transpose()?;
        Ok(Some(Self { service: parse(&service)?, history: history.unwrap_or_default() }))
    }

    pub fn save(&mut self, rows: &mut dyn Rows) -> Result<Service, Error> {
        self.prune(rows)?;
        self.service.latest = self.snapshots().next_back().cloned();
        self.service.approved = self.find(self.history.approved).cloned();
        self.service.waiting = self.snapshots().rfind(|snapshot| snapshot.is_waiting).cloned();
        put(rows, HISTORIES, &self.service.name, &self.history)?;
        save_service(rows, &self.service).map(|()| self.service.clone())
    }

    pub fn delete(&self, rows: &mut dyn Rows) -> Result<(), Error> {
        self.snapshots().try_for_each(|snapshot| rows.remove(CONTENTS, &self.key(snapshot)))?;
        rows.remove(HISTORIES, &self.service.name)?;
        rows.remove(SERVICES, &self.service.name)
    }

    /// Drops snapshots past the limit. Those that only confirmed an earlier one go first.
    fn prune(&mut self, rows: &mut dyn Rows) -> Result<(), Error> {
        while self.history.snapshots.len() > MOST_SNAPSHOTS {
            let History { snapshots, approved, whole, .. } = &mut self.history;
            let older = snapshots[..snapshots.len() - 1].iter().enumerate();
            let spare = older.filter(|(_, one)| ![*approved, *whole].contains(&Some(one.id)));
            let worth = |one: &Snapshot| (one.status != Status::SystemApproved, one.is_waiting);
            let Some((index, _)) = spare.min_by_key(|(_, one)| worth(one)) else { break };
            let gone = snapshots.remove(index);
            if self.snapshots().all(|kept| kept.digest != gone.digest) {
                rows.remove(CONTENTS, &self.key(&gone))?;
            }
        }
        Ok(())
    }

    fn key(&self, snapshot: &Snapshot) -> String {
        format!("{}/{}", self.service.id, snapshot.digest)
    }

    /// Oldest first.
    pub fn snapshots(&self) -> std::slice::Iter<'_, Snapshot> {
        self.history.snapshots.iter()
    }

    fn find(&self, id: Option<u64>) -> Option<&Snapshot> {
        self.snapshots().find(|snapshot| Some(snapshot.id) == id)
    }

    pub fn snapshot(&self, id: u64) -> Result<&Snapshot, Problem> {
        let unknown = || Problem::Unknown(format!("`{}` has no snapshot {id}", self.service.name));
        self.find(Some(id)).ok_or_else(unknown)
    }

    pub fn contents(&self, rows: &mut dyn Rows, snapshot: &Snapshot) -> Result<Contents, Error> {
        let lost = || Error::State(format!("the contents of snapshot {} are lost", snapshot.id));
        parse(&rows.get(CONTENTS, &self.key(snapshot))?.ok_or_else(lost)?)
    }

    /// The last approved whole listing, and the hashes of what is approved besides.
    pub fn approved_contents(
        &self,
        rows: &mut dyn Rows,
    ) -> Result<Option<(Contents, &BTreeSet<String>)>, Error> {
        let whole = self.find(self.history.whole).map(|whole| self.contents(rows, whole));
        Ok(whole.transpose()?.map(|whole| (whole, &self.history.variants)))
    }

    /// Appends a snapshot, or counts it if it repeats the last. An approved one becomes what the
    /// service is compared with.
    pub fn add(
        &mut self,
        rows: &mut dyn Rows,
        contents: &Contents,
        status: Status,
        source: Source,
        at: i64,
    ) -> Result<(), Error> {
        let (digest, is_waiting) = (contents.digest(), status == Status::Unapproved);
        let repeats = |last: &&mut Snapshot| {
            (&last.digest, last.status, last.is_waiting) == (&digest, status, is_waiting)
        };
        let id = match self.history.snapshots.last_mut().filter(repeats) {
            Some(last) => {
                (last.last_seen_at, last.times_seen) = (at, last.times_seen + 1);
                if (last.source, source) == (Source::Traffic, Source::Check) {
                    (last.source, last.hash) = (source, contents.hash.clone());
                }
                last.id
            }
            None => {
                let (id, hash) = (next_id(rows, CONTENTS)?, contents.hash.clone());
                let (created_at, last_seen_at, times_seen) = (at, at, 1);
                let snapshot = Snapshot {
                    id,
                    hash,
                    status,
                    source,
                    created_at,
                    last_seen_at,
                    times_seen,
                    is_waiting,
                    digest,
                };
                if self.snapshots().all(|other| other.digest != snapshot.digest) {
                    put(rows, CONTENTS, &self.key(&snapshot), contents)?;
                }
                self.history.snapshots.push(snapshot);
                id
            }
        };
        if !is_waiting {
            self.trust_whole(id, contents);
        }
        Ok(())
    }

    fn trust_whole(&mut self, id: u64, contents: &Contents) {
        (self.history.approved, self.history.whole) = (Some(id), Some(id));
        for definition in &contents.definitions {
            self.history.variants.remove(&definition.sha256);
        }
    }

    /// Marks a snapshot as approved by a person.
    pub fn approve(&mut self, rows: &mut dyn Rows, snapshot: &Snapshot) -> Result<(), Error> {
        let contents = self.contents(rows, snapshot)?;
        if snapshot.source == Source::Traffic {
            // The next check may well not be shown what this client was.
            let whole = self.approved_contents(rows)?.map(|(whole, _)| whole).unwrap_or_default();
            let (known, variants) = (whole.hashes(), &mut self.history.variants);
            if variants.len() > MOST_VARIANTS {
                variants.clear();
            }
            let hashes = contents.hashes().into_iter().filter(|hash| !known.contains(hash));
            variants.extend(hashes.map(str::to_owned));
            self.history.approved = Some(snapshot.id);
        } else {
            self.trust_whole(snapshot.id, &contents);
        }
        let is_same = |other: &Snapshot| other.digest == snapshot.digest;
        let last_seen = self.snapshots().rfind(|other| is_same(other)).map(|last| last.id);
        for other in &mut self.history.snapshots {
            if other.id == snapshot.id || (other.is_waiting && is_same(other)) {
                other.status = Status::UserApproved;
            }
        }
        self.stop_waiting(|other| Some(other.id) <= last_seen);
        Ok(())
    }

    /// Marks the snapshots that are `past` as no longer awaiting a person.
    pub fn stop_waiting(&mut self, past: impl Fn(&Snapshot) -> bool) {
        for snapshot in self.history.snapshots.iter_mut().filter(|snapshot| past(snapshot)) {
            snapshot.is_waiting = false;
        }
    }
}
