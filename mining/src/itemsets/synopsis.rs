//! What a monitor tells the root.

use serde::{Deserialize, Serialize};

use super::growth::{self, Budget, Counted, MAX_STEPS};
use super::transactions::Transactions;

/// A batch must be long enough for an itemset to occur this often and still be left out.
/// In a shorter one, nearly every subset of every transaction would have to be listed.
const LEAST_SLACK: f64 = 5.0;
/// A batch is too dense to summarise if it needs more itemsets or steps than this.
const ITEMSETS_PER_TRANSACTION: usize = 40;
const STEPS_PER_ITEM: u64 = 400;

/// One batch of one monitor. The root must absorb each exactly once, in any order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Synopsis {
    pub(super) tolerance: f64,
    /// The number of transactions that make a batch at that tolerance.
    pub(super) batch: usize,
    pub(super) content: Content,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Content {
    Summary(Summary),
    Whole(Transactions),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub transactions: u64,
    /// The most that an itemset occurs without being listed.
    pub slack: u64,
    /// By item number. Items that are not listed have no name.
    pub names: Vec<Option<String>>,
    pub itemsets: Counted,
}

pub fn shortest_batch(tolerance: f64) -> usize {
    (LEAST_SLACK / tolerance).ceil() as usize
}

/// `None` if the batch is too dense.
pub fn summarise(batch: &Transactions, tolerance: f64) -> Option<Summary> {
    let transactions = batch.rows.len();
    let size = batch.rows.size();
    let slack = (tolerance * transactions as f64) as u64;
    let steps = MAX_STEPS.min(STEPS_PER_ITEM * size as u64);
    let budget = Budget { itemsets: ITEMSETS_PER_TRANSACTION * transactions, steps };
    let itemsets = growth::mine(batch, slack + 1, budget).ok()?;
    let mut names = vec![None; batch.vocabulary.names().len()];
    for (itemset, _) in itemsets.iter() {
        if let [item] = *itemset {
            names[item as usize] = Some(batch.vocabulary.name(item).to_owned());
        }
    }
    Some(Summary { transactions: transactions as u64, slack, names, itemsets })
}
