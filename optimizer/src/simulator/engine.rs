//! A job as a fluid: rows flow at the rate of its tightest stage, or of its cores, and the rest wait at the source.

use std::time::Duration;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::flow::{Cost, CostModel, Flow};
use crate::{Job, Room, Sample, Sizing, StageSample, Supply};

/// A move holds rows for this many seconds, and longer by the state that changes workers.
const PAUSE_SECONDS: f64 = 0.01;
const COPIED_BYTES_PER_SECOND: f64 = 250e6;
/// The CPU seconds that it takes to start a worker or a subprocess.
const SPAWN_CPU_SECONDS: f64 = 0.03;
/// Rows are held for one part in this many of the time that their state takes to copy.
const COPY_PARTS: f64 = 10.0;
/// However long a move pauses, the job runs for this share of a tick.
const MIN_RUNNING_SHARE: f64 = 0.05;
const DEFAULT_NOISE: f64 = 0.04;
/// The slow noise forgets its value over about this long.
const NOISE_SECONDS: f64 = 60.0;
/// Latency varies this many times as much as the machines' speed.
const LATENCY_NOISE: f64 = 10.0;
/// What timers and wake-ups add to every row's latency.
const BASE_LATENCY_SECONDS: f64 = 0.002;
/// Batches grow with the rate, so the capacity is found in this many steps.
const CAPACITY_STEPS: usize = 4;

/// What a move takes from the tick after it.
#[derive(Default)]
struct MoveCost {
    pause_seconds: f64,
    cpu_seconds: f64,
}

/// A simulated job, which is a chain of stages, and its cluster. A test may change any field between ticks.
pub struct Engine {
    /// Its stages and objective, as a policy is told them.
    pub job: Job,
    /// The cluster.
    pub room: Room,
    /// For each stage. No policy sees them.
    pub costs: Vec<Cost>,
    /// How it runs now.
    pub sizing: Sizing,
    /// The rows that wait at the source.
    pub backlog: f64,
    /// Seconds of latency that no setting removes.
    pub delay: f64,
    /// The standard deviation of the machines' speed, as a share of it.
    pub noise: f64,
    now: Duration,
    /// The slow part of the noise, in standard deviations.
    slow_noise: f64,
    last_move: MoveCost,
    random: StdRng,
}

impl Engine {
    /// At the job's initial sizing. The same seed gives the same noise.
    pub fn new(job: Job, room: Room, costs: Vec<Cost>, seed: u64) -> Self {
        Self {
            sizing: job.initial_sizing(),
            job,
            room,
            costs,
            backlog: 0.0,
            delay: 0.0,
            noise: DEFAULT_NOISE,
            now: Duration::ZERO,
            slow_noise: 0.0,
            last_move: MoveCost::default(),
            random: StdRng::seed_from_u64(seed),
        }
    }

    /// Changes the sizing at once. The next tick pays for the move.
    pub fn reconfigure(&mut self, to: Sizing) {
        let from = &self.sizing;
        let mut started = to.workers.saturating_sub(self.sizing.workers);
        let mut moved = 0.0;
        for (at, (stage, cost)) in self.job.stages.iter().zip(&self.costs).enumerate() {
            started += usize::from(stage.spawns) * to.executors[at].saturating_sub(from.executors[at]);
            let homes = [from, &to].map(|sizing| sizing.executors[at].min(sizing.workers) as f64);
            moved += cost.state_bytes * (1.0 - homes[0].min(homes[1]) / homes[0].max(homes[1]));
        }
        let copying = moved / COPIED_BYTES_PER_SECOND;
        let starting = started as f64 * SPAWN_CPU_SECONDS;
        let moves_tasks = from.executors != to.executors || from.workers != to.workers;
        let pause =
            PAUSE_SECONDS + copying / COPY_PARTS + starting / self.room.cores_for(&self.job, to.workers);
        self.last_move =
            MoveCost { pause_seconds: pause * f64::from(moves_tasks), cpu_seconds: copying + starting };
        self.sizing = to;
    }

    /// Runs for `length` with this many rows arriving a second, and gives what was measured.
    pub fn tick(&mut self, rate: f64, length: Duration) -> Sample {
        let seconds = length.as_secs_f64();
        let MoveCost { pause_seconds: pause, cpu_seconds: spent } = std::mem::take(&mut self.last_move);
        let [slow, quick, late]: [f64; 3] = [(); 3].map(|()| self.random.sample(StandardNormal));
        let kept = (-seconds / NOISE_SECONDS).exp();
        self.slow_noise = self.slow_noise * kept + slow * (1.0 - kept * kept).sqrt();
        let slowness = (self.noise * (self.slow_noise + quick / 2.0)).exp();

        let wanted = rate + self.backlog / seconds;
        let running = (1.0 - pause / seconds).max(MIN_RUNNING_SHARE);
        let mut taken = wanted;
        let mut flow = self.flow(&self.sizing, wanted, slowness);
        for _ in 0..CAPACITY_STEPS {
            if flow.utilisation > running || taken < wanted {
                taken = (taken * running / flow.utilisation).min(wanted);
                flow = self.flow(&self.sizing, taken, slowness);
            }
        }
        let before = std::mem::replace(&mut self.backlog, (wanted - taken) * seconds);
        self.now += length;

        // Linger counts from when a row was due, so a row that has waited in the backlog lingers less.
        let linger = self.sizing.linger.as_secs_f64();
        let overdue = before.max(self.backlog);
        let waited = (overdue / rate.max(taken).max(1.0)).max(pause).max(linger);
        let latency = waited
            + (flow.work + BASE_LATENCY_SECONDS) * (LATENCY_NOISE * self.noise * late).exp()
            + self.delay;
        let mut stages: Vec<_> = flow.stages.into_iter().map(|stage| over(stage, seconds)).collect();
        stages[0].supply = Some(Supply::Arriving { rows: rate * seconds, backlog: self.backlog });
        Sample {
            at: self.now,
            interval: length,
            stages,
            latency: (taken > 0.0).then(|| Duration::from_secs_f64(latency)),
            cpu: flow.cores * seconds + spent,
            memory_bytes: flow.memory_bytes,
            room: self.room,
            ..Sample::default()
        }
    }

    pub(super) fn flow(&self, sizing: &Sizing, rate: f64, slowness: f64) -> Flow {
        CostModel { job: &self.job, room: &self.room, costs: &self.costs }.flow(sizing, rate, slowness)
    }
}

/// Scales one second's numbers up to several.
fn over(second: StageSample, seconds: f64) -> StageSample {
    let StageSample { rows_in, rows_out, busy, busiest, cpu, bytes_out, .. } = second;
    let [rows_in, rows_out, busy, busiest, cpu, bytes_out] =
        [rows_in, rows_out, busy, busiest, cpu, bytes_out].map(|amount| amount * seconds);
    StageSample { rows_in, rows_out, busy, busiest, cpu, bytes_out, ..second }
}
