//! The sink of a service that has transactions: what it is sent when, so that a crash loses nothing.
//!
//! Output goes out at once, or is deferred. Deferred rows wait in the state, become an epoch at the
//! barrier, and are committed in one transaction when that checkpoint is complete. So the service only
//! ever sees output that no replay can change, and a recovery has just one epoch to commit again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::BooleanArray;
use arrow::compute::not;
use isobar_dataflow::{
    Batch, Bolt, Context, Effects, Event, Gauge, Keys, Lineage, Result, RowKind, Site, TableSpec, Vitals,
};
use isobar_operator_state::{Key, KeyGroup, Stored};
use serde::{Deserialize, Serialize};

/// With this much deferred, a checkpoint is asked for early.
const MOST_DEFERRED_BYTES: usize = 32 << 20;
/// How long the first half of an update waits for the second, before it counts as a deletion.
const HALVES_APART: Duration = Duration::from_millis(100);

/// A call that ends in [`Unavailable`](isobar_dataflow::Error::Unavailable) is made again. Rows that the
/// service refuses are [sifted](Effects::sift) out.
pub trait Destination: Send + 'static {
    /// Comes first, and again after a move. The `writer` has closed this many epochs.
    fn resume(&mut self, writer: &Lineage, epochs: u64, vitals: &Arc<Vitals>) -> Result<()>;

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()>;

    /// Waits until all that was written is safe.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes all of the epoch or none. It may have been committed before.
    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()>;

    /// Gives those of the rows that a commit would take, and writes nothing.
    fn try_out(&mut self, rows: &Batch, effects: &mut Effects) -> Result<Batch>;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Manner {
    /// If it is given, only the last change to each key is written.
    pub key: Option<Vec<usize>>,
    pub is_deferred: bool,
    /// How long a deferred row waits before a checkpoint is asked for early.
    pub patience: Option<Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Epoch {
    /// The id of the lineage that closed it, whose epochs count from 1.
    pub lineage: String,
    pub number: u64,
    pub rows: Batch,
}

/// The sink's one entry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outbox {
    writer: Lineage,
    waiting: Vec<Batch>,
    waiting_bytes: usize,
    closed: u64,
    epochs: Vec<Epoch>,
    /// How many of the first epochs a complete checkpoint covers.
    covered: usize,
}

impl Stored for Outbox {
    fn is_vacant(&self) -> bool {
        self.writer == Lineage::default()
    }

    fn heap_bytes(&self) -> usize {
        self.waiting_bytes + self.epochs.iter().map(|epoch| epoch.rows.bytes()).sum::<usize>()
    }
}

impl Outbox {
    /// What a sink's state is about. It holds rows, so that includes their columns.
    pub fn identity(place: &str, table: &TableSpec) -> String {
        let columns = Vec::from_iter(table.columns.iter().map(|it| format!("{} {}", it.name, it.kind)));
        format!("the output for {place} ({})", columns.join(", "))
    }

    fn hold(&mut self, rows: Batch) {
        if rows.rows > 0 {
            self.waiting_bytes += rows.bytes() + size_of::<Batch>();
            self.waiting.push(rows);
        }
    }

    fn take(&mut self, key: Option<&[usize]>) -> Result<Batch> {
        self.waiting_bytes = 0;
        let all = Batch::concat(std::mem::take(&mut self.waiting))?;
        let Some(key) = key.filter(|_| all.rows > 1) else { return Ok(all) };
        let (keys, mut seen) =
            (Keys::encode(key.iter().map(|at| &all.columns[*at]), all.rows), HashSet::new());
        let mut last = Vec::from_iter(
            (0..all.rows as u32).rev().filter(|row| seen.insert(keys.get(*row as usize).bytes)),
        );
        last.reverse();
        all.take(last)
    }
}

pub struct Outlet<D> {
    destination: D,
    manner: Manner,
    vitals: Arc<Vitals>,
    has_resumed: bool,
    waiting_since: Option<Instant>,
    has_asked: bool,
}

impl<D: Destination> Outlet<D> {
    pub fn new(destination: D, manner: Manner) -> Self {
        Self {
            destination,
            manner,
            vitals: Arc::default(),
            has_resumed: false,
            waiting_since: None,
            has_asked: false,
        }
    }

    /// A try that is repeated finds its bad rows again.
    fn persist<T>(
        &mut self,
        effects: &mut Effects,
        call: impl Fn(&mut D, &mut Effects) -> Result<T>,
    ) -> Result<T> {
        let bad_before = effects.bad.len();
        let outcome = self.vitals.persist(|| {
            effects.bad.truncate(bad_before);
            call(&mut self.destination, effects)
        });
        effects.idle += self.vitals.take_outage();
        outcome
    }

    /// Does `work` once the covered epochs are out. A task that does not have the state has nothing to do.
    fn attend(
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
                let (vitals, started) = (self.vitals.clone(), Instant::now());
                self.persist(&mut Effects::default(), |it, _| {
                    it.resume(&outbox.writer, outbox.closed, &vitals)
                })?;
                effects.idle += started.elapsed();
            }
            self.commit_covered(outbox, effects)?;
            work(self, outbox, effects)?;
            self.waiting_since =
                self.waiting_since.or(Some(Instant::now())).filter(|_| !outbox.waiting.is_empty());
            Ok(())
        })
    }

    fn commit_covered(&mut self, outbox: &mut Outbox, effects: &mut Effects) -> Result<()> {
        for epoch in outbox.epochs.drain(..std::mem::take(&mut outbox.covered)) {
            self.persist(effects, |it, effects| it.commit(&epoch, effects))?;
        }
        Ok(())
    }

    /// Writes what waits, but for the first halves of updates if it `expects_more`.
    fn release(&mut self, outbox: &mut Outbox, expects_more: bool, effects: &mut Effects) -> Result<()> {
        let mut rows = outbox.take(self.manner.key.as_deref())?;
        if let Some(kinds) = rows.kinds.as_ref().filter(|_| expects_more && self.manner.key.is_some()) {
            let is_half =
                BooleanArray::from_iter(kinds.iter().map(|kind| Some(*kind == RowKind::UpdateBefore)));
            outbox.hold(rows.clone().filter(&is_half)?);
            rows = rows.filter(&not(&is_half)?)?;
        }
        if rows.rows == 0 { Ok(()) } else { self.persist(effects, |it, effects| it.write(&rows, effects)) }
    }

    fn close_epoch(&mut self, outbox: &mut Outbox, is_last: bool, effects: &mut Effects) -> Result<()> {
        let mut rows = outbox.take(self.manner.key.as_deref())?;
        // A bad row that only the last commit found would reach its table after that table's last commit.
        if is_last && effects.diverts && rows.rows > 0 {
            rows = self.persist(effects, |it, effects| it.try_out(&rows, effects))?;
        }
        if rows.rows > 0 {
            outbox.closed += 1;
            outbox.epochs.push(Epoch { lineage: outbox.writer.id.clone(), number: outbox.closed, rows });
        }
        self.has_asked = false;
        Ok(())
    }
}

/// Its group is the first, whose owner gets the rows of a global grouping.
pub fn only_key() -> Key<'static> {
    Key::new(b"")
}

impl<D: Destination> Bolt for Outlet<D> {
    type Entry = Outbox;

    fn open(&mut self, site: Site) -> Result<Option<Gauge>> {
        self.vitals = site.vitals;
        Ok(None)
    }

    fn poll(&mut self, context: &mut Context<Outbox>) -> Result<Option<Duration>> {
        if !self.has_resumed {
            self.attend(context, |_, _, _| Ok(()))?;
        }
        let patience = if self.manner.is_deferred { self.manner.patience } else { Some(HALVES_APART) };
        match self
            .waiting_since
            .zip(patience)
            .map(|(since, patience)| patience.saturating_sub(since.elapsed()))
        {
            Some(Duration::ZERO) if self.manner.is_deferred => {
                context.effects.wants_checkpoint = !std::mem::replace(&mut self.has_asked, true);
            }
            Some(Duration::ZERO) => {
                self.attend(context, |it, outbox, effects| it.release(outbox, false, effects))?
            }
            left => return Ok(left),
        }
        Ok(None)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Outbox>) -> Result<()> {
        context.effects.written_rows += batch.rows as u64;
        self.attend(context, |outlet, outbox, effects| {
            outbox.hold(batch);
            if !outlet.manner.is_deferred {
                return outlet.release(outbox, true, effects);
            }
            let is_full = outbox.waiting_bytes > MOST_DEFERRED_BYTES;
            effects.wants_checkpoint = is_full && !std::mem::replace(&mut outlet.has_asked, true);
            Ok(())
        })
    }

    fn on_event(&mut self, event: Event, context: &mut Context<Outbox>) -> Result<()> {
        match event {
            // The service may be down, and a recovery must not wait. The first poll does the rest.
            Event::Recover(lineage) => {
                context.state.update(only_key(), |outbox| {
                    outbox.closed = if outbox.writer.id == lineage.id { outbox.closed } else { 0 };
                    (outbox.writer, outbox.covered) = (lineage.clone(), outbox.epochs.len());
                });
                Ok(())
            }
            Event::Prepare { closing } if self.manner.is_deferred => {
                self.attend(context, |it, outbox, effects| it.close_epoch(outbox, closing, effects))
            }
            Event::Commit => self.attend(context, |outlet, outbox, effects| {
                outbox.covered = outbox.epochs.len();
                outlet.commit_covered(outbox, effects)
            }),
            Event::Settle if !self.manner.is_deferred => self.attend(context, |outlet, outbox, effects| {
                outlet.release(outbox, false, effects)?;
                outlet.persist(effects, |it, _| it.flush())
            }),
            Event::Prepare { .. } | Event::Settle | Event::Close => Ok(()),
        }
    }
}
