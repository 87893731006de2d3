//! Dates and times, in microseconds since 1970, and their standard spelling.

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta};

/// A millisecond, in microseconds.
pub const MILLISECOND: i64 = 1_000;
/// A second, in microseconds.
pub const SECOND: i64 = 1_000 * MILLISECOND;
/// A minute, in microseconds.
pub const MINUTE: i64 = 60 * SECOND;
/// An hour, in microseconds.
pub const HOUR: i64 = 60 * MINUTE;
/// A day of 24 hours, in microseconds.
pub const DAY: i64 = 24 * HOUR;

pub(crate) const NANOS_PER_MICRO: i128 = 1_000;
pub(crate) const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// The longest number in a time is a fraction in nanoseconds, which still fits a `u32`.
pub(crate) const MAX_DIGITS: usize = 9;
/// Java's limit on how far a zone is from UTC.
const MAX_OFFSET_HOURS: i64 = 18;

/// The date and time in UTC at some microseconds since 1970. `None` past the calendar's range.
pub fn to_civil(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|time| time.naive_utc())
}

/// The microseconds since 1970 of a date and time in UTC.
pub fn from_civil(time: NaiveDateTime) -> i64 {
    time.and_utc().timestamp_micros()
}

/// Like [`to_civil`], from nanoseconds.
pub fn nanos_to_civil(nanos: i128) -> Option<NaiveDateTime> {
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
    DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32).map(|time| time.naive_utc())
}

/// Like [`from_civil`], to nanoseconds.
pub fn civil_to_nanos(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * NANOS_PER_SECOND
        + i128::from(time.and_utc().timestamp_subsec_nanos())
}

/// A timestamp as some text has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    /// What the clock showed, in nanoseconds since 1970.
    pub local: i128,
    /// How far east of UTC that clock was, in nanoseconds, if the text says.
    pub offset: Option<i128>,
}

impl Written {
    /// Reads what [`parse_timestamp`] does, and also nanoseconds, any offset, and `24:00:00` for a day's end.
    pub fn parse(text: &str) -> Option<Self> {
        let (date, clock) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
        let midnight = parse_timestamp(date.as_bytes())?;
        let clock_end = clock.find(|character: char| !matches!(character, '0'..='9' | ':' | '.'));
        let (clock, zone) = clock.split_at(clock_end.unwrap_or(clock.len()));
        let micros = if clock == "24:00:00" { DAY } else { parse_time(clock.as_bytes())? };
        let fraction = clock.split_once('.').map_or("", |(_, fraction)| fraction);
        let last_digits = fraction.bytes().chain(std::iter::repeat(b'0')).skip(6).take(3);
        let nanos = last_digits.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        Self::in_zone(i128::from(midnight + micros) * NANOS_PER_MICRO + nanos, zone)
    }

    /// `zone` is the rest of the text: nothing, `Z`, `UTC`, `GMT` or an offset.
    pub fn in_zone(local: i128, zone: &str) -> Option<Self> {
        let offset = match zone.trim_start() {
            "" => None,
            "UTC" | "GMT" => Some(0),
            other => {
                let mut rest = other.trim_start_matches("UTC").trim_start_matches("GMT");
                let offset = take_offset(&mut rest)?;
                if !rest.is_empty() || offset.num_hours().abs() > MAX_OFFSET_HOURS {
                    return None;
                }
                Some(offset.num_nanoseconds()?.into())
            }
        };
        Some(Self { local, offset })
    }

    /// Without an offset, it counts as UTC already.
    pub fn in_utc(self) -> i128 {
        self.local - self.offset.unwrap_or(0)
    }
}

/// Takes `Z`, `+8`, `+0100` or `-05:30` off the start of the text.
pub(crate) fn take_offset(text: &mut &str) -> Option<TimeDelta> {
    let sign = [("Z", 0), ("+", 1), ("-", -1)].into_iter().find(|(mark, _)| text.starts_with(mark))?.1;
    *text = &text[1..];
    if sign == 0 {
        return Some(TimeDelta::zero());
    }
    let (hours, _) = take_digits(text, 2)?;
    *text = text.strip_prefix(':').unwrap_or(text);
    let (minutes, _) = take_digits(text, 2).unwrap_or_default();
    Some(TimeDelta::minutes(sign * i64::from(hours * 60 + minutes)))
}

/// The number at the start of the text, and how many digits it has.
pub(crate) fn take_digits(text: &mut &str, most: usize) -> Option<(u32, u32)> {
    let length = text.bytes().take(most.min(MAX_DIGITS)).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    Some((digits.parse().ok()?, digits.len() as u32))
}

/// The wall clock as a timestamp in UTC, to the millisecond.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis() * MILLISECOND
}

/// Drops the fraction digits past `precision`.
#[inline]
pub fn truncate(micros: i64, precision: u8) -> i64 {
    match precision {
        3 => micros - micros.rem_euclid(MILLISECOND),
        6.. => micros,
        _ => micros - micros.rem_euclid(10_i64.pow(6 - u32::from(precision))),
    }
}

/// Reads `2013-01-05`, optionally followed by a space or `T`, a time, and `Z` or `+00:00`.
#[inline]
pub fn parse_timestamp(text: &[u8]) -> Option<i64> {
    parse_usual(text).or_else(|| parse_any(text))
}

/// Reads whole seconds or milliseconds, where every digit has its fixed place.
#[inline]
fn parse_usual(text: &[u8]) -> Option<i64> {
    let (
        &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, b' ' | b'T', h0, h1, b':', n0, n1, b':', s0, s1],
        rest,
    ) = text.split_first_chunk()?
    else {
        return None;
    };
    let [f0, f1, f2] = match *rest {
        [] | [b'Z'] => [b'0'; 3],
        [b'.', f0, f1, f2] | [b'.', f0, f1, f2, b'Z'] => [f0, f1, f2],
        _ => return None,
    };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1, h0, h1, n0, n1, s0, s1, f0, f1];
    let are_digits = digits.iter().fold(f2.is_ascii_digit(), |all, byte| all & byte.is_ascii_digit());
    let pair = |tens: u8, ones: u8| u32::from(tens & 0xf) * 10 + u32::from(ones & 0xf);
    let year = pair(y0, y1) * 100 + pair(y2, y3);
    let month = pair(m0, m1);
    let day = pair(d0, d1);
    let hour = pair(h0, h1);
    let minute = pair(n0, n1);
    let second = pair(s0, s1);
    let milliseconds = ((hour * 60 + minute) * 60 + second) * 1000 + pair(b'0', f0) * 100 + pair(f1, f2);
    // Days that not every month has are left to the calendar.
    let is_date = (1..=12).contains(&month)
        && day > 0
        && (day <= 28 || NaiveDate::from_ymd_opt(year as i32, month, day).is_some());
    (are_digits && is_date && hour < 24 && minute < 60 && second < 60)
        .then(|| epoch_days(year, month, day) * DAY + i64::from(milliseconds) * MILLISECOND)
}

/// Counts years from March, which puts the leap day last, and from 400 years early, which keeps them positive.
#[inline]
fn epoch_days(year: u32, month: u32, day: u32) -> i64 {
    const DAYS_TO_1970: i64 = 865_566;
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    i64::from(year * 365 + year / 4 - year / 100 + year / 400 + (month * 153 + 2) / 5 + day) - DAYS_TO_1970
}

/// Reads every spelling that [`parse_timestamp`] takes, a field at a time.
#[inline(never)]
fn parse_any(text: &[u8]) -> Option<i64> {
    let mut rest = text;
    let year = number(&mut rest, 4, 4)?;
    rest = rest.strip_prefix(b"-")?;
    let month = number(&mut rest, 1, 2)?;
    rest = rest.strip_prefix(b"-")?;
    let date = NaiveDate::from_ymd_opt(year as i32, month, number(&mut rest, 1, 2)?)?;
    let midnight = i64::from(date.to_epoch_days()) * DAY;
    match rest {
        [] => Some(midnight),
        [b' ' | b'T', time @ .., b'Z']
        | [b' ' | b'T', time @ .., b'+', b'0', b'0', b':', b'0', b'0']
        | [b' ' | b'T', time @ .., b'+', b'0', b'0']
        | [b' ' | b'T', time @ ..] => Some(midnight + parse_time(time)?),
        _ => None,
    }
}

/// Reads `07:08`, `07:08:09` or `07:08:09.123`, with any number of fraction digits.
#[inline]
pub(crate) fn parse_time(text: &[u8]) -> Option<i64> {
    let mut rest = text;
    let hour = number(&mut rest, 1, 2).filter(|hour| *hour < 24)?;
    rest = rest.strip_prefix(b":")?;
    let minute = number(&mut rest, 1, 2).filter(|minute| *minute < 60)?;
    let mut micros = i64::from(hour) * HOUR + i64::from(minute) * MINUTE;
    if rest.is_empty() {
        return Some(micros);
    }
    rest = rest.strip_prefix(b":")?;
    micros += i64::from(number(&mut rest, 1, 2).filter(|second| *second < 60)?) * SECOND;
    match rest {
        [] => Some(micros),
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => {
            let digits = fraction.iter().chain(std::iter::repeat(&b'0')).take(6);
            Some(micros + digits.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
        }
        _ => None,
    }
}

/// Takes a number of `least` to `most` digits off the start of the text.
#[inline(always)]
fn number(rest: &mut &[u8], least: usize, most: usize) -> Option<u32> {
    let mut value = 0;
    let mut length = 0;
    while let Some(digit @ b'0'..=b'9') = rest.get(length).filter(|_| length < most) {
        value = value * 10 + u32::from(digit - b'0');
        length += 1;
    }
    *rest = &rest[length..];
    (length >= least).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_of_a_timestamp_reads_alike() {
        let expected = 1_357_017_300 * SECOND;
        for text in [
            "2013-01-01 05:15:00",
            "2013-01-01T05:15:00Z",
            "2013-1-1 5:15",
            "2013-01-01T05:15:00+00:00",
            "2013-01-01 05:15:00.0000000",
        ] {
            assert_eq!(parse_timestamp(text.as_bytes()), Some(expected), "{text}");
        }
        assert_eq!(parse_timestamp(b"1969-12-31 23:59:59.5"), Some(-SECOND / 2));
    }

    #[test]
    fn the_quick_way_reads_nothing_that_the_general_one_reads_otherwise() {
        for date in NaiveDate::from_ymd_opt(0, 1, 1).unwrap().iter_days().step_by(13).take(280_000) {
            let text = format!("{date} 00:00:00");
            assert_eq!(parse_usual(text.as_bytes()), Some(from_civil(date.into())), "{text}");
        }
        for at in 0..23 {
            for byte in 0..=u8::MAX {
                let mut text = *b"2012-02-29 13:45:56.789";
                text[at] = byte;
                assert_eq!(parse_timestamp(&text), parse_any(&text), "{}", text.escape_ascii());
            }
        }
    }

    #[test]
    fn ambiguous_or_impossible_timestamps_are_refused() {
        for text in
            ["03/04/2013", "1357017300", "2013-02-30", "2013-01-01 24:00:00", "2013-01-01 05:15:00+02:00"]
        {
            assert_eq!(parse_timestamp(text.as_bytes()), None, "{text}");
        }
    }
}
