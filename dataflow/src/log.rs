//! What a spout must do besides if it reads a log: partitions that grow side by side, as in Kafka.
//!
//! Each of its chunks holds rows of one partition, and is released whole. The runtime keeps an offset
//! and a watermark for each partition, and holds back those that run ahead of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Share;

/// Tells one partition from all the others that a spout reads.
pub type PartitionName = Arc<str>;
/// How far each partition has been read.
pub type Offsets = BTreeMap<PartitionName, Offset>;

/// The side of a spout by which the runtime steers its partitions.
pub trait Log {
    /// Comes before the first read. The offsets are those of all tasks. With none, it starts where its options say.
    fn start(&mut self, share: &Share, saved: Option<Offsets>, idle_timeout: Option<Duration>);

    /// These partitions, and no others, are not to be read for now.
    fn pause(&mut self, ahead: BTreeSet<PartitionName>);

    /// A complete checkpoint, which outlives the process, covers everything before these offsets.
    /// The job ends after the `last` one.
    fn commit(&mut self, offsets: &Offsets, last: bool);
}

/// A place in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset {
    /// The offset of the first record that has not been read.
    pub next: i64,
    /// The first offset that a bounded table leaves out.
    pub stop: Option<i64>,
    /// Tells the log from an earlier one with its name, if the service can.
    pub log_id: Option<u64>,
}

/// How a partition stands after a chunk.
#[derive(Clone, Debug)]
pub struct PartitionMark {
    /// The one that this is about.
    pub partition: PartitionName,
    /// Where reading goes on.
    pub offset: Offset,
    /// Whether it has more.
    pub flow: PartitionStatus,
}

/// Whether a partition has more rows, which decides whether it holds the watermark and the others back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionStatus {
    /// It holds rows that have not been read.
    Behind,
    /// All that it holds has been read, and more may come.
    CaughtUp,
    /// The log itself has said that it got no row for the idle timeout. Not being read does not count.
    Idle,
    /// It has been read up to its [stop](Offset::stop).
    Ended,
    /// Another task reads it. The offset is where it starts, should that task not have found out by the next checkpoint.
    Foreign,
}
