//! A job as a fluid: rows flow at the rate of its tightest stage, or of its cores, and the rest wait at the source.

use std::time::Duration;

use rand::prelude::*;
use rand_distr::StandardNormal;

use crate::wording::MEGABYTE;
use crate::{Job, Room, Sample, Sizing, StageSample, Supply, ratio};

/// CPU seconds for each batch: in any stage, on an executor of its own, in a subprocess, and between workers.
const BATCH: f64 = 50e-6;
const HANDOVER: f64 = 110e-6;
const PIPE: f64 = 500e-6;
const NETWORK: f64 = 150e-6;
const REMOTE_ROW: f64 = 0.05e-6;
const IDLE_WORKER_CORES: f64 = 0.003;
/// Workers share the pages of their program.
const PROGRAM_BYTES: f64 = 6.0 * MEGABYTE;
const WORKER_BYTES: f64 = 7.0 * MEGABYTE;
const SUBPROCESS_BYTES: f64 = 5.0 * MEGABYTE;
const THREAD_BYTES: f64 = 0.15 * MEGABYTE;
const ROW_BYTES: f64 = 8.0;
/// Rows cost this much more when every core is busy.
const CONTENTION: f64 = 0.2;
/// A move holds rows for this many seconds, and longer by the state that changes workers.
const PAUSE: f64 = 0.01;
const BYTES_A_SECOND: f64 = 250e6;
/// The CPU seconds that it takes to start a worker or a subprocess.
const SPAWN: f64 = 0.03;

/// What a stage truly costs.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// Seconds a row: on a core, and waiting.
    pub cpu: f64,
    pub wait: f64,
    /// The CPU seconds more for a row that comes from another thread.
    pub crossing: f64,
    /// The CPU seconds for each key that a batch has.
    pub visit: f64,
    pub selectivity: f64,
    /// The most rows a second that it emits.
    pub most_out: f64,
    /// The rows a second that a service which it calls can take, however many executors call it.
    pub outside_limit: f64,
    /// The share of its rows that have one key.
    pub hot_share: f64,
    pub keys: f64,
    pub state_bytes: f64,
}

impl Cost {
    pub fn of(cpu: f64) -> Self {
        Self {
            cpu,
            wait: 0.0,
            crossing: 0.0,
            visit: 0.0,
            selectivity: 1.0,
            most_out: f64::MAX,
            outside_limit: f64::MAX,
            hot_share: 0.0,
            keys: 0.0,
            state_bytes: 0.0,
        }
    }
}

/// Its job is a chain of stages.
pub struct Engine {
    pub job: Job,
    pub room: Room,
    pub costs: Vec<Cost>,
    pub sizing: Sizing,
    pub backlog: f64,
    /// Seconds of latency that no setting removes.
    pub delay: f64,
    /// The standard deviation of the machines' speed, as a share of it.
    pub noise: f64,
    now: Duration,
    /// The slow part of the noise, in standard deviations.
    weather: f64,
    /// What the last move takes from the next tick: seconds of pause, and of CPU.
    debt: (f64, f64),
    random: StdRng,
}

/// A sizing at a steady rate. The stages' numbers are for one second.
pub(super) struct Flow {
    pub stages: Vec<StageSample>,
    pub cores: f64,
    pub memory_bytes: f64,
    /// Of the busiest executor, or of the cores.
    pub utilisation: f64,
    /// The seconds that a batch takes through the stages.
    pub work: f64,
}

impl Engine {
    pub fn new(job: Job, room: Room, costs: Vec<Cost>, seed: u64) -> Self {
        let (backlog, delay, now, weather, debt) = Default::default();
        let (sizing, random) = (job.initial_sizing(), StdRng::seed_from_u64(seed));
        Self { job, room, costs, sizing, backlog, delay, noise: 0.04, now, weather, debt, random }
    }

    pub fn reconfigure(&mut self, to: Sizing) {
        let (from, mut started, mut moved) =
            (&self.sizing, to.workers.saturating_sub(self.sizing.workers), 0.0);
        for (at, (stage, cost)) in self.job.stages.iter().zip(&self.costs).enumerate() {
            started += usize::from(stage.spawns) * to.executors[at].saturating_sub(from.executors[at]);
            let homes = [from, &to].map(|it| it.executors[at].min(it.workers) as f64);
            moved += cost.state_bytes * (1.0 - homes[0].min(homes[1]) / homes[0].max(homes[1]));
        }
        let (copying, starting) = (moved / BYTES_A_SECOND, started as f64 * SPAWN);
        let moves_tasks = from.executors != to.executors || from.workers != to.workers;
        let pause = PAUSE + copying / 10.0 + starting / self.room.cores_for(&self.job, to.workers);
        (self.debt, self.sizing) = ((pause * f64::from(moves_tasks), copying + starting), to);
    }

    pub fn tick(&mut self, rate: f64, length: Duration) -> Sample {
        let (seconds, (pause, spent)) = (length.as_secs_f64(), std::mem::take(&mut self.debt));
        let [slow, quick, late]: [f64; 3] = [(); 3].map(|()| self.random.sample(StandardNormal));
        let kept = (-seconds / 60.0).exp();
        self.weather = self.weather * kept + slow * (1.0 - kept * kept).sqrt();
        let slowness = (self.noise * (self.weather + quick / 2.0)).exp();

        // Batches grow with the rate, so the capacity is found in a few steps.
        let (wanted, running) = (rate + self.backlog / seconds, (1.0 - pause / seconds).max(0.05));
        let (mut taken, mut flow) = (wanted, self.flow(&self.sizing, wanted, slowness));
        for _ in 0..4 {
            if flow.utilisation > running || taken < wanted {
                taken = (taken * running / flow.utilisation).min(wanted);
                flow = self.flow(&self.sizing, taken, slowness);
            }
        }
        let before = std::mem::replace(&mut self.backlog, (wanted - taken) * seconds);
        self.now += length;

        // Linger counts from when a row was due, so a row that has waited in the backlog lingers less.
        let (linger, overdue) = (self.sizing.linger.as_secs_f64(), before.max(self.backlog));
        let waited = (overdue / rate.max(taken).max(1.0)).max(pause).max(linger);
        let latency = waited + (flow.work + 0.002) * (10.0 * self.noise * late).exp() + self.delay;
        let mut stages: Vec<_> = flow.stages.into_iter().map(|it| over(it, seconds)).collect();
        stages[0].supply = Some(Supply::Arriving { rows: rate * seconds, backlog: self.backlog });
        Sample {
            at: self.now,
            interval: length,
            stages,
            latency: (taken > 0.0).then(|| Duration::from_secs_f64(latency)),
            cpu: flow.cores * seconds + spent,
            memory_bytes: flow.memory_bytes,
            room: self.room,
        }
    }

    pub(super) fn flow(&self, sizing: &Sizing, rate: f64, slowness: f64) -> Flow {
        let (workers, available) = (sizing.workers as f64, self.room.cores_for(&self.job, sizing.workers));
        let crowding = (rate * self.costs.iter().take(3).map(|it| it.cpu).sum::<f64>() / available).min(1.0);
        let slowness = slowness * (1.0 + CONTENTION * crowding * crowding);
        let mut flow = Flow {
            stages: Vec::new(),
            cores: workers * IDLE_WORKER_CORES,
            memory_bytes: PROGRAM_BYTES + workers * WORKER_BYTES + sizing.threads() as f64 * THREAD_BYTES,
            utilisation: 0.0,
            work: 0.0,
        };
        let flushes = 1.0 / sizing.linger.as_secs_f64().max(1e-3);
        let (mut rows, mut senders, mut batches, mut chain) = (rate, 1.0, 0.0, 0.0);
        for (at, (stage, cost)) in self.job.stages.iter().zip(&self.costs).enumerate() {
            let (executors, is_own) = (sizing.executors[at] as f64, !sizing.fused[at]);
            if is_own {
                let channels = senders * if stage.keyed { executors } else { 1.0 };
                (batches, chain) = ((rows / sizing.batch_rows as f64).max(flushes * channels).min(rows), 0.0);
            }
            let remote = if at == 0 { 0.0 } else { 1.0 - 1.0 / executors.max(senders).min(workers) };
            let keys = cost.keys / executors;
            let visited = -keys * (-ratio(rows, batches * keys)).exp_m1();
            let each_batch = BATCH + PIPE * f64::from(stage.spawns) + visited * cost.visit;
            let cpu =
                (rows * (cost.cpu + cost.crossing * f64::from(is_own)) + batches * each_batch) * slowness;
            let busy = cpu.max(rows * executors / cost.outside_limit) + rows * cost.wait;
            // Keys fall on executors unevenly, and the more so the fewer there are for each.
            let uneven = if stage.keyed {
                1.0 + (executors * executors.ln() / cost.keys.max(1.0)).sqrt()
            } else {
                1.0
            };
            let busiest = busy * (cost.hot_share + (1.0 - cost.hot_share) * uneven / executors).min(1.0);
            chain += busiest * (1.0 + (20e-6 + 100e-6 * remote) / sizing.queue.as_secs_f64());
            flow.utilisation = flow.utilisation.max(chain);
            flow.work += ratio(busy, batches)
                * (1.0 + 0.5 * chain.min(0.95) / (1.0 - chain.min(0.95)) / executors.sqrt());
            flow.cores += cpu
                + (batches * (HANDOVER * f64::from(is_own) + NETWORK * remote) + rows * remote * REMOTE_ROW)
                    * slowness;
            flow.memory_bytes += cost.state_bytes
                + executors
                    * (SUBPROCESS_BYTES * f64::from(stage.spawns) + 4.0 * ROW_BYTES * ratio(rows, batches));
            let rows_out = (rows * cost.selectivity).min(cost.most_out);
            let (state_keys, state_bytes, bytes_out) = (cost.keys, cost.state_bytes, rows_out * ROW_BYTES);
            flow.stages.push(StageSample {
                rows_in: rows,
                rows_out,
                busy,
                busiest,
                cpu,
                state_keys,
                state_bytes,
                bytes_out,
                supply: None,
            });
            (rows, senders) = (rows_out, if at == 0 { 1.0 } else { executors });
        }
        flow.utilisation = flow.utilisation.max(flow.cores / available);
        flow
    }
}

fn over(second: StageSample, seconds: f64) -> StageSample {
    let StageSample { rows_in, rows_out, busy, busiest, cpu, bytes_out, .. } = second;
    let [rows_in, rows_out, busy, busiest, cpu, bytes_out] =
        [rows_in, rows_out, busy, busiest, cpu, bytes_out].map(|it| it * seconds);
    StageSample { rows_in, rows_out, busy, busiest, cpu, bytes_out, ..second }
}
