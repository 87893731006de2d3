//! The state of variance and standard deviation.

use isobar_types::{Type, Value, decimal};

use super::{Aggregate, AggregateFunction};

/// Above this variance, a sum of squares may have wrapped round in its 128 bits.
const MAX_EXACT_VARIANCE: f64 = 1e30;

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

    pub fn result(&self, aggregate: &Aggregate) -> Value<'static> {
        let AggregateFunction::Spread { sample, root } = aggregate.function else { return Value::Null };
        let kind = &aggregate.result;
        let divisor = self.count - i64::from(sample);
        if divisor <= 0 {
            return Value::Null;
        }
        // Retractions can leave a rounding error just below zero.
        let variance =
            (if self.squared_deviations < 0.0 { 0.0 } else { self.squared_deviations }) / divisor as f64;
        let exact = || {
            let count = i128::from(self.count);
            let deviations =
                self.sum_of_squares.checked_mul(count)?.checked_sub(self.sum.checked_mul(self.sum)?)?;
            Some(deviations / (count * i128::from(divisor)))
                .filter(|exact| *exact >= 0 && variance < MAX_EXACT_VARIANCE)
        };
        if kind.is_integer() {
            let variance = exact().unwrap_or(variance as i128);
            // Java saturates at INT or BIGINT, and only then narrows.
            let largest = if *kind == Type::BigInt { i64::MAX } else { i32::MAX.into() };
            let spread = if root { variance.isqrt() } else { variance };
            return kind.wrap(spread.min(largest.into()) as i64).into();
        }
        let spread = if root { variance.sqrt() } else { variance };
        match kind {
            Type::Decimal(_, scale) => decimal::from_float(spread, *scale).into(),
            _ => kind.narrow(spread).into(),
        }
    }
}
