//! Derives a spout's watermark from its rows, one row at a time, so that batch size plays no part.

use arrow::array::Array;
use arrow::compute::is_not_null;
use isobar_dataflow::{Batch, Chunk, EventTime, Result, Watermark, column};

pub struct Watermarker {
    pub event_time: EventTime,
    split: usize,
    more_splits: bool,
    /// The watermark of the split that is being read.
    current: Watermark,
}

impl Watermarker {
    pub fn new(event_time: EventTime) -> Self {
        Self { event_time, split: 0, more_splits: true, current: Watermark::START }
    }

    /// Begins a chunk. A row without a time is a bad row like any other.
    pub fn admit(&mut self, mut chunk: Chunk) -> Result<Chunk> {
        if std::mem::replace(&mut self.split, chunk.split) != chunk.split {
            self.current = Watermark::START;
        }
        self.more_splits = chunk.more_splits;

        let times = chunk.batch.columns[self.event_time.column].clone();
        let Some(missing) = times.nulls().and_then(|nulls| nulls.iter().position(|valid| !valid)) else {
            return Ok(chunk);
        };
        if !self.event_time.skip_missing {
            let (place, name) = ((chunk.locate)(missing), &self.event_time.column_name);
            return Err(format!(
                "{place}, column `{name}`: the event time is missing; give every row one, \
                 or set the format's 'ignore-parse-errors' option to skip such rows"
            )
            .into());
        }
        chunk.skipped += times.null_count() as u64;
        chunk.batch = chunk.batch.filter(&is_not_null(&times)?)?;
        Ok(chunk)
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

    /// The spout's watermark, which an unread split holds at the start.
    pub fn watermark(&self) -> Watermark {
        if self.more_splits { Watermark::START } else { self.current }
    }
}
