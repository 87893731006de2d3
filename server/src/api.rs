//! The REST API. The comments on its bodies and routes are the text of its OpenAPI document.
//!
//! This file has the bodies that act on one job. `drafts` has those for trying a script, and `views` those that
//! sum up many reports. `routes` serves them all, `request` has what those take, and
//! `error` gives each refusal its status.

mod drafts;
mod error;
mod request;
mod routes;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use isobar_nimbus::checkpoints::StateChanges;
use isobar_nimbus::{Report, ScriptFile};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use drafts::{Draft, Explanation, Fault, PlannedComponent, Prediction, Preview, PreviewTable};
pub use routes::serve;
pub(crate) use routes::serve_backend;
pub(crate) use views::{Form, JobSummary, Overview, Point, Series};
pub use views::{ScalingReport, SupervisorReport};

/// The text of a job, with its settings.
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

impl From<Script> for ScriptFile {
    fn from(Script { file, text, .. }: Script) -> Self {
        Self { file, text }
    }
}

/// What a job runs, and what it ran before its last update.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct JobScript {
    /// What it runs.
    #[serde(flatten)]
    pub current: ShownScript,
    /// That of the job's report.
    pub etag: String,
    /// What a rollback goes back to.
    pub earlier: Option<ShownScript>,
}

/// A script with no secret in it.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ShownScript {
    /// What messages call it.
    pub file: Option<String>,
    /// Each secret is a placeholder, which an update of the job takes for that secret. The first release kept no text.
    pub text: Option<String>,
    /// What has been chosen outside the script, by the keys that an update can reset.
    pub settings: BTreeMap<String, String>,
}

/// An update to the script and settings that a job had before its last one.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// Only says what would become of the state.
    #[serde(default)]
    pub dry_run: bool,
    /// Allows the loss of state that the earlier script has no use for.
    #[serde(default)]
    pub drop_state: bool,
    /// Lets a new aggregate or column start from now, beside those that are kept.
    #[serde(default)]
    pub accept_partial_state: bool,
}

/// A new job.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// Up to 64 letters, digits, `.`, `_` and `-`, starting with a letter or digit.
    pub name: String,
    /// What the job runs.
    pub script: Script,
    /// The URL of a savepoint whose state the job starts with.
    pub from_savepoint: Option<String>,
    /// Allows state in the savepoint that the script has no use for.
    #[serde(default)]
    pub drop_state: bool,
    /// Lets a new aggregate or column start from now, beside those that are kept.
    #[serde(default)]
    pub accept_partial_state: bool,
    /// Forgets an ended job of this name first, with its checkpoints.
    #[serde(default)]
    pub replace: bool,
}

impl Submission {
    /// One that starts with no state, and replaces no job that could go on.
    pub fn new(name: String, script: Script) -> Self {
        Self {
            name,
            script,
            from_savepoint: None,
            drop_state: false,
            accept_partial_state: false,
            replace: false,
        }
    }
}

/// A new script for a job, which keeps the state that still fits.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Update {
    /// The keys of earlier choices to drop. All others stay, unless the script or its settings change them.
    #[serde(default)]
    pub reset: BTreeSet<String>,
    /// Drops all earlier choices, and does nothing if the job has just this script and these settings.
    #[serde(default)]
    pub declarative: bool,
    /// What the job runs from now on.
    pub script: Script,
    /// Only says what would become of the state.
    #[serde(default)]
    pub dry_run: bool,
    /// Allows the loss of state that the new script has no use for.
    #[serde(default)]
    pub drop_state: bool,
    /// Lets a new aggregate or column start from now, beside those that are kept.
    #[serde(default)]
    pub accept_partial_state: bool,
    /// The sources that are to start where their options say, and not go on from their positions.
    #[serde(default)]
    pub reset_position: Vec<String>,
    /// The sources whose watermarks are to be forgotten, in all that reads them too.
    #[serde(default)]
    pub reset_watermark: Vec<String>,
}

impl Update {
    /// One that only changes the script.
    pub fn to(script: Script) -> Self {
        Self {
            script,
            reset: BTreeSet::new(),
            declarative: false,
            dry_run: false,
            drop_state: false,
            accept_partial_state: false,
            reset_position: Vec::new(),
            reset_watermark: Vec::new(),
        }
    }
}

/// A change of parallelism. What it does not name stays as it is.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rescaling {
    /// Pins each component to a count. `null` gives it back to the optimizer.
    #[serde(default)]
    pub executors: BTreeMap<String, Option<usize>>,
    /// Pins the number of workers. `"auto"` gives it back to the optimizer.
    pub workers: Option<Workers>,
}

/// A number of workers, or `"auto"`.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Workers {
    /// The optimizer chooses.
    Auto,
    /// The job asks for this many.
    #[serde(untagged)]
    Count(usize),
}

/// The job's report once the request was carried out.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Answer {
    /// The job's report.
    #[serde(flatten)]
    pub job: Report,
    /// Set if the job took over earlier state.
    pub changes: Option<StateChanges>,
    /// Whether a declarative update found nothing to change.
    #[serde(default)]
    pub unchanged: bool,
    /// The earlier choices that an update kept, by key.
    #[serde(default)]
    pub kept_settings: BTreeMap<String, String>,
    /// What did not stop the request, but its user should know.
    pub warnings: Vec<String>,
}

/// Part of a job's log.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Logs {
    /// The job's id. Under another, a count of lines means nothing.
    #[serde(default)]
    pub job: String,
    /// The oldest first, each beginning with its time.
    pub lines: Vec<String>,
    /// Give this as `after` for the lines that follow.
    pub next: u64,
}

/// Why a request was not carried out.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// What is wrong, and what to do about it.
    pub error: String,
}
