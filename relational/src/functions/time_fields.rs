//! The functions that each give one field of a date or a time, as a number.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use chrono::{Datelike, NaiveDate};
use isobar_types::time::{self, DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use isobar_types::{Type, column};

use super::signature::Takes::Temporal;
use super::signature::{Function, columnar};
use crate::expression::NANOS_PER_MICRO;

/// Each of the `$field`s is given to `$map`, with the column of times.
macro_rules! fields {
    ($map:ident: $($names:literal => $field:expr),* $(,)?) => {
        [$(columnar($names, &[Temporal], Type::BigInt, |_, columns| Ok($map(&columns[0], $field)))),*]
    };
}

pub fn all() -> Vec<Function> {
    let of_dates = fields! { map_dates:
        "YEAR" => |date| date.year(),
        "QUARTER" => |date| date.quarter(),
        "MONTH" => |date| date.month(),
        "WEEK" => |date| date.iso_week().week(),
        "DAYOFYEAR" => |date| date.ordinal(),
        "DAYOFMONTH" => |date| date.day(),
        "DAYOFWEEK" => |date| date.weekday().number_from_sunday(),
        "$ISODOW" => |date| date.weekday().number_from_monday(),
        "$ISOYEAR" => |date| date.iso_week().year(),
        "$DECADE" => |date| date.year() / 10,
        "$CENTURY" => |date| (date.year() + 99) / 100,
        "$MILLENNIUM" => |date| (date.year() + 999) / 1000,
    };
    let of_clocks = fields! { map_times:
        "HOUR" => |micros, _| Some(micros.rem_euclid(DAY) / HOUR),
        "MINUTE" => |micros, _| Some(micros.rem_euclid(HOUR) / MINUTE),
        "SECOND" => |micros, _| Some(micros.rem_euclid(MINUTE) / SECOND),
        "$MILLISECOND" => |micros, _| Some(micros.rem_euclid(SECOND) / MILLISECOND),
        "$MICROSECOND" => |micros, _| Some(micros.rem_euclid(SECOND)),
        "$NANOSECOND" => |micros, more_nanos| Some(micros.rem_euclid(SECOND) * NANOS_PER_MICRO as i64 + more_nanos),
        "$EPOCH" => |micros, _| Some(micros.div_euclid(SECOND)),
    };
    of_dates.into_iter().chain(of_clocks).collect()
}

/// `field` gets each time's microseconds, and the nanoseconds past those.
fn map_times(times: &ArrayRef, mut field: impl FnMut(i64, i64) -> Option<i64>) -> ArrayRef {
    Arc::new(match times.as_primitive_opt::<Int64Type>() {
        Some(micros) => column::primitives::<Int64Type>(micros.iter().map(|micros| field(micros?, 0))),
        None => column::primitives(column::decimals(times).iter().map(|nanos| {
            field(nanos?.div_euclid(NANOS_PER_MICRO) as i64, nanos?.rem_euclid(NANOS_PER_MICRO) as i64)
        })),
    })
}

/// Neighbours mostly share their day, whose field is then computed once.
fn map_dates<N: Into<i64>>(times: &ArrayRef, field: impl Fn(NaiveDate) -> N) -> ArrayRef {
    let mut last_day = None;
    let mut value = None;
    map_times(times, |micros, _| {
        let day = micros.div_euclid(DAY);
        if last_day.replace(day) != Some(day) {
            value = time::to_civil(micros).map(|time| field(time.date()).into());
        }
        value
    })
}
