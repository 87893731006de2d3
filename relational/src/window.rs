//! Event-time windows. An aggregating bolt here outputs the key, the aggregates, and the window's
//! start and end.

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
