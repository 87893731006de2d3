//! The CSV files that the command itself reads: [`dialect`] opens one, and a [`trace`] is a load over time.

pub mod dialect;
pub mod trace;

/// What is wrong with such a file, or with what was asked of it. The message says where, and what to do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);
