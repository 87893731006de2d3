//! What a source of rows must do.
//!
//! A spout only cuts its input into chunks, in order. Decoding a chunk is a separate piece of work,
//! which the runtime may run on any thread; it then releases the chunks in their first order. Pacing
//! and watermarks are the runtime's too. So is replay: it keeps the last chunk's [`Bookmark`], and how
//! far past that it has released the input.
//!
//! A spout whose input has splits can have many tasks. Each is told its [`Share`] and every task's position.

use crate::{
    Bookmark, Chunk, Error, Gauge, Log, Pace, Receipt, Result, Resumed, SavedSplits, Share, TaskInfo, Unread,
    Wake,
};

/// The deferred work of turning one piece of input into rows.
pub type Decode = Box<dyn FnOnce() -> Result<Chunk> + Send>;

/// One task's reader of a source of rows. None of its methods may wait for input.
pub trait Spout: Send {
    /// Comes first, and must not wait. A spout that starts subprocesses returns their gauge.
    fn open(&mut self, _task_info: TaskInfo) -> Option<Gauge> {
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

    /// A checkpoint with these places in its splits is complete, so the input before them will not be read again.
    fn confirm(&mut self, _covered: &[Bookmark]) {}

    /// The job has been halted, and keeps no checkpoints. A spout removes what it had set up outside, and may wait for that.
    fn discard(&mut self) {}

    /// Takes up its share of the input, before the first read. A spout that has only one task needs only [`Spout::seek`].
    fn resume(&mut self, share: &Share, saved: &SavedSplits) -> Result<Resumed> {
        if !share.is_whole() {
            return Err(Error::Final(
                "a source that is split among tasks must implement `Spout::resume`".into(),
            ));
        }
        let Some(bookmark) = saved.open.first() else { return Ok(Resumed::default()) };
        self.seek(bookmark)?;
        Ok(Resumed::as_one_split(bookmark.clone(), saved))
    }

    /// What is left of each split in its share. `None` if no other task could take those over.
    fn unread(&self) -> Option<Vec<Unread>> {
        None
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

/// What the runtime tells a spout of the rows that it has given.
pub enum SpoutEvent {
    /// News from the bolts about its tuple trees.
    Receipts(Vec<Receipt>),
    /// A checkpoint has begun, which covers this many of the rows that the spout has given.
    Barrier(u64),
    /// That checkpoint is complete.
    Commit,
    /// The spout will be read no more, though a last checkpoint may follow.
    Halt,
}

/// What came of asking a spout for input.
pub enum Reading {
    /// The next piece, still to be decoded.
    Chunk(Decode),
    /// There is nothing now, and the spout will call `wake` when there is.
    Waiting,
    /// There will never be more.
    Ended,
}

/// A look at a split that has not been read. Such a split holds the watermark back, and its first row shows how far.
pub enum Preview {
    /// Its first rows, still to be decoded.
    Start(Decode),
    /// It has no rows.
    Empty,
    /// Looking would use the rows up.
    Unknown,
}
