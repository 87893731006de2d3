//! The pyramidal time frame: snapshots that thin out with age.

use super::cluster::Cluster;

/// A snapshot whose number is a multiple of 2ⁱ outlasts 2ⁱ times this many later ones, so the gaps between
/// snapshots are at most an eighth of their age.
const DENSITY: u64 = 16;

/// Names a micro-cluster for life.
pub type Id = u64;

#[derive(Clone, Debug, Default)]
pub struct Pyramid {
    /// The oldest is first.
    pub(crate) snapshots: Vec<PyramidSnapshot>,
    pub(crate) taken: u64,
}

#[derive(Clone, Debug)]
pub struct PyramidSnapshot {
    pub(crate) number: u64,
    /// It holds the points up to this time, and no later ones.
    pub until: u64,
    /// In ascending order of id.
    pub(crate) clusters: Vec<(Id, Cluster)>,
}

impl PyramidSnapshot {
    pub fn get(&self, id: Id) -> Option<&Cluster> {
        self.clusters.binary_search_by_key(&id, |(id, _)| *id).ok().map(|at| &self.clusters[at].1)
    }
}

impl Pyramid {
    /// Adds a snapshot, and drops those that no horizon up to `horizon` needs.
    pub fn push(&mut self, until: u64, mut clusters: Vec<(Id, Cluster)>, horizon: u64) {
        clusters.sort_unstable_by_key(|(id, _)| *id);
        self.taken += 1;
        self.snapshots.push(PyramidSnapshot { number: self.taken, until, clusters });
        let oldest = self.before(until, horizon).map_or(0, |snapshot| snapshot.number);
        self.snapshots.retain(|&PyramidSnapshot { number, .. }| {
            number == oldest || number > oldest && (self.taken - number) >> number.trailing_zeros() < DENSITY
        });
    }

    /// The latest snapshot that holds no point of the horizon that ends `now`.
    pub fn before(&self, now: u64, horizon: u64) -> Option<&PyramidSnapshot> {
        let start = now.checked_sub(horizon)?;
        self.snapshots.iter().rfind(|snapshot| snapshot.until <= start)
    }

    pub fn mentions(&self, id: Id) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.get(id).is_some())
    }
}
