//! When the allocator gives freed memory back to the system.
//!
//! mimalloc does so a moment after the memory is freed, but only when it is next called. An idle worker would keep
//! it, and one near its limit cannot wait.

/// Past this share of the limit, all that is free goes back at once.
const NEAR_LIMIT: f64 = 0.6;

/// How long freed memory is kept for reuse. At mimalloc's own second, a job holds up to a fifth more.
const PURGE_DELAY_MILLISECONDS: std::ffi::c_long = 10;

/// Comes before a worker's first row.
pub fn configure() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MILLISECONDS);
}

/// Gives back what is due, and returns what the process then holds.
pub fn release_and_measure(limit: u64, mut resident_bytes: impl FnMut() -> u64) -> u64 {
    mimalloc::collect(false);
    let held = resident_bytes();
    if (held as f64) < NEAR_LIMIT * limit as f64 {
        return held;
    }
    mimalloc::collect(true);
    resident_bytes()
}
