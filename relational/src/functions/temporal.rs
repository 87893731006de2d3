//! Functions of dates and times. They work in UTC, and the planner adds casts for any other zone.

use std::ops::Range;

use chrono::{Datelike, Months, NaiveDate, NaiveDateTime};
use isobar_types::date_pattern::Pattern;
use isobar_types::time::{self, DAY, HOUR, MILLISECOND, MINUTE, SECOND, Written};
use isobar_types::{Type, Value, Zone, decimal};

use super::signature::Returns::Computed;
use super::signature::Takes::{self, Any, DatePattern, LenientTime, Number, Temporal, Text};
use super::signature::{Function, SAME, function};
use super::{ArgumentRow, Outcome};
use crate::expression::NANOS_PER_MICRO;
use crate::{CallError, Expr};

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";
/// How many fraction digits a second has in milliseconds, and in nanoseconds.
const MILLI_DIGITS: u8 = 3;
const NANO_DIGITS: u8 = 9;
/// 1970 began on a Thursday.
const FIRST_SUNDAY: i64 = 3 * DAY;

pub fn all() -> Vec<Function> {
    vec![
        function(
            "NOW CURRENT_TIMESTAMP LOCALTIMESTAMP CURRENT_ROW_TIMESTAMP PROCTIME",
            &[],
            Type::Timestamp(3),
            |_| Ok(time::now().into()),
        )
        .volatile(),
        function("CURRENT_DATE", &[], Type::Date, |_| Ok((time::now() / DAY * DAY).into())).volatile(),
        function("CURRENT_TIME LOCALTIME", &[], Type::Time(0), |_| {
            Ok(time::truncate(time::now() % DAY, 0).into())
        })
        .volatile(),
        function("DATE_FORMAT", &[LenientTime, DatePattern], Type::String, |row| {
            row.with_pattern(row.text(1), |pattern| row.civil(0).map(|time| pattern.format(time)).into())
        }),
        function("$FORMAT_IN_ZONE", &[Temporal, DatePattern, Takes::Zone, Any], Type::String, format_in_zone),
        function("FROM_UNIXTIME", &[Number, DatePattern], Type::String, from_unix_time).optional(1),
        function("TO_TIMESTAMP", &[Text, DatePattern], Type::Timestamp(3), |row| to_timestamp(row, false))
            .optional(1),
        function("TO_DATE", &[Text, DatePattern], Type::Date, |row| {
            Ok(read_start(row, "yyyy-MM-dd", false)?.map(|micros| micros - micros.rem_euclid(DAY)).into())
        })
        .optional(1),
        function("UNIX_TIMESTAMP", &[Text, DatePattern], Type::BigInt, |row| {
            let micros = if row.values.is_empty() {
                Some(time::now())
            } else {
                read_start(row, DEFAULT_PATTERN, true)?
            };
            Ok(micros.map_or(i64::MIN, |micros| micros.div_euclid(SECOND)).into())
        })
        .optional(2),
        function("TO_TIMESTAMP_LTZ", &[Any, Any], Computed(instant_type), to_instant).optional(1),
        function("$LENGTH", &[Any], Type::BigInt, |row| Ok(row.values[0].clone())),
        function("CONVERT_TZ", &[Text, Takes::Zone, Takes::Zone], Type::String, convert_zone),
        function("$ADD_MONTHS", &[Temporal, Any], SAME, |row| {
            let more_nanos = row.nanos(0).rem_euclid(NANOS_PER_MICRO);
            let moved = add_months(row.micros(0), row.integer(1));
            Ok(moved.and_then(|micros| row.same_time(micros, more_nanos)).into())
        }),
        function("$MONTHS_BETWEEN", &[Temporal, Temporal], Type::BigInt, |row| {
            Ok(months_between(row.micros(0), row.micros(1)).into())
        }),
        function("$MICROS_BETWEEN", &[Temporal, Temporal], Type::BigInt, |row| {
            Ok((((row.nanos(1) - row.nanos(0)) / NANOS_PER_MICRO) as i64).into())
        }),
        function("$FLOOR_TO", &[Temporal, Text], SAME, |row| {
            Ok(period(row.micros(0), row.text(1)).and_then(|period| row.same_time(period.start, 0)).into())
        }),
        function("$CEIL_TO", &[Temporal, Text], SAME, |row| {
            let ceiling = |Range { start, end }| {
                if i128::from(start) * NANOS_PER_MICRO == row.nanos(0) { start } else { end }
            };
            Ok(period(row.micros(0), row.text(1)).and_then(|period| row.same_time(ceiling(period), 0)).into())
        }),
    ]
}

impl ArgumentRow<'_> {
    fn civil(&self, at: usize) -> Option<NaiveDateTime> {
        self.values[at].integer().map_or_else(|| time::nanos_to_civil(self.nanos(at)), time::to_civil)
    }

    /// A time as the call's own type holds it.
    fn same_time(&self, micros: i64, more_nanos: i128) -> Option<Value<'static>> {
        if self.call.kind.has_nanos() {
            self.call.kind.time_at(i128::from(micros) * NANOS_PER_MICRO + more_nanos)
        } else {
            Some(micros.into())
        }
    }
}

/// It takes an instant in UTC, a pattern, a zone, and whether the pattern is of Java's older kind.
fn format_in_zone<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let offset = Zone::named(row.text(2))?.offset_at(row.micros(0));
    let local = time::nanos_to_civil(row.nanos(0) + i128::from(offset) * NANOS_PER_MICRO);
    row.with_pattern(row.text(1), |pattern| {
        let pattern = if row.values[3] == true.into() { &pattern.clone().older() } else { pattern };
        local.map(|local| pattern.format_with_offset(local, offset)).into()
    })
}

fn from_unix_time<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    row.with_pattern(row.text_or(1, DEFAULT_PATTERN), |pattern| {
        let micros = from_epoch(row, 0).map(|nanos| nanos.div_euclid(NANOS_PER_MICRO) as i64);
        format(micros.map(|micros| time::truncate(micros, MILLI_DIGITS)), &pattern.clone().older())
    })
}

fn convert_zone<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    let from = Zone::named(row.text(1))?;
    let to = Zone::named(row.text(2))?;
    let local = read_local(row.text(0)).map(|nanos| nanos.div_euclid(NANOS_PER_MICRO) as i64);
    let converted = local.map(|local| to.to_local(from.to_instant(local)));
    row.with_pattern(DEFAULT_PATTERN, |pattern| format(converted, pattern))
}

/// Text in the standard form, unless it has an offset.
fn read_local(text: &str) -> Option<i128> {
    Written::parse(text).filter(|written| written.offset.unwrap_or(0) == 0).map(|written| written.local)
}

fn format(micros: Option<i64>, pattern: &Pattern) -> Value<'static> {
    micros.and_then(time::to_civil).map(|time| pattern.format(time)).into()
}

/// Reads the start of the first argument by the pattern in the second. `zoned` takes an offset into account.
fn read_start(
    row: &ArgumentRow<'_>,
    default_pattern: &'static str,
    zoned: bool,
) -> Result<Option<i64>, CallError> {
    let reading =
        row.with_pattern(row.text_or(1, default_pattern), |pattern| pattern.read(row.text(0).trim()))?;
    Ok(reading.map(|reading| {
        let offset = if zoned { reading.offset.num_seconds() * SECOND } else { 0 };
        time::from_civil(reading.local) - offset
    }))
}

/// As in Flink, text that does not match the pattern is still read if it has the standard form.
fn to_timestamp<'a>(row: &ArgumentRow<'a>, zoned: bool) -> Outcome<'a> {
    let text = row.text(0).trim();
    let reading = (row.values.len() > 1)
        .then(|| row.with_pattern(row.text(1), |pattern| pattern.read(text)))
        .transpose()?;
    let nanos = match reading.flatten().filter(|reading| reading.complete) {
        Some(reading) if zoned => Some(reading.in_utc()),
        Some(reading) => Some(time::civil_to_nanos(reading.local)),
        None if zoned => Written::parse(text).map(Written::in_utc),
        None => read_local(text),
    };
    Ok(nanos.and_then(|nanos| row.call.kind.time_at(nanos)).into())
}

/// It has the digits of a precision or a pattern that is written out, and at least three.
fn instant_type(arguments: &[Expr]) -> Result<Type, CallError> {
    let digits = match arguments.get(1).and_then(Expr::as_literal) {
        Some(Value::Integer(precision)) => *precision,
        Some(Value::Text(pattern)) => Pattern::new(pattern)?.fraction_digits() as i64,
        _ => 0,
    };
    Ok(Type::Timestamp(digits.clamp(MILLI_DIGITS.into(), NANO_DIGITS.into()) as u8))
}

fn to_instant<'a>(row: &ArgumentRow<'a>) -> Outcome<'a> {
    match (row.kind(0), row.integer_or(1, MILLI_DIGITS.into())) {
        (Type::String, _) => to_timestamp(row, true),
        (kind, _) if !kind.is_numeric() => {
            Err(CallError::new(format!("the first argument must be a number or text, and is {kind}")))
        }
        (_, precision @ 0..=9) => {
            Ok(from_epoch(row, precision as u8).and_then(|nanos| row.call.kind.time_at(nanos)).into())
        }
        (_, other) => Err(CallError::new(format!(
            "the precision must be from 0 for seconds to 9 for nanoseconds, and is {other}"
        ))),
    }
}

/// Nanoseconds, from a count of the second's fractions with this many digits. `None` outside the years 0 to 9999.
fn from_epoch(row: &ArgumentRow, precision: u8) -> Option<i128> {
    const YEARS: Range<i128> = -62_167_219_200_000_000_000..253_402_300_800_000_000_000;
    let missing_digits = NANO_DIGITS - precision;
    let nanos = match &row.values[0] {
        Value::Float(number) => decimal::from_float(*number, missing_digits)?,
        Value::Integer(count) => i128::from(*count) * decimal::power_of_ten(missing_digits),
        exact => {
            exact.digits()?.checked_mul(decimal::power_of_ten(missing_digits))?
                / decimal::power_of_ten(row.kind(0).scale())
        }
    };
    YEARS.contains(&nanos).then_some(nanos)
}

/// A day past the end of its new month becomes that month's last.
fn add_months(micros: i64, months: i64) -> Option<i64> {
    let time = time::to_civil(micros)?;
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    let moved = if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) };
    moved.map(time::from_civil)
}

/// Whole months, toward zero.
fn months_between(from: i64, to: i64) -> Option<i64> {
    if to < from {
        return months_between(to, from).map(|months| -months);
    }
    let index =
        |micros| time::to_civil(micros).map(|time| i64::from(time.year()) * 12 + i64::from(time.month()));
    let months = index(to)? - index(from)?;
    Some(months - i64::from(add_months(from, months)? > to))
}

/// The start and the end of the unit of time that holds `micros`. A week starts on Sunday.
fn period(micros: i64, unit: &str) -> Option<Range<i64>> {
    let fixed = |length: i64, origin: i64| {
        let start = micros - (micros - origin).rem_euclid(length);
        Some(start..start + length)
    };
    let months = |length: u32| {
        let time = time::to_civil(micros)?;
        let first_month = time.month0() / length * length + 1;
        let start = time::from_civil(NaiveDate::from_ymd_opt(time.year(), first_month, 1)?.into());
        Some(start..add_months(start, length.into())?)
    };
    match unit {
        "YEAR" => months(12),
        "QUARTER" => months(3),
        "MONTH" => months(1),
        "WEEK" => fixed(7 * DAY, FIRST_SUNDAY),
        "DAY" => fixed(DAY, 0),
        "HOUR" => fixed(HOUR, 0),
        "MINUTE" => fixed(MINUTE, 0),
        "SECOND" => fixed(SECOND, 0),
        "MILLISECOND" => fixed(MILLISECOND, 0),
        _ => fixed(1, 0),
    }
}
