//! Event-time windows. An aggregating bolt here outputs the key, the aggregates, and the window's
//! start and end.
//!
//! `fixed` says which windows hold a time. `assign` copies each row for those windows, and `panes` aggregates over them.
//! `sessions` aggregates over windows whose bounds the rows decide.

mod assign;
pub(crate) mod fixed;
pub(crate) mod panes;
pub(crate) mod sessions;

pub use assign::AssignWindows;
pub use fixed::FixedWindows;
pub use panes::PaneAggregate;
pub use sessions::SessionAggregate;

#[cfg(test)]
mod tests;
