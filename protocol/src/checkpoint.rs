//! What a checkpoint holds of each component, and nimbus's side of taking one.

use std::collections::BTreeSet;
use std::ops::AddAssign;

use isobar_dataflow::{Bookmark, CheckpointId, Offset, Operator, OutputStatus, PartitionName, Watermark};
use isobar_operator_state::files::{Extent, Increment};
use serde::{Deserialize, Serialize};

use crate::{Ownership, TaskId, all_tasks};

/// Divides the rows that a checkpoint covers from those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Barrier {
    /// The checkpoint that is being taken.
    pub checkpoint: CheckpointId,
    /// Tables are written whole, because their last increments may be lost.
    pub full: bool,
    /// Sinks finish their files, so that the commit leaves no output behind.
    pub closing: bool,
}

/// Row counts that are state like any other, so that a replay counts no row twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// Rows that a bolt has processed, or a spout has released.
    pub rows_in: u64,
    /// Rows that were emitted on the component's own streams.
    pub rows_out: u64,
    /// Rows that a sink has written.
    pub written_rows: u64,
    /// Rows that were dropped because the watermark had passed them.
    pub late_rows: u64,
    /// Records and rows that could not be read or computed as they were.
    pub bad_rows: u64,
    /// Rows that were dated too far past the clock to move the watermark.
    pub future_rows: u64,
    /// Rows that their source dropped before they were read.
    pub lost_rows: u64,
}

impl AddAssign for RowCounts {
    fn add_assign(&mut self, more: Self) {
        self.rows_in += more.rows_in;
        self.rows_out += more.rows_out;
        self.written_rows += more.written_rows;
        self.late_rows += more.late_rows;
        self.bad_rows += more.bad_rows;
        self.future_rows += more.future_rows;
        self.lost_rows += more.lost_rows;
    }
}

/// What a task knows besides its keyed tables.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskProgress {
    /// A bolt has fired its timers up to here, and a spout has promised as much.
    pub watermark: Watermark,
    /// Since the job first started.
    pub counts: RowCounts,
    /// `None` for a bolt, and for a spout that has no place to go back to.
    pub position: Option<Position>,
}

impl Default for TaskProgress {
    fn default() -> Self {
        Self { watermark: Watermark::START, counts: RowCounts::default(), position: None }
    }
}

/// How far a spout has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    /// In an input that is read one split after another.
    Reading {
        /// Where to go back to.
        bookmark: Bookmark,
        /// How much to skip from there.
        released: Released,
        /// The watermark of that split alone.
        split_watermark: Watermark,
        /// The rows that its pace has let through, since the job's clock read zero.
        paced: u64,
    },
    /// The whole input has been released.
    Ended,
    /// In a [log](isobar_dataflow::Log).
    Partitioned {
        /// Each partition's name, its next offset and its own watermark.
        partitions: Vec<(PartitionName, Offset, Watermark)>,
        /// The rows that its pace has let through, since the job's clock read zero.
        paced: u64,
    },
}

/// How much of the input after a bookmark has been released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Released {
    /// The records before an [offset](isobar_dataflow::Chunk::offsets).
    Before {
        /// That of the first record that has not been released, counted from the bookmark.
        offset: u64,
        /// The offsets of later bad records that have been reported already, as format 1 did.
        reported: Vec<u64>,
    },
    /// This many rows that had no bad field, as format 1 counted.
    SoundRows {
        /// Counted from the bookmark.
        rows: u64,
        /// The spout to count them with again, if it is not the job's own.
        counter: Option<Box<RowCounter>>,
    },
}

/// The spout that counted [`Released::SoundRows`]. One that reads other columns would find other records bad.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounter {
    /// The spout as it was then.
    pub operator: Operator,
    /// Its computed columns, where a failure also made a row bad.
    pub transforms: Vec<Operator>,
    /// A row with NULL there was bad.
    pub time_column: Option<usize>,
}

/// One task's part of a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    /// The task's watermark, counts and position at the barrier.
    pub task_progress: TaskProgress,
    /// The chunks of keyed state that it wrote.
    pub increment: Increment,
    /// See [`isobar_dataflow::Commit::set_has_output`].
    pub has_output: bool,
}

/// One component's part of a checkpoint. It does not depend on how many tasks there were.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ComponentState {
    /// See [`Lineage::id`](isobar_dataflow::Lineage::id).
    pub lineage: String,
    /// The highest watermark of its tasks, the sum of their counts, and a spout's position.
    pub task_progress: TaskProgress,
    /// The chunks of its keyed state, oldest first.
    pub extents: Vec<Extent>,
    /// Whether a sink has committed what the checkpoint covers.
    pub output: OutputStatus,
}

/// Gathers the tasks' parts of one checkpoint.
pub struct Collector {
    awaited: BTreeSet<TaskId>,
    components: Vec<ComponentState>,
}

impl Collector {
    /// `previous` is the checkpoint that the increments build on.
    pub fn new(previous: &[ComponentState], ownerships: &[Ownership]) -> Self {
        let blank = |component: &ComponentState| ComponentState {
            task_progress: TaskProgress::default(),
            output: OutputStatus::Committed,
            ..component.clone()
        };
        Self { awaited: all_tasks(ownerships).collect(), components: previous.iter().map(blank).collect() }
    }

    /// Returns the checkpoint once every task has saved its part.
    pub fn on_saved(&mut self, task: TaskId, saved: Saved) -> Option<Vec<ComponentState>> {
        assert!(self.awaited.remove(&task), "invariant: a task saves once for each barrier");
        let ComponentState { task_progress, extents, output, .. } = &mut self.components[task.component.0];
        if saved.has_output {
            *output = OutputStatus::Pending;
        }
        task_progress.watermark = task_progress.watermark.max(saved.task_progress.watermark);
        task_progress.counts += saved.task_progress.counts;
        task_progress.position = saved.task_progress.position;
        saved.increment.extend(extents);
        self.awaited.is_empty().then(|| std::mem::take(&mut self.components))
    }
}
