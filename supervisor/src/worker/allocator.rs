//! When glibc keeps the memory that has been freed, and when it gives that back.

use std::ffi::c_int;

/// The free memory that each thread's heap may keep at its top, which no trim takes: usually, near the limit,
/// and while state moves, which fills the heaps of threads that then have no more use for them.
const KEPT: c_int = 8 << 20;
const KEPT_NEAR_LIMIT: c_int = 2 << 20;
const KEPT_IN_A_MOVE: c_int = 256 << 10;
/// What a move leaves behind is freed in the background, within this many measurements.
const AFTER_MOVE: u32 = 10;
/// Growth by a quarter and by this many bytes may be a checkpoint's copies, which are freed within the next.
const GROWTH: u64 = 32 << 20;
const AFTER_GROWTH: u32 = 40;

/// Each thread has a heap of its own, so what one has freed is of no use to another, yet counts against the limit.
pub struct Trimmer {
    /// What the process held after the last trim, or since then if that is less.
    low: u64,
    /// The measurements until a trim is due, however little is held.
    due_in: Option<u32>,
    /// What a heap may keep between moves.
    kept: c_int,
}

impl Trimmer {
    /// Batches come and go by the megabyte, and by default would have their pages mapped and cleared again each time.
    pub fn start() -> Self {
        keep(KEPT);
        Self { low: 0, due_in: None, kept: KEPT }
    }

    /// State is about to come or go.
    pub fn expect_move(&mut self) {
        keep(KEPT_IN_A_MOVE);
        self.due_in = None;
    }

    /// State has come or gone, and its copies took several times its size.
    pub fn note_move(&mut self) {
        self.due_in = Some(AFTER_MOVE);
    }

    /// Returns what the process holds. A trim stalls every thread, so it waits for a move or for much growth,
    /// or for any growth near the limit.
    pub fn measure(&mut self, limit: u64, mut resident_bytes: impl FnMut() -> u64) -> u64 {
        let held = resident_bytes();
        (self.low, self.due_in) = (self.low.min(held), self.due_in.and_then(|it| it.checked_sub(1)));
        if held > (self.low + limit / 50).clamp(limit / 5 * 3, limit) {
            self.kept = KEPT_NEAR_LIMIT;
        } else if self.due_in != Some(0) {
            let has_grown = held > self.low + GROWTH.max(self.low / 4);
            self.due_in = self.due_in.or(has_grown.then_some(AFTER_GROWTH));
            return held;
        }
        glibc::malloc_trim(0);
        keep(self.kept);
        self.low = resident_bytes();
        self.low
    }
}

fn keep(bytes: c_int) {
    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    glibc::mallopt(M_TRIM_THRESHOLD, bytes);
    glibc::mallopt(M_MMAP_THRESHOLD, KEPT / 2);
}

#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
mod glibc {
    use std::ffi::c_int;

    // SAFETY: these are glibc's signatures, and take no pointers. `malloc_trim` locks each heap that it works on,
    // and glibc itself changes these thresholds while threads run.
    unsafe extern "C" {
        pub safe fn malloc_trim(pad: usize) -> c_int;
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
}

#[cfg(not(target_env = "gnu"))]
mod glibc {
    pub fn malloc_trim(_: usize) {}
    pub fn mallopt(_: i32, _: i32) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_trims_on_growth_near_the_limit_and_before_giving_up() {
        let mut trimmer = Trimmer::start();
        // What is held, and what a trim would leave.
        let readings = [[590, 1], [700, 650], [665, 1], [999, 995], [1001, 990], [100, 1], [610, 500]];
        let held = readings.map(|reading| {
            let mut reading = reading.into_iter();
            trimmer.measure(1000, || reading.next().unwrap())
        });
        assert_eq!(held, [590, 650, 665, 995, 990, 100, 500]);
    }

    #[test]
    fn it_trims_a_while_after_much_growth_and_not_again_if_that_frees_nothing() {
        let (mut trimmer, mut readings) = (Trimmer::start(), 0);
        let trimmed = (0..200).filter(|_| {
            let before = readings;
            trimmer.measure(u64::from(u32::MAX), || {
                readings += 1;
                2 * GROWTH
            });
            readings - before == 2
        });
        assert_eq!(Vec::from_iter(trimmed), [AFTER_GROWTH]);
    }

    #[test]
    fn it_trims_once_after_a_move() {
        let mut trimmer = Trimmer::start();
        trimmer.note_move();
        let trimmed = (1..100).filter(|_| {
            let mut reading = [300, 100].into_iter();
            trimmer.measure(1000, || reading.next().unwrap()) == 100
        });
        assert_eq!(Vec::from_iter(trimmed), [AFTER_MOVE]);
    }
}
