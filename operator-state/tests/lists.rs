//! Lists against vectors, through checkpoints, moves and spilling. The budget is the whole process's, so this
//! has a binary to itself.

#![allow(clippy::unwrap_used)]

use isobar_operator_state::{
    GroupSet, Key, KeyGroup, KeyGroups, KeyedState, List, Runs, Scope, State, Stored, TableSnapshot, spill,
};
use rand::prelude::*;
use serde::{Deserialize, Serialize};

const BUDGET: usize = 400_000;
const KEY: &[u8] = b"";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Records(List);

impl Stored for Records {
    fn is_vacant(&self) -> bool {
        self.0.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    fn release(&mut self, runs: &mut Runs) {
        self.0.clear(runs);
    }
}

fn groups() -> GroupSet {
    GroupSet::from_iter([KeyGroup::FIRST])
}

fn empty() -> KeyedState<Records> {
    KeyedState::new(KeyGroups::DEFAULT, &groups())
}

fn edit<R>(state: &mut KeyedState<Records>, change: impl FnOnce(&mut List, &mut Runs) -> R) -> R {
    state.table(KeyGroup::FIRST).update_with_runs(Key::new(KEY), |records, runs| change(&mut records.0, runs))
}

fn contents(state: &mut KeyedState<Records>) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    if let Some((Records(list), runs)) = state.table(KeyGroup::FIRST).get_with_runs(Key::new(KEY)) {
        list.for_each(runs, 0..list.len(), |record| found.push(record.to_vec()));
    }
    found
}

/// Returns how many bytes the snapshots had.
fn load(state: &mut KeyedState<Records>, snapshots: Vec<TableSnapshot>) -> usize {
    if snapshots.iter().any(|snapshot| snapshot.is_base) {
        *state = empty();
    }
    let chunks =
        Vec::from_iter(snapshots.into_iter().flat_map(|snapshot| snapshot.chunks).map(Result::unwrap));
    let bytes = chunks.iter().map(Vec::len).sum();
    state.load(&mut chunks.into_iter().map(|chunk| Ok((KeyGroup::FIRST, chunk)))).unwrap();
    bytes
}

/// The last byte of a record plays no part in its order.
fn change_at_random(
    list: &mut List,
    runs: &mut Runs,
    model: &mut Vec<Vec<u8>>,
    grows: bool,
    random: &mut StdRng,
) {
    let start = random.random_range(0..=model.len()) * usize::from(random.random_bool(0.8));
    let some = start..model.len().min(start + random.random_range(0..if grows { 3 } else { 40 }));
    match random.random_range(0..10) {
        0 | 1 => {
            list.remove(runs, some.clone());
            model.drain(some);
        }
        2 => {
            list.for_each_mut(runs, some.clone(), |record| *record.last_mut().unwrap() ^= 1);
            for record in &mut model[some] {
                *record.last_mut().unwrap() ^= 1;
            }
        }
        _ => {
            let key = random.random::<u32>().to_be_bytes();
            let value = vec![7; random.random_range(1..300)];
            list.insert_sorted(runs, &[&key, &value], |record| record[..4] <= key[..]);
            model.insert(model.partition_point(|record| record[..4] <= key[..]), [&key, &value[..]].concat());
        }
    }
    assert_eq!(list.first(), model.first().map(Vec::as_slice));
    assert_eq!(list.get(runs, start), model.get(start).map(Vec::as_slice));
}

#[test]
fn one_keys_list_outgrows_memory_and_is_saved_and_moved_in_parts() {
    spill::set_budget(BUDGET);
    let random = &mut StdRng::seed_from_u64(1);
    let mut state = empty();
    let mut restored = empty();
    let mut model = Vec::new();
    for round in 0..16 {
        let mut copy = empty();
        let copied = state.snapshot(&groups(), Scope::Copy);
        for _ in 0..4000 {
            edit(&mut state, |list, runs| change_at_random(list, runs, &mut model, round % 8 != 7, random));
        }
        if round % 3 == 0 {
            load(&mut copy, copied);
            load(&mut copy, state.snapshot(&groups(), Scope::SinceCopy));
            copy.inherit(state.unsaved());
            state = copy;
        }
        load(&mut restored, state.snapshot(&groups(), Scope::Increment));
        assert!(contents(&mut restored) == model, "round {round}");
    }

    restored = empty();
    for number in 0..40_000_u32 {
        edit(&mut state, |list, runs| list.push(runs, &[&number.to_be_bytes(), &[0; 96]]));
    }
    assert!(state.size().bytes as usize > 9 * BUDGET && spill::resident_bytes() < BUDGET * 3 / 2);
    let whole = load(&mut restored, state.snapshot(&groups(), Scope::Base));
    edit(&mut state, |list, runs| list.remove(runs, 20_000..20_001));
    assert!(load(&mut restored, state.snapshot(&groups(), Scope::Increment)) < whole / 20);

    for now in [1000, 2000] {
        restored.set_clock(now);
        restored.expire(100);
    }
    assert_eq!(restored.size().bytes, 0);
}
