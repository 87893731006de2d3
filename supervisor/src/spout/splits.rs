//! How far a task has come in each split that it reads, and what it remembers of those that it has finished.

use std::collections::BTreeMap;

use isobar_dataflow::{Finished, Resumed, Watermark};
use isobar_protocol::{Released, SplitPosition};

use super::cursor::Cursor;

#[derive(Default)]
pub struct Splits {
    /// By their numbers.
    open: BTreeMap<usize, OpenSplit>,
    /// The number of the one that the last chunk was from.
    current: usize,
    pub finished: Option<Finished>,
}

pub struct OpenSplit {
    pub cursor: Cursor,
    pub watermark: Watermark,
}

impl Default for OpenSplit {
    fn default() -> Self {
        Self { cursor: Cursor::default(), watermark: Watermark::START }
    }
}

impl Splits {
    /// `saved` are the positions that the spout chose its own from.
    pub fn resume(Resumed { open, finished }: Resumed, saved: &[SplitPosition]) -> Self {
        let mut splits = Self::default();
        for resumed in open {
            let split = splits.open.entry(resumed.number).or_default();
            let saved = resumed.saved_at.map(|at| &saved[at]);
            split
                .cursor
                .resume(resumed.bookmark, saved.map_or(Released::NOTHING, |saved| saved.released.clone()));
            split.watermark = saved.map_or(Watermark::START, |saved| saved.watermark);
        }
        if let Some(finished) = finished {
            splits.finished = Some(Box::new(move || finished.clone()));
        }
        splits
    }

    /// Makes this the split that rows are released from.
    pub fn enter(&mut self, number: usize) -> &mut OpenSplit {
        self.current = number;
        self.current()
    }

    pub fn current(&mut self) -> &mut OpenSplit {
        self.open.entry(self.current).or_default()
    }

    pub fn end(&mut self, number: usize) {
        self.open.remove(&number);
    }

    /// Of the last chunk.
    pub fn rows_left(&self) -> usize {
        self.open.get(&self.current).map_or(0, |split| split.cursor.rows_left())
    }

    /// The lowest of any open split.
    pub fn watermark(&self) -> Watermark {
        self.open.values().map(|split| split.watermark).min().unwrap_or(Watermark::START)
    }

    /// Whether it has yet to get past a position of format 1.
    pub fn counts_rows(&self) -> bool {
        self.open.values().any(|split| split.cursor.counts_rows())
    }

    /// Those of the splits that can be read again.
    pub fn positions(&self) -> Vec<SplitPosition> {
        let position = |split: &OpenSplit| {
            let (bookmark, released) = split.cursor.position()?;
            Some(SplitPosition { bookmark, released, watermark: split.watermark })
        };
        self.open.values().filter_map(position).collect()
    }
}
