//! All the accumulators of one group, and a batch made ready for feeding them.

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Float64Type, Int64Type};
use isobar_dataflow::{Batch, Keys};
use isobar_types::Value;

use super::accumulator::Accumulator;
use super::{Aggregate, AggregateFunction, Aggregation};

/// A batch's columns as each aggregate reads them.
pub struct Arguments<'a> {
    batch: &'a Batch,
    each: Vec<Argument<'a>>,
}

struct Argument<'a> {
    aggregate: &'a Aggregate,
    values: ArgumentColumn<'a>,
    /// Valid for the rows that count: those that pass the filter and are not NULL.
    counted: Option<NullBuffer>,
}

/// An argument's values, in the form that its accumulator reads fastest.
enum ArgumentColumn<'a> {
    Unused,
    Integers(&'a [i64]),
    Floats(&'a [f64]),
    /// In the encoding of keys, for `DISTINCT`.
    Encoded(Keys),
    Other(&'a dyn Array),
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
        let values = match column {
            Some(column) if aggregate.distinct && !column.data_type().is_integer() => {
                ArgumentColumn::Encoded(Keys::encode([column], batch.rows))
            }
            Some(column) if aggregate.distinct || aggregate.function != AggregateFunction::Count => {
                match (column.as_primitive_opt::<Int64Type>(), column.as_primitive_opt::<Float64Type>()) {
                    (Some(integers), _) => ArgumentColumn::Integers(integers.values()),
                    (_, Some(floats)) => ArgumentColumn::Floats(floats.values()),
                    _ => ArgumentColumn::Other(column),
                }
            }
            _ => ArgumentColumn::Unused,
        };
        let counted = NullBuffer::union(column.and_then(|column| column.nulls()), passes.as_ref());
        Self { aggregate, values, counted }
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
    ///
    /// Every aggregated row passes through here, and `for_each` keeps a filtered iterator in one flat loop.
    pub fn add(&mut self, arguments: &Arguments, rows: &[u32]) {
        for (accumulator, Argument { aggregate, values, counted }) in self.0.iter_mut().zip(&arguments.each) {
            let rows = rows.iter().map(|row| *row as usize);
            let rows = rows.filter(|row| counted.as_ref().is_none_or(|counted| counted.is_valid(*row)));
            let rows = rows.map(|row| (row, arguments.batch.kind(row).weight()));
            match (accumulator, values) {
                (Accumulator::Count(count), _) => *count += rows.map(|(_, weight)| weight).sum::<i64>(),
                (Accumulator::Distinct(distinct), ArgumentColumn::Encoded(encoded)) => {
                    rows.for_each(|(row, weight)| {
                        distinct.add_encoded(aggregate, encoded.get(row).bytes, weight)
                    });
                }
                (Accumulator::Distinct(distinct), ArgumentColumn::Integers(numbers)) => {
                    rows.for_each(|(row, weight)| distinct.add_integer(aggregate, numbers[row], weight));
                }
                (Accumulator::ExactSum(sum), ArgumentColumn::Integers(numbers)) => {
                    rows.for_each(|(row, weight)| sum.add(numbers[row].into(), weight));
                }
                (other, ArgumentColumn::Integers(numbers)) => {
                    rows.for_each(|(row, weight)| other.add(aggregate, numbers[row].into(), weight));
                }
                (other, ArgumentColumn::Floats(numbers)) => {
                    rows.for_each(|(row, weight)| other.add(aggregate, numbers[row].into(), weight));
                }
                (other, ArgumentColumn::Other(column)) => {
                    rows.for_each(|(row, weight)| other.add(aggregate, Value::at(*column, row), weight));
                }
                (_, ArgumentColumn::Unused | ArgumentColumn::Encoded(_)) => {
                    unreachable!("invariant: an aggregate has its argument")
                }
            }
        }
    }

    /// Adds the rows of a group that came after this one's.
    pub fn merge(&mut self, aggregation: &Aggregation, later: &Self) {
        for ((accumulator, more), aggregate) in self.0.iter_mut().zip(&later.0).zip(&aggregation.aggregates) {
            accumulator.merge(aggregate, more);
        }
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
