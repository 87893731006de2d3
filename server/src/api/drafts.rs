//! The bodies for trying a script without submitting it.

use isobar_nimbus::report::Outline;
use isobar_nimbus::{CandidateReport, Plan};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Script;

/// A script to explain.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    /// It is planned, and not run.
    pub script: Script,
    /// Also predict what it would use at this many rows a second.
    pub rate: Option<f64>,
    /// Also give the plan as `isobar explain` prints it.
    #[serde(default)]
    pub as_text: bool,
}

/// Has either faults or components.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    /// Why the script cannot run.
    pub faults: Vec<Fault>,
    /// What would not stop it, but its author should know.
    pub warnings: Vec<String>,
    /// Its topology, each component after its inputs.
    pub components: Vec<PlannedComponent>,
    /// Set if a rate was given, or the script has one of its own.
    pub prediction: Option<Prediction>,
    /// Set if the draft asked for it.
    pub text: Option<String>,
}

/// One thing that is wrong with a script.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Fault {
    /// What is wrong.
    pub message: String,
    /// The line and column, from 1, if it has a place.
    pub at: Option<[usize; 2]>,
}

/// As it would start.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PlannedComponent {
    /// Its name in the topology.
    pub id: String,
    /// Its parallelism.
    pub executors: usize,
    /// Whether it runs on its input's executor.
    pub fused: bool,
    /// What it does, and what it reads from.
    pub outline: Outline,
}

/// For one worker on the leader's machine.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Prediction {
    /// The rows a second that it is for.
    pub rate: f64,
    /// What it rests on.
    pub basis: String,
    /// The best is first.
    pub candidates: Vec<CandidateReport>,
}

/// The first rows that a script gives.
#[derive(Default, Serialize, ToSchema)]
pub struct Preview {
    /// Up to 100, each as `--format jsonl` prints it, and cut short after 4,000 characters.
    pub rows: Vec<String>,
    /// The same by the table that they are for, with up to 100 for each.
    pub tables: Vec<PreviewTable>,
    /// Whether those are all that the script gives.
    pub complete: bool,
    /// Why it failed, perhaps after some rows.
    pub error: Option<String>,
}

/// The first rows of one sink, or of the script's query.
#[derive(Serialize, ToSchema)]
pub struct PreviewTable {
    /// The sink's, or `results`.
    pub name: String,
    /// Their names, after `_op` if the rows are changes.
    pub columns: Vec<String>,
    /// Each value as text, cut short if it is long.
    pub rows: Vec<Vec<Option<String>>>,
}

impl Explanation {
    /// Shows a plan that has no faults, with no prediction.
    pub fn of(Plan { topology, job, .. }: &Plan, warnings: Vec<String>) -> Self {
        let sizing = job.initial_sizing();
        let components = topology.iter().map(|(id, component)| PlannedComponent {
            id: component.name.clone(),
            executors: sizing.executors[id.0],
            fused: sizing.fused[id.0],
            outline: Outline::new(topology, component),
        });
        Self { warnings, components: components.collect(), ..Self::default() }
    }
}
