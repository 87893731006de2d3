//! The key of each row, under the groupings that go by one. The owner of its key group gets the row.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray};
use isobar_dataflow::{Batch, Keys, Result};
use isobar_operator_state::KeyGroups;
use isobar_types::{Type, Value, column};

/// For each of the first `count` key groups, the least number that is a key in it.
pub fn numbers_in_groups(key_groups: KeyGroups, count: usize) -> Vec<i64> {
    let mut found = vec![None; count.min(key_groups.count())];
    let mut missing = found.len();
    for number in 0.. {
        if missing == 0 {
            break;
        }
        let group = key_groups.of(Keys::encode([&numbers([number].into_iter())], 1).get(0));
        if let Some(place @ None) = found.get_mut(group.index()) {
            *place = Some(number);
            missing -= 1;
        }
    }
    found.into_iter().flatten().collect()
}

fn numbers(values: impl Iterator<Item = i64>) -> ArrayRef {
    column::build(&Type::BigInt, values.map(Value::from))
}

/// The power of two choices (Nasir et al., ICDE 2015). Each key is two, so state follows it like any other.
/// `loads` has the rows that each task has had, and `owners` the position there of each group's task.
pub fn by_partial_key(
    batch: &Batch,
    columns: &[usize],
    key_groups: KeyGroups,
    owners: &[usize],
    mut loads: Vec<u64>,
) -> Keys {
    let with = |halves: ArrayRef| {
        Keys::encode(columns.iter().map(|at| &batch.columns[*at]).chain([&halves]), batch.rows)
    };
    let [first, second] = [0, 1].map(|half| with(numbers(std::iter::repeat_n(half, batch.rows))));
    let halves = first.groups(key_groups).zip(second.groups(key_groups)).map(|(first, second)| {
        let tasks = [owners[first.index()], owners[second.index()]];
        let half = usize::from(loads[tasks[1]] < loads[tasks[0]]);
        loads[tasks[half]] += 1;
        half as i64
    });
    with(numbers(halves))
}

/// The rows that name one of `tasks` in their last column, without that column, and with their keys.
/// `keys` has a number for each of the first key groups.
pub fn by_number(batch: Batch, tasks: &Range<i64>, keys: &[i64]) -> Result<Batch> {
    let named = |batch: &Batch| column::integers(&batch.columns[batch.columns.len() - 1]).values().clone();
    let ours: BooleanArray = named(&batch).iter().map(|task| Some(tasks.contains(task))).collect();
    let mut batch = batch.filter(&ours)?;
    let keys = numbers(named(&batch).iter().map(|task| keys[(task - tasks.start) as usize % keys.len()]));
    batch.columns.pop();
    Ok(Batch { keys: Some(Keys::encode([&keys], batch.rows)), ..batch })
}
