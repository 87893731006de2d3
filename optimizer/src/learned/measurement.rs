//! A job as it was measured in one sizing. Every prediction is a difference from one of these.
//!
//! A measurement needs nothing else to be understood, so those of one job can teach the models of another.

use super::prediction::{Costs, Machine, Prediction};
use super::prior;
use super::window::WindowTotals;
use crate::{Job, Sample, Sizing, Stage, StageSample, Supply, ratio};

/// What a window does not show is believed half as much after these seconds: a stage's skew, and that it gets rows.
const SKEW_HALF_LIFE: f64 = 120.0;
const REACH_HALF_LIFE: f64 = 1200.0;
/// The same for latency that was higher, which a few samples of a new sizing may not show.
const LATENCY_HALF_LIFE: f64 = 3.0;
/// An executor or a worker that is less busy than this is uneven by chance.
const TELLING_LOAD: f64 = 0.3;
/// A saturated job whose workers are less busy than this is held back by something else.
const NEARLY_FULL: f64 = 0.75;
/// A job that is behind is catching up if it takes this many times what arrives.
const GAINING: f64 = 1.03;
/// One is falling behind if this many times as much arrives. Less may be a batch that is filling.
const LOSING: f64 = 1.16;
const GUESSED_ROW_BYTES: f64 = 100.0;

#[derive(Clone, Debug)]
pub struct Measurement {
    pub sizing: Sizing,
    /// Each of its workers had at least this.
    pub machine: Machine,
    /// Rows a second: those that the job took, and those that arrived.
    pub rate: f64,
    pub offered: f64,
    pub row_bytes: f64,
    pub stages: Vec<StageCost>,
    /// The cores that the workers used beside their stages, as for the exchange and checkpoints.
    pub overhead_cores: f64,
    pub memory_bytes: f64,
    /// How many times fuller the busiest worker was than its share of the stages explains.
    pub imbalance: f64,
    /// In seconds: the latency that the formula does not explain, and the objective.
    pub extra_latency: f64,
    pub objective: f64,
    /// Whether the latency and the throughput were met, where that is known.
    pub met_latency: Option<bool>,
    pub kept_up: Option<bool>,
}

#[derive(Clone, Debug, Default)]
pub struct StageCost {
    /// These four are as in [`Stage`].
    pub kind: String,
    pub inputs: Vec<usize>,
    pub keyed: bool,
    pub spawns: bool,
    /// The rows that come here for each row of the sources.
    pub reach: f64,
    /// Seconds a row: on a core, and waiting for anything but a core.
    pub cpu: f64,
    pub wait: f64,
    /// As in [`StageSample`].
    pub indivisible: f64,
    /// The share of the work that was seen to fall to one executor, however many there are.
    pub skew: f64,
    pub keys: f64,
    pub state_bytes: f64,
}

impl StageCost {
    /// The busiest executor's share of the work. A source's executors all decode, whichever has read.
    pub fn executor_share(&self, executors: usize) -> f64 {
        let share = self.skew + (1.0 - self.skew) / executors as f64;
        if self.inputs.is_empty() { share } else { share.max(self.indivisible) }
    }

    /// The busiest worker's share of the work.
    pub fn worker_share(&self, executors: usize, workers: usize) -> f64 {
        let is_split = self.inputs.is_empty() && self.indivisible > 0.0;
        let parts = if is_split { self.indivisible.recip().round() as usize } else { executors };
        let even = parts.div_ceil(workers.min(executors)) as f64 / parts as f64;
        (self.skew + (1.0 - self.skew) * even).max(self.indivisible)
    }

    fn shaped_like(self, Stage { kind, inputs, keyed, spawns, .. }: &Stage) -> Self {
        Self { kind: kind.clone(), inputs: inputs.clone(), keyed: *keyed, spawns: *spawns, ..self }
    }

    /// `stretch` is how many seconds it took to get a second of CPU.
    fn measure(&mut self, measured: &StageSample, stretch: f64) {
        self.keys = measured.state_keys;
        self.state_bytes = measured.state_bytes;
        if measured.rows_in > 0.0 {
            self.cpu = measured.cpu / measured.rows_in;
            self.wait = (measured.busy - measured.cpu * stretch).max(0.0) / measured.rows_in;
            self.indivisible = measured.indivisible;
        }
    }

    fn measure_skew(&mut self, measured: &StageSample, executors: usize, seconds: f64) {
        let even = 1.0 / executors as f64;
        if self.keyed && executors > 1 && measured.busiest > TELLING_LOAD * seconds {
            let unexplained = measured.busiest / measured.busy - even.max(self.indivisible);
            self.skew = (unexplained / (1.0 - even)).clamp(0.0, 1.0);
        }
    }
}

impl Measurement {
    /// Stands in for a measurement of a job that has never run.
    pub fn guess(job: &Job, sizing: Sizing, stages: Vec<StageCost>) -> Self {
        let guess = Self {
            sizing,
            machine: Machine::ONE_CORE,
            rate: 0.0,
            offered: 0.0,
            row_bytes: GUESSED_ROW_BYTES,
            stages,
            overhead_cores: 0.0,
            memory_bytes: 0.0,
            imbalance: 1.0,
            extra_latency: 0.0,
            objective: job.objective.latency.as_secs_f64(),
            met_latency: None,
            kept_up: None,
        };
        guess.shaped_like(job)
    }

    /// With the job's own edges and groupings, which the first stored format does not have.
    pub fn shaped_like(self, job: &Job) -> Self {
        let stages = self.stages.into_iter().zip(&job.stages).map(|(cost, stage)| cost.shaped_like(stage));
        Self { stages: stages.collect(), ..self }
    }

    /// Replaces whatever the window shows. `elapsed` is the seconds since the last update.
    pub fn update(&mut self, job: &Job, window: &WindowTotals, sizing: &Sizing, elapsed: f64) {
        let sum = &window.sum;
        let seconds = sum.interval.as_secs_f64();
        let expected = (self.cpu_per_row() > 0.0).then(|| prior::costs(self, sizing, sum.rates().1));
        self.sizing = sizing.clone();
        self.machine = Machine::of(job, sum, sizing.workers);
        (self.offered, self.rate) = sum.rates();
        self.memory_bytes = sum.memory_bytes;
        self.overhead_cores =
            (sum.cpu - sum.stages.iter().map(|stage| stage.cpu).sum::<f64>()).max(0.0) / seconds;
        if self.rate > 0.0 {
            self.row_bytes =
                sum.stages.iter().map(|stage| stage.bytes_out).sum::<f64>() / (self.rate * seconds);
        }
        let stretch = self.stretch(sum);
        for ((cost, measured), executors) in self.stages.iter_mut().zip(&sum.stages).zip(&sizing.executors) {
            cost.measure(measured, stretch);
            cost.skew *= 0.5_f64.powf(elapsed / SKEW_HALF_LIFE);
            if window.is_whole() {
                cost.measure_skew(measured, *executors, seconds);
            }
        }
        if let Some(expected) = expected {
            self.blend(&expected, window.weight);
        }
        self.measure_reach(job, window, elapsed);

        self.objective = job.objective.latency.as_secs_f64();
        self.met_latency = window.latency.map(|latency| latency <= self.objective);
        let is_gaining = self.rate > self.offered * GAINING;
        self.kept_up =
            (!sum.is_unlimited()).then_some(!self.is_losing() && (!window.is_behind || is_gaining));
        self.calibrate(window, elapsed);
    }

    /// What has just been measured counts by its weight, and what was expected for the rest.
    fn blend(&mut self, expected: &Costs, weight: f64) {
        let blend =
            |measured: &mut f64, expected: f64| *measured = expected + (*measured - expected) * weight;
        blend(&mut self.overhead_cores, expected.overhead_cores);
        for (at, cost) in self.stages.iter_mut().enumerate() {
            blend(&mut cost.cpu, expected.cpu[at]);
            blend(&mut cost.wait, expected.wait[at]);
        }
    }

    /// Time that is spent waiting for a core is not work. This is that of a processor which is shared evenly.
    fn stretch(&self, sum: &Sample) -> f64 {
        let worker_seconds = sum.interval.as_secs_f64() * self.sizing.workers as f64;
        let threads = self.machine.cores / self.machine.speed;
        let load = (sum.cpu / worker_seconds / self.machine.cores).min(1.0);
        let busy_executors = sum.stages.iter().map(|stage| stage.busy).sum::<f64>() / worker_seconds;
        let sharing = (1.0 - load.powf(threads)).recip().min(busy_executors / threads);
        sharing.max(1.0) / self.machine.speed
    }

    /// Pushes the sources' rows through each stage's selectivity, which backpressure does not distort.
    fn measure_reach(&mut self, job: &Job, WindowTotals { sum, has_rows, .. }: &WindowTotals, elapsed: f64) {
        let offered = self.offered * sum.interval.as_secs_f64();
        for (at, (stage, measured)) in job.stages.iter().zip(&sum.stages).enumerate() {
            let passed = |input: &usize| {
                self.stages[*input].reach * ratio(sum.stages[*input].rows_out, sum.stages[*input].rows_in)
            };
            let mut reach = match measured.supply {
                Some(Supply::Arriving { rows, .. }) => ratio(rows, offered),
                Some(Supply::Unlimited) => ratio(measured.rows_in, offered),
                None => stage.inputs.iter().map(passed).sum(),
            };
            if stage.selective {
                reach *= ratio(
                    measured.rows_in,
                    stage.inputs.iter().map(|input| sum.stages[*input].rows_out).sum(),
                );
            }
            // A stage that gets its rows in bursts must still be ready for the next.
            let remembered = self.stages[at].reach * 0.5_f64.powf(elapsed / REACH_HALF_LIFE);
            self.stages[at].reach = if has_rows[at] && reach > 0.0 { reach } else { reach.max(remembered) };
        }
    }

    /// Makes the formula give, for this sizing, the load and the latency that were measured.
    fn calibrate(&mut self, window: &WindowTotals, elapsed: f64) {
        let known_latency = std::mem::take(&mut self.extra_latency);
        let known_imbalance = std::mem::replace(&mut self.imbalance, 1.0);
        let modelled = Prediction::new(self, Costs::measured(self), &self.sizing, self.rate, self.machine);
        self.extra_latency = window.latency.map_or(known_latency, |latency| {
            let extra = (latency - modelled.latency).max(-self.sizing.linger.as_secs_f64());
            extra + (known_latency - extra).max(0.0) * 0.5_f64.powf(elapsed / LATENCY_HALF_LIFE)
        });

        let mean_load = self.cores() / self.sizing.workers as f64 / self.machine.cores;
        let is_saturated = window.is_saturated || self.is_losing();
        if is_saturated
            && window.is_whole()
            && modelled.core_load > NEARLY_FULL.max(modelled.busiest_executor())
        {
            // Whatever part of its cores it could not use, it was full.
            self.imbalance = modelled.core_load.recip();
        } else if self.sizing.workers > 1 {
            let measured =
                self.unevenness(window).map(|unevenness| unevenness * mean_load / modelled.core_load);
            self.imbalance = measured.filter(|imbalance| imbalance.is_normal()).unwrap_or(known_imbalance);
        }
    }

    /// The busiest worker's load, over that which an even part of all the CPU would put on the weakest.
    fn unevenness(&self, window: &WindowTotals) -> Option<f64> {
        let loads = window.worker_loads.as_ref()?;
        let busiest = loads.iter().copied().fold(0.0, f64::max);
        let cores: f64 =
            loads.iter().zip(&window.sum.workers).map(|(load, worker)| load * worker.cores).sum();
        (busiest > TELLING_LOAD).then(|| busiest * self.machine.cores * loads.len() as f64 / cores)
    }

    fn is_losing(&self) -> bool {
        self.offered > self.rate * LOSING
    }

    pub fn state_bytes(&self) -> f64 {
        self.stages.iter().map(|stage| stage.state_bytes).sum()
    }

    /// The CPU seconds that the stages take for one row of the sources.
    pub fn cpu_per_row(&self) -> f64 {
        self.stages.iter().map(|stage| stage.reach * stage.cpu).sum()
    }

    /// All that the job used.
    pub fn cores(&self) -> f64 {
        self.rate * self.cpu_per_row() + self.overhead_cores
    }
}
