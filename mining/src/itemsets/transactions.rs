//! Transactions that are kept whole.

use smallvec::SmallVec;

use super::Item;
use super::rows::Rows;
use super::vocabulary::Vocabulary;

#[derive(Clone, Debug, Default)]
pub struct Transactions {
    pub vocabulary: Vocabulary,
    /// No row holds an item twice.
    pub rows: Rows,
}

impl Transactions {
    pub fn push<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        let mut row: SmallVec<[Item; 32]> =
            names.into_iter().map(|name| self.vocabulary.number(name)).collect();
        row.sort_unstable();
        row.dedup();
        self.rows.push(&row);
    }

    pub fn append(&mut self, more: &Self) {
        for row in more.rows.iter() {
            self.push(row.iter().map(|item| more.vocabulary.name(*item)));
        }
    }

    pub fn index(&self) -> Index<'_> {
        let mut holders = vec![Vec::new(); self.vocabulary.names().len()];
        for (row, at) in self.rows.iter().zip(0..) {
            for item in row {
                holders[*item as usize].push(at);
            }
        }
        Index { vocabulary: &self.vocabulary, holders }
    }
}

/// The transactions that hold each item.
pub struct Index<'a> {
    vocabulary: &'a Vocabulary,
    holders: Vec<Vec<u32>>,
}

impl Index<'_> {
    /// The number of transactions that hold all of the items.
    pub fn count(&self, names: &[&str]) -> u64 {
        let holders = |name: &&str| Some(self.holders[self.vocabulary.find(name)? as usize].as_slice());
        let mut lists: Vec<_> = names.iter().map(|name| holders(name).unwrap_or_default()).collect();
        lists.sort_by_key(|list| list.len());
        let Some((rarest, others)) = lists.split_first() else { return 0 };
        rarest.iter().filter(|at| others.iter().all(|list| list.binary_search(at).is_ok())).count() as u64
    }
}
