//! The online phase: a bounded number of micro-clusters that follow the stream.

use super::cluster::{Cluster, least, squared_distance, ward};
use super::pyramid::{Id, Pyramid};
use super::{Error, Summary, check_dimensions};

/// A micro-cluster absorbs the points within this many of its radii.
const BOUNDARY: f64 = 2.0;
const SNAPSHOTS_PER_HORIZON: u64 = 32;
/// What each snapshot leaves of a weight. Less suits the newest points, and more the oldest of the horizon.
const FADING: f64 = 0.8;
/// Sums of squares of anything larger could overflow.
const LARGEST_FEATURE: f64 = 1e100;

/// One executor's picture of its stream, from which any recent horizon can be summarised.
#[derive(Clone, Debug)]
pub struct MicroClusters {
    pub(crate) dimensions: usize,
    pub(crate) capacity: usize,
    pub(crate) horizon: u64,
    /// The time of the latest point.
    pub(crate) now: u64,
    /// The id of the newest micro-cluster.
    pub(crate) opened: Id,
    pub(crate) live: Vec<MicroCluster>,
    pub(crate) pyramid: Pyramid,
}

#[derive(Clone, Debug)]
pub(crate) struct MicroCluster {
    pub(crate) id: Id,
    /// The micro-clusters that were merged into this one, as far as some snapshot knows them.
    pub(crate) merged: Vec<Id>,
    pub(crate) cluster: Cluster,
    /// The time of its latest point. The paper estimates this from sums of times.
    pub(crate) touched: u64,
    /// Its points, of which the old ones count for less.
    pub(crate) weight: f64,
    /// The cost of its cheapest merge, when that was last worked out.
    pub(crate) cheapest_merge: f64,
}

impl MicroCluster {
    /// Ward's distance, by weights that fade: room is made among the patterns that are passing.
    fn cost_of_merging(&self, other: &Self) -> f64 {
        ward(self.weight, other.weight) * squared_distance(&self.cluster.centre, &other.cluster.centre)
    }
}

impl MicroClusters {
    /// Keeps up to `capacity` micro-clusters. The horizon is in the unit of the points' times.
    pub fn new(dimensions: usize, capacity: usize, horizon: u64) -> Result<Self, Error> {
        if dimensions == 0 {
            return Err(Error::Zero("number of features"));
        }
        if horizon == 0 {
            return Err(Error::Zero("horizon"));
        }
        let mut micro = Self {
            dimensions,
            capacity,
            horizon,
            now: 0,
            opened: 0,
            live: Vec::new(),
            pyramid: Pyramid::default(),
        };
        micro.set_capacity(capacity)?;
        Ok(micro)
    }

    /// A lower capacity takes effect at once, and loses no point of the horizon.
    pub fn set_capacity(&mut self, capacity: usize) -> Result<(), Error> {
        if capacity == 0 {
            return Err(Error::Zero("number of micro-clusters"));
        }
        self.capacity = capacity;
        self.shrink();
        Ok(())
    }

    /// The time may be a row number or a timestamp. A late point counts as being as recent as the latest.
    pub fn insert(&mut self, point: &[f64], time: u64) -> Result<(), Error> {
        check_dimensions(self.dimensions, point.len())?;
        if let Some(index) = point.iter().position(|value| value.is_nan() || value.abs() > LARGEST_FEATURE) {
            return Err(Error::Feature { index, value: point[index] });
        }
        self.advance(time);
        match least(self.live.iter().map(|micro| squared_distance(&micro.cluster.centre, point))) {
            Some((nearest, distance)) if self.absorbs(nearest, distance) => {
                let micro = &mut self.live[nearest];
                micro.cluster.insert(point);
                micro.touched = self.now;
                micro.weight += 1.0;
            }
            _ => self.open(point),
        }
        Ok(())
    }

    /// The points of the horizon that ends at the latest one. It starts at a snapshot, so on a steady stream
    /// it may reach back an eighth further.
    pub fn summary(&self) -> Summary {
        self.since(self.horizon)
    }

    /// The same for a shorter horizon, which may reach back a 32nd of the full one further if that is more.
    pub fn summary_of_last(&self, horizon: u64) -> Result<Summary, Error> {
        match horizon {
            0 => Err(Error::Zero("horizon")),
            asked if asked > self.horizon => Err(Error::Horizon { asked, kept: self.horizon }),
            _ => Ok(self.since(horizon)),
        }
    }

    fn since(&self, horizon: u64) -> Summary {
        let snapshot = self.pyramid.before(self.now, horizon);
        let recent = |micro: &MicroCluster| {
            let mut earlier = micro.merged.iter().chain([&micro.id]).filter_map(|id| snapshot?.get(*id));
            earlier.try_fold(micro.cluster.clone(), Cluster::without)
        };
        Summary { clusters: self.live.iter().filter_map(recent).collect() }
    }

    fn advance(&mut self, time: u64) {
        let period = (self.horizon / SNAPSHOTS_PER_HORIZON).max(1);
        if time / period > self.now / period {
            let clusters = self.live.iter().map(|micro| (micro.id, micro.cluster.clone())).collect();
            self.pyramid.push(self.now, clusters, self.horizon);
            for micro in &mut self.live {
                micro.merged.retain(|id| self.pyramid.mentions(*id));
                micro.weight *= FADING;
                micro.cheapest_merge *= FADING;
            }
        }
        self.now = self.now.max(time);
    }

    /// The paper's boundary alone lets one wide old micro-cluster swallow a whole new pattern while others
    /// lie unused. So a point within it still opens its own, if making room loses less than absorbing would.
    fn absorbs(&self, at: usize, squared_distance: f64) -> bool {
        squared_distance <= (BOUNDARY * self.live[at].cluster.radius()).powi(2)
            && (squared_distance == 0.0 || squared_distance <= self.cost_of_room())
    }

    fn cost_of_room(&self) -> f64 {
        if self.live.len() < self.capacity || self.stalest().is_some() {
            return 0.0;
        }
        self.live.iter().map(|micro| micro.cheapest_merge).fold(f64::INFINITY, f64::min)
    }

    fn open(&mut self, point: &[f64]) {
        self.opened += 1;
        self.live.push(MicroCluster {
            id: self.opened,
            merged: Vec::new(),
            cluster: Cluster::of(point),
            touched: self.now,
            weight: 1.0,
            cheapest_merge: 0.0,
        });
        self.shrink();
    }

    fn shrink(&mut self) {
        while self.live.len() > self.capacity {
            match self.stalest() {
                Some(stale) => drop(self.live.swap_remove(stale)),
                None => self.merge_closest(),
            }
        }
    }

    /// The micro-cluster that was touched longest ago, if none of its points is in the horizon.
    fn stalest(&self) -> Option<usize> {
        let start = self.pyramid.before(self.now, self.horizon)?.until;
        let (at, stalest) = self.live.iter().enumerate().min_by_key(|(_, micro)| micro.touched)?;
        (stalest.touched <= start).then_some(at)
    }

    fn merge_closest(&mut self) {
        let (one, other) = self.closest_pair();
        let gone = self.live.swap_remove(one.max(other));
        let kept = &mut self.live[one.min(other)];
        kept.cluster.merge(&gone.cluster);
        kept.touched = kept.touched.max(gone.touched);
        kept.weight += gone.weight;
        kept.merged.extend(gone.merged);
        if self.pyramid.mentions(gone.id) {
            kept.merged.push(gone.id);
        }
    }

    /// Merges get dearer as micro-clusters grow, so a remembered cost is nearly a lower bound. Only the
    /// lowest are worked out again, until one stays the lowest, which spares comparing all pairs.
    fn closest_pair(&mut self) -> (usize, usize) {
        let mut partners = vec![None; self.live.len()];
        loop {
            let (one, _) = least(self.live.iter().map(|micro| micro.cheapest_merge))
                .expect("invariant: there are more micro-clusters than the capacity");
            if let Some(other) = partners[one] {
                return (one, other);
            }
            let cost = |(at, other): (usize, &MicroCluster)| {
                if at == one { f64::INFINITY } else { self.live[one].cost_of_merging(other) }
            };
            let (other, cost) = least(self.live.iter().enumerate().map(cost))
                .expect("invariant: there are more micro-clusters than the capacity");
            partners[one] = Some(other);
            self.live[one].cheapest_merge = cost;
        }
    }
}
