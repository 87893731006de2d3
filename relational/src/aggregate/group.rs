//! All the accumulators of one group, and a batch made ready for feeding them.

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use isobar_dataflow::{Batch, Keys};
use isobar_operator_state::{Runs, spill};
use isobar_types::Value;
use isobar_types::column::{ColumnReader, ColumnValues};

use super::accumulator::Accumulator;
use super::overflow::Overflow;
use super::{Aggregate, AggregateFunction, Aggregation};

/// A batch's columns as each aggregate reads them.
pub struct Arguments<'a> {
    batch: &'a Batch,
    each: Vec<Argument<'a>>,
}

struct Argument<'a> {
    aggregate: &'a Aggregate,
    /// There is none for `COUNT(*)`.
    column: Option<ColumnReader<'a>>,
    /// For `DISTINCT`, its values in the encoding of keys, unless they are whole numbers.
    encoded: Option<Keys>,
    /// Valid for the rows that count: those that pass the filter and are not NULL.
    counted: Option<NullBuffer>,
}

impl<'a> Arguments<'a> {
    pub fn new(aggregation: &'a Aggregation, batch: &'a Batch) -> Self {
        let each = aggregation.aggregates.iter().map(|aggregate| Argument::new(aggregate, batch)).collect();
        Self { batch, each }
    }
}

impl<'a> Argument<'a> {
    fn new(aggregate: &'a Aggregate, batch: &'a Batch) -> Self {
        let column = aggregate.argument.as_ref().map(|(at, _)| &batch.columns[*at]);
        let passes = aggregate.filter.map(|at| batch.columns[at].as_boolean()).and_then(|filter| {
            NullBuffer::union(Some(&NullBuffer::new(filter.values().clone())), filter.nulls())
        });
        let is_encoded = |column: &&_| aggregate.distinct && !Array::data_type(*column).is_integer();
        let counted = NullBuffer::union(column.and_then(|column| column.nulls()), passes.as_ref());
        Self {
            aggregate,
            column: column.map(|column| ColumnReader::new(column)),
            encoded: column.filter(is_encoded).map(|column| Keys::encode([column], batch.rows)),
            counted: counted.filter(|counted| counted.null_count() > 0),
        }
    }

    /// Adds rows that count. A number's column is read in a loop of its own type, and the accumulator is told once.
    #[inline]
    fn insert(&self, accumulator: &mut Accumulator, mut rows: impl Iterator<Item = usize>) {
        use AggregateFunction::{First, Last, Max, Min};
        use ColumnValues::{Coded, Decimals, Floats, Integers, Texts};
        let aggregate = self.aggregate;
        let Some(column) = &self.column else { return self.apply(accumulator, rows.map(|row| (row, 1))) };
        let best: Value = match (&mut *accumulator, &aggregate.function, column.values) {
            (Accumulator::ExactSum(sum), _, Integers(numbers)) => {
                return sum.add_all(rows.map(|row| numbers[row]));
            }
            (Accumulator::ExactSum(sum), _, Decimals(digits)) => {
                return rows.for_each(|row| sum.add(digits[row], 1));
            }
            (Accumulator::FloatSum(sum), _, Floats(numbers)) => {
                return sum.add_all(aggregate, rows.map(|row| numbers[row]));
            }
            (Accumulator::One(_), Min, Integers(numbers)) => rows.map(|row| numbers[row]).min().into(),
            (Accumulator::One(_), Max, Integers(numbers)) => rows.map(|row| numbers[row]).max().into(),
            (Accumulator::One(_), Min, Decimals(digits)) => rows.map(|row| digits[row]).min().into(),
            (Accumulator::One(_), Max, Decimals(digits)) => rows.map(|row| digits[row]).max().into(),
            (Accumulator::One(_), Min, Floats(numbers)) => {
                rows.map(|row| numbers[row]).min_by(f64::total_cmp).into()
            }
            (Accumulator::One(_), Max, Floats(numbers)) => {
                rows.map(|row| numbers[row]).max_by(f64::total_cmp).into()
            }
            (Accumulator::One(_), Min, Texts(_) | Coded(..)) => rows.map(|row| column.text(row)).min().into(),
            (Accumulator::One(_), Max, Texts(_) | Coded(..)) => rows.map(|row| column.text(row)).max().into(),
            (Accumulator::One(_), First, _) => rows.next().map(|row| column.get(row)).into(),
            (Accumulator::One(_), Last, _) => rows.last().map(|row| column.get(row)).into(),
            _ => return self.apply(accumulator, rows.map(|row| (row, 1))),
        };
        if !best.is_null() {
            accumulator.add(aggregate, best, 1);
        }
    }

    /// Applies rows that count, each with its weight. `for_each` keeps a filtered iterator in one flat loop.
    #[inline]
    fn apply(&self, accumulator: &mut Accumulator, rows: impl Iterator<Item = (usize, i64)>) {
        let aggregate = self.aggregate;
        match (accumulator, &self.encoded, &self.column) {
            (Accumulator::Count(count), ..) => *count += rows.map(|(_, weight)| weight).sum::<i64>(),
            (Accumulator::Distinct(distinct), Some(encoded), _) => {
                rows.for_each(|(row, weight)| {
                    distinct.add_encoded(aggregate, encoded.get(row).bytes, weight)
                });
            }
            (
                Accumulator::Distinct(distinct),
                _,
                Some(ColumnReader { values: ColumnValues::Integers(numbers), .. }),
            ) => {
                rows.for_each(|(row, weight)| distinct.add_integer(aggregate, numbers[row], weight));
            }
            (other, _, Some(column)) => {
                rows.for_each(|(row, weight)| other.add(aggregate, column.get(row), weight))
            }
            (.., None) => unreachable!("invariant: an aggregate has its argument"),
        }
    }

    /// Applies those of the rows that count. In order of value, each part of a list is read from disk only once.
    #[cold]
    fn apply_to_overflow(&self, overflow: &mut Overflow, batch: &Batch, rows: &[u32], runs: &mut Runs) {
        let column = self.column.as_ref().expect("invariant: an aggregate has its argument");
        let rows = rows.iter().map(|row| *row as usize);
        let counted = rows.filter(|row| self.counted.as_ref().is_none_or(|counted| counted.is_valid(*row)));
        let mut changes: Vec<_> = counted.map(|row| (column.get(row), batch.kind(row).weight())).collect();
        if !self.aggregate.needs_order() {
            changes.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
        for (value, weight) in changes {
            overflow.add(self.aggregate, value, weight, runs);
        }
    }
}

/// An accumulator for each aggregate of an [`Aggregation`].
#[derive(Clone, Debug, Default)]
pub struct Group(pub(crate) Box<[Accumulator]>);

impl Group {
    pub fn new(aggregation: &Aggregation) -> Self {
        Self(
            aggregation
                .aggregates
                .iter()
                .map(|aggregate| Accumulator::new(aggregate, aggregation.retracting))
                .collect(),
        )
    }

    /// Applies some rows of the batch, in order.
    pub fn add(&mut self, arguments: &Arguments, rows: &[u32], runs: &mut Runs) {
        for (accumulator, argument) in self.0.iter_mut().zip(&arguments.each) {
            if let Accumulator::Overflow(overflow) = accumulator {
                argument.apply_to_overflow(overflow, arguments.batch, rows, runs);
                continue;
            }
            let rows = rows.iter().map(|row| *row as usize);
            match (&arguments.batch.kinds, &argument.counted) {
                (None, None) => argument.insert(accumulator, rows),
                (None, Some(counted)) => {
                    argument.insert(accumulator, rows.filter(|row| counted.is_valid(*row)))
                }
                (Some(kinds), counted) => {
                    let rows =
                        rows.filter(|row| counted.as_ref().is_none_or(|counted| counted.is_valid(*row)));
                    argument.apply(accumulator, rows.map(|row| (row, kinds[row].weight())));
                }
            }
        }
    }

    /// Adds the rows of a group that came after this one's.
    pub fn merge(&mut self, aggregation: &Aggregation, later: &Self, runs: &mut Runs) {
        for ((accumulator, more), aggregate) in self.0.iter_mut().zip(&later.0).zip(&aggregation.aggregates) {
            accumulator.merge(aggregate, more, runs);
        }
    }

    /// Moves the values of each accumulator that has too many to lists. Returns [`Group::heap_bytes`].
    #[inline]
    pub fn overflow_if_large(&mut self, aggregation: &Aggregation, runs: &mut Runs) -> usize {
        let bytes = self.heap_bytes();
        if !spill::is_too_large(bytes) {
            return bytes;
        }
        for (accumulator, aggregate) in self.0.iter_mut().zip(&aggregation.aggregates) {
            accumulator.overflow_if_large(aggregate, runs);
        }
        self.heap_bytes()
    }

    /// A copy that shares no list with it.
    pub fn copy(&self, aggregation: &Aggregation, runs: &mut Runs) -> Self {
        let copy = |(accumulator, aggregate): (&Accumulator, &Aggregate)| {
            accumulator.converted(aggregate, aggregate.argument_type(), runs)
        };
        Self(self.0.iter().zip(&aggregation.aggregates).map(copy).collect())
    }

    /// Frees its lists, before it is dropped.
    pub fn release(&mut self, runs: &mut Runs) {
        self.0.iter_mut().for_each(|accumulator| accumulator.release(runs));
    }

    pub fn results(&self, aggregation: &Aggregation) -> impl Iterator<Item = Value<'static>> {
        self.0
            .iter()
            .zip(&aggregation.aggregates)
            .map(|(accumulator, aggregate)| accumulator.result(aggregate))
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.0) + self.0.iter().map(Accumulator::heap_bytes).sum::<usize>()
    }
}
