use isobar_mining::clustream::{Cluster, MicroClusters, Summary};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{assert_refused, restored};

type Point = [f64; 2];

const CORNERS: [Point; 4] = [[0.0, 0.0], [10.0, 0.0], [0.0, 10.0], [10.0, 10.0]];

fn around(centres: &[Point], spread: f64, count: usize, seed: u64) -> Vec<Point> {
    let mut random = StdRng::seed_from_u64(seed);
    let point = |_| {
        centres[random.random_range(0..centres.len())].map(|at| at + random.random_range(-spread..spread))
    };
    (0..count).map(point).collect()
}

fn fed(points: &[Point], capacity: usize, horizon: u64) -> MicroClusters {
    let mut micro = MicroClusters::new(2, capacity, horizon).unwrap();
    for (point, time) in points.iter().zip(0..) {
        micro.insert(point, time).unwrap();
    }
    micro
}

fn squared_error(points: &[Point], centres: &[Point]) -> f64 {
    let distance =
        |point: &Point, centre: &Point| (point[0] - centre[0]).powi(2) + (point[1] - centre[1]).powi(2);
    points
        .iter()
        .map(|point| centres.iter().map(|centre| distance(point, centre)).fold(f64::INFINITY, f64::min))
        .sum()
}

fn centres(summary: &Summary, k: usize) -> Vec<Point> {
    summary
        .macro_clusters(k, 0)
        .unwrap()
        .iter()
        .map(|cluster| [cluster.centre[0], cluster.centre[1]])
        .collect()
}

fn whole(summary: &Summary) -> Cluster {
    summary.macro_clusters(1, 0).unwrap().remove(0)
}

#[test]
fn a_summary_is_exactly_the_latest_points_while_the_capacity_changes() {
    let points = [around(&CORNERS, 3.0, 2_000, 1), around(&[[40.0, 40.0]], 9.0, 2_000, 2)].concat();
    let mut micro = MicroClusters::new(2, 20, 640).unwrap();
    let mut random = StdRng::seed_from_u64(3);
    for (seen, point) in (1..).zip(&points) {
        micro.insert(point, seen as u64).unwrap();
        if seen < 640 || seen % 97 != 0 {
            continue;
        }
        let capacity = random.random_range(1..40);
        micro.set_capacity(capacity).unwrap();
        for horizon in [200, 640] {
            let summary = micro.summary_of_last(horizon as u64).unwrap();
            assert!(summary.micro_clusters().len() <= capacity);
            let all = whole(&summary);
            assert!(
                (horizon..=horizon * 9 / 8).contains(&(all.points as usize)),
                "{} of {horizon}",
                all.points
            );
            let expected = squared_error(&points[seen - all.points as usize..seen], &centres(&summary, 1));
            assert!((all.squared_error / expected - 1.0).abs() < 1e-6);
        }
    }
}

#[test]
fn merged_executors_find_the_clusters_of_the_horizon_and_not_those_before() {
    let old = around(&[[-50.0, 5.0], [70.0, 5.0]], 20.0, 3_000, 1);
    let new = around(&CORNERS, 2.0, 1_500, 2);
    let mut executors = vec![MicroClusters::new(2, 30, 1_000).unwrap(); 3];
    for (time, point) in old.iter().chain(&new).enumerate() {
        executors[time % 3].insert(point, time as u64).unwrap();
    }
    let mut summary = Summary::default();
    for micro in &executors {
        summary.merge(&restored(&micro.summary())).unwrap();
    }
    assert!(squared_error(&new[500..], &centres(&summary, 4)) <= 1.1 * squared_error(&new[500..], &CORNERS));
}

#[test]
fn a_wide_old_cluster_does_not_swallow_a_fine_new_pattern() {
    let old = around(&[[5.0, 5.0]], 1_000.0, 1_000, 1);
    let new = around(&CORNERS, 1.0, 3_000, 2);
    let summary = fed(&[old, new.clone()].concat(), 20, 1_000).summary();
    assert!(squared_error(&new, &centres(&summary, 4)) <= 1.1 * squared_error(&new, &CORNERS));
}

#[test]
fn more_micro_clusters_are_more_accurate() {
    let points = around(&CORNERS, 5.0, 1_500, 1);
    let error = |capacity| {
        fed(&points, capacity, 1_500)
            .summary()
            .micro_clusters()
            .iter()
            .map(|cluster| cluster.squared_error)
            .sum()
    };
    let few: f64 = error(10);
    let many = error(110);
    assert!(many < few / 5.0, "{many} against {few}");
}

#[test]
fn a_small_spread_far_from_the_origin_is_kept() {
    let all = whole(&fed(&[[1e9 - 1.0, 0.0], [1e9 + 1.0, 0.0]], 1, 10).summary());
    assert_eq!((all.centre[0], all.radius()), (1e9, 1.0));
}

#[test]
fn a_gap_in_time_ends_the_horizon_and_a_late_point_counts_as_recent() {
    let mut micro = fed(&around(&CORNERS, 1.0, 500, 1), 10, 100);
    micro.insert(&[1.0, 1.0], 1_000_000).unwrap();
    micro.insert(&[3.0, 1.0], 7).unwrap();
    let all = whole(&micro.summary());
    assert!(all.points == 2 && (all.centre[0] - 2.0).abs() < 1e-9, "{all:?}");
}

#[test]
fn there_are_no_more_clusters_than_distinct_points() {
    assert_eq!(centres(&fed(&[[1.0, 2.0]; 50], 10, 100).summary(), 5), [[1.0, 2.0]]);
    assert!(centres(&Summary::default(), 5).is_empty());
}

#[test]
fn state_stays_bounded_and_survives_a_restart() {
    let points = around(&CORNERS, 4.0, 10_000, 1);
    let mut micro = fed(&points[..1_000], 10, 200);
    let straight = fed(&points, 10, 200);
    let bytes = |micro: &MicroClusters| postcard::to_stdvec(micro).unwrap().len();
    assert!(bytes(&straight) < 2 * bytes(&micro));
    micro = restored(&micro);
    for (point, time) in points.iter().zip(0..).skip(1_000) {
        micro.insert(point, time).unwrap();
    }
    assert_eq!(micro.summary().macro_clusters(4, 9), straight.summary().macro_clusters(4, 9));
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let mut micro = fed(&CORNERS, 10, 100);
    let mut before = micro.summary();
    assert_refused(micro.insert(&[1.0], 5), "expected 2 features, and found 1");
    assert_refused(micro.insert(&[1.0, f64::NAN], 5), "feature 2 is NaN");
    assert_refused(micro.insert(&[f64::NEG_INFINITY, 1.0], 5), "feature 1 is -inf");
    assert_refused(micro.insert(&[1e200, 1.0], 5), "feature 1 is 1e200");
    assert_refused(micro.set_capacity(0), "number of micro-clusters must be at least 1");
    assert_refused(micro.summary_of_last(101), "longer than the 100");
    assert_eq!(micro.summary(), before);

    assert_refused(MicroClusters::new(0, 10, 100), "number of features");
    assert_refused(MicroClusters::new(2, 10, 0), "horizon");
    assert_refused(before.macro_clusters(0, 0), "number of clusters");
    let mut flat = MicroClusters::new(1, 10, 100).unwrap();
    flat.insert(&[1.0], 0).unwrap();
    assert_refused(before.merge(&flat.summary()), "expected 2 features");
}
