//! How the rest of the worker reaches a task: commands that bypass its channels, and a wake-up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use isobar_dataflow::{Batching, CheckpointId, ComponentId, Receipt, Wake, Watermark};
use isobar_operator_state::MovedTables;
use isobar_protocol::{Barrier, ChannelId, Step, TaskId, TaskProgress, WorkerId};
use parking_lot::Mutex;

use crate::exchange::channel::Channel;
use crate::task::handover::Shipment;

pub enum Command {
    Tune {
        batching: Batching,
        /// How many chunks a spout decodes at once.
        lanes: usize,
        /// The readers that share this task's executor.
        fused: Vec<ComponentId>,
        /// The other spouts that a spout is aligned with.
        peers: Vec<(TaskId, WorkerId)>,
    },
    /// The task belongs to the step's component.
    PrepareOwner(Step),
    /// The task reads the step's component through `inputs`, and gains `channels` from its new tasks.
    PrepareReceiver {
        step: Step,
        inputs: Vec<usize>,
        channels: Vec<(ChannelId, Arc<Channel>)>,
    },
    /// The task feeds the step's component, and gains `channels` to its new tasks, each by the input
    /// that it serves and the task that it leads to. Or the task is a spout, and is itself to move.
    Mark {
        step: Step,
        channels: Vec<(usize, usize, Arc<Channel>)>,
    },
    Shipment(Box<Shipment>),
    /// A copy of key groups that another task of the same component still owns.
    Copy {
        from: usize,
        parcel: MovedTables,
    },
    /// Key groups that it has given up.
    State {
        from: usize,
        parcel: MovedTables,
        task_progress: TaskProgress,
    },
    /// Only for a spout. A bolt gets its barriers in its channels.
    Checkpoint(Barrier),
    Commit(CheckpointId),
    /// Only for a spout.
    Receipts(Vec<Receipt>),
    /// Only for a spout, from one that it is aligned with.
    Floor(TaskId, Watermark),
    Halt,
}

#[derive(Default)]
pub struct Mailbox {
    commands: Mutex<VecDeque<Command>>,
    /// Wakes the executor that runs the task now.
    bell: Mutex<Option<Wake>>,
    /// How many rows each of the task's channels may hold.
    allowance: AtomicUsize,
}

impl Mailbox {
    pub fn send(&self, command: Command) {
        self.commands.lock().push_back(command);
        self.ring();
    }

    pub fn take(&self) -> Option<Command> {
        self.commands.lock().pop_front()
    }

    pub fn ring(&self) {
        self.bell.lock().iter().for_each(|bell| bell());
    }

    pub fn connect(&self, bell: Wake) {
        *self.bell.lock() = Some(bell);
    }

    pub fn allowance(&self) -> usize {
        self.allowance.load(Ordering::Relaxed)
    }

    pub fn allow(&self, rows: usize) {
        self.allowance.store(rows, Ordering::Relaxed);
    }
}
