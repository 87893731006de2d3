//! A spout task's part in checkpoints and steps, both of which are about its position.
//!
//! A step replaces all of a spout's tasks. Each old one stops, sends a fence and gives its position to every new one.
//! Until a new one starts, its channels promise nothing and so hold the watermark.

use isobar_coordination::Notice;
use isobar_dataflow::{Due, Result, SavedSplits, SpoutEvent};
use isobar_protocol::{
    Outcome, PartitionPosition, Position, Progress, Report, RowCounts, Saved, Signal, Status, Step, TaskId,
    TaskProgress,
};

use super::SpoutTask;
use super::pacing::Pacer;
use super::splits::Splits;
use crate::exchange::frame::Frame;
use crate::task::context::TaskContext;
use crate::task::mailbox::Command;

/// What a new task has of those that it replaces.
#[derive(Default)]
pub(super) struct Succession {
    /// How many they are.
    predecessors: usize,
    /// The progress of those that have stopped.
    arrived: Vec<TaskProgress>,
}

impl SpoutTask {
    /// Goes on with its share of the whole spout's position. That is a checkpoint's, unless it `is_handed_over`.
    pub fn resume(
        &mut self,
        whole: TaskProgress,
        is_handed_over: bool,
        task: &mut TaskContext,
    ) -> Result<()> {
        let now = task.host.now();
        self.reading = true;
        self.last_release = now;
        task.output.advance(Progress::active(whole.watermark), Due::at(now))?;
        let Position { splits, finished, partitions, paced, has_ended, .. } =
            whole.position.unwrap_or_default();
        if has_ended {
            // A log's last offsets may not have been committed yet.
            self.restore_partitions(partitions);
            return self.stop(Status::Ended, task);
        }
        if let Some(pacer) = &mut self.pacer {
            pacer.resume(paced, now);
        }
        if self.partitions.is_some() {
            self.resume_log(partitions);
            return Ok(());
        }
        let open = splits.iter().map(|split| split.bookmark.clone()).collect();
        let resumed =
            self.lanes.spout.resume(&self.share, &SavedSplits { open, finished, is_handed_over })?;
        self.splits = Splits::resume(resumed, &splits);
        Ok(())
    }

    fn resume_log(&mut self, saved: Option<Vec<PartitionPosition>>) {
        let idle_timeout = self.idle_timeout();
        let Some(log) = self.lanes.spout.as_log() else { return };
        let offsets =
            saved.as_ref().map(|all| all.iter().map(|saved| (saved.name.clone(), saved.offset)).collect());
        log.start(&self.share, offsets, idle_timeout);
        self.restore_partitions(saved);
    }

    fn restore_partitions(&mut self, saved: Option<Vec<PartitionPosition>>) {
        if let Some((partitions, all)) = self.partitions.as_mut().zip(saved) {
            partitions.restore(all.into_iter().filter(|partition| self.share.has(&partition.name)));
        }
    }

    pub fn obey(&mut self, command: Command, task: &mut TaskContext) -> Result<()> {
        let id = task.id;
        match command {
            Command::PrepareOwner(step) => {
                self.succession.predecessors = step.before.tasks().len();
                task.notices.push(Notice::Step(id, Report::Prepared));
            }
            Command::Mark { step, .. } => self.hand_over(&step, task)?,
            Command::Position(task_progress) => self.take_over(*task_progress, task)?,
            Command::Checkpoint(barrier) => {
                self.last_barrier = barrier.checkpoint;
                self.lanes.spout.on_event(SpoutEvent::Barrier(self.released));
                self.covered = self.splits.positions().into_iter().map(|split| split.bookmark).collect();
                if let Some(partitions) = &mut self.partitions {
                    partitions.covered = partitions.offsets();
                }
                task.output.signal(Signal::Barrier(barrier), task.host.now())?;
                let saved = Saved { task_progress: self.task_progress(task), ..Saved::default() };
                task.notices.push(Notice::Saved(id, barrier.checkpoint, saved.into()));
            }
            Command::Commit(checkpoint) => {
                if checkpoint == self.last_barrier {
                    self.commit(task);
                }
                task.notices.push(Notice::Committed(id, checkpoint));
            }
            Command::Receipts(receipts) => self.lanes.spout.on_event(SpoutEvent::Receipts(receipts)),
            Command::Reader(from, status) => {
                self.peers.hear(from, status, task);
                self.share_out();
            }
            Command::Halt => {
                self.lanes.spout.on_event(SpoutEvent::Halt);
                if task.storage.is_none() {
                    self.lanes.spout.discard();
                }
                self.stop(Status::Halted, task)?;
            }
            _ => unreachable!("invariant: a spout has no inputs and no keyed state"),
        }
        Ok(())
    }

    /// Stops, and gives its position to each new task. Its counts go to the first.
    fn hand_over(&mut self, step: &Step, task: &mut TaskContext) -> Result<()> {
        self.reading = false;
        self.lanes.spout.on_event(SpoutEvent::Halt);
        task.output.signal(Signal::Fence, task.host.now())?;
        let mut task_progress = self.task_progress(task);
        for (index, worker) in step.after.tasks().zip(step.after.workers()) {
            task.router
                .send(worker, Frame::Position(TaskId { index, ..task.id }, task_progress.clone().into()));
            task_progress.counts = RowCounts::default();
        }
        task.notices.push(Notice::Step(task.id, Report::Done(Outcome::default())));
        Ok(())
    }

    /// Starts once it has the position of every old task.
    fn take_over(&mut self, task_progress: TaskProgress, task: &mut TaskContext) -> Result<()> {
        self.succession.arrived.push(task_progress);
        if self.succession.arrived.len() < self.succession.predecessors {
            return Ok(());
        }
        let whole = TaskProgress::merged(std::mem::take(&mut self.succession.arrived));
        task.counts = whole.counts;
        task.output.signal(Signal::Start, task.host.now())?;
        self.resume(whole, true, task)?;
        task.notices.push(Notice::Step(task.id, Report::Done(Outcome::default())));
        Ok(())
    }

    /// Tells the source that the last barrier's checkpoint is complete.
    fn commit(&mut self, task: &TaskContext) {
        self.lanes.spout.on_event(SpoutEvent::Commit);
        self.lanes.spout.confirm(&self.covered);
        // Other readers would take the offsets for work that is done for good.
        let log = self.lanes.spout.as_log().filter(|_| task.storage.is_some());
        if let Some((log, partitions)) = log.zip(self.partitions.as_ref()) {
            log.commit(&partitions.covered, task.output.progress().is_final());
        }
    }

    /// This task's part of what a checkpoint, or the tasks that take over, need in order to go on from here.
    fn task_progress(&self, task: &TaskContext) -> TaskProgress {
        let Progress { watermark, status } = task.output.progress();
        // A task that has no input is not behind, and must not make the others' successors hurry.
        let paced =
            |pacer: &Pacer| if self.starved { pacer.caught_up(task.host.now()) } else { pacer.released };
        let position = Position {
            splits: self.splits.positions(),
            finished: self.splits.finished.iter().map(|finished| finished()).collect(),
            partitions: self.partitions.as_ref().and_then(|partitions| partitions.save()),
            foreign: self
                .partitions
                .as_ref()
                .map(|partitions| partitions.foreign.clone())
                .unwrap_or_default(),
            paced: self.pacer.as_ref().map_or(0, paced),
            has_ended: status == Status::Ended,
        };
        TaskProgress { watermark, counts: task.counts, position: Some(position) }
    }
}
