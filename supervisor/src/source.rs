//! The body of a spout's task: releases decoded rows in order, at their pace, with a watermark.

use isobar_dataflow::{Batch, Due, EventTime, Moment, Pace, Result};
use isobar_protocol::{Progress, Status};

use crate::event_time::Watermarker;
use crate::lanes::{Lanes, Next};
use crate::meter::{Meter, Schedule, Wait};
use crate::task::{TaskContext, Worked};

pub struct Source {
    lanes: Lanes,
    watermarker: Option<Watermarker>,
    pace: Option<Pace>,
    /// The rows of the current chunk that are still to be released. Unpaced, they were due when read.
    rest: Batch,
    released: u64,
    last_release: Moment,
    starved: bool,
}

impl Source {
    pub fn new(lanes: Lanes, event_time: Option<EventTime>, pace: Option<Pace>) -> Self {
        let watermarker = event_time.map(|event_time| Watermarker::new(event_time, lanes.preview()));
        let rest = Batch::default();
        Self { lanes, watermarker, pace, rest, released: 0, last_release: Moment::default(), starved: false }
    }

    pub fn set_lanes(&mut self, width: usize) {
        self.lanes.width = width;
    }

    /// Releases no more rows. An input that has ended stays ended.
    pub fn stop(&mut self, status: Status, task: &mut TaskContext) -> Result<()> {
        let progress = task.output.progress();
        let status = if progress.is_final() { progress.status } else { status };
        task.output.advance(Progress { status, ..progress }, Due::at(task.host.now()))
    }

    pub fn publish(&self, meter: &mut Meter, now: Moment) {
        if self.starved {
            meter.waiting = Some((Wait::Input, now));
        }
        if let Some(pace) = &self.pace {
            let schedule = || Schedule { pace: pace.clone(), released: 0, counted: 0 };
            meter.schedule.get_or_insert_with(schedule).released = self.released;
        }
    }

    /// Releases one batch, if one is ready and due.
    pub fn release(&mut self, task: &mut TaskContext) -> Result<Worked> {
        if task.output.progress().is_final() {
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
                None if self.rest.rows == 0 => rows = 0,
                ready => return self.wait(ready, task),
            }
        }

        if self.rest.rows == 0 {
            let next = self.lanes.next(rows.max(1), task)?;
            let was_starved =
                std::mem::replace(&mut self.starved, matches!(next, Next::Waiting | Next::Ended));
            if let Some(pace) = self.pace.as_ref().filter(|_| was_starved && !self.starved) {
                // Rows that did not exist were not due, so the pace goes on from now.
                self.released = self.released.max(pace.rows_due(now).saturating_sub(1));
                rows = rows.min(1);
            }
            match next {
                Next::Chunk(chunk, read_at) => {
                    let chunk = match &mut self.watermarker {
                        Some(watermarker) => watermarker.admit(*chunk)?,
                        None => *chunk,
                    };
                    task.counters.bad_rows += chunk.skipped.unwrap_or(0);
                    self.rest = Batch { due: Due::at(read_at), ..chunk.batch };
                }
                Next::Decoding => return Ok(Worked::No(None)),
                Next::Waiting => return self.wait(None, task),
                Next::Ended => return self.stop(Status::Ended, task).map(|()| Worked::No(None)),
            }
        }

        if rows.min(self.rest.rows) > 0 {
            self.emit(rows.min(self.rest.rows), task)?;
        }
        Ok(Worked::Yes)
    }

    fn emit(&mut self, rows: usize, task: &mut TaskContext) -> Result<()> {
        let due_at = |row: usize| self.pace.as_ref().and_then(|pace| pace.due_at(self.released + row as u64));
        let due = due_at(1).zip(due_at(rows)).map_or(self.rest.due, |(first, last)| Due { first, last });
        let mut batch = Batch { due, ..self.rest.slice(0, rows) };
        self.rest = self.rest.slice(rows, self.rest.rows - rows);
        self.released += rows as u64;
        self.last_release = task.host.now();
        task.counters.rows_in += rows as u64;
        task.counters.rows_out += rows as u64;

        // An idle stream must be known to be active again before its rows arrive.
        task.output.advance(Progress::active(task.output.progress().watermark), due)?;
        let Some(watermarker) = &mut self.watermarker else { return task.output.emit(&batch) };
        watermarker.stamp(&mut batch);
        task.output.emit(&batch)?;
        task.output
            .advance(Progress::active(watermarker.watermark().max(task.output.progress().watermark)), due)
    }

    /// Has no row to release before `until`, and goes idle if that has lasted long enough.
    fn wait(&mut self, until: Option<Moment>, task: &mut TaskContext) -> Result<Worked> {
        let timeout = self.watermarker.as_ref().and_then(|watermarker| watermarker.event_time.idle_timeout);
        let (now, idle_at) = (task.host.now(), timeout.map(|timeout| self.last_release + timeout));
        if idle_at.is_some_and(|idle_at| idle_at <= now) {
            task.output.advance(Progress { status: Status::Idle, ..task.output.progress() }, Due::at(now))?;
            return Ok(Worked::No(until));
        }
        Ok(Worked::No(until.into_iter().chain(idle_at).min()))
    }
}
