//! Collects an aggregating bolt's output rows into batches.

use isobar_dataflow::{Batch, Effects, RowKind, Type, Value, column, decode_key};

use super::Aggregation;

/// Rows are turned into columns this many at a time, however many one watermark releases.
const BATCH_ROWS: usize = 8192;

pub struct Results<'a> {
    keys: &'a [Type],
    /// The types of the columns after the key.
    others: Vec<Type>,
    effects: &'a mut Effects,
    key_bytes: Vec<u8>,
    key_ends: Vec<usize>,
    /// Row after row.
    values: Vec<Value<'static>>,
    kinds: Vec<RowKind>,
}

impl<'a> Results<'a> {
    pub fn new(aggregation: &'a Aggregation, effects: &'a mut Effects) -> Self {
        let others = aggregation.aggregates.iter().map(|aggregate| aggregate.result.clone()).collect();
        let (key_bytes, key_ends, values, kinds) = Default::default();
        Self { keys: &aggregation.keys, others, effects, key_bytes, key_ends, values, kinds }
    }

    /// With two more columns, for the start and the end of each row's window.
    pub fn windowed(aggregation: &'a Aggregation, effects: &'a mut Effects) -> Self {
        let mut results = Self::new(aggregation, effects);
        results.others.extend([Type::Timestamp(3), Type::Timestamp(3)]);
        results
    }

    pub fn push(&mut self, kind: RowKind, key: &[u8], values: impl IntoIterator<Item = Value<'static>>) {
        self.key_bytes.extend_from_slice(key);
        self.key_ends.push(self.key_bytes.len());
        self.values.extend(values);
        self.kinds.push(kind);
        if self.kinds.len() == BATCH_ROWS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if self.kinds.is_empty() {
            return;
        }
        let starts = std::iter::once(&0).chain(&self.key_ends);
        let keys: Vec<_> = starts
            .zip(&self.key_ends)
            .flat_map(|(start, end)| decode_key(self.keys, &self.key_bytes[*start..*end]))
            .collect();
        let columns_of = |kinds: &[Type], rows: &[Value]| -> Vec<_> {
            let column = |(at, kind)| column::build(kind, rows.iter().skip(at).step_by(kinds.len()));
            kinds.iter().enumerate().map(column).collect()
        };
        let columns = [columns_of(self.keys, &keys), columns_of(&self.others, &self.values)].concat();
        let kinds = std::mem::take(&mut self.kinds);
        let batch = Batch::new(columns, kinds.len());
        self.effects.emit(Batch {
            kinds: kinds.iter().any(|kind| *kind != RowKind::Insert).then_some(kinds),
            ..batch
        });
        self.key_bytes.clear();
        self.key_ends.clear();
        self.values.clear();
    }
}
