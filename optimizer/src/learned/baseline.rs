//! A job as it was measured in one sizing. Predictions for other sizings are differences from this.

use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::estimate::Pressure;
use super::window::WindowTotals;
use crate::{Job, Sizing, Statistic, ratio};

/// A bolt that merges rows may hold them for half a linger more.
const MOST_LINGERS: f64 = 1.5;
/// Latency that was not explained fades by this factor with each window that does not show it.
const FADING: f64 = 0.8;

/// It is stored, as part of a `TrainingData`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub sizing: Sizing,
    pub rate: f64,
    pub cores: f64,
    pub memory_bytes: f64,
    pub row_bytes: f64,
    pub stages: Vec<StageCost>,
    /// Latency is this many lingers, the time that a batch takes, and these seconds besides.
    pub lingers: f64,
    pub slack: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageCost {
    pub kind: String,
    /// The rows that come here for each row of the sources.
    pub reach: f64,
    /// Seconds a row, and the part of them on a core.
    pub busy: f64,
    pub cpu: f64,
    /// The share of the work that falls to one executor however many there are.
    pub skew: f64,
    pub keys: f64,
    pub state_bytes: f64,
}

impl StageCost {
    /// The busiest executor's share of the work.
    pub fn share(&self, executors: usize) -> f64 {
        self.skew + (1.0 - self.skew) / executors as f64
    }
}

impl Baseline {
    /// Stands in for a measurement. `stages` are guesses, and so is what the process uses beside them.
    pub fn guess(sizing: Sizing, stages: Vec<StageCost>) -> Self {
        let (rate, cores, memory_bytes, slack) = Default::default();
        Self { sizing, rate, cores, memory_bytes, row_bytes: 100.0, stages, lingers: MOST_LINGERS, slack }
    }

    /// What the window does not show is taken from the baseline before.
    pub fn measure(job: &Job, window: &WindowTotals, sizing: &Sizing, before: Option<Self>) -> Self {
        let is_telling = before.is_none() || (window.is_whole() && window.rows() > 0.0);
        let unknown = job.stages.iter().map(|it| StageCost { kind: it.kind.clone(), ..StageCost::default() });
        let mut baseline = before.unwrap_or_else(|| Self::guess(sizing.clone(), unknown.collect()));
        if is_telling {
            baseline.measure_costs(job, window, sizing);
        }
        if let Some(latency) = window.latency() {
            baseline.measure_latency(job, latency.as_secs_f64(), window.rows() / window.seconds, sizing);
        }
        baseline
    }

    fn measure_costs(&mut self, job: &Job, window: &WindowTotals, sizing: &Sizing) {
        let released: f64 = window.sources().map(|source| source.rows_in).sum();
        (self.sizing, self.rate) = (sizing.clone(), window.rows() / window.seconds);
        (self.cores, self.memory_bytes) = (window.cpu / window.seconds, window.memory_bytes);
        self.row_bytes = ratio(window.sources().map(|source| source.bytes_out).sum(), released);
        for (at, (cost, measured)) in self.stages.iter_mut().zip(&window.stages).enumerate() {
            (cost.keys, cost.state_bytes) = (measured.state_keys, measured.state_bytes);
            cost.reach = ratio(measured.rows_in, released);
            if measured.rows_in > 0.0 {
                (cost.busy, cost.cpu) = (measured.busy / measured.rows_in, measured.cpu / measured.rows_in);
            }
            // A stage that is nearly idle is uneven by chance.
            let (even, is_busy) =
                (1.0 / sizing.executors[at] as f64, measured.busiest > 0.1 * window.seconds);
            if job.stages[at].keyed && even < 1.0 && is_busy {
                cost.skew = ((measured.busiest / measured.busy - even) / (1.0 - even)).clamp(0.0, 1.0);
            }
        }
    }

    fn measure_latency(&mut self, job: &Job, seconds: f64, rate: f64, sizing: &Sizing) {
        let waited = seconds - Pressure::on(job, self, sizing, &Demand::steady(job, self, rate)).work;
        let linger = sizing.linger.as_secs_f64();
        // Batches that fill do not wait out their linger, but would at a lower rate.
        if linger > 0.0 && rate * linger < sizing.batch_rows as f64 {
            let least = if job.objective.statistic == Statistic::P99 { 1.0 } else { 0.5 };
            self.lingers = (waited / linger).clamp(least, MOST_LINGERS).max(self.lingers * FADING);
        }
        self.slack = (waited - self.lingers * linger).max(self.slack * FADING);
    }

    pub fn state_bytes(&self) -> f64 {
        self.stages.iter().map(|stage| stage.state_bytes).sum()
    }

    /// The seconds that the stages are busy with one row of the sources.
    pub fn busy_per_row(&self) -> f64 {
        self.stages.iter().map(|stage| stage.reach * stage.busy).sum()
    }

    /// The part of those that is spent on a core.
    pub fn cpu_per_row(&self) -> f64 {
        self.stages.iter().map(|stage| stage.reach * stage.cpu).sum()
    }
}
