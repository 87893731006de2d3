//! The rate model of DS2 (Kalavri et al., OSDI 2018): how much work each stage has.
//!
//! A stage's cost is its busy time a row, which backpressure does not distort. The sources' demand is
//! pushed through the stages by their selectivity, and demand times cost is load, in executors.

use std::time::Duration;

use crate::{Job, Sample, StageSample, Supply, ratio};

/// How fast old measurements fade.
const HALF_LIFE: Duration = Duration::from_millis(750);
/// A backlog should be gone in this time, unless the user allows more or less.
const CATCH_UP: Duration = Duration::from_secs(2);
/// A resized stage's sums are divided by this. Their ratios stand until there is a new measurement.
const DISCOUNT: f64 = 1e6;
/// Demand that exceeds the arrivals by a smaller factor differs only by rounding.
const ROUNDING_FACTOR: f64 = 1.001;

/// Keeps each stage's recent cost and selectivity, and turns a sample into a [`Load`].
#[derive(Default)]
pub struct RateModel {
    stages: Vec<DecayedSums>,
    catch_up: CatchUp,
}

/// Keeps the deadline for working off a backlog.
#[derive(Default)]
pub struct CatchUp {
    behind_since: Option<Duration>,
}

impl CatchUp {
    /// The seconds in which a backlog should be gone: what is left of the time that is allowed for catching up.
    pub fn seconds_left(&mut self, job: &Job, at: Duration, is_behind: bool) -> f64 {
        self.behind_since = self.behind_since.or(Some(at)).filter(|_| is_behind);
        let allowed = job.objective.catch_up.unwrap_or(CATCH_UP);
        let spent = at - self.behind_since.unwrap_or(at);
        // Where a move adds to the backlog, a deadline that comes nearer would only bring more moves.
        let least = if job.restart.is_some() { allowed } else { allowed.min(CATCH_UP) };
        allowed.saturating_sub(spent + CATCH_UP).max(least).as_secs_f64()
    }
}

/// Sums that fade with time.
#[derive(Clone, Copy, Default)]
struct DecayedSums {
    rows_in: f64,
    rows_out: f64,
    busy: f64,
    cpu: f64,
}

/// What a job's input asks of it now.
pub struct Load {
    pub stages: Vec<StageLoad>,
    /// Rows a second that the sources offer, or that the job could take from an unlimited one.
    pub demand: f64,

    /// Rows that are overdue at the sources.
    pub backlog: f64,
    /// The seconds in which they should be gone.
    pub drain_seconds: f64,

    /// The cores that the demand needs, backlog aside.
    pub cores: f64,
    pub unlimited: bool,
    /// Whether the demand is what the job must be ready for, and more than arrives.
    pub required: bool,
    /// Rows a second by which the sources fell further behind in the last interval.
    pub shortfall: f64,
}

impl Load {
    /// Whether rows wait at the sources.
    pub fn is_behind(&self) -> bool {
        self.unlimited || self.backlog > 0.0
    }
}

/// What the input asks of one stage.
#[derive(Clone, Copy)]
pub struct StageLoad {
    /// Rows a second that the demand sends here.
    pub rate: f64,
    /// Rows a second that went through in the last interval.
    pub achieved: f64,
    pub seconds_per_row: f64,
    /// The share of the stage's busy time that is spent on a core.
    pub on_core: f64,
    /// Busy executors that the demand needs, as far as the cores can serve it.
    pub sustained: f64,
    /// The same with the backlog drained too.
    pub with_backlog: f64,
    /// The busiest executor's share of the work.
    pub hottest: f64,
    /// The job has input and none of it came here lately, so the load is not known.
    pub unobserved: bool,
}

impl RateModel {
    /// The stage has been resized, so its next measurement outweighs all those before.
    pub fn discount(&mut self, stage: usize) {
        let DecayedSums { rows_in, rows_out, busy, cpu } = &mut self.stages[stage];
        for sum in [rows_in, rows_out, busy, cpu] {
            *sum /= DISCOUNT;
        }
    }

    fn add(&mut self, job: &Job, sample: &Sample) {
        let seconds = sample.interval.as_secs_f64();
        let kept = 0.5_f64.powf(seconds / HALF_LIFE.as_secs_f64());
        self.stages.resize(job.stages.len(), DecayedSums::default());
        for (recent, new) in self.stages.iter_mut().zip(&sample.stages) {
            // A stage without rows keeps its last known cost, for when they come back.
            let kept = if new.rows_in > 0.0 { kept } else { 1.0 };
            let worked = if new.rows_in > 0.0 || new.rows_out > 0.0 { 1.0 } else { 0.0 };
            *recent = DecayedSums {
                rows_in: recent.rows_in * kept + new.rows_in,
                rows_out: recent.rows_out * kept + new.rows_out,
                busy: recent.busy * kept + new.busy * worked,
                cpu: recent.cpu * kept + new.cpu * worked,
            };
        }
    }

    /// Rows that have waited no longer than `linger` are filling a batch, and are no backlog.
    pub fn observe(&mut self, job: &Job, sample: &Sample, linger: Duration) -> Load {
        self.add(job, sample);
        let seconds = sample.interval.as_secs_f64();
        let offer = |stage: &StageSample| match stage.supply {
            Some(Supply::Arriving { rows, .. }) => rows / seconds,
            Some(Supply::Unlimited) => stage.rows_in / seconds,
            None => 0.0,
        };
        let mut offered: Vec<_> = sample.stages.iter().map(offer).collect();
        let overdue: Vec<_> = sample.stages.iter().map(|stage| sample.overdue_at(stage, linger)).collect();
        let unlimited = sample.is_unlimited();
        let (arriving, taken) = sample.rates();
        let for_least_cores =
            ratio(job.limits.min_cores * arriving, self.cores(&self.propagate(job, &offered)));
        raise_to(job.objective.throughput.unwrap_or(0.0).max(for_least_cores), job, &mut offered);
        let drain_seconds =
            self.catch_up.seconds_left(job, sample.at, overdue.iter().any(|rows| *rows > 0.0));
        let draining: Vec<_> =
            offered.iter().zip(&overdue).map(|(rate, rows)| rate + rows / drain_seconds).collect();

        let rates = self.propagate(job, &offered);
        let backlog_rates = self.propagate(job, &draining);
        // More executors than the cores can keep busy would only share them.
        let servable = |rates: &[f64]| match ratio(job.cores as f64, self.cores(rates)) {
            factor if unlimited => factor,
            // Work that takes no CPU, or whose CPU is not known, is not held back by the cores.
            0.0 => 1.0,
            factor => factor.min(1.0),
        };
        let sustained_factor = servable(&rates);
        let backlog_factor = servable(&backlog_rates);
        let demand: f64 = offered.iter().sum();
        let stage = |(at, recent): (usize, &DecayedSums)| {
            let seconds_per_row = ratio(recent.busy, recent.rows_in);
            StageLoad {
                rate: rates[at] * if unlimited { sustained_factor } else { 1.0 },
                achieved: sample.stages[at].rows_in / seconds,
                seconds_per_row,
                on_core: ratio(recent.cpu, recent.busy),
                sustained: rates[at] * sustained_factor * seconds_per_row,
                with_backlog: backlog_rates[at] * backlog_factor * seconds_per_row,
                hottest: ratio(sample.stages[at].busiest, sample.stages[at].busy),
                unobserved: demand > 0.0
                    && sample.stages[at].rows_in == 0.0
                    && !job.stages[at].inputs.is_empty(),
            }
        };
        Load {
            stages: self.stages.iter().enumerate().map(stage).collect(),
            demand: demand * if unlimited { sustained_factor } else { 1.0 },
            backlog: overdue.iter().sum(),
            drain_seconds,

            cores: self.cores(&rates),
            unlimited,
            required: demand > arriving * ROUNDING_FACTOR,
            shortfall: arriving - taken,
        }
    }

    /// The rows a second that enter each stage when the sources give `offered`.
    fn propagate(&self, job: &Job, offered: &[f64]) -> Vec<f64> {
        let mut rates = offered.to_vec();
        for (at, stage) in job.stages.iter().enumerate() {
            for &input in &stage.inputs {
                rates[at] += rates[input] * ratio(self.stages[input].rows_out, self.stages[input].rows_in);
            }
            if stage.selective {
                let emitted = stage.inputs.iter().map(|input| self.stages[*input].rows_out).sum();
                rates[at] *= ratio(self.stages[at].rows_in, emitted);
            }
        }
        rates
    }

    fn cores(&self, rates: &[f64]) -> f64 {
        rates.iter().zip(&self.stages).map(|(rate, recent)| rate * ratio(recent.cpu, recent.rows_in)).sum()
    }
}

/// Scales the sources' rates up to the throughput that the job must be ready for.
fn raise_to(required: f64, job: &Job, offered: &mut [f64]) {
    let total: f64 = offered.iter().sum();
    if required <= total {
        return;
    }
    let sources = job.stages.iter().filter(|stage| stage.inputs.is_empty()).count() as f64;
    for (rate, _) in offered.iter_mut().zip(&job.stages).filter(|(_, stage)| stage.inputs.is_empty()) {
        *rate = required * if total > 0.0 { *rate / total } else { 1.0 / sources };
    }
}
