//! Keeps a long-running service's memory at what it uses.
//!
//! glibc gives threads heaps of their own, and each keeps the most that it ever held: a save's buffers here, a video
//! segment's encoder there. Over hours they add up to several copies of the weights.
#![allow(unsafe_code)]

/// Has all threads that start from now on share one heap, as only the first heap can be trimmed to its end.
pub fn share() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns its free pages to the system.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, locks the heap, and touches only blocks that are free.
    unsafe {
        libc::malloc_trim(0);
    }
}
