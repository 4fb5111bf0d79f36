//! Settings for the C library's allocator.

/// Left alone, glibc gives the pages of a 1 MB message back after each one and faults them in again;
/// and once it has seen a large message, it grows the next one's buffers by copying, and keeps the
/// holes. Fixed thresholds end both.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn tune() {
    for (threshold, bytes) in [(libc::M_MMAP_THRESHOLD, 3 << 20), (libc::M_TRIM_THRESHOLD, 8 << 20)]
    {
        #[expect(unsafe_code, reason = "no safe wrapper of this system call exists")]
        // SAFETY: it takes two numbers, and no other thread runs yet.
        unsafe {
            libc::mallopt(threshold, bytes)
        };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
