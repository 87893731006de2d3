//! Accumulators that an earlier plan stored, as those of the present aggregates.

use isobar_dataflow::{EarlierAccumulator, decode_key, encode_key};
use isobar_types::{Type, Value, decimal, widening};

use super::arrivals::Arrivals;
use super::distinct::Distinct;
use super::{Accumulator, Aggregate, Aggregation, Group};

impl Group {
    /// `sources` has an entry for each of the aggregates. One with none starts empty.
    pub fn convert(&mut self, aggregation: &Aggregation, sources: &[Option<EarlierAccumulator>]) {
        let convert = |(aggregate, source): (&Aggregate, &Option<EarlierAccumulator>)| match source {
            Some(source) => self.0[source.position].converted(aggregate, &source.argument),
            None => Accumulator::new(aggregate, aggregation.retracting),
        };
        self.0 = aggregation.aggregates.iter().zip(sources).map(convert).collect();
    }
}

impl Accumulator {
    /// As if it had been given the same values in the aggregate's type, and not in the type `old`.
    pub fn converted(&self, aggregate: &Aggregate, old: &Type) -> Self {
        let new = aggregate.argument_type();
        let convert = |value: &Value<'static>| widening::convert(value.clone(), old, new);
        match self {
            _ if widening::has_same_encoding(old, new) => self.clone(),
            Self::ExactSum(sum) => {
                let mut sum = sum.clone();
                match decimal::rescale(sum.digits, old.scale(), new.scale()) {
                    Some(digits) => sum.digits = digits,
                    None => sum.wraps += 1,
                }
                Self::ExactSum(sum)
            }
            Self::One(value) => Self::One(convert(value)),
            Self::Sorted(counts, _) => {
                let mut sorted = Self::Sorted(Default::default(), 0);
                for (value, count) in counts {
                    sorted.add(aggregate, convert(value), *count);
                }
                sorted
            }
            Self::List(values) => {
                let mut list = Box::<Arrivals>::default();
                for value in values.iter() {
                    list.push(convert(value));
                }
                Self::List(list)
            }
            Self::Distinct(distinct) => {
                let mut converted = Distinct::new(aggregate, distinct.inner.converted(aggregate, old));
                for (encoded, count) in distinct.counts.clone().drain_sorted() {
                    converted.counts.restore(&convert_encoded(&encoded.0, old, new), count);
                }
                Self::Distinct(converted.into())
            }
            // These hold no value in its type.
            Self::Count(_)
            | Self::FloatSum(_)
            | Self::ReversibleSum(_)
            | Self::Moments(_)
            | Self::Percentile(_) => self.clone(),
        }
    }
}

/// For one value in the encoding of keys.
pub fn convert_encoded(encoded: &[u8], old: &Type, new: &Type) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in decode_key(std::slice::from_ref(old), encoded) {
        encode_key(&widening::convert(value, old, new), &mut bytes);
    }
    bytes
}
