//! How much of a spout's input has been released, so that a resumed job goes on at the next record.

use isobar_dataflow::{Batch, Bookmark, Chunk, Fault, FaultKind, Result};
use isobar_protocol::Released;

use crate::task::TaskContext;

pub struct Cursor {
    /// Its faults are those that have not been reported yet.
    chunk: Chunk,
    /// How many of the chunk's rows are out.
    released: usize,
    /// The position that the job was resumed from, until the input has gone past it.
    resumed: Option<(Bookmark, Released)>,
    /// How much of the chunks to come was released before that.
    to_pass: Option<Released>,
    /// The kinds of fault that the user has heard of in this split.
    reported: Vec<FaultKind>,
}

impl Default for Cursor {
    fn default() -> Self {
        let chunk = Chunk::generated(Batch::default());
        Self { chunk, released: 0, resumed: None, to_pass: None, reported: Vec::new() }
    }
}

impl Cursor {
    /// The spout has gone back to the bookmark.
    pub fn resume(&mut self, bookmark: Bookmark, released: Released) {
        self.resumed = Some((bookmark, released));
        self.to_pass = Some(released);
    }

    /// `None` if the input cannot be read again.
    pub fn position(&self) -> Option<(Bookmark, Released)> {
        self.resumed.clone().or_else(|| {
            let (bookmark, offset) = self.chunk.replay.as_ref()?(self.chunk.offset_of(self.released));
            Some((bookmark, Released::Before(offset)))
        })
    }

    pub fn rows_left(&self) -> usize {
        self.chunk.batch.rows - self.released
    }

    /// Goes on to the next chunk. A bad row that fails the job does so before any of its rows is out.
    pub fn begin(&mut self, chunk: Chunk, task: &mut TaskContext) -> Result<()> {
        if chunk.split != self.chunk.split {
            self.reported.clear();
        }
        self.chunk = chunk;
        self.released = 0;
        self.to_pass = match self.to_pass {
            Some(Released::Before(offset)) => self.pass_records(offset),
            Some(Released::SoundRows(rows)) => self.pass_sound_rows(rows),
            None => None,
        };
        task.refuse_bad_rows(&self.chunk.faults, &self.chunk.leniency)?;
        if self.to_pass.is_none() && !self.is_inside_record() {
            self.catch_up(task)?;
        }
        Ok(())
    }

    /// Takes the next rows, and any more that come from the same record as the last of them.
    pub fn take(&mut self, rows: usize, task: &mut TaskContext) -> Result<Batch> {
        let start = self.released;
        self.released += rows.min(self.rows_left());
        while self.is_inside_record() {
            self.released += 1;
        }
        self.catch_up(task)?;
        Ok(self.chunk.batch.slice(start, self.released - start))
    }

    fn is_inside_record(&self) -> bool {
        (1..self.chunk.batch.rows).contains(&self.released)
            && self.chunk.offset_of(self.released) == self.chunk.offset_of(self.released - 1)
    }

    /// Moves the position up to the next row, and reports the faults that it passes.
    fn catch_up(&mut self, task: &mut TaskContext) -> Result<()> {
        self.resumed = None;
        let next = if self.rows_left() == 0 { u64::MAX } else { self.chunk.offset_of(self.released) };
        let count = self.chunk.faults.partition_point(|fault| u64::from(fault.offset) < next);
        if count == 0 {
            return Ok(());
        }
        let passed = Vec::from_iter(self.chunk.faults.drain(..count));
        for fault in &passed {
            if !self.reported.contains(&fault.kind) {
                self.reported.push(fault.kind);
                task.warn_of(fault);
            }
        }
        task.divert_faults(passed)
    }

    /// Returns what is left to pass in later chunks.
    fn pass_records(&mut self, offset: u64) -> Option<Released> {
        let chunk = &mut self.chunk;
        self.released = (0..chunk.batch.rows).take_while(|row| chunk.offset_of(*row) < offset).count();
        chunk.faults.retain(|fault| u64::from(fault.offset) >= offset);
        (offset > chunk.length).then(|| Released::Before(offset - chunk.length))
    }

    /// Format 1 reported all of a chunk's faults as it began, took an empty row for a row, and left out a row
    /// with a bad field.
    fn pass_sound_rows(&mut self, mut rows: u64) -> Option<Released> {
        if rows == 0 {
            return None;
        }
        let faults = std::mem::take(&mut self.chunk.faults);
        let mut faults = faults.iter().peekable();
        while rows > 0 {
            let next = self.chunk.offset_of(self.released);
            match faults.next_if(|fault| u64::from(fault.offset) <= next) {
                Some(Fault { kind: FaultKind::EmptyRow, .. }) => rows -= 1,
                Some(Fault { kind: FaultKind::BadField, .. }) if self.rows_left() > 0 => self.released += 1,
                Some(_) => {}
                None if self.rows_left() == 0 => return Some(Released::SoundRows(rows)),
                None => {
                    self.released += 1;
                    rows -= 1;
                }
            }
        }
        None
    }
}
