//! The answer, from the transactions that were summarised and those that are held whole.

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::Error;
use super::counts::{Bounds, ItemsetCounts};
use super::growth::{self, Budget, MAX_STEPS};
use super::transactions::Transactions;

/// A threshold is lowered by this share before it is rounded up, since 0.07 × 100 is a little above 7 in floating point.
const ROUNDING: f64 = 1e-14;

/// The itemsets that are frequent in all that a root has absorbed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// How many that was.
    pub transactions: u64,
    /// The most that any count is short by. It is at most ε times the transactions, and zero if they are exact.
    pub error: u64,
    /// By size, and then by their items.
    pub itemsets: Vec<Frequent>,
}

/// One itemset of a report, with bounds on its count.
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
    counts: &ItemsetCounts,
    held: &Transactions,
    support: f64,
    limit: usize,
) -> Result<Report, Error> {
    let transactions = counts.transactions() + held.rows.len() as u64;

    let threshold = (support * transactions as f64 * (1.0 - ROUNDING)).ceil() as u64;

    // An itemset that the counts do not know must make up the rest of the threshold in what is held.
    let budget = Budget { itemsets: limit, steps: MAX_STEPS };
    let mined = growth::mine(held, threshold.saturating_sub(counts.error()), budget)?;
    let name = |item: &u32| held.vocabulary.name(*item);
    let mined = mined.iter().map(|(items, count)| (items.iter().map(name).collect(), Some(u64::from(count))));
    let summarised =
        counts.reaching(threshold.saturating_sub(held.rows.len() as u64)).map(|names| (names, None));
    let mut candidates: Vec<(Vec<&str>, _)> = mined.chain(summarised).collect();
    for (names, _) in &mut candidates {
        names.sort_unstable();
    }
    candidates.sort_by(|(one, _), (other, _)| (one.len(), one).cmp(&(other.len(), other)));
    candidates.dedup_by(|later, first| later.0 == first.0);

    let index = held.index();
    let mut accepted = HashSet::new();
    let mut itemsets = Vec::new();
    for (names, counted) in &candidates {
        let without = |at: usize| [&names[..at], &names[at + 1..]].concat();
        if names.len() > 1 && !(0..names.len()).all(|at| accepted.contains(without(at).as_slice())) {
            continue;
        }
        let Bounds { least, most } = counts.bounds(names);
        let exact = counted.unwrap_or_else(|| index.count(names));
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
    Ok(Report { transactions, error: counts.error(), itemsets })
}
