//! How the rest of the worker reaches a task: commands that bypass its channels, and a wake-up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use isobar_dataflow::{Batching, ComponentId, Wake, Watermark};
use isobar_operator_state::Parcel;
use isobar_protocol::{ChannelId, Step};
use parking_lot::Mutex;

use crate::channel::Channel;

pub enum Command {
    Tune {
        batching: Batching,
        /// How many chunks a spout decodes at once.
        lanes: usize,
        /// The readers that share this task's executor.
        fused: Vec<ComponentId>,
    },
    /// The task belongs to the step's component, whose tasks are `peers`.
    PrepareOwner {
        step: Step,
        peers: Vec<Arc<Mailbox>>,
    },
    /// The task reads the step's component through `inputs`, and gains `channels` from its new tasks.
    PrepareReceiver {
        step: Step,
        inputs: Vec<usize>,
        channels: Vec<(ChannelId, Arc<Channel>)>,
    },
    /// The task feeds the step's component, and gains `channels` to its new tasks, each for one input.
    Mark {
        step: Step,
        channels: Vec<(usize, Arc<Channel>)>,
    },
    /// Key groups from another task of the same component.
    State {
        from: usize,
        parcel: Parcel,
        watermark: Watermark,
    },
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
