//! `+ - * / %` on numbers, times and intervals, with Flink's result types.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array};
use arrow::compute::{binary, try_binary};
use arrow::datatypes::i256;
use arrow::error::ArrowError;
use isobar_dataflow::Result;
use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::time::DAY;
use isobar_types::{Layout, Type, column};
use serde::{Deserialize, Serialize};

use super::{Checked, Expr, Node, common_type};

/// A result that outgrows 38 digits gives up fraction digits, but keeps this many.
const KEPT_SCALE: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

use Arithmetic::*;

impl Arithmetic {
    pub(crate) fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }

    pub fn of(self, left: Expr, right: Expr) -> Checked {
        let node = |kind, left, right| Ok(Expr::new(kind, Node::Arithmetic(self), vec![left, right]));
        let (a, b) = (left.kind.clone(), right.kind.clone());
        match (self, &a, &b) {
            (Add, _, _) if a.is_interval() && b.is_temporal() => self.of(right, left),
            (Multiply, _, _) if a.is_integer() && b.is_interval() => self.of(right, left),
            (Multiply | Divide, _, _) if a.is_interval() && b.is_integer() => node(a, left, right),
            (Add | Subtract, _, _) if a.is_interval() && a == b => node(a, left, right),
            (Add | Subtract, _, Type::DayInterval) if a.is_temporal() => node(a, left, right),
            (Add, Type::Date | Type::Timestamp(_) | Type::Zoned(..), Type::MonthInterval) => {
                Expr::call("$ADD_MONTHS", vec![left, right])
            }
            (Subtract, Type::Date | Type::Timestamp(_) | Type::Zoned(..), Type::MonthInterval) => {
                Add.of(left, right.minus()?)
            }
            _ => match common_type(&a, &b).filter(Type::is_numeric) {
                Some(Type::Decimal(..)) if a != Type::Null && b != Type::Null => {
                    let exact = |kind: &Type| kind.digits().map_or(Type::Null, |(p, s)| Type::Decimal(p, s));
                    node(self.decimal_type(&a, &b), left.cast(&exact(&a))?, right.cast(&exact(&b))?)
                }
                Some(kind) if self == Remainder && kind.is_integer() && b.is_integer() => {
                    node(b, left.cast(&kind)?, right)
                }
                Some(kind) => node(kind.clone(), left.cast(&kind)?, right.cast(&kind)?),
                None if a.is_temporal() && b.is_temporal() => Err(format!(
                    "{a} {} {b} is not defined; use TIMESTAMPDIFF(unit, from, to)",
                    self.symbol()
                )),
                None => {
                    Err(format!("{a} {} {b} is not defined; CAST the operands to numbers", self.symbol()))
                }
            },
        }
    }

    fn decimal_type(self, left: &Type, right: &Type) -> Type {
        let ((p1, s1), (p2, s2)) = (left.digits().unwrap_or_default(), right.digits().unwrap_or_default());
        let (whole, scale) = match self {
            Add | Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Divide => (p1 - s1 + s2, KEPT_SCALE.max(s1 + p2 + 1)),
            Remainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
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
                let nanos_each = if self == Add { 1000 } else { -1000 };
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
            let one = |a, b| if b == 0 { Err(ArrowError::DivideByZero) } else { Ok(divide(a, b)) };
            try_binary(left, right, one).map_err(|_| division_by_zero())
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
        let (s1, s2) = (expr.arguments[0].kind.scale(), expr.arguments[1].kind.scale());
        let wide = i256::from_i128;
        let aligned = |digits, own| wide(digits) * wide(decimal::power_of_ten(s1.max(s2) - own));
        let exact = |a: i128, b: i128| {
            let (digits, has_scale, divisor) = match self {
                Add => (aligned(a, s1) + aligned(b, s2), i32::from(s1.max(s2)), 1),
                Subtract => (aligned(a, s1) - aligned(b, s2), i32::from(s1.max(s2)), 1),
                Multiply => (wide(a) * wide(b), i32::from(s1 + s2), 1),
                Divide => (wide(a), i32::from(s1) - i32::from(s2), b),
                Remainder => (aligned(a, s1) % aligned(b, s2), i32::from(s1.max(s2)), 1),
            };
            match (i32::from(scale) - has_scale, divisor) {
                (0, 1) => digits.to_i128(),
                (shift, _) => decimal::scaled_quotient(digits, shift, divisor),
            }
        };
        // Most numbers are small enough for 128 bits to hold the exact result.
        let quick = |a: i128, b: i128| match self {
            Multiply if scale == s1 + s2 => {
                Some(i128::from(i64::try_from(a).ok()?) * i128::from(i64::try_from(b).ok()?))
            }
            Add if [s1, s2] == [scale; 2] => a.checked_add(b),
            Subtract if [s1, s2] == [scale; 2] => a.checked_sub(b),
            _ => None,
        };
        let one = |(a, b): (Option<i128>, Option<i128>)| match a.zip(b) {
            Some((_, 0)) if matches!(self, Divide | Remainder) => Err(division_by_zero().into()),
            pair => Ok(pair.and_then(|(a, b)| decimal::fit(quick(a, b).or_else(|| exact(a, b))?, precision))),
        };
        let pairs = column::decimals(left).iter().zip(column::decimals(right));
        Ok(column::from_decimals(pairs.map(one).collect::<Result<_>>()?))
    }
}

fn division_by_zero() -> String {
    "a query divided by zero; write NULLIF(divisor, 0) to get NULL instead".into()
}

impl Expr {
    pub fn minus(self) -> Checked {
        let kind = self.kind.clone();
        let minus_one = match kind.layout() {
            _ if !kind.is_numeric() && !kind.is_interval() => {
                return Err(format!("{kind} cannot be negated"));
            }
            Layout::Float => Self::literal(-1.0, kind.clone()),
            Layout::Decimal => Self::literal(-1_i128, Type::Decimal(1, 0)),
            _ => Self::literal(-1_i64, Type::Int),
        };
        Ok(Self::new(kind, Node::Arithmetic(Multiply), vec![self, minus_one]))
    }
}
