//! Runs the tasks that nimbus assigns.
//!
//! A machine's `daemon` starts a process for each `worker`. The worker builds its tasks, and gives them turns on
//! a pool of threads. To follow one row, read on from there:
//!
//! 1. `task`: a turn, in which a task obeys its commands and then lets its spout or its bolt work.
//! 2. `spout`: the row is decoded in a chunk, and released at its pace with a watermark.
//! 3. `task/output`: its grouping picks a task of each reader, and it waits for a batch to fill.
//! 4. `exchange`: the batch crosses a channel, within the worker or to another, if there is credit for it.
//! 5. `bolt`: the reader's task processes it, and what that emits goes back to step 3. A sink is the last bolt.
//!
//! A task never blocks on another, and has clocks, threads and the network only through its `host`. So the same code
//! runs under the seeded scheduler in `simulation`, and through the schedules that `tests` spell out.

mod bolt;
mod daemon;
mod exchange;
mod host;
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
