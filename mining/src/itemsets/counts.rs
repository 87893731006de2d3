//! The sum of many summaries, with bounds on what they left out.

use super::Itemset;
use super::synopsis::Summary;
use super::vocabulary::Vocabulary;
use crate::Map;

#[derive(Clone, Debug, Default)]
pub struct ItemsetCounts {
    pub(crate) vocabulary: Vocabulary,
    pub(crate) entries: Map<Itemset, Entry>,
    pub(crate) transactions: u64,
    /// The summaries' slack, added up.
    pub(crate) slack: u64,
    /// The largest excess of any entry that was forgotten.
    pub(crate) forgotten: u64,
}

/// The true count is between `count` and the summaries' slack plus `excess`. Counting from the slack means
/// that a summary changes only the entries that it lists.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) count: u64,
    pub(crate) excess: u64,
}

/// What a true count lies between.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub least: u64,
    pub most: u64,
}

impl ItemsetCounts {
    pub fn add(&mut self, summary: &Summary) {
        let items: Vec<_> =
            summary.names.iter().map(|name| Some(self.vocabulary.number(name.as_ref()?))).collect();
        for (listed, count) in summary.itemsets.iter() {
            let mut itemset: Itemset = listed.iter().filter_map(|item| items[*item as usize]).collect();
            itemset.sort_unstable();
            let entry = self.entries.entry(itemset).or_insert(Entry { count: 0, excess: self.forgotten });
            entry.count += u64::from(count);
            entry.excess += u64::from(count) - summary.slack;
        }
        self.transactions += summary.transactions;
        self.slack += summary.slack;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn transactions(&self) -> u64 {
        self.transactions
    }

    /// The most that any count is short by, and so the most that an itemset without an entry has occurred.
    pub fn error(&self) -> u64 {
        self.slack + self.forgotten
    }

    /// Forgets the rarest itemsets until `keep` are left, as far as the error stays within the tolerance.
    pub fn forget(&mut self, keep: usize, tolerance: f64) {
        let mut excesses: Vec<_> = self.entries.values().map(|entry| entry.excess).collect();
        let Some(last) = excesses.len().checked_sub(keep + 1) else { return };
        let allowed = ((tolerance * self.transactions as f64) as u64).saturating_sub(self.slack);
        let cut = allowed.min(*excesses.select_nth_unstable(last).1);
        self.forgotten = self.forgotten.max(cut);

        // Numbering the items afresh forgets their names too. Their order stays, so itemsets stay sorted.
        let kept: Vec<_> = self.entries.drain().filter(|(_, entry)| entry.excess > cut).collect();
        let old = std::mem::take(&mut self.vocabulary);
        let mut used = vec![false; old.names().len()];
        for item in kept.iter().flat_map(|(itemset, _)| itemset) {
            used[*item as usize] = true;
        }
        let numbers: Vec<_> = old
            .names()
            .iter()
            .zip(used)
            .map(|(name, used)| used.then(|| self.vocabulary.number(name)))
            .collect();
        for (itemset, entry) in kept {
            self.entries.insert(itemset.iter().filter_map(|item| numbers[*item as usize]).collect(), entry);
        }
    }

    /// The itemsets that may have occurred `count` times.
    pub fn reaching(&self, count: u64) -> impl Iterator<Item = Vec<&str>> {
        let entries = self.entries.iter().filter(move |(_, entry)| self.slack + entry.excess >= count);
        entries.map(|(itemset, _)| itemset.iter().map(|item| self.vocabulary.name(*item)).collect())
    }

    pub fn bounds(&self, names: &[&str]) -> Bounds {
        let itemset: Option<Itemset> = names.iter().map(|name| self.vocabulary.find(name)).collect();
        let entry = itemset.and_then(|mut itemset| {
            itemset.sort_unstable();
            self.entries.get(&itemset)
        });
        match entry {
            Some(entry) => Bounds { least: entry.count, most: self.slack + entry.excess },
            None => Bounds { least: 0, most: self.error() },
        }
    }
}
