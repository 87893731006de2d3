//! The queueing formula, which turns each stage's cost into the load and the latency of a sizing.

use super::measurement::Measurement;
use super::prior::Traffic;
use crate::{Job, Sample, Sizing, ratio};

/// A batch waits for about this many others in a queue that is full.
const QUEUED_BATCHES: f64 = 2.0;
/// Queues fill as this power of the load.
const QUEUEING_POWER: i32 = 4;
/// A slow spell adds this many times the usual work to the latency.
const WORK_MARGIN: f64 = 1.5;

/// What one worker can count on.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub cores: f64,
    /// The part of a core that one thread gets.
    pub speed: f64,
}

impl Machine {
    pub const ONE_CORE: Self = Self { cores: 1.0, speed: 1.0 };

    /// The weakest of so many workers, since each has an even part of the work. The weakest are the first to leave.
    pub fn of(job: &Job, Sample { room, workers: held, .. }: &Sample, workers: usize) -> Self {
        let mut machines =
            Vec::from_iter(held.iter().map(|worker| Self { cores: worker.cores, speed: worker.speed }));
        machines.sort_by(|a, b| b.cores.total_cmp(&a.cores));
        machines.resize(workers, Self { cores: room.spare_cores, speed: 1.0 });
        let is_rationed = job.limits.max_cores.is_some() || room.ceded_cores > 0.0 || workers > room.machines;
        let ration = if is_rationed { room.cores_for(job, workers) / workers as f64 } else { f64::MAX };
        let cores = machines.iter().map(|machine| machine.cores).fold(ration, f64::min);
        Self { cores, speed: machines.iter().map(|machine| machine.speed).fold(cores, f64::min) }
    }
}

/// What a sizing costs at some rate.
#[derive(Clone)]
pub struct Costs {
    /// For each stage, as in [`StageCost`](super::measurement::StageCost).
    pub cpu: Vec<f64>,
    pub wait: Vec<f64>,
    /// These are as in [`Measurement`].
    pub overhead_cores: f64,
    pub imbalance: f64,
    pub memory_bytes: f64,
}

impl Costs {
    pub fn measured(measurement: &Measurement) -> Self {
        Self {
            cpu: measurement.stages.iter().map(|stage| stage.cpu).collect(),
            wait: measurement.stages.iter().map(|stage| stage.wait).collect(),
            overhead_cores: measurement.overhead_cores,
            imbalance: measurement.imbalance,
            memory_bytes: measurement.memory_bytes,
        }
    }

    /// How long an executor of the stage is busy with a row.
    pub fn seconds_per_row(&self, stage: usize, machine: Machine) -> f64 {
        self.cpu[stage] / machine.speed + self.wait[stage]
    }
}

/// How a sizing would fare at some rate.
#[derive(Clone)]
pub struct Prediction {
    pub rate: f64,
    pub costs: Costs,
    pub machine: Machine,
    /// The cores that each stage uses, and all that the job does.
    pub stage_cores: Vec<f64>,
    pub cores: f64,
    /// How full the busiest worker's cores are.
    pub core_load: f64,
    /// For each stage, how busy its busiest executor is: with that stage alone, and with all that is fused to it.
    pub own_loads: Vec<f64>,
    pub loads: Vec<f64>,
    /// In seconds: the most that any executor spends on one batch, and the objective's statistic.
    pub batch_time: f64,
    pub latency: f64,
    /// The same with a margin. The linger is certain, but the time in queues and executors varies.
    pub safe_latency: f64,
}

impl Prediction {
    pub fn new(baseline: &Measurement, costs: Costs, sizing: &Sizing, rate: f64, machine: Machine) -> Self {
        let traffic = Traffic::of(baseline, sizing, rate);
        let stages = 0..baseline.stages.len();
        let stage_cores = Vec::from_iter(stages.clone().map(|at| traffic[at].rows * costs.cpu[at]));
        let busiest_worker =
            busiest_worker(baseline, sizing, &stage_cores) + costs.overhead_cores / sizing.workers as f64;
        let core_load = busiest_worker * costs.imbalance / machine.cores;

        // A fused stage runs on the executor of the first in its chain, which is its head.
        let mut heads = Vec::new();
        let mut own_loads = Vec::new();
        let mut loads = vec![0.0; stages.len()];
        let mut batch_times = vec![0.0; stages.len()];
        for (at, stage) in baseline.stages.iter().enumerate() {
            let head = stage.inputs.first().filter(|_| sizing.fused[at]).map_or(at, |input| heads[*input]);
            let seconds = costs.seconds_per_row(at, machine);
            heads.push(head);
            own_loads.push(traffic[at].rows * seconds * stage.executor_share(sizing.executors[at]));
            loads[head] += own_loads[at];
            batch_times[head] += traffic[at].rows_per_batch().min(traffic[at].rows.ceil()) * seconds;
        }

        let mut paths: Vec<f64> = Vec::new();
        for (at, stage) in baseline.stages.iter().enumerate() {
            let before = stage.inputs.iter().map(|input| paths[*input]).fold(0.0, f64::max);
            let queue = QUEUED_BATCHES * batch_times[at] + sizing.queue.as_secs_f64();
            paths.push(before + batch_times[at] + loads[at].min(1.0).powi(QUEUEING_POWER) * queue);
        }
        let work = paths.into_iter().fold(0.0, f64::max);
        let latency = (sizing.linger.as_secs_f64() + work + baseline.extra_latency).max(0.0);
        Self {
            rate,
            cores: stage_cores.iter().sum::<f64>() + costs.overhead_cores,
            stage_cores,
            core_load,
            own_loads,
            loads: heads.into_iter().map(|head| loads[head]).collect(),
            batch_time: batch_times.into_iter().fold(0.0, f64::max),
            latency,
            safe_latency: latency + WORK_MARGIN * work,
            costs,
            machine,
        }
    }

    /// The cores that the job would use at another rate, if a row cost the same there.
    pub fn cores_at(&self, rate: f64) -> f64 {
        self.cores * ratio(rate, self.rate).max(f64::from(self.rate == 0.0))
    }

    pub fn busiest_executor(&self) -> f64 {
        self.loads.iter().copied().fold(0.0, f64::max)
    }

    /// Above 1, the job falls behind.
    pub fn utilisation(&self) -> f64 {
        self.busiest_executor().max(self.core_load)
    }
}

/// The cores that the stages use there. They all begin on one worker, unless that would leave another empty.
fn busiest_worker(baseline: &Measurement, sizing: &Sizing, stage_cores: &[f64]) -> f64 {
    let stages = baseline.stages.iter().zip(&sizing.executors).zip(stage_cores);
    let parts =
        stages.map(|((stage, executors), cores)| cores * stage.worker_share(*executors, sizing.workers));
    match sizing.executors.iter().any(|executors| *executors >= sizing.workers) {
        true => parts.sum(),
        false => parts.fold(stage_cores.iter().sum::<f64>() / sizing.workers as f64, f64::max),
    }
}
