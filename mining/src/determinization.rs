//! Query-aware determinization: the plain tags to store for an object whose tags are uncertain.
//!
//! The model is a reconstruction of Xu, Kalashnikov and Mehrotra (TKDE 2015) from a summary, and may differ
//! from theirs. A [`Query`] is a conjunction of tags. An object truly matches it with the product of their
//! probabilities, and is returned for it if all of them are stored. Tags are independent, except that at
//! most one of an exclusive group is true, and at most one is stored.
//!
//! A [`Workload`] turns uncertain tags into an [`Object`]. [`Object::cheapest`] minimises the expected cost
//! of wrong answers, and [`best_f_measure`] maximises the expected F-measure over a window of objects. Both
//! search by branch and bound, which a cap on expansions cuts short.
//!
//! Read `workload`, `object`, `search` and `f_measure` in that order.
//!
//! ```
//! use isobar_mining::determinization::{Query, Workload};
//!
//! let costly_to_miss = Query { false_negative: 9.0, ..Query::new(["smoke", "forest"]) };
//! let workload = Workload::new(vec![costly_to_miss], vec![])?;
//! let choice = workload.object([("smoke", 0.3), ("forest", 0.8)])?.cheapest(100);
//! assert_eq!(choice.tags, ["forest", "smoke"]);
//! # Ok::<(), isobar_mining::determinization::Error>(())
//! ```

mod f_measure;
pub(crate) mod object;
mod search;
mod workload;

pub use f_measure::{Window, best_f_measure};
pub use object::Object;
pub use search::Choice;
pub use workload::{Query, Workload};

/// Why a workload or an object is refused. Queries are counted from zero in the fields, and from one in the messages.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// There is nothing to choose tags for.
    #[error("the workload has no queries")]
    NoQueries,
    /// A query would match every object.
    #[error("query {} has no tags", .query + 1)]
    NoTags {
        /// Its position in the workload.
        query: usize,
    },
    /// A query's weight or one of its costs is negative, too large or NaN.
    #[error("the {what} of query {} is {value}, and must be between 0 and 1e100", .query + 1)]
    Amount {
        /// Its position in the workload.
        query: usize,
        /// Which amount, as the message names it.
        what: &'static str,
        /// What was given.
        value: f64,
    },
    /// Two exclusive groups share this tag.
    #[error("the tag `{0}` is in more than one exclusive group")]
    GroupsOverlap(String),
    /// An object gives a tag a number that is no probability.
    #[error("the probability of `{tag}` is {value}, and must be between 0 and 1")]
    Probability {
        /// The tag's name.
        tag: String,
        /// What was given.
        value: f64,
    },
    /// An object lists this tag twice.
    #[error("the tag `{0}` has more than one probability")]
    Repeated(String),
    /// An object's tags of one exclusive group are together more than certain, beyond rounding.
    #[error("the tags {} exclude each other, but their probabilities add up to {sum}", .tags.join(", "))]
    GroupAboveOne {
        /// Those of the group that the object has.
        tags: Vec<String>,
        /// Their probabilities, added up.
        sum: f64,
    },
}
