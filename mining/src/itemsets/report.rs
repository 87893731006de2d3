//! The answer, from the transactions that were summarised and those that are held whole.

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::Error;
use super::growth::{self, Budget, MOST_STEPS};
use super::tally::{Bounds, ItemsetCounts};
use super::transactions::Transactions;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub transactions: u64,
    /// The most that any count is short by. It is at most ε times the transactions, and zero if they are exact.
    pub error: u64,
    /// By size, and then by their items.
    pub itemsets: Vec<Frequent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frequent {
    /// Sorted as text.
    pub items: Vec<String>,
    /// The transactions that are known to hold the items.
    pub count: u64,
    /// The true count is no higher.
    pub at_most: u64,
}

pub fn compile(
    tally: &ItemsetCounts,
    held: &Transactions,
    support: f64,
    limit: usize,
) -> Result<Report, Error> {
    let transactions = tally.transactions() + held.rows.len() as u64;
    // 0.07 × 100 is a little above 7 in floating point.
    let threshold = (support * transactions as f64 * (1.0 - 1e-14)).ceil() as u64;

    // An itemset that the tally does not know must make up the rest of the threshold in what is held.
    let budget = Budget { itemsets: limit, steps: MOST_STEPS };
    let mined = growth::mine(held, threshold.saturating_sub(tally.error()), budget)?;
    let name = |item: &u32| held.vocabulary.name(*item);
    let mined = mined.iter().map(|(items, count)| (items.iter().map(name).collect(), Some(u64::from(count))));
    let tallied = tally.reaching(threshold.saturating_sub(held.rows.len() as u64)).map(|names| (names, None));
    let mut candidates: Vec<(Vec<&str>, _)> = mined.chain(tallied).collect();
    candidates.iter_mut().for_each(|(names, _)| names.sort_unstable());
    candidates.sort_by(|(one, _), (other, _)| (one.len(), one).cmp(&(other.len(), other)));
    candidates.dedup_by(|later, first| later.0 == first.0);

    let (index, mut accepted, mut itemsets) = (held.index(), HashSet::new(), Vec::new());
    for (names, counted) in &candidates {
        let without = |at: usize| [&names[..at], &names[at + 1..]].concat();
        if names.len() > 1 && !(0..names.len()).all(|at| accepted.contains(without(at).as_slice())) {
            continue;
        }
        let (Bounds { least, most }, exact) =
            (tally.bounds(names), counted.unwrap_or_else(|| index.count(names)));
        if most + exact < threshold {
            continue;
        }
        if itemsets.len() == limit {
            return Err(Error::TooManyItemsets { limit });
        }
        accepted.insert(names.as_slice());
        let items = names.iter().map(|name| name.to_string()).collect();
        itemsets.push(Frequent { items, count: least + exact, at_most: most + exact });
    }
    Ok(Report { transactions, error: tally.error(), itemsets })
}
