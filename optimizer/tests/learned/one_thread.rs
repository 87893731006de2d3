//! When a job stays on one thread, and how it comes back to one.

use std::time::Duration;

use isobar_optimizer::simulator::Cost;

use crate::{Simulation, WORK, job};

/// One thread bears about 19,000 rows a second. `crossing` is what more a row costs on several.
fn patient(crossing: f64) -> Simulation {
    let mut job = job();
    job.objective.latency = Duration::from_millis(500);
    let mut simulation = Simulation::new(job);
    simulation.engine.noise = 0.0;
    simulation.engine.costs[WORK].crossing = crossing;
    simulation
}

#[track_caller]
fn assert_alone(simulation: &Simulation) {
    assert_eq!(simulation.sizing().fused, [false, true, true], "{}", simulation.transcript());
}

#[test]
fn a_patient_job_stays_on_one_thread_while_that_keeps_up() {
    for (objective, executors) in [(1_000, 1), (200, 2)] {
        let mut job = job();
        job.objective.latency = Duration::from_millis(objective);
        let mut simulation = Simulation::new(job);
        simulation.engine.noise = 0.0;
        simulation.run(1.0, 17_500.0);
        assert_eq!(simulation.run(60.0, 17_500.0), 0.0, "{}", simulation.transcript());
        simulation.assert_executors(WORK, executors..=executors);
        assert_eq!(simulation.run(60.0, 25_000.0), 0.0, "{}", simulation.transcript());
        simulation.assert_executors(WORK, 2..=2);
    }
}

#[test]
fn a_short_slow_spell_does_not_split_it() {
    let mut simulation = patient(0.0);
    simulation.run(20.0, 17_000.0);
    let before = (simulation.moves.len(), simulation.missed_seconds);
    simulation.engine.costs[WORK].cpu *= 1.3;
    simulation.run(0.75, 17_000.0);
    simulation.engine.costs[WORK].cpu /= 1.3;
    simulation.run(10.0, 17_000.0);
    assert_eq!((simulation.moves.len(), simulation.missed_seconds), before, "{}", simulation.transcript());
}

#[test]
fn a_slight_overload_that_lasts_splits_it_in_time() {
    let mut simulation = patient(0.0);
    simulation.run(20.0, 17_000.0);
    assert_eq!(simulation.run(100.0, 20_500.0), 0.0, "{}", simulation.transcript());
    simulation.assert_executors(WORK, 2..=3);
}

#[test]
fn it_comes_back_to_a_rate_that_it_bore_though_rows_seem_too_dear() {
    let mut simulation = patient(40e-6);
    simulation.run(20.0, 17_000.0);
    simulation.run(20.0, 40_000.0);
    assert_eq!(simulation.run(15.0, 17_000.0), 0.0, "{}", simulation.transcript());
    assert_alone(&simulation);
    simulation.assert_told("rows cost less when they stay on one thread, which may then bear 17,000 rows/s");
}

#[test]
fn a_job_that_began_on_several_threads_tries_one() {
    let mut simulation = patient(20e-6);
    simulation.engine.sizing.executors[WORK] = 2;
    simulation.engine.sizing.fused = vec![false; 3];
    assert_eq!(simulation.run(10.0, 17_000.0), 0.0, "{}", simulation.transcript());
    assert_alone(&simulation);
}

#[test]
fn trials_that_fail_keep_the_objective_and_grow_rare() {
    let mut simulation = patient(0.0);
    simulation.run(1.0, 26_000.0);
    assert_eq!(simulation.run(1_800.0, 26_000.0), 0.0, "{}", simulation.transcript());
    let trials = simulation.moves.iter().filter(|change| change.sentence.contains("one thread")).count();
    assert!((1..=7).contains(&trials), "{}", simulation.transcript());
}

#[test]
fn there_is_no_trial_without_the_cores_to_catch_up_afterwards() {
    let tried = [2.0, 3.0].map(|cores| {
        let mut job = job();
        job.objective.latency = Duration::from_secs(1);
        let mut simulation = Simulation::new(job);
        simulation.engine.noise = 0.0;
        simulation.engine.room.cores = cores;
        simulation.run(60.0, 26_000.0);
        simulation.transcript().contains("one thread")
    });
    assert_eq!(tried, [false, true]);
}

/// On two cores. One thread bears about 25 million rows a second, or 40 million in the largest batches.
fn with_few_keys() -> Simulation {
    let mut simulation = patient(0.0);
    simulation.engine.room.cores = 2.0;
    simulation.engine.costs =
        vec![Cost::of(4e-9), Cost { keys: 1e3, visit: 90e-9, ..Cost::of(12e-9) }, Cost::of(0.0)];
    simulation
}

#[test]
fn an_overload_at_the_start_is_met_with_larger_batches_if_their_rows_share_keys() {
    let mut simulation = with_few_keys();
    assert_eq!(simulation.run(10.0, 29e6), 0.0, "{}", simulation.transcript());
    assert!(
        simulation.sizing().batch_rows > 8_192 && simulation.moves.len() == 1,
        "{}",
        simulation.transcript()
    );
    assert_alone(&simulation);
}

#[test]
fn larger_batches_are_taken_even_if_no_sizing_would_do() {
    let mut simulation = with_few_keys();
    simulation.engine.sizing.executors[WORK] = 2;
    simulation.engine.sizing.fused = vec![false; 3];
    simulation.run(60.0, 70e6);
    assert!(
        simulation.sizing().batch_rows > 8_192 && simulation.moves.len() <= 3,
        "{}",
        simulation.transcript()
    );
}
