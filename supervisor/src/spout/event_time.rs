//! Derives a spout's watermark from its rows, one row at a time, so that batch size plays no part.

use std::sync::Arc;

use arrow::array::{Array, Int64Array};
use isobar_dataflow::{Batch, Chunk, EventTime, Preview, Result, RowKind, Watermark};
use isobar_types::{column, time};

use crate::spout::lanes::Lanes;

pub struct Watermarker {
    pub event_time: EventTime,
    /// Whether [`EventTime::max_ahead`] applies.
    is_live: bool,
    /// That of the last chunk.
    split: Option<usize>,
    /// For each split but the last, the furthest that the splits after it let the watermark go.
    limits: Vec<Watermark>,
}

impl Watermarker {
    pub fn new(event_time: EventTime, is_live: bool) -> Self {
        Self { event_time, is_live, split: None, limits: Vec::new() }
    }

    /// The latest time that can move the watermark.
    fn horizon(&self) -> i64 {
        if self.is_live { time::now() + self.event_time.max_ahead.as_micros() as i64 } else { i64::MAX }
    }

    /// Begins a chunk of a split that has this watermark. A row without a time is a bad row like any other.
    pub fn admit(&mut self, mut chunk: Chunk, watermark: Watermark, lanes: &Lanes) -> Result<Chunk> {
        if self.split.replace(chunk.split) != Some(chunk.split) {
            self.look_ahead(chunk.split, lanes);
        }
        let EventTime { column, column_name, .. } = &self.event_time;
        if chunk.batch.rows == 0 || chunk.batch.columns[*column].null_count() == 0 {
            return Ok(chunk);
        }
        self.time_deletions(&mut chunk.batch, watermark);
        let missing = || format!(", column `{column_name}`: the event time is missing; give every row one");
        chunk.reject(|batch, row| batch.columns[*column].is_null(row).then(missing))
    }

    /// Looks at the splits after this one that it has not seen yet.
    fn look_ahead(&mut self, split: usize, lanes: &Lanes) {
        // A split's rows are judged by watermarks no lower than the one that its first row gives.
        let horizon = self.horizon();
        let first_time = |chunk: Chunk| {
            let times = column::integers(chunk.batch.columns.get(self.event_time.column)?);
            times.iter().flatten().find(|time| *time <= horizon)
        };
        let below = |time: i64| Watermark(time.saturating_sub(self.event_time.delay.as_micros() as i64 + 1));
        let limit = |preview| match preview {
            Preview::Start(decode) => decode().ok().and_then(first_time).map_or(Watermark::START, below),
            Preview::Empty => Watermark::END,
            Preview::Unknown => Watermark::START,
        };
        let limits = &mut self.limits;
        limits.resize(limits.len().max(split), Watermark::END);
        let before = limits.len();
        limits.extend(lanes.preview(before + 1).map(limit));
        if limits.len() > before {
            for at in (split + 1..limits.len()).rev() {
                limits[at - 1] = limits[at - 1].min(limits[at]);
            }
        }
    }

    /// A deletion may hold only its key. It then happens at the latest time before it.
    fn time_deletions(&self, batch: &mut Batch, watermark: Watermark) {
        let EventTime { column, delay, .. } = self.event_time;
        let horizon = self.horizon();
        let mut latest = watermark.0.saturating_add(delay.as_micros() as i64).max(0);
        let timed = column::integers(&batch.columns[column]).iter().enumerate().map(|(row, time)| {
            latest = latest.max(time.filter(|time| *time <= horizon).unwrap_or(latest));
            time.or((batch.kind(row) == RowKind::Delete).then_some(latest))
        });
        batch.columns[column] = Arc::new(Int64Array::from_iter(timed));
    }

    /// Moves a split's watermark over the batch, noting it on each row if any row is not ahead of it.
    /// Returns how many rows were too far in the future to move it.
    pub fn stamp(&self, batch: &mut Batch, watermark: &mut Watermark) -> u64 {
        let times = column::integers(&batch.columns[self.event_time.column]).values();
        let delay = self.event_time.delay.as_micros() as i64;
        let horizon = self.horizon();
        let pass = move |watermark: &mut Watermark, time: &i64| {
            let reached =
                if *time <= horizon { Watermark(time.saturating_sub(delay)) } else { Watermark::START };
            Some(std::mem::replace(watermark, reached.max(*watermark)))
        };
        let before = *watermark;
        let mut current = before;
        let mut any_behind = false;
        let mut future_rows = 0;
        for time in times {
            any_behind |= pass(&mut current, time) >= Some(Watermark(*time));
            future_rows += u64::from(*time > horizon);
        }
        *watermark = current;
        batch.watermarks = any_behind.then(|| times.iter().scan(before, pass).collect());
        future_rows
    }

    /// The furthest that the splits which have not been begun let the task's watermark go.
    pub fn limit(&self) -> Watermark {
        self.limits.get(self.split.unwrap_or(0)).copied().unwrap_or(Watermark::END)
    }
}
