//! What the operators' tests share: seeded inputs, a [`Task`] that runs a bolt on them, and naive aggregates.
//!
//! Every input has three columns of whole numbers: [`KEY`], [`TIME`] and [`VALUE`]. A test works out the result from
//! the whole input in the plainest way. The bolt must give the same, wherever the input is cut into batches, however
//! far the task's watermark lags behind that of the rows, and whenever its state is saved and restored.

pub mod aggregates;
pub mod expressions;
mod input;
mod task;

use isobar_types::{SortKey, Type, Value};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::RowLayout;
pub use input::{KEY, Record, TIME, VALUE, by_key, changelog, final_table, inserts, on_time, timed_inserts};
pub use task::Task;

const SEEDS: u64 = 60;

/// The cells of one row of a result.
pub type Cells = Vec<Value<'static>>;

/// Runs `test` once for each seed, and prints the seed for which it fails.
pub fn for_each_seed(test: impl Fn(&mut SmallRng)) {
    for seed in 0..SEEDS {
        let run = std::panic::AssertUnwindSafe(|| test(&mut SmallRng::seed_from_u64(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "it fails with seed {seed}");
    }
}

/// Keeps all three columns, and sorts rows by `order`.
pub fn whole_rows(order: &[SortKey]) -> RowLayout {
    RowLayout { columns: vec![KEY, TIME, VALUE], kinds: vec![Type::BigInt; 3], order: order.to_vec() }
}

/// With NULL first, as `Option` sorts.
pub fn ascending(column: usize) -> SortKey {
    SortKey { column, descending: false, nulls_first: true }
}
