//! What a source of rows must do.
//!
//! A spout only cuts its input into chunks, in order. Decoding a chunk is a separate piece of work,
//! which the runtime may run on any thread; it then releases the chunks in their first order. Pacing
//! and watermarks are the runtime's too. So is replay: it keeps the last chunk's [`Bookmark`], and how
//! many rows past that it has released.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Batch, Gauge, Pace, Receipt, Result, Site};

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

    /// A look at each split after the first, in order.
    fn preview(&self) -> Vec<Preview> {
        Vec::new()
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
    pub batch: Batch,
    /// Where the chunk starts, or `None` if it cannot be read again.
    pub start: Option<Bookmark>,
    /// The number of the split, such as a file, that the rows are from. Splits are read one after another.
    pub split: usize,
    /// How many bad rows were left out, or `None` if a bad row fails the job.
    pub skipped: Option<u64>,
    /// Says where a row of the batch came from, such as `flights.csv, line 7`.
    pub locate: Box<dyn Fn(usize) -> String + Send>,
}

impl Chunk {
    /// Rows that were made up rather than read, from a spout with one split.
    pub fn generated(batch: Batch) -> Self {
        Self { batch, start: None, split: 0, skipped: None, locate: Box::new(|_| "a generated row".into()) }
    }

    pub fn starting_at(self, place: &impl Serialize) -> Self {
        Self { start: Some(Bookmark::new(place)), ..self }
    }

    /// Treats the rows for which `fault` gives a message as bad. The message follows the row's place.
    pub fn reject(self, fault: impl Fn(&Batch, usize) -> Option<String>) -> Result<Self> {
        let mut good = Vec::new();
        for row in 0..self.batch.rows {
            match fault(&self.batch, row) {
                None => good.push(row as u32),
                Some(fault) if self.skipped.is_none() => {
                    return Err(format!("{}{fault}", (self.locate)(row)).into());
                }
                Some(_) => {}
            }
        }
        Ok(Self {
            skipped: self.skipped.map(|skipped| skipped + (self.batch.rows - good.len()) as u64),
            batch: self.batch.take(good.clone())?,
            locate: Box::new(move |row| (self.locate)(good[row] as usize)),
            ..self
        })
    }
}
