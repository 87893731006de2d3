//! The key of each row, under the groupings that go by one. The owner of its key group gets the row.

use std::ops::Range;
use std::sync::LazyLock;

use arrow::array::{ArrayRef, BooleanArray};
use isobar_dataflow::{Batch, Keys, Result};
use isobar_operator_state::KeyGroup;
use isobar_types::{Type, Value, column};

/// For each key group, the least number that is a key in it.
static NUMBER_IN_GROUP: LazyLock<Vec<i64>> = LazyLock::new(|| {
    let group_of = |number| Keys::encode([&numbers([number].into_iter())], 1).get(0).group();
    KeyGroup::all().filter_map(|group| (0..).find(|number| group_of(*number) == group)).collect()
});

fn numbers(values: impl Iterator<Item = i64>) -> ArrayRef {
    column::build(&Type::BigInt, values.map(Value::from))
}

pub fn by_fields(batch: &Batch, columns: &[usize]) -> Keys {
    Keys::encode(columns.iter().map(|at| &batch.columns[*at]), batch.rows)
}

/// The power of two choices (Nasir et al., ICDE 2015). Each key is two, so state follows it like any other.
/// `loads` has the rows that each task has had, and `owners` the position there of each group's task.
pub fn by_partial_key(batch: &Batch, columns: &[usize], owners: &[usize], mut loads: Vec<u64>) -> Keys {
    let with = |halves: ArrayRef| {
        Keys::encode(columns.iter().map(|at| &batch.columns[*at]).chain([&halves]), batch.rows)
    };
    let [first, second] = [0, 1].map(|half| with(numbers(std::iter::repeat_n(half, batch.rows))));
    let halves = first.groups().zip(second.groups()).map(|(first, second)| {
        let tasks = [owners[first.index()], owners[second.index()]];
        let half = usize::from(loads[tasks[1]] < loads[tasks[0]]);
        loads[tasks[half]] += 1;
        half as i64
    });
    with(numbers(halves))
}

/// The rows that name one of `tasks` in their last column, without that column, and their keys.
pub fn by_number(batch: Batch, tasks: &Range<i64>) -> Result<(Batch, Keys)> {
    let named = |batch: &Batch| column::integers(&batch.columns[batch.columns.len() - 1]).values().clone();
    let ours: BooleanArray = named(&batch).iter().map(|task| Some(tasks.contains(task))).collect();
    let mut batch = batch.filter(&ours)?;
    let keys = numbers(named(&batch).iter().map(|task| NUMBER_IN_GROUP[(task - tasks.start) as usize]));
    batch.columns.pop();
    let keys = Keys::encode([&keys], batch.rows);
    Ok((batch, keys))
}
