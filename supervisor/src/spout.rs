//! The body of a spout's task: releases decoded rows in order, at their pace, with a watermark.
//!
//! The `lanes` read and decode chunks. Each of the task's `splits` has a `cursor`, which knows how much of its chunk is
//! out, and `pacing` says when more is due. `event_time` derives the watermark, for which a log's `partitions` each
//! have their own. The task tells its `peers` how it stands, and `alignment` holds it back when it runs ahead of them.
//! `control` saves, restores and moves the position.

mod alignment;
mod control;
pub(crate) mod cursor;
mod event_time;
pub(crate) mod lanes;
mod pacing;
mod partitions;
pub(crate) mod peers;
mod splits;

use std::time::Duration;

use isobar_coordination::{GroupLoads, Notice};
use isobar_dataflow::{
    Bookmark, CheckpointId, Chunk, Due, EventTime, Moment, Pace, Result, Share, SplitEvent, Unread,
};
use isobar_protocol::{Progress, RowCounts, Status};
use isobar_types::display;

use self::alignment::Aligner;
use self::control::Succession;
use self::event_time::Watermarker;
use self::lanes::{Lanes, Next};
use self::pacing::{Allowed, Pacer};
use self::partitions::Partitions;
use self::peers::Peers;
use self::splits::Splits;
use crate::task::context::{TaskContext, Worked};
use crate::task::mailbox::PeerTasks;
use crate::task::meter::{Meter, Wait};

/// A task that has siblings tells its peers of itself after this many rows, and whenever it pauses.
const ROWS_PER_ANNOUNCEMENT: u64 = 1 << 14;
/// How often a busy task adds up what it has left to read.
const LOADS_INTERVAL: Duration = Duration::from_millis(100);

pub struct SpoutTask {
    lanes: Lanes,
    share: Share,
    splits: Splits,
    /// If the spout reads a log.
    partitions: Option<Partitions>,
    watermarker: Option<Watermarker>,
    aligner: Option<Aligner>,
    pacer: Option<Pacer>,
    peers: Peers,
    /// Those of the whole spout.
    executors: usize,
    /// When the current chunk was read. Unpaced, its rows were due then.
    read_at: Moment,
    /// The rows that this task has released, as its spout counts them.
    released: u64,
    /// That number when the peers were last told.
    announced_at: u64,
    next_loads: Moment,
    last_barrier: CheckpointId,
    /// Its places in its splits at that barrier.
    covered: Vec<Bookmark>,
    last_release: Moment,
    /// Whether the input had nothing when it was last asked.
    starved: bool,
    /// Whether this task has the position: after it resumes, and until it hands over.
    reading: bool,
    succession: Succession,
}

impl SpoutTask {
    pub fn new(mut lanes: Lanes, share: Share, event_time: Option<EventTime>, pace: Option<Pace>) -> Self {
        let is_live = lanes.spout.is_live();
        Self {
            partitions: lanes.spout.as_log().map(|_| Partitions::default()),
            lanes,
            share,
            splits: Splits::default(),
            aligner: event_time.as_ref().and_then(|rule| rule.alignment.clone()).map(Aligner::new),
            watermarker: event_time.map(|rule| Watermarker::new(rule, is_live)),
            pacer: pace.map(Pacer::new),
            peers: Peers::default(),
            executors: 1,
            read_at: Moment::default(),
            released: 0,
            announced_at: 0,
            next_loads: Moment::default(),
            last_barrier: CheckpointId::NONE,
            covered: Vec::new(),
            last_release: Moment::default(),
            starved: false,
            reading: false,
            succession: Succession::default(),
        }
    }

    pub fn tune(&mut self, executors: usize, peers: PeerTasks, task: &TaskContext) {
        self.executors = executors;
        self.peers.set_tasks(peers);
        self.share_out();
        self.announce(task);
    }

    /// The spout's executors and its pace go to those of its tasks that have rows.
    fn share_out(&mut self) {
        let readers = self.peers.active_readers();
        self.lanes.width = self.executors.div_ceil(readers);
        if let Some(pacer) = &mut self.pacer {
            pacer.readers = readers as u64;
        }
    }

    /// Releases no more rows. An input that has ended stays ended.
    fn stop(&mut self, status: Status, task: &mut TaskContext) -> Result<()> {
        let progress = task.output.progress();
        let status = if progress.is_final() { progress.status } else { status };
        task.output.advance(Progress { status, ..progress }, Due::at(task.host.now()))
    }

    pub fn publish(&mut self, meter: &mut Meter, now: Moment) {
        if self.starved {
            meter.set_waiting(Some(Wait::Input), now);
        }
        if let Some(pacer) = self.pacer.as_ref().filter(|_| self.reading) {
            pacer.publish(meter, now);
        }
        meter.slowest_partition = self.partitions.as_ref().and_then(Partitions::slowest);
        if self.reading && (now >= self.next_loads || meter.gauges.progress.is_final()) {
            self.next_loads = now + LOADS_INTERVAL;
            meter.unread = self.lanes.spout.unread().filter(|_| !self.splits.counts_rows()).map(by_group);
        }
    }

    /// Releases one batch, if one is ready and due.
    pub fn release(&mut self, task: &mut TaskContext) -> Result<Worked> {
        let worked = self.release_next(task)?;
        let is_due = self.released - self.announced_at >= ROWS_PER_ANNOUNCEMENT;
        if is_due || worked != Worked::Yes || !self.peers.has_siblings() {
            self.announce(task);
        }
        Ok(worked)
    }

    fn release_next(&mut self, task: &mut TaskContext) -> Result<Worked> {
        if !self.reading || task.output.progress().is_final() || !self.apply_alignment(task) {
            return Ok(Worked::No(None));
        }
        let batching = task.output.batching();
        let now = task.host.now();
        let mut rows = match self.pacer.as_ref().map(|pacer| pacer.allowed(batching, now)) {
            None => batching.rows,
            Some(Allowed::Rows(rows)) => rows,
            // No row will ever be due, but the input may turn out to have ended.
            Some(Allowed::NotBefore(None)) if self.splits.rows_left() == 0 && self.partitions.is_none() => 0,
            Some(Allowed::NotBefore(ready)) => return self.wait(ready, task),
        };

        if self.splits.rows_left() == 0 {
            let (mut chunk, read_at) = match self.lanes.next(rows.max(1), task)? {
                Next::Chunk(chunk, read_at) => (*chunk, read_at),
                Next::Decoding => return Ok(Worked::No(None)),
                Next::Waiting => {
                    self.starved = true;
                    return self.wait(None, task);
                }
                Next::Ended => {
                    self.starved = true;
                    return self.stop(Status::Ended, task).map(|()| Worked::No(None));
                }
            };
            if let Some(event) = chunk.event.take() {
                return self.on_split_event(chunk.split, event, read_at, task).map(|()| Worked::Yes);
            }
            if std::mem::take(&mut self.starved)
                && let Some(pacer) = &mut self.pacer
            {
                pacer.skip_to(now);
                rows = rows.min(1);
            }
            if self.partitions.is_some() {
                return self.release_whole(chunk, read_at, task).map(|()| Worked::Yes);
            }
            self.begin(chunk, read_at, task)?;
        }

        if rows.min(self.splits.rows_left()) > 0 {
            let due = self.emit(rows, task)?;
            if let Some(watermarker) = &self.watermarker {
                advance_output(
                    Progress::active(self.splits.watermark().min(watermarker.limit())),
                    due,
                    task,
                )?;
            }
        }
        Ok(Worked::Yes)
    }

    fn on_split_event(
        &mut self,
        split: usize,
        event: SplitEvent,
        read_at: Moment,
        task: &mut TaskContext,
    ) -> Result<()> {
        self.splits.finished = Some(match event {
            SplitEvent::Ended(finished) => {
                self.splits.end(split);
                finished
            }
            SplitEvent::Found(finished) => finished,
            SplitEvent::CaughtUp(finished) => {
                if let Some(watermark) = self.peers.catch_up(read_at) {
                    advance_output(Progress { watermark, ..task.output.progress() }, Due::at(read_at), task)?;
                }
                finished
            }
        });
        Ok(())
    }

    /// A chunk of a log, whose offsets hold only once all its rows are out.
    fn release_whole(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        let mut partitions = self.partitions.take().unwrap_or_default();
        // Where it starts must be saved soon, since `latest-offset` would be elsewhere after a crash.
        if !partitions.are_known() {
            task.notices.push(Notice::WantsCheckpoint);
        }
        let own = partitions.mark(std::mem::take(&mut chunk.marks));
        if let Some(own) = &own {
            self.splits.enter(chunk.split).watermark = **own;
        }
        self.begin(chunk, read_at, task)?;
        let rows = self.splits.rows_left();
        let due = if rows > 0 { self.emit(rows, task)? } else { Due::at(read_at) };
        if self.watermarker.is_some() {
            if let Some(own) = own {
                *own = self.splits.current().watermark;
            }
            advance_output(partitions.progress(), due, task)?;
        }
        self.partitions = Some(partitions);
        Ok(())
    }

    /// Makes this the chunk that rows are released from.
    fn begin(&mut self, mut chunk: Chunk, read_at: Moment, task: &mut TaskContext) -> Result<()> {
        let split = self.splits.enter(chunk.split);
        if let Some(watermarker) = &mut self.watermarker {
            chunk = watermarker.admit(chunk, split.watermark, &self.lanes)?;
        }
        self.read_at = Moment(read_at.0.saturating_sub(chunk.waited));
        task.count(RowCounts { lost_rows: chunk.lost, ..RowCounts::default() });
        split.cursor.begin(chunk, task)
    }

    /// Sends on the next rows of the chunk. Returns when they were due.
    fn emit(&mut self, rows: usize, task: &mut TaskContext) -> Result<Due> {
        let split = self.splits.current();
        let mut batch = split.cursor.take(rows, task)?;
        let rows = batch.rows;
        let due = self.pacer.as_mut().and_then(|pacer| pacer.release(rows)).unwrap_or(Due::at(self.read_at));
        batch.due = due;
        self.released += rows as u64;
        self.last_release = task.host.now();

        task.count(RowCounts { rows_in: rows as u64, rows_out: rows as u64, ..RowCounts::default() });
        task.counters.released_bytes += batch.bytes() as u64;

        // An idle stream must be known to be active again before its rows arrive.
        task.output.advance(Progress::active(task.output.progress().watermark), due)?;
        if let Some(watermarker) = &self.watermarker {
            let future_rows = watermarker.stamp(&mut batch, &mut split.watermark);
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

    /// Has no row to release before `until`, and goes idle if that has lasted long enough. A log is idle only when
    /// it says so itself. A task with siblings never is, since their watermark would then pass its rows.
    fn wait(&mut self, until: Option<Moment>, task: &mut TaskContext) -> Result<Worked> {
        let timeout = self.idle_timeout().filter(|_| self.partitions.is_none() && self.share.is_whole());
        let now = task.host.now();
        let idle_at = timeout.map(|timeout| self.last_release + timeout);
        if idle_at.is_some_and(|idle_at| idle_at <= now) {
            task.output.advance(Progress { status: Status::Idle, ..task.output.progress() }, Due::at(now))?;
            return Ok(Worked::No(until));
        }
        Ok(Worked::No(until.into_iter().chain(idle_at).min()))
    }
}

fn by_group(splits: Vec<Unread>) -> GroupLoads {
    let mut loads = GroupLoads::new();
    for Unread { group, bytes } in splits {
        *loads.entry(group).or_default() += bytes;
    }
    loads
}

/// A watermark never goes back, even when a partition or a split with older rows turns up.
fn advance_output(progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
    let watermark = progress.watermark.max(task.output.progress().watermark);
    task.output.advance(Progress { watermark, ..progress }, due)
}
