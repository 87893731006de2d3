//! A job's settings and sizing, in version 2 of the manifest.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use isobar_optimizer as optimizer;
use isobar_stored::{LoadError, StoredAs, stored};
use serde::{Deserialize, Serialize};

use super::topology::Topology;

stored!(struct Plan for crate::Plan {
    topology: Topology,
    digest: String,
    job: Job,
    policy: PolicyChoice,
    advises: bool,
    frozen: bool,
    accuracy: Accuracy,
    samples: Samples,
    pace: Option<Pace>,
    pins: BTreeMap<String, String>,
    checkpoint_interval: Duration,
    choices: Choices,
    #[serde(default)]
    versions: Versions,
    #[serde(default)]
    state_rules: StateRules,
} without alternatives);

stored!(#[derive(Default)] struct StateRules for crate::StateRules {
    accepts_partial_state: bool,
    reset_positions: Vec<String>,
    reset_watermarks: Vec<String>,
});

stored!(#[derive(Default)] struct Versions for crate::Versions {
    current: Option<ScriptFile>,
    earlier: Option<ScriptFile>,
    earlier_overrides: BTreeMap<String, String>,
    revision: u64,
});

stored!(struct ScriptFile for crate::ScriptFile { file: Option<String>, text: String });

stored!(struct Choices for crate::Choices {
    of_script: BTreeMap<String, String>,
    overrides: BTreeMap<String, String>,
    unpinned_workers: Option<(usize, usize)>,
});

stored!(enum PolicyChoice for crate::PolicyChoice { Off, Rates, Learned, Tour, Drill { interval: Duration, seed: u64 } });

stored!(struct Accuracy for crate::Accuracy { strategy: Option<Strategy>, period: Duration });

stored!(#[serde(rename_all = "kebab-case")] enum Strategy for isobar_adaptation::Strategy {
    Utilisation,
    Paper,
    Corrected,
    Linear(steps: NonZeroU32),
});

stored!(enum Samples for crate::Samples { Unsaid, Nowhere, In(place: String) });

stored!(struct Job for optimizer::Job {
    stages: Vec<Stage>,
    objective: Objective,
    limits: Limits,
    cores: usize,
    workers: usize,
    cooldown: Duration,
    initial_executors: Option<usize>,
    pinned_batch_rows: Option<usize>,
    pinned_linger: Option<Duration>,
    pinned_queue: Option<Duration>,
    cpu_weight: f64,
    classifier: Classifier,
    models: LearnedModels,
    rules: Rules,
    candidates: Vec<Sizing>,
    restart: Option<Duration>,
});

stored!(struct Stage for optimizer::Stage {
    name: String,
    kind: String,
    inputs: Vec<usize>,
    max_executors: usize,
    pinned: Option<usize>,
    keyed: bool,
    backlogged: bool,
    initial_executors: Option<usize>,
    fixed: bool,
    waits: bool,
    selective: bool,
    spawns: bool,
    windowed: bool,
    spreads: bool,
});

stored!(struct Objective for optimizer::Objective {
    latency: Duration,
    statistic: Statistic,
    throughput: Option<f64>,
    catch_up: Option<Duration>,
});

stored!(enum Statistic for optimizer::Statistic { Mean, P50, P99 });

stored!(struct Limits for optimizer::Limits {
    min_cores: f64,
    max_cores: Option<usize>,
    max_memory: Option<u64>,
    min_workers: usize,
    max_workers: usize,
    priority: i32,
});

stored!(enum Classifier for optimizer::models::Classifier { J48, Cart, Forest });

stored!(struct LearnedModels for optimizer::LearnedModels { edk: bool, j48: bool });

stored!(struct Rules for optimizer::Rules {
    grow_above: f64,
    shrink_below: f64,
    shrink_after: Option<Duration>,
    window: Option<Duration>,
});

stored!(struct Sizing for optimizer::Sizing {
    executors: Vec<usize>,
    fused: Vec<bool>,
    batch_rows: usize,
    linger: Duration,
    queue: Duration,
    workers: usize,
});

/// When each step starts, and its rows a second.
#[derive(Serialize, Deserialize)]
pub struct Pace(Vec<(Duration, f64)>);

impl StoredAs<isobar_dataflow::Pace> for Pace {
    fn store(pace: &isobar_dataflow::Pace) -> Self {
        Self(pace.rates().collect())
    }

    fn load(self) -> Result<isobar_dataflow::Pace, LoadError> {
        Ok(isobar_dataflow::Pace::stepped(self.0))
    }
}
