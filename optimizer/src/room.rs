//! The machines that a job could run on, and what using them costs.

use std::time::Duration;

use crate::{Job, Sizing};

/// A job counts on at least one part in this many of a machine, whatever jobs of a higher priority take.
const LEAST_PART: f64 = 10.0;
/// Keeps a rounding error from asking for one more worker.
const ROUNDING_ERROR: f64 = 1e-9;
/// Each executor reserves this much of a core even if it has to share one.
const EXECUTOR_CORES: f64 = 0.01;
/// The cores that a job uses count for this share of those that it reserves, and so only break ties.
const USE_WEIGHT: f64 = 0.005;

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
    /// The cores that one more worker could have, on the best machine that has none of the job's.
    pub spare_cores: f64,
    /// The cores of one machine that jobs of a higher priority use.
    pub ceded_cores: f64,
    /// Where machines are asked for as they are needed.
    pub elasticity: Option<Elasticity>,
}

/// How a cluster can grow.
#[derive(Clone, Copy, Debug)]
pub struct Elasticity {
    /// The most machines that it may have.
    pub most_machines: usize,
    /// How long a machine takes to come.
    pub start_time: Duration,
}

impl Default for Room {
    fn default() -> Self {
        Self::alone(1.0, 1 << 30)
    }
}

impl Room {
    /// One process on a machine of its own.
    pub fn alone(cores: f64, memory_bytes: u64) -> Self {
        let memory_bytes = memory_bytes as f64;
        Self {
            machines: 1,
            slots: 1,
            cores,
            memory_bytes,
            spare_cores: cores,
            ceded_cores: 0.0,
            elasticity: None,
        }
    }

    /// With every machine that could be asked for.
    pub(crate) fn grown(self, Elasticity { most_machines, .. }: Elasticity) -> Self {
        let more = most_machines.saturating_sub(self.machines);
        let spare_cores = if more > 0 { self.spare_cores.max(self.cores) } else { self.spare_cores };
        Self { machines: self.machines + more, slots: self.slots + more, spare_cores, ..self }
    }

    /// What a job costs in this sizing: each machine that it holds, busy or idle, and what it reserves on them.
    /// `cores` and `memory_bytes` are what it uses. On an engine that restarts to rescale, it pays for each executor.
    pub fn cost(&self, job: &Job, sizing: &Sizing, cores: f64, memory_bytes: f64) -> f64 {
        let reserved = self.reserved(job, sizing, memory_bytes);
        match job.restart {
            Some(_) => reserved,
            None => {
                sizing.workers.min(self.machines) as f64 + reserved + USE_WEIGHT * self.share(job, cores, 0.0)
            }
        }
    }

    /// Σ U(n), of a core for each executor as far as the machines have them, and of the memory.
    pub(crate) fn reserved(&self, job: &Job, sizing: &Sizing, memory_bytes: f64) -> f64 {
        let executors = sizing.threads() as f64;
        let cores = executors.min(self.cores_for(job, sizing.workers)) + EXECUTOR_CORES * executors;
        if job.restart.is_some() { executors } else { self.share(job, cores, memory_bytes) }
    }

    /// U(n): these cores and bytes as a share of one machine, each by its weight.
    pub fn share(&self, job: &Job, cores: f64, memory_bytes: f64) -> f64 {
        job.cpu_weight * cores / self.cores + (1.0 - job.cpu_weight) * memory_bytes / self.memory_bytes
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
