//! When glibc keeps the memory that has been freed, and when it gives that back.

/// glibc gives free memory back to the system once there is twice as much as the largest block it has freed.
/// Batches come and go by the megabyte, and would have their pages mapped and cleared again each time.
pub fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(3 << 20)));
}

/// Each thread has a heap of its own, so what one has freed is of no use to another, yet counts against the limit.
#[derive(Default)]
pub struct Trimmer {
    /// What the process held after the last trim, or since then if that is less.
    low: u64,
}

impl Trimmer {
    /// Returns what the process holds. A trim stalls every thread, so it waits for growth near the limit.
    pub fn measure(&mut self, limit: u64, mut resident_bytes: impl FnMut() -> u64) -> u64 {
        let held = resident_bytes();
        self.low = self.low.min(held);
        if held <= (self.low + limit / 50).clamp(limit / 5 * 3, limit) {
            return held;
        }
        trim();
        self.low = resident_bytes();
        self.low
    }
}

#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
fn trim() {
    use std::ffi::c_int;
    const M_TRIM_THRESHOLD: c_int = -1;
    // SAFETY: these are glibc's signatures, and take no pointers. `malloc_trim` locks each heap that it works on,
    // and glibc itself changes this threshold while threads run.
    unsafe extern "C" {
        safe fn malloc_trim(pad: usize) -> c_int;
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    // A trim leaves the free top of each thread's heap, which only this bounds.
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
    malloc_trim(0);
}

#[cfg(not(target_env = "gnu"))]
fn trim() {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_trims_on_growth_near_the_limit_and_before_giving_up() {
        let mut trimmer = Trimmer::default();
        // What is held, and what a trim would leave.
        let readings = [[590, 1], [700, 650], [665, 1], [999, 995], [1001, 990], [100, 1], [610, 500]];
        let held = readings.map(|reading| {
            let mut reading = reading.into_iter();
            trimmer.measure(1000, || reading.next().unwrap())
        });
        assert_eq!(held, [590, 650, 665, 995, 990, 100, 500]);
    }
}
