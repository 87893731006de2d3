//! One decision being carried out: a step for each bolt that changes, one after another.

use std::collections::VecDeque;

use isobar_coordination::Order;
use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use isobar_protocol::{Coordinator, Next, Ownership, Report, Step, TaskId};

use crate::report::milliseconds;
use crate::{ReconfigurationReport, placement};

pub struct Reconfiguration {
    pub record: ReconfigurationReport,
    steps: VecDeque<Step>,
    current: Option<Coordinator>,
}

impl Reconfiguration {
    /// Returns the orders that begin it.
    pub fn begin(
        record: ReconfigurationReport,
        to: &Sizing,
        topology: &Topology,
        ownerships: &[Ownership],
    ) -> (Self, Vec<Order>) {
        let changing = topology.iter().zip(ownerships).zip(placement::task_counts(topology, to));
        let steps = changing.filter(|((_, before), tasks)| before.tasks() != *tasks).map(
            |(((component, _), before), tasks)| Step {
                component,
                before: before.clone(),
                after: before.resized(tasks),
            },
        );
        let mut reconfiguration = Self { record, steps: steps.collect(), current: None };
        let mut orders = vec![Order::Tune(placement::configuration(to))];
        orders.extend(reconfiguration.next_step(topology, ownerships));
        (reconfiguration, orders)
    }

    pub fn is_over(&self) -> bool {
        self.current.is_none()
    }

    /// Returns the orders that follow from the report. `ownerships` changes when a step ends.
    pub fn on_report(
        &mut self,
        task: TaskId,
        report: Report,
        topology: &Topology,
        ownerships: &mut [Ownership],
    ) -> Vec<Order> {
        let Some(coordinator) = &mut self.current else { return Vec::new() };
        let (next, step) = (coordinator.on_report(task, report), coordinator.step().clone());
        match next {
            None => Vec::new(),
            Some(Next::Mark) => vec![Order::Mark(step)],
            Some(Next::End(outcome)) => {
                if topology[step.component].is_keyed() {
                    self.record.moved_key_groups +=
                        step.moves().iter().map(|m| m.groups.len()).sum::<usize>();
                }
                self.record.moved_bytes += outcome.moved_bytes;
                // One row may wait for its state, and its result then wait for a fence.
                self.record.pause_ms = self.record.pause_ms.max(milliseconds(outcome.held + outcome.paused));
                ownerships[step.component.0] = step.after.clone();
                [Order::End(step)].into_iter().chain(self.next_step(topology, ownerships)).collect()
            }
        }
    }

    fn next_step(&mut self, topology: &Topology, ownerships: &[Ownership]) -> Option<Order> {
        self.current = self.steps.pop_front().map(|step| Coordinator::new(step, topology, ownerships));
        self.current.as_ref().map(|coordinator| Order::Prepare(coordinator.step().clone()))
    }
}
