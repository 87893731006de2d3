//! Nimbus's side of a step: wait until all are prepared, mark, and wait until all are done.

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_dataflow::Topology;
use serde::{Deserialize, Serialize};

use crate::{Ownership, Step, TaskId};

/// What a task tells nimbus about a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// Its new channels are open, and any copy of state that was sent ahead has arrived.
    Prepared,
    /// It has done its whole part, at this cost.
    Done(Outcome),
}

/// What a step cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// The size in memory of the state that changed owner.
    pub moved_bytes: u64,
    /// The longest that a row waited for its state.
    pub held: Duration,
    /// The longest that a channel waited for a fence.
    pub paused: Duration,
}

/// What nimbus must do now that every task has reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Tell the upstream tasks to send their markers.
    Mark,
    /// The step is over: drop the retired tasks. Another step may begin.
    End(Outcome),
}

/// Follows one step, and knows which tasks have yet to report.
pub struct Coordinator {
    step: Step,
    unprepared: BTreeSet<TaskId>,
    unfinished: BTreeSet<TaskId>,
    outcome: Outcome,
}

impl Coordinator {
    /// `ownerships` holds every component's, as it is before the step.
    pub fn new(step: Step, topology: &Topology, ownerships: &[Ownership]) -> Self {
        let readers = topology.readers(step.component).map(|(component, _)| component);
        let receivers = readers.flat_map(|component| {
            ownerships[component.0].tasks().map(move |index| TaskId { component, index })
        });
        let owners = step.tasks().map(|index| TaskId { component: step.component, index });
        let all: BTreeSet<_> = owners.chain(receivers).collect();
        Self { step, unprepared: all.clone(), unfinished: all, outcome: Outcome::default() }
    }

    /// The step that is in flight.
    pub fn step(&self) -> &Step {
        &self.step
    }

    /// Returns what to do next if this was the last report of its kind.
    pub fn on_report(&mut self, task: TaskId, report: Report) -> Option<Next> {
        match report {
            Report::Prepared => {
                (self.unprepared.remove(&task) && self.unprepared.is_empty()).then_some(Next::Mark)
            }
            Report::Done(outcome) => {
                self.outcome = Outcome {
                    moved_bytes: self.outcome.moved_bytes + outcome.moved_bytes,
                    held: self.outcome.held.max(outcome.held),
                    paused: self.outcome.paused.max(outcome.paused),
                };
                (self.unfinished.remove(&task) && self.unfinished.is_empty())
                    .then_some(Next::End(self.outcome))
            }
        }
    }
}
