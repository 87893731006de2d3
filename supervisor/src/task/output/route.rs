//! One edge of the topology as a sending task sees it: which of the reader's tasks gets each row.

use std::sync::Arc;

use isobar_dataflow::{Batch, ComponentId, Due, Grouping, Input, Keys, Moment, Result};
use isobar_operator_state::KeyGroup;
use isobar_protocol::{Ownership, Signal};

use super::buffer::OutputBuffer;
use super::grouping;
use crate::exchange::channel::Channel;

/// A shuffled batch of this size goes on alone, since copying it into a larger one costs more than that saves.
const LARGE_BYTES: usize = 128 << 10;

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
    /// For each key group, the position of its owner's buffer.
    owners: Vec<usize>,
    /// Whether the reader shares this task's executor, so that rows gain nothing by waiting.
    pub(super) fused: bool,
}

impl Route {
    /// `channels` has one for each of the reader's tasks, in their order.
    pub fn new(
        reader: ComponentId,
        input: usize,
        Input { stream, grouping, .. }: Input,
        ownership: &Ownership,
        channels: impl Iterator<Item = Arc<Channel>>,
    ) -> Self {
        let buffers =
            ownership.tasks().zip(channels).map(|(task, channel)| OutputBuffer::new(task, channel)).collect();
        let mut route = Self { reader, input, stream, grouping, buffers, owners: Vec::new(), fused: false };
        route.follow(ownership);
        route
    }

    /// A shuffle can go on while any of its channels has credit. Other groupings need them all.
    pub(super) fn has_credit(&self) -> bool {
        match self.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle => {
                self.candidates().any(|(_, buffer)| buffer.channel.has_credit())
            }
            _ => self.buffers.iter().all(|buffer| buffer.channel.has_credit()),
        }
    }

    /// Routes by this ownership from now on, and drops the buffers of tasks that are not in it.
    pub(super) fn follow(&mut self, ownership: &Ownership) {
        self.buffers.retain(|buffer| ownership.worker_of(buffer.task).is_some());
        let position = |group| self.buffers.partition_point(|buffer| buffer.task < ownership.owner(group));
        self.owners = KeyGroup::all().map(position).collect();
    }

    /// The buffers that a shuffle chooses among, with their positions.
    fn candidates(&self) -> impl Iterator<Item = (usize, &OutputBuffer)> {
        let local = self.grouping == Grouping::LocalOrShuffle
            && self.buffers.iter().any(|buffer| buffer.channel.is_local());
        self.buffers.iter().enumerate().filter(move |(_, buffer)| !local || buffer.channel.is_local())
    }

    /// Puts each row in the buffers that the grouping picks.
    pub(super) fn distribute(&mut self, mut batch: Batch) -> Result<()> {
        batch.keys = None;
        match &self.grouping {
            Grouping::Shuffle | Grouping::LocalOrShuffle => {
                let least_loaded = self.candidates().min_by_key(|(_, buffer)| {
                    let queued = buffer.channel.queued_rows() + buffer.waiting_rows;
                    (!buffer.channel.has_credit(), queued, buffer.routed_rows)
                });
                let (at, _) = least_loaded.expect("invariant: a component has a task");
                self.buffers[at].holds_large = !self.fused && batch.bytes() >= LARGE_BYTES;
                self.buffers[at].push(batch);
            }
            Grouping::Global => self.buffers[self.owners[KeyGroup::FIRST.index()]].push(batch),
            Grouping::All => {
                for buffer in &mut self.buffers {
                    buffer.push(batch.clone());
                }
            }
            Grouping::Fields(columns) => self.deal(grouping::by_fields(&batch, columns), batch)?,
            Grouping::PartialKey(columns) => {
                let loads = self.buffers.iter().map(|buffer| buffer.routed_rows).collect();
                self.deal(grouping::by_partial_key(&batch, columns, &self.owners, loads), batch)?;
            }
            Grouping::Direct(tasks) => {
                let (batch, keys) = grouping::by_number(batch, tasks)?;
                self.deal(keys, batch)?;
            }
        }
        Ok(())
    }

    /// Gives each row to the owner of its key.
    fn deal(&mut self, keys: Keys, mut batch: Batch) -> Result<()> {
        if let [only] = self.buffers.as_mut_slice() {
            only.push(Batch { keys: Some(keys), ..batch });
            return Ok(());
        }
        let mut selections = vec![Vec::new(); self.buffers.len()];
        for (row, group) in keys.groups().enumerate() {
            selections[self.owners[group.index()]].push(row as u32);
        }
        batch.keys = Some(keys);
        for (buffer, rows) in self.buffers.iter_mut().zip(selections).filter(|(_, rows)| !rows.is_empty()) {
            buffer.push(batch.take(rows)?);
        }
        Ok(())
    }

    pub(super) fn signal(&self, signal: Signal, now: Moment) {
        for buffer in &self.buffers {
            buffer.channel.send_signal(signal, Due::at(now));
        }
    }
}
