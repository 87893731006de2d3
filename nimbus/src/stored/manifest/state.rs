//! How far each component has come and where its chunks are, in version 2 of the manifest.

use std::sync::Arc;

use isobar_dataflow::{self as dataflow};
use isobar_operator_state::{self as state, files};
use isobar_protocol as protocol;

use serde::{Deserialize, Serialize};

use super::plan::{Plan, Sizing};
use super::topology::Operator;
use isobar_stored::{StoredAs, stored};

stored!(struct Snapshot for crate::snapshot::Snapshot {
    taken: u64,
    epoch: u64,
    plan: Plan,
    sizing: Option<Sizing>,
    components: Vec<ComponentState>,
    rollback: Option<Box<Snapshot>>,
});

stored!(struct ComponentState for protocol::ComponentState {
    lineage: String,
    standpoint: Standpoint,
    extents: Vec<Extent>,
    output: OutputStatus,
});

stored!(enum OutputStatus for dataflow::OutputStatus { Committed, Pending, Superseded });

stored!(struct Standpoint for protocol::Standpoint { watermark: Watermark, tally: Tally, position: Option<Position> });

stored!(struct Tally for protocol::Tally {
    rows_in: u64,
    rows_out: u64,
    written_rows: u64,
    late_rows: u64,
    bad_rows: u64,
    future_rows: u64,
    lost_rows: u64,
});

stored!(enum Position for protocol::Position {
    Reading { bookmark: Bookmark, released: Released, split_watermark: Watermark, paced: u64 },
    Ended,
    Partitioned { partitions: Vec<Partition>, paced: u64 },
});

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

/// Its name, offset and watermark.
#[derive(Serialize, Deserialize)]
pub struct Partition(Arc<str>, Offset, i64);

#[derive(Serialize, Deserialize)]
pub struct Watermark(i64);

#[derive(Serialize, Deserialize)]
struct KeyGroup(usize);

#[derive(Serialize, Deserialize)]
pub struct Bookmark(String);

impl StoredAs<(Arc<str>, dataflow::Offset, dataflow::Watermark)> for Partition {
    fn store((name, offset, watermark): &(Arc<str>, dataflow::Offset, dataflow::Watermark)) -> Self {
        Self(name.clone(), Offset::store(offset), watermark.0)
    }

    fn load(self) -> Result<(Arc<str>, dataflow::Offset, dataflow::Watermark), String> {
        Ok((self.0, self.1.load()?, dataflow::Watermark(self.2)))
    }
}

impl StoredAs<dataflow::Watermark> for Watermark {
    fn store(watermark: &dataflow::Watermark) -> Self {
        Self(watermark.0)
    }

    fn load(self) -> Result<dataflow::Watermark, String> {
        Ok(dataflow::Watermark(self.0))
    }
}

impl StoredAs<dataflow::Bookmark> for Bookmark {
    fn store(bookmark: &dataflow::Bookmark) -> Self {
        Self(bookmark.0.clone())
    }

    fn load(self) -> Result<dataflow::Bookmark, String> {
        Ok(dataflow::Bookmark(self.0))
    }
}

impl StoredAs<state::KeyGroup> for KeyGroup {
    fn store(group: &state::KeyGroup) -> Self {
        Self(group.index())
    }

    fn load(self) -> Result<state::KeyGroup, String> {
        state::KeyGroup::all().nth(self.0).ok_or_else(|| format!("there is no key group {}", self.0))
    }
}
