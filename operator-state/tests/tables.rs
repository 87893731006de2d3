use std::collections::BTreeMap;

use isobar_operator_state::{
    GroupSet, Key, KeyGroup, KeyedState, Snapshot, SnapshotError, StateSize, Stored, Table,
};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

/// A number that is its own timer, and is vacant at zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Alarm(i64);

impl Stored for Alarm {
    fn is_vacant(&self) -> bool {
        self.0 == 0
    }

    fn heap_bytes(&self) -> usize {
        self.0 as usize
    }

    fn timer(&self) -> Option<i64> {
        (self.0 != 0).then_some(self.0)
    }
}

fn set(table: &mut Table<Alarm>, key: u32, time: i64) {
    table.update(Key::new(&key.to_le_bytes()), |alarm| alarm.0 = time);
}

fn write(snapshot: &Snapshot<Alarm>) -> Vec<Vec<u8>> {
    snapshot.chunks(100).map(|chunk| chunk.expect("an alarm serialises")).collect()
}

fn restore(chunks: &[Vec<u8>]) -> Result<Table<Alarm>, SnapshotError> {
    Table::restore(chunks.iter().map(Vec::as_slice))
}

#[test]
fn incremental_snapshots_restore_what_the_table_held_when_they_were_taken() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut table, mut model, mut chunks) = (Table::default(), BTreeMap::new(), Vec::new());
        for _ in 0..10 {
            let (snapshot, expected) = (table.snapshot_changes(), model.clone());
            for _ in 0..200 {
                let (key, time) = (random.random_range(0..300), random.random_range(0..4));
                set(&mut table, key, time);
                model.insert(key, time);
            }
            chunks.extend(write(&snapshot));
            let restored = restore(&chunks).unwrap();
            for key in 0..300_u32 {
                let found = restored.get(Key::new(&key.to_le_bytes())).map_or(0, |alarm| alarm.0);
                assert_eq!(found, expected.get(&key).copied().unwrap_or(0), "seed {seed}, key {key}");
            }
            assert_eq!(restored.next_timer(), expected.values().copied().filter(|time| *time > 0).min());
            if random.random_bool(0.3) {
                (table, model) = (restored, expected);
            }
        }
    }
}

#[test]
fn a_snapshot_holds_only_the_changed_entries_in_bounded_chunks() {
    let mut table = Table::default();
    (0..1000).for_each(|key| set(&mut table, key, 1));
    let base = write(&table.snapshot_changes());
    assert!(base.len() > 50 && base.iter().all(|chunk| chunk.len() < 130));

    set(&mut table, 500, 2);
    assert!(write(&table.snapshot_changes()).concat().len() < 20);
    assert!(write(&table.snapshot_changes()).is_empty());
    assert_eq!(restore(&write(&table.snapshot_all())).unwrap().size(), table.size());
}

#[test]
fn a_damaged_chunk_is_refused() {
    let mut table = Table::default();
    set(&mut table, 1, 1);
    let mut chunks = write(&table.snapshot_all());
    chunks[0][2] ^= 1;
    assert!(matches!(restore(&chunks), Err(SnapshotError::Damaged)));
}

#[test]
fn timers_fire_in_order_across_groups_and_leave_nothing_behind() {
    let mut state = KeyedState::<Alarm>::new(KeyGroup::all().collect());
    for time in 1..=10_000_i64 {
        state.update(Key::new(&time.to_le_bytes()), |alarm| alarm.0 = time);
    }
    let mut fired = Vec::new();
    for watermark in [4_000, 10_000] {
        state.fire(watermark, |_, alarm| fired.push(std::mem::take(&mut alarm.0)));
        assert_eq!(fired, (1..=watermark).collect::<Vec<_>>());
    }
    assert_eq!(state.size(), StateSize::default());
}

#[test]
fn dirty_marks_and_timers_move_with_their_group() {
    let key = Key::new(b"EWR");
    let group: GroupSet = [key.group()].into_iter().collect();
    let (mut old, mut new) = (KeyedState::<Alarm>::new(group), KeyedState::<Alarm>::new(GroupSet::default()));
    old.update(key, |alarm| alarm.0 = 7);

    new.install(old.take(group));
    assert_eq!(old.size(), StateSize::default());
    assert_eq!(new.table(key.group()).next_timer(), Some(7));
    let changes = write(&new.table(key.group()).snapshot_changes());
    assert_eq!(restore(&changes).unwrap().get(key), Some(&Alarm(7)));
}

#[test]
fn a_key_that_moves_away_and_back_revives_no_stale_copy() {
    let key = Key::new(b"JFK");
    let group: GroupSet = [key.group()].into_iter().collect();
    let (mut home, mut away) =
        (KeyedState::<Alarm>::new(group), KeyedState::<Alarm>::new(GroupSet::default()));
    home.update(key, |alarm| alarm.0 = 1);
    away.install(home.take(group));
    away.update(key, |alarm| alarm.0 = 2);
    home.install(away.take(group));
    assert_eq!(home.table(key.group()).get(key), Some(&Alarm(2)));
}
