//! How one task's state reaches another during a step.
//!
//! Within a worker it is a pointer. Between workers, a copy goes ahead through the in-memory store
//! while the tasks prepare, and only what changed since then is sent while rows wait. All the
//! serialising and loading is done off the executors.

use std::collections::BTreeMap;

use isobar_coordination::Notice;
use isobar_dataflow::{Result, Watermark};
use isobar_operator_state::{GroupSet, KeyGroup, MovedTables, Scope, State, TableSnapshot, Unsaved};
use isobar_protocol::{Move, Report, Step, TaskId, TaskProgress};
use serde::{Deserialize, Serialize};

use crate::exchange::router::Frame;
use crate::task::TaskContext;
use crate::task::mailbox::Command;

/// Tells a task in another worker what awaits it in the store.
#[derive(Serialize, Deserialize)]
pub struct Shipment {
    from: usize,
    groups: GroupSet,
    chunks: Vec<(KeyGroup, String)>,
    /// `None` for the copy that goes ahead.
    pub rest: Option<Rest>,
}

/// What the old owner knows only once it has given the groups up.
#[derive(Serialize, Deserialize)]
pub struct Rest {
    pub unsaved: Vec<Unsaved>,
    pub task_progress: TaskProgress,
}

#[derive(Default)]
pub struct Handover {
    /// Set once the task has been told of the step, which a copy can come before.
    step: Option<Step>,
    /// By the task that each came from.
    copies: BTreeMap<usize, MovedTables>,
}

impl Handover {
    pub fn prepare(&mut self, step: Step, state: &mut dyn State, task: &mut TaskContext) {
        for given in step.moves().into_iter().filter(|it| it.remote && it.from == task.id.index) {
            ship(&step, given, state.snapshot(given.groups, Scope::Copy), None, task);
        }
        self.step = Some(step);
        self.report_if_prepared(task);
    }

    pub fn on_copy(&mut self, from: usize, copy: MovedTables, task: &mut TaskContext) {
        self.copies.insert(from, copy);
        self.report_if_prepared(task);
    }

    fn report_if_prepared(&self, task: &mut TaskContext) {
        let awaited = |it: &Move| it.remote && it.to == task.id.index && !self.copies.contains_key(&it.from);
        if self.step.as_ref().is_some_and(|step| !step.moves().iter().any(awaited)) {
            task.notices.push(Notice::Step(task.id, Report::Prepared));
        }
    }

    /// Loads what has come. The result returns to the task's mailbox.
    pub fn on_shipment(&mut self, shipment: Shipment, state: &dyn State, task: &TaskContext) {
        let Shipment { from, groups, chunks, rest } = shipment;
        let mut parcel = self.copies.remove(&from).unwrap_or_else(|| state.blank(groups));
        let (router, mailbox) = (task.router.clone(), task.mailbox.clone());
        task.in_background(move || {
            parcel.load(&mut chunks.iter().map(|(group, key)| Ok((*group, router.fetch(key)?))))?;
            mailbox.send(match rest {
                None => Command::Copy { from, parcel },
                Some(Rest { unsaved, task_progress }) => {
                    parcel.inherit(unsaved);
                    Command::State { from, parcel, task_progress }
                }
            });
            Ok(())
        });
    }

    /// Returns the size of what left. The task's counts go with it, since it may be retiring.
    pub fn give(
        &self,
        given: Move,
        state: &mut dyn State,
        watermark: Watermark,
        task: &mut TaskContext,
    ) -> u64 {
        let step = self.step.as_ref().expect("invariant: a task is prepared before it hands over");
        let task_progress =
            TaskProgress { watermark, counts: std::mem::take(&mut task.counts), position: None };
        let mut parcel = state.take(given.groups);
        let bytes = parcel.size().bytes;
        if given.remote {
            let rest = Rest { unsaved: parcel.unsaved(), task_progress };
            ship(step, given, parcel.snapshot(given.groups, Scope::SinceCopy), Some(rest), task);
            // Freeing many entries takes time.
            task.host.background(Box::new(|| drop(parcel)));
        } else {
            let peer = task.router.mailbox(TaskId { index: given.to, ..task.id });
            peer.send(Command::State { from: given.from, parcel, task_progress });
        }
        bytes
    }
}

pub fn ship(step: &Step, given: Move, snapshots: Vec<TableSnapshot>, rest: Option<Rest>, task: &TaskContext) {
    let worker = step.worker_of(given.to).expect("invariant: a move's tasks are in its step");
    let (router, host, to) = (task.router.clone(), task.host.clone(), TaskId { index: given.to, ..task.id });
    task.in_background(move || {
        let chunks = snapshots.into_iter().flat_map(|it| std::iter::repeat(it.group).zip(it.chunks));
        let chunks = chunks.map(|(group, chunk)| Ok((group, router.deposit(worker, chunk?)?)));
        let shipment =
            Shipment { from: given.from, groups: given.groups, chunks: chunks.collect::<Result<_>>()?, rest };
        host.send(worker, Frame::Shipment(to, shipment.into()));
        Ok(())
    });
}
