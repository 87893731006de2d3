//! The body of a bolt's task: reads its channels, calls the bolt, and acts for the migration protocol.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_coordination::Gauges;
use isobar_dataflow::{Batch, BoltInstance, Due, Effects, Moment, Result, Transform};
use isobar_operator_state::Parcel;
use isobar_protocol::{Action, ChannelId, Move, Outcome, Participant, Progress, Report, Signal};

use crate::channel::{Channel, Credit, Message};
use crate::mailbox::{Command, Mailbox};
use crate::task::{TaskContext, Worked};

/// How much work may queue for one task. Markers wait behind it, and so it bounds a migration's pause.
const QUEUE_TIME: Duration = Duration::from_millis(5);

pub struct Processor {
    bolt: Box<dyn BoltInstance>,
    transforms: Vec<Arc<dyn Transform>>,
    is_sink: bool,
    channels: Vec<(ChannelId, Arc<Channel>)>,
    next_channel: usize,
    participant: Participant,
    migration: Migration,
    /// A moving average.
    seconds_per_row: Option<f64>,
}

/// What the task keeps during one step.
#[derive(Default)]
struct Migration {
    peers: Vec<Arc<Mailbox>>,
    arrived: Vec<Parcel>,
    /// Rows that wait for their state. They keep their credit, which bounds them.
    held: Vec<(Batch, Credit)>,
    holding_since: Option<Moment>,
    paused_since: Option<Moment>,
    outcome: Outcome,
}

impl Processor {
    pub fn new(bolt: Box<dyn BoltInstance>, transforms: Vec<Arc<dyn Transform>>, is_sink: bool) -> Self {
        Self {
            bolt,
            transforms,
            is_sink,
            channels: Vec::new(),
            next_channel: 0,
            participant: Participant::default(),
            migration: Migration::default(),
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

    pub fn publish(&self, gauges: &mut Gauges) {
        gauges.state = self.bolt.state_size();
        gauges.queued_rows = self.channels.iter().map(|(_, channel)| channel.queued_rows() as u64).sum();
    }

    pub fn obey(&mut self, command: Command, task: &mut TaskContext) -> Result<()> {
        match command {
            Command::PrepareOwner { step, peers } => {
                self.migration.peers = peers;
                self.participant.prepare_owner(&step, task.id.index);
                task.reports.push(Report::Prepared);
            }
            Command::PrepareReceiver { step, inputs, channels } => {
                channels.into_iter().for_each(|(id, channel)| self.open(id, channel));
                self.participant.prepare_receiver(&step, &inputs);
                task.reports.push(Report::Prepared);
            }
            Command::State { from, parcel, watermark } => {
                self.migration.arrived.push(parcel);
                self.participant.on_state(from, watermark);
            }
            Command::Tune { .. } | Command::Mark { .. } | Command::Halt => {}
        }
        self.act(Due::at(task.host.now()), task)
    }

    /// Handles one message, from the channel at position `only` or from the next that has one.
    pub fn read(&mut self, only: Option<usize>, task: &mut TaskContext) -> Result<Worked> {
        let count = self.channels.len();
        let in_turn = (0..count).map(|offset| (self.next_channel + offset) % count);
        let mut readable = in_turn.filter(|at| {
            only.is_none_or(|only| only == *at) && !self.participant.is_paused(self.channels[*at].0)
        });
        let Some((at, message)) = readable.find_map(|at| Some((at, self.channels[at].1.receive()?))) else {
            return Ok(Worked::No(None));
        };
        self.next_channel = at + 1;
        match message {
            Message::Rows(batch, credit) => self.hold_or_process(*batch, credit, task)?,
            Message::Signal(signal, due) => {
                self.participant.on_signal(self.channels[at].0, signal);
                self.time_pause(task.host.now());
                self.act(due, task)?;
            }
        }
        Ok(Worked::Yes)
    }

    fn hold_or_process(&mut self, batch: Batch, credit: Credit, task: &mut TaskContext) -> Result<()> {
        let absent = self.participant.held_groups();
        let Some(keys) = batch.keys.as_ref().filter(|_| !absent.is_empty()) else {
            return self.process(batch, task);
        };
        let must_wait: BooleanArray = keys.groups().map(|group| Some(absent.contains(group))).collect();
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
        let mut effects = Effects::default();
        self.bolt.process(batch, self.participant.progress().promise(), &mut effects)?;
        self.deliver(effects, due, task)?;
        task.counters.rows_in += rows as u64;

        let now = task.host.now();
        if self.is_sink {
            task.meter.lock().record_latency(due, rows as u64, now);
        }
        let cost = (now - started).as_secs_f64() / rows as f64;
        let cost =
            *self.seconds_per_row.insert(self.seconds_per_row.map_or(cost, |old| old * 0.8 + cost * 0.2));
        task.mailbox.allow((QUEUE_TIME.as_secs_f64() / cost / self.channels.len() as f64) as usize);
        Ok(())
    }

    fn deliver(&mut self, effects: Effects, due: Due, task: &mut TaskContext) -> Result<()> {
        task.counters.late_rows += effects.late_rows;
        task.counters.written_rows += effects.written_rows;
        for batch in effects.batches {
            let batch = self.transforms.iter().try_fold(batch, |batch, transform| transform.apply(batch))?;
            task.counters.rows_out += batch.rows as u64;
            task.output.emit(&Batch { due, ..batch })?;
        }
        Ok(())
    }

    fn act(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        while let Some(action) = self.participant.next_action() {
            match action {
                Action::Advance(progress) => self.advance(progress, due, task)?,
                Action::HandOver(moves) => self.hand_over(&moves, task)?,
                Action::Start => self.start(due, task)?,
                Action::Close(closed) => self.channels.retain(|(id, _)| *id != closed),
                Action::Done => task.reports.push(Report::Done(std::mem::take(&mut self.migration).outcome)),
            }
        }
        Ok(())
    }

    fn advance(&mut self, progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
        let mut effects = Effects::default();
        self.bolt.advance(progress.promise(), &mut effects)?;
        self.deliver(effects, due, task)?;
        task.output
            .advance(Progress { watermark: self.bolt.output_watermark(progress.watermark), ..progress }, due)
    }

    fn hand_over(&mut self, moves: &[Move], task: &mut TaskContext) -> Result<()> {
        task.output.signal(Signal::Fence, task.host.now())?;
        let watermark = self.participant.progress().watermark;
        for &Move { from, to, groups } in moves {
            let parcel = self.bolt.take(groups);
            self.migration.outcome.moved_bytes += parcel.size.bytes;
            self.migration.peers[to].send(Command::State { from, parcel, watermark });
        }
        Ok(())
    }

    fn start(&mut self, due: Due, task: &mut TaskContext) -> Result<()> {
        self.migration.arrived.drain(..).for_each(|parcel| self.bolt.install(parcel));
        let now = task.host.now();
        self.migration.outcome.held =
            self.migration.holding_since.map_or(Duration::ZERO, |since| now - since);
        task.output.signal(Signal::Start, now)?;
        for (batch, _credit) in std::mem::take(&mut self.migration.held) {
            self.process(batch, task)?;
        }
        self.advance(self.participant.progress(), due, task)
    }

    fn time_pause(&mut self, now: Moment) {
        if self.channels.iter().any(|(id, _)| self.participant.is_paused(*id)) {
            self.migration.paused_since.get_or_insert(now);
        } else if let Some(since) = self.migration.paused_since.take() {
            self.migration.outcome.paused = now - since;
        }
    }
}
