//! The sizings worth weighing: for each number of workers, the fewest executors at a few margins, and their batching.
//!
//! They are drawn up by the prior alone, which is cheap. The `planner` then judges them with the models.

use std::time::Duration;

use super::planner::{LATENCY_SHARE, Planner, TARGET};
use super::prediction::{Machine, Prediction};
use super::{memory, prior};
use crate::batching::{self, LINGER_SHARE, MAX_ROWS, MIN_ROWS, USUAL_QUEUE};
use crate::{Sizing, ratio};

/// How busy the executors of each shape would be. The last hardly queue, which a tight objective may need.
const AIMS: [f64; 4] = [0.9, 0.82, 0.68, 0.5];
/// A change of executors changes their costs a little, so a shape is fitted this many times.
const FITTINGS: usize = 2;
/// Numbers of workers are tried from this share of what the CPU alone needs, each more than the last by the factor.
const FEWEST_WORKERS_SHARE: f64 = 0.8;
const WORKER_FACTOR: f64 = 1.07;
/// No count of cores bounds a stage that waits, so one move multiplies its executors by this at most.
const MAX_GROWTH: usize = 16;
/// A stage that cannot keep up gets the fewest executors that come within this factor of the best.
const NEARLY_BEST: f64 = 1.06;
/// A stage that needs more than this share of a worker's cores has as many executors on each.
const HEAVY: f64 = 0.25;
const LINGERS_MS: [u64; 15] = [0, 1, 2, 5, 10, 15, 25, 35, 50, 70, 100, 150, 250, 500, 1000];
/// The largest batches, which are tried where the usual ones would not keep up. They fit a core's cache.
const LARGEST_ROWS: usize = 65_536;
const LARGEST_BYTES: f64 = (1 << 20) as f64;
/// A full batch may keep an executor for this share of the objective, and for these seconds.
const BATCH_SHARE: f64 = 0.2;
const BATCH_SECONDS: f64 = 0.1;
/// Batches grow only as far as still larger ones would save this factor of CPU.
const WORTH_LARGER: f64 = 1.04;
/// Markers wait behind a batch, so one that takes more seconds is too large even for a job that is behind.
pub const LONGEST_BATCH_SECONDS: f64 = 1.0;
/// Credit takes longer to come back from another machine, so queues there are deeper, up to this share of the objective.
const REMOTE_QUEUE: Duration = Duration::from_millis(20);
const QUEUE_SHARE: f64 = 0.05;

impl Planner<'_> {
    /// The current sizing is first.
    pub(super) fn candidates(&self) -> Vec<Sizing> {
        let mut all = vec![self.current.clone()];
        let mut add = |candidate: Sizing| {
            if !all.contains(&candidate) {
                all.push(candidate);
            }
        };
        let most = self.sample.room.most_workers(self.job);
        for listed in &self.job.candidates {
            add(Sizing { workers: listed.workers.min(most), ..self.job.with_pins(listed) });
        }
        if self.job.candidates.is_empty() {
            add(self.batched(self.current.clone(), MAX_ROWS, batching::longest_linger(self.job)));
            for workers in self.worker_counts() {
                AIMS.into_iter().flat_map(|aim| self.shapes(workers, aim)).for_each(&mut add);
            }
        }
        all
    }

    /// From too few to plainly enough. An input without end would take every machine, so it gets no more.
    fn worker_counts(&self) -> Vec<usize> {
        let Self { job, sample, baseline, current, demand, .. } = *self;
        let most = sample.room.most_workers(job);
        let least = job.limits.min_workers.min(most);
        let most = most.min(sample.room.machines).max(least);
        let mut counts = vec![current.workers.clamp(least, most)];
        if sample.is_unlimited() {
            return counts;
        }
        let for_cpu =
            demand.rate * baseline.cpu_per_row() / self.machine(1).cores.max(sample.room.spare_cores);
        let mut workers = ((FEWEST_WORKERS_SHARE * for_cpu) as usize).clamp(least, most);
        loop {
            counts.push(workers);
            let shape = self.shape(workers, AIMS[AIMS.len() - 1], self.current);
            let is_roomy = self.estimate(&shape).utilisation() < AIMS[2]
                && memory::state_load(job, &sample.room, baseline, &shape, demand.state_growth) < AIMS[2];
            if is_roomy || workers == most {
                return counts;
            }
            workers = ((workers as f64 * WORKER_FACTOR) as usize).clamp(workers + 1, most);
        }
    }

    /// With the usual batching, with the job's own unless that is lazier, and with the largest if that takes more rows.
    fn shapes(&self, workers: usize, aim: f64) -> Vec<Sizing> {
        let usual_linger = batching::longest_linger(self.job);
        let kept = self.shape(workers, aim, self.current);
        let usual = self.shape(workers, aim, &self.batched(kept.clone(), MAX_ROWS, usual_linger));
        let estimate = self.estimate(&usual);
        let large = (estimate.utilisation() > TARGET).then(|| {
            let rows = ((LARGEST_BYTES / self.baseline.row_bytes) as usize).clamp(MAX_ROWS, LARGEST_ROWS);
            self.batched(usual.clone(), rows, self.job.objective.latency.mul_f64(LINGER_SHARE))
        });
        let large = large.filter(|large| {
            self.estimate_at(large, estimate.rate).utilisation() * NEARLY_BEST < estimate.utilisation()
        });
        let kept = Some(kept).filter(|kept| kept.linger <= usual_linger);
        kept.into_iter().chain([usual]).chain(large).collect()
    }

    /// At the demand, or at as much of it as the sizing could take.
    pub(super) fn estimate(&self, sizing: &Sizing) -> Prediction {
        let mut estimate = self.estimate_at(sizing, self.demand.rate);
        for _ in 0..FITTINGS {
            if estimate.utilisation() > 1.0 {
                estimate = self.estimate_at(sizing, estimate.rate / estimate.utilisation());
            }
        }
        estimate
    }

    fn estimate_at(&self, sizing: &Sizing, rate: f64) -> Prediction {
        let costs = prior::costs(self.baseline, sizing, rate);
        Prediction::new(self.baseline, costs, sizing, rate, self.machine(sizing.workers))
    }

    /// The fewest executors on so many workers with which none is busier than `aim`.
    fn shape(&self, workers: usize, aim: f64, batching: &Sizing) -> Sizing {
        let remote_queue = REMOTE_QUEUE.min(self.job.objective.latency.mul_f64(QUEUE_SHARE)).max(USUAL_QUEUE);
        let queue = match workers {
            same if same == self.current.workers => self.current.queue,
            1 => USUAL_QUEUE,
            _ => remote_queue,
        };
        let mut shape = Sizing { workers, queue: self.job.pinned_queue.unwrap_or(queue), ..batching.clone() };
        for _ in 0..FITTINGS {
            let estimate = self.estimate(&shape);
            let loads = self.attainable_loads(&estimate, workers);
            for (at, load) in loads.iter().enumerate() {
                shape.executors[at] = self.executors(at, *load, aim, &estimate, workers);
            }
            self.fuse(&mut shape, loads, aim, estimate.machine);
        }
        shape
    }

    /// The executors that each stage would keep busy, at as much of the demand as these workers could take.
    fn attainable_loads(&self, estimate: &Prediction, workers: usize) -> Vec<f64> {
        let stages = self.baseline.stages.iter().enumerate();
        let rows = |reach: f64| self.demand.rate * reach;
        let loads = Vec::from_iter(
            stages
                .clone()
                .map(|(at, stage)| rows(stage.reach) * estimate.costs.seconds_per_row(at, estimate.machine)),
        );
        let overloads = stages.map(|(at, stage)| {
            let widest = loads[at] * stage.executor_share(self.most_executors(at, workers));
            widest.max(ratio(rows(stage.reach), self.guard.ceiling(at).unwrap_or(0.0)))
        });
        let of_cores = estimate.cores_at(self.demand.rate) / (estimate.machine.cores * workers as f64);
        let overload = overloads.fold(of_cores.max(1.0), f64::max);
        loads.into_iter().map(|load| load / overload).collect()
    }

    pub(super) fn most_executors(&self, at: usize, workers: usize) -> usize {
        let stage = &self.job.stages[at];
        let now = self.current.executors[at];
        let threads =
            (self.sample.room.cores_for(self.job, workers) / workers as f64).ceil() as usize * workers;
        match stage.is_free() {
            true if stage.waits => stage.max_executors.min(threads.max(now * MAX_GROWTH)),
            true => stage.max_executors.min(threads),
            false => stage.pinned.unwrap_or(now),
        }
    }

    fn executors(&self, at: usize, load: f64, aim: f64, estimate: &Prediction, workers: usize) -> usize {
        let stage = &self.job.stages[at];
        let cost = &self.baseline.stages[at];
        let most = self.most_executors(at, workers);
        if !stage.is_free() {
            return most;
        }
        let allowed = aim.max(NEARLY_BEST * load * cost.executor_share(most));
        // A job that is behind gives nothing back until it has caught up.
        let least = if self.demand.is_behind() && workers >= self.current.workers {
            self.current.executors[at]
        } else {
            1
        };
        let fewest =
            (least..most).find(|executors| load * cost.executor_share(*executors) <= allowed).unwrap_or(most);
        let cores =
            load * ratio(estimate.costs.cpu[at], estimate.costs.seconds_per_row(at, estimate.machine));
        let is_heavy = cores > HEAVY * estimate.machine.cores && !cost.inputs.is_empty();
        if stage.spreads || is_heavy { fewest.next_multiple_of(workers).min(most) } else { fewest }
    }

    /// Joins stages while their one executor stays within the aim, or has no other core to gain.
    fn fuse(&self, shape: &mut Sizing, mut loads: Vec<f64>, aim: f64, machine: Machine) {
        let has_one_thread = shape.workers == 1 && machine.cores <= machine.speed;
        let mut heads = Vec::from_iter(0..loads.len());
        for (at, stage) in self.job.stages.iter().enumerate() {
            let head = stage.inputs.first().map_or(at, |input| heads[*input]);
            shape.fused[at] =
                self.job.can_fuse(shape, at) && (has_one_thread || loads[head] + loads[at] <= aim);
            if shape.fused[at] {
                heads[at] = head;
                loads[head] += loads[at];
            }
        }
    }

    /// With batches that are cheap and stay quick, and then the longest linger that keeps the objective.
    ///
    /// Smaller batches never add throughput. So they are cut for latency only while the job keeps up.
    fn batched(&self, mut sizing: Sizing, most_rows: usize, longest_linger: Duration) -> Sizing {
        let Self { job, current, demand, .. } = *self;
        let objective = job.objective.latency.as_secs_f64();
        let full = |batch_rows: usize| {
            let full = Sizing { batch_rows, linger: Duration::MAX, ..sizing.clone() };
            self.estimate_at(&full, demand.rate.max(most_rows as f64))
        };
        let sizes = Vec::from_iter((MIN_ROWS.ilog2()..=most_rows.ilog2()).map(|power| 1 << power));
        let quick = sizes
            .partition_point(|rows| full(*rows).batch_time <= BATCH_SECONDS.min(BATCH_SHARE * objective));
        let fitting = sizes[quick.saturating_sub(1)];
        let may_cut = match demand.is_behind() {
            true => full(current.batch_rows).batch_time > LONGEST_BATCH_SECONDS,
            false => self.estimate(&sizing).safe_latency > LATENCY_SHARE * objective,
        };
        let least_cores = WORTH_LARGER * full(fitting).cores;
        let is_enough = |rows: &usize| *rows >= fitting || full(*rows).cores <= least_cores;
        let rows = match current.batch_rows {
            now if full(fitting).batch_time == 0.0 => now,
            now if may_cut && fitting < now => fitting,
            now if is_enough(&now) => now,
            _ => sizes.iter().copied().find(is_enough).unwrap_or(fitting),
        };
        sizing.batch_rows = job.pinned_batch_rows.unwrap_or(rows);

        let lingers =
            LINGERS_MS.map(Duration::from_millis).into_iter().filter(|linger| *linger < longest_linger);
        let lingers = Vec::from_iter(lingers.chain([longest_linger]));
        let is_prompt = |linger: &Duration| {
            self.estimate(&Sizing { linger: *linger, ..sizing.clone() }).safe_latency
                <= LATENCY_SHARE * objective
        };
        let mut linger = lingers[lingers.partition_point(is_prompt).saturating_sub(1)];
        if demand.is_behind() {
            linger = linger.max(current.linger);
        }
        Sizing { linger: job.pinned_linger.unwrap_or(linger), ..sizing }
    }
}
