//! The body of a bolt's task: reads its channels in turn, calls the bolt, and sends on what that emits.
//!
//! Signals go to the task's [`Participant`], and `control` does what that asks for in a step or a checkpoint.
//! After an edit of the job, `conversion` comes first.

mod control;
pub(crate) mod conversion;

use std::sync::Arc;

use isobar_coordination::Notice;
use isobar_dataflow::{
    Batch, BoltInstance, BoltOutput, CheckpointId, Due, Event, Flush, KeyGroup, Moment, Origin, Reject,
    Result, Transform, Watermark,
};
use isobar_protocol::{ChannelId, Participant, Progress, RowCounts, Status};

use self::control::Migration;
use self::conversion::Converting;
use crate::exchange::channel::{InputChannel, Message};
use crate::task::context::{TaskContext, Worked};
use crate::task::meter::Meter;

/// In the moving average of a row's cost, the weight of all earlier batches.
const OLD_COST_WEIGHT: f64 = 0.8;
/// That of the latest batch. It is small, so that one slow batch does not starve the channels.
const NEW_COST_WEIGHT: f64 = 0.2;
/// One row in this many counts towards the load of its key group. A prime does not keep time with any pattern of keys.
const ROWS_PER_SAMPLE: usize = 127;

pub struct BoltTask {
    bolt: Box<dyn BoltInstance>,
    transforms: Vec<Arc<dyn Transform>>,
    is_sink: bool,
    channels: Vec<InputChannel>,
    /// Where the search for a message starts, so that the channels take turns.
    next_channel: usize,
    /// Rows that the bolt has put off. Commands are obeyed meanwhile, but nothing on a channel overtakes them.
    unfinished: Option<Batch>,
    /// The same for a watermark whose timers have not all fired.
    advancing: Option<Advance>,
    /// Until that is done, it reads nothing and the protocol waits.
    converting: Option<Converting>,
    is_satisfied: bool,
    participant: Participant,
    migration: Migration,
    /// The checkpoint of the latest barrier.
    last_saved: CheckpointId,
    closed: bool,
    lingering: Option<Lingering>,
    /// A moving average of what a row costs.
    seconds_per_row: Option<f64>,
    /// The key groups of the rows that were sampled in this turn.
    sampled: Vec<KeyGroup>,
    /// How many rows are to pass before the next sample.
    unsampled: usize,
}

/// A watermark to advance to.
struct Advance {
    progress: Progress,
    /// When the rows that caused it were due.
    due: Due,
}

/// Output that the bolt keeps back.
#[derive(Clone, Copy)]
struct Lingering {
    /// When the rows behind it were due.
    due: Due,
    /// When it must leave.
    until: Moment,
}

/// What a bolt has for the checkpoint that it was told of.
struct Prepared {
    /// What it still has to make durable.
    flushes: Vec<Flush>,
    has_output: bool,
}

impl BoltTask {
    pub fn new(
        bolt: Box<dyn BoltInstance>,
        transforms: Vec<Arc<dyn Transform>>,
        is_sink: bool,
        converting: Option<Converting>,
    ) -> Self {
        Self {
            bolt,
            transforms,
            is_sink,
            channels: Vec::new(),
            next_channel: 0,
            unfinished: None,
            advancing: None,
            converting,
            is_satisfied: false,
            participant: Participant::default(),
            migration: Migration::default(),
            last_saved: CheckpointId::NONE,
            closed: false,
            lingering: None,
            seconds_per_row: None,
            sampled: Vec::new(),
            unsampled: 0,
        }
    }

    /// Adds an incoming channel, which holds the watermark until its sender promises one.
    pub fn open(&mut self, input: InputChannel) {
        self.participant.open(input.id);
        self.channels.push(input);
    }

    #[cfg(any(test, feature = "simulation"))]
    pub fn channels(&self) -> Vec<ChannelId> {
        self.channels.iter().map(|open| open.id).collect()
    }

    pub fn publish(&mut self, meter: &mut Meter) {
        meter.gauges.state = self.bolt.state().size();
        meter.gauges.queued_rows = self.channels.iter().map(|open| open.channel.queued_rows() as u64).sum();
        for group in self.sampled.drain(..) {
            *meter.sampled_rows.entry(group).or_default() += 1;
        }
    }

    fn sample(&mut self, batch: &Batch, task: &TaskContext) {
        let Some(keys) = &batch.keys else { return };
        while self.unsampled < batch.rows {
            self.sampled.push(task.key_groups.of(keys.get(self.unsampled)));
            self.unsampled += ROWS_PER_SAMPLE;
        }
        self.unsampled -= batch.rows;
    }

    /// The state came from a checkpoint, with its timers fired up to `watermark`.
    pub fn recover(&mut self, watermark: Watermark, recovery: Event, task: &mut TaskContext) -> Result<()> {
        self.participant.restore(watermark);
        self.send_event(recovery, task)?;
        self.run_actions(Due::at(task.host.now()), task)
    }

    /// Handles one message, from the channel at position `only` or from the next that has one.
    pub fn read(&mut self, only: Option<usize>, task: &mut TaskContext) -> Result<Worked> {
        if self.converting.is_some() {
            return self.convert(task).map(|()| Worked::Yes);
        }
        if let Some(rest) = self.unfinished.take() {
            return self.process(rest, task).map(|()| Worked::Yes);
        }
        if let Some(Advance { progress, due }) = self.advancing.take() {
            return self.advance(progress, due, task).map(|()| Worked::Yes);
        }
        let next_poll = self.poll(task)?;
        let count = self.channels.len();
        let in_turn = (0..count).map(|offset| (self.next_channel + offset) % count);
        let mut readable = in_turn.filter(|at| {
            only.is_none_or(|only| only == *at) && !self.participant.is_paused(self.channels[*at].id)
        });
        let Some((at, message)) = readable.find_map(|at| Some((at, self.channels[at].channel.receive()?)))
        else {
            return Ok(Worked::No(next_poll));
        };
        self.next_channel = at + 1;
        match message {
            Message::Rows(batch, credit) => {
                let ChannelId { input, sender } = self.channels[at].id;
                let batch = Batch { origin: Origin { input, task: sender }, stream: 0, ..*batch };
                self.sample(&batch, task);
                self.hold_or_process(batch, credit, task)?;
            }
            Message::Signal(signal, due) => {
                self.participant.on_signal(self.channels[at].id, signal);
                self.time_pause(task.host.now());
                self.run_actions(due, task)?;
            }
        }
        Ok(Worked::Yes)
    }

    /// Converts one more key group, and sends its corrections.
    fn convert(&mut self, task: &mut TaskContext) -> Result<()> {
        let Some(converting) = &mut self.converting else { return Ok(()) };
        let due = Due::at(task.host.now());
        let mut effects = task.effects();
        if let Some(corrections) = converting.step(&mut *self.bolt, &self.transforms, &mut effects)? {
            task.count(RowCounts { rows_out: corrections.rows as u64, ..RowCounts::default() });
            task.output.emit(&Batch { due, ..corrections })?;
        }
        self.converting.take_if(|converting| converting.is_done());
        self.deliver(effects, due, task)?;
        self.run_actions(due, task)
    }

    /// Lets the bolt do what the clock has made due. Returns when to poll it again, unless it is woken.
    fn poll(&mut self, task: &mut TaskContext) -> Result<Option<Moment>> {
        if self.closed {
            return Ok(None);
        }
        if self.lingering.is_some_and(|lingering| lingering.until <= task.host.now()) {
            self.send_event(Event::Settle, task)?;
        }
        let mut effects = task.effects();
        let progress = self.participant.progress();
        let wait = self.bolt.poll(progress.promise(), &mut effects)?;
        let due = effects.due.unwrap_or_else(|| Due::at(task.host.now()));
        self.deliver(effects, due, task)?;
        self.forward_progress(progress, due, task)?;
        let next = wait.map(|wait| task.host.now() + wait);
        Ok(next.into_iter().chain(self.lingering.map(|lingering| lingering.until)).min())
    }

    /// Calls the bolt with rows, and accounts for them.
    fn process(&mut self, batch: Batch, task: &mut TaskContext) -> Result<()> {
        let rows = batch.rows;
        let due = batch.due;
        let started = task.host.now();
        if rows == 0 {
            return Ok(());
        }
        let mut effects = task.effects();
        let kept = task.output.has_reader(Reject::LATE).then(|| batch.clone());
        self.bolt.process(batch, self.participant.progress().promise(), &mut effects)?;
        if let Some(batch) = &kept {
            task.divert_late(batch, &effects.late)?;
        }
        self.unfinished = effects.unfinished.take();
        let rows = rows - self.unfinished.as_ref().map_or(0, |rest| rest.rows);
        let idle = effects.idle;
        self.deliver(effects, due, task)?;
        task.count(RowCounts { rows_in: rows as u64, ..RowCounts::default() });

        let now = task.host.now();
        if self.is_sink {
            task.meter.lock().record_latency(due, rows as u64, now);
        }
        self.update_allowance((now - started).saturating_sub(idle).as_secs_f64() / rows as f64, task);
        Ok(())
    }

    /// Lets the channels together hold as many rows as can be processed in the time that work may queue.
    fn update_allowance(&mut self, latest_seconds_per_row: f64, task: &TaskContext) {
        let average = match self.seconds_per_row {
            Some(old) => old * OLD_COST_WEIGHT + latest_seconds_per_row * NEW_COST_WEIGHT,
            None => latest_seconds_per_row,
        };
        self.seconds_per_row = Some(average);
        let rows = task.output.batching().queue.as_secs_f64() / average;
        task.mailbox.endpoint.allow((rows / self.channels.len() as f64) as usize);
    }

    /// Does all that the bolt has put off, before something that must not overtake it.
    fn finish_pending(&mut self, task: &mut TaskContext) -> Result<()> {
        while let Some(rest) = self.unfinished.take() {
            self.process(rest, task)?;
        }
        while let Some(Advance { progress, due }) = self.advancing.take() {
            self.advance(progress, due, task)?;
        }
        Ok(())
    }

    /// Counts what one call to the bolt did, and sends its output on.
    fn deliver(&mut self, mut effects: BoltOutput, due: Due, task: &mut TaskContext) -> Result<()> {
        task.count(RowCounts {
            rows_in: effects.merged_rows,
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
            let until = (due.first + linger).max(task.host.now() + linger / 2);
            self.lingering.get_or_insert(Lingering { due, until }).due.last = due.last;
        }
        for batch in std::mem::take(&mut effects.batches) {
            let batch = effects.transform(batch, |rows| {
                self.transforms.iter().try_fold(rows, |rows, transform| transform.apply(rows))
            })?;
            task.count(RowCounts { rows_out: batch.rows as u64, ..RowCounts::default() });
            task.output.emit(&Batch { due, ..batch })?;
        }
        task.router.send_receipts(effects.receipts);
        if effects.wants_checkpoint {
            task.notices.push(Notice::WantsCheckpoint);
        }
        if effects.needs_one_task {
            task.notices.push(Notice::NeedsOneTask(task.id.component));
        }
        if effects.is_satisfied && !std::mem::replace(&mut self.is_satisfied, true) {
            task.notices.push(Notice::Satisfied(task.id));
        }
        task.divert_bad(&effects.bad)
    }

    /// Only [`Event::Prepare`] gives a result that matters.
    fn send_event(&mut self, event: Event, task: &mut TaskContext) -> Result<Prepared> {
        let mut effects = task.effects();
        self.bolt.on_event(event, self.participant.progress().promise(), &mut effects)?;
        let prepared =
            Prepared { flushes: std::mem::take(&mut effects.flushes), has_output: effects.has_output };
        let lingered = self.lingering.take_if(|_| matches!(event, Event::Settle));
        let due = lingered.map_or_else(|| Due::at(task.host.now()), |lingering| lingering.due);
        self.deliver(effects, due, task)?;
        Ok(prepared)
    }

    /// Fires timers up to the watermark, and passes the progress on once none is left.
    fn advance(&mut self, progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
        if progress.status != Status::Active {
            self.send_event(Event::Settle, task)?;
        }
        let mut effects = task.effects();
        self.bolt.advance(progress.promise(), &mut effects)?;
        self.advancing = effects.has_more.then_some(Advance { progress, due });
        self.deliver(effects, due, task)?;
        if self.advancing.is_some() {
            return Ok(());
        }
        if progress.is_final() {
            self.close(task)?;
        }
        self.forward_progress(progress, due, task)
    }

    fn close(&mut self, task: &mut TaskContext) -> Result<()> {
        if !std::mem::replace(&mut self.closed, true) {
            self.send_event(Event::Close, task)?;
        }
        Ok(())
    }

    fn forward_progress(&mut self, progress: Progress, due: Due, task: &mut TaskContext) -> Result<()> {
        let watermark = self.bolt.output_watermark(progress.watermark);
        task.output.advance(Progress { watermark, ..progress }, due)
    }
}
