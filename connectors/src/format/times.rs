//! How a table's files spell dates and timestamps, where that is not the standard way.

use chrono::{Datelike, NaiveDate, NaiveTime};
use isobar_types::date_pattern::Pattern;
use isobar_types::time::{self, DAY, Written};
use isobar_types::{Type, Value};
use serde::{Deserialize, Serialize};

use super::options::{DATE_PATTERN, TIMESTAMP_PATTERN};
use crate::{Options, Planned};

/// For the units in which other systems count time.
pub const NANOS_PER_MICRO: i128 = 1_000;
pub const NANOS_PER_MILLI: i128 = 1_000_000;

/// The patterns that a table's options give.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TimePatterns {
    timestamp: Option<Pattern>,
    date: Option<Pattern>,
}

impl TimePatterns {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        let mut pattern = |option| {
            options
                .given(option)
                .map(Pattern::for_files)
                .transpose()
                .map_err(|why| options.error(option, why))
        };
        Ok(Self { timestamp: pattern(&TIMESTAMP_PATTERN)?, date: pattern(&DATE_PATTERN)? })
    }

    pub fn is_empty(&self) -> bool {
        self.timestamp.is_none() && self.date.is_none()
    }

    /// The pattern for values of this type, if there is one.
    pub fn of(&self, kind: &Type) -> Option<&Pattern> {
        match kind {
            Type::Timestamp(_) | Type::Zoned(..) => self.timestamp.as_ref(),
            Type::Date => self.date.as_ref(),
            _ => None,
        }
    }

    /// With each time in it that has a pattern as text. Arrays and maps keep the standard way.
    pub fn spell<'a>(&self, kind: &Type, value: Value<'a>) -> Value<'a> {
        match (kind, value, self.of(kind)) {
            (_, value, Some(pattern)) => {
                value.nanos().and_then(time::nanos_to_civil).map(|civil| pattern.format(civil)).into()
            }
            (Type::Row(fields), Value::List(items), _) => Value::List(
                fields.iter().zip(items).map(|(field, item)| self.spell(&field.kind, item)).collect(),
            ),
            (_, value, _) => value,
        }
    }
}

/// The forms, in chrono's terms, that cannot be taken for another day or time. A month's name may be short.
const DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%Y-%B-%d",
];
/// The same for the time of day. The first two are those of a 12-hour clock.
const CLOCKS: [&str; 5] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f"];

/// Reads a date, a time or a timestamp that is not in the standard form.
pub fn read(kind: &Type, text: &str) -> Option<Value<'static>> {
    let nanos = match kind {
        Type::Time(_) => {
            let clock = CLOCKS[..2].iter().find_map(|form| NaiveTime::parse_from_str(text, form).ok())?;
            time::civil_to_nanos(NaiveDate::default().and_time(clock))
        }
        Type::Date => parse(text)?.local,
        // Eight digits could also count seconds.
        Type::Timestamp(_) if !text.bytes().all(|byte| byte.is_ascii_digit()) => parse(text)?.in_utc(),
        _ => return None,
    };
    kind.time_at(nanos).filter(|_| *kind != Type::Date || nanos % (i128::from(DAY) * NANOS_PER_MICRO) == 0)
}

/// Reads a date in any form that has one reading, and the time and the offset that may follow it.
pub fn parse(text: &str) -> Option<Written> {
    let compact = || Some((NaiveDate::parse_from_str(text.get(..8)?, "%Y%m%d").ok()?, &text[8..]));
    let dates = DATES.iter().filter_map(|form| NaiveDate::parse_and_remainder(text, form).ok());
    // A shorter year could be of any century, or be a day.
    let is_plausible = |(date, rest): &(NaiveDate, &str)| {
        (1000..=9999).contains(&date.year()) && (rest.is_empty() || rest.starts_with([' ', 'T', ',', ':']))
    };
    let in_either_order = ["/", ".", "-"].into_iter().filter_map(|mark| {
        let read =
            |first, second| NaiveDate::parse_and_remainder(text, &[first, second, "%Y"].join(mark)).ok();
        match (read("%d", "%m"), read("%m", "%d")) {
            (Some(day_first), Some(month_first)) => (day_first == month_first).then_some(day_first),
            (day_first, month_first) => day_first.or(month_first),
        }
    });
    let (date, rest) = dates
        .chain(in_either_order)
        .chain(text.bytes().take(8).all(|byte| byte.is_ascii_digit()).then(compact).flatten())
        .find(is_plausible)?;
    let rest = rest.trim_start_matches([' ', 'T', ',', ':']).trim_start_matches("at ");
    if rest.is_empty() {
        return Written::in_zone(time::civil_to_nanos(date.into()), "");
    }
    CLOCKS.iter().find_map(|form| {
        let (clock, zone) = NaiveTime::parse_and_remainder(rest, form).ok()?;
        Written::in_zone(time::civil_to_nanos(date.and_time(clock)), zone)
    })
}

#[cfg(test)]
mod tests {
    use isobar_types::text;

    use super::*;

    #[test]
    fn a_time_is_read_if_it_has_one_reading() {
        let kind = Type::Timestamp(3);
        let expected = text::parse(&kind, "2024-03-05 14:30:00");
        for form in [
            "2024/03/05 14:30",
            "5 Mar 2024 2:30 PM",
            "March 5, 2024, 14:30:00",
            "Tue, 05 Mar 2024 16:30:00 +0200",
        ] {
            assert_eq!(read(&kind, form), expected, "{form}");
        }
        for form in ["03/04/2024", "24/03/05", "5 Mar 24", "20240305", "1709649000", "2024/03/05 14:30 CST"] {
            assert_eq!(read(&kind, form), None, "{form}");
        }
        assert_eq!(read(&Type::Date, "20240305"), text::parse(&Type::Date, "2024-03-05"));
        assert_eq!(read(&Type::Date, "5 Mar 2024 14:30"), None);
        for form in ["15/03/2024", "3/15/2024", "15.03.2024"] {
            assert_eq!(read(&Type::Date, form), text::parse(&Type::Date, "2024-03-15"));
        }
    }
}
