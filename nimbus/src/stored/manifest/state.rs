//! How far each component has come and where its chunks are, in version 2 of the manifest.

use std::sync::Arc;

use isobar_dataflow::{self as dataflow, Bookmark, Watermark};
use isobar_operator_state::{KeyGroup, files};
use isobar_protocol as protocol;

use super::plan::{Plan, Sizing};
use crate::stored::{StoredAs, stored};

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

stored!(struct Standpoint for protocol::Standpoint { watermark: i64, tally: Tally, position: Option<Position> });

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
    Reading { bookmark: String, released: Released, split_watermark: i64, paced: u64 },
    Ended,
    Partitioned { partitions: Vec<Partition>, paced: u64 },
});

stored!(enum Released for protocol::Released { Before(offset: u64), SoundRows(rows: u64) });

stored!(struct Offset for dataflow::Offset { next: i64, stop: Option<i64>, log_id: Option<u64> });

stored!(struct Extent for files::Extent { group: usize, file: String, start: u64, end: u64 });

/// Its name, offset and watermark.
type Partition = (Arc<str>, Offset, i64);

impl StoredAs<(Arc<str>, dataflow::Offset, Watermark)> for Partition {
    fn store((name, offset, watermark): &(Arc<str>, dataflow::Offset, Watermark)) -> Self {
        (name.clone(), Offset::store(offset), watermark.0)
    }

    fn load(self) -> Result<(Arc<str>, dataflow::Offset, Watermark), String> {
        Ok((self.0, self.1.load()?, Watermark(self.2)))
    }
}

impl StoredAs<Watermark> for i64 {
    fn store(watermark: &Watermark) -> Self {
        watermark.0
    }

    fn load(self) -> Result<Watermark, String> {
        Ok(Watermark(self))
    }
}

impl StoredAs<Bookmark> for String {
    fn store(bookmark: &Bookmark) -> Self {
        bookmark.0.clone()
    }

    fn load(self) -> Result<Bookmark, String> {
        Ok(Bookmark(self))
    }
}

impl StoredAs<KeyGroup> for usize {
    fn store(group: &KeyGroup) -> Self {
        group.index()
    }

    fn load(self) -> Result<KeyGroup, String> {
        KeyGroup::all().nth(self).ok_or_else(|| format!("there is no key group {self}"))
    }
}
