//! Where a decision ends: a series of steps, each of which moves little state between workers.
//!
//! The master's `attempt` runs each step with the workers, by the rules of the crate `isobar-protocol`.

use std::time::Duration;

use isobar_dataflow::{ComponentId, Topology};
use isobar_optimizer::Sample;
use isobar_protocol::{Outcome, Ownership, Step};

use crate::report::{ReconfigurationReport, milliseconds};

/// What changes while this much is copied ahead is little, and only that is sent while rows wait.
const STEP_BYTES: u64 = 16 << 20;
/// Each order of a step waits for the batch in hand, and each marker for a few. So during a migration a batch takes
/// about this long, unless that would make it less than one part in so many of its usual size.
const BATCH_TIME: Duration = Duration::from_millis(10);
const MOST_BATCH_PARTS: usize = 16;

/// The rows in a batch during a migration, going by a sample of the job.
pub fn quick_batch_rows(sample: &Sample, usual: usize) -> usize {
    let rows = sample.rates().1 * sample.interval.as_secs_f64();
    let slowest = sample.stages.iter().map(|stage| stage.busy).fold(0.0, f64::max);
    if rows == 0.0 {
        return usual;
    }
    ((BATCH_TIME.as_secs_f64() * rows / slowest) as usize).clamp(usual.div_ceil(MOST_BATCH_PARTS), usual)
}

pub struct Migration {
    /// Gathers the cost of the steps. Dealing splits is routine, and has none.
    pub record: Option<ReconfigurationReport>,
    /// Each component's ownership once all steps are done.
    pub target: Vec<Ownership>,
}

impl Migration {
    /// Changes one component that is not as it should be. `None` once all are.
    ///
    /// Those that grow go first, from the sinks up. A marker waits behind each sender's rows, so more senders would
    /// slow the very step that relieves a bottleneck.
    pub fn next_step(
        &self,
        topology: &Topology,
        current: &[Ownership],
        state_bytes: impl Fn(ComponentId) -> u64,
    ) -> Option<Step> {
        let mut changing = (0..current.len()).filter(|at| current[*at] != self.target[*at]);
        let grows = |at: &usize| self.target[*at].tasks().len() > current[*at].tasks().len();
        let component = ComponentId(changing.clone().rfind(grows).or_else(|| changing.next())?);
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
