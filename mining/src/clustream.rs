//! CluStream (Aggarwal et al., VLDB 2003): clusters among the recent points of a stream.
//!
//! Each executor keeps [`MicroClusters`], at a cost a point that grows with their number, and now and then
//! sends a [`Summary`] of its horizon. The last stage merges the latest summary of each, and finds the
//! [`Summary::macro_clusters`]. Distances are Euclidean, so features should be on comparable scales.
//!
//! Two rules differ from the paper's, so that a new pattern gets micro-clusters of its own sooner. The
//! closest pair is the one whose merge adds the least recent error, and a point is absorbed only if making
//! room for it would add more.
//!
//! `cluster` is the unit of both phases. `micro` is the online one, with its snapshots in a `pyramid`. A `summary`
//! goes from there to `kmeans`, the offline one.
//!
//! ```
//! use isobar_mining::clustream::MicroClusters;
//!
//! let mut micro = MicroClusters::new(1, 10, 1_000)?;
//! for (time, point) in (0..).zip([1.0, 3.0, 2.0, 50.0, 52.0]) {
//!     micro.insert(&[point], time)?;
//! }
//! let clusters = micro.summary().macro_clusters(2, 0)?;
//! assert_eq!((clusters[0].points, clusters[0].centre[0]), (3, 2.0));
//! assert_eq!((clusters[1].points, clusters[1].centre[0]), (2, 51.0));
//! # Ok::<(), isobar_mining::clustream::Error>(())
//! ```

pub(crate) mod cluster;
mod kmeans;
pub(crate) mod micro;
pub(crate) mod pyramid;
pub(crate) mod summary;

pub use cluster::Cluster;
pub use micro::MicroClusters;
pub use summary::Summary;

/// Why a setting or a point is refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The setting with this name is zero.
    #[error("the {0} must be at least 1")]
    Zero(&'static str),
    /// A point or a summary has another number of features than those before it.
    #[error("expected {expected} features, and found {found}")]
    Dimensions {
        /// The number that the earlier ones have.
        expected: usize,
        /// Its own.
        found: usize,
    },
    /// A feature is NaN, or so large that sums of its squares could overflow.
    #[error("feature {} is {value:e}, and must be a finite number between -1e100 and 1e100", .index + 1)]
    Feature {
        /// Its position in the point, from 0.
        index: usize,
        /// What the point has there.
        value: f64,
    },
    /// A summary was asked to reach further back than the snapshots do.
    #[error("the horizon {asked} is longer than the {kept} that is kept")]
    Horizon {
        /// The summary's, in the unit of the points' times.
        asked: u64,
        /// The one that the micro-clusters were made with.
        kept: u64,
    },
}

fn check_dimensions(expected: usize, found: usize) -> Result<(), Error> {
    if expected == found { Ok(()) } else { Err(Error::Dimensions { expected, found }) }
}
