//! The stored form of micro-clusters and their summaries.

use isobar_stored::layout;

use crate::clustream::cluster::Cluster;
use crate::clustream::micro::{MicroCluster, MicroClusters};
use crate::clustream::pyramid::{Id, Pyramid, PyramidSnapshot};
use crate::clustream::summary::Summary;

layout!(
    struct MicroClusters {
        dimensions: usize,
        capacity: usize,
        horizon: u64,
        now: u64,
        opened: Id,
        live: Vec<MicroCluster>,
        pyramid: Pyramid,
    }
);

layout!(
    struct MicroCluster {
        id: Id,
        merged: Vec<Id>,
        cluster: Cluster,
        touched: u64,
        weight: f64,
        cheapest_merge: f64,
    }
);

layout!(
    struct Cluster {
        points: u64,
        centre: Vec<f64>,
        squared_error: f64,
    }
);

layout!(
    struct Pyramid {
        snapshots: Vec<PyramidSnapshot>,
        taken: u64,
    }
);

layout!(
    struct PyramidSnapshot {
        number: u64,
        until: u64,
        clusters: Vec<(Id, Cluster)>,
    }
);

layout!(
    struct Summary {
        clusters: Vec<Cluster>,
    }
);
