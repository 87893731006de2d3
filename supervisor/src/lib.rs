//! Runs the tasks that nimbus assigns.
//!
//! The `supervisor` starts a `process` for each worker, which `serve`s orders. The `worker` builds its
//! tasks, and its `router` the channels between them, some of which cross the `exchange`. Each
//! `executor` gives turns to one task, or to a fused chain, on the worker's thread `pool`. In a turn, a
//! `task` lets its `source` or `processor` work, and its `output` routes the rows.
//!
//! A task never blocks on another and reads no clock of its own, so the same code runs under the
//! seeded scheduler in `simulation`.

mod bolt;
mod daemon;
mod exchange;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod spout;
mod task;
#[cfg(test)]
mod tests;
mod worker;

pub use daemon::Supervisor;
pub use daemon::process::{WORKER_COMMAND, run_worker_process};
pub use exchange::Network;
pub use worker::serve::serve_in_process;
