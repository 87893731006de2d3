//! Durations and sizes as Flink's settings spell them.

use std::time::Duration;

/// The longest duration that a setting may have, so that no clock arithmetic overflows.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Text that is not an amount with its unit.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnitError {
    /// It was to be a duration.
    #[error("'{0}' is not a duration; write one such as '200 ms', '5 s' or '1 h'")]
    Duration(String),
    /// It was to be a number of bytes.
    #[error("'{0}' is not a size; write one such as '512 mb' or '2 gb'")]
    Size(String),
}

/// Reads `200 ms`, `1.5s` or `2 min`. A bare number is milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let read = || {
        let (amount, unit) = split(text)?;
        let seconds = match unit.as_str() {
            "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => 1e-9,
            "us" | "µs" | "micro" | "micros" | "microsecond" | "microseconds" => 1e-6,
            "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1e-3,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3_600.0,
            "d" | "day" | "days" => 86_400.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(amount * seconds).ok().filter(|duration| *duration <= MAX_DURATION)
    };
    read().ok_or_else(|| UnitError::Duration(text.into()))
}

/// Reads `512 mb` or `2g`, in powers of 1024.
pub fn parse_bytes(text: &str) -> Result<u64, UnitError> {
    let read = || {
        let (amount, unit) = split(text)?;
        let prefix = unit.trim_end_matches("bytes").trim_end_matches('b').trim_end_matches('i');
        let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix)?;
        Some((amount * 1024_f64.powi(power as i32)) as u64)
    };
    read().ok_or_else(|| UnitError::Size(text.into()))
}

/// The amount, and its unit in lower case.
fn split(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let amount_end = text.find(|character: char| !character.is_ascii_digit() && character != '.');
    let (amount, unit) = text.split_at(amount_end.unwrap_or(text.len()));
    Some((amount.parse().ok()?, unit.trim().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_with_or_without_a_space() {
        assert_eq!(parse_duration("200 ms"), Ok(Duration::from_millis(200)));
        assert_eq!(parse_duration("1.5MIN"), Ok(Duration::from_secs(90)));
        assert_eq!(parse_bytes("2 GiB"), Ok(2 << 30));
        assert!(
            parse_duration("-1 s").is_err() && parse_duration("soon").is_err() && parse_bytes("2 x").is_err()
        );
    }
}
