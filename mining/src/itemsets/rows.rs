//! Many short lists of items in one allocation.

use super::Item;

#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub(crate) items: Vec<Item>,
    pub(crate) ends: Vec<usize>,
}

impl Rows {
    pub fn push(&mut self, row: &[Item]) {
        self.items.extend_from_slice(row);
        self.ends.push(self.items.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The length of all rows together.
    pub fn size(&self) -> usize {
        self.items.len()
    }

    pub fn get(&self, at: usize) -> &[Item] {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.items[start..self.ends[at]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Item]> {
        (0..self.len()).map(|at| self.get(at))
    }
}
