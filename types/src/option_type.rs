//! The types of the values in a table's options and a job's settings, which are all given as text.

use std::str::FromStr;
use std::time::Duration;

use crate::units;

/// How text is read as a `T`.
pub enum OptionType<T: 'static> {
    /// By a function, with the words that complete "must be".
    Parsed(&'static str, fn(&str) -> Option<T>),
    /// As one of some names, in any case.
    OneOf(&'static [(&'static str, T)]),
}

/// Any text.
pub const TEXT: OptionType<String> = OptionType::Parsed("text", |text| Some(text.to_owned()));
/// `true` or `false`.
pub const BOOLEAN: OptionType<bool> = OptionType::OneOf(&[("true", true), ("false", false)]);
/// As in [`units::parse_duration`].
pub const DURATION: OptionType<Duration> =
    OptionType::Parsed("a duration such as '10 s'", |text| units::parse_duration(text).ok());
/// As in [`units::parse_bytes`].
pub const SIZE: OptionType<u64> =
    OptionType::Parsed("a size such as '128 mb'", |text| units::parse_bytes(text).ok());

/// A whole number, for an unsigned `T`.
pub const fn count<T: FromStr>() -> OptionType<T> {
    OptionType::Parsed("a whole number, not negative", |text| text.trim().parse().ok())
}

impl<T: Clone> OptionType<T> {
    /// `None` if the text is not of this type.
    pub fn parse(&self, text: &str) -> Option<T> {
        match self {
            Self::Parsed(_, parse) => parse(text),
            Self::OneOf(choices) => {
                let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
                chosen.map(|(_, value)| value.clone())
            }
        }
    }

    /// The words that complete "must be".
    pub fn expected(&self) -> String {
        match self {
            Self::Parsed(expected, _) => (*expected).to_owned(),
            Self::OneOf(choices) => {
                Vec::from_iter(choices.iter().map(|(name, _)| format!("'{name}'"))).join(" or ")
            }
        }
    }
}
