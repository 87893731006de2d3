//! What a checkpoint's manifest holds.

use std::collections::BTreeSet;

use isobar_dataflow::{CheckpointId, Epoch};
use isobar_optimizer::Sizing;
use isobar_protocol::ComponentState;

use crate::Plan;

/// A lineage has 48 bits, which are written as twelve hexadecimal digits.
const LINEAGE_MASK: u64 = (1 << 48) - 1;

/// A job as of one checkpoint: all that is needed to start it again from there.
#[derive(Clone)]
pub struct JobSnapshot {
    /// The number of the checkpoint that the state is from, which is 0 before the first.
    pub(crate) taken: CheckpointId,
    /// The number of the manifest that the job's workers were started from.
    pub(crate) epoch: Epoch,
    /// What the job runs, with the changes that its user has made since it was submitted.
    pub plan: Plan,
    /// `None` until the plan has been started.
    pub(crate) sizing: Option<Sizing>,
    /// In the order of the plan's topology.
    pub(crate) components: Vec<ComponentState>,
    /// The job as it was before a change, until the changed one has completed a checkpoint.
    pub(crate) rollback: Option<Box<JobSnapshot>>,
}

impl JobSnapshot {
    /// Of a job that has not run yet.
    pub(super) fn empty(plan: Plan, nonce: u64) -> Self {
        let components = (0..plan.topology.components.len()).map(|at| empty_state(nonce, at)).collect();
        Self { taken: CheckpointId::NONE, epoch: Epoch(0), plan, sizing: None, components, rollback: None }
    }

    /// Without the change that is on trial, if one is.
    pub(crate) fn proven(self) -> Self {
        match self.rollback {
            Some(before) => *before,
            None => self,
        }
    }

    /// The same state as the start of a new job, whose output is told from this one's.
    pub(super) fn forked(mut self, nonce: u64) -> Self {
        for (at, state) in self.components.iter_mut().enumerate() {
            state.lineage = lineage(nonce, at);
        }
        Self { taken: CheckpointId::NONE, epoch: Epoch(0), ..self }
    }

    pub(crate) fn has_read_everything(&self) -> bool {
        let mut states = self.plan.topology.components.iter().zip(&self.components);
        states.all(|(component, state)| {
            !component.is_spout()
                || state.task_progress.position.as_ref().is_some_and(|position| position.has_ended)
        })
    }

    /// The files that its keyed state is in.
    pub(super) fn files(&self) -> BTreeSet<String> {
        let components =
            self.components.iter().chain(self.rollback.iter().flat_map(|before| &before.components));
        components.flat_map(|state| &state.extents).map(|extent| extent.file.clone()).collect()
    }
}

/// The state of a new component, which is the one at this place in its topology.
pub(super) fn empty_state(nonce: u64, at: usize) -> ComponentState {
    ComponentState { lineage: lineage(nonce, at), ..ComponentState::default() }
}

fn lineage(nonce: u64, at: usize) -> String {
    format!("{:012x}", nonce.wrapping_add(at as u64) & LINEAGE_MASK)
}
