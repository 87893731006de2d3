//! Where a decision ends: a series of steps, each of which moves little state between workers.
//!
//! The master's `attempt` runs each step with the workers, by the rules of the crate `isobar-protocol`.

use isobar_dataflow::{ComponentId, Topology};
use isobar_protocol::{Outcome, Ownership, Step};

use crate::report::{ReconfigurationReport, milliseconds};

/// What changes while this much is copied ahead is little, and only that is sent while rows wait.
const STEP_BYTES: u64 = 16 << 20;

pub struct Migration {
    /// Gathers the cost of the steps. Dealing splits is routine, and has none.
    pub record: Option<ReconfigurationReport>,
    /// Each component's ownership once all steps are done.
    pub target: Vec<Ownership>,
}

impl Migration {
    /// Changes the first component that is not as it should be. `None` once all are.
    pub fn next_step(
        &self,
        topology: &Topology,
        current: &[Ownership],
        state_bytes: impl Fn(ComponentId) -> u64,
    ) -> Option<Step> {
        let (component, _) = topology.iter().find(|(id, _)| current[id.0] != self.target[id.0])?;
        let before = &current[component.0];
        let target = &self.target[component.0];
        let whole = Step { component, before: before.clone(), after: target.clone() };
        let is_indivisible = topology[component].is_spout() || topology[component].max_executors == 1;
        if is_indivisible || whole.moves().iter().all(|moved| !moved.remote) {
            return Some(whole);
        }
        let group_bytes = (state_bytes(component) / topology.key_groups.count() as u64).max(1);
        let groups = (STEP_BYTES / group_bytes).max(1);
        Some(Step { after: before.towards(target, groups as usize), ..whole })
    }

    pub fn on_step(&mut self, step: &Step, outcome: Outcome, topology: &Topology) {
        let Some(record) = &mut self.record else { return };
        if topology[step.component].is_keyed() {
            record.moved_key_groups += step.moves().iter().map(|moved| moved.groups.len()).sum::<usize>();
        }
        record.moved_bytes += outcome.moved_bytes;
        // One row may wait for its state, and its result then wait for a fence.
        record.pause_ms = record.pause_ms.max(milliseconds(outcome.held + outcome.paused));
    }
}
