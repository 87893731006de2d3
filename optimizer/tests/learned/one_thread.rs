//! When a job stays on one thread, and how it comes back to one.

use std::time::Duration;

use isobar_optimizer::simulator::Cost;

use crate::{WORK, World, job};

/// One thread bears about 19,000 rows a second. `crossing` is what more a row costs on several.
fn patient(crossing: f64) -> World {
    let mut job = job();
    job.objective.latency = Duration::from_millis(500);
    let mut world = World::new(job);
    (world.engine.noise, world.engine.costs[WORK].crossing) = (0.0, crossing);
    world
}

#[track_caller]
fn assert_alone(world: &World) {
    assert_eq!(world.sizing().fused, [false, true, true], "{}", world.story());
}

#[test]
fn a_patient_job_stays_on_one_thread_while_that_keeps_up() {
    for (objective, executors) in [(1_000, 1), (200, 2)] {
        let mut job = job();
        job.objective.latency = Duration::from_millis(objective);
        let mut world = World::new(job);
        world.engine.noise = 0.0;
        world.run(1.0, 17_500.0);
        assert_eq!(world.run(60.0, 17_500.0), 0.0, "{}", world.story());
        world.assert_executors(WORK, executors..=executors);
        assert_eq!(world.run(60.0, 25_000.0), 0.0, "{}", world.story());
        world.assert_executors(WORK, 2..=2);
    }
}

#[test]
fn a_short_slow_spell_does_not_split_it() {
    let mut world = patient(0.0);
    world.run(20.0, 17_000.0);
    let before = (world.moves.len(), world.missed_seconds);
    world.engine.costs[WORK].cpu *= 1.3;
    world.run(0.75, 17_000.0);
    world.engine.costs[WORK].cpu /= 1.3;
    world.run(10.0, 17_000.0);
    assert_eq!((world.moves.len(), world.missed_seconds), before, "{}", world.story());
}

#[test]
fn a_slight_overload_that_lasts_splits_it_in_time() {
    let mut world = patient(0.0);
    world.run(20.0, 17_000.0);
    assert_eq!(world.run(100.0, 20_500.0), 0.0, "{}", world.story());
    world.assert_executors(WORK, 2..=3);
}

#[test]
fn it_comes_back_to_a_rate_that_it_bore_though_rows_seem_too_dear() {
    let mut world = patient(40e-6);
    world.run(20.0, 17_000.0);
    world.run(20.0, 40_000.0);
    assert_eq!(world.run(15.0, 17_000.0), 0.0, "{}", world.story());
    assert_alone(&world);
    world.assert_told("rows cost less when they stay on one thread, which may then bear 17,000 rows/s");
}

#[test]
fn a_job_that_began_on_several_threads_tries_one() {
    let mut world = patient(20e-6);
    (world.engine.sizing.executors[WORK], world.engine.sizing.fused) = (2, vec![false; 3]);
    assert_eq!(world.run(10.0, 17_000.0), 0.0, "{}", world.story());
    assert_alone(&world);
}

#[test]
fn trials_that_fail_keep_the_objective_and_grow_rare() {
    let mut world = patient(0.0);
    world.run(1.0, 26_000.0);
    assert_eq!(world.run(1_800.0, 26_000.0), 0.0, "{}", world.story());
    let trials = world.moves.iter().filter(|it| it.sentence.contains("one thread")).count();
    assert!((1..=7).contains(&trials), "{}", world.story());
}

#[test]
fn there_is_no_trial_without_the_cores_to_catch_up_afterwards() {
    let tried = [2.0, 3.0].map(|cores| {
        let mut job = job();
        job.objective.latency = Duration::from_secs(1);
        let mut world = World::new(job);
        (world.engine.noise, world.engine.room.cores) = (0.0, cores);
        world.run(60.0, 26_000.0);
        world.story().contains("one thread")
    });
    assert_eq!(tried, [false, true]);
}

/// On two cores. One thread bears about 25 million rows a second, or 40 million in the largest batches.
fn with_few_keys() -> World {
    let mut world = patient(0.0);
    world.engine.room.cores = 2.0;
    world.engine.costs =
        vec![Cost::of(4e-9), Cost { keys: 1e3, visit: 90e-9, ..Cost::of(12e-9) }, Cost::of(0.0)];
    world
}

#[test]
fn an_overload_at_the_start_is_met_with_larger_batches_if_their_rows_share_keys() {
    let mut world = with_few_keys();
    assert_eq!(world.run(10.0, 29e6), 0.0, "{}", world.story());
    assert!(world.sizing().batch_rows > 8_192 && world.moves.len() == 1, "{}", world.story());
    assert_alone(&world);
}

#[test]
fn larger_batches_are_taken_even_if_no_sizing_would_do() {
    let mut world = with_few_keys();
    (world.engine.sizing.executors[WORK], world.engine.sizing.fused) = (2, vec![false; 3]);
    world.run(60.0, 70e6);
    assert!(world.sizing().batch_rows > 8_192 && world.moves.len() <= 3, "{}", world.story());
}
