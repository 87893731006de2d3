//! How much of a worker's state may stay in memory.
//!
//! What the tables count leaves out their indexes, the allocator's waste and the rows in flight. So the budget
//! follows the memory that the process really holds.

/// Spilling starts at this share of the limit. The rest is for what cannot spill, and for bursts.
const THRESHOLD: f64 = 0.5;
/// This share of the limit is always allowed, so that a small state never spills.
const LEAST: f64 = 0.05;
/// A byte of counted state is taken to cost the process this many, with its index and the allocator's waste.
const PROCESS_BYTES_PER_STATE_BYTE: f64 = 2.0;

#[derive(Default)]
pub struct MemoryBudget {
    /// The state that was in memory when the process passed the threshold.
    at_crossing: Option<f64>,
}

impl MemoryBudget {
    /// The bytes of state that may be in memory from now on. A process keeps what it frees, and uses that again. So
    /// past the threshold, the budget falls only by as much as the process still grows.
    pub fn next(&mut self, limit: u64, process_bytes: u64, state_bytes: usize) -> usize {
        let limit = limit as f64;
        let state = state_bytes as f64;
        let headroom = THRESHOLD * limit - process_bytes as f64;
        self.at_crossing = self.at_crossing.or(Some(state)).filter(|_| headroom < 0.0);
        let budget = match self.at_crossing {
            Some(state_then) => state_then + headroom,
            None => state + headroom / PROCESS_BYTES_PER_STATE_BYTE,
        };
        budget.max(LEAST * limit) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_falls_as_the_process_grows_and_not_as_state_leaves() {
        let mut budget = MemoryBudget::default();
        let readings = [(100, 100), (520, 400), (520, 380), (600, 380), (990, 300), (300, 50)];
        assert_eq!(
            readings.map(|(process, state)| budget.next(1000, process, state)),
            [300, 380, 380, 300, 50, 150]
        );
    }
}
