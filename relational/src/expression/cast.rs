//! Flink's casts. Narrowing a whole number wraps, a decimal that does not fit is NULL, and text that
//! cannot be read fails.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Float64Type, Int64Type};
use isobar_dataflow::time::{self, DAY};
use isobar_dataflow::{Layout, Result, Type, Value, column, decimal, text};

use super::{Checked, Expr, Node};
use crate::Zone;

impl Expr {
    pub fn cast(self, to: &Type) -> Checked {
        self.cast_with(to, false)
    }

    pub fn try_cast(self, to: &Type) -> Checked {
        self.cast_with(to, true)
    }

    /// With each `TIMESTAMP_LTZ` in it as a `TIMESTAMP` in its zone.
    pub fn in_local_time(self) -> Checked {
        let local = self.kind.in_zone(None);
        self.cast(&local)
    }

    /// With each `TIMESTAMP_LTZ` in it as a `TIMESTAMP` in UTC.
    pub fn in_utc(self) -> Checked {
        let utc = self.kind.in_zone(Some("UTC"));
        self.cast(&utc)?.in_local_time()
    }

    /// The reverse of [`Expr::in_utc`].
    pub fn out_of_utc(self, to: &Type) -> Checked {
        self.cast(&to.in_zone(Some("UTC")))?.cast(to)
    }

    fn cast_with(self, to: &Type, lenient: bool) -> Checked {
        match &self.kind {
            from if from == to => Ok(self),
            from if *to == Type::String && *from != from.in_zone(None) => self.in_local_time()?.cast(to),
            from if can_cast(from, to) => Ok(Self::new(to.clone(), Node::Cast { lenient }, vec![self])),
            from if from.is_numeric() && to.is_temporal() => Err(format!(
                "{from} cannot be cast to {to}; read an epoch number with TO_TIMESTAMP_LTZ(number, 0 or 3)"
            )),
            from => Err(format!("{from} cannot be cast to {to}")),
        }
    }
}

fn can_cast(from: &Type, to: &Type) -> bool {
    use Type::*;
    let numeric = |kind: &Type| kind.is_numeric() || *kind == Boolean;
    match (from, to) {
        (Null, _) | (_, String) | (String, Bytes) => true,
        (String, _) => numeric(to) || to.is_temporal(),
        (Date, Time(_)) | (Time(_), Date) => false,
        (Array(from), Array(to)) => can_cast(from, to),
        (Map(k1, v1), Map(k2, v2)) => can_cast(k1, k2) && can_cast(v1, v2),
        (Row(from), Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(&a.kind, &b.kind))
        }
        _ => from == to || (numeric(from) && numeric(to)) || (from.is_temporal() && to.is_temporal()),
    }
}

pub fn evaluate(input: &ArrayRef, from: &Type, to: &Type, lenient: bool) -> Result<ArrayRef> {
    if from.is_integer() && to.is_integer() {
        return Ok(Arc::new(column::integers(input).unary::<_, Int64Type>(|number| to.wrap(number))));
    }
    if from.is_integer() && to.layout() == Layout::Float {
        return Ok(Arc::new(
            column::integers(input).unary::<_, Float64Type>(|number| to.narrow(number as f64)),
        ));
    }
    let one = |row| match convert(&Value::at(input, row), from, to) {
        Some(value) => Ok(value),
        None if lenient => Ok(Value::Null),
        None => {
            let shown = to_text(from, &Value::at(input, row));
            Err(format!("'{shown:.80}' cannot be read as {to}; use TRY_CAST to get NULL for such values")
                .into())
        }
    };
    Ok(column::build(to, (0..input.len()).map(one).collect::<Result<Vec<_>>>()?.into_iter()))
}

/// A value as a cast to `STRING` writes it.
pub fn to_text(kind: &Type, value: &Value) -> String {
    let mut out = String::new();
    text::write(kind, value, &mut out);
    out
}

/// `None` if the cast fails.
fn convert(value: &Value, from: &Type, to: &Type) -> Option<Value<'static>> {
    match (value.integer(), from, to) {
        (Some(instant), Type::Zoned(..), Type::Zoned(precision, _)) => {
            return Some(time::truncate(instant, *precision).into());
        }
        (Some(instant), Type::Zoned(_, zone), _) => {
            return convert(&Zone::named(zone).ok()?.to_local(instant).into(), &from.in_zone(None), to);
        }
        (_, _, Type::Zoned(_, zone)) => {
            let (zone, local) = (Zone::named(zone).ok()?, convert(value, from, &to.in_zone(None))?);
            return Some(local.integer().map(|local| zone.to_instant(local)).into());
        }
        _ => {}
    }
    Some(match (value, to) {
        (Value::Null, _) => Value::Null,
        (_, Type::String) => to_text(from, value).into(),
        (Value::Text(text), Type::Bytes) => Value::Bytes(text.as_bytes().to_vec().into()),
        (Value::Text(text), _) => read(text.trim(), to)?,
        (Value::List(items), _) => {
            let item = |(at, item)| match (from, to) {
                (Type::Row(from), Type::Row(to)) => convert(item, &from.get::<usize>(at)?.kind, &to[at].kind),
                _ => convert(item, &from.element()?, &to.element()?),
            };
            Value::List(items.iter().enumerate().map(item).collect::<Option<_>>()?)
        }
        (Value::Integer(micros), Type::Date) => (micros - micros.rem_euclid(DAY)).into(),
        (Value::Integer(micros), Type::Time(precision)) => {
            time::truncate(micros.rem_euclid(DAY), *precision).into()
        }
        (Value::Integer(micros), Type::Timestamp(precision)) => time::truncate(*micros, *precision).into(),
        _ if from == to => value.clone().into_owned(),
        (Value::Boolean(value), _) => from_digits(i128::from(*value), 0, to),
        (Value::Float(number), _) => from_float(*number, to),
        _ => from_digits(value.digits()?, from.scale(), to),
    })
}

fn from_digits(digits: i128, scale: u8, to: &Type) -> Value<'static> {
    match to {
        Type::Boolean => (digits != 0).into(),
        Type::Float | Type::Double => to.narrow(decimal::to_float(digits, scale)).into(),
        Type::Decimal(precision, wanted) => decimal::rescale(digits, scale, *wanted)
            .and_then(|digits| decimal::fit(digits, *precision))
            .into(),
        _ => to.wrap((digits / decimal::power_of_ten(scale)) as i64).into(),
    }
}

fn from_float(number: f64, to: &Type) -> Value<'static> {
    match to {
        Type::Boolean => (number != 0.0).into(),
        Type::Float | Type::Double => to.narrow(number).into(),
        Type::Decimal(precision, scale) => {
            decimal::from_float(number, *scale).and_then(|digits| decimal::fit(digits, *precision)).into()
        }
        Type::BigInt => (number as i64).into(),
        // Java saturates at INT, and only then narrows.
        _ => to.wrap(i64::from(number as i32)).into(),
    }
}

fn read(text: &str, to: &Type) -> Option<Value<'static>> {
    match to {
        Type::Boolean => match text.to_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "1" => Some(true.into()),
            "f" | "false" | "n" | "no" | "0" => Some(false.into()),
            _ => None,
        },
        Type::Decimal(precision, scale) => {
            Some(decimal::fit(decimal::parse(text, *scale)?, *precision).into())
        }
        // The month and the day may be left out, and a time may follow.
        Type::Date => {
            let date = text.split([' ', 'T']).next()?;
            text::parse_integer(to, &[date, ["-1-1", "-1", ""].get(date.matches('-').count())?].concat())
                .map(Value::from)
        }
        _ if to.is_integer() => {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            text::parse_integer(to, whole)
                .filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))
                .map(Value::from)
        }
        _ => text::parse(to, text).map(Value::into_owned),
    }
}
