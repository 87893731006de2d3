//! A batch's rows gathered by key, so that a bolt visits each key's state once.

use hashbrown::HashTable;
use isobar_operator_state::Key;

use super::Keys;

/// The table of a batch's keys starts with room for this many at most, so that a few keys stay in the cache.
const FIRST_CAPACITY: usize = 8192;
const UNSEEN: u32 = u32::MAX;

/// A batch's row numbers, gathered by key.
pub struct RowsByKey<'a> {
    keys: Vec<Key<'a>>,
    /// For each key, where its run of `rows` ends.
    ends: Vec<u32>,
    rows: Vec<u32>,
}

/// Numbers keys in order of first appearance.
struct Numbering<'a> {
    numbers: HashTable<u32>,
    keys: Vec<Key<'a>>,
}

impl<'a> Numbering<'a> {
    #[inline]
    fn of(&mut self, key: Key<'a>) -> u32 {
        let Self { numbers, keys } = self;
        if let Some(number) = numbers.find(key.hash, |number| keys[*number as usize] == key) {
            return *number;
        }
        let number = keys.len() as u32;
        keys.push(key);
        numbers.insert_unique(key.hash, number, |number| keys[*number as usize].hash);
        number
    }
}

impl Keys {
    /// Sorts the row numbers by key.
    pub fn rows_by_key(&self) -> RowsByKey<'_> {
        let entries = self.hashes.len();
        let capacity = entries.min(self.len()).min(FIRST_CAPACITY);
        let mut numbering = Numbering { numbers: HashTable::with_capacity(capacity), keys: Vec::new() };
        let numbers = match &self.codes {
            None => Vec::from_iter((0..entries).map(|row| numbering.of(self.entry(row)))),
            Some(codes) => {
                let mut of_entry = vec![UNSEEN; entries];
                let number = |code: &u32| {
                    let number = &mut of_entry[*code as usize];
                    if *number == UNSEEN {
                        *number = numbering.of(self.entry(*code as usize));
                    }
                    *number
                };
                codes.iter().map(number).collect()
            }
        };
        RowsByKey::sort(numbering.keys, &numbers)
    }
}

impl<'a> RowsByKey<'a> {
    /// A counting sort of the rows, by the number of each one's key.
    fn sort(keys: Vec<Key<'a>>, numbers: &[u32]) -> Self {
        let count = numbers.len() as u32;
        if keys.len() == 1 {
            return Self { keys, ends: vec![count], rows: (0..count).collect() };
        }
        let mut ends = vec![0; keys.len()];
        for number in numbers {
            ends[*number as usize] += 1;
        }
        // Each key's count becomes its start, and then advances to its end.
        let mut start = 0;
        for count in &mut ends {
            start += std::mem::replace(count, start);
        }
        let mut rows = vec![0; numbers.len()];
        for (row, number) in numbers.iter().enumerate() {
            let end = &mut ends[*number as usize];
            rows[*end as usize] = row as u32;
            *end += 1;
        }
        Self { keys, ends, rows }
    }

    /// Each key in order of first appearance, with its rows in their own order.
    pub fn iter(&self) -> impl Iterator<Item = (Key<'a>, &[u32])> + Clone {
        let rows_of = |at: usize| {
            let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.rows[start as usize..self.ends[at] as usize]
        };
        self.keys.iter().enumerate().map(move |(at, key)| (*key, rows_of(at)))
    }
}
