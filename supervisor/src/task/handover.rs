//! How one task's state reaches another during a step.
//!
//! Within a worker it is a pointer. Between workers, a copy goes ahead, through the state store if there is one,
//! while the tasks prepare, and only what changed since then is sent while rows wait. All the
//! serialising and loading is done off the executors.

use std::collections::BTreeMap;

use isobar_coordination::Notice;
use isobar_dataflow::Watermark;
use isobar_operator_state::{MovedTables, Scope, State, TableSnapshot};
use isobar_protocol::{Move, Report, Step, TaskId, TaskProgress};

use crate::exchange::frame::{FinalState, Frame, Shipment};
use crate::task::context::TaskContext;
use crate::task::mailbox::Command;

/// One task's side of the moves of a step.
#[derive(Default)]
pub struct Handover {
    /// Set once the task has been told of the step, which a copy can come before.
    step: Option<Step>,
    /// By the task that each came from.
    copies: BTreeMap<usize, MovedTables>,
}

impl Handover {
    /// Sends a copy ahead of each move to another worker.
    pub fn prepare(&mut self, step: Step, state: &mut dyn State, task: &mut TaskContext) {
        for given in step.moves().into_iter().filter(|given| given.remote && given.from == task.id.index) {
            ship(&step, &given, state.snapshot(&given.groups, Scope::Copy), None, task);
        }
        self.step = Some(step);
        self.report_if_prepared(task);
    }

    /// Keeps a loaded copy until the changes since then arrive.
    pub fn on_copy(&mut self, from: usize, copy: MovedTables, task: &mut TaskContext) {
        self.copies.insert(from, copy);
        self.report_if_prepared(task);
    }

    /// A task is prepared once it has every copy that goes ahead to it.
    fn report_if_prepared(&self, task: &mut TaskContext) {
        let awaited = |taken: &Move| {
            taken.remote && taken.to == task.id.index && !self.copies.contains_key(&taken.from)
        };
        if self.step.as_ref().is_some_and(|step| !step.moves().iter().any(awaited)) {
            task.notices.push(Notice::Step(task.id, Report::Prepared));
        }
    }

    /// Loads what has come. The result returns to the task's mailbox.
    pub fn on_shipment(&mut self, shipment: Shipment, state: &dyn State, task: &TaskContext) {
        let Shipment { from, groups, chunks, final_state } = shipment;
        let mut tables = self.copies.remove(&from).unwrap_or_else(|| state.blank(&groups));
        let router = task.router.clone();
        let mailbox = task.mailbox.clone();
        task.in_background(move || {
            tables.load(&mut chunks.iter().map(|(group, key)| Ok((*group, router.fetch(key)?))))?;
            mailbox.send(match final_state {
                None => Command::Copy { from, tables },
                Some(FinalState { unsaved, task_progress }) => {
                    tables.inherit(unsaved);
                    Command::State { from, tables, task_progress }
                }
            });
            Ok(())
        });
    }

    /// Returns the size of what left. The task's counts go with it, since it may be retiring.
    pub fn give(
        &self,
        given: &Move,
        state: &mut dyn State,
        watermark: Watermark,
        task: &mut TaskContext,
    ) -> u64 {
        let step = self.step.as_ref().expect("invariant: a task is prepared before it hands over");
        let task_progress =
            TaskProgress { watermark, counts: std::mem::take(&mut task.counts), position: None };
        let mut tables = state.take(&given.groups);
        let bytes = tables.size().bytes;
        if given.remote {
            let final_state = FinalState { unsaved: tables.unsaved(), task_progress };
            ship(step, given, tables.snapshot(&given.groups, Scope::SinceCopy), Some(final_state), task);
            // Freeing many entries takes time.
            task.host.background(task.id, Box::new(|| drop(tables)));
        } else {
            let peer = task.router.mailbox(TaskId { index: given.to, ..task.id });
            peer.send(Command::State { from: given.from, tables, task_progress });
        }
        bytes
    }
}

/// In the background, puts the snapshots in the store and then tells the new owner.
fn ship(
    step: &Step,
    given: &Move,
    snapshots: Vec<TableSnapshot>,
    final_state: Option<FinalState>,
    task: &TaskContext,
) {
    let worker = step.worker_of(given.to).expect("invariant: a move's tasks are in its step");
    let router = task.router.clone();
    let host = task.host.clone();
    let to = TaskId { index: given.to, ..task.id };
    let Move { from, groups, .. } = given.clone();
    task.in_background(move || {
        let mut chunks = Vec::new();
        for snapshot in snapshots {
            for chunk in snapshot.chunks {
                chunks.push((snapshot.group, router.deposit(worker, chunk?)?));
            }
        }
        let shipment = Shipment { from, groups, chunks, final_state };
        host.send(worker, Frame::Shipment(to, shipment.into()));
        Ok(())
    });
}
