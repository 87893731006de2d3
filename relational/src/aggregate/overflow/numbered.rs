//! A list of values, each with a number.

use isobar_dataflow::{decode_key, encode_key};
use isobar_operator_state::{List, Runs};
use isobar_types::{Type, Value};

const NUMBER_BYTES: usize = size_of::<i64>();

/// A record is the number, and then the value in the encoding of keys.
#[derive(Clone, Debug, Default)]
pub struct Numbered(pub(crate) List);

impl Numbered {
    pub fn get(&self, kind: &Type, at: usize, runs: &mut Runs) -> Option<(i64, Value<'static>)> {
        self.0.get(runs, at).map(|record| (number_of(record), value_of(kind, record).into_owned()))
    }

    pub fn number(&self, at: usize, runs: &mut Runs) -> i64 {
        number_of(self.0.get(runs, at).expect("invariant: a position is inside its list"))
    }

    pub fn insert(&mut self, at: usize, number: i64, value: &Value, runs: &mut Runs) {
        self.0.insert(runs, at, &[&record(number, value)]);
    }

    pub fn renumber(&mut self, at: usize, number: i64, runs: &mut Runs) {
        self.0.for_each_mut(runs, at..at + 1, |record| {
            record[..NUMBER_BYTES].copy_from_slice(&number.to_le_bytes());
        });
    }

    /// In a list in order of value: where the value's first record is or belongs, and its number if it is there.
    pub fn find(&self, kind: &Type, value: &Value, runs: &mut Runs) -> (usize, Option<i64>) {
        // The encoding makes all NaNs one, so the value is compared as it would be stored.
        let sought = record(0, value);
        let value = value_of(kind, &sought);
        let at = self.0.partition_point(runs, |record| value_of(kind, record) < value);
        (at, self.0.get(runs, at).filter(|record| value_of(kind, record) == value).map(number_of))
    }

    /// In such a list, the position after the value's last record.
    pub fn after(&self, kind: &Type, value: &Value, runs: &mut Runs) -> usize {
        let sought = record(0, value);
        let value = value_of(kind, &sought);
        self.0.partition_point(runs, |record| value_of(kind, record) <= value)
    }

    /// In a list in order of number: where the record with this one is.
    pub fn find_number(&self, number: i64, runs: &mut Runs) -> usize {
        self.0.partition_point(runs, |record| number_of(record) < number)
    }
}

fn record(number: i64, value: &Value) -> Vec<u8> {
    let mut record = number.to_le_bytes().to_vec();
    encode_key(value, &mut record);
    record
}

fn number_of(record: &[u8]) -> i64 {
    i64::from_le_bytes(*record.first_chunk().expect("invariant: a record starts with its number"))
}

fn value_of<'a>(kind: &Type, record: &'a [u8]) -> Value<'a> {
    decode_key(std::slice::from_ref(kind), &record[NUMBER_BYTES..]).next().into()
}
