//! Random inputs. Keys, times and values are drawn from few, so that ties and duplicates are common.

use std::collections::BTreeMap;

use isobar_dataflow::{RowKind, Watermark};
use isobar_types::time::MILLISECOND;
use rand::Rng;
use rand::rngs::SmallRng;

use super::Cells;

pub const KEY: usize = 0;
pub const TIME: usize = 1;
pub const VALUE: usize = 2;

const MAX_ROWS: usize = 60;

/// One row of input, and how it arrives.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub key: Option<i64>,
    /// In microseconds, and a whole number of milliseconds.
    pub time: i64,
    pub value: Option<i64>,
    pub kind: RowKind,
    /// Which of the bolt's inputs it comes by.
    pub input: usize,
    /// That of its split, just before it.
    pub watermark: Watermark,
}

impl Record {
    pub fn cells(&self) -> Cells {
        vec![self.key.into(), self.time.into(), self.value.into()]
    }

    pub fn is_late(&self) -> bool {
        self.time < self.watermark.0
    }
}

/// Rows in no order and with no watermarks.
pub fn inserts(random: &mut SmallRng) -> Vec<Record> {
    let rows = random.random_range(0..=MAX_ROWS);
    let record = |_| Record {
        key: random.random_bool(0.9).then(|| random.random_range(0..3)),
        time: random.random_range(-4..=4) * MILLISECOND,
        value: random.random_bool(0.85).then(|| random.random_range(-3..=6)),
        kind: RowKind::Insert,
        input: 0,
        watermark: Watermark::START,
    };
    (0..rows).map(record).collect()
}

/// Rows roughly in order of time, from before 1970 on. Some are behind their watermarks, and some exactly at them.
pub fn timed_inserts(random: &mut SmallRng) -> Vec<Record> {
    let mut records = inserts(random);
    let mut watermark = -20 * MILLISECOND;
    for record in &mut records {
        watermark += random.random_range(0..=2) * MILLISECOND;
        record.watermark = Watermark(watermark);
        record.time = watermark + random.random_range(-5..=10) * MILLISECOND;
    }
    records
}

/// Changes to one table for each of `inputs`. Each retraction takes back a row that is there.
pub fn changelog(random: &mut SmallRng, inputs: usize) -> Vec<Record> {
    let mut changes = Vec::new();
    let mut present: Vec<Record> = Vec::new();
    for mut record in inserts(random) {
        record.input = random.random_range(0..inputs);
        if !present.is_empty() && random.random_bool(0.5) {
            let old = present.swap_remove(random.random_range(0..present.len()));
            if random.random_bool(0.5) {
                changes.push(Record { kind: RowKind::Delete, ..old });
                continue;
            }
            changes.push(Record { kind: RowKind::UpdateBefore, ..old });
            record = Record { kind: RowKind::UpdateAfter, input: old.input, ..record };
        }
        changes.push(record);
        present.push(record);
    }
    changes
}

/// The rows that the changes leave, in order of arrival. A retraction takes the oldest copy.
pub fn final_table(changes: &[Record]) -> Vec<Record> {
    let mut table: Vec<Record> = Vec::new();
    for change in changes {
        if change.kind.weight() > 0 {
            table.push(*change);
        } else {
            let is_copy = |row: &Record| row.input == change.input && row.cells() == change.cells();
            table.remove(table.iter().position(is_copy).unwrap());
        }
    }
    table
}

pub fn on_time(records: &[Record]) -> Vec<Record> {
    records.iter().copied().filter(|record| !record.is_late()).collect()
}

/// Each key's records, in their order.
pub fn by_key(records: &[Record]) -> BTreeMap<Option<i64>, Vec<Record>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        groups.entry(record.key).or_default().push(*record);
    }
    groups
}
