//! What a job's master and its workers say to each other.

use std::time::Duration;

use isobar_dataflow::{CheckpointId, ComponentId, Epoch, Error, Pace, Sizing, Topology};
use isobar_protocol::{Barrier, ComponentState, Ownership, Report, Saved, Step, TaskId, WorkerId};
use serde::{Deserialize, Serialize};

use crate::Measurement;

/// All that a worker needs to run its part of a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkerAssignment {
    /// The whole job, including the components that have no task on this worker.
    pub topology: Topology,
    /// Which worker runs each task.
    pub job_assignment: JobAssignment,
    /// The checkpoint to start from, by component. It is empty for a worker that joins a running job.
    pub checkpoint: Vec<ComponentState>,
    /// By component. Unlike the checkpoint, this is also for tasks that start later.
    pub origins: Vec<StateOrigin>,
    /// The URL of the job's checkpoints, if it keeps any.
    pub storage: Option<String>,
    /// Paces every spout, in place of its own options.
    pub pace: Option<Pace>,
    /// The size of the worker's thread pool.
    pub threads: usize,
    /// What it may hold while it restores, before any [`Order::Limit`].
    pub memory_bytes: u64,
}

/// Where a component's state comes from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StateOrigin {
    /// See [`Lineage::id`](isobar_dataflow::Lineage::id).
    pub lineage: String,
    /// Whether the component first ran under format 1.
    pub is_version_1: bool,
}

impl From<&ComponentState> for StateOrigin {
    fn from(state: &ComponentState) -> Self {
        Self { lineage: state.lineage.clone(), is_version_1: state.is_from_version_1 }
    }
}

/// What all of a job's workers agree on between steps, and so what a new leader can take over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobAssignment {
    /// The number of the checkpoint that they started from.
    pub epoch: Epoch,
    /// When their clocks read zero, since the Unix epoch.
    pub origin: Duration,
    /// The parallelism, fusion and batching in force.
    pub sizing: Sizing,
    /// One for each component.
    pub ownerships: Vec<Ownership>,
    /// The last checkpoint that they were told to take.
    pub checkpoint: CheckpointId,
}

/// What a master tells a worker to do. A worker obeys its orders in the order in which they were sent.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Build the tasks and load their state, but touch nothing outside yet.
    Restore(Box<WorkerAssignment>),
    /// The job's workers, with their addresses.
    Peers(Vec<(WorkerId, String)>),
    /// Start the tasks. It is sent only once every worker has been restored.
    Run,
    /// Change what needs no migration: batching, fusion, and how many chunks a spout decodes at once.
    Tune(Sizing),
    /// Put this value of the component's parameter in force.
    Adapt(ComponentId, f64),
    /// The first phase of a migration step: create its new tasks, and copy state ahead.
    Prepare(Step),
    /// The second phase: send the markers, behind which rows go to their new owners.
    Mark(Step),
    /// The step is complete on every worker, so the tasks that it retires may go.
    End(Step),
    /// Send this barrier down from the spouts.
    Checkpoint(Barrier),
    /// The checkpoint with this number is complete, so sinks may show the output that it covers.
    Commit(CheckpointId),
    /// Every task has committed that checkpoint.
    Announce(CheckpointId),
    /// Answer with [`Notice::Measured`].
    Measure,
    /// Fail on holding more than `bytes` of memory. `reason` says whose limit that is, and what to do.
    Limit {
        /// The most resident memory that the worker's process may have.
        bytes: u64,
        /// The advice that ends the error's message.
        reason: String,
    },
    /// Stop the spouts, and let the rows already read drain.
    Halt,
    /// A new leader asks how the worker stands.
    Describe,
}

/// What a worker tells its master.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The worker has started, and its peers can reach it at this address.
    Ready(String),
    /// The worker has built its tasks and loaded their state, and waits for [`Order::Run`].
    Restored,
    /// The task has come this far in the migration step that is under way.
    Step(TaskId, Report),
    /// The task's part of the checkpoint with this number is in storage.
    Saved(TaskId, CheckpointId, Box<Saved>),
    /// The task has made visible the output that the checkpoint with this number covers.
    Committed(TaskId, CheckpointId),
    /// The task has obeyed [`Order::Announce`].
    Announced(TaskId, CheckpointId),
    /// A task would like a checkpoint before the next is due.
    WantsCheckpoint,
    /// The sink has found that several tasks could get another result than one.
    NeedsOneTask(ComponentId),
    /// The task will emit nothing more, whatever its input is.
    Satisfied(TaskId),
    /// The task has passed on its last row. It still takes part in steps and checkpoints.
    Finished(TaskId),
    /// The answer to [`Order::Measure`].
    Measured(Box<Measurement>),
    /// The answer to [`Order::Describe`]. `None` if the worker has failed or halted, or is in a step.
    Described(Option<Box<JobAssignment>>),
    /// The worker can do no more for the job.
    Failed(Error),
    /// The same, because of this task.
    TaskFailed(TaskId, Error),
    /// The connection with a peer has broken, for this reason.
    PeerDisconnected(WorkerId, String),
    /// The worker is gone, for this reason. Its supervisor or nimbus says so in its name.
    Lost(String),
    /// A line that the worker printed.
    Printed(String),
}
