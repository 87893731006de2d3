//! The state of `SUM` and `AVG`.

use arrow::datatypes::i256;
use isobar_types::{Type, Value, decimal};

use super::{Aggregate, AggregateFunction};

/// For whole numbers and decimals.
#[derive(Clone, Debug, Default)]
pub struct ExactSum {
    pub(crate) digits: i128,
    pub(crate) count: i64,
    /// How often `digits` has wrapped round, upward less downward. The sum is known while this is zero.
    pub(crate) wraps: i32,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, digits: i128, weight: i64) {
        self.merge(&Self { digits: if weight < 0 { -digits } else { digits }, count: weight, wraps: 0 });
    }

    /// No batch has enough whole numbers for their sum to wrap round.
    #[inline]
    pub fn add_all(&mut self, numbers: impl Iterator<Item = i64>) {
        let mut more = Self::default();
        for number in numbers {
            more.digits += i128::from(number);
            more.count += 1;
        }
        self.merge(&more);
    }

    #[inline]
    pub fn merge(&mut self, more: &Self) {
        let (digits, wrapped) = self.digits.overflowing_add(more.digits);
        self.wraps += more.wraps + if wrapped { more.digits.signum() as i32 } else { 0 };
        self.digits = digits;
        self.count += more.count;
    }

    /// A whole-number sum wraps in its type and its average is truncated, as in Flink.
    pub fn result(&self, aggregate: &Aggregate) -> Value<'static> {
        let divisor = if aggregate.function == AggregateFunction::Average { self.count.into() } else { 1 };
        match aggregate.result {
            _ if self.count == 0 || self.wraps != 0 => Value::Null,
            Type::Decimal(precision, scale) => {
                let shift = i32::from(scale - aggregate.argument_type().scale());
                let digits = decimal::scaled_quotient(i256::from_i128(self.digits), shift, divisor);
                digits.and_then(|digits| decimal::fit(digits, precision)).into()
            }
            _ if divisor == 1 => aggregate.result.wrap(self.digits as i64).into(),
            _ => aggregate.result.wrap((self.digits / divisor) as i64).into(),
        }
    }
}

/// Adds in row order with no correction, which gives Flink's last digits.
#[derive(Clone, Debug, Default)]
pub struct FloatSum {
    pub(crate) sum: f64,
    pub(crate) count: i64,
}

impl FloatSum {
    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, number: f64) {
        self.merge(&Self { sum: number, count: 1 });
        if aggregate.function == AggregateFunction::Sum {
            self.sum = aggregate.result.narrow(self.sum);
        }
    }

    #[inline]
    pub fn add_all(&mut self, aggregate: &Aggregate, numbers: impl Iterator<Item = f64>) {
        // A copy stays in registers.
        let mut sum = self.clone();
        for number in numbers {
            sum.add(aggregate, number);
        }
        *self = sum;
    }

    #[inline]
    pub fn merge(&mut self, more: &Self) {
        self.sum += more.sum;
        self.count += more.count;
    }

    pub fn result(&self, aggregate: &Aggregate) -> Value<'static> {
        let divisor = if aggregate.function == AggregateFunction::Average { self.count as f64 } else { 1.0 };
        (self.count != 0).then(|| aggregate.result.narrow(self.sum / divisor)).into()
    }
}

/// A float sum that a retracted value leaves no trace in, however large it was. Which values pass
/// through a changelog depends on batch size, and the result must not.
#[derive(Clone, Debug, Default)]
pub struct ReversibleSum {
    /// Floats that do not overlap, smallest first, whose exact total is the sum (Shewchuk, 1997).
    pub(crate) parts: Vec<f64>,
    pub(crate) count: i64,
    /// How many NaNs, positive infinities and negative infinities are in the sum.
    pub(crate) special: [i64; 3],
}

impl ReversibleSum {
    pub fn add(&mut self, number: f64, weight: i64) {
        self.count += weight;
        if !number.is_finite() {
            self.special[if number.is_nan() { 0 } else { 1 + usize::from(number < 0.0) }] += weight;
            return;
        }
        let mut carried = number * weight as f64;
        self.parts.retain_mut(|part| {
            let (large, small) = if carried.abs() < part.abs() { (*part, carried) } else { (carried, *part) };
            carried = large + small;
            *part = small - (carried - large);
            *part != 0.0
        });
        self.parts.push(carried);
    }

    pub fn current(&self) -> FloatSum {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().zip(self.special);
        let present = special.filter(|(_, count)| *count > 0).map(|(number, _)| number);
        FloatSum {
            sum: self.parts.iter().copied().chain(present).fold(0.0, |sum, part| sum + part),
            count: self.count,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retracted_float_leaves_no_trace() {
        let mut sum = ReversibleSum::default();
        for (number, weight) in [(0.1, 1), (1e30, 1), (f64::INFINITY, 1), (1e30, -1), (f64::INFINITY, -1)] {
            sum.add(number, weight);
        }
        assert_eq!((sum.current().sum, sum.current().count), (0.1, 1));
    }
}
