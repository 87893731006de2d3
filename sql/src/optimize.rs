//! Rules that make a job cheaper and leave its results as they are. Each works on all of a script's plans.
//!
//! `join_order` and `sharing` change which state a job keeps, so a job that has other state goes on without them.
//! `source_filters` changes none.

mod join_order;
mod sharing;
mod source_filters;

use std::rc::Rc;

use crate::plan::Query;
pub use sharing::Sharing;
pub use source_filters::SourceFilters;

/// The queries with their joins in a better order, and the parts that they have in common. `None` if neither rule
/// finds anything to do.
pub fn rewrite(queries: &[Query]) -> Option<(Vec<Query>, Sharing)> {
    let reorder = |query: &Query| Query { plan: join_order::reorder(&query.plan), ..query.clone() };
    let reordered = Vec::from_iter(queries.iter().map(reorder));
    let sharing = Sharing::find(&reordered);
    let is_reordered = queries.iter().zip(&reordered).any(|(old, new)| !Rc::ptr_eq(&old.plan, &new.plan));
    (is_reordered || !sharing.is_empty()).then_some((reordered, sharing))
}
