//! The stored form of each sink's state, as postcard, and of a generator's position, as JSON.
//!
//! Only the outbox differs between versions 1 and 2 of a chunk. Files and PostgreSQL each have a module
//! `position`.

use std::collections::BTreeMap;

use crate::numbers::Made;
use isobar_dataflow::{Batch, Lineage};
use isobar_operator_state::Stored;
use isobar_stored::layout;

use crate::buffered_sink::outbox::{Epoch, Outbox, Transaction};
use crate::filesystem::parts::{Part, PartStatus, Parts};
use crate::filesystem::success::UnmarkedPartitions;
use crate::nexmark::EventPosition;
use crate::results::Copies;

layout!(
    struct Parts {
        lineage: Lineage,
        extension: String,
        next_number: u64,
        list: Vec<Part>,
        unmarked: UnmarkedPartitions,
    }
);

layout!(
    struct Part {
        folder: String,
        number: u64,
        bytes: u64,
        opened_at: i64,
        stage: PartStatus,
    }
);

layout!(
    enum PartStatus {
        Open,
        Full,
        Pending,
        Merged,
    }
);

layout!(
    struct UnmarkedPartitions {
        waiting: BTreeMap<String, i64>,
        complete: Vec<String>,
    }
);

layout!(
    struct Copies(i64);
);

layout!(
    struct EventPosition {
        made: Made,
        start: Option<i64>,
    }
);

layout!(
    struct Outbox {
        writer: Lineage,
        waiting: Vec<Batch>,
        waiting_bytes: usize,
        closed: u64,
        epochs: Vec<Epoch>,
        covered: usize,
    }
);

layout!(
    struct Epoch {
        lineage: String,
        number: u64,
        rows: Batch,
        transaction: Transaction,
    }
);

layout!(
    enum Transaction {
        None,
        Named(String),
        Unrecorded,
    }
);

impl Stored for Outbox {
    fn is_vacant(&self) -> bool {
        self.writer == Lineage::default()
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        outbox_from_version_1(bytes)
    }

    fn heap_bytes(&self) -> usize {
        self.waiting_bytes + self.epochs.iter().map(|epoch| epoch.rows.bytes()).sum::<usize>()
    }
}

/// Its fields in their order, with an epoch's in a tuple.
type OutboxVersion1 = (Lineage, Vec<Batch>, usize, u64, Vec<(String, u64, Batch)>, usize);

/// Also gives the bytes that follow it.
fn outbox_from_version_1(bytes: &[u8]) -> postcard::Result<(Outbox, &[u8])> {
    let (stored, rest) = postcard::take_from_bytes::<OutboxVersion1>(bytes)?;
    let (writer, waiting, waiting_bytes, closed, epochs, covered) = stored;
    let epoch =
        |(lineage, number, rows)| Epoch { lineage, number, rows, transaction: Transaction::Unrecorded };
    let epochs = epochs.into_iter().map(epoch).collect();

    Ok((Outbox { writer, waiting, waiting_bytes, closed, epochs, covered }, rest))
}
