//! Keeps the process alive when a mapped file fails under it.
//!
//! To touch a page of a file that has been cut short, or that a full disk has no room for, raises
//! `SIGBUS`. No check beforehand can rule that out, since the file may change right after it. So a
//! handler puts zeroed memory in the map's place and lets the access run again. Whoever owns the map
//! must take zeros to mean that the file is lost. Any other `SIGBUS` goes to the handler that was
//! there before. Windows needs none of this, since it does not let a mapped file be cut short.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::{iter, mem, ptr};

use memmap2::MmapRaw;

/// While this lives, a fault in its map turns the map into zeros. Drop it before the map.
pub(super) struct ZeroOnFault(&'static Slot);

/// One map's addresses, in a list that only grows, so that the handler can read it without a lock.
struct Slot {
    /// Zero while the slot is free.
    start: AtomicUsize,
    length: AtomicUsize,
    next: OnceLock<Box<Slot>>,
}

static FIRST: Slot = Slot::free();
static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

impl ZeroOnFault {
    pub fn new(map: &MmapRaw) -> Self {
        EARLIER_HANDLER.get_or_init(install_handler);
        let mut slot = &FIRST;
        while slot.start.compare_exchange(0, map.as_ptr() as usize, SeqCst, SeqCst).is_err() {
            slot = slot.next.get_or_init(|| Box::new(Slot::free()));
        }
        slot.length.store(map.len(), SeqCst);
        Self(slot)
    }
}

impl Drop for ZeroOnFault {
    fn drop(&mut self) {
        self.0.length.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

impl Slot {
    const fn free() -> Self {
        Self { start: AtomicUsize::new(0), length: AtomicUsize::new(0), next: OnceLock::new() }
    }
}

/// Returns the handler that it replaces.
fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros are a valid `sigaction`, and `on_bus_error` has the type that `SA_SIGINFO`
    // asks for. Go's runtime requires `SA_ONSTACK` of every handler in its process.
    unsafe {
        let [mut ours, mut earlier]: [libc::sigaction; 2] = mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system gives a handler with `SA_SIGINFO` a valid `info`.
    let address = unsafe { (*info).si_addr() } as usize;
    if zero_map_at(address) {
        return;
    }
    let is_function =
        |it: &&libc::sigaction| ![libc::SIG_DFL, libc::SIG_IGN].contains(&it.sa_sigaction);
    // SAFETY: an earlier handler has the type that its flags say, and a handler may call `signal`
    // and `raise`.
    unsafe {
        type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
        match EARLIER_HANDLER.get().filter(is_function) {
            Some(earlier) if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, WithInfo>(earlier.sa_sigaction)(signal, info, context);
            }
            Some(earlier) => {
                mem::transmute::<usize, extern "C" fn(c_int)>(earlier.sa_sigaction)(signal);
            }
            None => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
}

/// Whether `address` was in one of our maps, which is now zeroed memory.
fn zero_map_at(address: usize) -> bool {
    for slot in iter::successors(Some(&FIRST), |slot| slot.next.get().map(Box::as_ref)) {
        let (start, length) = (slot.start.load(SeqCst), slot.length.load(SeqCst));
        if start != 0 && address.wrapping_sub(start) < length {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
            let start = ptr::without_provenance_mut(start);
            // SAFETY: the range is a map of ours, which the interrupted code is using and so keeps alive.
            return unsafe { libc::mmap(start, length, access, flags, -1, 0) } != libc::MAP_FAILED;
        }
    }
    false
}
