//! `DISTINCT` inside an aggregate: passes each value on when it first comes and when it last goes.

use std::collections::HashMap;

use hashbrown::DefaultHashBuilder;
use isobar_dataflow::decode_key;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Aggregate;
use super::accumulator::Accumulator;

type Encoded = SmallVec<[u8; 16]>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Distinct {
    pub inner: Accumulator,
    counts: HashMap<Encoded, i64, DefaultHashBuilder>,
    value_bytes: usize,
}

impl Distinct {
    pub fn new(inner: Accumulator) -> Self {
        Self { inner, counts: HashMap::default(), value_bytes: 0 }
    }

    /// `encoded` is the value in the encoding of keys.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, encoded: &[u8], weight: i64) {
        match self.counts.get_mut(encoded) {
            Some(count) if *count + weight != 0 => return *count += weight,
            Some(_) => {
                self.counts.remove(encoded);
                self.value_bytes -= encoded.len();
            }
            // The value came before its group last outlived the time-to-live.
            None if weight < 0 => return,
            None => {
                self.counts.insert(Encoded::from_slice(encoded), weight);
                self.value_bytes += encoded.len();
            }
        }
        match &mut self.inner {
            Accumulator::Count(count) => *count += weight.signum(),
            inner => decode_key(std::slice::from_ref(aggregate.argument_type()), encoded)
                .for_each(|value| inner.add(aggregate, value, weight.signum())),
        }
    }

    pub fn merge(&mut self, aggregate: &Aggregate, more: &Self) {
        let mut values: Vec<_> = more.counts.iter().collect();
        // A hash map's order changes from run to run, and only a count cannot show it.
        if !matches!(self.inner, Accumulator::Count(_)) {
            values.sort_unstable();
        }
        values.into_iter().for_each(|(encoded, count)| self.add(aggregate, encoded, *count));
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.counts.len() * size_of::<(Encoded, i64)>()
            + self.value_bytes
            + self.inner.heap_bytes()
    }
}
