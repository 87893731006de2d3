//! Version 1 of the stored form of a [`TrainingData`]. Its fields are written in this order, without their names.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, StageCost};
use super::history::TrainingData;
use super::training_sample::{Features, TrainingSample};
use crate::Sizing;

/// A [`TrainingData`] as a sample store holds it.
#[derive(Serialize, Deserialize)]
pub struct StoredTrainingData {
    feature_names: Vec<String>,
    samples: Vec<Sample>,
    measurements: Vec<Measurement>,
}

#[derive(Serialize, Deserialize)]
struct Sample {
    features: Vec<f32>,
    cpu_micros_per_row: f32,
    memory_mb: f32,
    met: [Option<bool>; 2],
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    executors: Vec<usize>,
    fused: Vec<bool>,
    batch_rows: usize,
    linger: Duration,
    queue: Duration,
    workers: usize,
    rate: f64,
    cores: f64,
    memory_bytes: f64,
    row_bytes: f64,
    stages: Vec<Stage>,
    lingers: f64,
    slack: f64,
}

#[derive(Serialize, Deserialize)]
struct Stage {
    kind: String,
    reach: f64,
    busy: f64,
    cpu: f64,
    skew: f64,
    keys: f64,
    state_bytes: f64,
}

impl From<&TrainingData> for StoredTrainingData {
    fn from(training_data: &TrainingData) -> Self {
        let TrainingData { features, training_samples, baselines } = training_data.clone();
        let sample = |TrainingSample { features, cpu_micros_per_row, memory_mb, met }| Sample {
            features: features.0,
            cpu_micros_per_row,
            memory_mb,
            met,
        };
        Self {
            feature_names: features,
            samples: training_samples.into_iter().map(sample).collect(),
            measurements: baselines.into_iter().map(Measurement::from).collect(),
        }
    }
}

impl From<StoredTrainingData> for TrainingData {
    fn from(StoredTrainingData { feature_names, samples, measurements }: StoredTrainingData) -> Self {
        let training_sample = |Sample { features, cpu_micros_per_row, memory_mb, met }| TrainingSample {
            features: Features(features),
            cpu_micros_per_row,
            memory_mb,
            met,
        };
        Self {
            features: feature_names,
            training_samples: samples.into_iter().map(training_sample).collect(),
            baselines: measurements.into_iter().map(Baseline::from).collect(),
        }
    }
}

impl From<Baseline> for Measurement {
    fn from(
        Baseline { sizing, rate, cores, memory_bytes, row_bytes, stages, lingers, slack }: Baseline,
    ) -> Self {
        let Sizing { executors, fused, batch_rows, linger, queue, workers } = sizing;
        let stage = |StageCost { kind, reach, busy, cpu, skew, keys, state_bytes }| Stage {
            kind,
            reach,
            busy,
            cpu,
            skew,
            keys,
            state_bytes,
        };
        let stages = stages.into_iter().map(stage).collect();
        Self {
            executors,
            fused,
            batch_rows,
            linger,
            queue,
            workers,
            rate,
            cores,
            memory_bytes,
            row_bytes,
            stages,
            lingers,
            slack,
        }
    }
}

impl From<Measurement> for Baseline {
    fn from(stored: Measurement) -> Self {
        let Measurement { executors, fused, batch_rows, linger, queue, workers, .. } = stored;
        let Measurement { rate, cores, memory_bytes, row_bytes, stages, lingers, slack, .. } = stored;
        let sizing = Sizing { executors, fused, batch_rows, linger, queue, workers };
        let cost = |Stage { kind, reach, busy, cpu, skew, keys, state_bytes }| StageCost {
            kind,
            reach,
            busy,
            cpu,
            skew,
            keys,
            state_bytes,
        };
        Self {
            sizing,
            rate,
            cores,
            memory_bytes,
            row_bytes,
            stages: stages.into_iter().map(cost).collect(),
            lingers,
            slack,
        }
    }
}
