//! Reads a setting's value, or says what it should be.

use std::ops::RangeInclusive;
use std::time::Duration;

use isobar_types::units::parse_duration;

pub const MAX_RATE: f64 = 1e12;
const MAX_BATCH_ROWS: usize = 1 << 20;

pub fn positive(value: &str) -> Result<f64, String> {
    let number = value.parse().ok().filter(|number| *number > 0.0 && *number <= MAX_RATE);
    number.ok_or_else(|| format!("'{value}' is not a number above 0 and up to {MAX_RATE:e}"))
}

pub fn share(value: &str) -> Result<f64, String> {
    let share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| format!("'{value}' is not a number from 0 to 1"))
}

pub fn positive_duration(value: &str) -> Result<Duration, String> {
    Some(parse_duration(value)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be longer than 0".into())
}

pub fn count(value: &str, allowed: RangeInclusive<usize>) -> Result<usize, String> {
    let number = value.parse().ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| {
        format!("'{value}' is not a whole number from {} to {}", allowed.start(), allowed.end())
    })
}

pub fn batch_rows(value: &str) -> Result<usize, String> {
    count(value, 1..=MAX_BATCH_ROWS)
}

pub fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice);
    found.ok_or_else(|| {
        format!(
            "'{value}' is not one of {}",
            choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        )
    })
}
