//! Runs the tasks that nimbus assigns.
//!
//! The supervisor takes orders and starts a worker. The `worker` builds the tasks and the channels
//! between them. Each `executor` gives turns to one task, or to a fused chain, on the worker's thread
//! `pool`. In a turn, a `task` lets its `source` or `processor` work, and its `output` routes the rows.
//!
//! A task never blocks on another and reads no clock of its own, so the same code runs under the
//! seeded scheduler in `simulation`.

mod channel;
mod event_time;
mod executor;
mod host;
mod lanes;
mod mailbox;
mod meter;
mod output;
mod pool;
mod processor;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod source;
mod supervisor;
mod task;
#[cfg(test)]
mod tests;
mod worker;

pub use supervisor::supervise;
