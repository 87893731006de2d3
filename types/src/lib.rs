//! The types of Flink SQL, their values, and the ways in which those are spelt.
//!
//! A [`Type`] has one of a few Arrow [`Layout`]s. A [`Value`] is one cell, and [`column`](mod@column) builds and
//! reads whole columns. Nothing here knows of jobs.

pub mod column;
pub mod date_pattern;
pub mod decimal;
pub mod json;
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
pub mod window;
mod zone;

pub use sorting::SortKey;
pub use suggestion::nearest;
pub use types::{Field, Layout, Type};
pub use value::Value;
pub use zone::{UnknownZone, Zone};
