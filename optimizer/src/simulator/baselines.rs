//! What the real policies are compared with.

use std::time::Duration;

use super::Engine;
use crate::{Decision, Job, Policy, Room, Sample, Sizing};

/// How busy a sizing may be that has to outlast the noise: at the peak for good, or for one point of a trace.
pub const STATIC_MARGIN: f64 = 0.85;
pub const ORACLE_MARGIN: f64 = 0.9;

/// The batch sizes that are tried go up to 2 to this power.
const MAX_BATCH_POWER: u32 = 13;
/// The lingers that are tried, as shares of the objective.
const LINGER_SHARES: [f64; 3] = [0.25, 0.5, 0.8];
/// So many numbers of workers are tried, each greater than the last by the factor.
const WORKER_STEPS: i32 = 10;
const WORKER_FACTOR: f64 = 1.2;
/// Noise may make a batch take this many times as long.
const WORST_WORK_FACTOR: f64 = 4.0;
/// Each change of executors moves the costs a little. So it is repeated, and aims at this share of the margin.
const FITTING_ROUNDS: usize = 4;
const AIM: f64 = 0.97;

/// A policy that chooses only executors gets a core for each, as a Flink slot or a Storm executor would.
pub fn workers_for_slots(sizing: &Sizing, room: &Room) -> usize {
    sizing.threads().div_ceil(room.cores as usize).clamp(1, room.machines)
}

/// Sizes each stage by its utilisation alone.
pub struct Threshold {
    job: Job,
    last_move: Duration,
}

impl Threshold {
    const TARGET: f64 = 0.6;
    const HIGH: f64 = 0.8;
    const LOW: f64 = 0.4;
    const BEFORE_SHRINKING: Duration = Duration::from_secs(30);
    /// It does not tune batches, so it is given ones that are not too small.
    const MIN_BATCH_ROWS: usize = 128;

    pub fn new(job: Job) -> Self {
        Self { job, last_move: Duration::ZERO }
    }
}

impl Policy for Threshold {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let mut next = current.clone();
        let may_shrink = sample.at - self.last_move >= Self::BEFORE_SHRINKING;
        for ((executors, measured), stage) in
            next.executors.iter_mut().zip(&sample.stages).zip(&self.job.stages)
        {
            let busy = measured.busy / sample.interval.as_secs_f64();
            let utilisation = busy / *executors as f64;
            if utilisation > Self::HIGH || (utilisation < Self::LOW && may_shrink) {
                *executors = ((busy / Self::TARGET).ceil() as usize).clamp(1, stage.max_executors);
            }
        }
        (next.executors != current.executors).then(|| {
            self.last_move = sample.at;
            let next = Sizing { batch_rows: next.batch_rows.max(Self::MIN_BATCH_ROWS), ..next };
            Decision::by_rule(self.job.fully_fused(next), "utilisation has passed a threshold")
        })
    }
}

impl Engine {
    /// By the true costs: among every batch size and a few lingers, and then among numbers of workers.
    pub(super) fn cheapest(&self, rate: f64, margin: f64) -> Sizing {
        let objective = self.job.objective.latency;
        let first = self.job.initial_sizing();
        let best = |sizings: Vec<Sizing>| {
            let scored = sizings.into_iter().map(|sizing| {
                let sizing = self.fewest(sizing, rate, margin);
                let flow = self.flow(&sizing, rate, 1.0);
                let is_late =
                    sizing.linger.as_secs_f64() + WORST_WORK_FACTOR * flow.work > objective.as_secs_f64();
                let cost = self.room.cost(&self.job, &sizing, flow.cores, flow.memory_bytes);
                ((flow.utilisation.max(margin), is_late, cost), sizing)
            });
            let best = scored.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
            best.map_or_else(|| first.clone(), |(_, sizing)| sizing)
        };
        let batching = |power: u32, share| Sizing {
            batch_rows: 1 << power,
            linger: objective.mul_f64(share),
            ..first.clone()
        };
        let tight = best(
            (1..=MAX_BATCH_POWER)
                .flat_map(|power| LINGER_SHARES.map(|share| batching(power, share)))
                .collect(),
        );
        let workers =
            |step| ((tight.workers as f64 * WORKER_FACTOR.powi(step)) as usize).min(self.room.machines);
        best((0..WORKER_STEPS).map(|step| Sizing { workers: workers(step), ..tight.clone() }).collect())
    }

    /// With the fewest executors, and no fewer workers than it has.
    fn fewest(&self, mut sizing: Sizing, rate: f64, margin: f64) -> Sizing {
        let least = sizing.workers;
        for _ in 0..FITTING_ROUNDS {
            let flow = self.flow(&sizing, rate, 1.0);
            let aim = margin * AIM;
            for ((executors, stage), measured) in
                sizing.executors.iter_mut().zip(&self.job.stages).zip(&flow.stages)
            {
                *executors = ((measured.busiest * *executors as f64 / aim).ceil() as usize)
                    .clamp(1, stage.max_executors);
            }
            sizing.workers = self.room.workers_for(&self.job, flow.cores / aim, flow.memory_bytes).max(least);
            sizing = self.job.fully_fused(sizing);
        }
        sizing
    }
}
