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

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the {0} must be at least 1")]
    Zero(&'static str),
    #[error("expected {expected} features, and found {found}")]
    Dimensions { expected: usize, found: usize },
    #[error("feature {} is {value:e}, and must be a finite number between -1e100 and 1e100", .index + 1)]
    Feature { index: usize, value: f64 },
    #[error("the horizon {asked} is longer than the {kept} that is kept")]
    Horizon { asked: u64, kept: u64 },
}

fn check_dimensions(expected: usize, found: usize) -> Result<(), Error> {
    if expected == found { Ok(()) } else { Err(Error::Dimensions { expected, found }) }
}
