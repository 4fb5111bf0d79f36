//! Waits for locks that other processes hold, and gives up. A process that is stopped while it holds
//! one keeps it for good, so only the first wait for it is long.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::files::{Stamp, open_private, with_suffix};

/// The longest that any one wait lasts, however busy the others are.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// A holder is taken to be stuck when the locked file has not changed for this long.
pub(super) const STUCK_AFTER: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Lock(File);

/// Closing the file would not be enough, since a child that was forked meanwhile has it open too.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The waits for one file's lock.
#[derive(Default)]
pub(super) struct LockWaits {
    /// How the file was when a wait last gave up. While it stays so, nobody waits again.
    stuck_at: Mutex<Option<Option<Stamp>>>,
}

impl LockWaits {
    /// Calls `attempt` until it gives a value. `path` is the file that the lock protects.
    pub fn retry<T>(&self, path: &Path, mut attempt: impl FnMut() -> Option<T>) -> io::Result<T> {
        let (started, mut pause) = (Instant::now(), Duration::from_micros(200));
        let mut last_change = None;
        loop {
            if let Some(outcome) = attempt() {
                return Ok(outcome);
            }
            let stamp = Stamp::of(path).ok();
            let unchanged_since = match last_change {
                Some((seen, since)) if seen == stamp => since,
                _ => last_change.insert((stamp, Instant::now())).1,
            };
            let mut stuck_at = self.stuck_at.lock();
            if *stuck_at == Some(stamp) || unchanged_since.elapsed() > STUCK_AFTER {
                *stuck_at = Some(stamp);
                return Err(io::Error::other(
                    "another process keeps it locked, and may be stopped or hung. Resume or end \
                     that process, and try again",
                ));
            }
            drop(stuck_at);
            if started.elapsed() > LONGEST_WAIT {
                return Err(io::Error::other(
                    "too many other processes are changing it; try again",
                ));
            }
            std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Whether the last wait gave up.
    pub fn has_given_up(&self) -> bool {
        self.stuck_at.lock().is_some()
    }

    /// Notes that the lock was had, so that the next wait is a full one.
    pub fn got_lock(&self) {
        *self.stuck_at.lock() = None;
    }

    /// Keeps other processes and threads from changing `path` until the returned lock is dropped.
    pub fn lock_beside(&self, path: &Path) -> io::Result<Lock> {
        let lock = self.retry(path, || try_lock_beside(path).transpose())??;
        self.got_lock();
        Ok(lock)
    }
}

/// As [`LockWaits::lock_beside`], or nothing if another has the lock.
pub(super) fn try_lock_beside(path: &Path) -> io::Result<Option<Lock>> {
    let lock = open_private(&with_suffix(path, "lock"), OpenOptions::new().write(true))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(Lock(lock))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
