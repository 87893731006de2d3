//! The tables of the key groups that one task owns.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::{GroupSet, Key, KeyGroup, Stored, Table};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateSize {
    pub keys: u64,
    pub bytes: u64,
}

impl Add for StateSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { keys: self.keys + other.keys, bytes: self.bytes + other.bytes }
    }
}

impl Sum for StateSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// Key groups on their way to another task, with their timers and dirty marks.
pub struct Parcel {
    pub size: StateSize,
    tables: Box<dyn Any + Send>,
}

type Tables<V> = Vec<(KeyGroup, Box<Table<V>>)>;

pub struct KeyedState<V> {
    /// By group; `None` where another task is the owner.
    tables: Vec<Option<Box<Table<V>>>>,
}

impl<V: Stored> KeyedState<V> {
    pub fn new(owned: GroupSet) -> Self {
        Self { tables: KeyGroup::all().map(|group| owned.contains(group).then(Box::default)).collect() }
    }

    /// The table of a group that this task owns.
    pub fn table(&mut self, group: KeyGroup) -> &mut Table<V> {
        self.tables[group.index()]
            .as_mut()
            .expect("invariant: a task touches only the key groups that it owns")
    }

    /// Lets `change` edit the key's value.
    pub fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut V) -> R) -> R {
        self.table(key.group()).update(key, change)
    }

    /// Visits each key whose timer is at or before `watermark`, in timer order across all groups.
    /// `fire` must move the timer on or clear it; a key that is still due is visited again.
    pub fn fire(&mut self, watermark: i64, mut fire: impl FnMut(&[u8], &mut V)) {
        let due = |table: &Table<V>, group| {
            table.next_timer().filter(|time| *time <= watermark).map(|time| Reverse((time, group)))
        };
        let owned = KeyGroup::all().zip(&self.tables);
        let mut queue: BinaryHeap<_> =
            owned.filter_map(|(group, table)| due(table.as_ref()?, group)).collect();
        while let Some(Reverse((_, group))) = queue.pop() {
            let table = self.table(group);
            table.fire_next(&mut fire);
            queue.extend(due(table, group));
        }
    }

    pub fn size(&self) -> StateSize {
        self.tables.iter().flatten().map(|table| table.size()).sum()
    }

    /// Gives up `groups`. Nothing of them stays behind.
    pub fn take(&mut self, groups: GroupSet) -> Parcel {
        let mut take = |group: KeyGroup| self.tables[group.index()].take();
        let tables: Tables<V> = groups
            .iter()
            .map(|group| (group, take(group).expect("invariant: only the owner hands a key group over")))
            .collect();
        Parcel { size: tables.iter().map(|(_, table)| table.size()).sum(), tables: Box::new(tables) }
    }

    pub fn install(&mut self, parcel: Parcel) {
        let tables = parcel.tables.downcast::<Tables<V>>().expect("invariant: state stays in its component");
        for (group, table) in *tables {
            let previous = self.tables[group.index()].replace(table);
            assert!(previous.is_none(), "invariant: a key group has one owner");
        }
    }
}
