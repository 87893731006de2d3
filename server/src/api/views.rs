//! The bodies that sum up many reports: of all jobs at one time, and of one job over time.

use std::collections::BTreeMap;

use isobar_coordination::SupervisorResources;
use isobar_nimbus::report::{Health, Kind, ObjectiveReport, Resources, WorkerReport};
use isobar_nimbus::scheduling::{Load, SupervisorStatus};
use isobar_nimbus::{JobState, Report};
use isobar_optimizer::{Job, Room};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Overview {
    /// The server's release.
    pub version: String,
    pub form: Form,
    /// The URL of a cluster's leader, which is the nimbus that answers.
    pub leader: Option<String>,
    pub supervisors: Vec<SupervisorReport>,
    /// Enough for every worker that is asked for, with at most 70% of the cores and memory in use. Under `scaling`,
    /// enough for those that are foreseen instead.
    pub supervisors_needed: usize,
    pub scaling: Option<ScalingReport>,
    pub jobs: Vec<JobSummary>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Run,
    Serve,
    Cluster,
    Steer,
}

/// How nimbus scales a StatefulSet of supervisors.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ScalingReport {
    /// As `NAMESPACE/NAME`.
    pub stateful_set: String,
    /// The pods that it should have, once Kubernetes has said.
    pub replicas: Option<usize>,
    /// From `--min-supervisors`.
    pub min_replicas: usize,
    /// From `--max-supervisors`.
    pub max_replicas: usize,
    /// How long a pod takes to come.
    pub start_seconds: f64,
    /// Why the jobs do not get the pods that they need, or do not give them back.
    pub trouble: Option<String>,
}

/// One machine of the cluster, and what its workers use.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct SupervisorReport {
    /// No other supervisor has the same.
    pub name: String,
    /// Whether it takes no work.
    pub drained: bool,
    /// Why, if it takes none.
    #[serde(default)]
    pub status: SupervisorStatus,

    /// How many workers it may run.
    pub slots: usize,
    /// How many it runs.
    pub workers: usize,
    /// Its machine's cores, which under a quota may be a fraction.
    pub cores: f64,
    /// The cores that its workers use.
    pub used_cores: f64,
    /// Its machine's memory.
    pub memory_bytes: u64,
    /// The memory that its workers use.
    pub used_memory_bytes: u64,
    /// U(n), with CPU and memory weighing the same.
    #[serde(default)]
    pub utilisation: f64,
}

/// Fields that a report has too mean the same here.
#[derive(Serialize, ToSchema)]
pub struct JobSummary {
    pub name: String,
    pub id: String,
    pub etag: String,
    pub health: Health,
    pub state: JobState,
    pub error: Option<String>,
    pub objective: ObjectiveReport,
    pub objective_met: bool,
    pub objective_held: f64,
    pub bottleneck: Option<String>,
    /// The first component that has one, and its trouble.
    pub trouble: Option<[String; 2]>,
    /// Whether any parameter is less accurate than it could be.
    pub sheds_accuracy: bool,
    /// Over the last few seconds.
    pub rows_in_per_second: f64,
    /// The objective's statistic, once a row has reached a sink.
    pub last_latency_ms: Option<f64>,
    pub used: Resources,
    pub executors: usize,
    pub workers: Vec<WorkerReport>,
}

#[derive(Serialize, ToSchema)]
pub struct Series {
    /// The job's id.
    pub job: String,
    pub step_seconds: u32,
    /// There is none for a step in which the job had ended. The last may still grow.
    pub points: Vec<Point>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Point {
    /// The start of the step.
    pub at_unix_s: f64,
    /// The time that was measured, and the part of it in which the objective was missed.
    pub seconds: f64,
    pub missed_seconds: f64,
    /// The machines that had a worker, summed over that time.
    pub machine_seconds: f64,
    /// These five are means. The first is what was used on each supervisor.
    pub machines: BTreeMap<String, Resources>,
    pub due_per_second: f64,
    pub rows_per_second: f64,
    pub used: Resources,
    pub reserved: Resources,
    /// These three are the worst.
    pub needed_machines: f64,
    pub backlog_rows: u64,
    pub latency_ms: Option<f64>,
    /// These two are the last.
    pub objective_ms: f64,
    pub executors: usize,
}

impl SupervisorReport {
    pub(crate) fn new(offer: &SupervisorResources, workers: usize, load: Load) -> Self {
        let machine = Room::alone(offer.cores, offer.memory_bytes);
        Self {
            name: offer.name.clone(),
            drained: false,
            status: SupervisorStatus::Active,
            slots: offer.slots,
            workers,
            cores: offer.cores,
            used_cores: load.cores,
            memory_bytes: offer.memory_bytes,
            used_memory_bytes: load.memory_bytes,
            utilisation: machine.share(&Job::default(), load.cores, load.memory_bytes as f64),
        }
    }
}

impl From<&Report> for JobSummary {
    fn from(report: &Report) -> Self {
        let spouts = report.components.iter().filter(|component| component.outline.kind == Kind::Spout);
        Self {
            name: report.name.clone(),
            id: report.id.clone(),
            etag: report.etag.clone(),
            health: report.health.clone(),
            state: report.state,
            error: report.error.clone(),
            objective: report.objective,
            objective_met: report.objective_met,
            objective_held: report.objective_held,
            bottleneck: report.bottleneck.clone(),
            trouble: report
                .components
                .iter()
                .find_map(|component| Some([component.id.clone(), component.trouble.clone()?])),
            sheds_accuracy: report.accuracy_left() < 1.0,
            rows_in_per_second: spouts.fold(0.0, |sum, spout| sum + spout.vitals.rows_in_per_second),
            last_latency_ms: report.recent_latency().map(|latency| report.objective.pick(&latency)),
            used: report.usage.used,
            executors: report.executors(),
            workers: report.workers.clone(),
        }
    }
}
