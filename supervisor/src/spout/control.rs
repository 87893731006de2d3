//! A spout task's part in checkpoints and steps, both of which are about its position.
//!
//! A spout moves to another worker by its position. The old task stops, sends a fence and hands the
//! position over. Until the new one starts, its channels promise nothing and so hold the watermark.

use isobar_coordination::Notice;
use isobar_dataflow::{Due, Result, SpoutEvent, Watermark};
use isobar_protocol::{Outcome, Position, Progress, Report, Saved, Signal, Status, TaskProgress};

use super::SpoutTask;
use crate::exchange::frame::FinalState;
use crate::task::context::TaskContext;
use crate::task::handover;
use crate::task::mailbox::Command;

impl SpoutTask {
    /// Goes on from a checkpoint's position, or from that of the task which this one replaces.
    pub fn resume(&mut self, task_progress: TaskProgress, task: &mut TaskContext) -> Result<()> {
        let now = task.host.now();
        self.reading = true;
        self.last_release = now;
        task.output.advance(Progress::active(task_progress.watermark), Due::at(now))?;
        let paced = match task_progress.position {
            Some(Position::Reading { bookmark, released, split_watermark, paced }) => {
                self.lanes.spout.seek(&bookmark)?;
                self.cursor.resume(bookmark, released);
                if let Some(watermarker) = &mut self.watermarker {
                    watermarker.current = split_watermark;
                }
                paced
            }
            Some(Position::Partitioned { partitions, paced }) => {
                self.partitions.get_or_insert_default().restore(partitions);
                paced
            }
            Some(Position::Ended) => return self.stop(Status::Ended, task),
            None => 0,
        };
        // Rows that came due meanwhile are a backlog, unless the job's clock has started again.
        self.released = self.pace.as_ref().map_or(0, |pace| pace.rows_due(now).min(paced));
        let idle_timeout = self.idle_timeout();
        if let Some((log, partitions)) = self.lanes.spout.as_log().zip(self.partitions.as_ref()) {
            log.resume(partitions.offsets(), idle_timeout);
        }
        Ok(())
    }

    pub fn obey(&mut self, command: Command, task: &mut TaskContext) -> Result<()> {
        let id = task.id;
        let now = task.host.now();
        let done = Notice::Step(id, Report::Done(Outcome::default()));
        match command {
            Command::PrepareOwner(_) => task.notices.push(Notice::Step(id, Report::Prepared)),
            Command::Mark { step, .. } => {
                self.reading = false;
                self.lanes.spout.on_event(SpoutEvent::Halt);
                task.output.signal(Signal::Fence, now)?;
                let final_state = FinalState { unsaved: Vec::new(), task_progress: self.task_progress(task) };
                handover::ship(&step, step.moves()[0], Vec::new(), Some(final_state), task);
                task.notices.push(done);
            }
            Command::Shipment(shipment) => {
                let task_progress =
                    shipment.final_state.expect("invariant: nothing goes ahead of a spout").task_progress;
                task.counts = task_progress.counts;
                task.output.signal(Signal::Start, now)?;
                self.resume(task_progress, task)?;
                task.notices.push(done);
            }
            Command::Checkpoint(barrier) => {
                self.last_barrier = barrier.checkpoint;
                self.lanes.spout.on_event(SpoutEvent::Barrier(self.released_by_task));
                if let Some(partitions) = &mut self.partitions {
                    partitions.covered = partitions.offsets().unwrap_or_default();
                }
                task.output.signal(Signal::Barrier(barrier), now)?;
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
            Command::Floor(from, floor) => {
                if let Some(aligner) = &mut self.aligner {
                    aligner.set_floor(from, floor);
                }
            }
            Command::Halt => {
                self.lanes.spout.on_event(SpoutEvent::Halt);
                self.stop(Status::Halted, task)?;
            }
            _ => unreachable!("invariant: a spout has no inputs and no keyed state"),
        }
        Ok(())
    }

    /// Tells the source that the last barrier's checkpoint is complete.
    fn commit(&mut self, task: &TaskContext) {
        self.lanes.spout.on_event(SpoutEvent::Commit);
        // Other readers would take the offsets for work that is done for good.
        let log = self.lanes.spout.as_log().filter(|_| task.storage.is_some());
        if let Some((log, partitions)) = log.zip(self.partitions.as_ref()) {
            log.commit(&partitions.covered, task.output.progress().is_final());
        }
    }

    /// What a checkpoint, or the task that takes over, needs in order to go on from here.
    fn task_progress(&self, task: &TaskContext) -> TaskProgress {
        let Progress { watermark, status } = task.output.progress();
        let split_watermark =
            self.watermarker.as_ref().map_or(Watermark::START, |watermarker| watermarker.current);
        let reading = |(bookmark, released)| Position::Reading {
            bookmark,
            released,
            split_watermark,
            paced: self.released,
        };
        let position = match &self.partitions {
            _ if status == Status::Ended => Some(Position::Ended),
            Some(all) => {
                all.save().map(|partitions| Position::Partitioned { partitions, paced: self.released })
            }
            None => self.cursor.position().map(reading),
        };
        TaskProgress { watermark, counts: task.counts, position }
    }
}
