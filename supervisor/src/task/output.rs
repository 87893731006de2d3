//! A task's way out: routes rows by grouping, gathers them into batches, and keeps signals behind them.
//!
//! Linger is counted from when a row was due at its spout, so a row lingers once however many
//! channels it crosses.

use std::sync::Arc;

use isobar_dataflow::{Batch, Batching, ComponentId, Due, Grouping, Input, Keys, Moment, Result};
use isobar_operator_state::KeyGroup;
use isobar_protocol::{Ownership, Progress, Signal, Step};

use crate::exchange::channel::Channel;
use crate::task::routing;

/// A shuffled batch of this size goes on alone, since copying it into a larger one costs more than that saves.
const LARGE_BYTES: usize = 128 << 10;
/// Nothing is known of what a task's first rows cost, or how large they will grow. So its batches start at this many
/// rows, and then take at most this fraction of all that it has emitted.
const FIRST_ROWS: usize = 256;
const SLOW_START: usize = 16;

pub struct Output {
    routes: Vec<Route>,
    batching: Batching,
    emitted: usize,
    progress: Progress,
    /// The due times of the rows behind the progress that has not been sent everywhere yet.
    progress_due: Option<Due>,
    /// When the oldest thing that is waiting here was due.
    oldest: Option<Moment>,
}

/// The channels to the tasks of one reader.
pub struct Route {
    reader: ComponentId,
    input: usize,
    stream: usize,
    grouping: Grouping,
    outlets: Vec<OutputBuffer>,
    /// For each key group, the position of its owner's outlet.
    owners: Vec<usize>,
    fused: bool,
}

struct OutputBuffer {
    task: usize,
    channel: Arc<Channel>,
    waiting: Vec<Batch>,
    waiting_rows: usize,
    holds_large: bool,
    /// All the rows routed here, by which a shuffle takes turns among idle readers.
    taken: u64,
    /// Whether the last flush sent rows.
    just_sent: bool,
    told: Progress,
}

impl Output {
    pub fn new(routes: Vec<Route>) -> Self {
        let batching = Batching::default();
        Self { routes, batching, emitted: 0, progress: Progress::default(), progress_due: None, oldest: None }
    }

    pub fn tune(&mut self, batching: Batching, fused: &[ComponentId]) {
        self.batching = batching;
        self.routes.iter_mut().for_each(|route| route.fused = fused.contains(&route.reader));
    }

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

    /// A shuffle can go on while any of its channels has credit. Other groupings need them all.
    pub fn has_credit(&self) -> bool {
        self.routes.iter().all(|route| match route.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle => {
                route.candidates().any(|(_, outlet)| outlet.channel.has_credit())
            }
            _ => route.outlets.iter().all(|outlet| outlet.channel.has_credit()),
        })
    }

    pub fn emit(&mut self, batch: &Batch) -> Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        self.wait_since(batch.due.first);
        let mut routes = self.routes.iter_mut().filter(|route| route.stream == batch.stream);
        routes.try_for_each(|route| route.distribute(batch.clone()))?;
        let full = self.batching().rows;
        self.flush_where(|fused, outlet| fused || outlet.holds_large || outlet.waiting_rows >= full)?;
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
        self.flush_where(|fused, outlet| urgent || fused || (outlet.just_sent && outlet.waiting.is_empty()))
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
        self.routes.iter().for_each(|route| route.signal(signal, now));
        Ok(())
    }

    /// Sends the step's marker to the old and the new tasks of its component, and only then reroutes.
    pub fn mark(
        &mut self,
        step: &Step,
        channels: &[(usize, usize, Arc<Channel>)],
        now: Moment,
    ) -> Result<()> {
        for route in self.routes.iter_mut().filter(|route| route.reader == step.component) {
            let added = channels.iter().filter(|(input, ..)| *input == route.input);
            route.outlets.extend(added.map(|(_, task, channel)| OutputBuffer::new(*task, channel.clone())));
        }
        self.progress_due.get_or_insert(Due::at(now));
        self.flush()?;
        for route in self.routes.iter_mut().filter(|route| route.reader == step.component) {
            // Or a new task would get every row until it had caught up with the old ones.
            route.outlets.iter_mut().for_each(|outlet| outlet.taken = 0);
            route.signal(Signal::Marker, now);
            route.follow(&step.after);
        }
        Ok(())
    }

    fn wait_since(&mut self, due: Moment) {
        self.oldest = Some(self.oldest.map_or(due, |oldest| oldest.min(due)));
    }

    /// Flushes the outlets that `ready` picks, given whether their reader is fused with this task.
    fn flush_where(&mut self, ready: impl Fn(bool, &OutputBuffer) -> bool) -> Result<()> {
        let (rows, mut all_sent) = (self.batching().rows, true);
        for route in &mut self.routes {
            for outlet in &mut route.outlets {
                if ready(route.fused, outlet) {
                    outlet.flush(rows, self.progress, self.progress_due.unwrap_or_default())?;
                }
                all_sent &= outlet.waiting.is_empty() && outlet.told == self.progress;
            }
        }
        if all_sent {
            (self.oldest, self.progress_due) = (None, None);
        }
        Ok(())
    }
}

impl Route {
    /// `channels` has one for each of the reader's tasks, in their order.
    pub fn new(
        (reader, input): (ComponentId, usize),
        Input { stream, grouping, .. }: Input,
        ownership: &Ownership,
        channels: impl Iterator<Item = Arc<Channel>>,
    ) -> Self {
        let outlets =
            ownership.tasks().zip(channels).map(|(task, channel)| OutputBuffer::new(task, channel)).collect();
        let mut route = Self { reader, input, stream, grouping, outlets, owners: Vec::new(), fused: false };
        route.follow(ownership);
        route
    }

    fn follow(&mut self, ownership: &Ownership) {
        self.outlets.retain(|outlet| ownership.worker_of(outlet.task).is_some());
        let position = |group| self.outlets.partition_point(|outlet| outlet.task < ownership.owner(group));
        self.owners = KeyGroup::all().map(position).collect();
    }

    /// The outlets that a shuffle chooses among, with their positions.
    fn candidates(&self) -> impl Iterator<Item = (usize, &OutputBuffer)> {
        let local = self.grouping == Grouping::LocalOrShuffle
            && self.outlets.iter().any(|outlet| outlet.channel.is_local());
        self.outlets.iter().enumerate().filter(move |(_, outlet)| !local || outlet.channel.is_local())
    }

    fn distribute(&mut self, mut batch: Batch) -> Result<()> {
        batch.keys = None;
        match &self.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle => {
                let least_loaded = self.candidates().min_by_key(|(_, outlet)| {
                    let queued = outlet.channel.queued_rows() + outlet.waiting_rows;
                    (!outlet.channel.has_credit(), queued, outlet.taken)
                });
                let (at, _) = least_loaded.expect("invariant: a component has a task");
                self.outlets[at].holds_large = !self.fused && batch.bytes() >= LARGE_BYTES;
                self.outlets[at].push(batch);
            }
            Grouping::Global => self.outlets[self.owners[KeyGroup::FIRST.index()]].push(batch),
            Grouping::All => self.outlets.iter_mut().for_each(|outlet| outlet.push(batch.clone())),
            Grouping::Fields(columns) => self.deal(routing::by_fields(&batch, columns), batch)?,
            Grouping::PartialKey(columns) => {
                let loads = self.outlets.iter().map(|outlet| outlet.taken).collect();
                self.deal(routing::by_partial_key(&batch, columns, &self.owners, loads), batch)?;
            }
            Grouping::Direct(tasks) => {
                let (batch, keys) = routing::by_number(batch, tasks)?;
                self.deal(keys, batch)?;
            }
        }
        Ok(())
    }

    /// Gives each row to the owner of its key.
    fn deal(&mut self, keys: Keys, mut batch: Batch) -> Result<()> {
        if let [only] = self.outlets.as_mut_slice() {
            only.push(Batch { keys: Some(keys), ..batch });
            return Ok(());
        }
        let mut selections = vec![Vec::new(); self.outlets.len()];
        for (row, group) in keys.groups().enumerate() {
            selections[self.owners[group.index()]].push(row as u32);
        }
        batch.keys = Some(keys);
        for (outlet, rows) in self.outlets.iter_mut().zip(selections).filter(|(_, rows)| !rows.is_empty()) {
            outlet.push(batch.take(rows)?);
        }
        Ok(())
    }

    fn signal(&self, signal: Signal, now: Moment) {
        self.outlets.iter().for_each(|outlet| outlet.channel.send_signal(signal, Due::at(now)));
    }
}

impl OutputBuffer {
    fn new(task: usize, channel: Arc<Channel>) -> Self {
        Self {
            task,
            channel,
            waiting: Vec::new(),
            waiting_rows: 0,
            holds_large: false,
            taken: 0,
            just_sent: false,
            told: Progress::default(),
        }
    }

    fn push(&mut self, batch: Batch) {
        self.waiting_rows += batch.rows;
        self.taken += batch.rows as u64;
        self.waiting.push(batch);
    }

    fn flush(&mut self, batch_rows: usize, progress: Progress, due: Due) -> Result<()> {
        (self.just_sent, self.holds_large) = (std::mem::take(&mut self.waiting_rows) > 0, false);
        let all = Batch::concat(std::mem::take(&mut self.waiting))?;
        if (1..=batch_rows).contains(&all.rows) {
            self.channel.send_rows(all);
        } else {
            // Equal pieces, where full ones would leave a runt.
            let piece = all.rows.div_ceil(all.rows.div_ceil(batch_rows).max(1)).max(1);
            for start in (0..all.rows).step_by(piece) {
                self.channel.send_rows(all.slice(start, piece.min(all.rows - start)));
            }
        }
        if std::mem::replace(&mut self.told, progress) != progress {
            self.channel.send_signal(Signal::Progress(progress), due);
        }
        Ok(())
    }
}
