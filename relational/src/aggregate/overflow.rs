//! The values of a `DISTINCT` that are too many for memory.
//!
//! They move from the accumulator's hash map to a sorted list, whose parts can go to disk. One comes back just before a
//! row that has it is applied, so the accumulator never misses it.

use std::collections::BTreeSet;

use isobar_dataflow::{EarlierAccumulator, decode_key, encode_key};
use isobar_operator_state::{List, Runs, spill};
use isobar_types::Type;
use smallvec::SmallVec;

use super::conversion::convert_encoded;
use super::distinct::{Counts, EncodedValue};
use super::{Accumulator, Aggregate, Aggregation, Arguments, Group};

/// A list for each aggregate, once any has overflowed. Each record is a count and then a value, in the
/// encoding of keys.
#[derive(Clone, Default)]
pub struct Overflow(pub(crate) Option<Box<[List]>>);

const COUNT_BYTES: usize = size_of::<i64>();

impl Overflow {
    pub fn heap_bytes(&self) -> usize {
        self.0.iter().flatten().map(List::heap_bytes).sum()
    }

    pub fn clear(&mut self, runs: &mut Runs) {
        for mut list in self.0.take().into_iter().flatten() {
            list.clear(runs);
        }
    }

    /// Gives the group back the values that these rows have.
    #[inline]
    pub fn bring_back(&mut self, group: &mut Group, arguments: &Arguments, rows: &[u32], runs: &mut Runs) {
        for (at, list) in self.0.iter_mut().flatten().enumerate() {
            let (Accumulator::Distinct(distinct), Some(column)) = (&mut group.0[at], arguments.column(at))
            else {
                continue;
            };
            let encode = |row: &u32| {
                let mut value = Vec::new();
                encode_key(&column.get(*row as usize), &mut value);
                value
            };
            // In order, so that each part of the list is read from disk only once.
            for value in BTreeSet::from_iter(rows.iter().map(encode)) {
                let place = list.partition_point(runs, |record| record[COUNT_BYTES..] < value[..]);
                let found = list.get(runs, place).and_then(|record| record.split_first_chunk());
                if let Some((count, _)) = found.filter(|(_, found)| **found == value[..]) {
                    distinct.counts.restore(&value, i64::from_le_bytes(*count));
                    list.remove(runs, place..place + 1);
                }
            }
        }
    }

    /// Follows [`Group::convert`].
    pub fn convert(
        &mut self,
        aggregation: &Aggregation,
        sources: &[Option<EarlierAccumulator>],
        runs: &mut Runs,
    ) {
        let mut old = std::mem::take(self);
        let Some(old_lists) = &old.0 else { return };
        let mut convert = |aggregate: &Aggregate, source: &EarlierAccumulator| {
            let mut list = List::default();
            let old_list = &old_lists[source.position];
            for at in 0..old_list.len() {
                let (count, value) = old_list.get(runs, at).unwrap_or_default().split_at(COUNT_BYTES);
                let count = count.to_vec();
                let value = convert_encoded(value, &source.argument, aggregate.argument_type());
                list.insert_sorted(runs, &[&count, &value], |record| record[COUNT_BYTES..] < value[..]);
            }
            list
        };
        let sources = aggregation.aggregates.iter().zip(sources);
        let lists =
            sources.map(|(aggregate, source)| source.as_ref().map(|source| convert(aggregate, source)));
        self.0 = Some(lists.map(Option::unwrap_or_default).collect());
        old.clear(runs);
    }

    /// Takes over the values of each `DISTINCT` that has too many.
    #[inline]
    pub fn take_over(&mut self, group: &mut Group, runs: &mut Runs) {
        let count = group.0.len();
        for (at, accumulator) in group.0.iter_mut().enumerate() {
            if let Accumulator::Distinct(distinct) = accumulator
                && spill::is_too_large(distinct.counts.bytes())
            {
                let list = &mut self.0.get_or_insert_with(|| vec![List::default(); count].into())[at];
                for (value, count) in distinct.counts.drain_sorted() {
                    let precedes = |record: &[u8]| record[COUNT_BYTES..] < value.0[..];
                    list.insert_sorted(runs, &[&count.to_le_bytes(), &value.0], precedes);
                }
            }
        }
    }
}

impl Counts {
    /// Puts back a value that is not there, and tells the inner accumulator nothing.
    pub(super) fn restore(&mut self, encoded: &[u8], count: i64) {
        match self {
            Self::Integers(counts) => {
                counts.extend(
                    decode_key(&[Type::BigInt], encoded).filter_map(|value| Some((value.integer()?, count))),
                );
            }
            Self::Others(counts, bytes) => {
                *bytes += encoded.len();
                counts.insert(EncodedValue(SmallVec::from_slice(encoded)), count);
            }
        }
    }

    /// Takes out all values.
    pub(super) fn drain_sorted(&mut self) -> Vec<(EncodedValue, i64)> {
        let encode = |(number, count): (i64, i64)| {
            let mut bytes = Vec::new();
            encode_key(&number.into(), &mut bytes);
            (EncodedValue(SmallVec::from_slice(&bytes)), count)
        };
        let mut values: Vec<_> = match self {
            Self::Integers(counts) => std::mem::take(counts).into_iter().map(encode).collect(),
            Self::Others(counts, bytes) => {
                *bytes = 0;
                std::mem::take(counts).into_iter().collect()
            }
        };
        values.sort_unstable();
        values
    }
}
