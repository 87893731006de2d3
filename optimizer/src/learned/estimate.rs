//! What follows from how the engine is built: how a sizing's use and latency differ from those of the baseline.
//!
//! The constants need only be of the right size. They give the direction of a move before the models know
//! the job, and each measurement replaces the baseline.

use isobar_types::display::MEGABYTE;

use super::baseline::Baseline;
use super::demand::{Demand, StageDemand};
use super::visits;
use crate::{Job, Sizing, ratio};

/// CPU seconds: for a stage to take a batch, to wake an executor for it, to send it to another worker, and
/// for a subprocess to answer for it.
const BATCH: f64 = 15e-6;
const WAKE: f64 = 40e-6;
const SEND: f64 = 80e-6;
const ROUND_TRIP: f64 = 150e-6;
/// CPU seconds for a byte to cross between workers.
const REMOTE_BYTE: f64 = 2e-9;
const IDLE_WORKER_CORES: f64 = 0.002;
const IDLE_EXECUTOR_CORES: f64 = 0.0001;
const WORKER_BYTES: f64 = 16.0 * MEGABYTE;
const SUBPROCESS_BYTES: f64 = 10.0 * MEGABYTE;
const EXECUTOR_BYTES: f64 = 0.2 * MEGABYTE;
/// The seconds until an executor's credit comes back, in its worker and from another.
const REFILL: [f64; 2] = [20e-6, 150e-6];
/// A source cannot release batches more often than timers fire.
const SHORTEST_LINGER: f64 = 0.5e-3;

#[derive(Clone, Copy)]
pub struct Usage {
    pub cores: f64,
    pub memory_bytes: f64,
}

/// Batches a second into each stage, given its rows a second.
fn batches(job: &Job, sizing: &Sizing, rate: impl Fn(usize) -> f64) -> Vec<f64> {
    let flushes = 1.0 / sizing.linger.as_secs_f64().max(SHORTEST_LINGER);
    let mut batches: Vec<f64> = Vec::new();
    for (at, stage) in job.stages.iter().enumerate() {
        let tasks =
            |input: &usize| if job.stages[*input].inputs.is_empty() { 1 } else { sizing.executors[*input] };
        let senders = stage.inputs.iter().map(tasks).sum::<usize>().max(1);
        let channels = senders * if stage.keyed { sizing.executors[at] } else { 1 };
        let own = (rate(at) / sizing.batch_rows as f64).max(flushes * channels as f64);
        batches.push(if sizing.fused[at] { batches[stage.inputs[0]] } else { own }.min(rate(at)));
    }
    batches
}

impl Usage {
    /// All but the work on the rows themselves, and the state.
    pub fn overhead(job: &Job, baseline: &Baseline, sizing: &Sizing, rate: f64) -> Self {
        let (workers, threads) = (sizing.workers as f64, sizing.threads() as f64);
        let mut cores = workers * IDLE_WORKER_CORES + threads * IDLE_EXECUTOR_CORES;
        let mut memory_bytes = workers * WORKER_BYTES + threads * EXECUTOR_BYTES;
        let rate = |at: usize| rate * baseline.stages[at].reach;
        for ((at, stage), batches) in job.stages.iter().enumerate().zip(batches(job, sizing, rate)) {
            let (executors, spawns) = (sizing.executors[at] as f64, f64::from(stage.spawns));
            let widest =
                stage.inputs.iter().map(|input| sizing.executors[*input].max(sizing.executors[at])).max();
            let remote = 1.0 - 1.0 / widest.unwrap_or(1).min(sizing.workers) as f64;
            cores +=
                batches * (BATCH + WAKE * f64::from(!sizing.fused[at]) + SEND * remote + ROUND_TRIP * spawns);
            cores += rate(at) * baseline.row_bytes * remote * REMOTE_BYTE;
            let in_flight = ratio(rate(at), batches) * executors + rate(at) * sizing.queue.as_secs_f64();
            memory_bytes += executors * spawns * SUBPROCESS_BYTES + in_flight * baseline.row_bytes;
        }
        Self { cores, memory_bytes }
    }

    pub fn of(job: &Job, baseline: &Baseline, sizing: &Sizing, rate: f64) -> Self {
        if job.restart.is_some() {
            return Self { cores: sizing.threads() as f64, memory_bytes: 0.0 };
        }
        let (then, now) = (
            Self::overhead(job, baseline, &baseline.sizing, baseline.rate),
            Self::overhead(job, baseline, sizing, rate),
        );
        // The overhead cannot have been more than nearly all that was measured.
        let fit = |overhead: f64, measured: f64| {
            if measured > 0.0 { (0.9 * measured / overhead).min(1.0) } else { 1.0 }
        };
        let (cpu_fit, memory_fit) =
            (fit(then.cores, baseline.cores), fit(then.memory_bytes, baseline.memory_bytes));
        // What is left may be a cost of its own at a low rate, so more rows cost what the stages measured.
        let rest = (baseline.cores - then.cores * cpu_fit).max(0.0);
        let per_row = if baseline.rate > 0.0 {
            (rest / baseline.rate).min(1.2 * baseline.cpu_per_row())
        } else {
            baseline.cpu_per_row()
        };
        let factors = visits::factors(job, baseline, sizing, |at| rate * baseline.stages[at].reach);
        let shared =
            baseline.stages.iter().zip(factors).map(|(it, factor)| it.reach * it.cpu * (factor - 1.0));
        let change = ratio(shared.sum(), baseline.cpu_per_row());
        Self {
            cores: rest + (rate - baseline.rate + rate * change) * per_row + now.cores * cpu_fit,
            memory_bytes: (baseline.memory_bytes - then.memory_bytes * memory_fit).max(0.0)
                + now.memory_bytes * memory_fit,
        }
    }
}

/// How hard a demand presses on a sizing.
pub struct Pressure {
    /// For each stage, of its busiest executor, with all that is fused onto that.
    pub utilisation: Vec<f64>,
    /// The most seconds that any executor spends on a batch.
    pub batch: f64,
    /// The seconds that a batch takes along the longest path, queues included.
    pub work: f64,
    pub latency: f64,
}

impl Pressure {
    pub fn on(job: &Job, baseline: &Baseline, sizing: &Sizing, demand: &Demand) -> Self {
        let (queue, count) = (sizing.queue.as_secs_f64(), job.stages.len());
        let rate = |at: usize| ratio(demand.stages[at].busy, demand.stages[at].seconds_per_row);
        let (batches, measured) = (batches(job, sizing, rate), batches(job, &baseline.sizing, rate));
        let (mut heads, mut loads, mut times) =
            (Vec::from_iter(0..count), vec![0.0; count], vec![0.0; count]);
        let factors = visits::factors(job, baseline, sizing, rate);
        let stalling = 1.0 + REFILL[usize::from(sizing.workers > 1)] / queue;
        for (at, stage) in job.stages.iter().enumerate() {
            heads[at] = if sizing.fused[at] { heads[stage.inputs[0]] } else { at };
            let StageDemand { busy, on_core, .. } = demand.stages[at];
            let work = busy * (1.0 + on_core.min(1.0) * (factors[at].max(visits::RELIED_ON) - 1.0));
            let busy = (work + BATCH * (batches[at] - measured[at])).max(busy / 2.0)
                * if job.stages[heads[at]].inputs.is_empty() { 1.0 } else { stalling };
            loads[heads[at]] += busy * baseline.stages[at].share(sizing.executors[at]);
            times[heads[at]] += ratio(work, batches[at]);
        }
        let mut paths = vec![0.0; count];
        for (at, stage) in job.stages.iter().enumerate() {
            let full = loads[at].min(1.0).powi(4);
            let before = stage.inputs.iter().map(|input| paths[*input]).fold(0.0, f64::max);
            // A shuffled batch goes to whichever executor is free first, unless a rise has filled all their queues.
            let takers = if demand.is_certain && !stage.keyed { sizing.executors[at] } else { 1 };
            paths[at] = before + times[at] + full * (2.0 * times[at] / takers as f64 + queue);
        }
        let work = paths.into_iter().fold(0.0, f64::max);
        Self {
            utilisation: heads.into_iter().map(|head| loads[head]).collect(),
            batch: times.into_iter().fold(0.0, f64::max),
            work,
            latency: baseline.lingers * sizing.linger.as_secs_f64() + work + baseline.slack,
        }
    }

    pub fn busiest(&self) -> f64 {
        self.utilisation.iter().copied().fold(0.0, f64::max)
    }
}

/// The CPU seconds that a move takes.
pub fn cost_of_move(job: &Job, baseline: &Baseline, from: &Sizing, to: &Sizing) -> f64 {
    const STARTING_A_PROCESS: f64 = 0.05;
    const MOVING_A_BYTE: f64 = 4e-9;
    if let Some(restart) = job.restart {
        return restart.as_secs_f64() * to.threads() as f64;
    }
    let (mut started, mut moved) = (to.workers.saturating_sub(from.workers), 0.0);
    for (at, stage) in job.stages.iter().enumerate() {
        let (before, after) = (from.executors[at], to.executors[at]);
        started += if stage.spawns { after.saturating_sub(before) } else { 0 };
        let (before, after) = (before.min(from.workers), after.min(to.workers));
        moved +=
            baseline.stages[at].state_bytes * ratio(before.abs_diff(after) as f64, before.max(after) as f64);
    }
    started as f64 * STARTING_A_PROCESS + moved * MOVING_A_BYTE
}
