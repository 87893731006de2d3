//! The thread of one of a spout's subprocesses. It gives that one command at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::Result;
use parking_lot::{Condvar, Mutex};

use super::{Desk, Seat, command};
use crate::shell::frames::Verb;
use crate::shell::program::{Program, Recipe, Trouble};

/// A subprocess that has nothing is asked less and less often, down to this.
const LONGEST_REST: Duration = Duration::from_millis(20);

pub(super) struct Driver {
    pub(super) desk: Arc<(Mutex<Desk>, Condvar)>,
    pub(super) seat: usize,
    pub(super) recipe: Recipe,
}

impl Driver {
    pub(super) fn run(&self) -> Result<()> {
        let mut program = Program::start(Recipe { wake: Arc::new(|| {}), ..self.recipe.clone() })?;
        loop {
            match self.drive(&mut program)? {
                Some(trouble) if !trouble.is_clean_exit => program.restart(trouble)?,
                _ => break,
            }
        }
        let desk = self.desk.0.lock();
        let (id, pending) = (&self.recipe.wiring.id, desk.seats[self.seat].pending);
        if pending > 0 && !desk.dropped {
            tracing::warn!(
                "{id} has ended with {pending} tuples unacked, and any of them that fails is lost."
            );
        }
        Ok(())
    }

    /// Until the subprocess is in trouble, or the task is gone.
    fn drive(&self, program: &mut Program) -> Result<Option<Trouble>> {
        let ((desk, changed), at) = (&*self.desk, self.seat);
        let life = desk.lock().seats[at].life + 1;
        desk.lock().seats[at] = Seat { life, commands: [command("activate")].into(), ..Seat::default() };
        let (mut rest, mut rested_at, mut asked) = (Duration::ZERO, Instant::now(), None);
        loop {
            let mut emitted = false;
            while !program.is_in_step() && !desk.lock().dropped {
                match program.hear(LONGEST_REST) {
                    Ok(Some(message)) if message.command == Verb::Emit => {
                        emitted = true;
                        desk.lock().emit(at, &message, &self.recipe)?;
                        (self.recipe.wake)();
                    }
                    Ok(_) => {}
                    Err(trouble) => return Ok(Some(trouble)),
                }
            }
            let mut desk = desk.lock();
            match asked.take() {
                Some(Asked::Next) => {
                    rest = if emitted {
                        Duration::ZERO
                    } else {
                        (rest * 2).clamp(LONGEST_REST / 20, LONGEST_REST)
                    };
                    rested_at = Instant::now() + rest;
                    program.note_progress();
                }
                Some(Asked::Other) => {
                    desk.seats[at].commands.pop_front();
                    changed.notify_all();
                }
                None => {}
            }
            while asked.is_none() {
                let now = Instant::now();
                if desk.trees.expire(now) && !std::mem::replace(&mut desk.has_timed_out, true) {
                    tracing::warn!(
                        "A tuple of {} has timed out. If it was only queued, set 'topology.max.spout.pending' lower.",
                        self.recipe.wiring.id
                    );
                }
                desk.pass_on_outcomes();
                let Seat { commands, pending, .. } = &desk.seats[at];
                let has_room =
                    !desk.halted && desk.out.rows < desk.wanted && *pending < self.recipe.spec.max_pending;
                match commands.front() {
                    _ if desk.dropped => return Ok(None),
                    Some(command) => {
                        program.ask(command.clone());
                        asked = Some(Asked::Other);
                    }
                    None if has_room && rested_at <= now => {
                        program.ask(command("next"));
                        asked = Some(Asked::Next);
                    }
                    None => {
                        _ = changed
                            .wait_until(&mut desk, if has_room { rested_at } else { now + 5 * LONGEST_REST })
                    }
                }
            }
        }
    }
}

enum Asked {
    Next,
    Other,
}
