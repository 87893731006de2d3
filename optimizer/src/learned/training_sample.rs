//! What the models learn from: a job's features at four levels, and what was measured with them.

use isobar_types::display::MEGABYTE;
use ndarray::{Array1, Array2};
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, StageCost};
use super::demand::Demand;
use super::estimate::{Pressure, Usage};
use crate::{Job, Room, Sizing, Stage};

/// Stored training samples are matched by these names, so one may be added, but none may change its meaning.
pub const NAMES: [&str; 28] = [
    "data.rate",
    "data.row-bytes",
    "data.keys",
    "data.skew-percent",
    "plan.stages",
    "plan.depth",
    "plan.keyed-stages",
    "plan.windowed-stages",
    "plan.waiting-stages",
    "plan.subprocess-stages",
    "operator.work-magnitude",
    "operator.selectivity",
    "operator.state-mb",
    "operator.executors",
    "operator.threads",
    "operator.batch-rows",
    "operator.linger-ms",
    "operator.queue-ms",
    "cluster.workers",
    "cluster.cores",
    "cluster.memory-gb",
    "cluster.other-load-percent",
    "estimate.busiest-percent",
    "estimate.cores-percent",
    "estimate.latency-percent",
    "estimate.linger-percent",
    "estimate.batch-percent",
    "estimate.queue-percent",
];
/// The regressors read those before this one. The rest are estimates, which they would only repeat.
pub const MEASURED: usize = 22;
/// The classifiers read from this one on: shares of a limit, which mean the same in every job.
const SHARES: usize = 21;
/// The rate, the plan, and the sizing.
const PLACE: [usize; 12] = [0, 4, 6, 8, 9, 10, 13, 14, 15, 16, 17, 18];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Features(pub Vec<f32>);

/// It is stored, as part of a `TrainingData`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrainingSample {
    pub features: Features,
    /// Not a number if the job was behind, when rows cost what they never do otherwise.
    pub cpu_micros_per_row: f32,
    pub memory_mb: f32,
    /// Whether the latency and the throughput were met, where that is known.
    pub met: [Option<bool>; 2],
}

impl Features {
    pub fn of(job: &Job, room: &Room, baseline: &Baseline, sizing: &Sizing, rate: f64) -> Self {
        let stages =
            |is_counted: fn(&Stage) -> bool| job.stages.iter().filter(|it| is_counted(it)).count() as f64;
        let costs = |part: fn(&StageCost) -> f64| baseline.stages.iter().map(part);
        let mut depths: Vec<f64> = Vec::new();
        for stage in &job.stages {
            depths.push(1.0 + stage.inputs.iter().map(|input| depths[*input]).fold(0.0, f64::max));
        }
        let pressure = Pressure::on(job, baseline, sizing, &Demand::steady(job, baseline, rate));
        let of_objective = |seconds: f64| 100.0 * seconds / job.objective.latency.as_secs_f64();
        let (linger, queue) = (sizing.linger.as_secs_f64(), sizing.queue.as_secs_f64());
        let values: [f64; NAMES.len()] = [
            rate,
            baseline.row_bytes,
            costs(|it| it.keys).sum(),
            100.0 * costs(|it| it.skew).fold(0.0, f64::max),
            stages(|_| true),
            depths.into_iter().fold(0.0, f64::max),
            stages(|it| it.keyed),
            stages(|it| it.windowed),
            stages(|it| it.waits),
            stages(|it| it.spawns),
            // Any finer, and it would give the label away.
            (baseline.cpu_per_row() * 1e9).max(1.0).log10().round(),
            costs(|it| it.reach).sum::<f64>() / stages(|_| true),
            baseline.state_bytes() / MEGABYTE,
            sizing.executors.iter().sum::<usize>() as f64,
            sizing.threads() as f64,
            (sizing.batch_rows as f64).min(rate * linger),
            linger * 1e3,
            queue * 1e3,
            sizing.workers as f64,
            room.cores,
            room.memory_bytes / MEGABYTE / 1024.0,
            100.0 * room.other_cores / room.cores,
            100.0 * pressure.busiest(),
            100.0 * Usage::of(job, baseline, sizing, rate).cores / room.cores_for(job, sizing.workers),
            of_objective(pressure.latency - baseline.slack),
            of_objective(linger),
            of_objective(pressure.batch),
            of_objective(queue),
        ];
        Self(values.map(|value| value as f32).into())
    }

    /// The same features, from the order of `names` into ours. Those that are not there are missing.
    pub fn renamed(&self, names: &[String]) -> Self {
        let find = |name: &str| {
            names.iter().zip(&self.0).find(|(stored, _)| *stored == name).map(|(_, value)| *value)
        };
        Self(NAMES.map(|name| find(name).unwrap_or(f32::NAN)).into())
    }

    pub fn for_regressors(&self) -> Array1<f64> {
        self.0[..MEASURED].iter().map(|value| f64::from(*value)).collect()
    }

    pub fn for_classifiers(all: &[&Self]) -> Array2<f64> {
        Array2::from_shape_fn((all.len(), NAMES.len() - SHARES), |(row, column)| {
            all[row].0[SHARES + column].into()
        })
    }

    pub fn classifier_names() -> &'static [&'static str] {
        &NAMES[SHARES..]
    }

    /// Where it lies, for telling whether anything like it has been measured.
    pub fn place(&self) -> FeaturePoint {
        FeaturePoint(PLACE.map(|at| self.0[at].ln_1p()))
    }
}

pub struct FeaturePoint([f32; PLACE.len()]);

impl FeaturePoint {
    /// To the nearest of the others: 1 at the same place, and nearly 0 once any feature has doubled.
    pub fn likeness<'a>(&self, others: impl Iterator<Item = &'a Self>) -> f64 {
        let distance = |other: &Self| self.0.iter().zip(other.0).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        f64::from(others.map(distance).fold(f32::INFINITY, f32::min) / -0.2).exp()
    }
}
