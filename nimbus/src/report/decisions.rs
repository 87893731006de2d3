//! The part of a report that is about the optimizer.

use std::collections::BTreeMap;

use isobar_dataflow::Topology;
use isobar_optimizer::{Assessment, Insight, ModelInsight};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Shape, milliseconds};

/// The policy that sizes a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OptimizerReport {
    /// The one in charge.
    pub policy: String,
    /// Whether its moves are only advice: by `optimizer.mode`, or because the user has frozen it.
    pub advises: bool,
    /// Whether the user has frozen it.
    pub frozen: bool,
    /// Why the objective cannot be met or the state will spill, if that has been so lately.
    pub warning: Option<String>,
    /// Its models, if it is a policy that learns.
    pub learning: Option<LearningReport>,
}

/// What the optimizer has learned, and how well its models predict.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LearningReport {
    /// Those that the classifiers are fitted to, from earlier jobs too.
    pub samples: usize,
    /// The ensembles for `cpu` and `memory`.
    pub ensembles: BTreeMap<String, EnsembleReport>,
    /// The lines of the J48 trees for `latency` and `throughput`.
    pub trees: BTreeMap<String, Vec<String>>,
    /// The factor by which the rate may rise before a move could follow it, going by earlier rises.
    pub headroom: f64,
    /// The length of a cycle that has been found in the input.
    pub cycle_seconds: Option<f64>,
    /// The seconds until growing state will spill to disk, even on all the machines that the job may have.
    #[serde(default)]
    pub spills_in_seconds: Option<f64>,
}

/// The regression models that together predict one resource.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EnsembleReport {
    /// By the name of each one's method.
    pub members: BTreeMap<String, MemberReport>,
    /// How many of the recent samples the screen has judged so.
    pub warnings: usize,
    /// How many of the recent samples the screen has judged to be outliers.
    pub outliers: usize,
}

/// One model of an ensemble.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberReport {
    /// The recent relative absolute error.
    pub rae: f64,
    /// Its share in the ensemble's prediction.
    pub weight: f64,
}

/// A move that the optimizer made or advised.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DecisionReport {
    /// When it was decided, in seconds on the job's clock.
    pub at_s: f64,
    /// The same, as a Unix time.
    #[serde(default)]
    pub at_unix_s: f64,
    /// Whether it was carried out.
    pub fate: Fate,
    /// A sentence that says what it changes, and why.
    pub reason: String,
    /// The configuration that was chosen.
    pub to: Shape,
    /// The chosen one is first. There are none if the rate model decided, or a move was taken back.
    pub candidates: Vec<CandidateReport>,
    /// There is none for advice, or before the job has been measured again.
    pub outcome: Option<OutcomeReport>,
}

/// What became of a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// The job was reconfigured.
    CarriedOut,
    /// It was only advice, and nothing changed.
    Advised,
    /// It was carried out, and then taken back.
    Undone,
}

/// What was predicted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CandidateReport {
    /// The configuration that was weighed.
    pub shape: Shape,
    /// The cores that it would use.
    pub cores: f64,
    /// The memory that it would use.
    pub memory_bytes: u64,
    /// The machines that it would hold, and Σ U(n) of what it would reserve on them.
    pub cost: f64,
    /// The latency that it would have.
    pub latency_ms: f64,
    /// Of the busiest executor or worker, at the rate that the job must be ready for.
    pub utilisation: f64,
    /// The most rows a second that it would take.
    #[serde(default)]
    pub capacity: f64,
    /// Whether it would meet the objective.
    pub feasible: bool,
    /// Why it lost, or would miss the objective.
    pub objection: Option<String>,
}

/// What was measured after a move.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutcomeReport {
    /// For how long it was measured.
    pub seconds: f64,
    /// The mean rate at which rows were read.
    pub rows_per_second: f64,
    /// The mean of the cores in use.
    pub cores: f64,
    /// The memory in use at the end.
    pub memory_bytes: u64,
    /// The cost, to compare with the prediction.
    pub cost: f64,
    /// The objective's statistic, in the worst interval.
    pub latency_ms: Option<f64>,
}

impl CandidateReport {
    /// For a job of this engine, whose topology names the components.
    pub fn new(topology: &Topology, assessment: &Assessment) -> Self {
        Self::of(Shape::new(topology, &assessment.sizing), assessment)
    }

    /// For a job of any engine. `shape` must show the assessment's sizing.
    pub fn of(shape: Shape, assessment: &Assessment) -> Self {
        Self {
            shape,
            cores: assessment.cores,
            memory_bytes: assessment.memory_bytes as u64,
            cost: assessment.cost,
            latency_ms: milliseconds(assessment.latency),
            utilisation: assessment.utilisation,
            capacity: assessment.capacity,
            feasible: assessment.is_feasible,
            objection: assessment.objection.clone(),
        }
    }
}

impl From<Insight> for LearningReport {
    fn from(Insight { lessons, models, trees, headroom, period, spills_in, .. }: Insight) -> Self {
        let ensemble = |ModelInsight { target, members, warnings, outliers }| {
            let members =
                members.into_iter().map(|(name, rae, weight)| (name.into(), MemberReport { rae, weight }));
            (target.into(), EnsembleReport { members: members.collect(), warnings, outliers })
        };
        Self {
            samples: lessons,
            ensembles: models.into_iter().map(ensemble).collect(),
            trees: trees.into_iter().map(|(goal, lines)| (goal.into(), lines)).collect(),
            headroom,
            cycle_seconds: period.map(|period| period.as_secs_f64()),
            spills_in_seconds: spills_in.map(|time| time.as_secs_f64()),
        }
    }
}
