//! The situations in which autoscalers are known to go wrong.

use std::time::Duration;

use isobar_optimizer::simulator::Cost;
use isobar_optimizer::{Job, Policy, Sample};

use crate::{SINK, Simulation, TICK, WORK, job};

#[test]
fn a_tenfold_step_after_a_long_idle_time_is_met_in_seconds_and_given_back() {
    let mut simulation = Simulation::new(job());
    simulation.run(3600.0, 10_000.0);
    simulation.assert_executors(WORK, 1..=1);
    let moves = simulation.moves.len();
    simulation.run(4.0, 100_000.0);
    assert_eq!(simulation.run(60.0, 100_000.0), 0.0, "{}", simulation.transcript());
    assert!(simulation.moves.len() <= moves + 2, "{}", simulation.transcript());
    simulation.assert_executors(WORK, 6..=8);
    simulation.run(20.0, 1_000.0);
    assert_eq!(
        (&simulation.sizing().executors[..], &simulation.sizing().fused[..]),
        (&[1; 3][..], &[false, true, true][..])
    );
    assert_eq!(simulation.warnings, [""; 0]);
}

#[test]
fn oscillating_load_causes_a_bounded_number_of_moves() {
    for half_period in [0.25, 1.0, 4.0, 7.0] {
        let mut simulation = Simulation::new(job());
        for _ in 0..(600.0 / half_period) as usize {
            simulation.run(half_period, 60_000.0);
            simulation.run(half_period, 2_000.0);
        }
        assert!(simulation.moves.len() <= 12, "every {half_period} s:\n{}", simulation.transcript());
    }
}

#[test]
fn a_hot_key_stops_growth_and_is_named() {
    let mut simulation = Simulation::new(job());
    simulation.engine.costs[WORK].hot_share = 0.95;
    simulation.run(60.0, 40_000.0);
    assert_eq!(simulation.moves.len(), 1, "{}", simulation.transcript());
    simulation.assert_told("The objective cannot be met: work takes at most");
    simulation.assert_told("a key is hot");
}

#[test]
fn growth_that_a_slow_sink_cannot_use_is_undone() {
    let mut simulation = Simulation::new(job());
    simulation.engine.costs[WORK].cpu = 1e-6;
    simulation.engine.costs[SINK].outside_limit = 2_000.0;
    simulation.run(1.0, 5_000.0);
    simulation.assert_executors(SINK, 2..=16);
    simulation.run(60.0, 5_000.0);
    simulation.assert_executors(SINK, 1..=1);
    simulation.assert_told("rows/s, and more executors do not help it; speed up what it waits for");
}

#[test]
fn a_backlog_is_drained_and_not_taken_for_lasting_demand() {
    let mut simulation = Simulation::new(job());
    simulation.run(10.0, 5_000.0);
    simulation.engine.backlog = 1_000_000.0;
    simulation.run(14.0, 5_000.0);
    assert_eq!(simulation.engine.backlog, 0.0);
    simulation.assert_executors(WORK, 1..=1);
}

#[test]
fn a_stage_that_gets_its_rows_in_bursts_is_not_scaled_down_between_them() {
    let mut simulation = Simulation::new(job());
    simulation.engine.costs[WORK].cpu = 1e-6;
    simulation.engine.costs[SINK] = Cost::of(100e-6);
    simulation.run(20.0, 20_000.0);
    simulation.assert_executors(SINK, 3..=3);
    simulation.engine.costs[WORK].selectivity = 0.0;
    simulation.run(120.0, 20_000.0);
    simulation.assert_executors(SINK, 3..=3);
}

#[test]
fn missing_stale_or_nonsensical_samples_change_nothing() {
    let spoilers: [fn(&mut Sample); 7] = [
        |sample| sample.stages[WORK].busy = f64::NAN,
        |sample| sample.stages[WORK].rows_in = -1.0,
        |sample| sample.stages.truncate(1),
        |sample| sample.at = Duration::ZERO,
        |sample| sample.interval = Duration::ZERO,
        |sample| sample.memory_bytes = f64::INFINITY,
        |sample| sample.room.cores = 0.0,
    ];
    let mut simulation = Simulation::new(job());
    simulation.run(30.0, 5_000.0);
    for spoil in spoilers.iter().cycle().take(70) {
        let mut sample = simulation.engine.tick(100_000.0, TICK);
        spoil(&mut sample);
        assert_eq!(simulation.policy.decide(&sample, &simulation.engine.sizing), None);
    }
    simulation.run(1.0, 100_000.0);
    simulation.assert_executors(WORK, 6..=16);
}

#[test]
fn too_few_cores_are_reported_with_the_number_that_would_do() {
    let mut simulation = Simulation::new(Job { cores: 2, ..job() });
    simulation.run(30.0, 80_000.0);
    simulation.assert_executors(WORK, 2..=2);
    simulation.assert_told("The objective cannot be met: 80,000 rows/s need");
    simulation.assert_told("cores and the job has 2.0; give it machines with 5.");
}

#[test]
fn too_few_partitions_are_reported() {
    let mut job = job();
    job.stages[WORK].max_executors = 2;
    let mut simulation = Simulation::new(job);
    simulation.run(30.0, 80_000.0);
    simulation.assert_executors(WORK, 2..=2);
    simulation.assert_told("The objective cannot be met: work takes at most");
}

#[test]
fn too_little_memory_is_reported_with_the_amount_that_fits() {
    let mut job = job();
    job.limits.max_memory = Some(100 << 20);
    let mut simulation = Simulation::new(job);
    simulation.engine.costs[WORK].state_bytes = 90e6;
    simulation.run(30.0, 5_000.0);
    simulation.assert_told("The state of 86 MB has passed the 34 MB that the job can hold without spilling");
}

#[test]
fn an_impossible_latency_is_reported_and_the_job_settles() {
    let mut simulation = Simulation::new(job());
    simulation.engine.delay = 0.5;
    simulation.run(60.0, 40_000.0);
    let moves = simulation.moves.len();
    simulation.run(300.0, 40_000.0);
    assert_eq!(
        (simulation.moves.len(), simulation.engine.backlog),
        (moves, 0.0),
        "{}",
        simulation.transcript()
    );
    simulation.assert_told("raise 'slo.latency'");
}

#[test]
fn a_cost_that_drifts_is_learned_again() {
    let mut simulation = Simulation::new(job());
    simulation.run(120.0, 20_000.0);
    simulation.assert_executors(WORK, 2..=2);
    simulation.engine.costs[WORK].cpu = 200e-6;
    simulation.run(10.0, 20_000.0);
    assert!(simulation.run(120.0, 20_000.0) < 0.01 * 120.0, "{}", simulation.transcript());
    simulation.assert_executors(WORK, 5..=7);
    let predicted = simulation.moves.iter().rev().find_map(|change| change.weighed.first()).unwrap().cores;
    assert!((3.6..4.8).contains(&predicted), "{predicted}\n{}", simulation.transcript());
}

#[test]
fn a_cycle_that_has_been_seen_is_met_ahead_of_its_rise() {
    let mut simulation = Simulation::new(job());
    let mut day = || {
        simulation.run(120.0, 10_000.0);
        simulation.run(0.25, 100_000.0);
        let backlog = simulation.engine.backlog;
        simulation.run(59.75, 100_000.0);
        backlog
    };
    let backlogs = [(); 6].map(|()| day());
    assert!(backlogs[0] > 10_000.0 && backlogs[2..] == [0.0; 4], "{backlogs:?}\n{}", simulation.transcript());
    simulation.assert_told("100,000 rows/s, which came at this point of the last cycle");
    simulation.run(60.0, 10_000.0);
    simulation.assert_executors(WORK, 1..=2);
}
