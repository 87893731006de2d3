//! Counts, sizes, durations and shares, as messages show them to people.

use std::time::Duration;

/// The bytes in what messages call `MB`.
pub const MEGABYTE: f64 = (1 << 20) as f64;

/// Rounded, with commas between thousands: `1,250,000`.
pub fn count(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// With a noun whose plural ends in `s`: `1 worker` or `2 workers`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// To the nearest megabyte: `1,024 MB`.
pub fn megabytes(bytes: f64) -> String {
    format!("{} MB", count(bytes / MEGABYTE))
}

/// In the largest unit that it is a whole number of, such as `90 min`.
pub fn exact_duration(duration: Duration) -> String {
    let milliseconds = duration.as_millis();
    let units = [("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000)];
    let fits = |(_, length): &(&str, u128)| milliseconds >= *length && milliseconds.is_multiple_of(*length);
    let (unit, length) = units.into_iter().find(fits).unwrap_or(("ms", 1));
    format!("{} {unit}", milliseconds / length)
}

/// In whole megabytes, such as `512 MB`.
pub fn whole_megabytes(bytes: u64) -> String {
    format!("{} MB", bytes.div_ceil(1 << 20))
}

/// A measured time, to two or three figures: `0.4 ms`, `200 ms` or `1.5 s`.
pub fn span(duration: Duration) -> String {
    match duration.as_secs_f64() * 1e3 {
        milliseconds @ 1000.0.. => format!("{:.1} s", milliseconds / 1e3),
        milliseconds @ 10.0.. => format!("{milliseconds:.0} ms"),
        milliseconds => format!("{milliseconds:.1} ms"),
    }
}

/// A share of 1, to the nearest percent: `85%`.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// The innermost error, which says what went wrong where the outer ones say only what was tried.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
