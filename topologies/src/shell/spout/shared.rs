//! What a shell spout's task shares with the threads of its subprocesses.

use std::collections::VecDeque;

use isobar_dataflow::{Address, Error, Result, Tracking, Tree};
use parking_lot::{Condvar, Mutex};

use crate::api::Output;
use crate::shell::frames::{Message, frame};
use crate::shell::program::Launch;
use crate::shell::trees::{Outcome, TupleTrees};
use crate::wiring::AckRequirement;

pub struct Shared {
    pub state: Mutex<SpoutState>,
    /// Is notified whenever a driver may have something to do, or has done it.
    pub changed: Condvar,
}

pub struct SpoutState {
    pub address: Address,
    pub out: Output,
    /// Subprocesses are asked for more until `out` has had this many rows.
    pub wanted: usize,
    pub trees: TupleTrees<Owner>,
    pub drivers: Vec<DriverState>,
    /// Whether the user has been warned of a tuple that timed out.
    pub has_timed_out: bool,
    /// The job is stopping, so no more tuples are asked for.
    pub halted: bool,
    /// The task is gone, so the drivers must end.
    pub dropped: bool,
    /// The first error of any driver, until the task takes it.
    pub fault: Option<Error>,
}

/// What is known of one subprocess.
#[derive(Default)]
pub struct DriverState {
    /// Rises from 1 with each restart, since a new subprocess knows none of the old one's ids.
    pub generation: u64,
    /// The tuples that count against `topology.max.spout.pending`.
    pub pending: usize,
    /// The first is removed once it has been answered.
    pub commands: VecDeque<String>,
    pub ended: bool,
}

/// The subprocess that emitted a tuple, and its own id for that.
#[derive(Clone)]
pub struct Owner {
    driver: usize,
    generation: u64,
    id: Box<str>,
}

impl Shared {
    pub fn new(out: Output, drivers: usize) -> Self {
        let state = SpoutState {
            address: Address::default(),
            out,
            wanted: 0,
            trees: TupleTrees::new(),
            drivers: (0..drivers).map(|_| DriverState::default()).collect(),
            has_timed_out: false,
            halted: false,
            dropped: false,
            fault: None,
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }
}

impl SpoutState {
    /// Queues an `ack` or a `fail` for each tree that has ended, if its subprocess still runs.
    pub fn queue_outcomes(&mut self) {
        for (Owner { driver, generation, id }, outcome) in self.trees.outcomes.drain(..) {
            let driver = &mut self.drivers[driver];
            if driver.generation != generation || driver.ended {
                continue;
            }
            if outcome != Outcome::Committed {
                driver.pending -= 1;
            }
            let command = match outcome {
                Outcome::Complete => continue,
                Outcome::Failed => "fail",
                Outcome::Acked | Outcome::Committed => "ack",
            };
            driver.commands.push_back(frame(&format_args!(r#"{{"command":"{command}","id":{id}}}"#)));
        }
    }

    /// Takes a row from the subprocess of the driver at `index`. One that has an id starts a tree.
    pub fn emit(
        &mut self,
        index: usize,
        message: &Message,
        Launch { spec, wiring, .. }: &Launch,
    ) -> Result<()> {
        let (stream, values) = message.emitted(wiring).map_err(|why| wiring.failure(why))?;
        let AckRequirement { acks, needs_commit } =
            if spec.acking { stream.ack_requirement(message.task) } else { AckRequirement::default() };
        let number = rand::random::<u64>();
        let mut trees = Vec::new();
        if let Some(id) = &message.id {
            let driver = &mut self.drivers[index];
            driver.pending += 1;
            let owner = Owner { driver: index, generation: driver.generation, id: id.get().into() };
            let root = self.trees.start(owner, number.wrapping_mul(acks), needs_commit);
            trees = vec![Tree { spout: self.address, root }];
        }
        self.out.push(&stream.name, message.task, values, Some(Tracking::Anchored(trees, number)));
        Ok(())
    }
}
