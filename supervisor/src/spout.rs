//! The body of a spout's task: releases decoded rows in order, at their pace, with a watermark.
//!
//! A spout moves to another worker by its position. The old task stops, sends a fence and hands the
//! position over. Until the new one starts, its channels promise nothing and so hold the watermark.

pub(crate) mod alignment;
pub(crate) mod cursor;
pub(crate) mod event_time;
pub(crate) mod lanes;
pub(crate) mod partitions;

use std::time::Duration;

use isobar_coordination::Notice;
use isobar_dataflow::{CheckpointId, Chunk, Due, EventTime, Moment, Pace, Result, SpoutEvent, Watermark};
use isobar_protocol::{
    Outcome, Position, Progress, Report, RowCounts, Saved, Signal, Status, TaskId, TaskProgress, WorkerId,
};
use isobar_types::units;

use crate::spout::alignment::Aligner;
use crate::spout::cursor::Cursor;
use crate::spout::event_time::Watermarker;
use crate::spout::lanes::{Lanes, Next};
use crate::spout::partitions::Partitions;
use crate::task::handover::{self, Rest};
use crate::task::mailbox::Command;
use crate::task::meter::{Meter, Schedule, Wait};
use crate::task::{TaskContext, Worked};

pub struct SpoutTask {
    lanes: Lanes,
    watermarker: Option<Watermarker>,
    aligner: Option<Aligner>,
    /// If the spout reads a log.
    partitions: Option<Partitions>,
    pace: Option<Pace>,
    cursor: Cursor,
    /// When the current chunk was read. Unpaced, its rows were due then.
    read_at: Moment,
    /// As the pace counts them.
    released: u64,
    released_here: u64,
    last_barrier: CheckpointId,
    last_release: Moment,
    starved: bool,
    /// Whether this task has the position: after it resumes, and until it hands over.
    reading: bool,
}

impl SpoutTask {
    pub fn new(mut lanes: Lanes, event_time: Option<EventTime>, pace: Option<Pace>) -> Self {
        let is_live = lanes.spout.is_live();
        Self {
            partitions: lanes.spout.as_log().map(|_| Partitions::default()),
            lanes,
            aligner: event_time.as_ref().and_then(|it| it.alignment.clone()).map(Aligner::new),
            watermarker: event_time.map(|rule| Watermarker::new(rule, is_live)),
            pace,
            cursor: Cursor::default(),
            read_at: Moment::default(),
            released: 0,
            released_here: 0,
            last_barrier: CheckpointId::NONE,
            last_release: Moment::default(),
            starved: false,
            reading: false,
        }
    }

    pub fn tune(&mut self, lanes: usize, peers: Vec<(TaskId, WorkerId)>, task: &TaskContext) {
        self.lanes.width = lanes;
        if let Some(aligner) = &mut self.aligner {
            aligner.set_peers(peers);
        }
        self.announce(task);
    }

    pub fn resume(&mut self, task_progress: TaskProgress, task: &mut TaskContext) -> Result<()> {
        let now = task.host.now();
        (self.reading, self.last_release) = (true, now);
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
        let (id, now) = (task.id, task.host.now());
        let done = Notice::Step(id, Report::Done(Outcome::default()));
        match command {
            Command::PrepareOwner(_) => task.notices.push(Notice::Step(id, Report::Prepared)),
            Command::Mark { step, .. } => {
                self.reading = false;
                self.lanes.spout.on_event(SpoutEvent::Halt);
                task.output.signal(Signal::Fence, now)?;
                let rest = Rest { unsaved: Vec::new(), task_progress: self.task_progress(task) };
                handover::ship(&step, step.moves()[0], Vec::new(), Some(rest), task);
                task.notices.push(done);
            }
            Command::Shipment(shipment) => {
                let task_progress =
                    shipment.rest.expect("invariant: nothing goes ahead of a spout").task_progress;
                task.counts = task_progress.counts;
                task.output.signal(Signal::Start, now)?;
                self.resume(task_progress, task)?;
                task.notices.push(done);
            }
            Command::Checkpoint(barrier) => {
                self.last_barrier = barrier.checkpoint;
                self.lanes.spout.on_event(SpoutEvent::Barrier(self.released_here));
                self.partitions.iter_mut().for_each(|it| it.covered = it.offsets().unwrap_or_default());
                task.output.signal(Signal::Barrier(barrier), now)?;
                let saved = Saved { task_progress: self.task_progress(task), ..Saved::default() };
                task.notices.push(Notice::Saved(id, barrier.checkpoint, saved.into()));
            }
            Command::Commit(number) => {
                if number == self.last_barrier {
                    self.lanes.spout.on_event(SpoutEvent::Commit);
                    // Other readers would take the offsets for work that is done for good.
                    let log = self.lanes.spout.as_log().filter(|_| task.storage.is_some());
                    if let Some((log, partitions)) = log.zip(self.partitions.as_ref()) {
                        log.commit(&partitions.covered, task.output.progress().is_final());
                    }
                }
                task.notices.push(Notice::Committed(id, number));
            }
            Command::Receipts(receipts) => self.lanes.spout.on_event(SpoutEvent::Receipts(receipts)),
            Command::Floor(from, floor) => self.aligner.iter_mut().for_each(|it| it.hear(from, floor)),
            Command::Halt => {
                self.lanes.spout.on_event(SpoutEvent::Halt);
                self.stop(Status::Halted, task)?;
            }
            _ => unreachable!("invariant: a spout has no inputs and no keyed state"),
        }
        Ok(())
    }

    fn task_progress(&self, task: &TaskContext) -> TaskProgress {
        let Progress { watermark, status } = task.output.progress();
        let split_watermark = self.watermarker.as_ref().map_or(Watermark::START, |it| it.current);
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

    /// Releases no more rows. An input that has ended stays ended.
    fn stop(&mut self, status: Status, task: &mut TaskContext) -> Result<()> {
        let progress = task.output.progress();
        let status = if progress.is_final() { progress.status } else { status };
        task.output.advance(Progress { status, ..progress }, Due::at(task.host.now()))
    }

    pub fn publish(&self, meter: &mut Meter, now: Moment) {
        if self.starved {
            meter.waiting = Some((Wait::Input, now));
        }
        if let Some(pace) = self.pace.as_ref().filter(|_| self.reading) {
            let schedule = || Schedule { pace: pace.clone(), released: 0, counted: self.released };
            meter.schedule.get_or_insert_with(schedule).released = self.released;
        }
    }

    /// Releases one batch, if one is ready and due.
    pub fn release(&mut self, task: &mut TaskContext) -> Result<Worked> {
        self.release_next(task).inspect(|_| self.announce(task))
    }

    fn release_next(&mut self, task: &mut TaskContext) -> Result<Worked> {
        if !self.reading || task.output.progress().is_final() || !self.keep_in_line(task) {
            return Ok(Worked::No(None));
        }
        let (batching, now) = (task.output.batching(), task.host.now());
        let mut rows = batching.rows;
        if let Some(pace) = &self.pace {
            let full = pace.due_at(self.released + rows as u64);
            let lingered = pace.due_at(self.released + 1).map(|first| first + batching.linger);
            match full.into_iter().chain(lingered).min() {
                Some(ready) if ready <= now => {
                    rows = rows.min(pace.rows_due(now).saturating_sub(self.released).max(1) as usize)
                }
                // No row will ever be due, but the input may turn out to have ended.
                None if self.cursor.rows_left() == 0 && self.partitions.is_none() => rows = 0,
                ready => return self.wait(ready, task),
            }
        }

        if self.cursor.rows_left() == 0 {
            let next = self.lanes.next(rows.max(1), task)?;
            let was_starved =
                std::mem::replace(&mut self.starved, matches!(next, Next::Waiting | Next::Ended));
            if let Some(pace) = self.pace.as_ref().filter(|_| was_starved && !self.starved) {
                // Rows that did not exist were not due, so the pace goes on from now.
                self.released = self.released.max(pace.rows_due(now).saturating_sub(1));
                rows = rows.min(1);
            }
            match next {
                Next::Chunk(chunk, read_at) if self.partitions.is_some() => {
                    return self.release_whole(*chunk, read_at, task).map(|()| Worked::Yes);
                }
                Next::Chunk(chunk, read_at) => self.begin(*chunk, read_at, task)?,
                Next::Decoding => return Ok(Worked::No(None)),
                Next::Waiting => return self.wait(None, task),
                Next::Ended => return self.stop(Status::Ended, task).map(|()| Worked::No(None)),
            }
        }

        if rows.min(self.cursor.rows_left()) > 0 {
            let due = self.emit(rows, task)?;
            if let Some(watermarker) = &self.watermarker {
                promise(Progress::active(watermarker.watermark()), due, task)?;
            }
        }
        Ok(Worked::Yes)
    }

    /// A chunk of a log, whose offsets hold only once all its rows are out.
    fn release_whole(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        let mut partitions = self.partitions.take().unwrap_or_default();
        // Where it starts must be saved soon, since `latest-offset` would be elsewhere after a crash.
        task.notices.extend((!partitions.are_known()).then_some(Notice::WantsCheckpoint));
        let mut own = partitions.mark(std::mem::take(&mut chunk.marks));
        if let Some((watermarker, own)) = self.watermarker.as_mut().zip(own.as_mut()) {
            watermarker.current = **own;
        }
        self.begin(chunk, read_at, task)?;
        let rows = self.cursor.rows_left();
        let due = if rows > 0 { self.emit(rows, task)? } else { Due::at(read_at) };
        if let Some(watermarker) = &self.watermarker {
            own.into_iter().for_each(|own| *own = watermarker.current);
            promise(partitions.progress(), due, task)?;
        }
        self.partitions = Some(partitions);
        Ok(())
    }

    /// The watermark that the spouts which are aligned with this one should not run far past.
    fn floor(&self, strict: bool, task: &TaskContext) -> Watermark {
        let Progress { watermark, status } = task.output.progress();
        let has_rows_waiting = !self.starved && self.pace.is_none();
        match &self.partitions {
            _ if task.output.progress().is_final() => Watermark::END,
            Some(partitions) => partitions.floor(strict),
            None if status == Status::Active && (strict || has_rows_waiting) => watermark,
            None => Watermark::END,
        }
    }

    fn announce(&mut self, task: &TaskContext) {
        if let Some(floor) = self.aligner.as_ref().map(|it| self.floor(it.rule.strict, task)) {
            self.aligner.iter_mut().for_each(|aligner| aligner.announce(floor, task));
        }
    }

    /// Pauses the partitions that are too far ahead. Returns false if the whole spout is.
    fn keep_in_line(&mut self, task: &TaskContext) -> bool {
        let Some(aligner) = &self.aligner else { return true };
        let limit = aligner.limit(self.floor(aligner.rule.strict, task));
        match self.lanes.spout.as_log().zip(self.partitions.as_ref()) {
            Some((log, partitions)) => log.pause(partitions.ahead_of(limit)),
            None => return task.output.progress().watermark <= limit,
        }
        true
    }

    fn begin(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        if let Some(watermarker) = &mut self.watermarker {
            chunk = watermarker.admit(chunk, &self.lanes)?;
        }
        self.read_at = Moment(read_at.0.saturating_sub(chunk.waited));
        task.count(RowCounts { lost_rows: chunk.lost, ..RowCounts::default() });
        self.cursor.begin(chunk, task)
    }

    /// Returns when the rows were due.
    fn emit(&mut self, rows: usize, task: &mut TaskContext) -> Result<Due> {
        let mut batch = self.cursor.take(rows, task)?;
        let rows = batch.rows;
        let due_at = |row: usize| self.pace.as_ref().and_then(|pace| pace.due_at(self.released + row as u64));
        let due =
            due_at(1).zip(due_at(rows)).map_or(Due::at(self.read_at), |(first, last)| Due { first, last });
        batch.due = due;
        self.released += rows as u64;
        self.released_here += rows as u64;
        self.last_release = task.host.now();

        task.count(RowCounts { rows_in: rows as u64, rows_out: rows as u64, ..RowCounts::default() });
        task.counters.released_bytes += batch.bytes() as u64;

        // An idle stream must be known to be active again before its rows arrive.
        task.output.advance(Progress::active(task.output.progress().watermark), due)?;
        if let Some(watermarker) = &mut self.watermarker {
            let future_rows = watermarker.stamp(&mut batch);
            if future_rows > 0 && task.counts.future_rows == 0 {
                tracing::warn!(
                    "`{}` has rows that are dated over {} past the clock. They are kept, and do not move its watermark.",
                    task.name,
                    units::spell(watermarker.event_time.max_ahead)
                );
            }
            task.count(RowCounts { future_rows, ..RowCounts::default() });
        }
        task.output.emit(&batch).map(|()| due)
    }

    fn idle_timeout(&self) -> Option<Duration> {
        self.watermarker.as_ref()?.event_time.idle_timeout
    }

    /// Has no row to release before `until`, and goes idle if that has lasted long enough.
    /// A log is idle only when it says so itself.
    fn wait(&mut self, until: Option<Moment>, task: &mut TaskContext) -> Result<Worked> {
        let timeout = self.idle_timeout().filter(|_| self.partitions.is_none());
        let (now, idle_at) = (task.host.now(), timeout.map(|timeout| self.last_release + timeout));
        if idle_at.is_some_and(|idle_at| idle_at <= now) {
            task.output.advance(Progress { status: Status::Idle, ..task.output.progress() }, Due::at(now))?;
            return Ok(Worked::No(until));
        }
        Ok(Worked::No(until.into_iter().chain(idle_at).min()))
    }
}

/// A watermark never goes back, even when a partition or a split with older rows turns up.
fn promise(progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
    let watermark = progress.watermark.max(task.output.progress().watermark);
    task.output.advance(Progress { watermark, ..progress }, due)
}
