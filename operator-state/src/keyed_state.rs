//! The tables of the key groups that one task owns.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::black_box;

use smallvec::SmallVec;

use crate::ages::Age;
use crate::{
    Chunks, GroupSet, Key, KeyGroup, KeyGroups, Result, Runs, Scope, StateSize, Stored, Table, TableSnapshot,
    Unsaved,
};

/// State that is larger than this, a core's cache, is fetched ahead.
const CACHE_BYTES: u64 = 1 << 20;
/// How many keys are fetched at a time.
const FETCHED: usize = 64;
/// A batch with fewer keys gains nothing by it.
const FEWEST_FETCHED: usize = 8;
/// Timers fire this many at a time, so that their output can leave in between.
const FIRED_A_CALL: usize = 8192;

type Fetched<T> = SmallVec<[T; FETCHED]>;

/// Key groups on their way to another task, with their timers and dirty marks.
pub type MovedTables = Box<dyn State>;

/// What the runtime does with a bolt's state, whose type it does not know.
pub trait State: Any + Send {
    /// The key groups that it has tables for.
    fn groups(&self) -> GroupSet;
    /// That of all those tables together.
    fn size(&self) -> StateSize;

    /// Gives up `groups`. Nothing of them stays behind.
    fn take(&mut self, groups: &GroupSet) -> MovedTables;
    /// Takes over groups that another task of the same component has given up.
    fn install(&mut self, moved: MovedTables);
    /// Empty tables of the same type, to load chunks into.
    fn blank(&self, groups: &GroupSet) -> MovedTables;

    /// A frozen view of each of these groups that has something to write in `scope`.
    fn snapshot(&mut self, groups: &GroupSet, scope: Scope) -> Vec<TableSnapshot>;
    /// Applies chunks, oldest first. The tables then count as saved.
    fn load(&mut self, chunks: Chunks) -> Result<()>;

    /// The dirty marks of each group, in the order of the groups.
    fn unsaved(&self) -> Vec<Unsaved>;
    /// Takes over the marks of the state that this is a copy of.
    fn inherit(&mut self, unsaved: Vec<Unsaved>);
}

/// One task's state: a value of type `V` for each key of the groups that it owns.
pub struct KeyedState<V> {
    /// By group; `None` where another task is the owner.
    tables: Vec<Option<Box<Table<V>>>>,
    key_groups: KeyGroups,
    now: Age,
    updates: u64,
}

impl<V: Stored> KeyedState<V> {
    /// An empty table for each of the job's groups that is `owned`.
    pub fn new(key_groups: KeyGroups, owned: &GroupSet) -> Self {
        let tables = key_groups.all().map(|group| owned.contains(&group).then(Box::default)).collect();
        Self { tables, key_groups, now: Age::UNKNOWN, updates: 0 }
    }

    /// All those of the job.
    pub fn key_groups(&self) -> KeyGroups {
        self.key_groups
    }

    /// The lowest of its groups, which no other task of the component has. `None` while it owns none.
    pub fn first_group(&self) -> Option<KeyGroup> {
        self.key_groups.all().find(|group| self.owns(*group))
    }

    /// Those of its groups that have an entry.
    pub fn occupied_groups(&self) -> GroupSet {
        let tables = self.key_groups.all().zip(&self.tables);
        tables
            .filter(|(_, table)| table.as_ref().is_some_and(|table| table.size().keys > 0))
            .map(|(group, _)| group)
            .collect()
    }

    /// Whether the group's table is here.
    pub fn owns(&self, group: KeyGroup) -> bool {
        self.tables[group.index()].is_some()
    }

    /// The table of a group that this task owns.
    pub fn table(&mut self, group: KeyGroup) -> &mut Table<V> {
        let table = self.tables[group.index()]
            .as_mut()
            .expect("invariant: a task touches only the key groups that it owns");
        table.now = self.now;
        table
    }

    /// The table that holds the key.
    pub fn table_of(&mut self, key: Key) -> &mut Table<V> {
        self.table(self.key_groups.of(key))
    }

    /// Lets `change` edit the key's value.
    pub fn update<R>(&mut self, key: Key, change: impl FnOnce(&mut V) -> R) -> R {
        self.table_of(key).update(key, change)
    }

    /// Lets `change` edit the value of a whole group, for a bolt that keeps one for each group and none by key.
    pub fn update_group<R>(&mut self, group: KeyGroup, change: impl FnOnce(&mut V) -> R) -> R {
        self.table(group).update(Key::new(b""), change)
    }

    /// The same for each key in turn, with what comes beside it.
    pub fn update_each<'k, T>(
        &mut self,
        visits: impl Iterator<Item = (Key<'k>, T)> + Clone,
        mut change: impl FnMut(Key<'k>, T, &mut V),
    ) {
        self.update_each_with_runs(visits, |key, beside, value, _| change(key, beside, value));
    }

    /// The same for values that have lists.
    pub fn update_each_with_runs<'k, T>(
        &mut self,
        visits: impl Iterator<Item = (Key<'k>, T)> + Clone,
        mut change: impl FnMut(Key<'k>, T, &mut V, &mut Runs),
    ) {
        let is_cold = visits.size_hint().0 >= FEWEST_FETCHED && self.size().bytes > CACHE_BYTES;
        let mut ahead = visits.clone().map(|(key, _)| key);
        for (at, (key, beside)) in visits.enumerate() {
            if is_cold && at % FETCHED == 0 {
                self.fetch(ahead.by_ref().take(FETCHED));
            }
            self.updates += 1;
            self.table_of(key).update_with_runs(key, |value, runs| change(key, beside, value, runs));
        }
    }

    /// How many keys [`KeyedState::update_each`] has visited so far.
    pub fn updates(&self) -> u64 {
        self.updates
    }

    /// Brings the keys' values into the cache. A visit is a chain of misses, each of which waits for the last.
    /// Here each link is followed for all keys before the next, so that the misses overlap.
    fn fetch<'k>(&self, keys: impl Iterator<Item = Key<'k>>) {
        let slots: Fetched<_> = keys
            .filter_map(|key| {
                let table = self.tables[self.key_groups.of(key).index()].as_deref()?;
                Some((table, table.likely_slot(key)?))
            })
            .collect();
        let pages: Fetched<_> = slots.iter().filter_map(|(table, slot)| table.prefetch(*slot)).collect();
        let places: Fetched<_> = pages.iter().filter_map(|(page, offset)| page.get(*offset)).collect();
        let entries: Fetched<_> = places.into_iter().flatten().collect();
        // A value is weighed by reading what it holds.
        black_box(entries.iter().map(|entry| entry.value.heap_bytes() ^ entry.heap_bytes).max());
    }

    /// Lets `change` edit the value of every key.
    pub fn update_all(&mut self, mut change: impl FnMut(&[u8], &mut V)) {
        for table in self.tables.iter_mut().flatten() {
            table.update_all(&mut change);
        }
    }

    /// Gives the time, in milliseconds since the Unix epoch, of the updates that follow. It is stored with them.
    pub fn set_clock(&mut self, now: u64) {
        self.now = Age(now);
    }

    /// Deletes the entries that have not been updated for `ttl` milliseconds by that clock. Call it often.
    pub fn expire(&mut self, ttl: u64) {
        for table in self.tables.iter_mut().flatten() {
            table.now = self.now;
            table.expire(ttl);
        }
    }

    /// The earliest timer of any key, in microseconds of event time.
    pub fn next_timer(&self) -> Option<i64> {
        self.tables.iter().flatten().filter_map(|table| table.next_timer()).min()
    }

    /// Visits each key whose timer is at or before `watermark`, in timer order across all groups.
    /// `fire` must move the timer on or clear it; a key that is still due is visited again.
    /// Returns true if it stopped early, and must be called again.
    #[must_use]
    pub fn fire(&mut self, watermark: i64, mut fire: impl FnMut(&[u8], &mut V)) -> bool {
        self.fire_with_runs(watermark, |key, value, _| fire(key, value))
    }

    /// The same for values that have lists.
    #[must_use]
    pub fn fire_with_runs(&mut self, watermark: i64, mut fire: impl FnMut(&[u8], &mut V, &mut Runs)) -> bool {
        let mut fired = 0;
        let due = |table: &Table<V>, group| {
            table.next_timer().filter(|time| *time <= watermark).map(|time| Reverse((time, group)))
        };
        let owned = self.key_groups.all().zip(&self.tables);
        let mut queue: BinaryHeap<_> =
            owned.filter_map(|(group, table)| due(table.as_ref()?, group)).collect();
        while let Some(Reverse((time, group))) = queue.pop() {
            let table = self.table(group);
            while table.next_timer() == Some(time) {
                if fired == FIRED_A_CALL {
                    return true;
                }
                fired += 1;
                table.fire_next(&mut fire);
            }
            queue.extend(due(table, group));
        }
        false
    }
}

impl<V: Stored> State for KeyedState<V> {
    fn groups(&self) -> GroupSet {
        self.key_groups.all().filter(|group| self.owns(*group)).collect()
    }

    fn size(&self) -> StateSize {
        self.tables.iter().flatten().map(|table| table.size()).sum()
    }

    fn take(&mut self, groups: &GroupSet) -> MovedTables {
        let mut take = |group: KeyGroup| {
            self.tables[group.index()].take().expect("invariant: only the owner hands a key group over")
        };
        let tables =
            self.key_groups.all().map(|group| groups.contains(&group).then(|| take(group))).collect();
        Box::new(Self { tables, key_groups: self.key_groups, now: self.now, updates: 0 })
    }

    fn install(&mut self, moved: MovedTables) {
        let moved =
            (moved as Box<dyn Any>).downcast::<Self>().expect("invariant: state stays in its component");
        for (place, table) in self.tables.iter_mut().zip(moved.tables).filter(|(_, table)| table.is_some()) {
            assert!(place.is_none(), "invariant: a key group has one owner");
            *place = table;
        }
    }

    fn blank(&self, groups: &GroupSet) -> MovedTables {
        Box::new(Self::new(self.key_groups, groups))
    }

    fn snapshot(&mut self, groups: &GroupSet, scope: Scope) -> Vec<TableSnapshot> {
        groups.iter().filter_map(|&group| self.table(group).snapshot(group, scope)).collect()
    }

    fn load(&mut self, chunks: Chunks) -> Result<()> {
        for chunk in chunks {
            let (group, bytes) = chunk?;
            self.table(group).apply(&bytes)?;
        }
        for table in self.tables.iter_mut().flatten() {
            table.mark_saved();
        }
        Ok(())
    }

    fn unsaved(&self) -> Vec<Unsaved> {
        self.tables.iter().flatten().map(|table| table.unsaved()).collect()
    }

    fn inherit(&mut self, unsaved: Vec<Unsaved>) {
        for (table, unsaved) in self.tables.iter_mut().flatten().zip(unsaved) {
            table.inherit(unsaved);
        }
    }
}
