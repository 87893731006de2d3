//! Frequent itemsets over distributed streams, after Manjhi et al. (ICDE 2005).
//!
//! Each [`Monitor`] mines its transactions a batch at a time, and sends the [`Root`] a [`Synopsis`] of the
//! itemsets that occur in more than a share ε of the batch. The root adds them up. Its [`Report`] misses no
//! itemset with the support τ and holds none below τ − ε, however the transactions were split among monitors.
//!
//! A batch that is too short or too dense to summarise goes to the root whole, where the higher threshold τ
//! applies. So small and dense inputs get exact answers, and only an answer that is itself too large is refused.
//!
//! A `monitor` gathers `transactions`, which are `rows` of numbers from a `vocabulary`. It mines them by pattern
//! `growth` into a `synopsis`. The `root` adds those to its `counts`, and compiles the `report`.
//!
//! ```
//! use isobar_mining::itemsets::{Monitor, Root};
//!
//! let mut monitor = Monitor::new(0.001)?;
//! let mut root = Root::new(0.6, 0.0045)?;
//! for basket in ["tea milk", "milk bread tea", "jam"] {
//!     if let Some(synopsis) = monitor.insert(basket.split(' ')) {
//!         root.absorb(synopsis)?;
//!     }
//! }
//! root.absorb(monitor.flush())?;
//! let found: Vec<_> = root.report()?.itemsets.iter().map(|found| found.items.join(" ")).collect();
//! assert_eq!(found, ["milk", "tea", "milk tea"]);
//! # Ok::<(), isobar_mining::itemsets::Error>(())
//! ```

pub(crate) mod counts;
mod growth;
pub(crate) mod monitor;
mod report;
pub(crate) mod root;
pub(crate) mod rows;
mod synopsis;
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

/// Why a setting is refused, or an answer cannot be given.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// This support is no share of the transactions.
    #[error("the support must be above 0 and at most 1, and is {0}")]
    Support(f64),
    /// This tolerance is no share of the transactions.
    #[error("the tolerance must be above 0 and below 1, and is {0}")]
    Tolerance(f64),
    /// A frequent itemset could be left out of every synopsis.
    #[error(
        "the tolerance {tolerance} must be below the support {support}, or frequent itemsets could be missed"
    )]
    ToleranceHidesSupport {
        /// The root's ε.
        tolerance: f64,
        /// The root's τ.
        support: f64,
    },
    /// A synopsis leaves out more than the root's guarantee allows.
    #[error("a monitor's tolerance {monitor} is above the root's {root}")]
    ToleranceAboveRoot {
        /// The ε that the synopsis was made with.
        monitor: f64,
        /// The largest that the root takes.
        root: f64,
    },
    /// The answer is too large.
    #[error("more than {limit} itemsets are frequent; raise the support")]
    TooManyItemsets {
        /// The most itemsets that a report may have.
        limit: usize,
    },
    /// The search would take too long.
    #[error("the transactions are too dense to search in {limit} steps; raise the support")]
    TooMuchWork {
        /// In looks at one item of one row.
        limit: u64,
    },
    /// The transactions that the root must keep whole take too much memory.
    #[error(
        "the transactions are too dense to summarise, and more than {limit} items are held; raise the tolerance"
    )]
    TooMuchHeld {
        /// In items, over all those transactions.
        limit: usize,
    },
}

fn check_tolerance(tolerance: f64) -> Result<f64, Error> {
    if tolerance > 0.0 && tolerance < 1.0 { Ok(tolerance) } else { Err(Error::Tolerance(tolerance)) }
}
