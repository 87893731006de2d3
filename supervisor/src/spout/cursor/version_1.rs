//! From format 1's place in an input, which counts rows, to one that counts records.

use std::sync::{Arc, mpsc};

use arrow::array::Array;
use isobar_dataflow::{
    Batch, Bookmark, Error, Fault, FaultKind, Registry, Result, RowKind, SavedSplits, Share,
};
use isobar_protocol::{Position, Released, SplitPosition};

use super::Cursor;
use crate::spout::lanes::Lanes;

/// Reads up to the position with the spout that counted it. Any other position stays as it is.
pub fn upgrade(position: &mut Position, registry: &Registry) -> Result<()> {
    if let [SplitPosition { bookmark, released, .. }] = &mut position.splits[..]
        && let Released::SoundRows { rows: rows @ 1.., counter: Some(counter) } = released
    {
        let (wake, woken) = mpsc::channel();
        let wake = Arc::new(move || _ = wake.send(()));
        let transforms = registry.transforms(&counter.transforms)?;
        let mut lanes = Lanes::new(registry.spout(&counter.operator)?, transforms, false, wake);
        let saved = SavedSplits { open: vec![bookmark.clone()], ..SavedSplits::default() };
        position.finished.extend(lanes.spout.resume(&Share::default(), &saved)?.finished);
        (*bookmark, *released) = count_again(lanes, &woken, bookmark, *rows, counter.time_column)?;
    }
    Ok(())
}

/// The spout has gone back to the bookmark.
fn count_again(
    mut lanes: Lanes,
    woken: &mpsc::Receiver<()>,
    bookmark: &Bookmark,
    rows: u64,
    time_column: Option<usize>,
) -> Result<(Bookmark, Released)> {
    let lacks_time = |batch: &Batch, row: usize| {
        let is_null = batch.columns[time_column?].is_null(row);
        (is_null && batch.kind(row) != RowKind::Delete).then(String::new)
    };
    let too_short = || {
        Error::Final(
            "the input has fewer rows than the job had read; put it back, or start the job afresh".into(),
        )
    };
    let mut cursor = Cursor::default();
    cursor.resume(bookmark.clone(), Released::SoundRows { rows, counter: None });
    while cursor.to_skip.is_some() {
        match lanes.decode_next(rows as usize)? {
            Some(chunk) if chunk.length > 0 => cursor.enter(chunk.reject(lacks_time)?),
            None if !lanes.has_ended() => _ = woken.recv(),
            _ => return Err(too_short()),
        }
    }
    cursor.resumed = None;
    cursor.position().ok_or_else(too_short)
}

impl Cursor {
    /// Format 1 reported all of a chunk's faults as it began, took an empty row for a row, and left out a row
    /// with a bad field. Returns how many rows are left to skip in later chunks.
    pub(super) fn skip_sound_rows(&mut self, mut rows: u64) -> Option<u64> {
        if rows == 0 {
            return None;
        }
        let faults = std::mem::take(&mut self.chunk.faults);
        self.reported = faults.iter().map(|fault| fault.offset.into()).collect();
        let mut faults = faults.iter().peekable();
        while rows > 0 {
            let next = self.chunk.offset_of(self.released);
            match faults.next_if(|fault| u64::from(fault.offset) <= next) {
                Some(Fault { kind: FaultKind::EmptyRow, .. }) => rows -= 1,
                Some(Fault { kind: FaultKind::BadField, .. }) if self.rows_left() > 0 => self.released += 1,
                Some(_) => {}
                None if self.rows_left() == 0 => return Some(rows),
                None => {
                    self.released += 1;
                    rows -= 1;
                }
            }
        }
        None
    }
}
