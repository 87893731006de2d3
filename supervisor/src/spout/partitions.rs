//! How far each partition of a log has been released, and what that makes of the spout's watermark.

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::{Offset, Offsets, PartitionMark, PartitionName, PartitionStatus, Watermark};
use isobar_protocol::{PartitionPosition, Progress, Status};

#[derive(Default)]
pub struct Partitions {
    /// `None` until the log has said which there are.
    known: Option<BTreeMap<PartitionName, Partition>>,
    /// Where other tasks' partitions start.
    pub foreign: Vec<PartitionPosition>,
    /// The offsets at the last barrier.
    pub covered: Offsets,
}

struct Partition {
    offset: Offset,
    watermark: Watermark,
    flow: PartitionStatus,
}

impl Partitions {
    pub fn restore(&mut self, saved: impl Iterator<Item = PartitionPosition>) {
        let restored = |PartitionPosition { name, offset, watermark }| {
            (name, Partition { offset, watermark, flow: PartitionStatus::Behind })
        };
        self.known = Some(saved.map(restored).collect());
    }

    pub fn save(&self) -> Option<Vec<PartitionPosition>> {
        let position = |(name, partition): (&PartitionName, &Partition)| PartitionPosition {
            name: name.clone(),
            offset: partition.offset,
            watermark: partition.watermark,
        };
        Some(self.known.as_ref()?.iter().map(position).collect())
    }

    pub fn offsets(&self) -> Offsets {
        self.all().map(|(name, partition)| (name.clone(), partition.offset)).collect()
    }

    pub fn are_known(&self) -> bool {
        self.known.is_some()
    }

    /// Takes in a chunk's marks, and gives the watermark of the partition that its rows are from.
    pub fn mark(&mut self, marks: Vec<PartitionMark>) -> Option<&mut Watermark> {
        let known = self.known.get_or_insert_default();
        let first = marks.first().map(|mark| mark.partition.clone());
        for PartitionMark { partition, offset, flow } in marks {
            if flow == PartitionStatus::Foreign {
                self.foreign.push(PartitionPosition { name: partition, offset, watermark: Watermark::START });
                continue;
            }
            let watermark = known.get(&partition).map_or(Watermark::START, |before| before.watermark);
            known.insert(partition, Partition { offset, watermark, flow });
        }
        known.get_mut(&first?).map(|partition| &mut partition.watermark)
    }

    /// With no partition that holds the watermark the spout is idle. Only the log itself says that it has ended.
    pub fn progress(&self) -> Progress {
        let status = |flow| if is_active(flow) { Status::Active } else { Status::Idle };
        let each = self.all().map(|(_, partition)| Progress {
            watermark: partition.watermark,
            status: status(partition.flow),
        });
        let combined = Progress::combine(each);
        Progress {
            status: if combined.status == Status::Active { Status::Active } else { Status::Idle },
            ..combined
        }
    }

    /// The name and the next offset of the one that holds the watermark.
    pub fn slowest(&self) -> Option<(PartitionName, i64)> {
        let active = self.all().filter(|(_, partition)| is_active(partition.flow));
        let (name, partition) = active.min_by_key(|(_, partition)| partition.watermark)?;
        Some((name.clone(), partition.offset.next))
    }

    /// The lowest watermark among the partitions that hold others back.
    pub fn floor(&self, strict: bool) -> Watermark {
        let holding = self.all().filter(|(_, partition)| {
            partition.flow == PartitionStatus::Behind || strict && partition.flow == PartitionStatus::CaughtUp
        });
        let nobody = if self.are_known() { Watermark::END } else { Watermark::START };
        holding.map(|(_, partition)| partition.watermark).min().unwrap_or(nobody)
    }

    pub fn ahead_of(&self, limit: Watermark) -> BTreeSet<PartitionName> {
        self.all()
            .filter(|(_, partition)| partition.watermark > limit)
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn all(&self) -> impl Iterator<Item = (&PartitionName, &Partition)> + Clone {
        self.known.iter().flatten()
    }
}

fn is_active(flow: PartitionStatus) -> bool {
    matches!(flow, PartitionStatus::Behind | PartitionStatus::CaughtUp)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partitions(each: &[(i64, PartitionStatus)]) -> Partitions {
        let mut partitions = Partitions::default();
        partitions.mark(Vec::new());
        for (at, &(time, flow)) in each.iter().enumerate() {
            let mark = PartitionMark {
                partition: at.to_string().into(),
                offset: Offset { next: 0, stop: None, log_id: None },
                flow,
            };
            *partitions.mark(vec![mark]).unwrap() = Watermark(time);
        }
        partitions
    }

    #[test]
    fn a_reader_with_no_partition_is_idle_at_once() {
        assert_eq!(partitions(&[]).progress().status, Status::Idle);
    }

    #[test]
    fn a_quiet_partition_holds_the_watermark_until_it_is_idle_but_holds_no_other_partition_back() {
        let all = partitions(&[
            (1, PartitionStatus::Idle),
            (2, PartitionStatus::CaughtUp),
            (3, PartitionStatus::Behind),
            (4, PartitionStatus::Behind),
        ]);
        assert_eq!(all.progress(), Progress::active(Watermark(2)));
        assert_eq!(all.ahead_of(all.floor(false)), ["3".into()].into());
        assert_eq!(all.ahead_of(all.floor(true)), ["2".into(), "3".into()].into());
    }
}
