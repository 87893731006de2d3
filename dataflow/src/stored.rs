//! The stored form of the types that operators put in their state. A batch's own is in [`ipc`](crate::ipc).

use isobar_stored::layout;

use crate::batch::{Due, RowKind};
use crate::lineage::Lineage;
use crate::tracking::{Address, Tracking, Tree};
use crate::{Epoch, Moment};

layout!(
    struct Lineage {
        id: String,
        epoch: Epoch,
    }
);

layout!(
    enum RowKind {
        Insert,
        UpdateBefore,
        UpdateAfter,
        Delete,
    }
);

layout!(
    struct Due {
        first: Moment,
        last: Moment,
    }
);

layout!(
    enum Tracking {
        Retained,
        Anchored(Vec<Tree>, u64),
    }
);

layout!(
    struct Tree {
        spout: Address,
        root: u64,
    }
);

layout!(
    struct Address {
        worker: usize,
        component: usize,
        task: usize,
    }
);
