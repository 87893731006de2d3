//! What the micro-clustering stage tells the last one.

use super::{Cluster, Error, check_dimensions, kmeans};

/// The micro-clusters of one horizon, from one executor or several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub(crate) clusters: Vec<Cluster>,
}

impl Summary {
    /// Adds the summary of other points. Two summaries from one executor overlap: use only the later.
    pub fn merge(&mut self, other: &Self) -> Result<(), Error> {
        if let (Some(own), Some(other)) = (self.clusters.first(), other.clusters.first()) {
            check_dimensions(own.centre.len(), other.centre.len())?;
        }
        self.clusters.extend_from_slice(&other.clusters);
        Ok(())
    }

    /// Each with only its points of the horizon, in no particular order.
    pub fn micro_clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// The `k` clusters, largest first, or fewer if there are fewer distinct micro-clusters.
    pub fn macro_clusters(&self, k: usize, seed: u64) -> Result<Vec<Cluster>, Error> {
        if k == 0 {
            return Err(Error::Zero("number of clusters"));
        }
        let mut clusters = kmeans::best_of_several(&self.clusters, k, seed);
        clusters.sort_by_key(|cluster| std::cmp::Reverse(cluster.points));
        Ok(clusters)
    }
}
