//! A bolt task's part in steps and checkpoints: it obeys commands, and carries out the protocol's actions.

use std::time::Duration;

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_coordination::Notice;
use isobar_dataflow::{Batch, Due, Event, Moment, Result};
use isobar_operator_state::files::Increment;
use isobar_operator_state::{MovedTables, Scope};
use isobar_protocol::{
    Action, Barrier, ChannelId, Move, Outcome, Report, RowCounts, Saved, Signal, TaskProgress,
};

use super::{BoltTask, Prepared};
use crate::exchange::channel::Credit;
use crate::task::context::TaskContext;
use crate::task::handover::Handover;
use crate::task::mailbox::Command;

/// What the task keeps during one step.
#[derive(Default)]
pub(super) struct Migration {
    retiring: bool,
    handover: Handover,
    arrived: Vec<Arrival>,
    /// Rows that wait for their state. They keep their credit, which bounds them.
    held: Vec<(Batch, Credit)>,
    holding_since: Option<Moment>,
    paused_since: Option<Moment>,
    outcome: Outcome,
}

/// Key groups that an old owner has given up.
struct Arrival {
    tables: MovedTables,
    /// What that task had counted, which goes with its state.
    counts: RowCounts,
}

impl BoltTask {
    pub fn obey(&mut self, command: Command, task: &mut TaskContext) -> Result<()> {
        // Arriving state may raise the watermark, which must not overtake rows.
        if matches!(command, Command::State { .. }) {
            self.finish_pending(task)?;
        }
        // A new task is prepared only once it could take a row at once.
        if matches!(&command, Command::PrepareOwner(step) if step.adds(task.id.index)) {
            self.send_event(Event::Settle, task)?;
        }
        let Migration { handover, arrived, retiring, .. } = &mut self.migration;
        match command {
            Command::PrepareOwner(step) => {
                *retiring = step.retires(task.id.index);
                self.participant.prepare_owner(&step, task.id.index);
                handover.prepare(step, self.bolt.state(), task);
            }
            Command::PrepareReceiver { step, inputs, channels } => {
                for channel in channels {
                    self.open(channel);
                }
                self.participant.prepare_receiver(&step, &inputs);
                task.notices.push(Notice::Step(task.id, Report::Prepared));
            }
            Command::Shipment(shipment) => handover.on_shipment(*shipment, self.bolt.state(), task),
            Command::Copy { from, tables } => handover.on_copy(from, tables, task),
            Command::State { from, tables, task_progress } => {
                arrived.push(Arrival { tables, counts: task_progress.counts });
                self.participant.on_state(from, task_progress.watermark);
            }
            Command::Commit(checkpoint) => {
                // An old leader's order can come after a new one's barrier, whose checkpoint may yet fail.
                if checkpoint == self.last_saved {
                    self.send_event(Event::Commit, task)?;
                }
                task.notices.push(Notice::Committed(task.id, checkpoint));
            }
            Command::Announce(checkpoint) => {
                if checkpoint == self.last_saved {
                    self.send_event(Event::Announce, task)?;
                }
                task.notices.push(Notice::Announced(task.id, checkpoint));
            }
            Command::Tune { .. }
            | Command::Mark { .. }
            | Command::Checkpoint(_)
            | Command::Receipts(_)
            | Command::Reader(..)
            | Command::Position(_)
            | Command::Halt => {}
        }
        self.run_actions(Due::at(task.host.now()), task)
    }

    /// Does all that the protocol asks for now.
    pub(super) fn run_actions(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        while self.converting.is_none()
            && let Some(action) = self.participant.next_action()
        {
            self.finish_pending(task)?;
            match action {
                Action::Advance(progress) => self.advance(progress, due, task)?,
                Action::HandOver(moves) => self.hand_over(&moves, task)?,
                Action::Start => self.start(due, task)?,
                Action::Close(closed) => self.channels.retain(|open| open.id != closed),
                Action::Done => {
                    let outcome = std::mem::take(&mut self.migration).outcome;
                    task.notices.push(Notice::Step(task.id, Report::Done(outcome)));
                }
                Action::Save(barrier) => self.save(barrier, task)?,
            }
        }
        Ok(())
    }

    /// Keeps back the rows whose state is still on its way here, and processes the others.
    pub(super) fn hold_or_process(
        &mut self,
        batch: Batch,
        credit: Credit,
        task: &mut TaskContext,
    ) -> Result<()> {
        let channel = ChannelId { input: batch.origin.input, sender: batch.origin.task };
        let Some(absent) = self.participant.held_groups(channel) else { return self.process(batch, task) };
        let must_wait: BooleanArray = match &batch.keys {
            Some(keys) => keys.groups(task.key_groups).map(|group| Some(absent.contains(&group))).collect(),
            // Rows with no key may need any group's state, and must stay in order when a lone task moves.
            None => vec![true; batch.rows].into(),
        };
        if must_wait.true_count() > 0 {
            self.migration.holding_since.get_or_insert(task.host.now());
            self.migration.held.push((batch.clone().filter(&must_wait)?, credit));
        }
        self.process(batch.filter(&not(&must_wait)?)?, task)
    }

    /// Sends a fence behind the last output for these groups, and gives them up.
    fn hand_over(&mut self, moves: &[Move], task: &mut TaskContext) -> Result<()> {
        self.send_event(Event::Settle, task)?;
        self.send_event(Event::HandOver, task)?;
        task.output.signal(Signal::Fence, task.host.now())?;
        let watermark = self.participant.progress().watermark;
        for given in moves {
            self.migration.outcome.moved_bytes +=
                self.migration.handover.give(given, self.bolt.state(), watermark, task);
        }
        if self.migration.retiring { self.close(task) } else { Ok(()) }
    }

    /// Installs the groups that have arrived, and processes the rows that waited for them.
    fn start(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        for Arrival { tables, counts } in self.migration.arrived.drain(..) {
            self.bolt.state().install(tables);
            task.counts += counts;
        }
        let now = task.host.now();
        self.migration.outcome.held =
            self.migration.holding_since.map_or(Duration::ZERO, |since| now - since);
        task.output.signal(Signal::Start, now)?;
        for (batch, _credit) in std::mem::take(&mut self.migration.held) {
            self.process(batch, task)?;
            self.finish_pending(task)?;
        }
        self.advance(self.participant.progress(), due, task)
    }

    /// Measures how long channels wait for a fence.
    pub(super) fn time_pause(&mut self, now: Moment) {
        if self.channels.iter().any(|open| self.participant.awaits_fence(open.id)) {
            self.migration.paused_since.get_or_insert(now);
        } else if let Some(since) = self.migration.paused_since.take() {
            self.migration.outcome.paused = now - since;
        }
    }

    /// Only takes a snapshot here, and leaves writing it to the background.
    fn save(&mut self, barrier: Barrier, task: &mut TaskContext) -> Result<()> {
        self.last_saved = barrier.checkpoint;
        self.send_event(Event::Settle, task)?;
        let Prepared { flushes, has_output } =
            self.send_event(Event::Prepare { closing: barrier.closing }, task)?;
        task.output.signal(Signal::Barrier(barrier), task.host.now())?;
        let state = self.bolt.state();
        let scope = if barrier.full { Scope::Base } else { Scope::Increment };
        let unwritten = task.storage.clone().map(|storage| (storage, state.snapshot(&state.groups(), scope)));
        let watermark = self.participant.progress().watermark;
        let id = task.id;
        let host = task.host.clone();
        let task_progress = TaskProgress { watermark, counts: task.counts, position: None };
        let stem =
            format!("{}-{}-{}-{}", barrier.checkpoint, task.router.key.worker, id.component.0, id.index);
        task.in_background(move || {
            for flush in flushes {
                flush()?;
            }
            let written = unwritten.map(|(storage, snapshots)| Increment::write(&storage, &stem, snapshots));
            let saved =
                Saved { task_progress, increment: written.transpose()?.unwrap_or_default(), has_output };
            host.notify(Notice::Saved(id, barrier.checkpoint, saved.into()));
            Ok(())
        });
        Ok(())
    }
}
