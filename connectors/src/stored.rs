//! The stored form of each sink's state, as postcard, and of a generator's position, as JSON.
//!
//! Only the outbox differs between versions 1 and 2 of a chunk. Files and PostgreSQL each have a module `position`.

use std::collections::BTreeMap;

use isobar_dataflow::{Batch, Lineage};
use isobar_stored::layout;

use crate::buffered_sink::outbox::{Epoch, Outbox, Transaction};
use crate::filesystem::parts::{Part, PartStatus, Parts};
use crate::filesystem::success::Unmarked;
use crate::format::encode::Bytes;
use crate::nexmark::Place;
use crate::results::Copies;

layout!(
    struct Parts {
        lineage: Lineage,
        extension: String,
        next_number: u64,
        list: Vec<Part>,
        unmarked: Unmarked,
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
    }
);

layout!(
    struct Unmarked {
        waiting: BTreeMap<String, i64>,
        complete: Vec<String>,
    }
);

layout!(
    struct Copies(i64);
);

layout!(
    struct Place {
        made: u64,
        start: Option<i64>,
    }
);

layout!(
    enum Bytes {
        AsFlink,
        AsVersion1,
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
        key_bytes: Bytes,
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

/// Its fields in their order, with an epoch's in a tuple.
type OutboxVersion1 = (Lineage, Vec<Batch>, usize, u64, Vec<(String, u64, Batch)>, usize);

/// Also gives the bytes that follow it.
pub fn outbox_from_version_1(bytes: &[u8]) -> postcard::Result<(Outbox, &[u8])> {
    let (stored, rest) = postcard::take_from_bytes::<OutboxVersion1>(bytes)?;
    let (writer, waiting, waiting_bytes, closed, epochs, covered) = stored;
    let epoch =
        |(lineage, number, rows)| Epoch { lineage, number, rows, transaction: Transaction::Unrecorded };
    let epochs = epochs.into_iter().map(epoch).collect();
    let key_bytes = Bytes::AsVersion1;
    Ok((Outbox { writer, waiting, waiting_bytes, closed, epochs, covered, key_bytes }, rest))
}
