//! Frequent itemsets over distributed streams, after Manjhi et al. (ICDE 2005).
//!
//! Each [`Monitor`] mines its transactions a batch at a time, and sends the [`Root`] a [`Synopsis`] of the
//! itemsets that occur in more than a share ε of the batch. The root adds them up. Its [`Report`] misses no
//! itemset with the support τ and holds none below τ − ε, however the transactions were split among monitors.
//!
//! A batch that is too short or too dense to summarise goes to the root whole, where the higher threshold τ
//! applies. So small and dense inputs get exact answers, and only an answer that is itself too large is refused.
//!
//! ```
//! use isobar_mining::itemsets::{Monitor, Root};
//!
//! let (mut monitor, mut root) = (Monitor::new(0.001)?, Root::new(0.6, 0.0045)?);
//! for basket in ["tea milk", "milk bread tea", "jam"] {
//!     if let Some(synopsis) = monitor.insert(basket.split(' ')) {
//!         root.absorb(synopsis)?;
//!     }
//! }
//! root.absorb(monitor.flush())?;
//! let found: Vec<_> = root.report()?.itemsets.iter().map(|it| it.items.join(" ")).collect();
//! assert_eq!(found, ["milk", "tea", "milk tea"]);
//! # Ok::<(), isobar_mining::itemsets::Error>(())
//! ```

mod growth;
pub(crate) mod monitor;
mod report;
pub(crate) mod root;
pub(crate) mod rows;
mod synopsis;
pub(crate) mod tally;
pub(crate) mod transactions;
pub(crate) mod vocabulary;

pub use monitor::Monitor;
pub use report::{Frequent, Report};
pub use root::Root;
pub use synopsis::Synopsis;

/// An item's number in some vocabulary.
pub(crate) type Item = u32;
/// Items in ascending order.
pub(crate) type Itemset = smallvec::SmallVec<[Item; 4]>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the support must be above 0 and at most 1, and is {0}")]
    Support(f64),
    #[error("the tolerance must be above 0 and below 1, and is {0}")]
    Tolerance(f64),
    #[error(
        "the tolerance {tolerance} must be below the support {support}, or frequent itemsets could be missed"
    )]
    ToleranceHidesSupport { tolerance: f64, support: f64 },
    #[error("a monitor's tolerance {monitor} is above the root's {root}")]
    ToleranceAboveRoot { monitor: f64, root: f64 },
    #[error("more than {limit} itemsets are frequent; raise the support")]
    TooManyItemsets { limit: usize },
    #[error("the transactions are too dense to search in {limit} steps; raise the support")]
    TooMuchWork { limit: u64 },
    #[error(
        "the transactions are too dense to summarise, and more than {limit} items are held; raise the tolerance"
    )]
    TooMuchHeld { limit: usize },
}

fn check_tolerance(tolerance: f64) -> Result<f64, Error> {
    if tolerance > 0.0 && tolerance < 1.0 { Ok(tolerance) } else { Err(Error::Tolerance(tolerance)) }
}
