//! The messages between the workers of one job. They are never stored, so their form can change freely.

use isobar_dataflow::Watermark;
use isobar_dataflow::{Batch, Due, Receipt};
use isobar_operator_state::{GroupSet, KeyGroup, Unsaved};
use isobar_protocol::{Signal, TaskId, TaskProgress};
use serde::{Deserialize, Serialize};

/// What one worker sends another. Frames arrive in the order that they were sent.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    Rows(Link, Cost, Box<Batch>),
    Signal(Link, Signal, Due),
    /// The receiver has processed a batch of this cost, and now allows so many rows.
    Credit {
        link: Link,
        cost: Cost,
        allowance: usize,
    },
    /// A chunk of state for the receiver's own store, where the workers share none.
    Chunk(String, #[serde(with = "serde_bytes")] Vec<u8>),
    Shipment(TaskId, Box<Shipment>),
    /// For the spout of their tuple trees.
    Receipts(TaskId, Vec<Receipt>),
    /// From a spout's task to one of its peers.
    Reader {
        to: TaskId,
        from: TaskId,
        status: ReaderStatus,
    },
    /// From a spout's old task to a new one.
    Position(TaskId, Box<TaskProgress>),
}

/// How one of a spout's tasks stands.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReaderStatus {
    /// The watermark that aligned tasks should not run far past. [`Watermark::END`] holds nobody.
    pub floor: Watermark,
    /// What it has promised its readers.
    pub watermark: Watermark,
    /// Whether it has rows to release.
    pub has_input: bool,
}

/// Names a channel in its job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Link {
    pub sender: TaskId,
    pub receiver: TaskId,
    /// Which of the receiver's inputs it serves.
    pub input: usize,
}

/// What one batch takes of a channel's credit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub rows: usize,
    pub bytes: usize,
}

/// Tells a task in another worker what awaits it in the store.
#[derive(Serialize, Deserialize)]
pub struct Shipment {
    /// The old owner's number.
    pub from: usize,
    pub groups: GroupSet,
    /// The key in the store of each chunk, with its group, oldest first.
    pub chunks: Vec<(KeyGroup, String)>,
    /// `None` for the copy that goes ahead.
    pub final_state: Option<FinalState>,
}

/// What the old owner knows only once it has given the groups up.
#[derive(Serialize, Deserialize)]
pub struct FinalState {
    pub unsaved: Vec<Unsaved>,
    pub task_progress: TaskProgress,
}
