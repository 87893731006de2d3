//! Rows in columns, with what the runtime needs to know about each of them.

use arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use isobar_types::dictionary;

use crate::{Keys, Moment, Result, RowsByKey, Tracking, Watermark};

/// What a row of a changelog does to the table that the changelog describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    /// Adds the row.
    Insert,
    /// Takes back the old form of a row, whose new form follows.
    UpdateBefore,
    /// Adds the new form of a row.
    UpdateAfter,
    /// Takes the row back.
    Delete,
}

impl RowKind {
    /// +1 if the row joins the table, −1 if it leaves.
    pub fn weight(self) -> i64 {
        match self {
            Self::Insert | Self::UpdateAfter => 1,
            Self::UpdateBefore | Self::Delete => -1,
        }
    }

    /// As Flink prints it, such as `+I`.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Insert => "+I",
            Self::UpdateBefore => "-U",
            Self::UpdateAfter => "+U",
            Self::Delete => "-D",
        }
    }
}

/// When the source rows behind a batch were due. Latency is counted from here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Due {
    /// When the earliest of them was due.
    pub first: Moment,
    /// When the latest was.
    pub last: Moment,
}

impl Due {
    /// For rows that were all due at once.
    pub fn at(moment: Moment) -> Self {
        Self { first: moment, last: moment }
    }
}

/// The channel that a batch came by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// A position among the bolt's inputs.
    pub input: usize,
    /// The sender's number among its component's tasks.
    pub task: usize,
}

/// The unit in which rows travel and are processed. Whatever it has for each row is `rows` long.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The values, in the order of the stream's fields. Between SQL's operators, text may be a [`dictionary`].
    pub columns: Vec<ArrayRef>,
    /// Kept apart from the columns, of which there may be none.
    pub rows: usize,
    /// `None` when every row is an insert.
    pub kinds: Option<Vec<RowKind>>,
    /// The watermark of each row's own split just before the row. Lateness is judged by it, so it
    /// does not depend on timing. `None` when every row is ahead of that watermark.
    pub watermarks: Option<Vec<Watermark>>,
    /// Each row's key, on a batch that a fields grouping has routed.
    pub keys: Option<Keys>,
    /// `None` when every row is [`Tracking::Retained`].
    pub tracking: Option<Vec<Tracking>>,
    /// Each row's [`Trace`](crate::Trace), in a job that has a table for bad or late rows.
    pub traces: Option<ArrayRef>,
    /// When the source rows behind it were due.
    pub due: Due,
    /// Which of its component's streams the batch is emitted on.
    pub stream: usize,
    /// Is set as a bolt's task receives the batch.
    pub origin: Origin,
}

impl Batch {
    /// Inserts on the first stream, with no keys and none of them late.
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { columns, rows, ..Self::default() }
    }

    /// What the row does to its table.
    #[inline]
    pub fn kind(&self, row: usize) -> RowKind {
        self.kinds.as_ref().map_or(RowKind::Insert, |kinds| kinds[row])
    }

    /// The watermark by which the row is late or not; see [`Batch::watermarks`].
    #[inline]
    pub fn watermark(&self, row: usize) -> Watermark {
        self.watermarks.as_ref().map_or(Watermark::START, |watermarks| watermarks[row])
    }

    /// Who makes up for the row if it is failed.
    pub fn tracking(&self, row: usize) -> Tracking {
        self.tracking.as_ref().map(|tracking| tracking[row].clone()).unwrap_or_default()
    }

    /// The rows of a batch that a fields grouping has routed, sorted by key.
    pub fn rows_by_key(&self) -> RowsByKey<'_> {
        self.keys.as_ref().expect("invariant: a keyed bolt has a fields grouping").rows_by_key()
    }

    /// The memory that these rows take, not counting the rest of any buffer that they share.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| dictionary::expanded_bytes(column)).sum()
    }

    /// The same rows with no dictionary among their columns.
    pub fn expanded(self) -> Result<Self> {
        let columns =
            self.columns.into_iter().map(|column| Ok(dictionary::expand(column)?)).collect::<Result<_>>()?;
        Ok(Self { columns, ..self })
    }

    /// `rows` rows from `start` on. The columns share this batch's buffers.
    pub fn slice(&self, start: usize, rows: usize) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(start, rows)).collect(),
            rows,
            kinds: self.kinds.as_ref().map(|kinds| kinds[start..start + rows].to_vec()),
            watermarks: self.watermarks.as_ref().map(|watermarks| watermarks[start..start + rows].to_vec()),
            keys: self.keys.as_ref().map(|keys| keys.slice(start, rows)),
            tracking: self.tracking.as_ref().map(|tracking| tracking[start..start + rows].to_vec()),
            traces: self.traces.as_ref().map(|traces| traces.slice(start, rows)),
            ..*self
        }
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        fn pick<T: Clone>(values: &Option<Vec<T>>, rows: &[u32]) -> Option<Vec<T>> {
            values.as_ref().map(|values| rows.iter().map(|row| values[*row as usize].clone()).collect())
        }
        let rows = UInt32Array::from(rows);
        Ok(Self {
            columns: self
                .columns
                .iter()
                .map(|column| Ok(take(column, &rows, None)?))
                .collect::<Result<_>>()?,
            rows: rows.len(),
            kinds: pick(&self.kinds, rows.values()),
            watermarks: pick(&self.watermarks, rows.values()),
            keys: self.keys.as_ref().map(|keys| keys.take(&rows)).transpose()?,
            tracking: pick(&self.tracking, rows.values()),
            traces: self.traces.as_ref().map(|traces| take(traces, &rows, None)).transpose()?,
            ..*self
        })
    }

    /// The rows for which `keep` is true, which NULL is not.
    pub fn filter(self, keep: &BooleanArray) -> Result<Self> {
        let kept = keep.nulls().map_or_else(|| keep.values().clone(), |nulls| keep.values() & nulls.inner());
        if kept.count_set_bits() == self.rows {
            return Ok(self);
        }
        self.take(kept.set_indices_u32().collect())
    }

    /// Joins batches of one stream end to end.
    pub fn concat(mut batches: Vec<Self>) -> Result<Self> {
        if batches.len() <= 1 {
            return Ok(batches.pop().unwrap_or_default());
        }
        let join = |at: usize| {
            Ok(dictionary::concat(&Vec::from_iter(batches.iter().map(|batch| &batch.columns[at])))?)
        };
        let rows = || batches.iter().flat_map(|batch| (0..batch.rows).map(move |row| (batch, row)));
        let keys: Option<Vec<_>> = batches.iter().map(|batch| batch.keys.as_ref()).collect();
        Ok(Self {
            traces: concat_traces(&batches)?,
            columns: (0..batches[0].columns.len()).map(join).collect::<Result<_>>()?,
            rows: batches.iter().map(|batch| batch.rows).sum(),
            kinds: (batches.iter().any(|batch| batch.kinds.is_some()))
                .then(|| rows().map(|(batch, row)| batch.kind(row)).collect()),
            watermarks: (batches.iter().any(|batch| batch.watermarks.is_some()))
                .then(|| rows().map(|(batch, row)| batch.watermark(row)).collect()),
            keys: keys.map(|keys| Keys::concat(&keys)).transpose()?,
            tracking: (batches.iter().any(|batch| batch.tracking.is_some()))
                .then(|| rows().map(|(batch, row)| batch.tracking(row)).collect()),
            due: batches.iter().fold(batches[0].due, |due, batch| Due {
                first: due.first.min(batch.due.first),
                last: due.last.max(batch.due.last),
            }),
            ..batches[0]
        })
    }
}

/// `None` if no batch has traces. Otherwise the rows of those that have none get NULL.
fn concat_traces(batches: &[Batch]) -> Result<Option<ArrayRef>> {
    let Some(model) = batches.iter().find_map(|batch| batch.traces.as_ref()) else { return Ok(None) };
    let traces_of =
        |batch: &Batch| batch.traces.clone().unwrap_or_else(|| new_null_array(model.data_type(), batch.rows));
    let all: Vec<_> = batches.iter().map(traces_of).collect();
    Ok(Some(concat(&Vec::from_iter(all.iter().map(AsRef::as_ref)))?))
}
