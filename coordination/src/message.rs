//! What a job's master and its workers say to each other.

use std::time::Duration;

use isobar_dataflow::{CheckpointId, ComponentId, Epoch, Error, Pace, Sizing, Topology};
use isobar_protocol::{Barrier, ComponentState, Ownership, Report, Saved, Step, TaskId, WorkerId};
use serde::{Deserialize, Serialize};

use crate::Measurement;

/// All that a worker needs to run its part of a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerAssignment {
    pub topology: Topology,
    pub job_assignment: JobAssignment,
    /// The checkpoint to start from, by component. It is empty for a worker that joins a running job.
    pub checkpoint: Vec<ComponentState>,
    /// The URL of the job's checkpoints, if it keeps any.
    pub storage: Option<String>,
    /// Paces every spout, in place of its own options.
    pub pace: Option<Pace>,
    /// The size of the worker's thread pool.
    pub threads: usize,
    /// What it may hold while it restores, before any [`Order::Limit`].
    pub memory_bytes: u64,
}

/// What all of a job's workers agree on between steps, and so what a new leader can take over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobAssignment {
    /// The number of the checkpoint that they started from.
    pub epoch: Epoch,
    /// When their clocks read zero, since the Unix epoch.
    pub origin: Duration,
    pub sizing: Sizing,
    /// One for each component.
    pub ownerships: Vec<Ownership>,
    /// The last checkpoint that they were told to take.
    pub checkpoint: CheckpointId,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Build the tasks and load their state, but touch nothing outside yet.
    Restore(Box<WorkerAssignment>),
    /// The job's workers, with their addresses.
    Peers(Vec<(WorkerId, String)>),
    Run,
    /// Change what needs no migration: batching, fusion, and how many chunks a spout decodes at once.
    Tune(Sizing),
    /// Put this value of the component's parameter in force.
    Adapt(ComponentId, f64),
    Prepare(Step),
    Mark(Step),
    End(Step),
    Checkpoint(Barrier),
    /// The checkpoint with this number is complete, so sinks may show the output that it covers.
    Commit(CheckpointId),
    Measure,
    /// Fail on holding more than `bytes` of memory. `reason` says whose limit that is, and what to do.
    Limit {
        bytes: u64,
        reason: String,
    },
    /// Stop the spouts, and let the rows already read drain.
    Halt,
    /// A new leader asks how the worker stands.
    Describe,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The worker has started, and its peers can reach it at this address.
    Ready(String),
    Restored,
    Step(TaskId, Report),
    /// The task's part of the checkpoint with this number is in storage.
    Saved(TaskId, CheckpointId, Box<Saved>),
    Committed(TaskId, CheckpointId),
    /// A task would like a checkpoint before the next is due.
    WantsCheckpoint,
    /// The task will emit nothing more, whatever its input is.
    Satisfied(TaskId),
    /// The task has passed on its last row. It still takes part in steps and checkpoints.
    Finished(TaskId),
    Measured(Box<Measurement>),
    /// `None` if the worker has failed or halted, or is in a step.
    Described(Option<Box<JobAssignment>>),
    Failed(Error),
    /// The connection with a peer has broken, for this reason.
    Cut(WorkerId, String),
    /// The worker is gone, for this reason. Its supervisor or nimbus says so in its name.
    Lost(String),
    /// A line that the worker printed.
    Printed(String),
}
