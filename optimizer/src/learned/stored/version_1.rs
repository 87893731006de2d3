//! Version 1 of the stored samples, and how it becomes version 2.

use serde::Deserialize;

use super::{Machine, Measurement, Outcome, Sizing, StageCost, StoredTrainingData};

/// The samples of one query, as the first release wrote them.
#[derive(Deserialize)]
pub struct TrainingDataVersion1 {
    feature_names: Vec<String>,
    samples: Vec<Sample>,
    measurements: Vec<Baseline>,
}

#[derive(Deserialize)]
struct Sample {
    features: Vec<f32>,
    /// The CPU a row and the memory, which the measurements have for each stage.
    _labels: [f32; 2],
    met: [Option<bool>; 2],
}

#[derive(Deserialize)]
struct Baseline {
    sizing: Sizing,
    rate: f64,
    cores: f64,
    memory_bytes: f64,
    row_bytes: f64,
    stages: Vec<Stage>,
    /// Latency was this many lingers, the time that a batch takes, and these seconds besides.
    lingers: f64,
    slack: f64,
}

#[derive(Deserialize)]
struct Stage {
    kind: String,
    reach: f64,
    busy: f64,
    cpu: f64,
    skew: f64,
    keys: f64,
    state_bytes: f64,
}

impl From<TrainingDataVersion1> for StoredTrainingData {
    fn from(TrainingDataVersion1 { feature_names, samples, measurements }: TrainingDataVersion1) -> Self {
        let outcome = |Sample { features, met: [met_latency, kept_up], .. }| Outcome {
            features: features.into_iter().map(f64::from).collect(),
            met_latency,
            kept_up,
        };
        Self {
            feature_names,
            outcomes: samples.into_iter().map(outcome).collect(),
            measurements: measurements.into_iter().map(Measurement::from).collect(),
            rates: Vec::new(),
        }
    }
}

/// It does not say what the edges, the machine or the objective were. A chain, whole cores and the default stand in.
impl From<Baseline> for Measurement {
    fn from(
        Baseline { sizing, rate, cores, memory_bytes, row_bytes, stages, lingers, slack }: Baseline,
    ) -> Self {
        let stage_cores: f64 = stages.iter().map(|stage| rate * stage.reach * stage.cpu).sum();
        let cost =
            |(at, Stage { kind, reach, busy, cpu, skew, keys, state_bytes }): (usize, Stage)| StageCost {
                kind,
                inputs: Vec::from_iter(at.checked_sub(1)),
                keyed: keys > 0.0,
                spawns: false,
                reach,
                cpu,
                wait: (busy - cpu).max(0.0),
                indivisible: 0.0,
                skew,
                keys,
                state_bytes,
            };
        Self {
            machine: Machine { cores: cores.max(1.0).ceil(), speed: 1.0 },
            rate,
            offered: rate,
            row_bytes,
            stages: stages.into_iter().enumerate().map(cost).collect(),
            overhead_cores: (cores - stage_cores).max(0.0),
            memory_bytes,
            imbalance: 1.0,
            extra_latency: (lingers - 1.0) * sizing.linger.as_secs_f64() + slack,
            objective: 1.0,
            met_latency: None,
            kept_up: None,
            sizing,
        }
    }
}
