//! Real masters and real workers on one thread, with a seed deciding every delay and every fault.
//!
//! The `job` is drilled at random while `world` loses workers, connections, stored chunks and leaders.
//! Whatever happens, what its `sink` commits must be what its input `rows` imply.
//!
//! `store` checks the keys of state in transit, and `policy_failures` has tests that borrow the same world.

mod job;
mod policy_failures;
mod rows;
mod sink;
mod store;
mod world;

use std::time::Duration;

use isobar_coordination::Notice;
use isobar_operator_state::Transit;
use isobar_protocol::WorkerId;
use rand::prelude::*;

use crate::checkpoints::Checkpoints;
use crate::master::{Master, MasterSetup, Request};
use crate::{JobState, Plan};
use world::World;

/// A job that has not ended after this many actions never will.
const MAX_ACTIONS: usize = 3_000_000;

/// While a schedule has faults left, one action in this many is followed by one.
const ACTIONS_PER_FAULT: u32 = 1500;

/// What a schedule has shown to be wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Violation(String);

/// A leader that has been replaced without knowing it.
struct FrozenLeader {
    master: Master,
    /// The notices that were on their way to it.
    unheard: Vec<(WorkerId, Notice)>,
}

/// One seed's run of the job.
struct Schedule {
    world: World,
    plan: Plan,
    master: Master,
    frozen: Vec<FrozenLeader>,
    faults_left: usize,
    corrupted: bool,
    coverage: Coverage,
}

/// What the schedules have put the job through.
#[derive(Debug, Default)]
struct Coverage {
    restarts: u64,
    moves_between_workers: usize,
    adoptions: usize,
    refusals: usize,
}

impl Schedule {
    fn run(seed: u64) -> Result<Coverage, Violation> {
        let mut world = World::new(seed);
        let plan = job::plan(&mut world.random);
        Checkpoints::new(world.surroundings.storage.clone())
            .prepare(&plan, None, false)
            .map_err(|error| Violation(error.to_string()))?;
        let master = elect(&mut world)?;
        let faults_left = world.random.random_range(0..5);
        let mut schedule = Self {
            world,
            plan,
            master,
            frozen: Vec::new(),
            faults_left,
            corrupted: false,
            coverage: Coverage::default(),
        };
        let mut wake = Duration::ZERO;
        for _ in 0..MAX_ACTIONS {
            let heard = schedule.world.act();
            let disturbed =
                schedule.faults_left > 0 && schedule.world.random.random_ratio(1, ACTIONS_PER_FAULT);
            if heard.is_none() && !disturbed && schedule.world.now < wake {
                continue;
            }
            if let Some((worker, notice)) = heard {
                schedule.master.on_notice(worker, notice, &mut schedule.world);
            }
            if disturbed {
                schedule.inject_fault()?;
            }
            match schedule.master.advance(&mut schedule.world) {
                Some(next) => wake = next,
                None => return schedule.check_outcome(),
            }
        }
        Err(Violation(format!("the job is stuck: {:#?}", schedule.world.log)))
    }

    fn inject_fault(&mut self) -> Result<(), Violation> {
        let Self { world, master, .. } = self;
        self.faults_left -= 1;
        match world.random.random_range(0..20) {
            0..4 => world.kill_a_worker(),
            4..6 => world.cut_a_connection(),
            6 => world.store.sweep("").unwrap(),
            7..9 => world.drain_a_supervisor(),
            9..12 => {
                let workers = Some(world.random.random_range(1..=3));
                let _ = master.on_request(
                    Request::Rescale { executors: Default::default(), workers: workers.map(Some) },
                    world,
                );
            }
            12 => drop(master.on_request(Request::Update(self.plan.clone().into()), world)),
            13 if !self.frozen.is_empty() => self.thaw(),
            14 if !self.corrupted && master.report().last_checkpoint.is_some() => {
                self.corrupted = true;
                world.corrupt_the_newest_manifest();
                world.kill_a_worker();
            }
            _ => {
                let unheard = world.lose_the_leader();
                let old = std::mem::replace(master, elect(world)?);
                // A leader claims a job before it gives any order.
                master.advance(world);
                self.coverage.note(&old);
                self.frozen.push(FrozenLeader { master: old, unheard });
            }
        }
        Ok(())
    }

    /// The old leaders go on where they were, and reach nobody but the storage.
    fn thaw(&mut self) {
        let mut nowhere = World::new(0);
        nowhere.leads = false;
        nowhere.now = self.world.now;
        for FrozenLeader { mut master, unheard } in self.frozen.drain(..) {
            for (worker, notice) in unheard {
                master.on_notice(worker, notice, &mut nowhere);
            }
        }
    }

    fn check_outcome(mut self) -> Result<Coverage, Violation> {
        self.thaw();
        self.coverage.note(&self.master);
        let report = self.master.report();
        let log = &self.world.log;
        self.coverage.adoptions = log.iter().filter(|line| line.starts_with("Took over")).count();
        if self.corrupted && report.error.as_ref().is_some_and(|error| error.contains(sink::WOULD_DOUBLE)) {
            self.coverage.refusals += 1;
            return Ok(self.coverage);
        }
        let verdict = match report.state {
            _ if log.iter().any(|line| line.contains("fault of its own")) => {
                Err(Violation("a task panicked".into()))
            }
            JobState::Finished if report.rows_in != rows::ROWS_IN => {
                Err(Violation(format!("{} rows were counted", report.rows_in)))
            }
            JobState::Finished if !self.world.store.chunks.is_empty() => {
                Err(Violation("state was left in the store".into()))
            }
            JobState::Finished => self.world.output.lock().check(),
            state => Err(Violation(format!("the job has {state}: {:?}", report.error))),
        };
        verdict.map(|()| self.coverage).map_err(|why| Violation(format!("{why}: {log:#?}")))
    }
}

impl Coverage {
    fn note(&mut self, master: &Master) {
        let report = master.report();
        self.restarts += report.restarts;
        self.moves_between_workers += report
            .reconfigurations
            .iter()
            .filter(|record| record.to.workers > 1 && record.moved_bytes > 0)
            .count();
    }
}

fn elect(world: &mut World) -> Result<Master, Violation> {
    let storage = world.surroundings.storage.clone();
    let mut checkpoints = Checkpoints::new(storage.clone());
    let job = checkpoints
        .latest()
        .map_err(|error| Violation(error.to_string()))?
        .ok_or(Violation("no checkpoint".into()))?;
    let savepoints = Some(storage.folder("savepoints"));
    Ok(Master::new(
        MasterSetup {
            name: "job".into(),
            checkpoints,
            keeps_state: true,
            savepoints,
            survivors: world.survivors(),
        },
        job,
    ))
}

/// `scripts/simulate` runs thousands, in an optimised build. `ISOBAR_SEEDS=7..8` replays one.
#[test]
fn no_schedule_of_faults_changes_the_committed_output() {
    let chosen = std::env::var("ISOBAR_SEEDS").ok();
    let (first, end) = chosen.as_ref().map_or(("0", "40"), |range| range.split_once("..").unwrap());
    let seeds = parking_lot::Mutex::new(first.parse::<u64>().unwrap()..end.parse().unwrap());
    let coverage = parking_lot::Mutex::new(Vec::new());
    let work = || {
        for seed in std::iter::from_fn(|| seeds.lock().next()) {
            let outcome = Schedule::run(seed).inspect_err(|_| *seeds.lock() = 0..0);
            coverage.lock().push(outcome.unwrap_or_else(|why| panic!("seed {seed}: {why}")));
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });

    let coverage = coverage.into_inner();
    let share = |happened: fn(&Coverage) -> bool| {
        100 * coverage.iter().filter(|schedule| happened(schedule)).count() / coverage.len()
    };
    let shares = [
        share(|schedule| schedule.moves_between_workers > 0),
        share(|schedule| schedule.restarts > 0),
        share(|schedule| schedule.adoptions > 0),
        share(|schedule| schedule.refusals > 0),
    ];
    println!("Percent of schedules with moves between workers, restarts, adoptions and refusals: {shares:?}");
    assert!(
        coverage.len() < 1000 || (shares[0] > 40 && shares[1] > 25 && shares[2] > 3),
        "the schedules have become too tame"
    );
}
