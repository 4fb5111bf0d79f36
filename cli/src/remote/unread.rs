//! Counts what a reader has yet to take, so that its writer can wait.

use std::sync::Arc;

use tokio::sync::watch;

const ROOM: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Unread(Arc<watch::Sender<usize>>);

/// Counts as unread until it is dropped.
pub struct Charge(Unread, usize);

impl Unread {
    pub fn bytes(&self) -> usize {
        *self.0.borrow()
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.send_modify(|unread| *unread += bytes);
        Charge(self.clone(), bytes)
    }

    pub async fn room(&self) {
        if self.bytes() > ROOM {
            let _ = self.0.subscribe().wait_for(|unread| *unread <= ROOM).await;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.send_modify(|unread| *unread -= self.1);
    }
}
