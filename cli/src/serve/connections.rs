//! Counts open connections, and decides which one gives way when there are too many.
//!
//! A connection can be closed for a newcomer until a valid key or token has arrived on it. So
//! whoever has none cannot lock the others out by holding connections open.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use futures_util::future::{AbortHandle, AbortRegistration};
use parking_lot::Mutex;

use super::caller::Principal;
use super::pool::{Lease, Pool};

pub struct Connections {
    limit: usize,
    open: Mutex<Open>,
    /// How many protected connections each principal may have.
    shares: Arc<Pool>,
}

#[derive(Default)]
struct Open {
    last_number: u64,
    protected: usize,
    /// By their numbers, and so the oldest first.
    closable: BTreeMap<u64, AbortHandle>,
}

/// One connection's place, until it is dropped.
pub struct Slot {
    connections: Arc<Connections>,
    number: u64,
    protection: OnceLock<Lease>,
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, open: Mutex::default(), shares: Pool::new(limit) })
    }

    /// A place for a new connection, and the signal that it has to give way. Nothing if every place
    /// is taken by a protected connection.
    pub fn admit(self: &Arc<Self>) -> Option<(Slot, AbortRegistration)> {
        let mut open = self.open.lock();
        if open.protected + open.closable.len() >= self.limit {
            let (_, oldest) = open.closable.pop_first()?;
            oldest.abort();
        }
        let (close, closed) = AbortHandle::new_pair();
        open.last_number += 1;
        let number = open.last_number;
        open.closable.insert(number, close);
        Some((Slot { connections: self.clone(), number, protection: OnceLock::new() }, closed))
    }
}

impl Slot {
    /// Keeps the connection from being closed for a newcomer, unless `principal` has more than
    /// their share of such connections already.
    pub fn protect(&self, principal: &Principal) {
        if self.protection.get().is_some() {
            return;
        }
        let mut lease = self.connections.shares.lease(principal);
        if lease.grow(1) && self.protection.set(lease).is_ok() {
            let mut open = self.connections.open.lock();
            open.closable.remove(&self.number);
            open.protected += 1;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut open = self.connections.open.lock();
        open.closable.remove(&self.number);
        if self.protection.get().is_some() {
            open.protected -= 1;
        }
    }
}
