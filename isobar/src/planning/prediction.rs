//! What a plan would use at a given rate, going by the samples that earlier jobs left.

use isobar_nimbus::{CandidateReport, Plan, SampleStore};
use isobar_optimizer::{Assessment, Basis, LoadPrediction, SampleHistory};
use isobar_types::display::{count, counted};

use crate::failure::Failure;
use crate::machine;
use crate::planning::settings::values::MAX_RATE;

/// The samples of this query and of others. There are none if the plan keeps none.
pub fn load_history(plan: &Plan) -> Result<SampleHistory, Failure> {
    let load = |store: SampleStore| store.load(|warning| tracing::warn!("{warning}"));
    let loaded = SampleStore::open(plan).and_then(|store| store.map(load).transpose());
    loaded.map(Option::unwrap_or_default).map_err(Failure::refused)
}

/// The highest rate that the script's settings or its generators name, if they name any.
pub fn own_rate(plan: &Plan) -> Option<f64> {
    let spouts = plan.topology.components.iter().filter(|component| component.is_spout());
    let paced = plan.pace.as_ref().and_then(|pace| pace.rates().map(|(_, rate)| rate).reduce(f64::max));
    let connectors = isobar_connectors::connectors();
    let generated = spouts
        .filter_map(|spout| connectors.iter().find_map(|connector| connector.own_rate(&spout.operator)));
    let arriving = paced.or_else(|| generated.reduce(f64::max));
    let highest = arriving.into_iter().chain(plan.job.objective.throughput).reduce(f64::max);
    highest.filter(|rate| *rate > 0.0 && *rate <= MAX_RATE)
}

/// On this machine, with the sources paced to that rate.
pub fn at_rate(plan: &Plan, history: &SampleHistory, rate: f64) -> LoadPrediction {
    let mut job = plan.job.clone();
    for stage in &mut job.stages {
        stage.backlogged = false;
    }
    job.workers = 1;
    history.outlook(&job, &machine::room(), rate)
}

/// What a prediction rests on.
pub fn describe_basis(basis: Basis, history: &SampleHistory) -> String {
    match basis {
        Basis::Measured(rate) => {
            let samples = counted(history.own.lessons(), "sample");
            format!("{samples} of this query, the nearest at {} rows/s", count(rate))
        }
        Basis::Borrowed { guessed: 0 } => {
            "components of the same kinds in other queries; `isobar profile` measures this one".into()
        }
        Basis::Borrowed { guessed } => {
            let components = counted(guessed, "component");
            format!(
                "a guess for {components} never yet measured, so it may be far out; run `isobar profile` first"
            )
        }
    }
}

pub fn candidate_reports(plan: &Plan, candidates: &[Assessment]) -> Vec<CandidateReport> {
    candidates.iter().map(|candidate| CandidateReport::new(&plan.topology, candidate)).collect()
}
