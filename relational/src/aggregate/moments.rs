//! The state of variance and standard deviation.

use arrow::datatypes::i256;
use isobar_types::{Type, Value, decimal};

use super::{Aggregate, AggregateFunction};

/// A sum of squares wraps round at 2 to the power of this.
const SUM_BITS: i32 = 128;

/// A count, a mean and the deviations from it, in forms that can be merged and retracted.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    pub(crate) count: i64,
    /// For whole numbers, so that truncating the result does not depend on rounding.
    pub(crate) sum: i128,
    pub(crate) sum_of_squares: i128,
    /// For the rest, by Welford's method, which stays accurate when the mean is large.
    pub(crate) mean: f64,
    pub(crate) squared_deviations: f64,
}

impl Moments {
    pub fn add(&mut self, kind: &Type, value: &Value, weight: i64) {
        let whole = i128::from(value.integer().unwrap_or(0));
        self.merge(&Self {
            count: weight,
            sum: whole * i128::from(weight),
            sum_of_squares: whole * whole * i128::from(weight),
            mean: value
                .float()
                .unwrap_or_else(|| decimal::to_float(value.digits().unwrap_or(0), kind.scale())),
            squared_deviations: 0.0,
        });
    }

    pub fn merge(&mut self, more: &Self) {
        let count = self.count + more.count;
        if count == 0 {
            *self = Self::default();
            return;
        }
        let distance = more.mean - self.mean;
        let share = more.count as f64 / count as f64;
        self.squared_deviations += more.squared_deviations + distance * distance * self.count as f64 * share;
        self.mean += distance * share;
        self.count = count;
        self.sum = self.sum.wrapping_add(more.sum);
        self.sum_of_squares = self.sum_of_squares.wrapping_add(more.sum_of_squares);
    }

    /// The sum of the squared deviations of whole numbers, rounded down. It is the same in whatever order they came.
    fn exact_deviations(&self) -> i256 {
        let count = i256::from(self.count);
        let sum = i256::from_i128(self.sum);

        // Welford's figure is near enough to tell how often the sum of squares has wrapped round.
        let estimate = self.squared_deviations + self.mean * self.mean * self.count as f64;
        let wraps = ((estimate - self.sum_of_squares as f64) / 2_f64.powi(SUM_BITS)).round() as i128;
        let squares = i256::from_i128(self.sum_of_squares) + i256::from_parts(0, wraps);
        (squares * count - sum * sum) / count
    }

    pub fn result(&self, aggregate: &Aggregate) -> Value<'static> {
        let AggregateFunction::Spread { sample, root } = aggregate.function else { return Value::Null };
        let kind = &aggregate.result;
        let divisor = self.count - i64::from(sample);
        if divisor <= 0 {
            return Value::Null;
        }

        if kind.is_integer() {
            let variance =
                (self.exact_deviations() / i256::from(divisor)).to_i128().unwrap_or(i128::MAX).max(0);
            // Java saturates at INT or BIGINT, and only then narrows.
            let largest = if *kind == Type::BigInt { i64::MAX } else { i32::MAX.into() };
            let spread = if root { variance.isqrt() } else { variance };
            return kind.wrap(spread.min(largest.into()) as i64).into();
        }
        // Retractions can leave a rounding error just below zero.
        let variance =
            (if self.squared_deviations < 0.0 { 0.0 } else { self.squared_deviations }) / divisor as f64;
        let spread = if root { variance.sqrt() } else { variance };
        match kind {
            Type::Decimal(_, scale) => decimal::from_float(spread, *scale).into(),
            _ => kind.narrow(spread).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::aggregates::named;

    fn spread(name: &str, numbers: impl Iterator<Item = i64>) -> Value<'static> {
        let mut moments = Moments::default();
        for number in numbers {
            moments.add(&Type::BigInt, &number.into(), 1);
        }
        moments.result(&named(name))
    }

    #[test]
    fn the_spread_of_large_whole_numbers_is_exact() {
        // That of n numbers at equal distances d is d² (n² − 1) / 12.
        let near = (0..80_001).map(|nth| 1_700_000_000_000_000_000 + nth * 12_347);
        assert_eq!(
            spread("VAR_POP", near),
            Value::from((12_347_i128.pow(2) * (80_001_i128.pow(2) - 1) / 12) as i64)
        );
        let far = (0..1000).map(|nth| if nth % 2 == 0 { i64::MAX - 6 } else { 6 - i64::MAX });
        assert_eq!(spread("STDDEV_POP", far), Value::from(i64::MAX - 6));
    }
}
