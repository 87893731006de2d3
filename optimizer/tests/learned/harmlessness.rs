//! What the policy must not do to a job.

use std::time::Duration;

use isobar_optimizer::simulator::Cost;
use isobar_optimizer::{Job, Objective};

use crate::{SINK, Simulation, WORK, job};

fn with_objective(milliseconds: u64) -> Simulation {
    let objective = Objective { latency: Duration::from_millis(milliseconds), ..Objective::default() };
    Simulation::new(Job { objective, ..job() })
}

/// Nearly all of its cost is by the batch, as that of a long `IN` list is.
fn costly_batches(seconds: f64) -> Cost {
    Cost { keys: 1.0, visit: seconds, ..Cost::of(0.1e-6) }
}

#[test]
fn a_healthy_job_at_its_cheapest_size_is_left_alone() {
    for (cost, rate) in
        [(Cost::of(50e-6), 10.0), (Cost::of(50e-6), 16_000.0), (costly_batches(0.15), 5_000.0)]
    {
        let mut simulation = with_objective(2000);
        simulation.engine.costs[WORK] = cost;
        simulation.engine.noise = 0.02;
        simulation.run(600.0, rate);
        assert_eq!(simulation.transcript(), "", "at {rate}");
    }
}

#[test]
fn batches_do_not_shrink_while_the_job_is_behind() {
    let mut simulation = with_objective(1000);
    simulation.engine.costs[WORK] = costly_batches(0.15);
    simulation.engine.room.cores = 1.0;
    simulation.engine.room.spare_cores = 1.0;
    simulation.engine.backlog = 2e6;
    while simulation.engine.backlog > 0.0 && simulation.now < 120.0 {
        simulation.run(0.25, 20_000.0);
        assert!(simulation.sizing().batch_rows >= 8192, "{}", simulation.transcript());
    }
    assert_eq!(simulation.engine.backlog, 0.0);
}

#[test]
fn smaller_batches_that_only_cost_more_are_taken_back() {
    let mut simulation = with_objective(300);
    simulation.engine.costs[WORK] = costly_batches(0.1);
    simulation.engine.delay = 0.2;
    simulation.engine.room.cores = 1.0;
    simulation.engine.room.spare_cores = 1.0;
    simulation.run(100.0, 5_000.0);
    simulation.assert_told("the last move is undone");
    assert_eq!(
        (simulation.sizing().batch_rows, simulation.engine.backlog),
        (8192, 0.0),
        "{}",
        simulation.transcript()
    );
    assert!(simulation.moves.len() <= 6, "{}", simulation.transcript());
}

#[test]
fn only_the_slow_stage_grows_and_the_reason_names_it() {
    let mut simulation = with_objective(1000);
    simulation.engine.costs = vec![Cost::of(1e-6), Cost::of(10e-6), Cost::of(200e-6)];
    simulation.run(30.0, 20_000.0);
    simulation.assert_executors(WORK, 1..=1);
    simulation.assert_executors(SINK, 5..=6);
    assert!(
        simulation.moves[0].sentence.contains("because sink, whose executors take"),
        "{}",
        simulation.transcript()
    );
}
