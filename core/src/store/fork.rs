//! Tells a forked child from its parent without a system call for each record.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that differs in a child from every one that its parent was given before the `fork`.
pub(super) fn generation() -> u32 {
    #[cfg(unix)]
    {
        static IS_COUNTING: std::sync::LazyLock<bool> = std::sync::LazyLock::new(count_forks);
        if !*IS_COUNTING {
            return std::process::id();
        }
    }
    FORKS.load(Relaxed)
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn count_forks() -> bool {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, which is safe between `fork` and `exec`.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) == 0 }
}
