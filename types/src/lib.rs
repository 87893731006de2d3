//! The types of Flink SQL, their values, and the ways in which those are spelt. Nothing here knows of jobs.
//!
//! 1. **Data.** A [`Type`] (in `types`) has one of a few Arrow [`Layout`]s. A [`Value`] (in `value`) is one cell, and
//!    [`column`](mod@column) builds and reads whole columns. One of text may be a [`dictionary`].
//! 2. **Arithmetic and calendars.** [`decimal`], [`time`], and a [`Zone`] (in `zone`).
//! 3. **Text.** [`text`] parses and casts, [`date_pattern`] has Java's patterns, [`spelling`] has what differs
//!    between formats, and [`json`] and `json_string` write JSON.
//! 4. **Bytes that are stored.** `sorting` encodes a [`SortKey`], and `stored` a value. [`widening`] takes one to another type.
//! 5. **Settings.** [`units`] reads durations and sizes, [`option_type`] any option, and `suggestion` finds what a
//!    mistyped name meant.
//!
//! [`unavailable`] knows the placeholder that a change feed sends for a value that it leaves out.

pub mod column;
pub mod date_pattern;
pub mod decimal;
pub mod dictionary;
pub mod display;
pub mod json;
mod json_string;
pub mod option_type;
mod sorting;
pub mod spelling;
mod stored;
mod suggestion;
pub mod text;
pub mod time;
mod types;
pub mod unavailable;
pub mod units;
mod value;
pub mod widening;
pub mod window;
mod zone;

pub use sorting::SortKey;
pub use suggestion::nearest;
pub use types::{Field, Layout, Type};
pub use value::Value;
pub use zone::{UnknownZone, Zone};
