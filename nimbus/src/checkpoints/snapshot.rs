//! What a checkpoint's manifest holds, and how a changed job takes it over.

use std::collections::BTreeSet;

use isobar_dataflow::{CheckpointId, Component, Epoch, Role, Topology, Watermark};
use isobar_optimizer::{Job, Sizing};
use isobar_protocol::{ComponentState, Position};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Plan, Refusal};

#[derive(Clone)]
pub struct JobSnapshot {
    /// The number of the checkpoint that the state is from, which is 0 before the first.
    pub taken: CheckpointId,
    /// The number of the manifest that the job's workers were started from.
    pub epoch: Epoch,
    pub plan: Plan,
    /// `None` until the plan has been started.
    pub sizing: Option<Sizing>,
    pub components: Vec<ComponentState>,
    /// The job as it was before a change, until the changed one has completed a checkpoint.
    pub rollback: Option<Box<JobSnapshot>>,
}

/// What a change to a job does to each component that has state, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StateChanges {
    pub kept: Vec<String>,
    pub new: Vec<String>,
    pub dropped: Vec<String>,
}

impl StateChanges {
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
    pub fn empty(plan: Plan, nonce: u64) -> Self {
        let components = (0..plan.topology.components.len()).map(|at| blank(nonce, at)).collect();
        Self { taken: CheckpointId::NONE, epoch: Epoch(0), plan, sizing: None, components, rollback: None }
    }

    /// Without the change that is on trial, if one is.
    pub fn proven(self) -> Self {
        match self.rollback {
            Some(before) => *before,
            None => self,
        }
    }

    /// The same state under another plan. If the script is the same and this build's topology for it does not
    /// fit the state, the stored topology stays.
    pub fn carried_to(self, mut plan: Plan, nonce: u64) -> (Self, StateChanges) {
        let old = self.proven();
        let kept_by =
            |topology: &Topology| inherit(&old.plan.topology, topology).into_iter().flatten().count();
        if let Some(coarser) = plan.in_micros.take().filter(|it| kept_by(it) > kept_by(&plan.topology)) {
            plan.topology = coarser;
        }
        if plan.digest == old.plan.digest && !has_same_state(&old.plan.topology, &plan.topology) {
            let mut stages = old.plan.job.stages.clone();
            for stage in &mut stages {
                stage.pinned =
                    plan.job.stages.iter().find(|new| new.name == stage.name).and_then(|new| new.pinned);
            }
            plan = Plan { topology: old.plan.topology.clone(), job: Job { stages, ..plan.job }, ..plan };
        }
        let heirs = inherit(&old.plan.topology, &plan.topology);
        let names = |topology: &Topology, wanted: &dyn Fn(usize) -> bool| {
            let stateful =
                topology.iter().filter(|(id, component)| component.identity.is_some() && wanted(id.0));
            stateful.map(|(_, component)| component.name.clone()).collect()
        };
        let changes = StateChanges {
            kept: names(&plan.topology, &|at| heirs[at].is_some()),
            new: names(&plan.topology, &|at| heirs[at].is_none()),
            dropped: names(&old.plan.topology, &|at| !heirs.contains(&Some(at))),
        };
        let state = |(at, from): (usize, &Option<usize>)| {
            let Some(from) = *from else { return blank(nonce, at) };
            let mut state = old.components[from].clone();
            if !have_same_time(&old.plan.topology.components[from], &plan.topology.components[at]) {
                forget_watermarks(&mut state);
            }
            state
        };
        let components = heirs.iter().enumerate().map(state).collect();
        (
            Self {
                taken: old.taken,
                epoch: Epoch(0),
                plan,
                sizing: None,
                components,
                rollback: Some(old.into()),
            },
            changes,
        )
    }

    /// The same state as the start of a new job, whose output is told from this one's.
    pub fn forked(mut self, nonce: u64) -> Self {
        self.components
            .iter_mut()
            .enumerate()
            .for_each(|(at, state)| state.lineage = blank(nonce, at).lineage);
        Self { taken: CheckpointId::NONE, epoch: Epoch(0), ..self }
    }

    pub fn has_read_everything(&self) -> bool {
        let mut states = self.plan.topology.components.iter().zip(&self.components);
        states.all(|(component, state)| {
            !component.is_spout() || state.task_progress.position == Some(Position::Ended)
        })
    }

    /// The files that its keyed state is in.
    pub fn files(&self) -> BTreeSet<String> {
        let components =
            self.components.iter().chain(self.rollback.iter().flat_map(|before| &before.components));
        components.flat_map(|state| &state.extents).map(|extent| extent.file.clone()).collect()
    }
}

fn blank(nonce: u64, at: usize) -> ComponentState {
    ComponentState {
        lineage: format!("{:012x}", nonce.wrapping_add(at as u64) & 0xffff_ffff_ffff),
        ..ComponentState::default()
    }
}

/// For each new component, the old one whose state it takes. Among equal identities, the same name comes first.
fn inherit(old: &Topology, new: &Topology) -> Vec<Option<usize>> {
    let mut heirs = vec![None; new.components.len()];
    for by_name in [true, false] {
        for (at, heir) in new.components.iter().enumerate() {
            let fits = |old: &Component| {
                let is_namesake = old.name == heir.name;
                match (&heir.identity, &old.identity) {
                    (Some(identity), Some(stored)) => {
                        (is_namesake || !by_name) && identity.takes_over(stored, is_namesake)
                    }
                    (None, None) => is_namesake && by_name,
                    _ => false,
                }
            };
            let free = old.iter().find(|(id, it)| fits(it) && !heirs.contains(&Some(id.0)));
            heirs[at] = heirs[at].or(free.map(|(id, _)| id.0));
        }
    }
    heirs
}

/// Whether each component with state has one in the other topology that takes it over.
fn has_same_state(old: &Topology, new: &Topology) -> bool {
    let heirs = inherit(old, new);
    let all_inherit = new.iter().all(|(id, component)| component.identity.is_none() || heirs[id.0].is_some());
    all_inherit
        && old.iter().all(|(id, component)| component.identity.is_none() || heirs.contains(&Some(id.0)))
}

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
    match &mut task_progress.position {
        Some(Position::Ended) => return,
        Some(Position::Reading { split_watermark, .. }) => *split_watermark = Watermark::START,
        Some(Position::Partitioned { partitions, .. }) => {
            for (_, _, watermark) in partitions {
                *watermark = Watermark::START;
            }
        }
        None => {}
    }
    task_progress.watermark = Watermark::START;
}
