//! Functions of dates and times. They work in UTC, and the planner adds casts for any other zone.

use chrono::{Datelike, Months, NaiveDate, Timelike};
use isobar_dataflow::date_pattern::Pattern;
use isobar_dataflow::time::{self, DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use isobar_dataflow::{Type, Value};

use super::signature::Takes::{self, Any, DatePattern, LenientTime, Number, Temporal, Text};
use super::signature::{Function, SAME, function};
use super::{Outcome, Row};
use crate::Zone;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

macro_rules! parts {
    ($($names:literal => |$time:ident| $body:expr),* $(,)?) => {
        [$(function($names, &[Temporal], Type::BigInt, |row| {
            Ok(time::to_civil(row.integer(0)).map(|$time| i64::from($body)).into())
        })),*]
    };
}

pub fn all() -> Vec<Function> {
    let mut all = vec![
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
            row.with_pattern(row.text(1), |pattern| format(Some(row.integer(0)), pattern))
        }),
        function("FROM_UNIXTIME", &[Number, DatePattern], Type::String, |row| {
            row.with_pattern(row.text_or(1, DEFAULT_PATTERN), |it| {
                format(from_epoch(row, SECOND), &it.clone().older())
            })
        })
        .optional(1),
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
        function("TO_TIMESTAMP_LTZ", &[Any, Any], Type::Timestamp(3), to_instant).optional(1),
        function("$LENGTH", &[Any], Type::BigInt, |row| Ok(row.values[0].clone())),
        function("CONVERT_TZ", &[Text, Takes::Zone, Takes::Zone], Type::String, |row| {
            let (from, to) = (Zone::named(row.text(1))?, Zone::named(row.text(2))?);
            let local = time::parse_timestamp(row.text(0).as_bytes());
            row.with_pattern(DEFAULT_PATTERN, |it| {
                format(local.map(|local| to.to_local(from.to_instant(local))), it)
            })
        }),
        function("$ADD_MONTHS", &[Temporal, Any], SAME, |row| {
            Ok(add_months(row.integer(0), row.integer(1)).into())
        }),
        function("$MONTHS_BETWEEN", &[Temporal, Temporal], Type::BigInt, |row| {
            Ok(months_between(row.integer(0), row.integer(1)).into())
        }),
        function("$MICROS_BETWEEN", &[Temporal, Temporal], Type::BigInt, |row| {
            Ok(row.integer(1).wrapping_sub(row.integer(0)).into())
        }),
        function("$FLOOR_TO", &[Temporal, Text], SAME, |row| {
            Ok(period(row.integer(0), row.text(1)).map(|(start, _)| start).into())
        }),
        function("$CEIL_TO", &[Temporal, Text], SAME, |row| {
            let micros = row.integer(0);
            Ok(period(micros, row.text(1))
                .map(|(start, end)| if start == micros { start } else { end })
                .into())
        }),
    ];
    all.extend(parts! {
        "YEAR" => |time| time.year(),
        "QUARTER" => |time| time.quarter(),
        "MONTH" => |time| time.month(),
        "WEEK" => |time| time.iso_week().week(),
        "DAYOFYEAR" => |time| time.ordinal(),
        "DAYOFMONTH" => |time| time.day(),
        "DAYOFWEEK" => |time| time.weekday().number_from_sunday(),
        "HOUR" => |time| time.hour(),
        "MINUTE" => |time| time.minute(),
        "SECOND" => |time| time.second(),
        "$MILLISECOND" => |time| time.nanosecond() / 1_000_000,
        "$MICROSECOND" => |time| time.nanosecond() / 1_000,
        "$ISODOW" => |time| time.weekday().number_from_monday(),
        "$ISOYEAR" => |time| time.iso_week().year(),
        "$DECADE" => |time| time.year() / 10,
        "$CENTURY" => |time| (time.year() + 99) / 100,
        "$MILLENNIUM" => |time| (time.year() + 999) / 1000,
        "$EPOCH" => |time| time.and_utc().timestamp(),
    });
    all
}

fn format(micros: Option<i64>, pattern: &Pattern) -> Value<'static> {
    micros.and_then(time::to_civil).map(|time| pattern.format(time)).into()
}

/// Reads the start of the first argument by the pattern in the second. `zoned` takes an offset into account.
fn read_start(row: &Row<'_>, default_pattern: &'static str, zoned: bool) -> Result<Option<i64>, String> {
    let reading = row.with_pattern(row.text_or(1, default_pattern), |it| it.read(row.text(0).trim()))?;
    Ok(reading
        .map(|it| time::from_civil(it.local) - if zoned { it.offset.num_seconds() * SECOND } else { 0 }))
}

/// As in Flink, text that does not match the pattern is still read if it has the standard form.
fn to_timestamp<'a>(row: &Row<'a>, zoned: bool) -> Outcome<'a> {
    let text = row.text(0).trim();
    let matches = row.values.len() > 1
        && row.with_pattern(row.text(1), |it| it.read(text))?.is_some_and(|it| it.complete);
    let micros = if matches { read_start(row, "", zoned)? } else { time::parse_timestamp(text.as_bytes()) };
    Ok(micros.map(|micros| time::truncate(micros, 3)).into())
}

fn to_instant<'a>(row: &Row<'a>) -> Outcome<'a> {
    match (row.kind(0), row.integer_or(1, 3)) {
        (Type::String, _) => to_timestamp(row, true),
        (kind, _) if !kind.is_numeric() => {
            Err(format!("the first argument must be a number or text, and is {kind}"))
        }
        (_, 0) => Ok(from_epoch(row, SECOND).into()),
        (_, 3) => Ok(from_epoch(row, MILLISECOND).into()),
        (_, 6) => Ok(from_epoch(row, 1).into()),
        (_, other) => Err(format!("the precision must be 0 for seconds, 3 or 6, and is {other}")),
    }
}

/// `None` outside the years 0 to 9999.
fn from_epoch(row: &Row, unit: i64) -> Option<i64> {
    let micros = match &row.values[0] {
        Value::Float(number) => number.is_finite().then(|| (number * unit as f64) as i128)?,
        exact => {
            exact.digits()?.checked_mul(unit.into())?
                / isobar_dataflow::decimal::power_of_ten(row.kind(0).scale())
        }
    };
    let micros = i64::try_from(micros).ok()?;
    (0..=9999).contains(&time::to_civil(micros)?.year()).then(|| time::truncate(micros, 3))
}

/// A day past the end of its new month becomes that month's last.
fn add_months(micros: i64, months: i64) -> Option<i64> {
    let (time, count) = (time::to_civil(micros)?, Months::new(months.unsigned_abs().try_into().ok()?));
    (if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) })
        .map(time::from_civil)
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
fn period(micros: i64, unit: &str) -> Option<(i64, i64)> {
    let fixed = |length: i64, origin: i64| {
        let start = micros - (micros - origin).rem_euclid(length);
        Some((start, start + length))
    };
    let months = |length: u32| {
        let time = time::to_civil(micros)?;
        let start = time::from_civil(
            NaiveDate::from_ymd_opt(time.year(), time.month0() / length * length + 1, 1)?.into(),
        );
        Some((start, add_months(start, length.into())?))
    };
    match unit {
        "YEAR" => months(12),
        "QUARTER" => months(3),
        "MONTH" => months(1),
        "WEEK" => fixed(7 * DAY, 3 * DAY),
        "DAY" => fixed(DAY, 0),
        "HOUR" => fixed(HOUR, 0),
        "MINUTE" => fixed(MINUTE, 0),
        "SECOND" => fixed(SECOND, 0),
        "MILLISECOND" => fixed(MILLISECOND, 0),
        _ => fixed(1, 0),
    }
}
