//! `DISTINCT` inside an aggregate: passes each value on when it first comes and when it last goes.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;

use hashbrown::DefaultHashBuilder;
use isobar_dataflow::{decode_key, encode_key};
use isobar_types::{Layout, Type, Value};
use smallvec::SmallVec;

use super::Aggregate;
use super::accumulator::Accumulator;

pub(crate) type CountMap<K> = HashMap<K, i64, DefaultHashBuilder>;

/// A value in the encoding of keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct EncodedValue(pub(crate) SmallVec<[u8; 16]>);

impl Borrow<[u8]> for EncodedValue {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// An accumulator that sees each value once.
#[derive(Clone, Debug)]
pub struct Distinct {
    pub inner: Accumulator,
    pub(crate) counts: Counts,
}

/// How often each value is there.
#[derive(Clone, Debug)]
pub(crate) enum Counts {
    Integers(CountMap<i64>),
    /// In the encoding of keys, with the bytes of that.
    Others(CountMap<EncodedValue>, usize),
}

impl Distinct {
    pub fn new(aggregate: &Aggregate, inner: Accumulator) -> Self {
        let counts = match aggregate.argument_type().layout() {
            Layout::Integer => Counts::Integers(CountMap::default()),
            _ => Counts::Others(CountMap::default(), 0),
        };
        Self { inner, counts }
    }

    pub fn add(&mut self, aggregate: &Aggregate, value: &Value, weight: i64) {
        if let (Counts::Integers(_), Value::Integer(number)) = (&self.counts, value) {
            return self.add_integer(aggregate, *number, weight);
        }
        let mut encoded = Vec::new();
        encode_key(value, &mut encoded);
        self.add_encoded(aggregate, &encoded, weight);
    }

    #[inline]
    pub fn add_integer(&mut self, aggregate: &Aggregate, number: i64, weight: i64) {
        let Counts::Integers(counts) = &mut self.counts else { unreachable!("invariant: one layout") };
        if count_value(counts, &number, || number, weight) {
            self.inner.add(aggregate, number.into(), weight.signum());
        }
    }

    #[inline]
    pub fn add_encoded(&mut self, aggregate: &Aggregate, encoded: &[u8], weight: i64) {
        let Counts::Others(counts, bytes) = &mut self.counts else { unreachable!("invariant: one layout") };
        if !count_value(counts, encoded, || EncodedValue(SmallVec::from_slice(encoded)), weight) {
            return;
        }
        *bytes = if weight > 0 { *bytes + encoded.len() } else { *bytes - encoded.len() };
        match &mut self.inner {
            Accumulator::Count(count) => *count += weight.signum(),
            inner => {
                for value in decode_key(std::slice::from_ref(aggregate.argument_type()), encoded) {
                    inner.add(aggregate, value, weight.signum());
                }
            }
        }
    }

    pub fn merge(&mut self, aggregate: &Aggregate, more: &Self) {
        // A hash map's order changes from run to run, and only a count cannot show it.
        let sorted = !matches!(self.inner, Accumulator::Count(_));
        match &more.counts {
            Counts::Integers(counts) => {
                for (number, count) in entries(counts, sorted) {
                    self.add_integer(aggregate, *number, *count);
                }
            }
            Counts::Others(counts, _) => {
                for (encoded, count) in entries(counts, sorted) {
                    self.add_encoded(aggregate, &encoded.0, *count);
                }
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.counts.bytes() + self.inner.heap_bytes()
    }
}

impl Counts {
    /// Each value in order, with its count.
    pub fn sorted(&self, kind: &Type) -> Vec<(Value<'_>, i64)> {
        let decode = |encoded| decode_key(std::slice::from_ref(kind), encoded).next().into();
        let mut values: Vec<_> = match self {
            Self::Integers(counts) => {
                counts.iter().map(|(number, count)| ((*number).into(), *count)).collect()
            }
            Self::Others(counts, _) => {
                counts.iter().map(|(encoded, count)| (decode(&encoded.0), *count)).collect()
            }
        };
        values.sort_unstable();
        values
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Integers(counts) => counts.len() * size_of::<(i64, i64)>(),
            Self::Others(counts, bytes) => counts.len() * size_of::<(EncodedValue, i64)>() + bytes,
        }
    }
}

/// Counts the value. Returns whether it has come for the first time, or gone for the last.
#[inline]
fn count_value<K: Borrow<Q> + Hash + Eq, Q: Hash + Eq + ?Sized>(
    counts: &mut CountMap<K>,
    value: &Q,
    to_owned: impl FnOnce() -> K,
    weight: i64,
) -> bool {
    match counts.get_mut(value) {
        Some(count) if *count + weight != 0 => {
            *count += weight;
            false
        }
        Some(_) => counts.remove(value).is_some(),
        // A value that is taken back may have come before its group last outlived the time-to-live.
        None => weight > 0 && counts.insert(to_owned(), weight).is_none(),
    }
}

fn entries<K: Ord>(counts: &CountMap<K>, sorted: bool) -> impl Iterator<Item = (&K, &i64)> {
    let mut values = Vec::from_iter(counts);
    if sorted {
        values.sort_unstable();
    }
    values.into_iter()
}
