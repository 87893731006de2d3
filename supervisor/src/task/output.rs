//! A task's way out: routes rows by grouping, gathers them into batches, and keeps signals behind them.
//!
//! Linger is counted from when a row was due at its spout, so a row lingers once however many
//! channels it crosses.
//!
//! There is a `route` for each reader. It gives each row to the `buffer` of one of that reader's tasks, by the key
//! that `grouping` works out, if any. A keyed route may be `combining` rows first.

mod buffer;
mod combining;
mod grouping;
pub(crate) mod route;

use isobar_dataflow::{Batch, Batching, Due, Moment, Result};
use isobar_protocol::{Progress, Signal, Step};

use self::buffer::OutputBuffer;
use self::route::Route;
use crate::task::mailbox::{AddedChannel, Neighbours};

/// Nothing is known of what a task's first rows cost, or how large they will grow. So its batches start this small.
const FIRST_ROWS: usize = 256;
/// A batch then takes at most one in this many of all the rows that the task has emitted.
const SLOW_START: usize = 16;

pub struct Output {
    routes: Vec<Route>,
    batching: Batching,
    /// How many rows so far.
    emitted: usize,
    progress: Progress,
    /// The due times of the rows behind the progress that has not been sent everywhere yet.
    progress_due: Option<Due>,
    /// When the oldest thing that is waiting here was due.
    oldest: Option<Moment>,
}

impl Output {
    pub fn new(routes: Vec<Route>) -> Self {
        let batching = Batching::default();
        Self { routes, batching, emitted: 0, progress: Progress::default(), progress_due: None, oldest: None }
    }

    pub fn tune(&mut self, batching: Batching, neighbours: &Neighbours) {
        self.batching = batching;
        for route in &mut self.routes {
            route.tune(neighbours);
        }
    }

    /// The job's, but with smaller batches during the slow start.
    pub fn batching(&self) -> Batching {
        let rows = self.batching.rows.min(FIRST_ROWS.max(self.emitted / SLOW_START));
        Batching { rows, ..self.batching }
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn has_reader(&self, stream: usize) -> bool {
        self.routes.iter().any(|route| route.stream == stream)
    }

    /// Whether the task may take more input.
    pub fn has_credit(&self) -> bool {
        self.routes.iter().all(Route::has_credit)
    }

    /// Routes the rows to every reader of their stream, and sends the batches that are then full.
    pub fn emit(&mut self, batch: &Batch) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        self.wait_since(batch.due.first);
        for route in self.routes.iter_mut().filter(|route| route.stream == batch.stream) {
            route.distribute(batch.clone())?;
        }
        let full = self.batching().rows;
        self.flush_where(|fused, buffer| fused || buffer.holds_large || buffer.waiting_rows >= full)?;
        self.emitted += batch.rows;
        Ok(())
    }

    /// Promises `progress` for everything after the rows emitted so far.
    pub fn advance(&mut self, progress: Progress, due: Due) -> Result<()> {
        if progress == self.progress {
            return Ok(());
        }
        let urgent = progress.is_final() || progress.status != self.progress.status;
        self.progress = progress;
        self.progress_due =
            Some(Due { first: self.progress_due.map_or(due.first, |older| older.first), ..due });
        self.wait_since(due.first);
        // Rows that have just left do not leave their watermark behind.
        self.flush_where(|fused, buffer| urgent || fused || (buffer.just_sent && buffer.waiting.is_empty()))
    }

    /// When what is waiting here must leave.
    pub fn deadline(&self) -> Option<Moment> {
        self.oldest.map(|oldest| oldest + self.batching.linger)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.flush_where(|_, _| true)
    }

    /// Sends `signal` on every channel, behind everything emitted so far.
    pub fn signal(&mut self, signal: Signal, now: Moment) -> Result<()> {
        self.flush()?;
        for route in &mut self.routes {
            route.signal(signal, now);
        }
        Ok(())
    }

    /// Sends the step's marker to the old and the new tasks of its component, and only then reroutes.
    pub fn mark(&mut self, step: &Step, channels: &[AddedChannel], now: Moment) -> Result<()> {
        for route in self.routes.iter_mut().filter(|route| route.reader == step.component) {
            for added in channels.iter().filter(|added| added.input == route.input) {
                route.buffers.push(OutputBuffer::new(added.task, added.channel.clone()));
            }
        }
        self.progress_due.get_or_insert(Due::at(now));
        self.flush()?;
        for route in self.routes.iter_mut().filter(|route| route.reader == step.component) {
            // Or a new task would get every row until it had caught up with the old ones.
            for buffer in &mut route.buffers {
                buffer.routed_rows = 0;
            }
            route.signal(Signal::Marker, now);
            route.follow(&step.after);
        }
        Ok(())
    }

    fn wait_since(&mut self, due: Moment) {
        self.oldest = Some(self.oldest.map_or(due, |oldest| oldest.min(due)));
    }

    /// Flushes the buffers that `ready` picks, given whether their reader is fused with this task.
    fn flush_where(&mut self, ready: impl Fn(bool, &OutputBuffer) -> bool) -> Result<()> {
        let rows = self.batching().rows;
        let mut all_sent = true;
        for route in &mut self.routes {
            for buffer in &mut route.buffers {
                if ready(route.fused, buffer) {
                    buffer.flush(rows, self.progress, self.progress_due.unwrap_or_default())?;
                }
                all_sent &= buffer.waiting.is_empty() && buffer.sent_progress == self.progress;
            }
        }
        if all_sent {
            self.oldest = None;
            self.progress_due = None;
        }
        Ok(())
    }
}
