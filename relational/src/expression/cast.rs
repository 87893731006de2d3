//! Flink's casts. Narrowing a whole number wraps, a decimal that does not fit is NULL, and text that
//! cannot be read fails.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder};
use arrow::datatypes::{Float64Type, Int64Type};
use isobar_dataflow::Result;
use isobar_types::column::{ColumnReader, ColumnValues};
use isobar_types::time::Written;
use isobar_types::{Layout, Type, Value, Zone, column, decimal, text};

use super::{Checked, Expr, NANOS_PER_MICRO, Node};
use crate::ExprError;

/// See [`Node::Cast`].
#[derive(Clone, Copy)]
pub struct Mode {
    pub lenient: bool,
    pub takes_earlier: bool,
}

impl Expr {
    /// A cast that the planner adds. It fails at run time on text that cannot be read.
    pub fn cast(self, to: &Type) -> Checked {
        self.cast_with(to, Mode { lenient: false, takes_earlier: false })
    }

    /// The same, but it gives NULL for such text.
    pub fn try_cast(self, to: &Type) -> Checked {
        self.cast_with(to, Mode { lenient: true, takes_earlier: false })
    }

    /// A script's own `CAST`, or its `TRY_CAST` if it is `lenient`.
    pub fn cast_as_written(self, to: &Type, lenient: bool) -> Checked {
        self.cast_with(to, Mode { lenient, takes_earlier: *to != to.in_zone(None) })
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

    fn cast_with(self, to: &Type, Mode { lenient, takes_earlier }: Mode) -> Checked {
        match &self.kind {
            from if from == to => Ok(self),
            from if *to == Type::String && *from != from.in_zone(None) => self.in_local_time()?.cast(to),
            from if can_cast(from, to) => {
                Ok(Self::new(to.clone(), Node::Cast { lenient, takes_earlier }, vec![self]))
            }
            from if from.is_numeric() && to.is_temporal() => {
                Err(ExprError::CastOfNumberToTime(from.clone(), to.clone()))
            }
            from => Err(ExprError::UndefinedCast(from.clone(), to.clone())),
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
        (Map(from_key, from_value), Map(to_key, to_value)) => {
            can_cast(from_key, to_key) && can_cast(from_value, to_value)
        }
        (Row(from), Row(to)) => {
            from.len() == to.len() && from.iter().zip(to).all(|(a, b)| can_cast(&a.kind, &b.kind))
        }
        _ => from == to || (numeric(from) && numeric(to)) || (from.is_temporal() && to.is_temporal()),
    }
}

pub fn evaluate(input: &ArrayRef, from: &Type, to: &Type, mode: Mode) -> Result<ArrayRef> {
    let reader = ColumnReader::new(input);
    let rows = 0..input.len();
    let scale = from.scale();
    match (reader.values, to.layout()) {
        (ColumnValues::Integers(_), _) if from.is_integer() && to.is_integer() => {
            return Ok(Arc::new(column::integers(input).unary::<_, Int64Type>(|number| to.wrap(number))));
        }
        (ColumnValues::Integers(_), Layout::Float) if from.is_integer() => {
            return Ok(Arc::new(
                column::integers(input).unary::<_, Float64Type>(|number| to.narrow(number as f64)),
            ));
        }
        (ColumnValues::Integers(numbers), Layout::Decimal) if from.is_integer() => {
            let digits =
                rows.map(|row| to_decimal(numbers[row].into(), 0, to).filter(|_| !reader.is_null(row)));
            return Ok(column::from_decimals(column::primitives(digits)));
        }
        (ColumnValues::Decimals(digits), Layout::Decimal) if from.is_numeric() => {
            let digits = rows.map(|row| to_decimal(digits[row], scale, to).filter(|_| !reader.is_null(row)));
            return Ok(column::from_decimals(column::primitives(digits)));
        }
        (ColumnValues::Decimals(_), Layout::Float) => {
            let to_float = |digits| to.narrow(decimal::to_float(digits, scale));
            return Ok(Arc::new(column::decimals(input).unary::<_, Float64Type>(to_float)));
        }
        _ if *to == Type::String => return Ok(write_all(from, &reader, input.len())),
        _ => {}
    }
    let mut unreadable = None;
    let convert_row = |row| {
        convert(&reader.get(row), from, to, mode).unwrap_or_else(|| {
            unreadable.get_or_insert(row);
            Value::Null
        })
    };
    let converted = column::build(to, rows.map(convert_row));
    let Some(row) = unreadable.filter(|_| !mode.lenient) else { return Ok(converted) };
    let shown = to_text(from, &reader.get(row));
    Err(format!("'{shown:.80}' cannot be read as {to}; use TRY_CAST to get NULL for such values").into())
}

fn write_all(kind: &Type, column: &ColumnReader, rows: usize) -> ArrayRef {
    let mut texts = StringBuilder::with_capacity(rows, 0);
    let mut written = String::new();
    for row in 0..rows {
        written.clear();
        let is_present = !column.is_null(row);
        if is_present {
            text::write(kind, &column.get(row), &mut written);
        }
        texts.append_option(is_present.then_some(&written));
    }
    Arc::new(texts.finish())
}

/// A value as a cast to `STRING` writes it.
pub fn to_text(kind: &Type, value: &Value) -> String {
    let mut out = String::new();
    text::write(kind, value, &mut out);
    out
}

/// `None` if the cast fails.
fn convert(value: &Value, from: &Type, to: &Type, mode: Mode) -> Option<Value<'static>> {
    if !value.is_null() && to.is_temporal() && (from.is_temporal() || matches!(to, Type::Zoned(..))) {
        return to.time_at(convert_time(value, from, to, mode)?);
    }
    Some(match (value, to) {
        (Value::Null, _) => Value::Null,
        (_, Type::String) => to_text(from, value).into(),
        (Value::Text(text), Type::Bytes) => Value::Bytes(text.as_bytes().to_vec().into()),
        (Value::Text(text), _) => read(text.trim(), to)?,
        (Value::List(items), _) => {
            let item = |(at, item)| match (from, to) {
                (Type::Row(from), Type::Row(to)) => {
                    convert(item, &from.get::<usize>(at)?.kind, &to[at].kind, mode)
                }
                _ => convert(item, &from.element()?, &to.element()?, mode),
            };
            Value::List(items.iter().enumerate().map(item).collect::<Option<_>>()?)
        }
        _ if from == to => value.clone().into_owned(),
        (Value::Boolean(value), _) => from_digits(i128::from(*value), 0, to),
        (Value::Float(number), _) => from_float(*number, to),
        _ => from_digits(value.digits()?, from.scale(), to),
    })
}

/// In nanoseconds. Text with an offset is an instant, and any other text a local time.
fn convert_time(value: &Value, from: &Type, to: &Type, mode: Mode) -> Option<i128> {
    let shift = |nanos: i128, zone: &str, change: fn(&Zone, i64) -> i64| {
        let micros = change(&Zone::named(zone).ok()?, nanos.div_euclid(NANOS_PER_MICRO).try_into().ok()?);
        Some(i128::from(micros) * NANOS_PER_MICRO + nanos.rem_euclid(NANOS_PER_MICRO))
    };
    let nanos = match value.text().map(|text| Written::parse(text.trim())) {
        Some(Some(written)) if written.offset.is_some() => return Some(written.in_utc()),
        Some(written) => written?.local,
        None => value.nanos()?,
    };
    match (from, to) {
        (Type::Zoned(..), Type::Zoned(..)) => Some(nanos),
        (Type::Zoned(_, zone), _) => shift(nanos, zone, Zone::to_local),
        (_, Type::Zoned(_, zone)) if mode.takes_earlier => shift(nanos, zone, Zone::to_first_instant),
        (_, Type::Zoned(_, zone)) => shift(nanos, zone, Zone::to_instant),
        _ => Some(nanos),
    }
}

/// From an exact number, which is `digits` with the last `scale` of them after the point.
fn from_digits(digits: i128, scale: u8, to: &Type) -> Value<'static> {
    match to {
        Type::Boolean => (digits != 0).into(),
        Type::Float | Type::Double => to.narrow(decimal::to_float(digits, scale)).into(),
        Type::Decimal(..) => to_decimal(digits, scale, to).into(),
        _ => to.wrap((digits / decimal::power_of_ten(scale)) as i64).into(),
    }
}

#[inline(always)]
fn to_decimal(digits: i128, scale: u8, to: &Type) -> Option<i128> {
    let Type::Decimal(precision, wanted) = *to else { return None };
    decimal::fit(decimal::rescale(digits, scale, wanted)?, precision)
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

/// From trimmed text, or `None` if it spells no value of the type.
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
            let missing_parts = ["-1-1", "-1", ""].get(date.matches('-').count())?;
            text::parse_integer(to, &[date, missing_parts].concat()).map(Value::from)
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
