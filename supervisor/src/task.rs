//! One instance of a component, and the turn in which it works.

pub(crate) mod handover;
pub(crate) mod mailbox;
pub(crate) mod meter;
pub(crate) mod output;
pub(crate) mod rejects;
pub(crate) mod routing;

use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Counters, Notice};
use isobar_dataflow::{Event, Lineage, Moment, OutputStatus, Result};
use isobar_operator_state::Storage;
use isobar_protocol::{RowCounts, TaskId, TaskProgress};
use parking_lot::Mutex;

use crate::bolt::BoltTask;
use crate::exchange::router::Router;
use crate::spout::SpoutTask;
use crate::task::mailbox::{Command, Mailbox};
use crate::task::meter::{Meter, Wait};
use crate::task::output::Output;
use crate::worker::host::{Host, guarded};

/// After this long a task ends its turn, so that others on its thread get theirs.
const TURN: Duration = Duration::from_millis(1);

pub struct Task {
    pub body: Body,
    pub context: TaskContext,
    finished: bool,
    failed: bool,
}

pub enum Body {
    Spout(Box<SpoutTask>),
    Bolt(Box<BoltTask>),
}

/// What a spout's task and a bolt's have in common.
pub struct TaskContext {
    pub id: TaskId,
    /// Its component's.
    pub name: String,
    pub host: Arc<dyn Host>,
    pub router: Arc<Router>,
    /// Where the job's checkpoints are, if it keeps any.
    pub storage: Option<Storage>,
    pub mailbox: Arc<Mailbox>,
    pub meter: Arc<Mutex<Meter>>,
    pub output: Output,
    /// What this turn has done so far.
    pub counters: Counters,
    /// The part of it that was no work, such as waiting for a subprocess to start.
    pub idle: Duration,
    pub notices: Vec<Notice>,
    pub counts: RowCounts,
}

impl TaskContext {
    pub fn count(&mut self, rows: RowCounts) {
        self.counters.rows += rows;
        self.counts += rows;
    }

    /// Runs `work` off the executors. Its failure is the job's.
    pub fn in_background(&self, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let host = self.host.clone();
        self.host.background(Box::new(move || {
            guarded(work).unwrap_or_else(|error| host.notify(Notice::Failed(error)))
        }));
    }
}

/// What came of asking a task's body to work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worked {
    /// It did, and may have more.
    Yes,
    /// It has nothing to do until it is woken, or until the given time.
    No(Option<Moment>),
}

impl Task {
    pub fn new(body: Body, context: TaskContext) -> Self {
        Self { body, context, finished: false, failed: false }
    }

    /// Takes up where a checkpoint left off, before the first turn.
    pub fn recover(
        &mut self,
        task_progress: TaskProgress,
        lineage: &Lineage,
        output: OutputStatus,
    ) -> Result<()> {
        self.context.counts = task_progress.counts;
        match &mut self.body {
            Body::Spout(source) => source.resume(task_progress, &mut self.context),
            Body::Bolt(processor) => {
                processor.recover(task_progress.watermark, Event::Recover(lineage, output), &mut self.context)
            }
        }
    }

    /// Works for a short while. Returns how long the task can sleep; `None` is until it is woken.
    pub fn turn(&mut self) -> Option<Duration> {
        let host = self.context.host.clone();
        let started = host.now();
        let worked = self.measured(|task| {
            // Commands come first, and need no credit: a backpressured task must still send its markers.
            while task.obey()? {}
            loop {
                let worked = task.work(None)?;
                // A spout stops after each batch, which its readers then find in the cache.
                if worked != Worked::Yes
                    || matches!(task.body, Body::Spout(_))
                    || host.now() - started >= TURN
                {
                    task.flush_if_due()?;
                    return Ok(worked);
                }
            }
        });
        match worked? {
            Worked::Yes => Some(Duration::ZERO),
            Worked::No(until) => {
                until.into_iter().chain(self.context.output.deadline()).min().map(|wake| wake - host.now())
            }
        }
    }

    /// Carries out one command, if there is one.
    pub fn obey(&mut self) -> Result<bool> {
        let context = &mut self.context;
        let Some(command) = context.mailbox.take() else { return Ok(false) };
        match (command, &mut self.body) {
            (Command::Tune { batching, lanes, fused, peers }, body) => {
                context.output.tune(batching, &fused);
                if let Body::Spout(source) = body {
                    source.tune(lanes, peers, context);
                }
            }
            (Command::Mark { step, channels }, _) if step.component != context.id.component => {
                context.output.mark(&step, &channels, context.host.now())?;
            }
            (command, Body::Spout(source)) => source.obey(command, context)?,
            (command, Body::Bolt(processor)) => processor.obey(command, context)?,
        }
        Ok(true)
    }

    /// Handles one batch or signal. A bolt reads the channel at position `channel`, or else any.
    pub fn work(&mut self, channel: Option<usize>) -> Result<Worked> {
        if !self.context.output.has_credit() {
            return Ok(Worked::No(None));
        }
        match &mut self.body {
            Body::Spout(source) => source.release(&mut self.context),
            Body::Bolt(processor) => processor.read(channel, &mut self.context),
        }
    }

    pub fn flush_if_due(&mut self) -> Result<()> {
        let TaskContext { output, host, .. } = &mut self.context;
        if output.deadline().is_some_and(|deadline| deadline <= host.now()) { output.flush() } else { Ok(()) }
    }

    /// Runs `work` and publishes what it did. After a failure, which nimbus hears of, nothing runs.
    pub fn measured<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.failed {
            return None;
        }
        let host = self.context.host.clone();
        let (started, cpu_before) = (host.now(), host.thread_cpu());
        let result = guarded(|| work(self));
        let now = host.now();
        self.context.counters.busy += (now - started).saturating_sub(std::mem::take(&mut self.context.idle));
        self.context.counters.cpu += host.thread_cpu().saturating_sub(cpu_before);
        self.failed = result.is_err();
        self.publish(started, now);

        // Nimbus hears last, so that the final measurement misses nothing.
        let id = self.context.id;
        self.context.notices.drain(..).for_each(|notice| host.notify(notice));
        if self.context.output.progress().is_final() && !std::mem::replace(&mut self.finished, true) {
            host.notify(Notice::Finished(id));
        }
        result.map_err(|error| host.notify(Notice::Failed(error))).ok()
    }

    fn publish(&mut self, started: Moment, now: Moment) {
        let mut meter = self.context.meter.lock();
        meter.settle(started);
        meter.counters += std::mem::take(&mut self.context.counters);
        (meter.gauges.progress, meter.gauges.counts) = (self.context.output.progress(), self.context.counts);
        meter.failed = self.failed;
        meter.waiting = (!self.context.output.has_credit()).then_some((Wait::Credit, now));
        match &mut self.body {
            Body::Spout(source) => source.publish(&mut meter, now),
            Body::Bolt(processor) => processor.publish(&mut meter.gauges),
        }
    }
}
