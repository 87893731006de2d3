//! The part of a report that is about the optimizer.

use std::collections::BTreeMap;

use isobar_dataflow::Topology;
use isobar_optimizer::{Assessment, Insight, ModelInsight};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Shape, milliseconds};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct OptimizerReport {
    /// The one in charge.
    pub policy: String,
    /// Whether its moves are only advice: by `optimizer.mode`, or because the user has frozen it.
    pub advises: bool,
    pub frozen: bool,
    /// Why the objective cannot be met, if that has been so lately.
    pub warning: Option<String>,
    pub learning: Option<LearningReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LearningReport {
    /// Those that the classifiers are fitted to, from earlier jobs too.
    pub samples: usize,
    /// The ensembles for `cpu` and `memory`.
    pub ensembles: BTreeMap<String, EnsembleReport>,
    /// The lines of the J48 trees for `latency` and `throughput`.
    pub trees: BTreeMap<String, Vec<String>>,
    /// The factor over the recent peak that the job is sized for.
    pub headroom: f64,
    /// The length of a cycle that has been found in the input.
    pub cycle_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EnsembleReport {
    pub members: BTreeMap<String, MemberReport>,
    /// How many of the recent samples the screen has judged so.
    pub warnings: usize,
    pub outliers: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemberReport {
    /// The recent relative absolute error.
    pub rae: f64,
    pub weight: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DecisionReport {
    pub at_s: f64,
    #[serde(default)]
    pub at_unix_s: f64,
    pub fate: Fate,
    pub reason: String,
    pub to: Shape,
    /// The chosen one is first. There are none if the rate model decided, or a move was taken back.
    pub candidates: Vec<CandidateReport>,
    pub outcome: Option<OutcomeReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    CarriedOut,
    Advised,
    Undone,
}

/// What was predicted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CandidateReport {
    pub shape: Shape,
    pub cores: f64,
    pub memory_bytes: u64,
    /// Σ U(n).
    pub cost: f64,
    pub latency_ms: f64,
    /// Of the busiest executor, at the rate that the job must be ready for.
    pub utilisation: f64,
    pub feasible: bool,
    /// Why it lost, or would miss the objective.
    pub objection: Option<String>,
}

/// What was measured after a move.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct OutcomeReport {
    pub seconds: f64,
    pub rows_per_second: f64,
    pub cores: f64,
    pub memory_bytes: u64,
    pub cost: f64,
    /// The objective's statistic, in the worst interval.
    pub latency_ms: Option<f64>,
}

impl CandidateReport {
    pub fn new(topology: &Topology, assessment: &Assessment) -> Self {
        Self::of(Shape::new(topology, &assessment.sizing), assessment)
    }

    pub fn of(shape: Shape, assessment: &Assessment) -> Self {
        Self {
            shape,
            cores: assessment.cores,
            memory_bytes: assessment.memory_bytes as u64,
            cost: assessment.cost,
            latency_ms: milliseconds(assessment.latency),
            utilisation: assessment.utilisation,
            feasible: assessment.is_feasible,
            objection: assessment.objection.clone(),
        }
    }
}

impl From<Insight> for LearningReport {
    fn from(Insight { lessons, models, trees, headroom, period }: Insight) -> Self {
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
            cycle_seconds: period.map(|it| it.as_secs_f64()),
        }
    }
}
