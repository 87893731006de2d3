//! The partial step of an aggregate, which its senders run: many rows of one key become one, which carries their group.
//!
//! The row that stands for them is the first, with one more column. Other rows have NULL there, and are as they were.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use isobar_dataflow::{Batch, Combiner, KeyCache, Result, Transform};
use isobar_operator_state::Runs;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Aggregate, Aggregation, Arguments, Group};
use crate::{FixedWindows, rows};

/// Fewer rows cost less to send than their group does to encode and decode.
const FEWEST_MERGED: usize = 6;
/// Combining pays if it leaves no more than this share of a batch's rows.
const MOST_LEFT: f64 = 0.7;

/// Combines the input of an aggregate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartialAggregate {
    aggregation: Aggregation,
    /// The input's column of event time and the windows over it, if there are any.
    windows: Option<(usize, FixedWindows)>,
}

impl PartialAggregate {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "partial-aggregate";

    /// `None` if merging groups could change a digit of the result, or would not make them smaller.
    pub fn new(aggregation: &Aggregation, windows: Option<(usize, FixedWindows)>) -> Option<Self> {
        let is_mergeable = |aggregate: &Aggregate| !aggregate.needs_order() && !aggregate.distinct;
        let can_merge = !aggregation.retracting && aggregation.aggregates.iter().all(is_mergeable);
        can_merge.then(|| Self { aggregation: aggregation.clone(), windows })
    }

    /// Rows can be merged if this is the same for them. It is `None` for one that is late for any of its windows.
    fn panes(&self, batch: &Batch) -> Vec<Option<i64>> {
        let Some((time, windows)) = self.windows else { return vec![Some(0); batch.rows] };
        if let Some(ends) = windows.shared_ends(batch, time, isobar_dataflow::Watermark::START) {
            return vec![Some(ends.first.wrapping_add(ends.last)); batch.rows];
        }
        let pane = |(row, time): (usize, &i64)| {
            let ends = windows.ends_of(*time);
            // Neither end falls as the time rises, so the sum tells the pair.
            (windows.still_open(ends, batch.watermark(row)) == ends)
                .then_some(ends.first.wrapping_add(ends.last))
        };
        rows::times(batch, time).iter().enumerate().map(pane).collect()
    }
}

impl Combiner for PartialAggregate {
    fn combine(&self, batch: &Batch) -> Result<Option<Batch>> {
        // A table of late rows must get each of them.
        if batch.traces.is_some() || batch.rows < FEWEST_MERGED {
            return Ok(None);
        }
        let panes = self.panes(batch);
        let pane = |row: &u32| panes[*row as usize];
        let by_key = batch.rows_by_key();
        let runs = || by_key.iter().flat_map(|(_, rows)| rows.chunk_by(|a, b| pane(a) == pane(b)));
        let is_merged = |run: &[u32]| run.len() >= FEWEST_MERGED && pane(&run[0]).is_some();
        let left: usize = runs().map(|run| if is_merged(run) { 1 } else { run.len() }).sum();
        if left as f64 > MOST_LEFT * batch.rows as f64 {
            return Ok(None);
        }

        let arguments = Arguments::new(&self.aggregation, batch);
        let mut kept = Vec::with_capacity(left);
        let mut partials = BinaryBuilder::with_capacity(left, 0);
        for run in runs() {
            if is_merged(run) {
                let mut group = Group::new(&self.aggregation);
                group.add(&arguments, run, &mut Runs::default());
                kept.push(run[0]);
                partials.append_value(
                    postcard::to_stdvec(&(run.len(), group)).expect("invariant: a group is plain data"),
                );
            } else {
                kept.extend(run);
                partials.append_nulls(run.len());
            }
        }
        let mut combined = batch.take(kept)?;
        combined.columns.push(Arc::new(partials.finish()) as ArrayRef);
        Ok(Some(combined))
    }
}

/// The same step as a transform, for rows that are about to be copied for each grouping set. It always adds its column.
#[derive(Serialize, Deserialize)]
pub struct Precombine {
    partial: PartialAggregate,
    /// The input's first columns are the keys of the finest set.
    keys: usize,
    #[serde(skip)]
    key_cache: Mutex<KeyCache>,
}

impl Precombine {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "precombine";

    /// `None` where there is no [`PartialAggregate`].
    pub fn new(aggregation: &Aggregation) -> Option<Self> {
        let partial = PartialAggregate::new(aggregation, None)?;
        Some(Self { partial, keys: aggregation.keys.len(), key_cache: Mutex::default() })
    }
}

impl Transform for Precombine {
    fn apply(&self, mut batch: Batch) -> Result<Batch> {
        batch.keys = Some(self.key_cache.lock().encode(batch.columns[..self.keys].iter(), batch.rows)?);
        let combined = self.partial.combine(&batch)?.unwrap_or_else(|| {
            batch.columns.push(Arc::new(BinaryArray::new_null(batch.rows)));
            batch
        });
        Ok(Batch { keys: None, ..combined })
    }
}

/// The groups that some rows of a batch carry.
#[derive(Clone, Copy)]
pub struct Partials<'a>(&'a BinaryArray);

impl<'a> Partials<'a> {
    /// `None` unless the batch has been combined.
    pub fn of(batch: &'a Batch, aggregation: &Aggregation) -> Option<Self> {
        batch.columns.get(aggregation.input_width?).map(|column| Self(column.as_binary()))
    }

    /// How many rows this one stands for.
    pub fn rows(self, row: u32) -> usize {
        self.read(row).unwrap_or(1)
    }

    /// How many more rows the batch stands for than it has.
    pub fn merged_rows(self) -> u64 {
        (0..self.0.len() as u32).map(|row| self.rows(row) as u64 - 1).sum()
    }

    /// Adds the rows to the group.
    pub fn add(
        self,
        group: &mut Group,
        aggregation: &Aggregation,
        arguments: &Arguments,
        rows: &[u32],
        runs: &mut Runs,
    ) {
        for run in rows.chunk_by(|a, b| self.0.is_null(*a as usize) && self.0.is_null(*b as usize)) {
            match self.read::<(usize, Group)>(run[0]) {
                Some((_, partial)) => group.merge(aggregation, &partial, runs),
                None => group.add(arguments, run, runs),
            }
        }
    }

    fn read<T: serde::de::DeserializeOwned>(self, row: u32) -> Option<T> {
        let bytes = self.0.is_valid(row as usize).then(|| self.0.value(row as usize))?;
        Some(postcard::from_bytes(bytes).expect("invariant: a partial group is as its sender wrote it"))
    }
}
