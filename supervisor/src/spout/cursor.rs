//! How much of one split has been released, so that a resumed job goes on at the next record.
//!
//! `version_1` reads the positions of the first stored format.

pub mod version_1;

use isobar_dataflow::{Batch, Bookmark, Chunk, FaultKind, Result};
use isobar_protocol::Released;

use crate::task::context::TaskContext;

pub struct Cursor {
    /// Its faults are those that have not been reported yet.
    chunk: Chunk,
    /// How many of the chunk's rows are out.
    released: usize,
    /// The position that the job was resumed from, until the input has gone past it.
    resumed: Option<(Bookmark, Released)>,
    /// How much of the chunks to come was released before that.
    to_skip: Option<ToSkip>,
    /// The offsets, from the start of the chunk, of bad records that were reported before it.
    reported: Vec<u64>,
    /// The kinds of fault that the user has heard of in this split.
    warned: Vec<FaultKind>,
}

#[derive(Clone, Copy)]
enum ToSkip {
    Offset(u64),
    SoundRows(u64),
}

impl Default for Cursor {
    fn default() -> Self {
        let chunk = Chunk::generated(Batch::default());
        Self { chunk, released: 0, resumed: None, to_skip: None, reported: Vec::new(), warned: Vec::new() }
    }
}

impl Cursor {
    /// The spout has gone back to the bookmark.
    pub fn resume(&mut self, bookmark: Bookmark, released: Released) {
        match &released {
            Released::Before { offset, reported } => {
                self.to_skip = Some(ToSkip::Offset(*offset));
                self.reported = reported.clone();
            }
            Released::SoundRows { rows, .. } => self.to_skip = Some(ToSkip::SoundRows(*rows)),
        }
        self.resumed = Some((bookmark, released));
    }

    /// `None` if the input cannot be read again.
    pub fn position(&self) -> Option<(Bookmark, Released)> {
        self.resumed.clone().or_else(|| {
            let next = self.chunk.offset_of(self.released);
            let (bookmark, offset) = self.chunk.replay.as_ref()?(next);
            let reported = self.reported.iter().filter_map(|at| Some(offset + at.checked_sub(next)?));
            Some((bookmark, Released::Before { offset, reported: reported.collect() }))
        })
    }

    /// Whether the position is still one of format 1.
    pub fn counts_rows(&self) -> bool {
        matches!(self.resumed, Some((_, Released::SoundRows { .. })))
    }

    pub fn rows_left(&self) -> usize {
        self.chunk.batch.rows - self.released
    }

    /// Goes on to the next chunk. A bad row that fails the job does so before any of its rows is out.
    pub fn begin(&mut self, chunk: Chunk, task: &mut TaskContext) -> Result<()> {
        self.enter(chunk);
        task.refuse_bad_rows(&self.chunk.faults, &self.chunk.bad_row_policy)?;
        if self.to_skip.is_none() && !self.is_inside_record() {
            self.catch_up(task)?;
        }
        Ok(())
    }

    /// Skips what was released of the chunk before the job was resumed.
    fn enter(&mut self, chunk: Chunk) {
        self.reported = self.reported.iter().filter_map(|at| at.checked_sub(self.chunk.length)).collect();
        self.chunk = chunk;
        self.released = 0;
        self.to_skip = match self.to_skip {
            Some(ToSkip::Offset(offset)) => self.skip_records(offset).map(ToSkip::Offset),
            Some(ToSkip::SoundRows(rows)) => self.skip_sound_rows(rows).map(ToSkip::SoundRows),
            None => None,
        };
        self.chunk.faults.retain(|fault| self.reported.binary_search(&fault.offset.into()).is_err());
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
            if !self.warned.contains(&fault.kind) {
                self.warned.push(fault.kind);
                task.warn_of(fault);
            }
        }
        task.divert_faults(passed)
    }

    /// Returns what is left to skip in later chunks.
    fn skip_records(&mut self, offset: u64) -> Option<u64> {
        let chunk = &mut self.chunk;
        self.released = (0..chunk.batch.rows).take_while(|row| chunk.offset_of(*row) < offset).count();
        chunk.faults.retain(|fault| u64::from(fault.offset) >= offset);
        (offset > chunk.length).then(|| offset - chunk.length)
    }
}
