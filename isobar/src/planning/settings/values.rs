//! Reads a setting's value, or says what it should be.

use std::ops::RangeInclusive;
use std::time::Duration;

use isobar_types::UnknownZone;
use isobar_types::date_pattern::PatternError;
use isobar_types::option_type::{self, OptionType};
use isobar_types::units::{UnitError, parse_duration};

/// The greatest rate, in rows a second, and the greatest value of any other positive number.
pub const MAX_RATE: f64 = 1e12;
const MAX_BATCH_ROWS: usize = 1 << 20;

const POSITIVE: OptionType<f64> = OptionType::Parsed("a number above 0 and up to 1e12", |text| {
    text.parse().ok().filter(|number| *number > 0.0 && *number <= MAX_RATE)
});
const SHARE: OptionType<f64> = OptionType::Parsed("a number from 0 to 1", |text| {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share))
});
const INTEGER: OptionType<i32> =
    OptionType::Parsed("a whole number, such as 1 or -1", |text| text.parse().ok());

/// Why some text is not a value of its setting. The message does not name the setting.
#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("'{value}' is not {expected}")]
    Mismatch { value: String, expected: String },
    /// It breaks a rule, which these words give.
    #[error("{0}")]
    Rule(&'static str),
    #[error(transparent)]
    Unit(#[from] UnitError),
    #[error(transparent)]
    Pattern(#[from] PatternError),
    #[error(transparent)]
    Zone(#[from] UnknownZone),
}

fn read<T: Clone>(value: &str, option_type: &OptionType<T>) -> Result<T, ValueError> {
    option_type.parse(value).ok_or_else(|| {
        let expected = match option_type {
            OptionType::OneOf(choices) => {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                format!("one of {}", names.join(", "))
            }
            other => other.expected(),
        };
        ValueError::Mismatch { value: value.into(), expected }
    })
}

pub fn positive(value: &str) -> Result<f64, ValueError> {
    read(value, &POSITIVE)
}

pub fn share(value: &str) -> Result<f64, ValueError> {
    read(value, &SHARE)
}

pub fn integer(value: &str) -> Result<i32, ValueError> {
    read(value, &INTEGER)
}

/// One of some names, in any case.
pub fn choice<T: Clone>(value: &str, choices: &'static [(&'static str, T)]) -> Result<T, ValueError> {
    read(value, &OptionType::OneOf(choices))
}

pub fn duration(value: &str) -> Result<Duration, ValueError> {
    Ok(parse_duration(value)?)
}

pub fn positive_duration(value: &str) -> Result<Duration, ValueError> {
    match duration(value)? {
        Duration::ZERO => Err(ValueError::Rule("it must be longer than 0")),
        duration => Ok(duration),
    }
}

pub fn count(value: &str, allowed: RangeInclusive<usize>) -> Result<usize, ValueError> {
    let number = option_type::count().parse(value).filter(|number| allowed.contains(number));
    number.ok_or_else(|| ValueError::Mismatch {
        value: value.into(),
        expected: format!("a whole number from {} to {}", allowed.start(), allowed.end()),
    })
}

pub fn batch_rows(value: &str) -> Result<usize, ValueError> {
    count(value, 1..=MAX_BATCH_ROWS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_value_is_told_what_it_should_be() {
        let limit = format!("'0' is not a number above 0 and up to {MAX_RATE:e}");
        assert_eq!(positive("0").unwrap_err().to_string(), limit);
        assert_eq!(count("9", 1..=4).unwrap_err().to_string(), "'9' is not a whole number from 1 to 4");
        assert_eq!(choice("c", &[("a", 1), ("b", 2)]).unwrap_err().to_string(), "'c' is not one of a, b");
    }
}
