//! How a changed job's checkpoint is made from the old one's. The crate `isobar-evolution` decides what fits.

use isobar_dataflow::{Epoch, Topology, Watermark};
use isobar_evolution::{Inheritance, StateRules, Succession};
use isobar_optimizer::{Job, Stage};
use isobar_protocol::ComponentState;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::snapshot::{JobSnapshot, empty_state};
use crate::{Plan, Refusal};

/// The reason for a loss names this if the state could be kept in part.
const PARTIAL_FLAG: &str = "--accept-partial-state";

/// What a change to a job does to each component that has state, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StateChanges {
    /// Those that go on with earlier state.
    pub kept: Vec<String>,
    /// Those that start with none.
    pub new: Vec<String>,
    /// Those of the old job whose state nothing takes over.
    pub dropped: Vec<String>,
    /// A sentence for each that is kept or new.
    #[serde(default)]
    pub details: Vec<String>,
    /// A sentence for each whose result will be incomplete.
    #[serde(default)]
    pub caveats: Vec<String>,
    /// A sentence for each that is dropped, which says why.
    #[serde(default)]
    pub losses: Vec<String>,
}

impl StateChanges {
    /// Refuses a change that loses state, unless the user has allowed that with `drop_state`.
    pub fn allow(&self, drop_state: bool) -> Result<(), Refusal> {
        if self.dropped.is_empty() || drop_state {
            return Ok(());
        }
        let dropped = self.dropped.join(", ");
        let losses = String::from_iter(self.losses.iter().map(|loss| format!("\n  {loss}")));
        let gentler = if losses.contains(PARTIAL_FLAG) {
            format!("add {PARTIAL_FLAG} to keep what fits")
        } else {
            "undo that change".into()
        };
        Err(Refusal::Invalid(format!(
            "the new script has no use for the state of {dropped}; {gentler}, or add --drop-state to lose it{losses}"
        )))
    }
}

impl JobSnapshot {
    /// What would become of the state under another plan.
    pub fn changes_under(self, plan: Plan) -> Result<StateChanges, Refusal> {
        // The nonce only names the lineages of the snapshot, which is dropped.
        let (_, changes) = self.carried_to(plan, 0)?;
        Ok(changes)
    }

    /// The same state under another plan, with this snapshot to roll back to.
    pub(crate) fn carried_to(self, plan: Plan, nonce: u64) -> Result<(Self, StateChanges), Refusal> {
        let old = self.proven();
        check_sources(&plan)?;
        let (mut plan, Inheritance { successions, kept, new, dropped, details, caveats, losses }) =
            old.fit(plan)?;
        plan.set_key_groups(old.plan.topology.key_groups);
        let state = |(at, Succession { predecessor, conversion, forgets_watermark })| {
            let Some(from) = predecessor else { return empty_state(nonce, at) };
            let mut state = old.components[from].clone();
            if !conversion.is_empty() {
                state.conversion = conversion;
            }
            if forgets_watermark {
                forget_watermarks(&mut state);
            }
            state
        };
        let components = successions.into_iter().enumerate().map(state).collect();
        let carried = Self {
            taken: old.taken,
            epoch: Epoch(0),
            plan,
            sizing: None,
            components,
            rollback: Some(old.into()),
        };
        Ok((carried, StateChanges { kept, new, dropped, details, caveats, losses }))
    }

    /// The plan with whichever of its topologies loses the least. If the script is the same and this build's topology
    /// for it does not fit the state exactly, the stored topology stays.
    fn fit(&self, mut plan: Plan) -> Result<(Plan, Inheritance), Refusal> {
        let old = &self.plan;
        let is_same_script = plan.digest == old.digest;
        let is_converting = self.components.iter().any(|state| !state.conversion.is_empty());
        if is_converting && !is_same_script {
            return Err(Refusal::Conflict(
                "the job has taken no checkpoint since it took over a savepoint; let it take one, or start the new script from that savepoint".into(),
            ));
        }
        let has_ended = |state: &ComponentState| {
            state.task_progress.position.as_ref().is_some_and(|position| position.has_ended)
        };
        let has_ended = Vec::from_iter(self.components.iter().map(has_ended));
        let rules = if is_same_script { StateRules::default() } else { plan.state_rules.clone() };
        let inherit = |topology: &Topology| Inheritance::between(&old.topology, &has_ended, topology, &rules);
        let cost = |inheritance: &Inheritance| {
            (inheritance.dropped.len(), inheritance.caveats.len(), inheritance.new.len())
        };
        let mut best = inherit(&plan.topology);
        for (topology, stages) in std::mem::take(&mut plan.alternatives) {
            let inheritance = inherit(&topology);
            if cost(&inheritance) < cost(&best) {
                best = inheritance;
                plan = with_topology(plan, topology, stages);
            }
        }
        if is_same_script && (is_converting || !best.is_exact() || plan.state_rules.resets_any()) {
            let inheritance = Inheritance::unchanged(&old.topology, &plan.state_rules);
            return Ok((with_topology(plan, old.topology.clone(), old.job.stages.clone()), inheritance));
        }
        Ok((plan, best))
    }
}

/// Refuses to reset a source that the plan does not have.
fn check_sources(plan: &Plan) -> Result<(), Refusal> {
    let sources = plan.topology.components.iter().filter(|component| component.is_spout());
    let names = Vec::from_iter(sources.map(|source| source.name.as_str()));
    let mut reset = plan.state_rules.reset_positions.iter().chain(&plan.state_rules.reset_watermarks);
    match reset.find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(Refusal::Invalid(format!(
            "the job has no source called {name} to reset; it has {}",
            names.join(", ")
        ))),
        None => Ok(()),
    }
}

/// The stages keep the plan's pins, by their names.
fn with_topology(plan: Plan, topology: Topology, mut stages: Vec<Stage>) -> Plan {
    for stage in &mut stages {
        stage.pinned = plan.job.stages.iter().find(|new| new.name == stage.name).and_then(|new| new.pinned);
    }
    // A candidate has a size for each stage.
    let candidates =
        if stages.len() == plan.job.stages.len() { plan.job.candidates.clone() } else { Vec::new() };
    Plan { topology, job: Job { stages, candidates, ..plan.job }, ..plan }
}

/// A source that has ended stays so.
fn forget_watermarks(ComponentState { task_progress, .. }: &mut ComponentState) {
    if let Some(position) = &mut task_progress.position {
        if position.has_ended {
            return;
        }
        for split in &mut position.splits {
            split.watermark = Watermark::START;
        }
        for partition in position.partitions.iter_mut().flatten() {
            partition.watermark = Watermark::START;
        }
    }
    task_progress.watermark = Watermark::START;
}
