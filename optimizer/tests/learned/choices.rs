//! What is chosen, within which limits, and what is remembered.

use std::time::Duration;

use isobar_optimizer::models::Classifier;
use isobar_optimizer::simulator::{Cost, Engine, SimulatedPolicy};
use isobar_optimizer::{Basis, Job, Policy, Room, SampleHistory, Sizing};

use crate::{Simulation, WORK, job};

fn listed(executors: usize) -> Sizing {
    job().fully_fused(Sizing { executors: vec![1, executors, 1], batch_rows: 128, ..job().initial_sizing() })
}

#[test]
fn the_cheapest_feasible_candidate_wins_and_each_loser_is_told_why() {
    for (_, classifier) in Classifier::NAMES {
        let mut simulation = Simulation::new(Job { classifier, initial_executors: Some(8), ..job() });
        simulation.run(60.0, 5_000.0);
        simulation.assert_executors(WORK, 1..=1);
        let (chosen, losers) =
            simulation.moves.iter().find_map(|change| change.weighed.split_first()).unwrap();
        assert!(chosen.is_feasible && chosen.objection.is_none() && !losers.is_empty());
        for loser in losers {
            assert!(
                loser.objection.is_some() && (!loser.is_feasible || loser.cost >= chosen.cost),
                "{loser:?}"
            );
        }
    }
}

#[test]
fn only_the_users_candidates_are_used() {
    let candidates = [12, 1, 4].map(listed);
    let mut simulation = Simulation::new(Job { candidates: candidates.to_vec(), ..job() });
    for (rate, expected) in [(5_000.0, 1), (30_000.0, 2), (120_000.0, 0), (280_000.0, 0)] {
        simulation.run(30.0, rate);
        assert_eq!(*simulation.sizing(), candidates[expected], "{}", simulation.transcript());
    }
    simulation.assert_told("no configuration in 'optimizer.candidates' will do");
}

#[test]
fn a_saving_that_does_harm_is_undone_and_not_repeated() {
    let mut simulation = Simulation::new(Job { initial_executors: Some(4), ..job() });
    for _ in 0..1200 {
        // Something that no measurement foretells makes fewer executors slow.
        simulation.engine.delay = if simulation.sizing().executors[WORK] < 4 { 0.5 } else { 0.0 };
        simulation.run(0.25, 5_000.0);
    }
    simulation.assert_told("the last move is undone: p99 latency is");
    simulation.assert_executors(WORK, 4..=4);
    assert!(simulation.missed_seconds < 6.0, "{}", simulation.transcript());
}

#[test]
fn workers_follow_the_load_within_their_limits() {
    let mut job = Job { cores: 4, ..job() };
    job.limits.min_workers = 2;
    job.limits.max_workers = 5;
    job.workers = 2;
    let mut simulation = Simulation::new(job);
    simulation.engine.room = Room { machines: 8, slots: 8, ..Room::alone(2.0, 2 << 30) };
    let workers = [5_000.0, 100_000.0, 400_000.0, 5_000.0].map(|rate| {
        simulation.engine.backlog = 0.0;
        simulation.run(90.0, rate);
        simulation.sizing().workers
    });
    assert_eq!(workers, [2, 4, 5, 2], "{}", simulation.transcript());
}

#[test]
fn the_least_cores_and_a_throughput_objective_keep_capacity_ready() {
    let mut floored = job();
    let mut promised = job();
    floored.limits.min_cores = 3.0;
    promised.objective.throughput = Some(60_000.0);
    for job in [floored, promised] {
        let mut simulation = Simulation::new(job);
        simulation.run(60.0, 5_000.0);
        simulation.assert_executors(WORK, 4..=5);
    }
}

#[test]
fn a_job_leaves_the_cores_that_one_of_higher_priority_uses() {
    let mut simulation = Simulation::new(job());

    simulation.engine.room.ceded_cores = 13.0;
    simulation.run(30.0, 100_000.0);
    simulation.assert_executors(WORK, 3..=3);
    simulation.assert_told("cores and the job has 3");
}

#[test]
fn a_backlog_is_worked_off_in_the_time_allowed_and_no_faster() {
    let mut job = job();
    job.objective.catch_up = Some(Duration::from_secs(60));
    let mut simulation = Simulation::new(job);
    simulation.run(10.0, 5_000.0);
    simulation.engine.backlog = 2_000_000.0;
    simulation.run(10.0, 5_000.0);
    simulation.assert_executors(WORK, 2..=4);
    simulation.run(50.0, 5_000.0);
    assert_eq!(simulation.engine.backlog, 0.0, "{}", simulation.transcript());
}

#[test]
fn experience_predicts_another_rate_and_another_query() {
    let mut simulation = Simulation::new(job());
    for rate in [5_000.0, 20_000.0] {
        simulation.run(30.0, rate);
    }
    let training_data = simulation.policy.take_training_data().unwrap();
    let room = simulation.engine.room;
    simulation.run(30.0, 60_000.0);
    let measured = simulation.engine.tick(60_000.0, Duration::from_secs(1));

    let own = SampleHistory { own: training_data.clone(), others: Vec::new() };
    let borrowed = SampleHistory { others: vec![training_data], ..SampleHistory::default() };
    for (history, basis) in [(&own, Basis::Measured(20_000.0)), (&borrowed, Basis::Borrowed { guessed: 0 })] {
        let outlook = history.outlook(&job(), &room, 60_000.0);
        let best = &outlook.weighed[0];
        assert_eq!((outlook.basis, best.is_feasible), (basis, true));
        assert!((best.cores / measured.cpu - 1.0).abs() < 0.15, "{best:?} against {measured:?}");
        assert!(!history.outlook(&job(), &room, 600_000.0).weighed[0].is_feasible);
    }
    assert_eq!(own.first_sizing(&job(), &room, Some(60_000.0)).unwrap().executors[WORK], 4);
    assert_eq!(SampleHistory::default().outlook(&job(), &room, 1.0).basis, Basis::Borrowed { guessed: 3 });
}

#[test]
fn on_a_wave_of_load_it_holds_the_objective_on_fewer_machines_than_the_rate_model() {
    let play = |simulated| {
        let engine = Engine::example(16, 4, 4, 0);
        let wave = (0..500).map(|point| engine.usual_peak() * (0.55 + 0.45 * (f64::from(point) / 8.0).sin()));
        let rates = Vec::from_iter(wave);
        engine.play(&rates, &simulated, |policy, sample, sizing| policy.decide(sample, sizing))
    };
    let [oracle, learned, rates] =
        [SimulatedPolicy::Oracle, SimulatedPolicy::Learned, SimulatedPolicy::Rates].map(play);
    let machines = [oracle, learned, rates].map(|outcome| outcome.machine_seconds);
    assert!(machines[1] < 1.15 * machines[0] && machines[1] < 0.85 * machines[2], "{machines:?}");
    assert!(learned.violations < 0.01, "{learned:?}");
}

#[test]
fn a_thousand_machines_do_not_drown_a_keyed_stage_in_tiny_batches() {
    let engine = Engine::example(1000, 4, 4, 0);
    let rates = [0.7 * engine.usual_peak(); 100];
    let outcome = engine
        .play(&rates, &SimulatedPolicy::Learned, |policy, sample, sizing| policy.decide(sample, sizing));
    assert!(outcome.violations < 0.05, "{outcome:?}");
}

#[test]
fn workers_without_tasks_are_given_back_without_waiting_for_a_calm() {
    let mut simulation = Simulation::new(Job { workers: 3, ..job() });
    simulation.engine.room = Room { machines: 3, slots: 3, ..Room::alone(2.0, 2 << 30) };
    simulation.run(8.0, 1_000.0);
    assert_eq!(simulation.sizing().workers, 1, "{}", simulation.transcript());
}

/// Its work waits 20 ms a row.
fn waiting(restart: Option<Duration>) -> Simulation {
    let mut job = Job { restart, cooldown: Duration::from_secs(3), ..job() };
    job.stages[WORK].spawns = true;
    for stage in &mut job.stages {
        (stage.waits, stage.keyed) = (true, false);
    }
    job.objective.latency = Duration::from_secs(1);
    job.pinned_batch_rows = Some(1);
    job.pinned_linger = Some(Duration::ZERO);
    let mut simulation = Simulation::new(job);
    simulation.engine.room.memory_bytes = 1e9;
    simulation.engine.costs[WORK] = Cost { wait: 0.02, ..Cost::of(1e-6) };
    simulation
}

#[test]
fn growth_that_has_plainly_helped_does_not_hold_up_the_next() {
    let mut simulation = waiting(None);
    simulation.engine.job.cooldown = Duration::from_secs(1);
    simulation.policy.adapt(&simulation.engine.job);
    simulation.run(10.0, 30.0);
    simulation.run(1.0, 100.0);
    simulation.run(0.5, 300.0);
    simulation.assert_executors(WORK, 7..=16);
}

#[test]
fn after_many_restarts_a_level_load_still_ends_on_the_least() {
    let mut simulation = waiting(Some(Duration::from_secs(1)));
    for rate in [40.0, 60.0, 90.0, 140.0, 200.0, 300.0] {
        simulation.run(10.0, rate);
    }
    simulation.run(120.0, 200.0);
    simulation.assert_executors(WORK, 5..=5);
}

#[test]
fn growth_allows_for_a_climb_and_not_for_a_step() {
    let reasons = [(30.0, 30.0), (100.0, 0.0)].map(|(first, climb)| {
        let mut simulation = waiting(None);
        simulation.run(10.0, 30.0);
        for second in 0..8 {
            simulation.run(1.0, first + climb * f64::from(second));
        }
        simulation.transcript()
    });
    assert_eq!(reasons.each_ref().map(|told| told.contains("is climbing")), [true, false], "{reasons:?}");
}

#[test]
fn moves_are_fewer_where_each_is_a_restart() {
    let [live, restarting] = [None, Some(Duration::from_secs(1))].map(|restart| {
        let mut simulation = waiting(restart);
        for second in 0..600 {
            simulation.run(1.0, 220.0 - 180.0 * (f64::from(second) / 150.0 * std::f64::consts::TAU).cos());
        }
        assert!(simulation.missed_seconds < 6.0, "{}", simulation.transcript());
        simulation.moves.len()
    });
    assert!(restarting * 3 <= live * 2, "{restarting} against {live}");
}
