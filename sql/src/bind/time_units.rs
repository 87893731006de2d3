//! The syntax that names a unit of time: intervals, `EXTRACT`, `FLOOR … TO`, `TIMESTAMPADD` and
//! `TIMESTAMPDIFF`.

use isobar_relational::{Arithmetic, Expr};
use isobar_types::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND};
use isobar_types::{Type, decimal};
use sqlparser::ast::{self, CeilFloorKind, DateTimeField};

use crate::error::{BindError, Checked, Result, invalid, not_supported};

/// Ten thousand years, which keeps all arithmetic on times far from overflow.
pub const MAX_INTERVAL: i64 = 3_652_425 * DAY;

/// A unit's length, in microseconds or in months.
struct Unit {
    name: &'static str,
    kind: Type,
    length: i64,
}

impl Unit {
    fn named(written: &impl ToString) -> Result<Self, BindError> {
        let months = [("YEAR", 12), ("QUARTER", 3), ("MONTH", 1)].map(|(name, length)| Self {
            name,
            kind: Type::MonthInterval,
            length,
        });
        let fixed = [
            ("WEEK", 7 * DAY),
            ("DAY", DAY),
            ("HOUR", HOUR),
            ("MINUTE", MINUTE),
            ("SECOND", SECOND),
            ("MILLISECOND", MILLISECOND),
            ("MICROSECOND", 1),
        ];
        let fixed = fixed.map(|(name, length)| Self { name, kind: Type::DayInterval, length });
        let written = written.to_string().to_uppercase();
        let found = months.into_iter().chain(fixed).find(|unit| unit.name == written.trim_end_matches('S'));
        found.map_or_else(
            || {
                invalid(format!(
                    "{written} is not a unit of time; use one such as SECOND, HOUR, DAY or MONTH"
                ))
            },
            Ok,
        )
    }

    fn times(&self, count: Expr) -> Checked {
        if count.kind.is_integer() {
            Ok(Arithmetic::Multiply.of(Expr::literal(self.length, self.kind.clone()), count)?)
        } else {
            invalid(format!(
                "a number of {}s must be whole, and this is {}",
                self.name.to_lowercase(),
                count.kind
            ))
        }
    }
}

/// The interval, given what its value was bound to.
pub fn interval_of(value: Expr, interval: &ast::Interval) -> Checked {
    let Some(first) = &interval.leading_field else {
        return invalid("an interval needs its unit after the quotes, as in INTERVAL '5' MINUTE");
    };
    let first = Unit::named(first)?;
    let Some(written) = value.as_literal().and_then(|value| value.text()) else {
        return first.times(value);
    };
    let last = match &interval.last_field {
        Some(last) => Unit::named(last)?.name,
        None => first.name,
    };
    let length = interval_length(written.trim(), &first, last)
        .filter(|length| length.abs() <= MAX_INTERVAL.into())
        .ok_or_else(|| format!("{interval} is not a valid interval, or is over 10,000 years"))?;
    Ok(Expr::literal(length as i64, first.kind))
}

/// `EXTRACT(field FROM time)`, of a time or an interval.
pub fn extract(field: &DateTimeField, time: Expr) -> Checked {
    let field = field.to_string().to_uppercase();
    if time.kind.is_interval() {
        return interval_part(&field, time);
    }
    let function = match field.as_str() {
        "YEAR" | "QUARTER" | "MONTH" | "WEEK" | "HOUR" | "MINUTE" | "SECOND" => field,
        "DAY" => "DAYOFMONTH".into(),
        "DOW" | "DAYOFWEEK" => "DAYOFWEEK".into(),
        "DOY" | "DAYOFYEAR" => "DAYOFYEAR".into(),
        "MILLISECOND" | "MICROSECOND" | "NANOSECOND" | "ISODOW" | "ISOYEAR" | "DECADE" | "CENTURY"
        | "MILLENNIUM" => {
            format!("${field}")
        }
        "EPOCH" => return Ok(Expr::call("$EPOCH", vec![time.in_utc()?])?),
        _ => return invalid(not_supported(&format!("EXTRACT of {field}"))),
    };
    Ok(Expr::call(&function, vec![time])?)
}

/// `FLOOR(number)` or `FLOOR(time TO unit)`, and the same for `CEIL`.
pub fn round(function: &str, value: Expr, to: &CeilFloorKind) -> Checked {
    match to {
        CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => Ok(Expr::call(function, vec![value])?),
        CeilFloorKind::DateTimeField(unit) => {
            let unit = Expr::text(Unit::named(unit)?.name);
            Ok(Expr::call(&format!("${function}_TO"), vec![value, unit])?)
        }
        CeilFloorKind::Scale(_) => {
            invalid(format!("{function} takes one number; ROUND and TRUNCATE take a scale"))
        }
    }
}

/// What is left for this unit once the larger ones have been taken out.
fn interval_part(field: &str, interval: Expr) -> Checked {
    let unit = Unit::named(&field)?;
    let larger = match unit.name {
        _ if unit.kind != interval.kind => return invalid(format!("{} has no {field}", interval.kind)),
        "MONTH" | "QUARTER" => 12,
        "HOUR" => DAY,
        "MINUTE" => HOUR,
        "SECOND" => MINUTE,
        "MILLISECOND" | "MICROSECOND" => SECOND,
        _ => i64::MAX,
    };
    let number = |value: i64| Expr::literal(value, Type::BigInt);
    let length = Expr::call("$LENGTH", vec![interval])?;
    Ok(Arithmetic::Divide.of(Arithmetic::Remainder.of(length, number(larger))?, number(unit.length))?)
}

/// `TIMESTAMPADD(unit, count, time)`. A date becomes a timestamp if the unit is under a day.
pub fn timestamp_add(unit: &ast::Expr, count: Expr, time: Expr) -> Checked {
    let unit = Unit::named(unit)?;
    let finer_than_a_date = time.kind == Type::Date && unit.kind == Type::DayInterval && unit.length < DAY;
    let time = if finer_than_a_date { time.cast(&Type::Timestamp(6))? } else { time };
    Ok(Arithmetic::Add.of(time, unit.times(count)?)?)
}

/// Whole units, toward zero. Between instants it is the time that has passed, whatever the clocks did.
pub fn timestamp_diff(unit: &ast::Expr, from: Expr, to: Expr) -> Checked {
    let unit = Unit::named(unit)?;
    let zone = [&from, &to]
        .into_iter()
        .find_map(|time| if let Type::Zoned(_, zone) = &time.kind { Some(zone.clone()) } else { None });
    let in_utc = |time: Expr| -> Checked {
        let Some(zone) = &zone else { return Ok(time) };
        let zoned = Type::Zoned(time.kind.time_precision().unwrap_or(6), zone.clone());
        Ok(time.coerce(&zoned)?.in_utc()?)
    };
    let from = in_utc(from)?;
    let to = in_utc(to)?;
    let elapsed = Expr::call(
        if unit.kind == Type::MonthInterval { "$MONTHS_BETWEEN" } else { "$MICROS_BETWEEN" },
        vec![from, to],
    )?;
    Ok(Arithmetic::Divide.of(elapsed, Expr::literal(unit.length, Type::BigInt))?.cast(&Type::Int)?)
}

/// Reads `5`, `1.5`, `1-06` or `2 03:04:05.678`, with a number for each unit from `first` to `last`.
fn interval_length(written: &str, first: &Unit, last: &str) -> Option<i128> {
    const SEQUENCE: [&str; 6] = ["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];
    let place = |name| SEQUENCE.iter().position(|known| *known == name);
    let names =
        if first.name == last { &[last][..] } else { SEQUENCE.get(place(first.name)?..=place(last)?)? };
    let numbers: Vec<_> =
        written.strip_prefix(['-', '+']).unwrap_or(written).split([' ', ':', '-']).collect();
    let part = |(name, number): (&&str, &&str)| match Unit::named(name)
        .ok()
        .filter(|unit| unit.kind == first.kind)?
    {
        unit if unit.length == SECOND => {
            decimal::parse(number, 6).filter(|micros| *micros <= MAX_INTERVAL.into())
        }
        unit => Some(i128::from(number.parse::<u64>().ok()?) * i128::from(unit.length)),
    };
    let length: i128 =
        names.iter().zip(&numbers).map(part).sum::<Option<_>>().filter(|_| numbers.len() == names.len())?;
    Some(if written.starts_with('-') { -length } else { length })
}
