//! The sink of a service that has transactions: what it is sent when, so that a crash loses nothing.
//!
//! Output goes out at once, or is deferred. Deferred rows wait in the state, become an epoch at the
//! barrier, and are committed in one transaction when that checkpoint is complete. So the service only
//! ever sees output that no replay can change, and a recovery has just one epoch to commit again. An epoch
//! is tried out first, so that no checkpoint holds a row which the service would refuse for ever.

pub(crate) mod outbox;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_dataflow::{
    Batch, Bolt, Commit, Context, Divert, Effects, Event, Gauge, OutputStatus, Result, RowKind,
    ServiceStatus, TaskInfo, Wait,
};
use isobar_operator_state::{Key, KeyGroup};
use serde::{Deserialize, Serialize};

pub use outbox::{Epoch, Outbox, Transaction};

/// With this much deferred, a checkpoint is asked for early.
const MAX_DEFERRED_BYTES: usize = 32 << 20;
/// How long the first half of an update waits for the second, before it counts as a deletion.
const UPDATE_PAIR_TIMEOUT: Duration = Duration::from_millis(100);

/// A service that takes a sink's rows.
///
/// A call that ends in [`Unavailable`](isobar_dataflow::Error::Unavailable) is made again. Rows that the
/// service refuses are [isolated](Divert::isolate_bad_rows).
pub trait Destination: Send + 'static {
    /// What messages call it.
    fn name(&self) -> String;

    /// Comes first, and again after a move.
    fn resume(&mut self, outbox: &Outbox, service_status: &Arc<ServiceStatus>) -> Result<()>;

    /// Whether rows may wait for a checkpoint, if the table asks for that. It is asked once it has resumed.
    fn can_defer(&self) -> bool {
        true
    }

    /// What the service will know the next epoch by.
    fn transaction(&self) -> Transaction {
        Transaction::None
    }

    /// Whether its user has accepted that a row which is not deferred may be there twice.
    fn may_repeat(&self) -> bool;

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
    service_status: Arc<ServiceStatus>,
    has_resumed: bool,
    /// Since when the outbox has had rows that wait.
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
            service_status: Arc::default(),
            has_resumed: false,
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
        let outcome = self.service_status.retry_while_unavailable(|| {
            effects.bad_rows().truncate(bad_before);
            call(&mut self.destination, effects)
        });
        effects.add_idle(self.service_status.take_outage());
        outcome
    }

    /// Does `work` once the covered epochs are out. A task that does not have the state has nothing to do.
    fn with_outbox(
        &mut self,
        context: &mut Context<Outbox>,
        work: impl FnOnce(&mut Self, &mut Outbox, &mut Effects) -> Result<()>,
    ) -> Result<()> {
        let Context { state, effects, .. } = context;
        if !state.owns(KeyGroup::FIRST) {
            return Ok(());
        }
        state.update(only_key(), |outbox| {
            if !std::mem::replace(&mut self.has_resumed, true) {
                let service_status = self.service_status.clone();
                let started = Instant::now();
                self.retry_while_unavailable(&mut Effects::default(), |destination, _| {
                    destination.resume(outbox, &service_status)
                })?;
                effects.add_idle(started.elapsed());
                self.mode.is_deferred &= self.destination.can_defer();
            }
            self.commit_covered(outbox, effects)?;
            work(self, outbox, effects)?;
            self.waiting_since =
                self.waiting_since.or(Some(Instant::now())).filter(|_| !outbox.waiting.is_empty());
            Ok(())
        })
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
    fn release(&mut self, outbox: &mut Outbox, expects_more: bool, effects: &mut Effects) -> Result<()> {
        let mut rows = outbox.take(self.mode.key.as_deref())?;
        if let Some(kinds) = rows.kinds.as_ref().filter(|_| expects_more && self.mode.key.is_some()) {
            let is_update_before =
                BooleanArray::from_iter(kinds.iter().map(|kind| Some(*kind == RowKind::UpdateBefore)));
            outbox.hold(rows.clone().filter(&is_update_before)?);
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
        let mut rows = outbox.take(self.mode.key.as_deref())?;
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

/// Its group is the first, whose owner gets the rows of a global grouping.
pub fn only_key() -> Key<'static> {
    Key::new(b"")
}

impl<D: Destination> Bolt for BufferedSink<D> {
    type Entry = Outbox;

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        self.service_status = task_info.service_status;
        Ok(None)
    }

    fn poll(&mut self, context: &mut Context<Outbox>) -> Result<Option<Duration>> {
        if !self.has_resumed {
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
                self.with_outbox(context, |sink, outbox, effects| sink.release(outbox, false, effects))?
            }
            left => return Ok(left),
        }
        Ok(None)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Outbox>) -> Result<()> {
        context.effects.count_written(batch.rows as u64);
        self.with_outbox(context, |sink, outbox, effects| {
            outbox.hold(batch);
            if !sink.mode.is_deferred {
                return sink.release(outbox, true, effects);
            }
            let is_full = outbox.waiting_bytes > MAX_DEFERRED_BYTES;
            effects.set_wants_checkpoint(
                is_full && !std::mem::replace(&mut sink.has_asked_for_checkpoint, true),
            );
            Ok(())
        })
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Outbox>) -> Result<()> {
        match event {
            // The service may be down, and a recovery must not wait. The first poll does the rest.
            Event::Recover(lineage, output) => {
                output.check(&self.destination.name())?;
                context.state.update(only_key(), |outbox| {
                    if output == OutputStatus::Committed {
                        outbox.epochs.clear();
                    }
                    if outbox.writer.id != lineage.id {
                        outbox.closed = 0;
                    }
                    outbox.writer = lineage.clone();
                    outbox.covered = outbox.epochs.len();
                });
                Ok(())
            }
            Event::Prepare { .. } if self.mode.is_deferred => {
                self.with_outbox(context, |sink, outbox, effects| sink.close_epoch(outbox, effects))
            }
            Event::Commit => self.with_outbox(context, |sink, outbox, effects| {
                outbox.covered = outbox.epochs.len();
                sink.commit_covered(outbox, effects)
            }),
            Event::Settle if !self.mode.is_deferred => self.with_outbox(context, |sink, outbox, effects| {
                sink.release(outbox, false, effects)?;
                sink.retry_while_unavailable(effects, |destination, _| destination.flush())
            }),
            Event::Prepare { .. } => {
                context
                    .effects
                    .set_has_output(std::mem::take(&mut self.has_written) && !self.destination.may_repeat());
                Ok(())
            }
            Event::Settle | Event::Close => Ok(()),
        }
    }
}
