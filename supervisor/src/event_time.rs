//! Derives a spout's watermark from its rows, one row at a time, so that batch size plays no part.

use arrow::array::Array;
use isobar_dataflow::{Batch, Chunk, EventTime, Preview, Result, Watermark, column};

pub struct Watermarker {
    pub event_time: EventTime,
    /// `None` before the first chunk, which goes on from `current`.
    split: Option<usize>,
    /// For each split but the last, the furthest that the splits after it let the watermark go.
    limits: Vec<Watermark>,
    /// The watermark of the split that is being read.
    pub current: Watermark,
}

impl Watermarker {
    pub fn new(event_time: EventTime, previews: impl Iterator<Item = Preview>) -> Self {
        // A split's rows are judged by watermarks no lower than the one that its first row gives.
        let first_time =
            |chunk: Chunk| column::integers(&chunk.batch.columns[event_time.column]).iter().flatten().next();
        let below = |time: i64| Watermark(time.saturating_sub(event_time.delay.as_micros() as i64 + 1));
        let limit = |preview| match preview {
            Preview::Start(decode) => decode().ok().and_then(first_time).map_or(Watermark::START, below),
            Preview::Empty => Watermark::END,
            Preview::Unknown => Watermark::START,
        };
        let mut limits: Vec<_> = previews.map(limit).collect();
        (1..limits.len()).rev().for_each(|at| limits[at - 1] = limits[at - 1].min(limits[at]));
        Self { event_time, split: None, limits, current: Watermark::START }
    }

    /// Begins a chunk. A row without a time is a bad row like any other.
    pub fn admit(&mut self, chunk: Chunk) -> Result<Chunk> {
        if self.split.replace(chunk.split).is_some_and(|split| split != chunk.split) {
            self.current = Watermark::START;
        }
        let EventTime { column, column_name, .. } = &self.event_time;
        if chunk.batch.columns[*column].null_count() == 0 {
            return Ok(chunk);
        }
        let advice = "give every row one, or set the format's 'ignore-parse-errors' option to skip such rows";
        let missing = || format!(", column `{column_name}`: the event time is missing; {advice}");
        chunk.reject(|batch, row| batch.columns[*column].is_null(row).then(missing))
    }

    /// Moves the watermark over the batch, noting it on each row if any row is not ahead of it.
    pub fn stamp(&mut self, batch: &mut Batch) {
        let times = column::integers(&batch.columns[self.event_time.column]).values();
        let delay = self.event_time.delay.as_micros() as i64;
        let pass = move |watermark: &mut Watermark, time: &i64| {
            Some(std::mem::replace(watermark, Watermark(time.saturating_sub(delay)).max(*watermark)))
        };
        let (before, mut any_behind) = (self.current, false);
        for time in times {
            any_behind |= pass(&mut self.current, time) >= Some(Watermark(*time));
        }
        batch.watermarks = any_behind.then(|| times.iter().scan(before, pass).collect());
    }

    /// The spout's watermark, which the unread splits hold back.
    pub fn watermark(&self) -> Watermark {
        self.limits.get(self.split.unwrap_or(0)).map_or(self.current, |limit| self.current.min(*limit))
    }
}
