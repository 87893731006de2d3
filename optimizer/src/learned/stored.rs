//! The stored form of a [`TrainingData`]. A sample store writes its fields in this order, without their names.

mod version_1;

use std::sync::Arc;
use std::time::Duration;

use isobar_stored::{LoadError, StoredAs, stored};
use serde::{Deserialize, Serialize};

use super::feasibility::{self, NAMES};
use super::history::TrainingData;
use super::{cycles, measurement, prediction};
pub use version_1::TrainingDataVersion1;

/// A [`TrainingData`] as a sample store holds it, in version 2.
#[derive(Serialize, Deserialize)]
pub struct StoredTrainingData {
    feature_names: Vec<String>,
    outcomes: Vec<Outcome>,
    measurements: Vec<Measurement>,
    rates: Vec<Series>,
}

stored!(struct Outcome for feasibility::Outcome { features: Vec<f64>, met_latency: Option<bool>, kept_up: Option<bool> });

stored!(struct Measurement for measurement::Measurement {
    sizing: Sizing,
    machine: Machine,
    rate: f64,
    offered: f64,
    row_bytes: f64,
    stages: Vec<StageCost>,
    overhead_cores: f64,
    memory_bytes: f64,
    imbalance: f64,
    extra_latency: f64,
    objective: f64,
    met_latency: Option<bool>,
    kept_up: Option<bool>,
});

stored!(struct Sizing for crate::Sizing {
    executors: Vec<usize>,
    fused: Vec<bool>,
    batch_rows: usize,
    linger: Duration,
    queue: Duration,
    workers: usize,
});

stored!(struct Machine for prediction::Machine { cores: f64, speed: f64 });

stored!(struct StageCost for measurement::StageCost {
    kind: String,
    inputs: Vec<usize>,
    keyed: bool,
    spawns: bool,
    reach: f64,
    cpu: f64,
    wait: f64,
    indivisible: f64,
    skew: f64,
    keys: f64,
    state_bytes: f64,
});

stored!(struct Series for cycles::Series { width: u64, next: u64, means: Vec<f64> } without progress);

impl StoredAs<TrainingData> for StoredTrainingData {
    fn store(data: &TrainingData) -> Self {
        Self {
            feature_names: NAMES.map(str::to_owned).into(),
            outcomes: data.outcomes.iter().map(Outcome::store).collect(),
            measurements: data.measurements.iter().map(|measured| Measurement::store(measured)).collect(),
            rates: StoredAs::store(&data.rates.series),
        }
    }

    /// Features are matched by name. Those that were not stored are missing.
    fn load(self) -> Result<TrainingData, LoadError> {
        let positions = NAMES.map(|name| self.feature_names.iter().position(|stored| stored == name));
        let renamed = |Outcome { features, met_latency, kept_up }| {
            let feature = |position: Option<usize>| position.and_then(|at| features.get(at).copied());
            let features = positions.map(|position| feature(position).unwrap_or(f64::NAN)).into();
            feasibility::Outcome { features, met_latency, kept_up }
        };
        Ok(TrainingData {
            outcomes: self.outcomes.into_iter().map(renamed).collect(),
            measurements: load_measurements(self.measurements)?,
            rates: cycles::RateHistory { series: self.rates.load()? },
        })
    }
}

fn load_measurements(stored: Vec<Measurement>) -> Result<Vec<Arc<measurement::Measurement>>, LoadError> {
    stored.into_iter().map(|measured| measured.load().map(Arc::new)).collect()
}

impl TrainingData {
    /// Its measurements on one line, as the samples that ship with isobar have them.
    pub fn measurements_as_json(&self) -> String {
        serde_json::to_string(&StoredTrainingData::store(self).measurements)
            .expect("invariant: measurements are plain data")
    }
}

pub fn measurements_from_json(line: &str) -> Option<Vec<Arc<measurement::Measurement>>> {
    load_measurements(serde_json::from_str(line).ok()?).ok()
}
