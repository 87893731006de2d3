//! What a source of rows must do.
//!
//! A spout only cuts its input into chunks, in order. Decoding a chunk is a separate piece of work,
//! which the runtime may run on any thread; it then releases the chunks in their first order. Pacing
//! and watermarks are the runtime's too. So is replay: it keeps the last chunk's [`Bookmark`], and how
//! many rows past that it has released.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Batch, Gauge, Log, Mark, Pace, Receipt, Result, Site, Trace};

/// Tells the runtime that a spout which was waiting has something to read.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// The deferred work of turning one piece of input into rows.
pub type Decode = Box<dyn FnOnce() -> Result<Chunk> + Send>;

pub trait Spout: Send {
    /// Comes first, and must not wait. A spout that starts subprocesses returns their gauge.
    fn open(&mut self, _site: Site) -> Option<Gauge> {
        None
    }

    /// For a spout that tells its source which rows are done with.
    fn on_event(&mut self, _event: SpoutEvent) {}

    /// Takes the next piece of input without waiting for it. `rows` is how many rows the runtime
    /// would like, which matters to a spout that makes its rows up.
    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading>;

    /// Goes back to where a chunk started, before the first read. A spout whose chunks have bookmarks
    /// must then give the same rows again, however it cuts them.
    fn seek(&mut self, _bookmark: &Bookmark) -> Result<()> {
        Ok(())
    }

    /// A look at each split that it knows of from number `first` on, in order.
    fn preview(&self, _first: usize) -> Vec<Preview> {
        Vec::new()
    }

    /// For a spout that reads partitions side by side, and has offsets in place of bookmarks.
    fn as_log(&mut self) -> Option<&mut dyn Log> {
        None
    }

    /// The rate that the spout's own options ask for. The job's settings override it.
    fn pace(&self) -> Option<Pace> {
        None
    }
}

pub enum SpoutEvent {
    Receipts(Vec<Receipt>),
    /// A checkpoint has begun, which covers this many of the rows that the spout has given.
    Barrier(u64),
    /// That checkpoint is complete.
    Commit,
    /// The spout will be read no more, though a last checkpoint may follow.
    Halt,
}

/// A place in a spout's input, in the spout's own terms.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark(String);

impl Bookmark {
    pub fn new(place: &impl Serialize) -> Self {
        Self(serde_json::to_string(place).expect("invariant: a place is plain data"))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.0)
            .map_err(|error| format!("the saved position is not this source's: {error}"))?)
    }
}

pub enum Reading {
    Chunk(Decode),
    /// There is nothing now, and the spout will call `wake` when there is.
    Waiting,
    Ended,
}

/// An unread split holds the watermark back, and its first row shows how far.
pub enum Preview {
    Start(Decode),
    Empty,
    /// Looking would use the rows up.
    Unknown,
}

pub struct Chunk {
    /// If it has no rows, it need have no columns.
    pub batch: Batch,
    /// Where the chunk starts, or `None` if it cannot be read again.
    pub start: Option<Bookmark>,
    /// The number of the split, such as a file, that the rows are from. Splits are read one after another.
    pub split: usize,
    /// Of a [`Log`]: the partition that the rows are from, or with no rows, any that have news.
    pub marks: Vec<Mark>,
    /// How long the rows had been due when they were read.
    pub waited: Duration,
    /// The bad rows, which the batch leaves out.
    pub faults: Vec<Fault>,
    pub leniency: Leniency,
    /// Tells where a row of the batch came from.
    pub locate: Box<dyn Fn(usize) -> Trace + Send>,
}

pub struct Fault {
    pub trace: Trace,
    /// What follows the position in a message, from its comma or colon on.
    pub problem: String,
}

/// What a bad row does in a job that has no dead-letter table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Leniency {
    IsSkipped,
    /// With the option that would skip it, if there is one.
    Fails(Option<String>),
}

impl Chunk {
    /// Rows that were made up rather than read, from a spout with one split.
    pub fn generated(batch: Batch) -> Self {
        let (start, split, marks, waited, faults) = Default::default();
        let rows = batch.clone();
        let locate =
            Box::new(move |row| Trace { position: "a generated row".into(), ..Trace::of(&rows, row, &[]) });
        Self { batch, start, split, marks, waited, faults, leniency: Leniency::Fails(None), locate }
    }

    pub fn starting_at(self, place: &impl Serialize) -> Self {
        Self { start: Some(Bookmark::new(place)), ..self }
    }

    /// Treats the rows for which `problem` gives one as bad.
    pub fn reject(mut self, problem: impl Fn(&Batch, usize) -> Option<String>) -> Result<Self> {
        let mut good = Vec::new();
        for row in 0..self.batch.rows {
            match problem(&self.batch, row) {
                None => good.push(row as u32),
                Some(problem) => self.faults.push(Fault { trace: (self.locate)(row), problem }),
            }
        }
        Ok(Self {
            batch: self.batch.take(good.clone())?,
            locate: Box::new(move |row| (self.locate)(good[row] as usize)),
            ..self
        })
    }
}
