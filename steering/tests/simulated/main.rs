//! The autoscaler on a simulated engine, for what takes too long on a real one.

mod cluster;

use std::time::Duration;

use cluster::{Cluster, SOURCE, Steered};
use isobar_optimizer::{Job, Learned, LearnedModels, Rates, Rules, SampleHistory};
use rand::prelude::*;

/// With the defaults of Flink's autoscaler, on a clock where a second is five minutes.
fn under_flinks_rules(cluster: Cluster) -> Steered {
    let seconds = Duration::from_secs;
    let mut job = Steered::job();
    job.cooldown = seconds(1);
    job.objective.catch_up = Some(seconds(6));
    job.rules = Rules {
        grow_above: 1.0,
        shrink_below: 0.4,
        shrink_after: Some(seconds(12)),
        window: Some(seconds(3)),
    };
    Steered::new(cluster, job, |job| Box::new(Rates::new(job)))
}

#[test]
fn a_daily_load_takes_far_fewer_restarts_than_under_flinks_rules_for_as_many_slots() {
    // Nights are short, and the evening is the peak.
    let by_two_hours = [40.0, 120.0, 290.0, 280.0, 290.0, 280.0, 300.0, 400.0, 350.0, 280.0, 120.0, 60.0];
    let rate = |second: usize| {
        let [from, to] = [0, 1].map(|next| by_two_hours[(second / 24 + next) % 12]);
        from + (to - from) * (second % 24) as f64 / 24.0
    };
    let [ours, theirs] = [Steered::learned, under_flinks_rules].map(|steer| {
        let mut steered = steer(Cluster::new([1, 3]));
        steered.play((0..7 * 288).map(rate));
        steered
    });
    let figures = [&ours, &theirs].map(|of| (of.restarts, of.slot_seconds, of.seconds_behind));
    assert!(ours.restarts * 3 <= theirs.restarts * 2 && ours.seconds_behind == 0, "{figures:?}");
    assert!(ours.slot_seconds * 10 <= theirs.slot_seconds * 11, "{figures:?}");
    assert!(ours.transcript.contains("went on to"), "{}", ours.transcript);
}

/// Each further executor of `work` adds less, which the formula does not know.
#[test]
fn the_models_learn_what_the_formula_does_not_know() {
    let [learned, formula] = [true, false].map(|edk| {
        let mut cluster = Cluster::new([1, 1]);
        cluster.capacity = |vertex, executors| [5000.0, 49.0 * executors.powf(0.7)][vertex];
        let job = Job { models: LearnedModels { edk, j48: edk }, ..Steered::job() };
        let mut steered =
            Steered::new(cluster, job, |job| Box::new(Learned::new(job, &SampleHistory::default())));
        for rate in [60.0, 300.0, 100.0, 400.0, 40.0, 200.0].repeat(6) {
            steered.hold(rate, 200);
        }
        let later = &steered.capacity_errors[steered.restarts / 2..];
        later.iter().sum::<f64>() / later.len() as f64
    });
    println!("The error in capacity is {learned:.3} with the models, and {formula:.3} without.");
    assert!(learned < 0.75 * formula, "{learned} against {formula}");
}

#[test]
fn a_size_that_was_a_guess_is_soon_corrected() {
    let mut cluster = Cluster::new([1, 1]);
    cluster.tells_lag = false;
    let mut steered = Steered::learned(cluster);
    steered.hold(100.0, 25);
    assert_eq!((steered.cluster.parallelism, steered.restarts), ([1, 3], 2), "{}", steered.transcript);
}

#[test]
fn a_size_is_not_called_right_while_a_saving_waits() {
    let mut steered = Steered::learned(Cluster::new([1, 8]));
    steered.hold(160.0, 10);
    steered.hold(100.0, 300);
    let lines = Vec::from_iter(steered.transcript.lines());
    assert!(lines.len() == 3 && lines[1].contains("[1, 3]") && lines[2].ends_with("steady"), "{lines:?}");
}

/// An executor of its source gives 100 rows a second at most, and `work` is never the limit.
fn with_a_source_that_tells_no_busy_time(executors: usize, tells_lag: bool) -> Steered {
    let mut cluster = Cluster::new([executors, 1]);
    cluster.capacity = |vertex, executors| executors * [100.0, 1e5][vertex];
    cluster.tells_busy_time = false;
    cluster.tells_lag = tells_lag;
    Steered::learned(cluster)
}

#[test]
fn a_source_that_tells_no_busy_time_is_cut_as_far_as_it_gives_the_same_rows() {
    for tells_lag in [false, true] {
        for (rate, enough) in [(0.0, 1..=1), (10.0, 1..=1), (300.0, 4..=4), (700.0, 8..=10)] {
            let mut steered = with_a_source_that_tells_no_busy_time(12, tells_lag);
            steered.hold(rate, 1200);
            let executors = steered.cluster.parallelism[SOURCE];
            assert!(enough.contains(&executors) && steered.restarts <= 5, "{rate}:\n{}", steered.transcript);
        }
    }
}

#[test]
fn a_source_that_was_cut_grows_again_when_it_becomes_the_limit() {
    for tells_lag in [false, true] {
        let mut steered = with_a_source_that_tells_no_busy_time(4, tells_lag);
        steered.hold(10.0, 200);
        assert_eq!(steered.cluster.parallelism[SOURCE], 1, "{}", steered.transcript);
        steered.hold(300.0, 600);
        assert_eq!(steered.cluster.parallelism[SOURCE], 4, "{}", steered.transcript);
    }
}

#[test]
fn a_source_with_few_partitions_is_not_grown_for_ever() {
    let mut steered = with_a_source_that_tells_no_busy_time(2, true);
    steered.cluster.capacity = |vertex, executors| [100.0 * executors.min(2.0), 1e5][vertex];
    steered.hold(300.0, 3600);
    assert!(steered.slot_seconds < 4 * 3600, "{}", steered.transcript);
}

#[test]
fn spikes_that_are_gone_before_a_move_could_follow_are_averaged() {
    let mut random = StdRng::seed_from_u64(3);
    let mut steered = Steered::learned(Cluster::new([1, 4]));
    let spikes = Vec::from_iter((0..2000).map(|_| 20.0 + 400.0 * random.random::<f64>().powi(5)));
    // A spike seldom falls within one sample.
    steered.play(spikes.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0));
    assert!(steered.slot_seconds < 5 * 2000 && steered.restarts < 20, "{}", steered.transcript);
}
