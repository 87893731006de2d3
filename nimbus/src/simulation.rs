//! Real masters and real workers on one thread, with a seed deciding every delay and every fault.
//!
//! The `job` is drilled at random while `world` loses workers, connections, stored chunks and leaders.
//! Whatever happens, what it commits must be what its input implies.

mod advice;
mod job;
mod store;
mod world;

use std::time::Duration;

use isobar_coordination::Notice;
use isobar_operator_state::Transit;
use isobar_protocol::WorkerId;
use rand::prelude::*;

use crate::checkpoints::Checkpoints;
use crate::master::{Master, Request, Setup};
use crate::{JobState, Plan};
use world::World;

/// A job that has not ended after this many actions never will.
const PATIENCE: usize = 3_000_000;

struct Schedule {
    world: World,
    plan: Plan,
    master: Master,
    /// Leaders that have been replaced without knowing it, and the notices that they have yet to hear.
    frozen: Vec<(Master, Vec<(WorkerId, Notice)>)>,
    faults_left: usize,
    corrupted: bool,
    seen: Seen,
}

/// What the schedules have put the job through.
#[derive(Debug, Default)]
struct Seen {
    restarts: u64,
    moves_between_workers: usize,
    adoptions: usize,
    refusals: usize,
}

impl Schedule {
    fn run(seed: u64) -> Result<Seen, String> {
        let mut world = World::new(seed);
        let plan = job::plan(&mut world.random);
        Checkpoints::new(world.surroundings.storage.clone())
            .prepare(&plan, None, false)
            .map_err(|it| it.to_string())?;
        let (master, faults_left) = (elect(&mut world)?, world.random.random_range(0..5));
        let mut schedule = Self {
            world,
            plan,
            master,
            frozen: Vec::new(),
            faults_left,
            corrupted: false,
            seen: Seen::default(),
        };
        let mut wake = Duration::ZERO;
        for _ in 0..PATIENCE {
            let heard = schedule.world.act();
            let disturbed = schedule.faults_left > 0 && schedule.world.random.random_ratio(1, 1500);
            if heard.is_none() && !disturbed && schedule.world.now < wake {
                continue;
            }
            heard
                .into_iter()
                .for_each(|(worker, notice)| schedule.master.hear(worker, notice, &mut schedule.world));
            if disturbed {
                schedule.disturb()?;
            }
            match schedule.master.advance(&mut schedule.world) {
                Some(next) => wake = next,
                None => return schedule.judge(),
            }
        }
        Err(format!("the job is stuck: {:#?}", schedule.world.log))
    }

    fn disturb(&mut self) -> Result<(), String> {
        let Self { world, master, .. } = self;
        self.faults_left -= 1;
        match world.random.random_range(0..20) {
            0..4 => world.kill_a_worker(),
            4..6 => world.cut_a_connection(),
            6 => world.store.sweep("").unwrap(),
            7..9 => world.drain_a_supervisor(),
            9..12 => {
                let workers = Some(world.random.random_range(1..=3));
                let _ = master.ask(
                    Request::Rescale { executors: Default::default(), workers: workers.map(Some) },
                    world,
                );
            }
            12 => drop(master.ask(Request::Update(self.plan.clone().into()), world)),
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
                self.seen.note(&old);
                self.frozen.push((old, unheard));
            }
        }
        Ok(())
    }

    /// The old leaders go on where they were, and reach nobody but the storage.
    fn thaw(&mut self) {
        let mut nowhere = World::new(0);
        (nowhere.leads, nowhere.now) = (false, self.world.now);
        for (mut master, unheard) in self.frozen.drain(..) {
            unheard.into_iter().for_each(|(worker, notice)| master.hear(worker, notice, &mut nowhere));
        }
    }

    fn judge(mut self) -> Result<Seen, String> {
        self.thaw();
        self.seen.note(&self.master);
        let (report, log) = (self.master.report(), &self.world.log);
        self.seen.adoptions = log.iter().filter(|line| line.starts_with("Took over")).count();
        if self.corrupted && report.error.as_ref().is_some_and(|error| error.contains(job::WOULD_DOUBLE)) {
            self.seen.refusals += 1;
            return Ok(self.seen);
        }
        let verdict = match report.state {
            _ if log.iter().any(|line| line.contains("fault of its own")) => Err("a task panicked".into()),
            JobState::Finished if report.rows_in != job::ROWS_IN => {
                Err(format!("{} rows were counted", report.rows_in))
            }
            JobState::Finished if !self.world.store.chunks.is_empty() => {
                Err("state was left in the store".into())
            }
            JobState::Finished => self.world.outside.lock().check(),
            state => Err(format!("the job has {state}: {:?}", report.error)),
        };
        verdict.map(|()| self.seen).map_err(|why| format!("{why}: {log:#?}"))
    }
}

impl Seen {
    fn note(&mut self, master: &Master) {
        let report = master.report();
        self.restarts += report.restarts;
        self.moves_between_workers +=
            report.reconfigurations.iter().filter(|it| it.to.workers > 1 && it.moved_bytes > 0).count();
    }
}

fn elect(world: &mut World) -> Result<Master, String> {
    let storage = world.surroundings.storage.clone();
    let mut checkpoints = Checkpoints::new(storage.clone());
    let job = checkpoints.latest().map_err(|error| error.to_string())?.ok_or("no checkpoint")?;
    let savepoints = Some(storage.folder("savepoints"));
    Ok(Master::new(
        Setup {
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
    let seen = parking_lot::Mutex::new(Vec::new());
    let work = || {
        for seed in std::iter::from_fn(|| seeds.lock().next()) {
            let outcome = Schedule::run(seed).inspect_err(|_| *seeds.lock() = 0..0);
            seen.lock().push(outcome.unwrap_or_else(|why| panic!("seed {seed}: {why}")));
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });

    let seen = seen.into_inner();
    let share =
        |happened: fn(&Seen) -> bool| 100 * seen.iter().filter(|it| happened(it)).count() / seen.len();
    let shares = [
        share(|it| it.moves_between_workers > 0),
        share(|it| it.restarts > 0),
        share(|it| it.adoptions > 0),
        share(|it| it.refusals > 0),
    ];
    println!("Percent of schedules with moves between workers, restarts, adoptions and refusals: {shares:?}");
    assert!(
        seen.len() < 1000 || (shares[0] > 40 && shares[1] > 25 && shares[2] > 3),
        "the schedules have become too tame"
    );
}
