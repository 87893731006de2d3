//! How the rest of the worker reaches a task: commands that bypass its channels, and a wake-up.

use std::collections::VecDeque;
use std::sync::Arc;

use isobar_dataflow::ComponentId;
use isobar_dataflow::{Batching, CheckpointId, Receipt};
use isobar_operator_state::MovedTables;
use isobar_protocol::WorkerId;
use isobar_protocol::{Barrier, Step, TaskId, TaskProgress};
use parking_lot::Mutex;

use crate::exchange::channel::{Channel, Endpoint, InputChannel};
use crate::exchange::frame::{ReaderStatus, Shipment};

pub enum Command {
    /// The job's sizing has changed.
    Tune {
        batching: Batching,
        /// Those of the task's whole component.
        executors: usize,
        neighbours: Neighbours,
        /// Only for a spout.
        peers: PeerTasks,
    },
    /// The task belongs to the step's component.
    PrepareOwner(Step),
    /// The task reads the step's component through `inputs`, and gains `channels` from its new tasks.
    PrepareReceiver { step: Step, inputs: Vec<usize>, channels: Vec<InputChannel> },
    /// The task feeds the step's component, and gains `channels` to its new tasks. Or the task is a spout, and is
    /// itself to move.
    Mark { step: Step, channels: Vec<AddedChannel> },
    /// State from a task in another worker awaits this one in the store.
    Shipment(Box<Shipment>),
    /// A copy of key groups that another task of the same component still owns.
    Copy { from: usize, tables: MovedTables },
    /// Key groups that it has given up.
    State { from: usize, tables: MovedTables, task_progress: TaskProgress },
    /// Only for a spout. A bolt gets its barriers in its channels.
    Checkpoint(Barrier),
    /// The checkpoint is complete.
    Commit(CheckpointId),
    /// Only for a sink: every task has committed it.
    Announce(CheckpointId),
    /// Only for a spout.
    Receipts(Vec<Receipt>),
    /// Only for a spout, from one of its peers.
    Reader(TaskId, ReaderStatus),
    /// Only for a spout, from a task that it replaces.
    Position(Box<TaskProgress>),
    /// A spout stops before the end of its input. A bolt hears of that in its channels.
    Halt,
}

/// The tasks that one of a spout's tasks talks to, with their workers.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PeerTasks {
    /// The other tasks of its spout.
    pub siblings: Vec<(TaskId, WorkerId)>,
    /// The tasks of the other spouts in its alignment group.
    pub aligned: Vec<(TaskId, WorkerId)>,
}

/// Where a task stands among the tasks around it.
#[derive(Default)]
pub struct Neighbours {
    /// The readers that share its executor.
    pub fused: Vec<ComponentId>,
    /// The readers that have tasks only in workers where its own component has one.
    pub chained: Vec<ComponentId>,
    /// Whether its component has other tasks.
    pub has_siblings: bool,
}

/// A channel to a task that a step adds.
pub struct AddedChannel {
    /// Which of that task's inputs it serves.
    pub input: usize,
    /// That task's number.
    pub task: usize,
    pub channel: Arc<Channel>,
}

#[derive(Default)]
pub struct Mailbox {
    commands: Mutex<VecDeque<Command>>,
    /// Shared with the task's channels.
    pub endpoint: Arc<Endpoint>,
}

impl Mailbox {
    pub fn send(&self, command: Command) {
        self.commands.lock().push_back(command);
        self.endpoint.wake();
    }

    pub fn take(&self) -> Option<Command> {
        self.commands.lock().pop_front()
    }
}
