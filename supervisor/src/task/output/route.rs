//! One edge of the topology as a sending task sees it: which of the reader's tasks gets each row.

use std::sync::Arc;

use isobar_dataflow::{Batch, Combiner, Component, ComponentId, Due, Grouping, KeyCache, Moment, Result};
use isobar_operator_state::{KeyGroup, KeyGroups};
use isobar_protocol::{Ownership, Signal};

use super::buffer::OutputBuffer;
use super::combining::Combining;
use super::grouping;
use crate::exchange::channel::Channel;
use crate::task::mailbox::Neighbours;

/// A shuffled batch of this size goes on alone, since copying it into a larger one costs more than that saves.
const LARGE_BYTES: usize = 128 << 10;
/// A sender that has less than this for a sink between two checkpoints has a small load.
const SMALL_LOAD_BYTES: usize = 1 << 20;

/// The channels to the tasks of one reader.
pub struct Route {
    pub(super) reader: ComponentId,
    /// Which of the reader's inputs it serves.
    pub(super) input: usize,
    /// Which of this task's streams it carries.
    pub(super) stream: usize,
    grouping: Grouping,
    /// One for each of the reader's tasks, in order of their numbers.
    pub(super) buffers: Vec<OutputBuffer>,
    key_groups: KeyGroups,
    /// For each key group, the position of its owner's buffer.
    owners: Vec<usize>,
    /// Under a direct grouping, the key that stands for each number.
    direct_keys: Vec<i64>,
    key_cache: KeyCache,
    combining: Option<Combining>,
    /// For a sink that gathers small loads on one task.
    volume: Option<Volume>,
    /// Whether the reader shares this task's executor, so that rows gain nothing by waiting.
    pub(super) fused: bool,
    /// Whether rows that have no key stay in this worker, if the reader has a task here.
    stays_local: bool,
    has_siblings: bool,
}

/// The bytes that a route has carried since the last barrier, and before it.
#[derive(Default)]
struct Volume {
    current: usize,
    previous: usize,
}

impl Route {
    /// To the input at this position of the component `reader`. `channels` has one for each of its tasks, in their order.
    pub fn new(
        (reader, component): (ComponentId, &Component),
        input: usize,
        combiner: Option<Box<dyn Combiner>>,
        ownership: &Ownership,
        channels: impl Iterator<Item = Arc<Channel>>,
    ) -> Self {
        let edge = &component.inputs[input];
        let key_groups = ownership.key_groups();
        let direct_tasks =
            if let Grouping::Direct(tasks) = &edge.grouping { tasks.clone().count() } else { 0 };
        let gathers = component.traits.gathers_small_loads;
        let mut route = Self {
            reader,
            input,
            stream: edge.stream,
            grouping: edge.grouping.clone(),
            buffers: ownership
                .tasks()
                .zip(channels)
                .map(|(task, channel)| OutputBuffer::new(task, channel))
                .collect(),
            key_groups,
            owners: Vec::new(),
            direct_keys: grouping::numbers_in_groups(key_groups, direct_tasks),
            key_cache: KeyCache::default(),
            combining: combiner.map(Combining::new),
            volume: gathers.then(Volume::default),
            fused: false,
            stays_local: false,
            has_siblings: false,
        };
        route.follow(ownership);
        route
    }

    pub(super) fn tune(&mut self, neighbours: &Neighbours) {
        self.fused = neighbours.fused.contains(&self.reader);
        self.has_siblings = neighbours.has_siblings;
        self.stays_local = match self.grouping {
            Grouping::Forward => neighbours.chained.contains(&self.reader),
            _ => self.grouping == Grouping::LocalOrShuffle,
        };
    }

    /// A shuffle can go on while any of its channels has credit. Other groupings need them all.
    pub(super) fn has_credit(&self) -> bool {
        match self.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle | Grouping::Forward => {
                self.candidates().any(|(_, buffer)| buffer.channel.has_credit())
            }
            _ => self.buffers.iter().all(|buffer| buffer.channel.has_credit()),
        }
    }

    /// Routes by this ownership from now on, and drops the buffers of tasks that are not in it.
    pub(super) fn follow(&mut self, ownership: &Ownership) {
        self.buffers.retain(|buffer| ownership.worker_of(buffer.task).is_some());
        let position = |group| self.buffers.partition_point(|buffer| buffer.task < ownership.owner(group));
        self.owners = self.key_groups.all().map(position).collect();
    }

    /// The buffers that a shuffle chooses among, with their positions.
    fn candidates(&self) -> impl Iterator<Item = (usize, &OutputBuffer)> {
        let is_small =
            self.volume.as_ref().is_some_and(|volume| volume.current.max(volume.previous) < SMALL_LOAD_BYTES);
        let local =
            !is_small && self.stays_local && self.buffers.iter().any(|buffer| buffer.channel.is_local());
        let all = self.buffers.iter().enumerate().take(if is_small { 1 } else { usize::MAX });
        all.filter(move |(_, buffer)| !local || buffer.channel.is_local())
    }

    /// Puts each row in the buffers that the grouping picks.
    pub(super) fn distribute(&mut self, mut batch: Batch) -> Result<()> {
        batch.keys = None;
        match &self.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle | Grouping::Forward => self.shuffle(batch),
            Grouping::Global => self.buffers[self.owners[KeyGroup::FIRST.index()]].push(batch),
            Grouping::All => {
                for buffer in &mut self.buffers {
                    buffer.push(batch.clone());
                }
            }
            Grouping::Fields(columns) => {
                batch.keys =
                    Some(self.key_cache.encode(columns.iter().map(|at| &batch.columns[*at]), batch.rows)?);
                let combined = self.combine(batch)?;
                self.deal(combined)?;
            }
            Grouping::PartialKey(columns) => {
                let loads = self.buffers.iter().map(|buffer| buffer.routed_rows).collect();
                batch.keys =
                    Some(grouping::by_partial_key(&batch, columns, self.key_groups, &self.owners, loads));
                self.deal(batch)?;
            }
            Grouping::Direct(tasks) => self.deal(grouping::by_number(batch, tasks, &self.direct_keys)?)?,
        }
        Ok(())
    }

    /// Gives the batch to the candidate that has the least to do.
    fn shuffle(&mut self, batch: Batch) {
        let least_loaded = self.candidates().min_by_key(|(_, buffer)| {
            let queued = buffer.channel.queued_rows() + buffer.waiting_rows;
            (!buffer.channel.has_credit(), queued, buffer.routed_rows)
        });
        let (at, _) = least_loaded.expect("invariant: a component has a task");
        let is_weighed = !self.fused || self.volume.is_some();
        let bytes = if is_weighed { batch.bytes() } else { 0 };
        if let Some(volume) = &mut self.volume {
            volume.current += bytes;
        }
        self.buffers[at].holds_large = !self.fused && bytes >= LARGE_BYTES;
        self.buffers[at].push(batch);
    }

    /// Between two lone tasks of one worker, combining would only do the reader's work twice.
    fn combine(&mut self, batch: Batch) -> Result<Batch> {
        let is_lone_pair =
            !self.has_siblings && matches!(&self.buffers[..], [only] if only.channel.is_local());
        match &mut self.combining {
            Some(combining) if !is_lone_pair => combining.apply(batch),
            _ => Ok(batch),
        }
    }

    /// Gives each row to the owner of its key.
    fn deal(&mut self, batch: Batch) -> Result<()> {
        if let [only] = self.buffers.as_mut_slice() {
            only.push(batch);
            return Ok(());
        }
        let keys = batch.keys.as_ref().expect("invariant: rows are dealt by their keys");
        let mut selections = vec![Vec::new(); self.buffers.len()];
        for (row, group) in keys.groups(self.key_groups).enumerate() {
            selections[self.owners[group.index()]].push(row as u32);
        }
        for (buffer, rows) in self.buffers.iter_mut().zip(selections).filter(|(_, rows)| !rows.is_empty()) {
            buffer.push(batch.take(rows)?);
        }
        Ok(())
    }

    pub(super) fn signal(&mut self, signal: Signal, now: Moment) {
        if let (Signal::Barrier(_), Some(volume)) = (signal, &mut self.volume) {
            volume.previous = std::mem::take(&mut volume.current);
        }
        for buffer in &self.buffers {
            buffer.channel.send_signal(signal, Due::at(now));
        }
    }
}
