//! How far each component has come and where its chunks are, in version 2 of the manifest.

use std::sync::Arc;

use isobar_dataflow as dataflow;
use isobar_operator_state::{self as state, files};
use isobar_protocol as protocol;
use isobar_stored::{LoadError, StoredAs, stored};
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Sizing};
use super::topology::{Operator, Type};

stored!(struct JobSnapshot for crate::checkpoints::JobSnapshot {
    taken: CheckpointId,
    epoch: Epoch,
    plan: Plan,
    sizing: Option<Sizing>,
    components: Vec<ComponentState>,
    rollback: Option<Box<JobSnapshot>>,
});

stored!(struct ComponentState for protocol::ComponentState {
    lineage: String,
    is_from_version_1: bool,
    #[serde(rename = "standpoint")]
    task_progress: TaskProgress,
    extents: Vec<Extent>,
    output: OutputStatus,
    #[serde(default)]
    conversion: Conversion,
});

stored!(#[derive(Default)] struct Conversion for dataflow::Conversion {
    rows: Vec<Option<RowConversion>>,
    accumulators: Option<Vec<Option<EarlierAccumulator>>>,
    correction: Option<Correction>,
});

stored!(struct RowConversion for dataflow::RowConversion { kinds: Vec<Type>, transform: Operator });
stored!(struct EarlierAccumulator for dataflow::EarlierAccumulator { position: usize, argument: Type });
stored!(struct Correction for dataflow::Correction { earlier: Option<EarlierOutput>, key: Vec<usize>, repeats: bool });
stored!(struct EarlierOutput for dataflow::EarlierOutput { operator: Operator, transforms: Vec<Operator> });

stored!(enum OutputStatus for dataflow::OutputStatus { Committed, Pending, Superseded });

stored!(struct TaskProgress for protocol::TaskProgress {
    watermark: Watermark,
    #[serde(rename = "tally")]
    counts: RowCounts,
    position: Option<Position>,
});

stored!(struct RowCounts for protocol::RowCounts {
    rows_in: u64,
    rows_out: u64,
    written_rows: u64,
    late_rows: u64,
    bad_rows: u64,
    future_rows: u64,
    lost_rows: u64,
});

stored!(struct Position for protocol::Position {
    splits: Vec<SplitPosition>,
    finished: Vec<Bookmark>,
    partitions: Option<Vec<PartitionPosition>>,
    paced: u64,
    has_ended: bool,
} without foreign);

stored!(struct SplitPosition for protocol::SplitPosition { bookmark: Bookmark, released: Released, watermark: Watermark });

stored!(struct PartitionPosition for protocol::PartitionPosition { name: Arc<str>, offset: Offset, watermark: Watermark });

stored!(enum Released for protocol::Released {
    Before { offset: u64, reported: Vec<u64> },
    SoundRows { rows: u64, counter: Option<Box<RowCounter>> },
});

stored!(struct RowCounter for protocol::RowCounter {
    operator: Operator,
    transforms: Vec<Operator>,
    time_column: Option<usize>,
});

stored!(struct Offset for dataflow::Offset { next: i64, stop: Option<i64>, log_id: Option<u64> });

stored!(struct Extent for files::Extent { group: KeyGroup, file: String, start: u64, end: u64 });

stored!(struct Watermark(i64) for dataflow::Watermark);
stored!(struct Bookmark(String) for dataflow::Bookmark);
stored!(struct Epoch(u64) for dataflow::Epoch);
stored!(struct CheckpointId(u64) for dataflow::CheckpointId);

#[derive(Serialize, Deserialize)]
struct KeyGroup(usize);

impl StoredAs<state::KeyGroup> for KeyGroup {
    fn store(group: &state::KeyGroup) -> Self {
        Self(group.index())
    }

    fn load(self) -> Result<state::KeyGroup, LoadError> {
        state::KeyGroups::MAX
            .all()
            .nth(self.0)
            .ok_or_else(|| LoadError::new(format!("there is no key group {}", self.0)))
    }
}
