//! The machines that a job could run on, and what using them costs.

use crate::Job;

/// A job counts on at least one part in this many of a machine, whatever jobs of a higher priority take.
const LEAST_PART: f64 = 10.0;
/// Keeps a rounding error from asking for one more worker.
const ROUNDING_ERROR: f64 = 1e-9;

/// The machines that a job could run on. Where they differ, the numbers for one machine are means.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// How many of them could have a worker of the job.
    pub machines: usize,
    /// How many workers the job could have.
    pub slots: usize,
    /// The cores of one machine.
    pub cores: f64,
    /// The memory of one machine.
    pub memory_bytes: f64,
    /// The cores of one machine that other jobs use.
    pub other_cores: f64,
    /// The part of those that is used by jobs of a higher priority.
    pub ceded_cores: f64,
}

impl Default for Room {
    fn default() -> Self {
        Self::alone(1, 1 << 30)
    }
}

impl Room {
    /// One process on a machine of its own.
    pub fn alone(cores: usize, memory_bytes: u64) -> Self {
        let cores = cores as f64;
        let memory_bytes = memory_bytes as f64;
        Self { machines: 1, slots: 1, cores, memory_bytes, other_cores: 0.0, ceded_cores: 0.0 }
    }

    /// Σ U(n). The shares of equal machines add up, so it does not matter which of them does the work.
    pub fn cost(&self, Job { limits, cpu_weight, .. }: &Job, cores: f64, memory_bytes: f64) -> f64 {
        let all_cores = limits.max_cores.map_or(self.cores, |most| most as f64);
        let all_memory = limits.max_memory.map_or(self.memory_bytes, |most| most as f64);
        cpu_weight * cores / all_cores + (1.0 - cpu_weight) * memory_bytes / all_memory
    }

    /// The cores that the job could have if it spread as far as it may.
    pub fn most_cores(&self, job: &Job) -> f64 {
        self.cores_for(job, self.most_workers(job))
    }

    pub(crate) fn most_workers(&self, job: &Job) -> usize {
        job.limits.max_workers.min(self.slots).max(1)
    }

    pub(crate) fn cores_for(&self, job: &Job, workers: usize) -> f64 {
        let cores =
            workers.min(self.machines) as f64 * (self.cores - self.ceded_cores).max(self.cores / LEAST_PART);
        job.limits.max_cores.map_or(cores, |most| cores.min(most as f64))
    }

    pub(crate) fn memory_for(&self, job: &Job, workers: usize) -> f64 {
        let bytes = workers.min(self.machines) as f64 * self.memory_bytes;
        job.limits.max_memory.map_or(bytes, |most| bytes.min(most as f64))
    }

    /// The fewest workers that bring this much, or else the fewest that bring all that there is.
    pub(crate) fn workers_for(&self, job: &Job, cores: f64, memory_bytes: f64) -> usize {
        let most = self.most_workers(job);
        let for_cores = cores.min(self.cores_for(job, most)) / self.cores_for(job, 1);
        let for_memory = memory_bytes.min(self.memory_for(job, most)) / self.memory_for(job, 1);
        ((for_cores.max(for_memory) - ROUNDING_ERROR).ceil() as usize)
            .max(job.limits.min_workers)
            .clamp(1, most)
    }
}
