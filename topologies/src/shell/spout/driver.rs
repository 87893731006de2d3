//! The thread of one of a spout's subprocesses. It gives that one command at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::Result;
use parking_lot::MutexGuard;

use super::shared::{DriverState, Shared, SpoutState};
use crate::shell::frames::{self, Command};
use crate::shell::program::{Launch, Program, SubprocessError};

/// A subprocess that has nothing is asked less and less often, with pauses between these two.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// How often a driver that may ask for nothing looks for tuples that have timed out.
const EXPIRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct Driver {
    pub shared: Arc<Shared>,
    /// Its position among [`SpoutState::drivers`].
    pub index: usize,
    pub launch: Launch,
}

/// The command that a subprocess is answering.
enum Asked {
    Next,
    /// The first of [`DriverState::commands`].
    Queued,
}

impl Driver {
    /// Runs the subprocess until it has ended for good, and then tells the task.
    pub fn run(&self) {
        let outcome = self.run_with_restarts();
        let mut state = self.shared.state.lock();
        state.fault = state.fault.take().or(outcome.err());
        state.drivers[self.index] = DriverState { ended: true, ..DriverState::default() };
        (self.launch.wake)();
    }

    fn run_with_restarts(&self) -> Result<()> {
        let mut program = Program::start(Launch { wake: Arc::new(|| {}), ..self.launch.clone() })?;
        while let Some(error) = self.drive(&mut program)?
            && !error.is_clean_exit
        {
            program.restart(error)?;
        }
        let state = self.shared.state.lock();
        let id = &self.launch.wiring.id;
        let pending = state.drivers[self.index].pending;
        if pending > 0 && !state.dropped {
            tracing::warn!(
                "{id} has ended with {pending} tuples unacked, and any of them that fails is lost."
            );
        }
        Ok(())
    }

    /// Until the subprocess cannot go on, or the task is gone.
    fn drive(&self, program: &mut Program) -> Result<Option<SubprocessError>> {
        let Shared { state, changed } = &*self.shared;
        let generation = state.lock().drivers[self.index].generation + 1;
        let commands = [frames::command("activate")].into();
        state.lock().drivers[self.index] = DriverState { generation, commands, ..DriverState::default() };
        let mut pause = Duration::ZERO;
        let mut paused_until = Instant::now();
        let mut asked = None;
        loop {
            let mut emitted = false;
            while !program.is_synced() && !state.lock().dropped {
                match program.receive(LONGEST_PAUSE) {
                    Ok(Some(message)) if message.command == Command::Emit => {
                        emitted = true;
                        state.lock().emit(self.index, &message, &self.launch)?;
                        (self.launch.wake)();
                    }
                    Ok(_) => {}
                    Err(error) => return Ok(Some(error)),
                }
            }
            let mut state = state.lock();
            match asked {
                Some(Asked::Next) => {
                    pause = if emitted {
                        Duration::ZERO
                    } else {
                        (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                    };
                    paused_until = Instant::now() + pause;
                    program.note_progress();
                }
                Some(Asked::Queued) => {
                    state.drivers[self.index].commands.pop_front();
                    changed.notify_all();
                }
                None => {}
            }
            asked = self.ask(program, &mut state, paused_until);
            if asked.is_none() {
                return Ok(None);
            }
        }
    }

    /// Waits until there is a command to give, and gives it. `None` if the task is gone.
    fn ask(
        &self,
        program: &mut Program,
        state: &mut MutexGuard<SpoutState>,
        paused_until: Instant,
    ) -> Option<Asked> {
        loop {
            let now = Instant::now();
            if state.trees.expire(now) && !std::mem::replace(&mut state.has_timed_out, true) {
                tracing::warn!(
                    "A tuple of {} has timed out. If it was only queued, set 'topology.max.spout.pending' lower.",
                    self.launch.wiring.id
                );
            }
            state.queue_outcomes();
            if state.dropped {
                return None;
            }
            let DriverState { commands, pending, .. } = &state.drivers[self.index];
            if let Some(command) = commands.front() {
                program.send_command(command.clone());
                return Some(Asked::Queued);
            }
            let has_room =
                !state.halted && state.out.rows < state.wanted && *pending < self.launch.spec.max_pending;
            if has_room && paused_until <= now {
                program.send_command(frames::command("next"));
                return Some(Asked::Next);
            }
            let deadline = if has_room { paused_until } else { now + EXPIRY_INTERVAL };
            self.shared.changed.wait_until(state, deadline);
        }
    }
}
