//! What a checkpoint holds of each component, and nimbus's side of taking one.

use std::collections::BTreeSet;
use std::ops::AddAssign;

use isobar_dataflow::{CheckpointId, Conversion, OutputStatus, Watermark};
use isobar_operator_state::files::{Extent, Increment};
use serde::{Deserialize, Serialize};

use crate::{Ownership, Position, TaskId, all_tasks};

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
    /// `None` for a bolt, and for a spout that has not run yet.
    pub position: Option<Position>,
}

impl TaskProgress {
    /// That of a whole component, from those of its tasks.
    pub fn merged(tasks: Vec<Self>) -> Self {
        // A bolt's tasks have fired timers up to the highest watermark. A spout can promise only what all its readers have.
        let reading =
            tasks.iter().filter(|task| task.position.as_ref().is_some_and(|position| !position.has_ended));
        let highest = tasks.iter().map(|task| task.watermark).max();
        let watermark = reading.map(|task| task.watermark).min().or(highest).unwrap_or(Watermark::START);
        let mut counts = RowCounts::default();
        for task in &tasks {
            counts += task.counts;
        }
        let position = Position::merged(tasks.into_iter().filter_map(|task| task.position));
        Self { watermark, counts, position }
    }
}

impl Default for TaskProgress {
    fn default() -> Self {
        Self { watermark: Watermark::START, counts: RowCounts::default(), position: None }
    }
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
    /// Whether the component first ran under format 1.
    pub is_from_version_1: bool,
    /// That of all its tasks, [merged](TaskProgress::merged).
    pub task_progress: TaskProgress,
    /// The chunks of its keyed state, oldest first.
    pub extents: Vec<Extent>,
    /// Whether a sink has committed what the checkpoint covers.
    pub output: OutputStatus,
    /// What must be done to state that an earlier plan stored.
    pub conversion: Conversion,
}

/// Gathers the tasks' parts of one checkpoint.
pub struct Collector {
    awaited: BTreeSet<TaskId>,
    components: Vec<ComponentState>,
    /// By component, that of each task which has saved its part.
    task_progress: Vec<Vec<TaskProgress>>,
}

impl Collector {
    /// `previous` is the checkpoint that the increments build on.
    pub fn new(previous: &[ComponentState], ownerships: &[Ownership]) -> Self {
        let blank = |component: &ComponentState| ComponentState {
            output: OutputStatus::Committed,
            conversion: Conversion::default(),
            ..component.clone()
        };
        Self {
            awaited: all_tasks(ownerships).collect(),
            components: previous.iter().map(blank).collect(),
            task_progress: vec![Vec::new(); previous.len()],
        }
    }

    /// Returns the checkpoint once every task has saved its part.
    pub fn on_saved(&mut self, task: TaskId, saved: Saved) -> Option<Vec<ComponentState>> {
        assert!(self.awaited.remove(&task), "invariant: a task saves once for each barrier");
        let ComponentState { extents, output, .. } = &mut self.components[task.component.0];
        if saved.has_output {
            *output = OutputStatus::Pending;
        }
        saved.increment.extend(extents);
        self.task_progress[task.component.0].push(saved.task_progress);
        if !self.awaited.is_empty() {
            return None;
        }
        for (component, tasks) in self.components.iter_mut().zip(self.task_progress.drain(..)) {
            component.task_progress = TaskProgress::merged(tasks);
        }
        Some(std::mem::take(&mut self.components))
    }
}
