//! The rows that the simulated job reads and writes.

use isobar_dataflow::Batch;
use isobar_types::time::SECOND;
use isobar_types::{Type, Value, column};

pub const ROWS: i64 = 40;
pub const KEYS: usize = 7;
pub const ROWS_IN: u64 = 2 * ROWS as u64;
const WINDOW: i64 = 4 * SECOND;

/// In the input: a key, a time and a spout. In the output: a key, then a time and a count, or else -1
/// and the row's ordinal among those of its key.
pub type Row = [i64; 3];

pub fn input(spout: i64, number: i64) -> Row {
    [(number * number + 3 * spout + number / 5) % KEYS as i64, number * SECOND, spout]
}

pub fn batch_of(rows: &[Row]) -> Batch {
    let column = |at: usize| column::build(&Type::BigInt, rows.iter().map(|row| Value::from(row[at])));
    Batch::new((0..3).map(column).collect(), rows.len())
}

pub fn row_at(batch: &Batch, row: usize) -> Row {
    [0, 1, 2].map(|at| Value::at(&batch.columns[at], row).integer().unwrap())
}

pub fn window_of(time: i64) -> i64 {
    (time / WINDOW + 1) * WINDOW - 1
}
