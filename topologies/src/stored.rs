//! The stored form of what a topology keeps besides its user's own types.
//!
//! State is postcard, and a spout's position is JSON. Versions 1 and 2 of a chunk have the same.

use std::collections::BTreeMap;

use isobar_mining::clustream::{MicroClusters, Summary};
use isobar_stored::layout;

use crate::api::context::Entry;
use crate::api::window::OpenWindows;
use crate::builtin::clusters::{Latest, Shard};
use crate::builtin::deal::Dealt;
use crate::native::spout::ChunkStart;

layout!(
    struct Entry<S> {
        state: Option<S>,
        timer: Option<i64>,
        bytes: u32,
        #[serde(skip)]
        changes: u32,
    }
);

layout!(
    struct OpenWindows<A> {
        by_end: BTreeMap<i64, A>,
        rows: i64,
    }
);

layout!(
    struct Shard {
        micro: Option<MicroClusters>,
        sent_at: i64,
    }
);

layout!(
    struct Latest {
        summaries: BTreeMap<i64, Summary>,
        micro_clusters: i64,
    }
);

layout!(
    struct Dealt {
        lines: i64,
        rows: u64,
    }
);

layout!(
    struct ChunkStart<P> {
        position: P,
        calls: usize,
        nth: usize,
    }
);
