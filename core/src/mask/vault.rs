//! Where masked values are kept.

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::known::Known;
use super::values::MaskedValues;
use crate::{Error, Finding};

/// The masked values of one principal.
pub(crate) struct Vault {
    /// Makes tags unguessable, and unlike those of any other vault.
    key: [u8; 16],
    capacity: usize,
    known: RwLock<Known>,
    by_server: Mutex<HashMap<String, MaskedValues>>,
}

impl Vault {
    pub fn new(capacity: usize) -> Result<Self, Error> {
        let (known, by_server) = Default::default();
        Ok(Self { key: crate::random()?, capacity, known, by_server })
    }

    /// Masks `value` from now on, whatever servers send.
    pub fn keep_credential(&self, value: &str) {
        self.known.write().keep(value);
    }

    pub(super) fn key(&self) -> &[u8; 16] {
        &self.key
    }

    /// How many values each server may hold.
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// The values that are masked wherever they show up.
    pub(super) fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read()
    }

    /// Masks from now on those findings that are surely secrets. `room` is how many the message may
    /// still add: more would only evict its own.
    pub(super) fn learn(
        &self,
        server: &str,
        text: &str,
        findings: impl Iterator<Item = Finding>,
        room: &mut usize,
    ) {
        let sure = findings.filter(|finding| finding.is_sure);
        self.known.write().learn(server, (text, sure), self.capacity, room);
    }

    pub(super) fn with_values<T>(
        &self,
        server: &str,
        work: impl FnOnce(&mut MaskedValues) -> T,
    ) -> T {
        let mut by_server = self.by_server.lock();
        match by_server.get_mut(server) {
            Some(values) => work(values),
            None => {
                work(by_server.entry(server.into()).or_insert(MaskedValues::new(self.capacity)))
            }
        }
    }
}
