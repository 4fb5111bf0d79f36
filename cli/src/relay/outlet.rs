//! Writes to one side in the order that the session decided.
//!
//! The thread that reads the other side writes directly, and so is slowed by a slow reader as a
//! pipe would be. Anyone else queues, since blocking there could deadlock two full pipes.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A side that sends without reading our replies is not read from while this much is queued.
const QUEUE_BYTES: usize = 16 << 20;

pub type Sink = Box<dyn Write + Send>;

pub struct Outlet {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// Absent while someone is writing.
    sink: Option<Sink>,
    queue: VecDeque<Vec<u8>>,
    queued_bytes: usize,
    is_ending: bool,
}

/// The right to write next.
pub struct Claim(Arc<Outlet>, Sink);

impl Outlet {
    pub fn new(sink: Sink) -> Arc<Self> {
        let state =
            State { sink: Some(sink), queue: VecDeque::new(), queued_bytes: 0, is_ending: false };
        let outlet = Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() });
        let drained = outlet.clone();
        std::thread::spawn(move || drained.drain());
        outlet
    }

    /// Succeeds if nothing is ahead.
    pub fn claim(self: &Arc<Self>) -> Option<Claim> {
        let mut state = self.state.lock();
        if !state.queue.is_empty() {
            return None;
        }
        Some(Claim(self.clone(), state.sink.take()?))
    }

    pub fn queue(&self, line: Vec<u8>) {
        let mut state = self.state.lock();
        if !state.is_ending {
            state.queued_bytes += line.len();
            state.queue.push_back(line);
            self.changed.notify_all();
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.state.lock().queued_bytes
    }

    pub fn is_full(&self) -> bool {
        self.queued_bytes() > QUEUE_BYTES
    }

    pub fn wait_for_room(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.queued_bytes > QUEUE_BYTES);
    }

    /// Closes the stream once what is queued has been written.
    pub fn end(&self) {
        self.state.lock().is_ending = true;
        self.changed.notify_all();
    }

    pub fn flush(&self, at_most: Duration) {
        let is_busy = |state: &mut State| state.queued_bytes > 0;
        self.changed.wait_while_for(&mut self.state.lock(), is_busy, at_most);
    }

    fn drain(&self) {
        let mut state = self.state.lock();
        loop {
            let has_work = |state: &State| state.is_ending || !state.queue.is_empty();
            self.changed.wait_while(&mut state, |state| state.sink.is_none() || !has_work(state));
            let (Some(mut sink), Some(line)) = (state.sink.take(), state.queue.pop_front()) else {
                return;
            };
            // A side that cannot be written to has gone, which its reader will notice.
            MutexGuard::unlocked(&mut state, || drop(sink.write_all(&line)));
            state.queued_bytes -= line.len();
            state.sink = Some(sink);
            self.changed.notify_all();
        }
    }
}

impl Claim {
    pub fn write(self, line: &[u8]) {
        let Self(outlet, mut sink) = self;
        drop(sink.write_all(line));
        let mut state = outlet.state.lock();
        state.sink = Some(sink);
        if state.is_ending || !state.queue.is_empty() {
            outlet.changed.notify_all();
        }
    }
}
