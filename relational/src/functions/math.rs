//! Functions of numbers.

use std::convert::identity;
use std::f64::consts;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use isobar_types::decimal::{self, MAX_PRECISION};
use isobar_types::{Type, Value, column};

use super::signature::Takes::{Double, Integer, Number};
use super::signature::{Function, Returns, SAME, columnar, function};
use super::{ArgumentRow, Outcome};
use crate::{CallError, Expr};

/// No float has a digit further than this from the point, so rounding to more places is the same.
const MAX_PLACES: i64 = 400;
/// The shortest form of a float has at most this many digits after its first.
const MANTISSA_SCALE: u8 = 17;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rounding {
    HalfAwayFromZero,
    TowardZero,
}

macro_rules! of_one_double {
    ($($names:literal => $body:expr),* $(,)?) => {
        [$(columnar($names, &[Double], Type::Double, |_, columns| Ok(map_floats(&columns[0], $body)))),*]
    };
}

pub fn all() -> Vec<Function> {
    let mut all = vec![
        columnar("ABS", &[Number], SAME, |call, columns| {
            Ok(map_numbers(&columns[0], |number| call.kind.wrap(number.wrapping_abs()), i128::abs, f64::abs))
        }),
        columnar("SIGN", &[Number], SAME, |call, columns| {
            let one = decimal::power_of_ten(call.kind.scale());
            let of_float = |number: f64| if number == 0.0 { number } else { number.signum() };
            Ok(map_numbers(&columns[0], i64::signum, |digits| digits.signum() * one, of_float))
        }),
        columnar("FLOOR", &[Number], Returns::Computed(whole_type), |call, columns| {
            let one = decimal::power_of_ten(call.arguments[0].kind.scale());
            Ok(map_numbers(&columns[0], identity, |digits| digits.div_euclid(one), f64::floor))
        }),
        columnar("CEIL CEILING", &[Number], Returns::Computed(whole_type), |call, columns| {
            let one = decimal::power_of_ten(call.arguments[0].kind.scale());
            Ok(map_numbers(&columns[0], identity, |digits| -(-digits).div_euclid(one), f64::ceil))
        }),
        function("ROUND", &[Number, Integer], Returns::Computed(rounded_type), |row| {
            round(row, Rounding::HalfAwayFromZero)
        })
        .optional(1),
        function("TRUNCATE", &[Number, Integer], Returns::Computed(rounded_type), |row| {
            round(row, Rounding::TowardZero)
        })
        .optional(1),
        function("POWER POW", &[Double, Double], Type::Double, |row| {
            Ok(row.float(0).powf(row.float(1)).into())
        }),
        function("ATAN2", &[Double, Double], Type::Double, |row| Ok(row.float(0).atan2(row.float(1)).into())),
        function("LOG", &[Double, Double], Type::Double, |row| {
            // With two arguments, the first is the base.
            let first = row.float(0).ln();
            Ok(if row.values.len() == 1 { first } else { row.float(1).ln() / first }.into())
        })
        .optional(1),
        function("PI", &[], Type::Double, |_| Ok(consts::PI.into())),
        function("E", &[], Type::Double, |_| Ok(consts::E.into())),
        function("RAND", &[], Type::Double, |_| Ok(rand::random::<f64>().into())).volatile(),
        function("RAND_INTEGER", &[Integer], Type::Int, |row| match row.integer(0) {
            bound @ 1.. => Ok(rand::random_range(0..bound).into()),
            bound => Err(CallError::new(format!("the bound must be positive, and is {bound}"))),
        })
        .volatile(),
        function("BIN", &[Integer], Type::String, |row| Ok(format!("{:b}", row.integer(0)).into())),
    ];
    all.extend(of_one_double! {
        "SQRT" => f64::sqrt, "EXP" => f64::exp, "LN" => f64::ln, "LOG10" => f64::log10, "LOG2" => f64::log2,
        "SIN" => f64::sin, "COS" => f64::cos, "TAN" => f64::tan, "COT" => cotangent,
        "ASIN" => f64::asin, "ACOS" => f64::acos, "ATAN" => f64::atan,
        "SINH" => f64::sinh, "COSH" => f64::cosh, "TANH" => f64::tanh,
        "DEGREES" => f64::to_degrees, "RADIANS" => f64::to_radians,
    });
    all
}

fn map_floats(numbers: &ArrayRef, of_float: impl Fn(f64) -> f64) -> ArrayRef {
    Arc::new(column::floats(numbers).unary::<_, Float64Type>(of_float))
}

/// Applies whichever function fits the column.
fn map_numbers(
    numbers: &ArrayRef,
    of_integer: impl Fn(i64) -> i64,
    of_digits: impl Fn(i128) -> i128,
    of_float: impl Fn(f64) -> f64,
) -> ArrayRef {
    match numbers.data_type() {
        DataType::Int64 => Arc::new(column::integers(numbers).unary::<_, Int64Type>(of_integer)),
        DataType::Float64 => map_floats(numbers, of_float),
        _ => column::from_decimals(column::decimals(numbers).unary_opt(|digits| Some(of_digits(digits)))),
    }
}

fn cotangent(angle: f64) -> f64 {
    angle.tan().recip()
}

fn whole_type(arguments: &[Expr]) -> Result<Type, CallError> {
    Ok(match &arguments[0].kind {
        Type::Decimal(precision, _) => Type::Decimal(*precision, 0),
        other => other.clone(),
    })
}

/// A decimal keeps only the fraction digits that a literal asks for, and gains a digit for a carry.
fn rounded_type(arguments: &[Expr]) -> Result<Type, CallError> {
    let places = arguments.get(1).map_or(Some(0), |places| places.as_literal()?.integer());
    Ok(match (&arguments[0].kind, places) {
        (&Type::Decimal(precision, scale), Some(places)) if places < scale.into() => {
            let kept = places.max(0) as u8;
            Type::Decimal((precision - scale + kept + 1).min(MAX_PRECISION), kept)
        }
        (other, _) => other.clone(),
    })
}

/// `ROUND` and `TRUNCATE`. A negative number of places is before the point.
fn round<'a>(row: &ArgumentRow<'a>, rounding: Rounding) -> Outcome<'a> {
    let kind = &row.call.kind;
    let places = row.integer(1).clamp(-MAX_PLACES, MAX_PLACES);
    if let Value::Float(number) = row.values[0] {
        return Ok(kind.narrow(round_float(number, kind, places, rounding).unwrap_or(number)).into());
    }
    let digits = row.values[0].digits().unwrap_or(0);
    let scale = i64::from(row.kind(0).scale());
    let places = places.min(scale);
    let zeros = (i64::from(kind.scale()) - places).min(MAX_PRECISION.into()) as u8;
    let digits = decimal::rescale(drop_digits(digits, scale - places, rounding), 0, zeros);
    Ok(match kind {
        Type::Decimal(precision, _) => digits.and_then(|digits| decimal::fit(digits, *precision)).into(),
        _ => digits.map(|digits| kind.wrap(digits as i64)).into(),
    })
}

/// Works on the float's decimal digits, so that `ROUND(2.675e0, 2)` is 2.68 as in Flink. `None` if it has none to drop.
fn round_float(number: f64, kind: &Type, places: i64, rounding: Rounding) -> Option<f64> {
    let shortest = if *kind == Type::Float { format!("{:e}", number as f32) } else { format!("{number:e}") };
    let (mantissa, exponent) = shortest.split_once('e')?;
    let excess = i64::from(MANTISSA_SCALE) - exponent.parse::<i64>().ok()? - places;
    let digits = decimal::parse(mantissa, MANTISSA_SCALE).filter(|_| excess > 0)?;
    format!("{}e{}", drop_digits(digits, excess, rounding), -places).parse().ok()
}

/// The digits that are left without the last `count`.
fn drop_digits(digits: i128, count: i64, rounding: Rounding) -> i128 {
    match (u8::try_from(count), rounding) {
        (Ok(count @ ..=MAX_PRECISION), Rounding::HalfAwayFromZero) => {
            decimal::rescale(digits, count, 0).unwrap_or(0)
        }
        (Ok(count @ ..=MAX_PRECISION), Rounding::TowardZero) => digits / decimal::power_of_ten(count),
        _ => 0,
    }
}
