//! The bodies of the REST API's requests and answers. Its routes are in `routes`.

mod drafts;
mod error;
mod routes;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use drafts::{Draft, Explanation, Fault, PlannedComponent, Prediction, Preview};
use isobar_nimbus::{Report, StateChanges};
pub use routes::serve;
pub(crate) use routes::serve_backend;
pub use views::SupervisorReport;
pub(super) use views::{Form, JobSummary, Overview, Point, Series};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// Flink SQL.
    pub text: String,
    /// What messages call it.
    pub file: Option<String>,
    /// These beat the script's own.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub name: String,
    pub script: Script,
    pub from_savepoint: Option<String>,
    /// Allows state in the savepoint that the script has no use for.
    #[serde(default)]
    pub drop_state: bool,
    /// Forgets an ended job of this name first, with its checkpoints.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    /// The keys of earlier choices to drop. All others stay, unless the script or its settings change them.
    #[serde(default)]
    pub reset: BTreeSet<String>,
    pub script: Script,
    /// Only says what would become of the state.
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub drop_state: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rescaling {
    /// Pins each component to a count. `null` gives it back to the optimizer.
    #[serde(default)]
    pub executors: BTreeMap<String, Option<usize>>,
    /// Pins the number of workers. `"auto"` gives it back to the optimizer.
    pub workers: Option<Workers>,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Workers {
    Auto,
    #[serde(untagged)]
    Count(usize),
}

/// The job's report once the request was carried out.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Answer {
    #[serde(flatten)]
    pub job: Report,
    /// Set if the job took over earlier state.
    pub changes: Option<StateChanges>,
    /// The earlier choices that an update kept, by key.
    #[serde(default)]
    pub kept_settings: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Logs {
    pub lines: Vec<String>,
    /// Give this as `after` for the lines that follow.
    pub next: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}
