//! One decision being carried out: a series of steps, each of which moves little state between workers.

use isobar_dataflow::{ComponentId, Topology};
use isobar_operator_state::KeyGroup;
use isobar_protocol::{Outcome, Ownership, Step};

use crate::report::{ReconfigurationReport, milliseconds};

/// What changes while this much is copied ahead is little, and only that is sent while rows wait.
const STEP_BYTES: u64 = 16 << 20;

pub struct Reconfiguration {
    pub record: ReconfigurationReport,
    pub target: Vec<Ownership>,
}

impl Reconfiguration {
    /// `bytes` gives the size of a component's state.
    pub fn next_step(
        &self,
        topology: &Topology,
        now: &[Ownership],
        bytes: impl Fn(ComponentId) -> u64,
    ) -> Option<Step> {
        let (component, _) = topology.iter().find(|(id, _)| now[id.0] != self.target[id.0])?;
        let (before, target) = (&now[component.0], &self.target[component.0]);
        let whole = Step { component, before: before.clone(), after: target.clone() };
        if topology[component].max_executors == 1 || whole.moves().iter().all(|it| !it.remote) {
            return Some(whole);
        }
        let groups = STEP_BYTES / (bytes(component) / KeyGroup::COUNT as u64).max(1);
        Some(Step { after: before.towards(target, groups.max(1) as usize), ..whole })
    }

    pub fn on_step(&mut self, step: &Step, outcome: Outcome, topology: &Topology) {
        if topology[step.component].is_keyed() {
            self.record.moved_key_groups += step.moves().iter().map(|it| it.groups.len()).sum::<usize>();
        }
        self.record.moved_bytes += outcome.moved_bytes;
        // One row may wait for its state, and its result then wait for a fence.
        self.record.pause_ms = self.record.pause_ms.max(milliseconds(outcome.held + outcome.paused));
    }
}
