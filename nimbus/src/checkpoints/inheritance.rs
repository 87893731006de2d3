//! How a changed job takes over the state of the old one, component by component.

use isobar_dataflow::{Component, Epoch, Role, Topology, Watermark};
use isobar_optimizer::{Job, Stage};
use isobar_protocol::ComponentState;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::snapshot::{JobSnapshot, empty_state};
use crate::{Plan, Refusal};

/// What a change to a job does to each component that has state, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StateChanges {
    /// Those that go on with earlier state.
    pub kept: Vec<String>,
    /// Those that start with none.
    pub new: Vec<String>,
    /// Those of the old job whose state nothing takes over.
    pub dropped: Vec<String>,
}

impl StateChanges {
    /// `predecessors` has, for each new component, the old one whose state it takes.
    fn between(old: &Topology, new: &Topology, predecessors: &[Option<usize>]) -> Self {
        Self {
            kept: stateful_names(new, |at| predecessors[at].is_some()),
            new: stateful_names(new, |at| predecessors[at].is_none()),
            dropped: stateful_names(old, |at| !predecessors.contains(&Some(at))),
        }
    }

    /// Refuses a change that loses state, unless the user has allowed that with `drop_state`.
    pub fn allow(&self, drop_state: bool) -> Result<(), Refusal> {
        if self.dropped.is_empty() || drop_state {
            return Ok(());
        }
        let dropped = self.dropped.join(", ");
        Err(Refusal::Invalid(format!(
            "the new script has no use for the state of {dropped}; undo that change, or add --drop-state to lose it"
        )))
    }
}

impl JobSnapshot {
    /// What would become of the state under another plan.
    pub fn changes_under(self, plan: Plan) -> StateChanges {
        // The nonce only names the lineages of the snapshot, which is dropped.
        let (_, changes) = self.carried_to(plan, 0);
        changes
    }

    /// The same state under another plan, with this snapshot to roll back to.
    pub(crate) fn carried_to(self, plan: Plan, nonce: u64) -> (Self, StateChanges) {
        let old = self.proven();
        let mut plan = fitted_to(&old.plan, plan);
        plan.set_key_groups(old.plan.topology.key_groups);
        let predecessors = predecessors(&old.plan.topology, &plan.topology);
        let changes = StateChanges::between(&old.plan.topology, &plan.topology, &predecessors);
        let state = |(at, predecessor): (usize, &Option<usize>)| {
            let Some(from) = *predecessor else { return empty_state(nonce, at) };
            let mut state = old.components[from].clone();
            if !have_same_time(&old.plan.topology.components[from], &plan.topology.components[at]) {
                forget_watermarks(&mut state);
            }
            state
        };
        let components = predecessors.iter().enumerate().map(state).collect();
        let carried = Self {
            taken: old.taken,
            epoch: Epoch(0),
            plan,
            sizing: None,
            components,
            rollback: Some(old.into()),
        };
        (carried, changes)
    }
}

/// The plan with whichever of its topologies keeps more of the old state. If the script is the same and this
/// build's topology for it does not fit the state, the stored topology stays.
fn fitted_to(old: &Plan, mut plan: Plan) -> Plan {
    for (topology, stages) in std::mem::take(&mut plan.alternatives) {
        if kept_by(&old.topology, &topology) > kept_by(&old.topology, &plan.topology) {
            plan = with_topology(plan, topology, stages);
        }
    }
    if plan.digest != old.digest || has_same_state(&old.topology, &plan.topology) {
        return plan;
    }
    with_topology(plan, old.topology.clone(), old.job.stages.clone())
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

/// How many components keep their state. A bolt that would begin to be shared does not count, since its new readers
/// have not seen the rows that it is to take back.
fn kept_by(old: &Topology, new: &Topology) -> usize {
    let is_shared = |topology: &Topology, at: usize| {
        let inputs = topology.components.iter().flat_map(|reader| &reader.inputs);
        !topology.components[at].is_spout()
            && inputs.filter(|input| (input.from.0, input.stream) == (at, 0)).count() > 1
    };
    let kept = predecessors(old, new).into_iter().enumerate().filter_map(|(at, from)| Some((at, from?)));
    let with_state = kept.filter(|(at, _)| new.components[*at].identity.is_some());
    with_state.filter(|(at, from)| is_shared(old, *from) || !is_shared(new, *at)).count()
}

/// For each new component, the old one whose state it takes. Among equal identities, the same name comes first.
fn predecessors(old: &Topology, new: &Topology) -> Vec<Option<usize>> {
    let mut predecessors = vec![None; new.components.len()];
    for by_name in [true, false] {
        for (at, component) in new.components.iter().enumerate() {
            let fits = |candidate: &Component| {
                let is_namesake = candidate.name == component.name;
                match (&component.identity, &candidate.identity) {
                    (Some(identity), Some(stored)) => {
                        (is_namesake || !by_name) && identity.takes_over(stored, is_namesake)
                    }
                    (None, None) => is_namesake && by_name,
                    _ => false,
                }
            };
            let free =
                old.iter().find(|(id, candidate)| fits(candidate) && !predecessors.contains(&Some(id.0)));
            predecessors[at] = predecessors[at].or(free.map(|(id, _)| id.0));
        }
    }
    predecessors
}

/// Whether each component with state has one in the other topology that takes it over.
fn has_same_state(old: &Topology, new: &Topology) -> bool {
    let changes = StateChanges::between(old, new, &predecessors(old, new));
    changes.new.is_empty() && changes.dropped.is_empty()
}

fn stateful_names(topology: &Topology, is_chosen: impl Fn(usize) -> bool) -> Vec<String> {
    let chosen = topology.iter().filter(|(id, component)| component.identity.is_some() && is_chosen(id.0));
    chosen.map(|(_, component)| component.name.clone()).collect()
}

/// Whether two spouts take their event time from the same column. Other components have none to differ in.
fn have_same_time(old: &Component, new: &Component) -> bool {
    match (&old.role, &new.role) {
        (Role::Spout { event_time: Some(old) }, Role::Spout { event_time: Some(new) }) => {
            match (&old.origin, &new.origin) {
                (Some(old), Some(new)) => old == new,
                _ => old.column_name == new.column_name,
            }
        }
        (Role::Spout { event_time: old }, Role::Spout { event_time: new }) => old.is_none() && new.is_none(),
        _ => true,
    }
}

/// A spout's watermarks say nothing of another column.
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
