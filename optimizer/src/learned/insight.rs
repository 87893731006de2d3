//! The state of a job's models, for people to look at.

use std::time::Duration;

use crate::models::{MEMBERS, Screened, Verdict};

/// What the `learned` policy knows of a job.
#[derive(Clone, Debug)]
pub struct Insight {
    /// How many windows the classifiers hold.
    pub lessons: usize,
    /// The ensembles for CPU, memory and waiting.
    pub models: Vec<ModelInsight>,
    /// The lines of each J48 tree, by what it classifies.
    pub trees: Vec<(&'static str, Vec<String>)>,
    /// The factor by which the rate may rise before a move could follow it.
    pub headroom: f64,
    /// The length of a cycle in the input's rate, if one was found.
    pub period: Option<Duration>,
    /// When growing state will fill the memory that it may have, and spill to disk.
    pub spills_in: Option<Duration>,
    /// Whether a cheaper size would do, and waits until it has paid for its move.
    pub holds_back_a_saving: bool,
}

/// The state of one ensemble.
#[derive(Clone, Debug)]
pub struct ModelInsight {
    /// What it predicts: `cpu`, `memory` or `wait`.
    pub target: &'static str,
    /// The name, relative absolute error and weight of each.
    pub members: Vec<(&'static str, f64, f64)>,
    /// The recent samples that it predicted badly, as it did their neighbours.
    pub warnings: usize,
    /// The recent samples that were kept from it.
    pub outliers: usize,
}

impl ModelInsight {
    pub(super) fn of(target: &'static str, screened: &Screened) -> Self {
        let model = screened.model();
        let judged = |wanted| screened.verdicts().filter(|verdict| *verdict == wanted).count();
        let members = (0..MEMBERS.len()).map(|at| (MEMBERS[at], model.errors()[at], model.weights()[at]));
        Self {
            target,
            members: members.collect(),
            warnings: judged(Verdict::Warning),
            outliers: judged(Verdict::Outlier),
        }
    }
}
