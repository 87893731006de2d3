//! The numbers of the rows that one of a generator's tasks makes. Blocks of them fall to the key groups in turn.

use std::ops::Range;
use std::sync::Arc;

use isobar_dataflow::{KeyGroup, Share, Unread};
use serde::{Deserialize, Serialize};

/// As large as a usual batch.
const BLOCK: u64 = 8192;
/// What a generated row counts as, beside the bytes of a file.
const ROW_BYTES: u64 = 100;

/// Which numbers have been made, as it is stored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Made {
    /// All those below this one.
    Below(u64),
    /// Of the blocks of each key group, by its number, those below the second number.
    ByGroup(Vec<(usize, u64)>),
}

/// One task's way through the numbers, in rising order.
#[derive(Clone)]
pub struct Numbers {
    /// By key group, the number below which earlier tasks have made its blocks. `None` for those of other tasks.
    inherited: Arc<[Option<u64>]>,
    /// It has made all of its own below this.
    next: u64,
}

impl Default for Numbers {
    fn default() -> Self {
        Self::resume(&Share::default(), [])
    }
}

impl Numbers {
    /// Goes on after all that earlier tasks have `made`.
    pub fn resume(share: &Share, made: impl IntoIterator<Item = Made>) -> Self {
        let mut frontiers = vec![0; share.key_groups.count()];
        for made in made {
            match made {
                Made::Below(number) => frontiers.fill(number),
                Made::ByGroup(groups) => {
                    for (group, number) in groups {
                        frontiers[group] = number;
                    }
                }
            }
        }
        let own = share
            .key_groups
            .all()
            .zip(frontiers)
            .map(|(group, made)| share.owned.contains(&group).then_some(made));
        let inherited: Arc<[_]> = own.collect();
        Self { next: inherited.iter().flatten().copied().min().unwrap_or(0), inherited }
    }

    /// The next run of up to `rows` numbers below `end`. It is empty once there are none.
    pub fn take(&mut self, rows: usize, end: u64) -> Range<u64> {
        while self.next < end && !self.is_to_make(self.next) {
            self.next = self.frontier(self.next).unwrap_or(u64::MAX).min(block_end(self.next));
        }
        let start = self.next;
        let limit = end.min(start.saturating_add(rows as u64));
        while self.next < limit && self.is_to_make(self.next) {
            self.next = block_end(self.next).min(limit);
        }
        start..self.next
    }

    /// What this task has made once it is at `number`.
    pub fn made(&self, number: u64) -> Made {
        if self.inherited.iter().all(|made| made.is_some_and(|made| made <= number)) {
            return Made::Below(number);
        }
        let groups = self.inherited.iter().enumerate();
        Made::ByGroup(groups.filter_map(|(group, made)| Some((group, number.max((*made)?)))).collect())
    }

    /// The same for where it is now.
    pub fn made_so_far(&self) -> Made {
        self.made(self.next)
    }

    /// A generator that has no `end` never falls behind another task.
    pub fn unread(&self, end: Option<u64>) -> Vec<Unread> {
        let count = self.inherited.len() as u64;
        let unread = |(group, made): (KeyGroup, &Option<u64>)| {
            let left = end.map_or(0, |end| end.saturating_sub(self.next.max((*made).unwrap_or(0))));
            made.map(|_| Unread { group, bytes: (left / count).min(u32::MAX.into()) * ROW_BYTES })
        };
        isobar_dataflow::KeyGroups::MAX.all().zip(self.inherited.iter()).filter_map(unread).collect()
    }

    fn frontier(&self, number: u64) -> Option<u64> {
        self.inherited[(number / BLOCK) as usize % self.inherited.len()]
    }

    fn is_to_make(&self, number: u64) -> bool {
        self.frontier(number).is_some_and(|made| made <= number)
    }
}

fn block_end(number: u64) -> u64 {
    (number / BLOCK + 1) * BLOCK
}

#[cfg(test)]
mod tests {
    use isobar_dataflow::KeyGroups;
    use rand::prelude::*;

    use super::*;

    #[test]
    fn each_number_is_made_once_however_often_the_tasks_change() {
        let random = &mut StdRng::seed_from_u64(1);
        let key_groups = KeyGroups::new(6).unwrap();
        let end = 40 * BLOCK + 17;
        let mut made = Vec::new();
        let mut numbers = Vec::new();
        for generation in 0..=20 {
            let tasks = random.random_range(1..=4);
            let mut positions = Vec::new();
            for task in 0..tasks {
                let owned = key_groups.all().filter(|group| group.index() % tasks == task).collect();
                let mut own = Numbers::resume(&Share { key_groups, owned, may_cut: true }, made.clone());
                for _ in 0..if generation == 20 { 1000 } else { random.random_range(0..3) } {
                    numbers.extend(own.take(random.random_range(1..10_000), end));
                }
                positions.push(own.made_so_far());
            }
            made = positions;
        }
        numbers.sort();
        assert!(numbers.into_iter().eq(0..end));
    }
}
