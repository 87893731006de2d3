//! `+ - * / %` on numbers, times and intervals, with Flink's result types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{binary, try_binary};
use arrow::datatypes::i256;
use arrow::error::ArrowError;
use isobar_dataflow::{Error, Result};
use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::time::DAY;
use isobar_types::{Layout, Type, column};
use serde::{Deserialize, Serialize};

use super::{Checked, Expr, NANOS_PER_MICRO, Node, common_type};
use crate::ExprError;

/// A result that outgrows 38 digits gives up fraction digits, but keeps this many.
const KEPT_SCALE: u8 = 6;

/// An operator on two numbers, or on a time and an interval. Whole numbers wrap, and a decimal that does not fit is NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which truncates whole numbers. Only a float may be divided by zero.
    Divide,
    /// `%`, with the sign of the dividend.
    Remainder,
}

use Arithmetic::*;

impl Arithmetic {
    pub(super) fn symbol(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            Remainder => "%",
        }
    }

    /// Applies it to the two, with the casts that Flink would add.
    pub fn of(self, left: Expr, right: Expr) -> Checked {
        let node = |kind, left, right| Ok(Expr::new(kind, Node::Arithmetic(self), vec![left, right]));
        let left_kind = left.kind.clone();
        let right_kind = right.kind.clone();
        match (self, &left_kind, &right_kind) {
            (Add, _, _) if left_kind.is_interval() && right_kind.is_temporal() => self.of(right, left),
            (Multiply, _, _) if left_kind.is_integer() && right_kind.is_interval() => self.of(right, left),
            (Multiply | Divide, _, _) if left_kind.is_interval() && right_kind.is_integer() => {
                node(left_kind, left, right)
            }
            (Add | Subtract, _, _) if left_kind.is_interval() && left_kind == right_kind => {
                node(left_kind, left, right)
            }
            (Add | Subtract, _, Type::DayInterval) if left_kind.is_temporal() => node(left_kind, left, right),
            (Add, Type::Date | Type::Timestamp(_) | Type::Zoned(..), Type::MonthInterval) => {
                Expr::call("$ADD_MONTHS", vec![left, right])
            }
            (Subtract, Type::Date | Type::Timestamp(_) | Type::Zoned(..), Type::MonthInterval) => {
                Add.of(left, right.minus()?)
            }
            _ if left_kind.is_temporal() && right_kind.is_temporal() => {
                Err(ExprError::ArithmeticOnTimes(left_kind, self.symbol(), right_kind))
            }
            _ => self.of_numbers(left, right),
        }
    }

    fn of_numbers(self, left: Expr, right: Expr) -> Checked {
        let node = |kind, left, right| Ok(Expr::new(kind, Node::Arithmetic(self), vec![left, right]));
        let as_decimal = |operand: Expr| {
            let exact = operand
                .kind
                .digits()
                .map_or(Type::Null, |(precision, scale)| Type::Decimal(precision, scale));
            operand.cast(&exact)
        };
        match common_type(&left.kind, &right.kind).filter(Type::is_numeric) {
            Some(Type::Decimal(..)) if left.kind != Type::Null && right.kind != Type::Null => {
                node(self.decimal_type(&left.kind, &right.kind), as_decimal(left)?, as_decimal(right)?)
            }
            // A remainder fits the type of its divisor.
            Some(kind) if self == Remainder && kind.is_integer() && right.kind.is_integer() => {
                node(right.kind.clone(), left.cast(&kind)?, right)
            }
            Some(kind) => node(kind.clone(), left.cast(&kind)?, right.cast(&kind)?),
            None => Err(ExprError::UndefinedArithmetic(left.kind, self.symbol(), right.kind)),
        }
    }

    /// Flink's rules for how many digits a result has before the point and after it.
    fn decimal_type(self, left: &Type, right: &Type) -> Type {
        let (left_precision, left_scale) = left.digits().unwrap_or_default();
        let (right_precision, right_scale) = right.digits().unwrap_or_default();
        let left_whole = left_precision - left_scale;
        let right_whole = right_precision - right_scale;
        let (whole, scale) = match self {
            Add | Subtract => (left_whole.max(right_whole) + 1, left_scale.max(right_scale)),
            Multiply => (left_whole + right_whole + 1, left_scale + right_scale),
            Divide => (left_whole + right_scale, KEPT_SCALE.max(left_scale + right_precision + 1)),
            Remainder => (left_whole.min(right_whole), left_scale.max(right_scale)),
        };
        let scale = scale.min(MAX_PRECISION.saturating_sub(whole).max(KEPT_SCALE));
        Type::Decimal((whole + scale).min(MAX_PRECISION), scale)
    }

    pub(super) fn evaluate(self, expr: &Expr, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        match expr.kind.layout() {
            Layout::Float => {
                Ok(Arc::new(self.on_floats(&expr.kind, column::floats(left), column::floats(right))?))
            }
            Layout::Decimal if expr.kind.has_nanos() => {
                let nanos_each = if self == Add { NANOS_PER_MICRO } else { -NANOS_PER_MICRO };
                let shifted = binary(column::decimals(left), column::integers(right), |time, micros| {
                    time.wrapping_add(i128::from(micros) * nanos_each)
                });
                Ok(column::from_decimals(shifted?))
            }
            Layout::Decimal => self.on_decimals(expr, left, right),
            _ => {
                Ok(Arc::new(self.on_integers(&expr.kind, column::integers(left), column::integers(right))?))
            }
        }
    }

    fn on_integers(self, kind: &Type, left: &Int64Array, right: &Int64Array) -> Result<Int64Array> {
        let dividing = |divide: fn(i64, i64) -> i64| {
            let checked = |a, b| if b == 0 { Err(ArrowError::DivideByZero) } else { Ok(divide(a, b)) };
            try_binary(left, right, checked).map_err(|_| division_by_zero())
        };
        // A date takes only the whole days of an interval.
        let right =
            &if *kind == Type::Date { right.unary(|micros| micros - micros % DAY) } else { right.clone() };
        let result: Int64Array = match self {
            Add => binary(left, right, i64::wrapping_add)?,
            Subtract => binary(left, right, i64::wrapping_sub)?,
            Multiply => binary(left, right, i64::wrapping_mul)?,
            Divide => dividing(i64::wrapping_div)?,
            Remainder => dividing(i64::wrapping_rem)?,
        };
        Ok(match kind {
            Type::Time(_) => result.unary(|micros| micros.rem_euclid(DAY)),
            _ => result.unary(|number| kind.wrap(number)),
        })
    }

    fn on_floats(self, kind: &Type, left: &Float64Array, right: &Float64Array) -> Result<Float64Array> {
        let result: Float64Array = match self {
            Add => binary(left, right, |a, b| a + b)?,
            Subtract => binary(left, right, |a, b| a - b)?,
            Multiply => binary(left, right, |a, b| a * b)?,
            Divide => binary(left, right, |a, b| a / b)?,
            Remainder => binary(left, right, |a, b| a % b)?,
        };
        Ok(if *kind == Type::Float { result.unary(|number| kind.narrow(number)) } else { result })
    }

    fn on_decimals(self, expr: &Expr, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        let (precision, scale) = expr.kind.digits().unwrap_or_default();
        let left_scale = expr.arguments[0].kind.scale();
        let right_scale = expr.arguments[1].kind.scale();
        let common_scale = left_scale.max(right_scale);
        let wide = i256::from_i128;
        let aligned =
            |digits, own_scale| wide(digits) * wide(decimal::power_of_ten(common_scale - own_scale));
        let exact = |a: i128, b: i128| {
            let (digits, exact_scale, divisor) = match self {
                Add => (aligned(a, left_scale) + aligned(b, right_scale), i32::from(common_scale), 1),
                Subtract => (aligned(a, left_scale) - aligned(b, right_scale), i32::from(common_scale), 1),
                Multiply => (wide(a) * wide(b), i32::from(left_scale + right_scale), 1),
                Divide => (wide(a), i32::from(left_scale) - i32::from(right_scale), b),
                Remainder => (aligned(a, left_scale) % aligned(b, right_scale), i32::from(common_scale), 1),
            };
            match (i32::from(scale) - exact_scale, divisor) {
                (0, 1) => digits.to_i128(),
                (shift, _) => decimal::scaled_quotient(digits, shift, divisor),
            }
        };
        let [left, right] = [left, right].map(|operand| column::decimals(operand));
        if let Some(results) =
            self.on_small_decimals(left, right, [left_scale, right_scale, scale], precision)
        {
            return Ok(column::from_decimals(results));
        }
        let compute = |(a, b): (Option<i128>, Option<i128>)| match a.zip(b) {
            Some((_, 0)) if matches!(self, Divide | Remainder) => Err(division_by_zero()),
            pair => Ok(pair.and_then(|(a, b)| decimal::fit(exact(a, b)?, precision))),
        };
        Ok(column::from_decimals(left.iter().zip(right).map(compute).collect::<Result<_>>()?))
    }

    /// Most operands fit 64 bits, and then 128 hold each step. `None` if any row needs more, or has no result. The
    /// scales are those of the operands and of the result.
    fn on_small_decimals(
        self,
        left: &Decimal128Array,
        right: &Decimal128Array,
        [left_scale, right_scale, scale]: [u8; 3],
        precision: u8,
    ) -> Option<Decimal128Array> {
        let factor = |exponent: u8| 10_i64.checked_pow(exponent.into()).map(i128::from);
        let common_scale = left_scale.max(right_scale);
        let [left_factor, right_factor] =
            [factor(common_scale - left_scale)?, factor(common_scale - right_scale)?];
        let limit = decimal::power_of_ten(precision).unsigned_abs();
        let rounded = |digits: i128, own_scale: u8| match own_scale == scale {
            true => Some(digits),
            false => decimal::rescale(digits, Some(own_scale).filter(|own| *own <= MAX_PRECISION)?, scale),
        };
        match self {
            Add => each_pair(left, right, limit, |a, b| {
                rounded(a * left_factor + b * right_factor, common_scale)
            }),
            Subtract => each_pair(left, right, limit, |a, b| {
                rounded(a * left_factor - b * right_factor, common_scale)
            }),
            Multiply => each_pair(left, right, limit, |a, b| rounded(a * b, left_scale + right_scale)),
            Divide => {
                let shift =
                    (scale + right_scale).checked_sub(left_scale).filter(|shift| *shift <= MAX_PRECISION)?;
                let unit = decimal::power_of_ten(shift);
                each_pair(left, right, limit, |a, b| decimal::quotient(a.checked_mul(unit)?, b))
            }
            Remainder => each_pair(left, right, limit, |a, b| {
                rounded((a * left_factor).checked_rem(b * right_factor)?, common_scale)
            }),
        }
    }
}

/// `None` unless each operand fits 64 bits, and each result is there and below the limit.
#[inline]
fn each_pair(
    left: &Decimal128Array,
    right: &Decimal128Array,
    limit: u128,
    compute: impl Fn(i128, i128) -> Option<i128>,
) -> Option<Decimal128Array> {
    let nulls = NullBuffer::union(left.nulls(), right.nulls());
    let mut are_all_there = true;
    let result = |(row, (a, b)): (usize, (&i128, &i128))| {
        let small = i64::try_from(*a).ok().zip(i64::try_from(*b).ok());
        let digits = small.and_then(|(a, b)| compute(a.into(), b.into()));
        digits.filter(|digits| digits.unsigned_abs() < limit).unwrap_or_else(|| {
            are_all_there &= nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            0
        })
    };
    let results = Vec::from_iter(left.values().iter().zip(right.values()).enumerate().map(result));
    are_all_there.then(|| Decimal128Array::new(results.into(), nulls))
}

fn division_by_zero() -> Error {
    Error::Failed("a query divided by zero; write NULLIF(divisor, 0) to get NULL instead".into())
}

impl Expr {
    /// `-self`, of a number or an interval.
    pub fn minus(self) -> Checked {
        let kind = self.kind.clone();
        let minus_one = match kind.layout() {
            _ if !kind.is_numeric() && !kind.is_interval() => {
                return Err(ExprError::NotNegatable(kind));
            }
            Layout::Float => Self::literal(-1.0, kind.clone()),
            Layout::Decimal => Self::literal(-1_i128, Type::Decimal(1, 0)),
            _ => Self::literal(-1_i64, Type::Int),
        };
        Ok(Self::new(kind, Node::Arithmetic(Multiply), vec![self, minus_one]))
    }
}
