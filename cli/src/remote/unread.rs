//! Counts what a reader has yet to take, so that its writer can wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

const ROOM: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Unread(Arc<(AtomicUsize, Notify)>);

/// Counts as unread until it is dropped.
pub struct Charge(Unread, usize);

impl Unread {
    pub fn bytes(&self) -> usize {
        self.0.0.load(SeqCst)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.0.fetch_add(bytes, SeqCst);
        Charge(self.clone(), bytes)
    }

    pub async fn room(&self) {
        while self.bytes() > ROOM {
            // It hears from when it is made, so nothing is missed between the look and the wait.
            let taken = self.0.1.notified();
            if self.bytes() > ROOM {
                taken.await;
            }
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let (bytes, taken) = &*self.0.0;
        if bytes.fetch_sub(self.1, SeqCst) > ROOM {
            taken.notify_waiters();
        }
    }
}
