//! Runs the tasks that nimbus assigns.
//!
//! The `supervisor` starts a `process` for each worker, which `serve`s orders. The `worker` builds its
//! tasks, and its `switchboard` the channels between them, some of which cross the `exchange`. Each
//! `executor` gives turns to one task, or to a fused chain, on the worker's thread `pool`. In a turn, a
//! `task` lets its `source` or `processor` work, and its `output` routes the rows.
//!
//! A task never blocks on another and reads no clock of its own, so the same code runs under the
//! seeded scheduler in `simulation`.

mod alignment;
mod allocator;
mod channel;
mod cursor;
mod event_time;
mod exchange;
mod executor;
mod handover;
mod host;
mod lanes;
mod mailbox;
mod meter;
mod metrics;
mod output;
mod partitions;
mod pool;
mod process;
mod processor;
mod ration;
mod rejects;
mod routing;
mod serve;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
mod source;
mod subprocesses;
mod supervisor;
mod switchboard;
mod task;
#[cfg(test)]
mod tests;
mod worker;

pub use exchange::Network;
pub use process::{WORKER_COMMAND, run_worker_process};
pub use serve::serve_in_process;
pub use supervisor::Supervisor;
