//! A spout with a fixed number of splits, each of which has a plain spout of its own. The nth is in the nth key group.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{
    Bookmark, Chunk, Decode, Gauge, Reading, Replay, Result, Resumed, ResumedSplit, SavedSplits, Share,
    SplitEvent, Spout, TaskInfo, Unread, Wake,
};

/// Nothing is known of a split's size, so each counts as this much.
const ASSUMED_BYTES: u64 = 64 << 20;

/// How one task reads several splits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SplitOrder {
    /// Each to its end.
    OneByOne,
    /// A chunk of each in turn.
    SideBySide,
}

type Build = Box<dyn Fn(usize) -> Result<Box<dyn Spout>> + Send>;

/// The spout.
pub struct SplitSet {
    count: usize,
    order: SplitOrder,
    build: Build,
    task_info: TaskInfo,
    share: Share,
    /// The task's splits that have not ended, with their numbers. The first is read next.
    open: VecDeque<(usize, Box<dyn Spout>)>,
    /// Those that have.
    finished: BTreeSet<usize>,
}

/// A place in one split, as it is stored.
#[derive(Serialize, Deserialize)]
struct Place {
    split: usize,
    /// `None` at its start.
    inside: Option<Bookmark>,
}

impl SplitSet {
    /// `build` makes the spout of the split with this number, which is below `count`.
    pub fn new(
        count: usize,
        order: SplitOrder,
        build: impl Fn(usize) -> Result<Box<dyn Spout>> + Send + 'static,
    ) -> Self {
        Self {
            count,
            order,
            build: Box::new(build),
            task_info: TaskInfo::default(),
            share: Share::default(),
            open: VecDeque::new(),
            finished: BTreeSet::new(),
        }
    }

    fn end(&mut self, split: usize) -> Reading {
        self.finished.insert(split);
        let finished = Bookmark::new(&self.finished);
        let event = SplitEvent::Ended(Box::new(move || finished.clone()));
        Reading::Chunk(Box::new(move || Ok(Chunk::of_event(split, event))))
    }
}

/// Marks a chunk and its bookmarks as those of one split.
fn in_split(split: usize, decode: Decode) -> Decode {
    let mark = move |replay: Replay| -> Replay {
        Box::new(move |offset| {
            let (inside, offset) = replay(offset);
            (Bookmark::new(&Place { split, inside: Some(inside) }), offset)
        })
    };
    Box::new(move || decode().map(|chunk| Chunk { split, replay: chunk.replay.map(mark), ..chunk }))
}

impl Spout for SplitSet {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.task_info = task_info;
        None
    }

    fn resume(&mut self, share: &Share, saved: &SavedSplits) -> Result<Resumed> {
        let is_own = |split: &usize| share.owned.contains(&share.key_groups.at(*split as u64));
        for finished in &saved.finished {
            self.finished.extend(finished.read::<Vec<usize>>()?.into_iter().filter(is_own));
        }
        let places = saved.open.iter().map(Bookmark::read).collect::<Result<Vec<Place>>>()?;
        let mut resumed = Resumed { open: Vec::new(), finished: Some(Bookmark::new(&self.finished)) };
        for split in (0..self.count).filter(|split| is_own(split) && !self.finished.contains(split)) {
            let saved_at = places.iter().position(|place| place.split == split);
            let inside = saved_at.and_then(|at| places[at].inside.clone());
            let mut spout = (self.build)(split)?;
            spout.open(self.task_info.clone());
            if let Some(bookmark) = &inside {
                spout.seek(bookmark)?;
            }
            self.open.push_back((split, spout));
            resumed.open.push(ResumedSplit {
                number: split,
                bookmark: Bookmark::new(&Place { split, inside }),
                saved_at,
            });
        }
        self.share = share.clone();
        Ok(resumed)
    }

    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        for _ in 0..self.open.len() {
            let (split, spout) = &mut self.open[0];
            let split = *split;
            let reading = match spout.read(rows, wake)? {
                Reading::Ended => {
                    self.open.pop_front();
                    return Ok(self.end(split));
                }
                Reading::Chunk(decode) => Reading::Chunk(in_split(split, decode)),
                Reading::Waiting => Reading::Waiting,
            };
            if self.order == SplitOrder::OneByOne {
                return Ok(reading);
            }
            self.open.rotate_left(1);
            if !matches!(reading, Reading::Waiting) {
                return Ok(reading);
            }
        }
        Ok(if self.open.is_empty() { Reading::Ended } else { Reading::Waiting })
    }

    fn unread(&self) -> Option<Vec<Unread>> {
        let unread =
            |split: usize| Unread { group: self.share.key_groups.at(split as u64), bytes: ASSUMED_BYTES };
        Some(self.open.iter().map(|(split, _)| unread(*split)).collect())
    }
}
