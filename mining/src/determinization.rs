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
pub use object::{Choice, Object};
pub use workload::{Query, Workload};

/// Queries are counted from zero in the fields, and from one in the messages.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the workload has no queries")]
    NoQueries,
    #[error("query {} has no tags", .query + 1)]
    NoTags { query: usize },
    #[error("the {what} of query {} is {value}, and must be between 0 and 1e100", .query + 1)]
    Amount { query: usize, what: &'static str, value: f64 },
    #[error("the tag `{0}` is in more than one exclusive group")]
    GroupsOverlap(String),
    #[error("the probability of `{tag}` is {value}, and must be between 0 and 1")]
    Probability { tag: String, value: f64 },
    #[error("the tag `{0}` has more than one probability")]
    Repeated(String),
    #[error("the tags {} exclude each other, but their probabilities add up to {sum}", .tags.join(", "))]
    GroupAboveOne { tags: Vec<String>, sum: f64 },
}
