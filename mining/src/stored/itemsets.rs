//! The stored form of monitors and of the root.

use isobar_stored::layout;

use crate::Map;
use crate::itemsets::counts::{Entry, ItemsetCounts};
use crate::itemsets::monitor::Monitor;
use crate::itemsets::root::Root;
use crate::itemsets::rows::Rows;
use crate::itemsets::transactions::Transactions;
use crate::itemsets::vocabulary::Vocabulary;
use crate::itemsets::{Item, Itemset};

layout!(
    struct Monitor {
        tolerance: f64,
        batch: usize,
        pending: Transactions,
    }
);

layout!(
    struct Root {
        support: f64,
        tolerance: f64,
        max_itemsets: usize,
        counts: ItemsetCounts,
        remembered: usize,
        held: Transactions,
        too_dense: usize,
    }
);

layout!(
    struct ItemsetCounts {
        vocabulary: Vocabulary,
        entries: Map<Itemset, Entry>,
        transactions: u64,
        slack: u64,
        forgotten: u64,
    }
);

layout!(
    struct Entry {
        count: u64,
        excess: u64,
    }
);

layout!(
    struct Transactions {
        vocabulary: Vocabulary,
        rows: Rows,
    }
);

layout!(
    struct Rows {
        items: Vec<Item>,
        ends: Vec<usize>,
    }
);

/// A vocabulary is stored as its names, in the order of their numbers.
impl serde::Serialize for Vocabulary {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        Vec::from(self.clone()).serialize(out)
    }
}

impl<'de> serde::Deserialize<'de> for Vocabulary {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(input).map(Self::from)
    }
}
