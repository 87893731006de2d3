//! How a spout's input is divided among its tasks.
//!
//! Each split falls in a key group, and the group's owner reads it. A task keeps its share for life: to move splits,
//! a step replaces all the spout's tasks, and gives each new one the positions of all the old ones. A recovery does
//! the same, so a spout has one way to start.

use isobar_operator_state::{GroupSet, Key, KeyGroup, KeyGroups};
use serde::{Deserialize, Serialize};

use crate::Bookmark;

/// The part of a spout's input that one task reads.
#[derive(Clone, Debug)]
pub struct Share {
    /// All those of the job.
    pub key_groups: KeyGroups,
    /// Those whose splits the task reads.
    pub owned: GroupSet,
    /// Whether a large split may be cut into ranges.
    pub may_cut: bool,
}

impl Default for Share {
    /// That of a spout's only task.
    fn default() -> Self {
        Self { key_groups: KeyGroups::DEFAULT, owned: KeyGroups::DEFAULT.all().collect(), may_cut: false }
    }
}

impl Share {
    /// Whether the spout has no other task.
    pub fn is_whole(&self) -> bool {
        self.owned.len() == self.key_groups.count()
    }

    /// The group of the split with this name, or of its nth range. Names that differ only in a number, as those of
    /// partitions and most files do, are in consecutive groups. So they fall to the tasks in turn.
    pub fn group_of(&self, name: &str, nth: u64) -> KeyGroup {
        let letters = name.replace(|letter: char| letter.is_ascii_digit(), "");
        let numbers =
            name.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        let start = self.key_groups.of(Key::new(letters.as_bytes())).index() as u64;
        self.key_groups.at(numbers.fold(start + nth, u64::wrapping_add))
    }

    /// Whether the task reads the split with this name.
    pub fn has(&self, name: &str) -> bool {
        self.owned.contains(&self.group_of(name, 0))
    }
}

/// How far all of a spout's earlier tasks had come.
#[derive(Clone, Debug, Default)]
pub struct SavedSplits {
    /// A place in each split that was being read.
    pub open: Vec<Bookmark>,
    /// What each task remembered of the splits that it had finished.
    pub finished: Vec<Bookmark>,
    /// Whether those tasks ran until just now, so that the input must seem the same as it did to them.
    pub is_handed_over: bool,
}

/// A task's own position, before its first read.
#[derive(Default)]
pub struct Resumed {
    /// The splits that it goes on in.
    pub open: Vec<ResumedSplit>,
    /// What it remembers of finished splits.
    pub finished: Option<Bookmark>,
}

/// A split that a task goes on in.
pub struct ResumedSplit {
    /// The [number](crate::Chunk::split) that its chunks will have.
    pub number: usize,
    /// Where they will start.
    pub bookmark: Bookmark,
    /// The position of that place in [`SavedSplits::open`], if some rows after it may have been released.
    pub saved_at: Option<usize>,
}

impl Resumed {
    /// For a task that reads its share as one split. It goes on from the saved place, if there was just one.
    pub fn as_one_split(bookmark: Bookmark, saved: &SavedSplits) -> Self {
        let saved_at = (saved.open.len() == 1).then_some(0);
        Self { open: vec![ResumedSplit { number: 0, bookmark, saved_at }], finished: None }
    }
}

/// What is left of one split.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unread {
    /// The group that it falls in.
    pub group: KeyGroup,
    /// About how much there is to read now.
    pub bytes: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_splits_are_in_consecutive_groups() {
        let share = Share::default();
        for pattern in ["orders/#", "in/2024/part-0000#.c000.json"] {
            let group = |number: usize| share.group_of(&pattern.replace('#', &number.to_string()), 0).index();
            assert!((0..20).all(|number| group(number) == (group(0) + number) % 128), "{pattern}");
        }
        assert_eq!(share.group_of("part-1.csv", 2), share.group_of("part-3.csv", 0));
    }
}
