//! What the real policies are compared with.

use std::time::Duration;

use super::Engine;
use crate::{Decision, Job, Policy, Room, Sample, Sizing};

/// How busy a sizing may be that has to outlast the noise: at the peak for good, or for one point of a trace.
pub const STATIC_MARGIN: f64 = 0.85;
pub const ORACLE_MARGIN: f64 = 0.9;

/// A policy that chooses only executors gets a core for each, as a Flink slot or a Storm executor would.
pub fn workers_for_slots(sizing: &Sizing, room: &Room) -> usize {
    sizing.threads().div_ceil(room.cores as usize).clamp(1, room.machines)
}

pub struct Threshold {
    job: Job,
    last_move: Duration,
}

impl Threshold {
    const TARGET: f64 = 0.6;
    const HIGH: f64 = 0.8;
    const LOW: f64 = 0.4;
    const BEFORE_SHRINKING: Duration = Duration::from_secs(30);

    pub fn new(job: Job) -> Self {
        Self { job, last_move: Duration::ZERO }
    }
}

impl Policy for Threshold {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let (mut next, may_shrink) = (current.clone(), sample.at - self.last_move >= Self::BEFORE_SHRINKING);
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
            let next = Sizing { batch_rows: next.batch_rows.max(128), ..next };
            Decision::by_rule(self.job.fully_fused(next), "utilisation has passed a threshold")
        })
    }
}

impl Engine {
    /// By the true costs: among every batch size and a few lingers, and then among numbers of workers.
    pub(super) fn cheapest(&self, rate: f64, margin: f64) -> Sizing {
        let (objective, first) = (self.job.objective.latency, self.job.initial_sizing());
        let best = |sizings: Vec<Sizing>| {
            let scored = sizings.into_iter().map(|sizing| {
                let sizing = self.fewest(sizing, rate, margin);
                let flow = self.flow(&sizing, rate, 1.0);
                let is_late = sizing.linger.as_secs_f64() + 4.0 * flow.work > objective.as_secs_f64();
                let cost = self.room.cost(&self.job, flow.cores, flow.memory_bytes);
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
        let tight = best((1..=13).flat_map(|power| [0.25, 0.5, 0.8].map(|it| batching(power, it))).collect());
        let workers = |step| ((tight.workers as f64 * 1.2_f64.powi(step)) as usize).min(self.room.machines);
        best((0..10).map(|step| Sizing { workers: workers(step), ..tight.clone() }).collect())
    }

    /// With the fewest executors, and no fewer workers than it has.
    fn fewest(&self, mut sizing: Sizing, rate: f64, margin: f64) -> Sizing {
        let least = sizing.workers;
        // Each change moves the costs a little, so it is repeated.
        for _ in 0..4 {
            let (flow, aim) = (self.flow(&sizing, rate, 1.0), margin * 0.97);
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
