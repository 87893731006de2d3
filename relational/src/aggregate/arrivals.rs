//! Values in order of arrival, of which any may be taken back.

use std::collections::{BTreeSet, VecDeque};

use isobar_dataflow::encode_key;
use isobar_operator_state::Key;
use isobar_types::Value;

/// A list of up to this many values is searched from its start.
const MOST_UNINDEXED: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    /// NULL stands where a value was taken back, but never at either end.
    pub(crate) values: VecDeque<Value<'static>>,
    pub(crate) bytes: usize,
    /// It is made when a long list first loses a value other than its oldest.
    pub(crate) index: Option<Box<Index>>,
}

/// Finds a value's oldest copy.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    /// The hash and the number of each value. They are numbered in order.
    entries: BTreeSet<(u64, usize)>,
    /// The number of the list's first.
    first: usize,
}

pub fn bytes_of(value: &Value) -> usize {
    size_of::<Value>() + value.heap_bytes()
}

fn hash(value: &Value) -> u64 {
    let mut bytes = Vec::new();
    encode_key(value, &mut bytes);
    Key::new(&bytes).hash
}

impl Arrivals {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Value<'static>> {
        self.values.iter().filter(|value| !value.is_null())
    }

    pub fn push(&mut self, value: Value) {
        if let Some(index) = &mut self.index {
            index.entries.insert((hash(&value), index.first + self.values.len()));
        }
        self.bytes += bytes_of(&value);
        self.values.push_back(value.into_owned());
    }

    /// Takes out the oldest copy of the value, if there is any.
    pub fn remove(&mut self, value: &Value) {
        let Some(at) = self.find(value) else { return };
        self.bytes -= bytes_of(&std::mem::take(&mut self.values[at]));
        while self.values.pop_back_if(|last| last.is_null()).is_some() {}
        let length = self.values.len();
        while self.values.pop_front_if(|first| first.is_null()).is_some() {}
        let has_few_gaps = self.index.as_mut().map_or(at == 0, |index| {
            index.first += length - self.values.len();
            2 * index.entries.len() > self.values.len()
        });
        if !has_few_gaps {
            self.values.retain(|value| !value.is_null());
            self.index = None;
        }
    }

    /// The position of the value, which the index then forgets.
    fn find(&mut self, value: &Value) -> Option<usize> {
        let values = &self.values;
        if self.index.is_none() && (values.len() <= MOST_UNINDEXED || values.front() == Some(value)) {
            return values.iter().position(|kept| kept == value);
        }
        let index = self.index.get_or_insert_with(|| {
            let present = values.iter().zip(0..).filter(|(value, _)| !value.is_null());
            Box::new(Index {
                entries: present.map(|(value, number)| (hash(value), number)).collect(),
                first: 0,
            })
        });
        let hash = hash(value);
        let mut candidates = index.entries.range((hash, 0)..=(hash, usize::MAX));
        let entry = *candidates.find(|(_, number)| values[number - index.first] == *value)?;
        index.entries.remove(&entry);
        Some(entry.1 - index.first)
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::testing::for_each_seed;

    #[test]
    fn it_holds_what_a_plain_list_does() {
        for_each_seed(|random| {
            let mut arrivals = Arrivals::default();
            let mut plain = Vec::new();
            for step in 0..1000 {
                let value = Value::from(random.random_range(0..60));
                if random.random_bool(if step % 500 < 250 { 0.8 } else { 0.1 }) {
                    arrivals.push(value.clone());
                    plain.push(value);
                } else {
                    arrivals.remove(&value);
                    plain.iter().position(|kept| *kept == value).map(|at| plain.remove(at));
                }
                assert!(arrivals.iter().eq(&plain));
                assert!(arrivals.values.len() <= 2 * plain.len());
            }
        });
    }
}
