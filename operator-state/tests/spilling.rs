//! The budget is the whole process's, so this test has a binary to itself.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use isobar_operator_state::{
    GroupSet, Key, KeyGroup, KeyGroups, KeyedState, Scope, State, Stored, TableSnapshot, spill,
};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Text(String);

impl Stored for Text {
    fn is_vacant(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.0.len()
    }
}

fn load(state: &mut KeyedState<Text>, snapshots: Vec<TableSnapshot>) {
    let mut chunks = snapshots
        .into_iter()
        .flat_map(|snapshot| snapshot.chunks.map(move |chunk| Ok((snapshot.group, chunk?))));
    state.load(&mut chunks).unwrap();
}

fn contents(state: &mut KeyedState<Text>) -> BTreeMap<Vec<u8>, String> {
    let mut found = BTreeMap::new();
    state.update_all(|key, text| assert_eq!(found.insert(key.to_vec(), text.0.clone()), None));
    found
}

#[test]
fn state_past_the_budget_is_held_on_disk_and_its_snapshots_are_exact() {
    const BUDGET: usize = 200_000;
    spill::set_budget(BUDGET);
    let group = GroupSet::from_iter([KeyGroup::FIRST]);
    let random = &mut StdRng::seed_from_u64(1);
    let keys =
        (0_u32..).map(u32::to_le_bytes).filter(|key| KeyGroups::DEFAULT.of(Key::new(key)) == KeyGroup::FIRST);
    let keys = Vec::from_iter(keys.take(8000));
    let mut state = KeyedState::<Text>::new(KeyGroups::DEFAULT, &group);
    let mut restored = KeyedState::new(KeyGroups::DEFAULT, &group);
    let mut model = BTreeMap::new();

    for round in 0..8 {
        let snapshots = state.snapshot(&group, Scope::Increment);
        let expected = model.clone();
        for key in keys.choose_multiple(random, 3000) {
            // Some keys grow far heavier than the others on their page.
            let width = if key[0] % 32 == 0 { 1000 * round } else { 100 };
            let text = round.to_string().repeat(random.random_range(0..4) * width);
            let old = state.update(Key::new(key), |held| std::mem::replace(&mut held.0, text.clone()));
            assert_eq!(old, model.insert(key.to_vec(), text).unwrap_or_default());
            assert!(spill::resident_bytes() < BUDGET * 3 / 2);
        }
        model.retain(|_, text| !text.is_empty());
        if snapshots.iter().any(|snapshot| snapshot.is_base) {
            restored = KeyedState::new(KeyGroups::DEFAULT, &group);
        }
        load(&mut restored, snapshots);
        assert!(contents(&mut restored) == expected, "round {round}");
    }
    assert!(state.size().bytes as usize > 6 * BUDGET && contents(&mut state) == model);
    let visits = keys.iter().map(|key| (Key::new(key), model.get(&key[..]).map_or("", String::as_str)));
    let mut visited = Vec::new();
    state.update_each(visits, |key, expected, held| {
        assert_eq!(held.0, expected);
        visited.push(key.bytes);
    });
    assert!(visited == keys && spill::resident_bytes() < BUDGET * 3 / 2);
    drop((state, restored));
    assert_eq!(spill::resident_bytes(), 0);
}
