//! The offline phase: k-means over micro-clusters, each weighted by its points.

use rand::SeedableRng;
use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;

use super::cluster::{Cluster, least, squared_distance};

/// Lloyd's iteration finds only a local optimum, so it is run from this many seedings.
const STARTS: usize = 30;
const MAX_ROUNDS: usize = 50;

/// Groups the parts into at most `k` clusters, with the least squared error that any start reaches.
pub fn best_of_several(parts: &[Cluster], k: usize, seed: u64) -> Vec<Cluster> {
    let mut random = StdRng::seed_from_u64(seed);
    let error = |clusters: &[Cluster]| clusters.iter().map(|cluster| cluster.squared_error).sum::<f64>();
    let results = (0..STARTS).map(|_| refine(parts, spread_out(parts, k, &mut random)));
    results.min_by(|one, other| error(one).total_cmp(&error(other))).unwrap_or_default()
}

/// The seeding of k-means++: each next centre is drawn in proportion to the error that is left there.
fn spread_out(parts: &[Cluster], k: usize, random: &mut StdRng) -> Vec<Cluster> {
    let mut chances: Vec<_> = parts.iter().map(|part| part.points as f64).collect();
    let mut seeds = Vec::new();
    while seeds.len() < k
        && let Ok(draw) = WeightedIndex::new(&chances)
    {
        let seed = &parts[draw.sample(random)];
        for (chance, part) in chances.iter_mut().zip(parts) {
            let error = part.points as f64 * squared_distance(&part.centre, &seed.centre);
            *chance = if seeds.is_empty() { error } else { chance.min(error) };
        }
        seeds.push(seed.clone());
    }
    seeds
}

/// Lloyd's iteration.
fn refine(parts: &[Cluster], mut clusters: Vec<Cluster>) -> Vec<Cluster> {
    for _ in 0..MAX_ROUNDS {
        let next = regroup(parts, &clusters);
        if next == clusters {
            break;
        }
        clusters = next;
    }
    clusters
}

fn regroup(parts: &[Cluster], around: &[Cluster]) -> Vec<Cluster> {
    let mut groups: Vec<Option<Cluster>> = vec![None; around.len()];
    for part in parts {
        let distances = around.iter().map(|cluster| squared_distance(&cluster.centre, &part.centre));
        let (nearest, _) = least(distances).expect("invariant: where there are parts, there is a seed");
        match &mut groups[nearest] {
            Some(group) => group.merge(part),
            empty => *empty = Some(part.clone()),
        }
    }
    groups.into_iter().flatten().collect()
}
