//! What is chosen, within which limits, and what is remembered.

use std::time::Duration;

use isobar_optimizer::models::Classifier;
use isobar_optimizer::simulator::{Contender, Cost, Engine};
use isobar_optimizer::{Basis, Job, Past, Policy, Room, Sizing};

use crate::{WORK, World, job};

fn listed(executors: usize) -> Sizing {
    job().fully_fused(Sizing { executors: vec![1, executors, 1], batch_rows: 128, ..job().initial_sizing() })
}

#[test]
fn the_cheapest_feasible_candidate_wins_and_each_loser_is_told_why() {
    for (_, classifier) in Classifier::NAMES {
        let mut world = World::new(Job { classifier, initial_executors: Some(8), ..job() });
        world.run(60.0, 5_000.0);
        world.assert_executors(WORK, 1..=1);
        let (chosen, losers) = world.moves.iter().find_map(|it| it.weighed.split_first()).unwrap();
        assert!(chosen.is_feasible && chosen.objection.is_none() && losers.len() > 3);
        for loser in losers {
            assert!(
                loser.objection.is_some() && (!loser.is_feasible || loser.cost > chosen.cost * 0.98),
                "{loser:?}"
            );
        }
    }
}

#[test]
fn only_the_users_candidates_are_used() {
    let candidates = [12, 1, 4].map(listed);
    let mut world = World::new(Job { candidates: candidates.to_vec(), ..job() });
    for (rate, expected) in [(5_000.0, 1), (30_000.0, 2), (120_000.0, 0), (280_000.0, 0)] {
        world.run(30.0, rate);
        assert_eq!(*world.sizing(), candidates[expected], "{}", world.story());
    }
    world.assert_told("no configuration in 'optimizer.candidates' will do");
}

#[test]
fn a_saving_that_does_harm_is_undone_and_not_repeated() {
    let mut world = World::new(Job { initial_executors: Some(4), ..job() });
    for _ in 0..1200 {
        // Something that no measurement foretells makes fewer executors slow.
        world.engine.delay = if world.sizing().executors[WORK] < 4 { 0.5 } else { 0.0 };
        world.run(0.25, 5_000.0);
    }
    world.assert_told("the last move is undone: p99 latency rose to");
    world.assert_executors(WORK, 4..=4);
    assert!(world.missed_seconds < 6.0, "{}", world.story());
}

#[test]
fn workers_follow_the_load_within_their_limits() {
    let mut job = Job { cores: 4, ..job() };
    (job.limits.min_workers, job.limits.max_workers, job.workers) = (2, 5, 2);
    let mut world = World::new(job);
    world.engine.room = Room { machines: 8, slots: 8, ..Room::alone(2, 2 << 30) };
    let workers = [5_000.0, 100_000.0, 400_000.0, 5_000.0].map(|rate| {
        world.engine.backlog = 0.0;
        world.run(90.0, rate);
        world.sizing().workers
    });
    assert_eq!(workers, [2, 4, 5, 2], "{}", world.story());
}

#[test]
fn the_least_cores_and_a_throughput_objective_keep_capacity_ready() {
    let (mut floored, mut promised) = (job(), job());
    (floored.limits.min_cores, promised.objective.throughput) = (3.0, Some(60_000.0));
    for job in [floored, promised] {
        let mut world = World::new(job);
        world.run(60.0, 5_000.0);
        world.assert_executors(WORK, 4..=5);
    }
}

#[test]
fn a_job_leaves_the_cores_that_one_of_higher_priority_uses() {
    let mut world = World::new(job());
    (world.engine.room.other_cores, world.engine.room.ceded_cores) = (13.0, 13.0);
    world.run(30.0, 100_000.0);
    world.assert_executors(WORK, 3..=3);
    world.assert_told("cores and the job has 3");
}

#[test]
fn a_backlog_is_worked_off_in_the_time_allowed_and_no_faster() {
    let mut job = job();
    job.objective.catch_up = Some(Duration::from_secs(60));
    let mut world = World::new(job);
    world.run(10.0, 5_000.0);
    world.engine.backlog = 2_000_000.0;
    world.run(10.0, 5_000.0);
    world.assert_executors(WORK, 2..=4);
    world.run(50.0, 5_000.0);
    assert_eq!(world.engine.backlog, 0.0, "{}", world.story());
}

#[test]
fn experience_predicts_another_rate_and_another_query() {
    let mut world = World::new(job());
    for rate in [5_000.0, 20_000.0] {
        world.run(30.0, rate);
    }
    let (experience, room) = (world.policy.take_experience().unwrap(), world.engine.room);
    world.run(30.0, 60_000.0);
    let measured = world.engine.tick(60_000.0, Duration::from_secs(1));

    let own = Past { own: experience.clone(), others: Vec::new() };
    let borrowed = Past { others: vec![experience], ..Past::default() };
    for (past, basis) in [(&own, Basis::Measured(20_000.0)), (&borrowed, Basis::Borrowed { guessed: 0 })] {
        let outlook = past.outlook(&job(), &room, 60_000.0);
        let best = &outlook.weighed[0];
        assert_eq!((outlook.basis, best.is_feasible), (basis, true));
        assert!((best.cores / measured.cpu - 1.0).abs() < 0.15, "{best:?} against {measured:?}");
        assert!(!past.outlook(&job(), &room, 600_000.0).weighed[0].is_feasible);
    }
    assert_eq!(own.first_sizing(&job(), &room, Some(60_000.0)).unwrap().executors[WORK], 4);
    assert_eq!(Past::default().outlook(&job(), &room, 1.0).basis, Basis::Borrowed { guessed: 3 });
}

#[test]
fn on_a_wave_of_load_it_costs_less_than_the_rate_model_and_misses_no_more() {
    let play = |contender| {
        let engine = Engine::example(16, 4, 4, 0);
        let wave = (0..500).map(|point| engine.usual_peak() * (0.55 + 0.45 * (f64::from(point) / 8.0).sin()));
        let rates = Vec::from_iter(wave);
        engine.play(&rates, &contender, |policy, sample, sizing| policy.decide(sample, sizing))
    };
    let [oracle, learned, rates] = [Contender::Oracle, Contender::Learned, Contender::Rates].map(play);
    assert!(oracle.cost < learned.cost && learned.cost < rates.cost, "{oracle:?} {learned:?} {rates:?}");
    assert!(learned.violations <= rates.violations, "{learned:?} {rates:?}");
}

#[test]
fn a_thousand_machines_do_not_drown_a_keyed_stage_in_tiny_batches() {
    let engine = Engine::example(1000, 4, 4, 0);
    let rates = [0.7 * engine.usual_peak(); 100];
    let outcome =
        engine.play(&rates, &Contender::Learned, |policy, sample, sizing| policy.decide(sample, sizing));
    assert!(outcome.violations < 0.05, "{outcome:?}");
}

#[test]
fn workers_without_tasks_are_given_back_without_waiting_for_a_calm() {
    let mut world = World::new(Job { workers: 3, ..job() });
    world.engine.room = Room { machines: 3, slots: 3, ..Room::alone(2, 2 << 30) };
    world.run(8.0, 1_000.0);
    assert_eq!(world.sizing().workers, 1, "{}", world.story());
}

#[test]
fn batches_may_take_longer_in_a_job_without_keys_and_longer_still_under_a_level_load() {
    let rows = [(true, 1.0), (false, 1.2), (false, 1.0)].map(|(keyed, swing)| {
        let mut job = job();
        job.objective.latency = Duration::from_millis(500);
        (job.stages[WORK].waits, job.stages[WORK].spawns, job.stages[WORK].keyed) = (true, true, keyed);
        let mut world = World::new(job);
        world.engine.costs[WORK] = Cost { wait: 0.005, keys: 1e5, ..Cost::of(1e-6) };
        for _ in 0..8 {
            world.run(2.0, 1_000.0);
            world.run(2.0, 1_000.0 * swing);
        }
        world.sizing().batch_rows
    });
    assert_eq!(rows, [4, 16, 32]);
}

#[test]
fn batches_grow_large_where_their_rows_share_keys() {
    let rows = [16_000.0, 1e8].map(|keys| {
        let mut job = job();
        job.objective.latency = Duration::from_millis(500);
        let mut world = World::new(job);
        world.engine.room.cores = 2.0;
        world.engine.costs =
            vec![Cost::of(1e-8), Cost { keys, visit: 0.8e-6, ..Cost::of(5e-8) }, Cost::of(0.0)];
        assert_eq!(world.run(20.0, 600_000.0), 0.0, "{}", world.story());
        world.sizing().batch_rows
    });
    assert_eq!(rows, [65_536, 8_192]);
}

/// Its work waits 20 ms a row.
fn waiting(restart: Option<Duration>) -> World {
    let mut job = Job { restart, cooldown: Duration::from_secs(3), ..job() };
    job.stages[WORK].spawns = true;
    job.stages.iter_mut().for_each(|stage| (stage.waits, stage.keyed) = (true, false));
    job.objective.latency = Duration::from_secs(1);
    (job.pinned_batch_rows, job.pinned_linger) = (Some(1), Some(Duration::ZERO));
    let mut world = World::new(job);
    world.engine.room.memory_bytes = 1e9;
    world.engine.costs[WORK] = Cost { wait: 0.02, ..Cost::of(1e-6) };
    world
}

#[test]
fn executors_that_wait_are_left_busier_under_a_level_load() {
    let mut world = waiting(None);
    world.run(10.0, 1_000.0);
    world.run(120.0, 420.0);
    world.assert_executors(WORK, 10..=10);
}

#[test]
fn growth_that_has_plainly_helped_does_not_hold_up_the_next() {
    let mut world = waiting(None);
    world.engine.job.cooldown = Duration::from_secs(1);
    world.policy.adapt(&world.engine.job);
    world.run(10.0, 30.0);
    world.run(1.0, 100.0);
    world.run(0.5, 300.0);
    world.assert_executors(WORK, 7..=16);
}

#[test]
fn growth_allows_for_a_climb_that_is_under_way() {
    for (halfway, executors) in [(10_000.0, 2), (15_000.0, 3)] {
        let mut world = World::new(job());
        world.run(30.0, 10_000.0);
        world.run(0.25, halfway);
        world.run(0.25, 20_000.0);
        world.assert_executors(WORK, executors..=executors);
    }
}

#[test]
fn restarts_are_few_under_a_cycle() {
    let mut world = waiting(Some(Duration::from_secs(1)));
    for second in 0..600 {
        world.run(1.0, 220.0 - 180.0 * (f64::from(second) / 150.0 * std::f64::consts::TAU).cos());
    }
    assert!(world.moves.len() <= 4 * 6 && world.missed_seconds < 6.0, "{}", world.story());
}

#[test]
fn after_many_restarts_a_level_load_still_ends_on_the_least() {
    let mut world = waiting(Some(Duration::from_secs(1)));
    for rate in [40.0, 60.0, 90.0, 140.0, 200.0, 300.0] {
        world.run(10.0, rate);
    }
    world.run(30.0, 200.0);
    world.assert_executors(WORK, 5..=5);
}
