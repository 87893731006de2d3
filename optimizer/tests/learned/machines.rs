//! How many machines a job holds.

use std::time::Duration;

use isobar_optimizer::{Job, Learned, Objective, Policy, Room, SampleHistory, WorkerSample};

use crate::{Simulation, WORK, job};

const MEGABYTE: f64 = (1 << 20) as f64;

/// On six machines, each of which takes about 19,000 rows a second for each of its cores.
fn cluster(cores: f64) -> Simulation {
    let mut job =
        Job { objective: Objective { latency: Duration::from_secs(2), ..Objective::default() }, ..job() };
    for stage in &mut job.stages {
        stage.spreads = true;
    }
    let mut simulation = Simulation::new(job);
    simulation.engine.room = Room { machines: 6, slots: 6, ..Room::alone(cores, 1 << 30) };
    simulation
}

#[test]
fn machines_with_a_quarter_of_a_core_are_taken_for_that_and_given_back() {
    let mut simulation = cluster(0.25);
    let workers = [2_000.0, 9_000.0, 15_000.0, 5_500.0, 2_000.0].map(|rate| {
        assert!(simulation.run(20.0, rate) <= 1.0, "{}", simulation.transcript());
        simulation.sizing().workers
    });
    assert_eq!(workers, [1, 3, 4, 2, 1], "{}", simulation.transcript());
}

#[test]
fn a_machine_that_a_neighbour_has_taken_is_left() {
    let mut simulation = cluster(1.0);
    simulation.run(20.0, 36_000.0);
    assert_eq!(simulation.sizing().workers, 3);
    simulation.moves.clear();
    simulation.adjust = |sample, sizing| {
        let worker = |cores| WorkerSample { cpu: sample.cpu / sizing.workers as f64, cores, speed: cores };
        sample.workers = (0..sizing.workers).map(|at| worker(if at == 0 { 0.3 } else { 1.0 })).collect();
    };
    simulation.run(1.0, 36_000.0);
    simulation.assert_told("3 workers with 0.30 cores each would be");
    assert_eq!(simulation.sizing().workers, 2, "{}", simulation.transcript());
}

#[test]
fn growing_state_is_spread_before_it_spills_and_the_end_is_foretold() {
    let mut simulation = cluster(1.0);
    for second in 0..500 {
        let state_bytes = f64::from(second) * 3.0 * MEGABYTE;
        simulation.engine.costs[WORK].state_bytes = state_bytes;
        simulation.run(1.0, 1_000.0);
        let spills_above = 0.45 * simulation.engine.room.memory_bytes;
        assert!(
            state_bytes / (simulation.sizing().workers as f64) < spills_above,
            "{}",
            simulation.transcript()
        );
    }
    assert!((4..=5).contains(&simulation.sizing().workers), "{}", simulation.transcript());
    simulation.assert_told("of what a worker holds without spilling");
    simulation.assert_told("grows by 180 MB a minute, and within");
    // Six workers hold about 2,670 MB, and it has 1,500 MB.
    let left = simulation.policy.insight().unwrap().spills_in.unwrap().as_secs();
    assert!((350..430).contains(&left), "{left}");
}

#[test]
fn a_cycle_is_remembered_after_a_restart() {
    let mut simulation = cluster(1.0);
    for _ in 0..3 {
        simulation.run(40.0, 5_000.0);
        simulation.run(20.0, 50_000.0);
    }
    let own = simulation.policy.take_training_data().unwrap();
    simulation.policy =
        Learned::new(simulation.engine.job.clone(), &SampleHistory { own, others: Vec::new() });
    simulation.run(20.0, 5_000.0);
    assert_eq!(simulation.sizing().workers, 1, "{}", simulation.transcript());
    simulation.run(20.0, 5_000.0);
    assert!(simulation.sizing().workers >= 3, "{}", simulation.transcript());
}
