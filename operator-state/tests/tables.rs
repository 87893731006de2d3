//! Keyed state through checkpoints, restores and moves, against a plain map.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use isobar_operator_state::files::{self, Extent, Increment};
use isobar_operator_state::{
    GroupSet, Key, KeyGroups, KeyedState, Scope, State, StateError, StateSize, Storage, Stored,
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
        if self.0 == i64::MAX { 0 } else { self.0 as usize }
    }

    fn timer(&self) -> Option<i64> {
        (self.0 != 0).then_some(self.0)
    }
}

fn all() -> GroupSet {
    KeyGroups::DEFAULT.all().collect()
}

fn set(state: &mut KeyedState<Alarm>, key: u32, time: i64) {
    state.update(Key::new(&key.to_le_bytes()), |alarm| alarm.0 = time);
}

/// Every key with its value, as its timer finds it.
fn contents(mut state: KeyedState<Alarm>) -> BTreeMap<u32, i64> {
    let mut found = BTreeMap::new();
    while state.fire(i64::MAX, |key, alarm| {
        let twice = found.insert(u32::from_le_bytes(key.try_into().unwrap()), std::mem::take(&mut alarm.0));
        assert_eq!(twice, None);
    }) {}
    found
}

/// The checkpoints of one component.
struct Chain {
    storage: Storage,
    extents: Vec<Extent>,
    length: usize,
}

impl Chain {
    fn new() -> Self {
        Self { storage: Storage::in_memory(), extents: Vec::new(), length: 0 }
    }

    /// Returns how many bytes it wrote. `meanwhile` runs between the snapshot and its writing.
    fn save(&mut self, state: &mut KeyedState<Alarm>, meanwhile: impl FnOnce(&mut KeyedState<Alarm>)) -> u64 {
        let snapshots = state.snapshot(&all(), Scope::Increment);
        meanwhile(state);
        self.length += 1;
        let increment = Increment::write(&self.storage, &self.length.to_string(), snapshots).unwrap();
        let bytes = increment.extents.iter().map(|extent| extent.end - extent.start).sum();
        increment.extend(&mut self.extents);
        bytes
    }

    fn restore(&self) -> Result<KeyedState<Alarm>, StateError> {
        let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
        files::restore(&self.storage, &self.extents, &mut state).map(|()| state)
    }
}

fn transfer(from: &mut dyn State, scope: Scope, to: &mut dyn State) {
    let snapshots = from.snapshot(&all(), scope).into_iter();
    to.load(
        &mut snapshots.flat_map(|snapshot| snapshot.chunks.map(move |chunk| Ok((snapshot.group, chunk?)))),
    )
    .unwrap();
}

#[test]
fn checkpoints_restore_what_was_held_when_they_were_taken_through_restores_and_moves() {
    for seed in 0..6 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
        let mut model = BTreeMap::new();
        let mut chain = Chain::new();
        let change = |state: &mut _, model: &mut BTreeMap<_, _>, random: &mut StdRng| {
            for _ in 0..random.random_range(0..600) {
                let key = random.random_range(0..2000);
                let time = random.random_range(0..3);
                set(state, key, time);
                model.insert(key, time);
            }
            model.retain(|_, time| *time != 0);
        };
        for _ in 0..25 {
            let expected = model.clone();
            chain.save(&mut state, |state| change(state, &mut model, random));
            assert_eq!(contents(chain.restore().unwrap()), expected, "seed {seed}");
            match random.random_range(0..3) {
                0 => {
                    state = chain.restore().unwrap();
                    model = expected;
                }
                1 => {
                    let mut copy = KeyedState::new(KeyGroups::DEFAULT, &all());
                    transfer(&mut state, Scope::Copy, &mut copy);
                    change(&mut state, &mut model, random);
                    transfer(&mut state, Scope::SinceCopy, &mut copy);
                    copy.inherit(state.unsaved());
                    assert_eq!(copy.size(), state.size(), "seed {seed}");
                    state = copy;
                }
                _ => {}
            }
        }
    }
}

#[test]
fn a_checkpoint_writes_only_what_changed_and_shrinks_when_the_keys_go() {
    let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
    let mut chain = Chain::new();
    for key in 0..10_000 {
        set(&mut state, key, 1);
    }
    assert!(chain.save(&mut state, |_| {}) > 80_000);
    set(&mut state, 500, 2);
    assert!((1..20).contains(&chain.save(&mut state, |_| {})));
    assert_eq!(chain.save(&mut state, |_| {}), 0);

    for key in 0..10_000 {
        set(&mut state, key, 0);
    }
    chain.save(&mut state, |_| {});
    assert_eq!(chain.extents, []);
}

#[test]
fn the_chain_of_a_key_that_keeps_changing_stays_short() {
    let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
    let mut chain = Chain::new();
    for key in 0..20_000 {
        set(&mut state, key, 1);
    }
    for time in 1..100 {
        set(&mut state, 0, time);
        chain.save(&mut state, |_| {});
        assert!(chain.extents.len() <= KeyGroups::DEFAULT.count() + 32);
    }
}

#[test]
fn a_file_that_is_changed_cut_or_gone_is_named_as_damaged() {
    let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
    let mut chain = Chain::new();
    set(&mut state, 1, 1);
    chain.save(&mut state, |_| {});
    let damage = |why: &str| Some(StateError::Damaged(format!("memory:///state/1-0 is damaged: {why}")));

    let mut bytes = chain.storage.get("state/1-0", None).unwrap();
    bytes[2] ^= 1;
    chain.storage.put("state/1-0", bytes).unwrap();
    assert_eq!(chain.restore().err(), damage("its checksum does not match"));
    chain.storage.put("state/1-0", Vec::new()).unwrap();
    assert_eq!(chain.restore().err(), damage("it has been cut short"));
    chain.storage.delete("state/1-0").unwrap();
    assert_eq!(chain.restore().err(), damage("it is missing"));
}

#[test]
fn timers_fire_in_order_across_groups_and_leave_nothing_behind() {
    let mut state = KeyedState::<Alarm>::new(KeyGroups::DEFAULT, &KeyGroups::DEFAULT.all().collect());
    for time in 1..=10_000_i64 {
        state.update(Key::new(&time.to_le_bytes()), |alarm| alarm.0 = time);
    }
    let mut fired = Vec::new();
    for watermark in [4_000, 10_000] {
        while state.fire(watermark, |_, alarm| fired.push(std::mem::take(&mut alarm.0))) {}
        assert_eq!(fired, (1..=watermark).collect::<Vec<_>>());
    }
    assert_eq!(state.size(), StateSize::default());
}

#[test]
fn dirty_marks_and_timers_move_with_their_group() {
    let key = Key::new(b"EWR");
    let group: GroupSet = [KeyGroups::DEFAULT.of(key)].into_iter().collect();
    let mut old = KeyedState::<Alarm>::new(KeyGroups::DEFAULT, &group);
    let mut new = KeyedState::<Alarm>::new(KeyGroups::DEFAULT, &GroupSet::default());
    old.update(key, |alarm| alarm.0 = 7);

    new.install(old.take(&group));
    assert_eq!(old.size(), StateSize::default());
    assert_eq!(new.table(KeyGroups::DEFAULT.of(key)).next_timer(), Some(7));
    assert_eq!(new.snapshot(&group, Scope::Increment).len(), 1);
}

#[test]
fn a_key_that_moves_away_and_back_revives_no_stale_copy() {
    let key = Key::new(b"JFK");
    let group: GroupSet = [KeyGroups::DEFAULT.of(key)].into_iter().collect();
    let mut home = KeyedState::<Alarm>::new(KeyGroups::DEFAULT, &group);
    let mut away = KeyedState::<Alarm>::new(KeyGroups::DEFAULT, &GroupSet::default());
    home.update(key, |alarm| alarm.0 = 1);
    away.install(home.take(&group));
    away.update(key, |alarm| alarm.0 = 2);
    home.install(away.take(&group));
    assert_eq!(home.table(KeyGroups::DEFAULT.of(key)).get(key), Some(&Alarm(2)));
}

#[test]
fn an_entry_keeps_its_age_through_a_restore_and_a_move() {
    let mut state = KeyedState::new(KeyGroups::DEFAULT, &all());
    let mut chain = Chain::new();
    for (key, clock) in [(1, 1_000_000), (2, 1_060_000)] {
        state.set_clock(clock);
        set(&mut state, key, i64::MAX);
        chain.save(&mut state, |_| {});
    }
    for (clock, left) in [(1_090_000, &[1, 2][..]), (1_130_000, &[2]), (1_200_000, &[])] {
        let mut moved = KeyedState::new(KeyGroups::DEFAULT, &all());
        transfer(&mut chain.restore().unwrap(), Scope::Base, &mut moved);
        moved.set_clock(clock);
        moved.expire(100_000);
        assert_eq!(Vec::from_iter(contents(moved).into_keys()), left);
    }
}
