//! The sizings worth weighing: a few shapes, each with the laziest batching that the objective allows.

use std::time::Duration;

use super::choice::{CandidateEvaluator, MEMORY_SHARE, TARGET, planned_batch};
use super::estimate::{Pressure, Usage};
use super::visits;
use crate::Sizing;
use crate::batching::{LINGER_SHARE, MIN_ROWS};

const LINGERS_MS: [u64; 20] =
    [0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 150, 200, 250, 300, 500, 700, 1000];
const QUEUES_MS: [u64; 3] = [1, 5, 20];
/// Executors that are this busy hardly queue, which a tight objective may need.
const ROOMY: f64 = 0.5;
/// The share of the objective that full batches may take through the stages. The rest is for the linger.
const WORK_SHARE: f64 = 0.6;

impl CandidateEvaluator<'_> {
    /// The current sizing is first.
    pub(super) fn candidates(&self) -> Vec<Sizing> {
        let mut all = vec![self.current.clone()];
        if self.job.candidates.is_empty() {
            let shapes = [self.shape(1.0), self.shape(ROOMY), self.current.clone()];
            let [tight, ..] = shapes.clone().map(|shape| self.batched(shape));
            all.extend(shapes.into_iter().flat_map(|shape| [self.batched(shape.clone()), shape]));
            all.extend(self.neighbours(&tight));
            for candidate in &mut all[1..] {
                *candidate = self.job.spread_over(candidate.workers, candidate.clone());
            }
        } else {
            let workers = |listed: &Sizing| listed.workers.min(self.room.most_workers(self.job));
            all.extend(
                self.job
                    .candidates
                    .iter()
                    .map(|it| Sizing { workers: workers(it), ..self.job.with_pins(it) }),
            );
        }
        let mut distinct = Vec::new();
        for candidate in all {
            if !distinct.contains(&candidate) {
                distinct.push(candidate);
            }
        }
        distinct
    }

    /// The fewest executors and workers with which none is busier than its target, or than `most`.
    fn shape(&self, most: f64) -> Sizing {
        let Self { job, room, baseline, demand, current, .. } = *self;
        // Waiting for credit takes a little of each executor's time.
        let aim = |target: f64| target.min(most) * 0.97;
        let executors = demand.stages.iter().zip(&baseline.stages).map(|(stage, cost)| {
            let aim = aim(stage.target);
            let spare = (aim - stage.busy * cost.skew).max(aim / 4.0);
            ((stage.busy * (1.0 - cost.skew) / spare).ceil() as usize)
                .clamp(stage.least, stage.most.max(stage.least))
        });
        let mut shape = Sizing { executors: executors.collect(), ..current.clone() };
        let (mut heads, mut chains) =
            (Vec::from_iter(0..job.stages.len()), Vec::from_iter(demand.stages.iter().map(|it| it.busy)));
        for (at, stage) in job.stages.iter().enumerate() {
            let head = stage.inputs.first().map_or(at, |input| heads[*input]);
            let fits = chains[head] + chains[at] <= aim(demand.stages[at].target);
            shape.fused[at] = job.can_fuse(&shape, at) && (fits || job.cores == 1);
            if shape.fused[at] {
                (heads[at], chains[head]) = (head, chains[head] + chains[at]);
            }
        }
        let Usage { cores, memory_bytes } = Usage::of(job, baseline, &shape, demand.rate);
        let needed =
            room.workers_for(job, cores.max(demand.cores()) / (TARGET * 0.97), memory_bytes / MEMORY_SHARE);
        Sizing { workers: needed.max(demand.kept_workers.min(shape.threads())), ..shape }
    }

    /// With the largest batches that stay quick, and then the longest linger that keeps the objective.
    pub(super) fn batched(&self, mut sizing: Sizing) -> Sizing {
        let job = self.job;
        if job.pinned_batch_rows.is_none() && self.demand.stages.iter().any(|stage| stage.busy > 0.0) {
            let is_quick = |rows: &usize| {
                let full = Sizing { batch_rows: *rows, linger: Duration::MAX, ..sizing.clone() };
                let Pressure { batch, work, .. } = self.pressure(&full);
                batch <= planned_batch(job, self.demand)
                    && work <= job.objective.latency.as_secs_f64() * WORK_SHARE
            };
            let most = visits::largest_batch(self.baseline);
            let sizes = Vec::from_iter((MIN_ROWS.ilog2()..=most.ilog2()).map(|power| 1 << power));
            sizing.batch_rows = sizes[sizes.partition_point(is_quick).saturating_sub(1)];
        }
        let is_prompt = |linger: &u64| {
            let lazy = Sizing { linger: Duration::from_millis(*linger), ..sizing.clone() };
            lazy.linger <= job.objective.latency.mul_f64(LINGER_SHARE)
                && self.pressure(&lazy).latency
                    <= job.objective.latency.as_secs_f64() * self.demand.latency_share
        };
        let longest =
            Duration::from_millis(LINGERS_MS[LINGERS_MS.partition_point(is_prompt).saturating_sub(1)]);
        Sizing { linger: job.pinned_linger.unwrap_or(longest), ..sizing }
    }

    /// Each differs in one setting, in case the models know better than the estimate.
    fn neighbours(&self, of: &Sizing) -> Vec<Sizing> {
        let job = self.job;
        let shorter = LINGERS_MS.iter().map(|it| Duration::from_millis(*it)).rfind(|it| *it <= of.linger / 2);
        let queues = QUEUES_MS.map(|it| job.pinned_queue.unwrap_or(Duration::from_millis(it)));
        let others = [
            Sizing { workers: self.current.workers, ..of.clone() },
            Sizing { workers: (of.workers + 1).min(self.room.most_workers(job)), ..of.clone() },
            Sizing { linger: job.pinned_linger.or(shorter).unwrap_or(of.linger), ..of.clone() },
            Sizing {
                batch_rows: job.pinned_batch_rows.unwrap_or((of.batch_rows / 4).max(MIN_ROWS)),
                ..of.clone()
            },
        ];
        others.into_iter().chain(queues.map(|queue| Sizing { queue, ..of.clone() })).collect()
    }
}
