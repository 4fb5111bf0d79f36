//! Wakes a driver at its session's deadline.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Condvar, Mutex, MutexGuard};

#[derive(Clone, Default)]
pub struct Alarm(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    due: Option<SystemTime>,
    is_stopped: bool,
}

impl Alarm {
    /// Calls `ring` from a thread of its own, which must then set the next deadline.
    pub fn start(&self, ring: impl Fn() + Send + 'static) {
        let shared = self.0.clone();
        std::thread::spawn(move || {
            let (mut state, moved) = (shared.0.lock(), &shared.1);
            while !state.is_stopped {
                match state.due.map(|due| due.duration_since(SystemTime::now())) {
                    None => moved.wait(&mut state),
                    Some(Ok(left)) => drop(moved.wait_for(&mut state, left)),
                    Some(Err(_)) => {
                        state.due = None;
                        MutexGuard::unlocked(&mut state, &ring);
                    }
                }
            }
        });
    }

    /// It may ring earlier, for a deadline that no longer holds.
    pub fn ring_by(&self, deadline: Option<SystemTime>) {
        let Some(deadline) = deadline else { return };
        let mut state = self.0.0.lock();
        if state.due.is_none_or(|due| deadline < due) {
            state.due = Some(deadline);
            self.0.1.notify_one();
        }
    }

    pub fn stop(&self) {
        self.0.0.lock().is_stopped = true;
        self.0.1.notify_one();
    }
}
