//! A spout that is one or more subprocesses. Each has a `driver`, which shares a desk with the task.

mod driver;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{
    Address, Batch, Chunk, Error, Gauge, Reading, Result, Spout, SpoutEvent, TaskInfo, Tracking, Tree, Wake,
};
use parking_lot::{Condvar, Mutex};

use super::Spec;
use super::census::Census;
use super::frames::{Message, frame};
use super::program::Recipe;
use super::trees::{Outcome, Trees};
use crate::api::Output;
use crate::wiring::{Wired, Wiring};
use driver::Driver;

/// How long a job that stops waits for its last acks to be taken.
const FAREWELL: Duration = Duration::from_secs(2);
const MAX_WAITING_ROWS: usize = 1024;

pub struct ShellSpout {
    spec: Arc<Spec>,
    wiring: Arc<Wiring>,
    census: Census,
    desk: Arc<(Mutex<Desk>, Condvar)>,
    started: bool,
    batches: VecDeque<Batch>,
}

/// What the task and the threads share.
struct Desk {
    address: Address,
    out: Output,
    /// Subprocesses are asked for more until `out` has had this many rows.
    wanted: usize,
    trees: Trees<Owner>,
    seats: Vec<Seat>,
    has_timed_out: bool,
    halted: bool,
    dropped: bool,
    fault: Option<Error>,
}

#[derive(Default)]
struct Seat {
    /// Rises with each restart, since a new subprocess knows none of the old one's ids.
    life: u64,
    pending: usize,
    /// The first is removed once it has been answered.
    commands: VecDeque<String>,
    ended: bool,
}

#[derive(Clone)]
struct Owner {
    seat: usize,
    life: u64,
    id: Box<str>,
}

fn command(name: &str) -> String {
    frame(&format_args!(r#"{{"command":"{name}"}}"#))
}

impl Desk {
    fn pass_on_outcomes(&mut self) {
        for (Owner { seat, life, id }, outcome) in self.trees.outcomes.drain(..) {
            let Some(seat) = Some(&mut self.seats[seat]).filter(|it| it.life == life && !it.ended) else {
                continue;
            };
            seat.pending -= usize::from(outcome != Outcome::Committed);
            let verb = if outcome == Outcome::Failed { "fail" } else { "ack" };
            let command = || frame(&format_args!(r#"{{"command":"{verb}","id":{id}}}"#));
            seat.commands.extend((outcome != Outcome::Complete).then(command));
        }
    }

    fn emit(&mut self, at: usize, message: &Message, Recipe { spec, wiring, .. }: &Recipe) -> Result<()> {
        let (stream, values) = message.emitted(wiring).map_err(|why| wiring.failure(why))?;
        let (acks, needs_commit) = if spec.acking { stream.debts(message.task) } else { (0, false) };
        let (number, seat) = (rand::random::<u64>(), &mut self.seats[at]);
        let tree = message.id.as_ref().map(|id| {
            seat.pending += 1;
            let owner = Owner { seat: at, life: seat.life, id: id.get().into() };
            Tree {
                spout: self.address,
                root: self.trees.plant(owner, number.wrapping_mul(acks), needs_commit),
            }
        });
        self.out.push(
            &stream.name,
            message.task,
            values,
            Some(Tracking::Anchored(Vec::from_iter(tree), number)),
        );
        Ok(())
    }
}

impl ShellSpout {
    pub fn new(Wired { properties, wiring }: Wired<Spec>) -> Self {
        let wiring = Arc::new(wiring);
        let (out, seats) = (
            Output::new(wiring.clone()),
            wiring.tasks[&wiring.id].clone().map(|_| Seat::default()).collect(),
        );
        let (address, wanted, halted, dropped, fault) = Default::default();
        let desk = Mutex::new(Desk {
            address,
            out,
            wanted,
            trees: Trees::new(),
            seats,
            has_timed_out: false,
            halted,
            dropped,
            fault,
        });
        let (census, started, batches) = Default::default();
        Self {
            spec: properties.into(),
            wiring,
            census,
            desk: Arc::new((desk, Condvar::new())),
            started,
            batches,
        }
    }

    /// Not before the first read, since a spout that moves has a task in two places for a while.
    fn start(&self, wake: &Wake) -> Result<()> {
        for (seat, task) in self.wiring.tasks[&self.wiring.id].clone().enumerate() {
            let (spec, wiring, census) = (self.spec.clone(), self.wiring.clone(), self.census.clone());
            let driver = Driver {
                desk: self.desk.clone(),
                seat,
                recipe: Recipe { spec, wiring, census, task, wake: wake.clone() },
            };
            let drive = move || {
                let (outcome, mut desk) = (driver.run(), driver.desk.0.lock());
                desk.fault = desk.fault.take().or(outcome.err());
                desk.seats[seat] = Seat { ended: true, ..Seat::default() };
                (driver.recipe.wake)();
            };
            std::thread::Builder::new().spawn(drive).map_err(|error| self.wiring.failure(error))?;
        }
        Ok(())
    }
}

impl Spout for ShellSpout {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.desk.0.lock().address = task_info.address;
        Some(self.census.gauge())
    }

    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        if !std::mem::replace(&mut self.started, true) {
            self.start(wake)?;
        }
        let mut desk = self.desk.0.lock();
        desk.fault.take().map_or(Ok(()), Err)?;
        if self.batches.is_empty() {
            self.batches = desk.out.take().map_err(|why| self.wiring.failure(why))?.into();
            let roots =
                self.batches.iter().flat_map(|batch| batch.tracking.iter().flatten()).map(|row| match row {
                    Tracking::Anchored(trees, _) => trees.first().map(|tree| tree.root),
                    Tracking::Retained => None,
                });
            desk.trees.on_taken(roots, Instant::now() + self.spec.message_timeout);
            desk.wanted = desk.out.rows + rows.min(MAX_WAITING_ROWS);
            self.desk.1.notify_all();
        }
        Ok(match self.batches.pop_front() {
            Some(batch) => Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch)))),
            None if desk.seats.iter().all(|seat| seat.ended) => Reading::Ended,
            None => Reading::Waiting,
        })
    }

    fn on_event(&mut self, event: SpoutEvent) {
        let (mut desk, changed) = (self.desk.0.lock(), &self.desk.1);
        let is_commit = matches!(event, SpoutEvent::Commit);
        match event {
            SpoutEvent::Receipts(receipts) => receipts.into_iter().for_each(|it| desk.trees.on_receipt(it)),
            SpoutEvent::Barrier(released) => desk.trees.on_barrier(released),
            SpoutEvent::Commit => desk.trees.on_commit(),
            SpoutEvent::Halt => {
                desk.halted = true;
                let running = desk.seats.iter_mut().filter(|seat| seat.life > 0);
                running.for_each(|seat| seat.commands.push_back(command("deactivate")));
            }
        }
        desk.pass_on_outcomes();
        changed.notify_all();
        if is_commit && desk.halted {
            changed.wait_while_for(
                &mut desk,
                |desk| desk.seats.iter().any(|it| !it.commands.is_empty()),
                FAREWELL,
            );
        }
    }
}

impl Drop for ShellSpout {
    fn drop(&mut self) {
        self.desk.0.lock().dropped = true;
        self.desk.1.notify_all();
    }
}
