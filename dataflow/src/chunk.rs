//! One piece of a spout's input, as rows and bad rows.
//!
//! Each record has an offset in its chunk, such as that of its first byte. A position counts in those and not
//! in rows, so it stays right when a changed script finds other records bad.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Batch, Bookmark, PartitionMark, Replay, Result, Trace};

/// The rows that one piece of input decoded to, with what is needed to resume inside it.
pub struct Chunk {
    /// If it has no rows, it need have no columns.
    pub batch: Batch,
    /// The offset of each row's record, if that is not the row's number.
    pub offsets: Option<Vec<u32>>,
    /// The offset at which the next chunk starts.
    pub length: u64,
    /// `None` if it cannot be read again.
    pub replay: Option<Replay>,
    /// The number of the split, such as a file, that the rows are from. Each has its own position and watermark.
    pub split: usize,
    /// What has become of the splits. A chunk that tells of that has no rows.
    pub event: Option<SplitEvent>,
    /// Of a [`Log`](crate::Log): the partition that the rows are from, or with no rows, any that have news.
    pub marks: Vec<PartitionMark>,
    /// How long the rows had been due when they were read.
    pub waited: Duration,
    /// In the order of their offsets.
    pub faults: Vec<Fault>,
    /// How many records the source had dropped before they could be read.
    pub lost: u64,
    /// What its bad rows do to the job.
    pub bad_row_policy: BadRowPolicy,
    /// Tells where a row of the batch came from.
    pub locate: Box<dyn Fn(usize) -> Trace + Send>,
}

/// Gives what a spout remembered, at one moment, of the splits that it had finished.
pub type Finished = Box<dyn Fn() -> Bookmark + Send>;

/// A change in what a spout has left to read.
pub enum SplitEvent {
    /// The chunk's split has no more rows, and needs no position from now on.
    Ended(Finished),
    /// The spout has looked for new splits, and has found some.
    Found(Finished),
    /// It has looked, and has none to read.
    CaughtUp(Finished),
}

/// A record that could not be read as it is.
pub struct Fault {
    /// Where the record is in its chunk.
    pub offset: u32,
    /// What became of it.
    pub kind: FaultKind,
    /// Where it is in the source, and its bytes.
    pub trace: Trace,
    /// What follows the position in a message, from its comma or colon on.
    pub problem: String,
}

/// What became of a record with a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The batch leaves it out, and the table's [`BadRowPolicy`] applies.
    BadRow,
    /// The batch has its row, with NULL for what could not be read.
    BadField,
    /// It had nothing in it. The batch leaves it out, and no job fails for that.
    EmptyRow,
}

/// What a bad row does in a job that has no dead-letter table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BadRowPolicy {
    /// It is counted and left out.
    IsSkipped,
    /// It fails the job. The message names the option that would skip it, if there is one.
    Fails(Option<String>),
}

impl Chunk {
    /// Rows that were made up rather than read, from a spout with one split.
    pub fn generated(batch: Batch) -> Self {
        let rows = batch.clone();
        let locate = move |row| Trace { position: "a generated row".into(), ..Trace::of(&rows, row, &[]) };
        Self {
            length: batch.rows as u64,
            batch,
            offsets: None,
            replay: None,
            split: 0,
            event: None,
            marks: Vec::new(),
            waited: Duration::ZERO,
            faults: Vec::new(),
            lost: 0,
            bad_row_policy: BadRowPolicy::Fails(None),
            locate: Box::new(locate),
        }
    }

    /// Tells of the split with this number, or of all that follow it.
    pub fn of_event(split: usize, event: SplitEvent) -> Self {
        Self { split, event: Some(event), ..Self::generated(Batch::default()) }
    }

    /// It can be read again from this bookmark.
    pub fn starting_at(self, place: &impl Serialize) -> Self {
        Self { replay: Some(Bookmark::new(place).into_replay()), ..self }
    }

    /// The offset of a row's record. Past the last row, it is the chunk's length.
    pub fn offset_of(&self, row: usize) -> u64 {
        match &self.offsets {
            _ if row >= self.batch.rows => self.length,
            Some(offsets) => offsets[row].into(),
            None => row as u64,
        }
    }

    /// Treats the rows for which `problem` gives one as bad.
    pub fn reject(mut self, problem: impl Fn(&Batch, usize) -> Option<String>) -> Result<Self> {
        let mut good = Vec::new();
        let mut rejected = Vec::new();
        for row in 0..self.batch.rows {
            let Some(problem) = problem(&self.batch, row) else {
                good.push(row as u32);
                continue;
            };
            let offset = self.offset_of(row) as u32;
            match self.faults.binary_search_by_key(&offset, |fault| fault.offset) {
                // The field that was read as NULL is the first cause.
                Ok(known) => self.faults[known].kind = FaultKind::BadRow,
                Err(_) => rejected.push(Fault {
                    offset,
                    kind: FaultKind::BadRow,
                    trace: (self.locate)(row),
                    problem,
                }),
            }
        }
        self.faults.extend(rejected);
        self.faults.sort_by_key(|fault| fault.offset);
        Ok(Self {
            offsets: Some(good.iter().map(|row| self.offset_of(*row as usize) as u32).collect()),
            batch: self.batch.take(good.clone())?,
            locate: Box::new(move |row| (self.locate)(good[row] as usize)),
            ..self
        })
    }
}
