//! The final stage, which adds up what the monitors send.

use super::counts::ItemsetCounts;
use super::report::{self, Report};
use super::synopsis::{self, Content, Synopsis};
use super::transactions::Transactions;
use super::{Error, check_tolerance};

const MAX_ITEMSETS: usize = 500_000;
/// The items of whole transactions that may be held.
const MAX_HELD_ITEMS: usize = 20_000_000;

/// Adds up the monitors' synopses, and reports the itemsets that reach the support.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) support: f64,
    pub(crate) tolerance: f64,
    pub(crate) max_itemsets: usize,
    pub(crate) counts: ItemsetCounts,
    /// How many entries were left when the counts last forgot some.
    pub(crate) remembered: usize,
    pub(crate) held: Transactions,
    /// How many transactions were held when they last proved too dense to summarise. Trying again only at
    /// twice as many bounds the work that is wasted.
    pub(crate) too_dense: usize,
}

impl Root {
    /// The tolerance is the largest that any monitor will use. The root spends what the monitors leave of
    /// it only when it runs short of room.
    pub fn new(support: f64, tolerance: f64) -> Result<Self, Error> {
        if !(support > 0.0 && support <= 1.0) {
            return Err(Error::Support(support));
        }
        if check_tolerance(tolerance)? >= support {
            return Err(Error::ToleranceHidesSupport { tolerance, support });
        }
        Ok(Self {
            support,
            tolerance,
            max_itemsets: MAX_ITEMSETS,
            counts: ItemsetCounts::default(),
            remembered: 0,
            held: Transactions::default(),
            too_dense: 0,
        })
    }

    /// Sets how many itemsets a report may have, which is 500,000 otherwise.
    /// Rare itemsets are forgotten when twice as many are known.
    pub fn with_limit(self, itemsets: usize) -> Self {
        Self { max_itemsets: itemsets, ..self }
    }

    /// Fails once transactions that are too dense to summarise add up to 20 million items.
    pub fn absorb(&mut self, Synopsis { tolerance, batch, content }: Synopsis) -> Result<(), Error> {
        if tolerance > self.tolerance {
            return Err(Error::ToleranceAboveRoot { monitor: tolerance, root: self.tolerance });
        }
        match content {
            Content::Summary(summary) => self.counts.add(&summary),
            Content::Whole(transactions) => self.hold(&transactions, tolerance, batch)?,
        }
        if self.counts.len() / 2 > self.max_itemsets.max(self.remembered) {
            self.counts.forget(self.max_itemsets, self.tolerance);
            self.remembered = self.counts.len();
        }
        Ok(())
    }

    /// The itemsets that are frequent in all that was absorbed so far.
    /// Fails if there are more than the limit, or if the search takes more than three billion steps.
    pub fn report(&self) -> Result<Report, Error> {
        report::compile(&self.counts, &self.held, self.support, self.max_itemsets)
    }

    fn hold(&mut self, transactions: &Transactions, tolerance: f64, batch: usize) -> Result<(), Error> {
        self.held.append(transactions);
        if self.held.rows.size() > MAX_HELD_ITEMS {
            self.summarise_held(self.tolerance);
        } else if transactions.rows.len() >= batch {
            // A monitor sends a full batch whole only after it has tried.
            self.too_dense = self.held.rows.len();
        } else if self.held.rows.len() >= batch.max(2 * self.too_dense) {
            self.summarise_held(tolerance);
        }
        if self.held.rows.size() > MAX_HELD_ITEMS {
            Err(Error::TooMuchHeld { limit: MAX_HELD_ITEMS })
        } else {
            Ok(())
        }
    }

    fn summarise_held(&mut self, tolerance: f64) {
        if let Some(summary) = synopsis::summarise(&self.held, tolerance) {
            self.counts.add(&summary);
            self.held = Transactions::default();
        }
        self.too_dense = self.held.rows.len();
    }
}
