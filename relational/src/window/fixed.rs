//! The arithmetic of windows whose bounds do not depend on the rows: `TUMBLE`, `HOP` and `CUMULATE`.

use isobar_dataflow::{Batch, Watermark};
use isobar_types::time::MILLISECOND;
use isobar_types::window::SlidingWindows;
use serde::{Deserialize, Serialize};

use crate::rows;

/// A window ends every `step`. All times are in microseconds, aligned to 1970 plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FixedWindows {
    /// From a window's start to its end; for cumulative windows, that of the longest.
    pub size: i64,
    /// From one window's end to the next.
    pub step: i64,
    /// How far the windows are shifted towards later times.
    pub offset: i64,
    /// Whether windows start every `size` and grow, instead of each being `size` long.
    pub cumulative: bool,
}

/// The windows that a row is in, by the ends of the first and the last. There are none if `first > last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WindowEnds {
    pub first: i64,
    pub last: i64,
}

/// The watermark that closes the window with this end: the window's last millisecond.
pub(crate) fn closing_time(end: i64) -> i64 {
    end - MILLISECOND
}

impl FixedWindows {
    /// Windows that follow each other with no gap and no overlap.
    pub fn tumble(size: i64, offset: i64) -> Self {
        Self { size, step: size, offset, cumulative: false }
    }

    /// The most windows that one row can be in.
    pub fn overlap(self) -> i64 {
        (self.size + self.step - 1) / self.step
    }

    #[inline]
    pub(crate) fn ends_of(self, time: i64) -> WindowEnds {
        let start_to_start = if self.cumulative { self.size } else { self.step };
        let last = self.sliding_by(start_to_start).last_end(time);
        WindowEnds { first: if self.size == self.step { last } else { self.end_after(time) }, last }
    }

    /// The part of `ends` that `watermark` has not closed.
    #[inline]
    pub(crate) fn still_open(self, ends: WindowEnds, watermark: Watermark) -> WindowEnds {
        if watermark.0 < closing_time(ends.first) {
            return ends;
        }
        WindowEnds { first: self.end_after(watermark.0.min(ends.last) + MILLISECOND), ..ends }
    }

    /// The windows of all of the rows, by their column `time`, if they have the same and are late for none. In a fast
    /// stream most batches do.
    pub(crate) fn shared_ends(self, batch: &Batch, time: usize, watermark: Watermark) -> Option<WindowEnds> {
        let times = rows::times(batch, time);
        let mut earliest = *times.first()?;
        let mut latest = earliest;
        for time in times {
            earliest = earliest.min(*time);
            latest = latest.max(*time);
        }
        let watermark = batch.watermarks.iter().flatten().copied().fold(watermark, Ord::max);
        let ends = self.ends_of(earliest);
        (ends == self.ends_of(latest) && ends == self.still_open(ends, watermark)).then_some(ends)
    }

    pub(crate) fn start_of(self, end: i64) -> i64 {
        if self.cumulative { self.ends_of(end - 1).last - self.size } else { end - self.size }
    }

    fn end_after(self, time: i64) -> i64 {
        self.sliding_by(self.step).first_end(time)
    }

    #[inline]
    fn sliding_by(self, slide: i64) -> SlidingWindows {
        SlidingWindows { size: self.size, slide, offset: self.offset }
    }
}
