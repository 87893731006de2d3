//! The sink of a service that has transactions: what it is sent when, so that a crash loses nothing.
//!
//! Output goes out at once, or is deferred. Deferred rows wait in their task, become an epoch at the
//! barrier, and are committed in one transaction when that checkpoint is complete. So the service only
//! ever sees output that no replay can change, and a recovery has just one epoch to commit again. An epoch
//! is tried out first, so that no checkpoint holds a row which the service would refuse for ever.
//!
//! Each task has its own epochs, which are the state of one of its key groups. So whichever task owns that group after a
//! recovery commits them, under the name that they had.

pub(crate) mod outbox;

use std::time::{Duration, Instant};

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Converter, Divert, Effects, Event, Gauge, OutputStatus, Result, RowKind,
    TaskInfo, Wait,
};
use isobar_operator_state::{KeyGroup, KeyedState};
use serde::{Deserialize, Serialize};

use outbox::Waiting;
pub use outbox::{Epoch, Outbox, Transaction};

/// With this much deferred, a checkpoint is asked for early.
pub const MAX_DEFERRED_BYTES: usize = 32 << 20;
/// How long the first half of an update waits for the second, before it counts as a deletion.
const UPDATE_PAIR_TIMEOUT: Duration = Duration::from_millis(100);

/// A service that takes a sink's rows.
///
/// A call that ends in [`Unavailable`](isobar_dataflow::Error::Unavailable) is made again. Rows that the
/// service refuses are [isolated](Divert::isolate_bad_rows).
pub trait Destination: Send + 'static {
    /// What messages call it.
    fn name(&self) -> String;

    /// Comes before anything is written for this outbox, and again after it has moved.
    fn resume(&mut self, outbox: &Outbox, task_info: &TaskInfo) -> Result<()>;

    /// Whether rows may wait for a checkpoint, if the table asks for that. It is asked once it has resumed.
    fn can_defer(&self) -> bool {
        true
    }

    /// Whether several tasks could get another result than one. It too is asked once it has resumed.
    fn needs_one_writer(&self) -> bool {
        false
    }

    /// Whether its rows are the job's output, and not word of rows that others have written.
    fn counts_rows(&self) -> bool {
        true
    }

    /// What the service will know the next epoch by.
    fn transaction(&self) -> Transaction {
        Transaction::None
    }

    /// Whether its user has accepted that a row which is not deferred may be there twice.
    fn may_repeat(&self) -> bool;

    /// If each write costs much, how many rows are worth waiting for. None waits longer than a batch would.
    fn rows_per_write(&self) -> usize {
        0
    }

    /// Sends rows that are not deferred.
    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()>;

    /// Waits until all that was written is safe.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes all of the epoch or none. It may have been committed before.
    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()>;

    /// Gives those of the rows that a commit would take, and shows none. They are to be the epoch `number`.
    fn try_out(&mut self, number: u64, rows: &Batch, effects: &mut Effects) -> Result<Batch>;
}

/// When a sink's rows go out, as its plan has decided.
#[derive(Clone, Serialize, Deserialize)]
pub struct SinkMode {
    /// If it is given, only the last change to each key is written.
    pub key: Option<Vec<usize>>,
    /// Whether rows wait for the checkpoint that covers them.
    pub is_deferred: bool,
    /// How long a deferred row waits before a checkpoint is asked for early.
    #[serde(rename = "patience")]
    pub max_wait: Option<Duration>,
}

/// The bolt that writes to a [`Destination`].
pub struct BufferedSink<D> {
    destination: D,
    mode: SinkMode,
    task_info: TaskInfo,
    /// The key group whose outbox the destination has resumed last.
    resumed: Option<KeyGroup>,
    /// Those whose outboxes have epochs from before a recovery.
    recovered: Vec<KeyGroup>,
    waiting: Waiting,
    /// Since when rows have been waiting.
    waiting_since: Option<Instant>,
    /// Whether it has asked for a checkpoint since the last barrier.
    has_asked_for_checkpoint: bool,
    /// Whether it has written rows since the last barrier.
    has_written: bool,
}

impl<D: Destination> BufferedSink<D> {
    pub fn new(destination: D, mode: SinkMode) -> Self {
        Self {
            destination,
            mode,
            task_info: TaskInfo::default(),
            resumed: None,
            recovered: Vec::new(),
            waiting: Waiting::default(),
            waiting_since: None,
            has_asked_for_checkpoint: false,
            has_written: false,
        }
    }

    /// Makes the call until the service is there. A try that is repeated finds its bad rows again.
    fn retry_while_unavailable<T>(
        &mut self,
        effects: &mut Effects,
        call: impl Fn(&mut D, &mut Effects) -> Result<T>,
    ) -> Result<T> {
        let bad_before = effects.bad_rows().len();
        let outcome = self.task_info.service_status.retry_while_unavailable(|| {
            effects.bad_rows().truncate(bad_before);
            call(&mut self.destination, effects)
        });
        effects.add_idle(self.task_info.service_status.take_outage());
        outcome
    }

    /// Does `work` on the task's own outbox, once all recovered epochs are out. A task with no key group has none.
    fn with_outbox(
        &mut self,
        context: &mut Context<Outbox>,
        work: impl FnOnce(&mut Self, &mut Outbox, &mut Effects) -> Result<()>,
    ) -> Result<()> {
        let Context { state, effects, .. } = context;
        while let Some(group) = self.recovered.pop() {
            state.update_group(group, |outbox| self.take_up(group, outbox, effects))?;
        }
        let Some(own) = state.first_group() else { return Ok(()) };
        state.update_group(own, |outbox| {
            self.take_up(own, outbox, effects)?;
            work(self, outbox, effects)
        })?;
        self.waiting_since =
            self.waiting_since.or(Some(Instant::now())).filter(|_| !self.waiting.batches.is_empty());
        Ok(())
    }

    /// Has the destination write for this group, and commits what it can.
    fn take_up(&mut self, group: KeyGroup, outbox: &mut Outbox, effects: &mut Effects) -> Result<()> {
        if self.resumed.replace(group) != Some(group) {
            let task_info = self.task_info.clone();
            outbox.writer = task_info.lineage.of_group(group);
            let started = Instant::now();
            self.retry_while_unavailable(&mut Effects::default(), |destination, _| {
                destination.resume(outbox, &task_info)
            })?;
            effects.add_idle(started.elapsed());
            self.mode.is_deferred &= self.destination.can_defer();
            effects.set_needs_one_task(self.destination.needs_one_writer());
        }
        self.commit_covered(outbox, effects)
    }

    /// Takes stock of each outbox. The service may be down and a recovery must not wait, so the first poll does the rest.
    fn recover(&mut self, output: OutputStatus, context: &mut Context<Outbox>) -> Result<()> {
        output.check(&self.destination.name())?;
        for group in context.state.occupied_groups() {
            let writer = self.task_info.lineage.of_group(group);
            context.state.update_group(group, |outbox| {
                if output == OutputStatus::Committed {
                    outbox.epochs.clear();
                }
                if outbox.writer.id != writer.id {
                    outbox.closed = 0;
                }
                outbox.writer = writer;
                outbox.covered = outbox.epochs.len();
                self.recovered.extend((outbox.covered > 0).then_some(group));
            });
        }
        Ok(())
    }

    fn hand_over(&mut self, context: &mut Context<Outbox>) -> Result<()> {
        // No task knows how long the parked rows have waited.
        context
            .effects
            .set_wants_checkpoint(self.waiting_since.take().is_some() && self.mode.max_wait.is_some());
        self.waiting.park(context.state, &self.task_info.lineage)
    }

    /// Commits the epochs that a complete checkpoint covers.
    fn commit_covered(&mut self, outbox: &mut Outbox, effects: &mut Effects) -> Result<()> {
        for epoch in outbox.epochs.drain(..std::mem::take(&mut outbox.covered)) {
            self.retry_while_unavailable(effects, |destination, effects| {
                destination.commit(&epoch, effects)
            })?;
        }
        Ok(())
    }

    /// Writes what waits, but for the first halves of updates if it `expects_more`.
    fn release(&mut self, expects_more: bool, effects: &mut Effects) -> Result<()> {
        let mut rows = self.waiting.take(self.mode.key.as_deref())?;
        if let Some(kinds) = rows.kinds.as_ref().filter(|_| expects_more && self.mode.key.is_some()) {
            let is_update_before =
                BooleanArray::from_iter(kinds.iter().map(|kind| Some(*kind == RowKind::UpdateBefore)));
            self.waiting.hold(rows.clone().filter(&is_update_before)?);
            rows = rows.filter(&not(&is_update_before)?)?;
        }
        self.has_written |= rows.rows > 0;
        if rows.rows == 0 {
            return Ok(());
        }
        self.retry_while_unavailable(effects, |destination, effects| destination.write(&rows, effects))
    }

    /// At a barrier, makes an epoch of those waiting rows that the service would take.
    fn close_epoch(&mut self, outbox: &mut Outbox, effects: &mut Effects) -> Result<()> {
        let mut rows = self.waiting.take(self.mode.key.as_deref())?;
        if rows.rows > 0 {
            rows = self.retry_while_unavailable(effects, |destination, effects| {
                destination.try_out(outbox.closed + 1, &rows, effects)
            })?;
        }
        if rows.rows > 0 {
            outbox.closed += 1;
            let transaction = self.destination.transaction();
            outbox.epochs.push(Epoch {
                lineage: outbox.writer.id.clone(),
                number: outbox.closed,
                rows,
                transaction,
            });
        }
        effects.set_has_output(!outbox.epochs.is_empty());
        self.has_asked_for_checkpoint = false;
        Ok(())
    }
}

impl<D: Destination> Bolt for BufferedSink<D> {
    type Entry = Outbox;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.task_info = task_info;
        Ok(None)
    }

    fn poll(&mut self, context: &mut Context<Outbox>) -> Result<Option<Duration>> {
        if self.resumed != context.state.first_group() || !self.recovered.is_empty() {
            self.resumed = None;
            self.with_outbox(context, |_, _, _| Ok(()))?;
        }
        let max_wait = if self.mode.is_deferred { self.mode.max_wait } else { Some(UPDATE_PAIR_TIMEOUT) };
        let time_left =
            self.waiting_since.zip(max_wait).map(|(since, limit)| limit.saturating_sub(since.elapsed()));
        match time_left {
            Some(Duration::ZERO) if self.mode.is_deferred => {
                context
                    .effects
                    .set_wants_checkpoint(!std::mem::replace(&mut self.has_asked_for_checkpoint, true));
            }
            Some(Duration::ZERO) => {
                self.with_outbox(context, |sink, _, effects| sink.release(false, effects))?
            }
            left => return Ok(left),
        }
        Ok(None)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Outbox>) -> Result<()> {
        context.effects.count_written(if self.destination.counts_rows() { batch.rows as u64 } else { 0 });
        self.with_outbox(context, |sink, _, effects| {
            sink.waiting.hold(batch);
            if !sink.mode.is_deferred {
                let is_enough = sink.waiting.rows >= sink.destination.rows_per_write()
                    || sink.waiting.bytes > MAX_DEFERRED_BYTES;
                effects.set_lingers(!is_enough);
                return if is_enough { sink.release(true, effects) } else { Ok(()) };
            }
            let is_full = sink.waiting.bytes > MAX_DEFERRED_BYTES;
            effects.set_wants_checkpoint(
                is_full && !std::mem::replace(&mut sink.has_asked_for_checkpoint, true),
            );
            Ok(())
        })
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Outbox>) -> Result<()> {
        match event {
            Event::Recover(output) => self.recover(output, context),
            Event::HandOver => self.hand_over(context),
            Event::Prepare { .. } if self.mode.is_deferred => {
                self.waiting.unpark(context.state);
                self.with_outbox(context, |sink, outbox, effects| sink.close_epoch(outbox, effects))
            }
            Event::Commit => self.with_outbox(context, |sink, outbox, effects| {
                outbox.covered = outbox.epochs.len();
                sink.commit_covered(outbox, effects)
            }),
            Event::Settle if !self.mode.is_deferred => self.with_outbox(context, |sink, _, effects| {
                sink.release(false, effects)?;
                sink.retry_while_unavailable(effects, |destination, _| destination.flush())
            }),
            Event::Prepare { .. } => {
                context
                    .effects
                    .set_has_output(std::mem::take(&mut self.has_written) && !self.destination.may_repeat());
                Ok(())
            }
            Event::Settle | Event::Announce | Event::Close => Ok(()),
        }
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Outbox>,
    ) -> Result<()> {
        let Some(converter) = converter.rows(0) else { return Ok(()) };
        state.table(group).rewrite_all(|outbox, _| outbox.convert(converter))
    }
}
