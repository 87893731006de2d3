//! The body of a bolt's task: reads its channels, calls the bolt, and acts for the protocol.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_coordination::{Gauges, Notice};
use isobar_dataflow::{
    Batch, BoltInstance, BoltOutput, CheckpointId, Due, Event, Flush, Moment, Origin, Reject, Result,
    Transform, Watermark,
};
use isobar_operator_state::files::Increment;
use isobar_operator_state::{KeyGroup, MovedTables, Scope};
use isobar_protocol::{
    Action, Barrier, ChannelId, Move, Outcome, Participant, Progress, Report, RowCounts, Saved, Signal,
    Status, TaskProgress,
};

use crate::exchange::channel::{Channel, Credit, Message};
use crate::task::handover::Handover;
use crate::task::mailbox::Command;
use crate::task::{TaskContext, Worked};

pub struct BoltTask {
    bolt: Box<dyn BoltInstance>,
    transforms: Vec<Arc<dyn Transform>>,
    is_sink: bool,
    channels: Vec<(ChannelId, Arc<Channel>)>,
    next_channel: usize,
    /// Rows that the bolt has put off. Commands are obeyed meanwhile, but nothing on a channel overtakes them.
    unfinished: Option<Batch>,
    /// The same for a watermark whose timers have not all fired.
    advancing: Option<(Progress, Due)>,
    is_satisfied: bool,
    participant: Participant,
    migration: Migration,
    last_saved: CheckpointId,
    closed: bool,
    /// When the rows behind the output that the bolt keeps back were due, and when that must leave.
    lingering: Option<(Due, Moment)>,
    /// A moving average.
    seconds_per_row: Option<f64>,
}

/// What the task keeps during one step.
#[derive(Default)]
struct Migration {
    retiring: bool,
    handover: Handover,
    arrived: Vec<(MovedTables, RowCounts)>,
    /// Rows that wait for their state. They keep their credit, which bounds them.
    held: Vec<(Batch, Credit)>,
    holding_since: Option<Moment>,
    paused_since: Option<Moment>,
    outcome: Outcome,
}

/// What a bolt has for the checkpoint that it was told of.
struct Prepared {
    /// What it still has to make durable.
    flushes: Vec<Flush>,
    has_output: bool,
}

impl BoltTask {
    pub fn new(bolt: Box<dyn BoltInstance>, transforms: Vec<Arc<dyn Transform>>, is_sink: bool) -> Self {
        Self {
            bolt,
            transforms,
            is_sink,
            channels: Vec::new(),
            next_channel: 0,
            unfinished: None,
            advancing: None,
            is_satisfied: false,
            participant: Participant::default(),
            migration: Migration::default(),
            last_saved: CheckpointId::NONE,
            closed: false,
            lingering: None,
            seconds_per_row: None,
        }
    }

    pub fn open(&mut self, id: ChannelId, channel: Arc<Channel>) {
        self.participant.open(id);
        self.channels.push((id, channel));
    }

    #[cfg(any(test, feature = "simulation"))]
    pub fn channels(&self) -> Vec<ChannelId> {
        self.channels.iter().map(|(id, _)| *id).collect()
    }

    pub fn publish(&mut self, gauges: &mut Gauges) {
        gauges.state = self.bolt.state().size();
        gauges.queued_rows = self.channels.iter().map(|(_, channel)| channel.queued_rows() as u64).sum();
    }

    /// The state came from a checkpoint, with its timers fired up to `watermark`.
    pub fn recover(&mut self, watermark: Watermark, recovery: Event, task: &mut TaskContext) -> Result<()> {
        self.participant.restore(watermark);
        self.tell(recovery, task)?;
        self.act(Due::at(task.host.now()), task)
    }

    pub fn obey(&mut self, command: Command, task: &mut TaskContext) -> Result<()> {
        // Arriving state may raise the watermark, which must not overtake rows.
        if matches!(command, Command::State { .. }) {
            self.finish(task)?;
        }
        // A new task is prepared only once it could take a row at once.
        if matches!(&command, Command::PrepareOwner(step) if step.adds(task.id.index)) {
            self.tell(Event::Settle, task)?;
        }
        let Migration { handover, arrived, retiring, .. } = &mut self.migration;
        match command {
            Command::PrepareOwner(step) => {
                *retiring = step.retires(task.id.index);
                self.participant.prepare_owner(&step, task.id.index);
                handover.prepare(step, self.bolt.state(), task);
            }
            Command::PrepareReceiver { step, inputs, channels } => {
                channels.into_iter().for_each(|(id, channel)| self.open(id, channel));
                self.participant.prepare_receiver(&step, &inputs);
                task.notices.push(Notice::Step(task.id, Report::Prepared));
            }
            Command::Shipment(shipment) => handover.on_shipment(*shipment, self.bolt.state(), task),
            Command::Copy { from, parcel } => handover.on_copy(from, parcel, task),
            Command::State { from, parcel, task_progress } => {
                arrived.push((parcel, task_progress.counts));
                self.participant.on_state(from, task_progress.watermark);
            }
            Command::Commit(number) => {
                // An old leader's order can come after a new one's barrier, whose checkpoint may yet fail.
                if number == self.last_saved {
                    self.tell(Event::Commit, task)?;
                }
                task.notices.push(Notice::Committed(task.id, number));
            }
            Command::Tune { .. }
            | Command::Mark { .. }
            | Command::Checkpoint(_)
            | Command::Receipts(_)
            | Command::Floor(..)
            | Command::Halt => {}
        }
        self.act(Due::at(task.host.now()), task)
    }

    /// Handles one message, from the channel at position `only` or from the next that has one.
    pub fn read(&mut self, only: Option<usize>, task: &mut TaskContext) -> Result<Worked> {
        if let Some(rest) = self.unfinished.take() {
            return self.process(rest, task).map(|()| Worked::Yes);
        }
        if let Some((progress, due)) = self.advancing.take() {
            return self.advance(progress, due, task).map(|()| Worked::Yes);
        }
        let (next_poll, count) = (self.poll(task)?, self.channels.len());
        let in_turn = (0..count).map(|offset| (self.next_channel + offset) % count);
        let mut readable = in_turn.filter(|at| {
            only.is_none_or(|only| only == *at) && !self.participant.is_paused(self.channels[*at].0)
        });
        let Some((at, message)) = readable.find_map(|at| Some((at, self.channels[at].1.receive()?))) else {
            return Ok(Worked::No(next_poll));
        };
        self.next_channel = at + 1;
        match message {
            Message::Rows(batch, credit) => {
                let ChannelId { input, sender } = self.channels[at].0;
                self.hold_or_process(
                    Batch { origin: Origin { input, task: sender }, stream: 0, ..*batch },
                    credit,
                    task,
                )?;
            }
            Message::Signal(signal, due) => {
                self.participant.on_signal(self.channels[at].0, signal);
                self.time_pause(task.host.now());
                self.act(due, task)?;
            }
        }
        Ok(Worked::Yes)
    }

    fn poll(&mut self, task: &mut TaskContext) -> Result<Option<Moment>> {
        if self.closed {
            return Ok(None);
        }
        if self.lingering.is_some_and(|(_, until)| until <= task.host.now()) {
            self.tell(Event::Settle, task)?;
        }
        let (mut effects, progress) = (task.effects(), self.participant.progress());
        let wait = self.bolt.poll(progress.promise(), &mut effects)?;
        let due = effects.due.unwrap_or_else(|| Due::at(task.host.now()));
        self.deliver(effects, due, task)?;
        self.promise(progress, due, task)?;
        let next = wait.map(|wait| task.host.now() + wait);
        Ok(next.into_iter().chain(self.lingering.map(|(_, until)| until)).min())
    }

    fn hold_or_process(&mut self, batch: Batch, credit: Credit, task: &mut TaskContext) -> Result<()> {
        let absent = self.participant.held_groups();
        let must_wait: BooleanArray = match &batch.keys {
            Some(keys) if !absent.is_empty() => {
                keys.groups().map(|group| Some(absent.contains(group))).collect()
            }
            // Rows with no key count as the first group's, which keeps them in order when a lone task moves.
            None if absent.contains(KeyGroup::FIRST) => vec![true; batch.rows].into(),
            _ => return self.process(batch, task),
        };
        if must_wait.true_count() > 0 {
            self.migration.holding_since.get_or_insert(task.host.now());
            self.migration.held.push((batch.clone().filter(&must_wait)?, credit));
        }
        self.process(batch.filter(&not(&must_wait)?)?, task)
    }

    fn process(&mut self, batch: Batch, task: &mut TaskContext) -> Result<()> {
        let (rows, due, started) = (batch.rows, batch.due, task.host.now());
        if rows == 0 {
            return Ok(());
        }
        let (mut effects, kept) =
            (task.effects(), task.output.has_reader(Reject::LATE).then(|| batch.clone()));
        self.bolt.process(batch, self.participant.progress().promise(), &mut effects)?;
        kept.iter().try_for_each(|batch| task.divert_late(batch, &effects.late))?;
        self.unfinished = effects.unfinished.take();
        let (idle, rows) = (effects.idle, rows - self.unfinished.as_ref().map_or(0, |rest| rest.rows));
        self.deliver(effects, due, task)?;
        task.count(RowCounts { rows_in: rows as u64, ..RowCounts::default() });

        let now = task.host.now();
        if self.is_sink {
            task.meter.lock().record_latency(due, rows as u64, now);
        }
        let cost = (now - started).saturating_sub(idle).as_secs_f64() / rows as f64;
        let cost =
            *self.seconds_per_row.insert(self.seconds_per_row.map_or(cost, |old| old * 0.8 + cost * 0.2));
        task.mailbox
            .allow((task.output.batching().queue.as_secs_f64() / cost / self.channels.len() as f64) as usize);
        Ok(())
    }

    fn finish(&mut self, task: &mut TaskContext) -> Result<()> {
        while let Some(rest) = self.unfinished.take() {
            self.process(rest, task)?;
        }
        while let Some((progress, due)) = self.advancing.take() {
            self.advance(progress, due, task)?;
        }
        Ok(())
    }

    fn deliver(&mut self, mut effects: BoltOutput, due: Due, task: &mut TaskContext) -> Result<()> {
        task.count(RowCounts {
            late_rows: effects.late_rows + effects.late.len() as u64,
            written_rows: effects.written_rows,
            ..RowCounts::default()
        });
        task.counters.busy += effects.occupied;
        task.idle += effects.idle;
        let due = effects.due.unwrap_or(due);
        if effects.lingers {
            // Rows that are overdue already still gain by merging, and so the job catches up.
            let linger = task.output.batching().linger;
            self.lingering
                .get_or_insert((due, (due.first + linger).max(task.host.now() + linger / 2)))
                .0
                .last = due.last;
        }
        for batch in std::mem::take(&mut effects.batches) {
            let batch = effects
                .transform(batch, |rows| self.transforms.iter().try_fold(rows, |rows, it| it.apply(rows)))?;
            task.count(RowCounts { rows_out: batch.rows as u64, ..RowCounts::default() });
            task.output.emit(&Batch { due, ..batch })?;
        }
        task.router.send_receipts(effects.receipts);
        task.notices.extend(effects.wants_checkpoint.then_some(Notice::WantsCheckpoint));
        if effects.is_satisfied && !std::mem::replace(&mut self.is_satisfied, true) {
            task.notices.push(Notice::Satisfied(task.id));
        }
        task.divert_bad(&effects.bad)
    }

    fn tell(&mut self, event: Event, task: &mut TaskContext) -> Result<Prepared> {
        let mut effects = task.effects();
        self.bolt.on_event(event, self.participant.progress().promise(), &mut effects)?;
        let prepared =
            Prepared { flushes: std::mem::take(&mut effects.flushes), has_output: effects.has_output };
        let lingered = self.lingering.take_if(|_| matches!(event, Event::Settle));
        self.deliver(effects, lingered.map_or_else(|| Due::at(task.host.now()), |(due, _)| due), task)?;
        Ok(prepared)
    }

    fn act(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        while let Some(action) = self.participant.next_action() {
            self.finish(task)?;
            match action {
                Action::Advance(progress) => self.advance(progress, due, task)?,
                Action::HandOver(moves) => self.hand_over(&moves, task)?,
                Action::Start => self.start(due, task)?,
                Action::Close(closed) => self.channels.retain(|(id, _)| *id != closed),
                Action::Done => {
                    let outcome = std::mem::take(&mut self.migration).outcome;
                    task.notices.push(Notice::Step(task.id, Report::Done(outcome)));
                }
                Action::Save(barrier) => self.save(barrier, task)?,
            }
        }
        Ok(())
    }

    fn advance(&mut self, progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
        if progress.status != Status::Active {
            self.tell(Event::Settle, task)?;
        }
        let mut effects = task.effects();
        self.bolt.advance(progress.promise(), &mut effects)?;
        self.advancing = effects.has_more.then_some((progress, due));
        self.deliver(effects, due, task)?;
        if self.advancing.is_some() {
            return Ok(());
        }
        if progress.is_final() {
            self.close(task)?;
        }
        self.promise(progress, due, task)
    }

    fn close(&mut self, task: &mut TaskContext) -> Result<()> {
        if std::mem::replace(&mut self.closed, true) {
            Ok(())
        } else {
            self.tell(Event::Close, task).map(drop)
        }
    }

    fn promise(&mut self, progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
        task.output
            .advance(Progress { watermark: self.bolt.output_watermark(progress.watermark), ..progress }, due)
    }

    fn hand_over(&mut self, moves: &[Move], task: &mut TaskContext) -> Result<()> {
        self.tell(Event::Settle, task)?;
        task.output.signal(Signal::Fence, task.host.now())?;
        let watermark = self.participant.progress().watermark;
        for &given in moves {
            self.migration.outcome.moved_bytes +=
                self.migration.handover.give(given, self.bolt.state(), watermark, task);
        }
        if self.migration.retiring { self.close(task) } else { Ok(()) }
    }

    /// Only takes a snapshot here, and leaves writing it to the background.
    fn save(&mut self, barrier: Barrier, task: &mut TaskContext) -> Result<()> {
        self.last_saved = barrier.checkpoint;
        self.tell(Event::Settle, task)?;
        let Prepared { flushes, has_output } =
            self.tell(Event::Prepare { closing: barrier.closing }, task)?;
        task.output.signal(Signal::Barrier(barrier), task.host.now())?;
        let (state, scope) = (self.bolt.state(), if barrier.full { Scope::Base } else { Scope::Increment });
        let unwritten = task.storage.clone().map(|storage| (storage, state.snapshot(state.groups(), scope)));
        let watermark = self.participant.progress().watermark;
        let (id, host, task_progress) =
            (task.id, task.host.clone(), TaskProgress { watermark, counts: task.counts, position: None });
        let stem =
            format!("{}-{}-{}-{}", barrier.checkpoint, task.router.key.worker, id.component.0, id.index);
        task.in_background(move || {
            flushes.into_iter().try_for_each(|flush| flush())?;
            let written = unwritten.map(|(storage, snapshots)| Increment::write(&storage, &stem, snapshots));
            let saved =
                Saved { task_progress, increment: written.transpose()?.unwrap_or_default(), has_output };
            host.notify(Notice::Saved(id, barrier.checkpoint, saved.into()));
            Ok(())
        });
        Ok(())
    }

    fn start(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        for (parcel, counts) in self.migration.arrived.drain(..) {
            self.bolt.state().install(parcel);
            task.counts += counts;
        }
        let now = task.host.now();
        self.migration.outcome.held =
            self.migration.holding_since.map_or(Duration::ZERO, |since| now - since);
        task.output.signal(Signal::Start, now)?;
        for (batch, _credit) in std::mem::take(&mut self.migration.held) {
            self.process(batch, task)?;
            self.finish(task)?;
        }
        self.advance(self.participant.progress(), due, task)
    }

    fn time_pause(&mut self, now: Moment) {
        if self.channels.iter().any(|(id, _)| self.participant.awaits_fence(*id)) {
            self.migration.paused_since.get_or_insert(now);
        } else if let Some(since) = self.migration.paused_since.take() {
            self.migration.outcome.paused = now - since;
        }
    }
}
