//! Numbers for the users' items.

use super::Item;
use crate::Map;

/// Items are numbered from zero in the order in which they first appear.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary {
    pub(crate) names: Vec<String>,
    pub(crate) numbers: Map<String, Item>,
}

impl Vocabulary {
    pub fn number(&mut self, name: &str) -> Item {
        self.find(name).unwrap_or_else(|| {
            let item = self.names.len() as Item;
            self.names.push(name.to_owned());
            self.numbers.insert(name.to_owned(), item);
            item
        })
    }

    pub fn find(&self, name: &str) -> Option<Item> {
        self.numbers.get(name).copied()
    }

    pub fn name(&self, item: Item) -> &str {
        &self.names[item as usize]
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl From<Vec<String>> for Vocabulary {
    fn from(names: Vec<String>) -> Self {
        Self { numbers: names.iter().cloned().zip(0..).collect(), names }
    }
}

impl From<Vocabulary> for Vec<String> {
    fn from(vocabulary: Vocabulary) -> Self {
        vocabulary.names
    }
}
