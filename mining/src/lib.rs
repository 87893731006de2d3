//! Stream mining whose accuracy can be traded for speed while it runs.
//!
//! | Module | Finds | The parameter that costs time |
//! | --- | --- | --- |
//! | [`clustream`] | Clusters among the recent points | The number of micro-clusters |
//! | [`itemsets`] | Items that often occur together | The tolerance ε |
//! | [`determinization`] | The plain tags that best stand for uncertain ones | The cap on expansions |
//!
//! There is no clock, I/O or engine here. All state can be serialized, and equal inputs give equal results.
//! `stored` has the layout of that state in checkpoints.

pub mod clustream;
pub mod determinization;
pub mod itemsets;
mod stored;

/// The standard map, which serde knows, with a faster hash.
type Map<K, V> = std::collections::HashMap<K, V, hashbrown::DefaultHashBuilder>;
