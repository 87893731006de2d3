//! Accumulators that an earlier plan stored, as those of the present aggregates.

use isobar_dataflow::EarlierAccumulator;
use isobar_operator_state::Runs;
use isobar_types::{Type, Value, decimal, widening};

use super::arrivals::Arrivals;
use super::distinct::Distinct;
use super::{Accumulator, Aggregate, Aggregation, Group};

impl Group {
    /// `sources` has an entry for each of the aggregates. One with none starts empty.
    pub fn convert(
        &mut self,
        aggregation: &Aggregation,
        sources: &[Option<EarlierAccumulator>],
        runs: &mut Runs,
    ) {
        let convert = |(aggregate, source): (&Aggregate, &Option<EarlierAccumulator>)| match source {
            Some(source) => self.0[source.position].converted(aggregate, &source.argument, runs),
            None => Accumulator::new(aggregate, aggregation.retracting),
        };
        let converted = Self(aggregation.aggregates.iter().zip(sources).map(convert).collect());
        std::mem::replace(self, converted).release(runs);
    }
}

impl Accumulator {
    /// A copy, as if it had been given the same values in the aggregate's type, and not in the type `old`.
    pub fn converted(&self, aggregate: &Aggregate, old: &Type, runs: &mut Runs) -> Self {
        let new = aggregate.argument_type();
        let convert = |value: &Value<'static>| widening::convert(value.clone(), old, new);
        match self {
            Self::Overflow(overflow) => {
                Self::Overflow(self.copy_overflow(overflow, aggregate, old, runs).into())
            }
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
                // Counting the values again must not reach the inner accumulator, which has them already.
                let mut converted = Distinct::new(aggregate, Self::Count(0));
                for (value, count) in distinct.counts.sorted(old) {
                    converted.add(aggregate, &convert(&value.into_owned()), count);
                }
                converted.inner = distinct.inner.converted(aggregate, old, runs);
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
