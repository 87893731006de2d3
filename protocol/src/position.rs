//! How far a spout has come. The position of a whole spout is those of its tasks put together.

use isobar_dataflow::{Bookmark, Offset, Operator, PartitionName, Watermark};
use serde::{Deserialize, Serialize};

/// How far a spout, or one of its tasks, has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The splits that are being read.
    pub splits: Vec<SplitPosition>,
    /// What each task remembers of the splits that it has finished.
    pub finished: Vec<Bookmark>,
    /// Those of a [log](isobar_dataflow::Log), once it has said which there are.
    pub partitions: Option<Vec<PartitionPosition>>,
    /// Where other tasks' partitions start. That counts for one whose own task has not found it yet.
    pub foreign: Vec<PartitionPosition>,
    /// The rows that its pace has let through, since the job's clock read zero.
    pub paced: u64,
    /// Whether the whole input has been released.
    pub has_ended: bool,
}

/// How far one split has been released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitPosition {
    /// Where to go back to.
    pub bookmark: Bookmark,
    /// How much to skip from there.
    pub released: Released,
    /// That of the split alone.
    pub watermark: Watermark,
}

/// How far one partition has been released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionPosition {
    /// Tells it from the spout's other partitions.
    pub name: PartitionName,
    /// Where reading goes on.
    pub offset: Offset,
    /// That of the partition alone.
    pub watermark: Watermark,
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

impl Released {
    /// None of it.
    pub const NOTHING: Self = Self::Before { offset: 0, reported: Vec::new() };
}

impl Position {
    /// That of a spout whose tasks have these. `None` if it has none.
    pub fn merged(tasks: impl Iterator<Item = Self>) -> Option<Self> {
        let mut whole = tasks.reduce(Self::join)?;

        if let Some(partitions) = &mut whole.partitions {
            // Of two with one name the first stays: the reader's own, or else the earliest start.
            whole.foreign.sort_by_key(|partition| partition.offset.next);
            partitions.append(&mut whole.foreign);
            partitions.sort_by(|first, second| first.name.cmp(&second.name));
            partitions.dedup_by(|second, first| second.name == first.name);
        }
        // A log's offsets are still to be committed.
        Some(if whole.has_ended {
            Self { has_ended: true, partitions: whole.partitions, ..Self::default() }
        } else {
            whole
        })
    }

    fn join(mut self, mut other: Self) -> Self {
        self.splits.append(&mut other.splits);
        self.finished.append(&mut other.finished);
        self.foreign.append(&mut other.foreign);
        if let Some(mut partitions) = other.partitions {
            self.partitions.get_or_insert_default().append(&mut partitions);
        }
        Self { paced: self.paced.min(other.paced), has_ended: self.has_ended && other.has_ended, ..self }
    }

    /// Whether it is of format 1, which only one task can go on from.
    pub fn counts_rows(&self) -> bool {
        self.splits.iter().any(|split| matches!(split.released, Released::SoundRows { .. }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offsets: &[(&str, i64)]) -> Vec<PartitionPosition> {
        let position = |&(name, next): &(&str, i64)| PartitionPosition {
            name: name.into(),
            offset: Offset { next, stop: None, log_id: None },
            watermark: Watermark::START,
        };
        offsets.iter().map(position).collect()
    }

    #[test]
    fn a_partition_whose_task_has_not_found_it_starts_where_the_others_saw_it_first() {
        let task = |own, foreign| Position {
            partitions: Some(at(own)),
            foreign: at(foreign),
            ..Position::default()
        };
        let tasks = [
            task(&[("a", 102)], &[("b", 7), ("c", 55)]),
            task(&[("b", 9)], &[("a", 105), ("c", 50)]),
            Position::default(),
        ];
        let merged = Position::merged(tasks.into_iter()).unwrap();
        assert_eq!(merged.partitions.unwrap(), at(&[("a", 102), ("b", 9), ("c", 50)]));
    }
}
