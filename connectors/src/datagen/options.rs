//! The options of `datagen`. `NAME` is a column's name, which for a part of a column goes on as in
//! `address.city`.

use std::time::Duration;

use isobar_types::option_type::{BOOLEAN, DURATION, OptionType, TEXT, count};

use crate::option;

const RATE: OptionType<u64> =
    OptionType::Parsed("a whole number above 0", |text| text.parse().ok().filter(|rate| *rate > 0));
const SHARE: OptionType<f64> =
    OptionType::Parsed("from 0 to 1", |text| text.parse().ok().filter(|share| (0.0..=1.0).contains(share)));
const LENGTHS: OptionType<usize> = OptionType::Parsed("from 1 to 10000", |text| {
    text.parse().ok().filter(|length| (1..=10_000).contains(length))
});

crate::options! {
    pub fn all;
    /// The pace. The settings `source.rate` and `source.rate-trace` override it.
    ROWS_PER_SECOND: u64 = option("rows-per-second", RATE).default("10000");
    /// The table ends here, or with its shortest sequence if that is sooner.
    ROWS: u64 = option("number-of-rows", count()).otherwise("no end");
    /// `random`, or `sequence` for numbers and text. `NAME` is the column's name.
    KIND: String = option("fields.NAME.kind", TEXT).default("random");
    /// A sequence's first whole number.
    START: String = option("fields.NAME.start", TEXT).otherwise("required for a sequence");
    /// A sequence's last whole number.
    END: String = option("fields.NAME.end", TEXT).otherwise("required for a sequence");
    /// The least random number.
    MIN: String = option("fields.NAME.min", TEXT).otherwise("an integer type's least, or else 0");
    /// The greatest random number.
    MAX: String = option("fields.NAME.max", TEXT).otherwise("the type's greatest, or a `FLOAT`'s");
    /// How many characters, bytes or elements a value has.
    LENGTH: usize = option("fields.NAME.length", LENGTHS).otherwise("100, or 3 for an array or a map");
    /// Makes text or bytes any length from 1 to `length`.
    VARIES: bool = option("fields.NAME.var-len", BOOLEAN).default("false");
    /// A date or time is the present, less up to this duration.
    MAX_PAST: Duration = option("fields.NAME.max-past", DURATION).default("0");
    /// The share of NULLs.
    NULL_RATE: f64 = option("fields.NAME.null-rate", SHARE).default("0");
}
