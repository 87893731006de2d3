//! Exact mining by pattern growth, within a budget.
//!
//! An itemset is extended from the rows that hold it, cut down to the items that are still frequent among
//! them. Rows that become equal are merged, which is what keeps dense data cheap.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::rows::Rows;
use super::transactions::Transactions;
use super::{Error, Item};

/// No search takes more steps than this, which is some seconds of work.
pub const MAX_STEPS: u64 = 3_000_000_000;
/// Copying and sorting an item takes about as long as this many looks at it.
const STEPS_TO_PROJECT: u64 = 20;
/// Rows are seldom equal unless they are drawn from this few items.
const FEW_ITEMS: usize = 64;

/// What a search may find and spend before it fails.
#[derive(Clone, Copy)]
pub struct Budget {
    pub itemsets: usize,
    /// A step is one look at one item of one row.
    pub steps: u64,
}

/// Lists of items, each with the number of transactions that it stands for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counted {
    rows: Rows,
    counts: Vec<u32>,
}

impl Counted {
    fn push(&mut self, row: &[Item], count: u32) {
        self.rows.push(row);
        self.counts.push(count);
    }

    pub fn len(&self) -> usize {
        self.counts.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[Item], u32)> {
        self.rows.iter().zip(self.counts.iter().copied())
    }

    fn merge_equal_rows(&self) -> Self {
        let mut sorted: Vec<_> = self.iter().collect();
        sorted.sort_unstable();
        let mut merged = Self::default();
        for equal in sorted.chunk_by(|one, other| one.0 == other.0) {
            merged.push(equal[0].0, equal.iter().map(|(_, count)| count).sum());
        }
        merged
    }
}

/// Every itemset that is in at least `threshold` transactions, with its items in no particular order.
pub fn mine(transactions: &Transactions, threshold: u64, budget: Budget) -> Result<Counted, Error> {
    let threshold = u32::try_from(threshold.max(1)).unwrap_or(u32::MAX);
    let mut growth = Growth { threshold, budget, steps: 0, itemset: Vec::new(), found: Counted::default() };
    let rows: Vec<_> = transactions.rows.iter().map(|row| (row, 1)).collect();
    let items: Vec<_> = (0..transactions.vocabulary.names().len() as Item).collect();
    growth.extend(&rows, &items)?;
    Ok(growth.found)
}

struct Growth {
    threshold: u32,
    budget: Budget,
    steps: u64,
    itemset: Vec<Item>,
    found: Counted,
}

impl Growth {
    /// Finds the frequent supersets of `self.itemset`. The rows hold positions in `items`.
    fn extend(&mut self, rows: &[(&[Item], u32)], items: &[Item]) -> Result<(), Error> {
        let frequent = self.frequent(rows, items.len())?;
        let projected = project(rows, items.len(), &frequent);
        self.steps += STEPS_TO_PROJECT * projected.rows.size() as u64;
        let projected = if frequent.len() <= FEW_ITEMS { projected.merge_equal_rows() } else { projected };
        let items: Vec<_> = frequent.iter().map(|(position, _)| items[*position]).collect();

        // An item is extended only by those of lower rank, so each itemset is reached once.
        let mut prefixes = vec![Vec::new(); items.len()];
        for (row, count) in projected.iter() {
            for (at, rank) in row.iter().enumerate().skip(1) {
                prefixes[*rank as usize].push((&row[..at], count));
            }
        }
        for (rank, (prefixes, (_, count))) in prefixes.into_iter().zip(frequent).enumerate() {
            if self.found.len() == self.budget.itemsets {
                return Err(Error::TooManyItemsets { limit: self.budget.itemsets });
            }
            self.itemset.push(items[rank]);
            self.found.push(&self.itemset, count);
            if !prefixes.is_empty() {
                self.extend(&prefixes, &items[..rank])?;
            }
            self.itemset.pop();
        }
        Ok(())
    }

    /// The positions that reach the threshold and their counts, the most frequent first.
    fn frequent(&mut self, rows: &[(&[Item], u32)], positions: usize) -> Result<Vec<(usize, u32)>, Error> {
        let mut counts = vec![0; positions];
        for (row, count) in rows {
            for position in *row {
                counts[*position as usize] += count;
            }
            self.steps += row.len() as u64;
        }
        if self.steps > self.budget.steps {
            return Err(Error::TooMuchWork { limit: self.budget.steps });
        }
        let mut frequent: Vec<_> =
            counts.into_iter().enumerate().filter(|(_, count)| *count >= self.threshold).collect();
        frequent.sort_by_key(|(_, count)| Reverse(*count));
        Ok(frequent)
    }
}

/// The rows as ascending ranks in `frequent`, without those that are too short to hold a pair.
fn project(rows: &[(&[Item], u32)], positions: usize, frequent: &[(usize, u32)]) -> Counted {
    let mut projected = Counted::default();
    if frequent.len() < 2 {
        return projected;
    }
    let mut ranks = vec![None; positions];
    for ((position, _), rank) in frequent.iter().zip(0..) {
        ranks[*position] = Some(rank);
    }
    let mut kept = Vec::new();
    for (row, count) in rows {
        kept.clear();
        kept.extend(row.iter().filter_map(|position| ranks[*position as usize]));
        if kept.len() > 1 {
            kept.sort_unstable();
            projected.push(&kept, *count);
        }
    }
    projected
}
