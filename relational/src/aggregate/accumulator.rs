//! The running state of one aggregate for one group.

use std::collections::BTreeMap;

use isobar_operator_state::Runs;
use isobar_types::{Layout, Value};

use super::arrivals::{Arrivals, bytes_of};
use super::distinct::Distinct;
use super::moments::Moments;
use super::overflow::Overflow;
use super::percentile::Percentile;
use super::sums::{ExactSum, FloatSum, ReversibleSum};
use super::{Aggregate, AggregateFunction as Function};

/// Which case an aggregate gets depends on its argument's type, and on whether rows may be retracted.
#[derive(Clone, Debug)]
pub enum Accumulator {
    Count(i64),
    ExactSum(ExactSum),
    FloatSum(FloatSum),
    ReversibleSum(Box<ReversibleSum>),
    Moments(Box<Moments>),
    /// The least, greatest, first or last value so far, or the text joined so far.
    One(Value<'static>),
    /// Every value and how often it is there, for a multiset or an extreme that may be retracted. With its bytes.
    Sorted(BTreeMap<Value<'static>, i64>, usize),
    List(Box<Arrivals>),
    Distinct(Box<Distinct>),
    Percentile(Box<Percentile>),
    /// It shares its lists with a clone, so [`Accumulator::converted`] makes copies.
    Overflow(Box<Overflow>),
}

impl Accumulator {
    pub fn new(aggregate: &Aggregate, retracting: bool) -> Self {
        let is_float = aggregate.argument_type().layout() == Layout::Float;
        let plain = match aggregate.function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Average if is_float && retracting => {
                Self::ReversibleSum(Box::default())
            }
            Function::Sum | Function::Average if is_float => Self::FloatSum(FloatSum::default()),
            Function::Sum | Function::Average => Self::ExactSum(ExactSum::default()),
            Function::Spread { .. } => Self::Moments(Box::default()),
            Function::Min | Function::Max if retracting => Self::Sorted(BTreeMap::new(), 0),
            Function::Multiset => Self::Sorted(BTreeMap::new(), 0),
            Function::Percentile { .. } => Self::Percentile(Box::default()),
            Function::Collect => Self::List(Box::default()),
            _ if retracting => Self::List(Box::default()),
            _ => Self::One(Value::Null),
        };
        if aggregate.distinct { Self::Distinct(Box::new(Distinct::new(aggregate, plain))) } else { plain }
    }

    /// Like [`Accumulator::add`], for one that may have overflowed.
    #[inline]
    pub fn add_with_runs(&mut self, aggregate: &Aggregate, value: Value, weight: i64, runs: &mut Runs) {
        match self {
            Self::Overflow(overflow) => overflow.add(aggregate, value, weight, runs),
            _ => self.add(aggregate, value, weight),
        }
    }

    /// Adds a value that is not NULL, or takes it out again if `weight` is −1.
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, value: Value, weight: i64) {
        match self {
            Self::Count(count) => *count += weight,
            Self::ExactSum(sum) => sum.add(value.digits().unwrap_or(0), weight),
            Self::FloatSum(sum) => sum.add(aggregate, value.float().unwrap_or(0.0)),
            Self::ReversibleSum(sum) => sum.add(value.float().unwrap_or(0.0), weight),
            Self::Moments(moments) => moments.add(aggregate.argument_type(), &value, weight),
            Self::One(kept) => match (&aggregate.function, kept) {
                (_, kept @ Value::Null) | (Function::Last, kept) => *kept = value.into_owned(),
                (Function::Min, kept) if value < *kept => *kept = value.into_owned(),
                (Function::Max, kept) if value > *kept => *kept = value.into_owned(),
                (Function::Join { separator }, Value::Text(joined)) => {
                    joined.to_mut().extend([separator, value.text().unwrap_or_default()]);
                }
                _ => {}
            },
            Self::Sorted(counts, bytes) => {
                let value = value.into_owned();
                let before = counts.remove(&value).unwrap_or(0);
                *bytes -= if before != 0 { bytes_of(&value) } else { 0 };
                if before + weight > 0 {
                    *bytes += bytes_of(&value);
                    counts.insert(value, before + weight);
                }
            }
            Self::Percentile(percentile) => {
                percentile.add(aggregate.share(), value.float().unwrap_or(0.0), weight)
            }
            Self::List(values) if weight > 0 => values.push(value),
            Self::List(values) => values.remove(&value),
            Self::Distinct(distinct) => distinct.add(aggregate, &value, weight),
            Self::Overflow(_) => unreachable!("invariant: an overflow is given its runs"),
        }
    }

    /// Adds everything in `later`, which belongs to the same aggregate over rows that are only inserted.
    pub fn merge(&mut self, aggregate: &Aggregate, later: &Self, runs: &mut Runs) {
        match (self, later) {
            (this @ Self::Overflow(_), _) | (this, Self::Overflow(_)) => {
                this.overflow(aggregate, runs);
                later.for_each_value(aggregate.argument_type(), runs, |value, copies, runs| {
                    this.add_with_runs(aggregate, value, copies, runs);
                });
            }
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::ExactSum(sum), Self::ExactSum(more)) => sum.merge(more),
            (Self::FloatSum(sum), Self::FloatSum(more)) => sum.merge(more),
            (Self::Moments(moments), Self::Moments(more)) => moments.merge(more),
            (Self::Distinct(distinct), Self::Distinct(more)) => distinct.merge(aggregate, more),
            (Self::Percentile(percentile), Self::Percentile(more)) => {
                percentile.merge(aggregate.share(), more)
            }
            (this, Self::Sorted(counts, _)) => {
                for (value, count) in counts {
                    this.add(aggregate, value.borrowed(), *count);
                }
            }
            (_, Self::One(Value::Null)) => {}
            (this, Self::One(value)) => this.add(aggregate, value.borrowed(), 1),
            (this, Self::List(values)) => {
                for value in values.iter() {
                    this.add(aggregate, value.borrowed(), 1);
                }
            }
            _ => unreachable!("invariant: windows do not take retractions"),
        }
    }

    #[inline]
    pub fn result(&self, aggregate: &Aggregate) -> Value<'static> {
        match self {
            Self::Count(count) => (*count).into(),
            Self::ExactSum(sum) => sum.result(aggregate),
            Self::FloatSum(sum) => sum.result(aggregate),
            Self::ReversibleSum(sum) => sum.current().result(aggregate),
            Self::Moments(moments) => moments.result(aggregate),
            Self::One(value) => value.clone(),
            Self::Percentile(percentile) => percentile.result(aggregate.share()).into(),
            Self::Sorted(counts, _) if aggregate.function == Function::Multiset && !counts.is_empty() => {
                let entry = |(value, count): (&Value<'static>, &i64)| {
                    Value::List(vec![value.clone(), (*count).into()])
                };
                Value::List(counts.iter().map(entry).collect())
            }
            Self::Sorted(counts, _) if aggregate.function == Function::Min => {
                counts.keys().next().cloned().into()
            }
            Self::Sorted(counts, _) => counts.keys().next_back().cloned().into(),
            Self::List(values) => match &aggregate.function {
                _ if values.iter().next().is_none() => Value::Null,
                Function::First => values.iter().next().cloned().into(),
                Function::Last => values.iter().next_back().cloned().into(),
                Function::Join { separator } => {
                    Vec::from_iter(values.iter().filter_map(Value::text)).join(separator).into()
                }
                _ => Value::List(values.iter().cloned().collect()),
            },
            Self::Distinct(distinct) => distinct.inner.result(aggregate),
            Self::Overflow(overflow) => overflow.inner.result(aggregate),
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Count(_) | Self::ExactSum(_) | Self::FloatSum(_) | Self::One(Value::Integer(_)) => 0,
            Self::ReversibleSum(_) => size_of::<ReversibleSum>(),
            Self::Moments(_) => size_of::<Moments>(),
            Self::One(value) => value.heap_bytes(),
            Self::Sorted(_, bytes) => *bytes,
            Self::List(values) => values.bytes,
            Self::Distinct(distinct) => distinct.bytes(),
            Self::Percentile(percentile) => percentile.bytes(),
            Self::Overflow(overflow) => overflow.bytes(),
        }
    }
}
