//! How costs change with the sizing and the rate, going by how the engine is built.
//!
//! The constants need only be of the right size. They give the direction, and the `predictor` learns the rest.

use isobar_types::display::MEGABYTE;

use super::measurement::Measurement;
use super::prediction::Costs;
use crate::{Sizing, ratio};

/// CPU seconds: for a stage to take a batch, to wake an executor for it, to send it to another worker, and
/// for a subprocess to answer for it.
const BATCH: f64 = 15e-6;
const WAKE: f64 = 40e-6;
const SEND: f64 = 80e-6;
const ROUND_TRIP: f64 = 150e-6;
/// CPU seconds for a byte to cross between workers.
const REMOTE_BYTE: f64 = 2e-9;
const IDLE_WORKER_CORES: f64 = 0.002;
pub const WORKER_BYTES: f64 = 16.0 * MEGABYTE;
const SUBPROCESS_BYTES: f64 = 10.0 * MEGABYTE;
const EXECUTOR_BYTES: f64 = 0.2 * MEGABYTE;
/// A source cannot release batches more often than timers fire.
const SHORTEST_LINGER_SECONDS: f64 = 0.5e-3;
/// No more than this share of what was measured can have been overhead.
const MOST_OVERHEAD: f64 = 0.9;

/// What enters one stage each second.
#[derive(Clone, Copy)]
pub struct Traffic {
    pub rows: f64,
    pub batches: f64,
    /// The share of them that come from another worker.
    pub remote: f64,
}

impl Traffic {
    /// For each stage, when the sources give `rate` rows a second.
    pub fn of(baseline: &Measurement, sizing: &Sizing, rate: f64) -> Vec<Self> {
        let flushes = sizing.linger.as_secs_f64().max(SHORTEST_LINGER_SECONDS).recip();
        let tasks = |at: usize| match baseline.stages[at].inputs.is_empty() {
            true => sizing.executors[at].min(sizing.workers),
            false => sizing.executors[at],
        };
        let mut traffic: Vec<Self> = Vec::new();
        for (at, stage) in baseline.stages.iter().enumerate() {
            let rows = rate * stage.reach;
            let senders = stage.inputs.iter().map(|input| tasks(*input)).sum::<usize>();
            let channels = if stage.inputs.is_empty() { tasks(at) } else { senders }
                * if stage.keyed { tasks(at) } else { 1 };
            let own = (rows / sizing.batch_rows as f64).max(flushes * channels as f64);
            let batches = stage
                .inputs
                .first()
                .filter(|_| sizing.fused[at])
                .map_or(own, |input| traffic[*input].batches);

            let stays_local = stage.inputs.is_empty() || (!stage.keyed && senders == tasks(at));
            let places = if stays_local { 1 } else { senders.max(tasks(at)).min(sizing.workers) };
            traffic.push(Self { rows, batches: batches.min(rows), remote: 1.0 - 1.0 / places as f64 });
        }
        traffic
    }

    pub fn rows_per_batch(self) -> f64 {
        ratio(self.rows, self.batches).max(1.0)
    }
}

/// All but the work on the rows themselves, and the state.
struct Overhead {
    /// For each stage, the CPU seconds a row.
    stages: Vec<f64>,
    cores: f64,
    memory_bytes: f64,
}

impl Overhead {
    fn of(baseline: &Measurement, sizing: &Sizing, rate: f64) -> Self {
        let workers = sizing.workers as f64;
        let mut overhead = Self {
            stages: Vec::new(),
            cores: workers * IDLE_WORKER_CORES,
            memory_bytes: workers * WORKER_BYTES + sizing.threads() as f64 * EXECUTOR_BYTES,
        };
        for (at, traffic) in Traffic::of(baseline, sizing, rate).into_iter().enumerate() {
            let executors = sizing.executors[at] as f64;
            let spawns = f64::from(baseline.stages[at].spawns);
            overhead.stages.push(ratio(traffic.batches * (BATCH + ROUND_TRIP * spawns), traffic.rows));
            overhead.cores += traffic.batches * (WAKE * f64::from(!sizing.fused[at]) + SEND * traffic.remote);
            overhead.cores += traffic.rows * traffic.remote * baseline.row_bytes * REMOTE_BYTE;
            let in_flight = traffic.rows_per_batch() * executors + traffic.rows * sizing.queue.as_secs_f64();
            overhead.memory_bytes += executors * spawns * SUBPROCESS_BYTES + in_flight * baseline.row_bytes;
        }
        overhead
    }
}

/// The baseline's costs, with its overhead replaced by that of the sizing at the rate.
pub fn costs(baseline: &Measurement, sizing: &Sizing, rate: f64) -> Costs {
    let then = Overhead::of(baseline, &baseline.sizing, baseline.rate);
    let now = Overhead::of(baseline, sizing, rate);
    let mut costs = Costs::measured(baseline);
    for ((cpu, then), now) in costs.cpu.iter_mut().zip(then.stages).zip(now.stages) {
        *cpu = replace(*cpu, then, now, 1.0);
    }
    // Nothing shows whether the rest is for each worker or for each row, so half is taken to be each.
    let more_workers = sizing.workers as f64 / baseline.sizing.workers as f64;
    let more_rows = if baseline.rate > 0.0 { rate / baseline.rate } else { 1.0 };
    costs.overhead_cores =
        replace(costs.overhead_cores, then.cores, now.cores, (more_workers * more_rows).sqrt());
    costs.memory_bytes = replace(costs.memory_bytes, then.memory_bytes, now.memory_bytes, 1.0);
    costs.imbalance = match sizing.workers {
        1 => 1.0,
        same if same == baseline.sizing.workers => costs.imbalance,
        _ => costs.imbalance.max(1.0),
    };
    costs
}

/// `measured` has the overhead `then` in it, and a rest that grows by `growth`.
fn replace(measured: f64, then: f64, now: f64, growth: f64) -> f64 {
    let fit = if measured > 0.0 { (MOST_OVERHEAD * measured / then).min(1.0) } else { 1.0 };
    (measured - then * fit).max(0.0) * growth + now * fit
}
