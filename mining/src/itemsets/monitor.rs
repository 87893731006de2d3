//! The stage that reads one of the streams.

use super::synopsis::{self, Content, Synopsis};
use super::transactions::Transactions;
use super::{Error, check_tolerance};

const DEFAULT_BATCH: usize = 20_000;
/// A batch ends at this many items, however few transactions it has.
const MAX_BATCH_ITEMS: usize = 4_000_000;

/// Gathers one stream's transactions, and turns each batch of them into a [`Synopsis`].
#[derive(Clone, Debug)]
pub struct Monitor {
    pub(crate) tolerance: f64,
    pub(crate) batch: usize,
    pub(crate) pending: Transactions,
}

impl Monitor {
    /// The tolerance ε is the share of a batch in which an itemset may occur and still go unreported.
    pub fn new(tolerance: f64) -> Result<Self, Error> {
        Ok(Self {
            tolerance: check_tolerance(tolerance)?,
            batch: DEFAULT_BATCH,
            pending: Transactions::default(),
        })
    }

    /// Sets the length of a batch, which is 20,000 transactions otherwise, and never less than 5/ε.
    /// Shorter batches spread the work more evenly, and cost more in all.
    pub fn with_batch(self, transactions: usize) -> Self {
        Self { batch: transactions, ..self }
    }

    /// Applies from the batch that is being filled.
    pub fn set_tolerance(&mut self, tolerance: f64) -> Result<(), Error> {
        self.tolerance = check_tolerance(tolerance)?;
        Ok(())
    }

    /// Takes one transaction, in which a repeated item counts once. Gives a synopsis if that ends a batch.
    #[must_use = "the root must absorb every synopsis"]
    pub fn insert<'a>(&mut self, items: impl IntoIterator<Item = &'a str>) -> Option<Synopsis> {
        self.pending.push(items);
        let rows = &self.pending.rows;
        (rows.len() >= self.batch_length() || rows.size() >= MAX_BATCH_ITEMS).then(|| self.flush())
    }

    /// Ends the batch now, as is needed when the input ends. A short batch leaves its work to the root.
    #[must_use = "the root must absorb every synopsis"]
    pub fn flush(&mut self) -> Synopsis {
        let pending = std::mem::take(&mut self.pending);
        let batch = self.batch_length();
        let is_full = pending.rows.len() >= batch;
        let summary = is_full.then(|| synopsis::summarise(&pending, self.tolerance)).flatten();
        let content = summary.map_or(Content::Whole(pending), Content::Summary);
        Synopsis { tolerance: self.tolerance, batch, content }
    }

    fn batch_length(&self) -> usize {
        self.batch.max(synopsis::shortest_batch(self.tolerance))
    }
}
