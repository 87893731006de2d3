//! The body of a spout's task: releases decoded rows in order, at their pace, with a watermark.
//!
//! The `lanes` read and decode chunks, and the `cursor` knows how much of the current one is out. `event_time`
//! derives the watermark, for which a log's `partitions` each have their own, and `alignment` holds back a spout that
//! runs ahead of others. `control` saves, restores and moves the position.

mod alignment;
mod control;
pub(crate) mod cursor;
mod event_time;
pub(crate) mod lanes;
mod partitions;

use std::time::Duration;

use isobar_coordination::Notice;
use isobar_dataflow::{Batching, CheckpointId, Chunk, Due, EventTime, Moment, Pace, Result, Watermark};
use isobar_protocol::{Progress, RowCounts, Status, TaskId, WorkerId};
use isobar_types::display;

use crate::spout::alignment::Aligner;
use crate::spout::cursor::Cursor;
use crate::spout::event_time::Watermarker;
use crate::spout::lanes::{Lanes, Next};
use crate::spout::partitions::Partitions;
use crate::task::context::{TaskContext, Worked};
use crate::task::meter::{Meter, Schedule, Wait};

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
    /// The rows that are out, as the pace counts them.
    released: u64,
    /// The rows that this task has released, as its spout counts them.
    released_by_task: u64,
    last_barrier: CheckpointId,
    last_release: Moment,
    /// Whether the input had nothing when it was last asked.
    starved: bool,
    /// Whether this task has the position: after it resumes, and until it hands over.
    reading: bool,
}

/// What a spout's pace lets it release.
enum Allowed {
    Rows(usize),
    /// Nothing until then, if ever.
    NotBefore(Option<Moment>),
}

impl SpoutTask {
    pub fn new(mut lanes: Lanes, event_time: Option<EventTime>, pace: Option<Pace>) -> Self {
        let is_live = lanes.spout.is_live();
        Self {
            partitions: lanes.spout.as_log().map(|_| Partitions::default()),
            lanes,
            aligner: event_time.as_ref().and_then(|rule| rule.alignment.clone()).map(Aligner::new),
            watermarker: event_time.map(|rule| Watermarker::new(rule, is_live)),
            pace,
            cursor: Cursor::default(),
            read_at: Moment::default(),
            released: 0,
            released_by_task: 0,
            last_barrier: CheckpointId::NONE,
            last_release: Moment::default(),
            starved: false,
            reading: false,
        }
    }

    /// Sets how many chunks are decoded at once, and which tasks this one is aligned with.
    pub fn tune(&mut self, lanes: usize, peers: Vec<(TaskId, WorkerId)>, task: &TaskContext) {
        self.lanes.width = lanes;
        if let Some(aligner) = &mut self.aligner {
            aligner.set_peers(peers);
        }
        self.announce(task);
    }

    /// Releases no more rows. An input that has ended stays ended.
    fn stop(&mut self, status: Status, task: &mut TaskContext) -> Result<()> {
        let progress = task.output.progress();
        let status = if progress.is_final() { progress.status } else { status };
        task.output.advance(Progress { status, ..progress }, Due::at(task.host.now()))
    }

    pub fn publish(&self, meter: &mut Meter, now: Moment) {
        if self.starved {
            meter.set_waiting(Some(Wait::Input), now);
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
        if !self.reading || task.output.progress().is_final() || !self.apply_alignment(task) {
            return Ok(Worked::No(None));
        }
        let batching = task.output.batching();
        let now = task.host.now();
        let mut rows = match self.rows_allowed(batching, now) {
            Allowed::Rows(rows) => rows,
            Allowed::NotBefore(ready) => return self.wait(ready, task),
        };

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
                advance_output(Progress::active(watermarker.watermark()), due, task)?;
            }
        }
        Ok(Worked::Yes)
    }

    /// How many rows the pace lets out: a batch once it is full, or what is due once the first row has lingered.
    fn rows_allowed(&self, batching: Batching, now: Moment) -> Allowed {
        let Some(pace) = &self.pace else { return Allowed::Rows(batching.rows) };
        let full = pace.due_at(self.released + batching.rows as u64);
        let lingered = pace.due_at(self.released + 1).map(|first| first + batching.linger);
        match full.into_iter().chain(lingered).min() {
            Some(ready) if ready <= now => {
                let due = pace.rows_due(now).saturating_sub(self.released).max(1);
                Allowed::Rows(batching.rows.min(due as usize))
            }
            // No row will ever be due, but the input may turn out to have ended.
            None if self.cursor.rows_left() == 0 && self.partitions.is_none() => Allowed::Rows(0),
            ready => Allowed::NotBefore(ready),
        }
    }

    /// A chunk of a log, whose offsets hold only once all its rows are out.
    fn release_whole(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        let mut partitions = self.partitions.take().unwrap_or_default();
        // Where it starts must be saved soon, since `latest-offset` would be elsewhere after a crash.
        if !partitions.are_known() {
            task.notices.push(Notice::WantsCheckpoint);
        }
        let mut own = partitions.mark(std::mem::take(&mut chunk.marks));
        if let Some((watermarker, own)) = self.watermarker.as_mut().zip(own.as_mut()) {
            watermarker.current = **own;
        }
        self.begin(chunk, read_at, task)?;
        let rows = self.cursor.rows_left();
        let due = if rows > 0 { self.emit(rows, task)? } else { Due::at(read_at) };
        if let Some(watermarker) = &self.watermarker {
            if let Some(own) = own {
                *own = watermarker.current;
            }
            advance_output(partitions.progress(), due, task)?;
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

    /// Tells the aligned spouts of this one's floor, if it has changed.
    fn announce(&mut self, task: &TaskContext) {
        let Some(aligner) = &self.aligner else { return };
        let floor = self.floor(aligner.rule.strict, task);
        if let Some(aligner) = &mut self.aligner {
            aligner.announce(floor, task);
        }
    }

    /// Pauses the partitions that are too far ahead. Returns false if the whole spout is.
    fn apply_alignment(&mut self, task: &TaskContext) -> bool {
        let Some(aligner) = &self.aligner else { return true };
        let limit = aligner.limit(self.floor(aligner.rule.strict, task));
        match self.lanes.spout.as_log().zip(self.partitions.as_ref()) {
            Some((log, partitions)) => log.pause(partitions.ahead_of(limit)),
            None => return task.output.progress().watermark <= limit,
        }
        true
    }

    /// Makes this the chunk that rows are released from.
    fn begin(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        if let Some(watermarker) = &mut self.watermarker {
            chunk = watermarker.admit(chunk, &self.lanes)?;
        }
        self.read_at = Moment(read_at.0.saturating_sub(chunk.waited));
        task.count(RowCounts { lost_rows: chunk.lost, ..RowCounts::default() });
        self.cursor.begin(chunk, task)
    }

    /// Sends on the next rows of the chunk. Returns when they were due.
    fn emit(&mut self, rows: usize, task: &mut TaskContext) -> Result<Due> {
        let mut batch = self.cursor.take(rows, task)?;
        let rows = batch.rows;
        let due_at = |row: usize| self.pace.as_ref().and_then(|pace| pace.due_at(self.released + row as u64));
        let due =
            due_at(1).zip(due_at(rows)).map_or(Due::at(self.read_at), |(first, last)| Due { first, last });
        batch.due = due;
        self.released += rows as u64;
        self.released_by_task += rows as u64;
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
                    display::exact_duration(watermarker.event_time.max_ahead)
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
        let now = task.host.now();
        let idle_at = timeout.map(|timeout| self.last_release + timeout);
        if idle_at.is_some_and(|idle_at| idle_at <= now) {
            task.output.advance(Progress { status: Status::Idle, ..task.output.progress() }, Due::at(now))?;
            return Ok(Worked::No(until));
        }
        Ok(Worked::No(until.into_iter().chain(idle_at).min()))
    }
}

/// A watermark never goes back, even when a partition or a split with older rows turns up.
fn advance_output(progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
    let watermark = progress.watermark.max(task.output.progress().watermark);
    task.output.advance(Progress { watermark, ..progress }, due)
}
