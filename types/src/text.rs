//! Values as text: how files spell them, and how `CAST(… AS STRING)` does.

use std::fmt::Write;

use base64::prelude::*;
use chrono::Datelike;

use crate::time::{self, DAY, NANOS_PER_MICRO};
use crate::{Type, Value, decimal, json_string};

/// Reads a field of a file. Returns `None` if it is not a value of `kind`.
#[inline]
pub fn parse<'a>(kind: &Type, text: &'a str) -> Option<Value<'a>> {
    let trimmed = text.trim_ascii();
    Some(match kind {
        Type::String => text.into(),
        Type::Bytes => Value::Bytes(BASE64_STANDARD.decode(trimmed).ok()?.into()),
        Type::Boolean if trimmed.eq_ignore_ascii_case("true") => true.into(),
        Type::Boolean if trimmed.eq_ignore_ascii_case("false") => false.into(),
        Type::Float => f64::from(trimmed.parse::<f32>().ok()?).into(),
        Type::Double => trimmed.parse::<f64>().ok()?.into(),
        Type::Decimal(precision, scale) => decimal::fit(decimal::parse(trimmed, *scale)?, *precision)?.into(),
        Type::Timestamp(_) => kind.time_at(time::Written::parse(trimmed)?.in_utc())?,
        _ => parse_integer(kind, trimmed)?.into(),
    })
}

/// Reads a whole number, date or time from text that has no space round it.
#[inline]
pub fn parse_integer(kind: &Type, text: &str) -> Option<i64> {
    match kind {
        Type::Timestamp(precision) => {
            Some(time::truncate(time::parse_timestamp(text.as_bytes())?, *precision))
        }
        Type::Time(precision) => Some(time::truncate(time::parse_time(text.as_bytes())?, *precision)),
        Type::Date => time::parse_timestamp(text.as_bytes()).filter(|micros| micros % DAY == 0),
        _ => text.parse().ok().filter(|number| kind.is_integer() && kind.wrap(*number) == *number),
    }
}

/// Writes a value as Flink's cast to STRING does.
pub fn write(kind: &Type, value: &Value, out: &mut String) {
    match (kind, value) {
        (_, Value::Null) => out.push_str("NULL"),
        (_, Value::Boolean(value)) => out.push_str(if *value { "TRUE" } else { "FALSE" }),
        (Type::Json, Value::Text(text)) => out.push_str(&json_string::unquote(text)),
        (_, Value::Text(text)) => out.push_str(text),
        (_, Value::Bytes(bytes)) => out.push_str(&String::from_utf8_lossy(bytes)),
        (_, Value::Decimal(nanos)) if kind.is_temporal() => {
            write_nanos(*nanos, kind.time_precision().unwrap_or(9), out)
        }
        (_, Value::Decimal(digits)) => decimal::write(*digits, kind.scale(), out),
        (Type::Float, Value::Float(number)) => write_float(*number as f32, out),
        (_, Value::Float(number)) => write_float(*number, out),
        (_, Value::Integer(number)) => write_integer(kind, *number, out),
        (_, Value::List(items)) => write_nested(kind, items, out),
    }
}

/// Writes a value for a result: like [`write`], but a timestamp always has its milliseconds.
pub fn write_result(kind: &Type, value: &Value, out: &mut String) {
    match (kind, value) {
        (Type::Timestamp(_), Value::Integer(micros)) => {
            write(&Type::Timestamp(if micros % time::MILLISECOND == 0 { 3 } else { 6 }), value, out);
        }
        (Type::Timestamp(_), Value::Decimal(nanos)) => {
            let precision = [(1_000_000, 3), (1000, 6)].into_iter().find(|(unit, _)| nanos % unit == 0);
            write_nanos(*nanos, precision.map_or(9, |(_, digits)| digits), out);
        }
        (_, Value::Boolean(value)) => out.push_str(if *value { "true" } else { "false" }),
        (_, Value::Bytes(bytes)) => BASE64_STANDARD.encode_string(bytes, out),
        _ => write(kind, value, out),
    }
}

/// Java's spelling: `1400.0`, and `1.4784E7` outside 0.001 to 10,000,000.
fn write_float<F: Copy + Into<f64> + std::fmt::Debug + std::fmt::UpperExp>(number: F, out: &mut String) {
    let size = number.into().abs();
    if size.is_infinite() {
        out.push_str(if number.into() > 0.0 { "Infinity" } else { "-Infinity" });
    } else if size.is_nan() || size == 0.0 || (1e-3..1e7).contains(&size) {
        let _ = write!(out, "{number:?}");
    } else {
        let text = format!("{number:E}");
        out.push_str(&if text.contains('.') { text } else { text.replace('E', ".0E") });
    }
}

/// Writes any value of the integer layout: a number, a date, a time or an interval.
fn write_integer(kind: &Type, number: i64, out: &mut String) {
    let sign = if number < 0 { '-' } else { '+' };
    let size = number.saturating_abs();
    match (kind, kind.is_temporal().then(|| time::to_civil(number)).flatten()) {
        (Type::Time(precision), _) => write_clock(number, *precision, out),
        (_, Some(civil)) => {
            write_padded(civil.year().into(), 4, out);
            for part in [civil.month(), civil.day()] {
                out.push('-');
                write_padded(part.into(), 2, out);
            }
            if let Type::Timestamp(precision) | Type::Zoned(precision, _) = kind {
                out.push(' ');
                write_clock(number, *precision, out);
            }
        }
        (Type::MonthInterval, _) => {
            let _ = write!(out, "{sign}{}-{:02}", size / 12, size % 12);
        }
        (Type::DayInterval, _) => {
            let _ = write!(out, "{sign}{} ", size / DAY);
            write_clock(size, 3, out);
        }
        _ => out.push_str(itoa::Buffer::new().format(number)),
    }
}

/// Writes a timestamp that is held in nanoseconds.
fn write_nanos(nanos: i128, precision: u8, out: &mut String) {
    write_integer(&Type::Timestamp(precision.min(6)), nanos.div_euclid(NANOS_PER_MICRO) as i64, out);
    if precision > 6 {
        let last = nanos.rem_euclid(NANOS_PER_MICRO) / decimal::power_of_ten(9 - precision);
        write_padded(last as i64, usize::from(precision - 6), out);
    }
}

/// Writes the time of day, with `precision` digits of a second's fraction.
fn write_clock(micros: i64, precision: u8, out: &mut String) {
    let micros = micros.rem_euclid(DAY);
    write_padded(micros / time::HOUR, 2, out);
    for part in [micros / time::MINUTE % 60, micros / time::SECOND % 60] {
        out.push(':');
        write_padded(part, 2, out);
    }
    if precision > 0 {
        out.push('.');
        write_padded(
            micros % time::SECOND * 1000 / 10_i64.pow(9 - u32::from(precision)),
            precision.into(),
            out,
        );
    }
}

/// With zeros before it, up to `width` characters.
#[inline]
pub(crate) fn write_padded(number: i64, width: usize, out: &mut String) {
    let digit = |place: i64| char::from(b'0' + (number / place % 10) as u8);
    match (width, number) {
        (2, 0..100) => out.extend([digit(10), digit(1)]),
        (3, 0..1000) => out.extend([digit(100), digit(10), digit(1)]),
        (4, 0..10_000) => out.extend([digit(1000), digit(100), digit(10), digit(1)]),
        _ => _ = write!(out, "{number:0width$}", width = width.min(u16::MAX.into())),
    }
}

fn write_nested(kind: &Type, items: &[Value], out: &mut String) {
    let (open, close) = match kind {
        Type::Row(_) => ('(', ')'),
        Type::Map(..) => ('{', '}'),
        _ => ('[', ']'),
    };
    out.push(open);
    for (at, item) in items.iter().enumerate() {
        out.push_str(if at > 0 { ", " } else { "" });
        match (kind, item.items()) {
            (Type::Row(fields), _) => write(&fields[at].kind, item, out),
            (Type::Array(element), _) => write(element, item, out),
            (Type::Map(key_type, value_type), [key, value]) => {
                write(key_type, key, out);
                out.push('=');
                write(value_type, value, out);
            }
            _ => {}
        }
    }
    out.push(close);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_java_spells_them() {
        let cases = [(1400.0, "1400.0"), (14_784_000.0, "1.4784E7"), (1e7, "1.0E7"), (0.0001, "1.0E-4")];
        for (number, expected) in cases {
            let mut out = String::new();
            write(&Type::Double, &Value::Float(number), &mut out);
            assert_eq!(out, expected);
        }
    }

    #[test]
    fn a_number_too_wide_for_its_column_is_refused() {
        assert_eq!(parse(&Type::TinyInt, " 127 "), Some(Value::Integer(127)));
        assert_eq!(parse(&Type::TinyInt, "128"), None);
        assert_eq!(parse(&Type::Decimal(3, 1), "100"), None);
    }
}
