//! A spout that is one or more subprocesses. Each has a `driver` thread, and those meet the task in what is `shared`.

mod driver;
mod shared;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Batch, Chunk, Gauge, Reading, Result, Spout, SpoutEvent, TaskInfo, Tracking, Wake};

use super::program::Launch;
use super::usage::UsageMeter;
use super::{ShellSpec, frames};
use crate::api::Output;
use crate::wiring::{Wired, Wiring};
use driver::Driver;
use shared::Shared;

/// How long a job that stops waits for its last acks to be taken.
const LAST_ACKS_TIMEOUT: Duration = Duration::from_secs(2);
/// The most rows that subprocesses are asked for ahead of a read.
const MAX_WAITING_ROWS: usize = 1024;

/// Reads what its subprocesses emit, and tells them of each tuple's ack or fail.
pub struct ShellSpout {
    spec: Arc<ShellSpec>,
    wiring: Arc<Wiring>,
    usage: UsageMeter,
    shared: Arc<Shared>,
    started: bool,
    /// Taken from the subprocesses, and not yet read by the runtime.
    batches: VecDeque<Batch>,
}

impl ShellSpout {
    pub fn new(Wired { properties, wiring }: Wired<ShellSpec>) -> Self {
        let wiring = Arc::new(wiring);
        let drivers = wiring.tasks[&wiring.id].clone().count();
        let shared = Arc::new(Shared::new(Output::new(wiring.clone()), drivers));
        Self {
            spec: properties.into(),
            wiring,
            usage: UsageMeter::default(),
            shared,
            started: false,
            batches: VecDeque::new(),
        }
    }

    /// Not before the first read, since a spout that moves has a task in two places for a while.
    fn start(&self, wake: &Wake) -> Result<()> {
        for (index, task) in self.wiring.tasks[&self.wiring.id].clone().enumerate() {
            let launch = Launch {
                spec: self.spec.clone(),
                wiring: self.wiring.clone(),
                usage: self.usage.clone(),
                task,
                wake: wake.clone(),
            };
            let driver = Driver { shared: self.shared.clone(), index, launch };
            std::thread::Builder::new()
                .spawn(move || driver.run())
                .map_err(|error| self.wiring.failure(error))?;
        }
        Ok(())
    }
}

impl Spout for ShellSpout {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.shared.state.lock().address = task_info.address;
        Some(self.usage.gauge())
    }

    fn read(&mut self, rows: usize, wake: &Wake) -> Result<Reading> {
        if !std::mem::replace(&mut self.started, true) {
            self.start(wake)?;
        }
        let mut state = self.shared.state.lock();
        if let Some(fault) = state.fault.take() {
            return Err(fault);
        }
        if self.batches.is_empty() {
            self.batches = state.out.take().map_err(|why| self.wiring.failure(why))?.into();
            let roots =
                self.batches.iter().flat_map(|batch| batch.tracking.iter().flatten()).map(|row| match row {
                    Tracking::Anchored(trees, _) => trees.first().map(|tree| tree.root),
                    Tracking::Retained => None,
                });
            state.trees.on_taken(roots, Instant::now() + self.spec.message_timeout);
            state.wanted = state.out.rows + rows.min(MAX_WAITING_ROWS);
            self.shared.changed.notify_all();
        }
        Ok(match self.batches.pop_front() {
            Some(batch) => Reading::Chunk(Box::new(|| Ok(Chunk::generated(batch)))),
            None if state.drivers.iter().all(|driver| driver.ended) => Reading::Ended,
            None => Reading::Waiting,
        })
    }

    fn on_event(&mut self, event: SpoutEvent) {
        let mut state = self.shared.state.lock();
        let changed = &self.shared.changed;
        let is_commit = matches!(event, SpoutEvent::Commit);
        match event {
            SpoutEvent::Receipts(receipts) => {
                for receipt in receipts {
                    state.trees.on_receipt(receipt);
                }
            }
            SpoutEvent::Barrier(released) => state.trees.on_barrier(released),
            SpoutEvent::Commit => state.trees.on_commit(),
            SpoutEvent::Halt => {
                state.halted = true;
                for driver in state.drivers.iter_mut().filter(|driver| driver.generation > 0) {
                    driver.commands.push_back(frames::command("deactivate"));
                }
            }
        }
        state.queue_outcomes();
        changed.notify_all();
        if is_commit && state.halted {
            changed.wait_while_for(
                &mut state,
                |state| state.drivers.iter().any(|driver| !driver.commands.is_empty()),
                LAST_ACKS_TIMEOUT,
            );
        }
    }
}

impl Drop for ShellSpout {
    fn drop(&mut self) {
        self.shared.state.lock().dropped = true;
        self.shared.changed.notify_all();
    }
}
