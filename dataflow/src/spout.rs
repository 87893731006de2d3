//! What a source of rows must do.
//!
//! A spout only cuts its input into chunks, in order. Decoding a chunk is a separate piece of work,
//! which the runtime may run on any thread; it then releases the chunks in their first order. Pacing
//! and watermarks are the runtime's too. So is replay: it keeps the last chunk's [`Bookmark`], and how
//! far past that it has released the input.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Chunk, Gauge, Log, Pace, Receipt, Result, TaskInfo};

/// Tells the runtime that a spout which was waiting has something to read.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// The deferred work of turning one piece of input into rows.
pub type Decode = Box<dyn FnOnce() -> Result<Chunk> + Send>;

pub trait Spout: Send {
    /// Comes first, and must not wait. A spout that starts subprocesses returns their gauge.
    fn open(&mut self, _site: TaskInfo) -> Option<Gauge> {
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

    /// Whether others write its rows as things happen, so that none should be dated far past the clock.
    fn is_live(&self) -> bool {
        false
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

/// A place in a spout's input, in the spout's own terms, as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark(pub String);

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
