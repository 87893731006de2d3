//! One instance of a component, and the turn in which it works.
//!
//! Its body is a spout's or a bolt's, and both work with the same `context`. Commands come in by the `mailbox`, and
//! rows leave by the `output`, the bad and late ones as `rejects`. The `meter` keeps its measurements, and in a
//! step, `handover` moves its state to another task.

pub(crate) mod context;
pub(crate) mod handover;
pub(crate) mod mailbox;
pub(crate) mod meter;
pub(crate) mod output;
mod rejects;

use std::time::Duration;

use isobar_coordination::Notice;
use isobar_dataflow::{Event, Moment, OutputStatus, Result};
use isobar_protocol::TaskProgress;

use crate::bolt::BoltTask;
use crate::host::guarded;
use crate::spout::SpoutTask;
use crate::task::context::{TaskContext, Worked};
use crate::task::mailbox::Command;
use crate::task::meter::Wait;

/// After this long a task ends its turn, so that others on its thread get theirs.
const TURN: Duration = Duration::from_millis(1);

pub struct Task {
    pub body: Body,
    pub context: TaskContext,
    /// Whether nimbus has been told that it will emit no more.
    finished: bool,
    failed: bool,
}

pub enum Body {
    Spout(Box<SpoutTask>),
    Bolt(Box<BoltTask>),
}

impl Task {
    pub fn new(body: Body, context: TaskContext) -> Self {
        Self { body, context, finished: false, failed: false }
    }

    /// Takes up where a checkpoint left off, before the first turn.
    pub fn recover(&mut self, task_progress: TaskProgress, output: OutputStatus) -> Result<()> {
        self.context.counts = task_progress.counts;
        match &mut self.body {
            Body::Spout(spout) => spout.resume(task_progress, false, &mut self.context),
            Body::Bolt(bolt) => {
                bolt.recover(task_progress.watermark, Event::Recover(output), &mut self.context)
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
                let is_spout = matches!(task.body, Body::Spout(_));
                if worked != Worked::Yes || is_spout || host.now() - started >= TURN {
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
            (Command::Tune { batching, executors, neighbours, peers }, body) => {
                context.output.tune(batching, &neighbours);
                if let Body::Spout(spout) = body {
                    spout.tune(executors, peers, context);
                }
            }
            (Command::Mark { step, channels }, _) if step.component != context.id.component => {
                context.output.mark(&step, &channels, context.host.now())?;
            }
            (command, Body::Spout(spout)) => spout.obey(command, context)?,
            (command, Body::Bolt(bolt)) => bolt.obey(command, context)?,
        }
        Ok(true)
    }

    /// Handles one batch or signal. A bolt reads the channel at position `channel`, or else any.
    pub fn work(&mut self, channel: Option<usize>) -> Result<Worked> {
        if !self.context.output.has_credit() {
            return Ok(Worked::No(None));
        }
        match &mut self.body {
            Body::Spout(spout) => spout.release(&mut self.context),
            Body::Bolt(bolt) => bolt.read(channel, &mut self.context),
        }
    }

    /// Sends the output whose linger is up.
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
        let started = host.now();
        self.context.meter.lock().turn_began = Some(started);
        let cpu_before = host.thread_cpu();
        let result = guarded(|| work(self));
        let now = host.now();
        self.context.counters.busy += (now - started).saturating_sub(std::mem::take(&mut self.context.idle));
        self.context.counters.cpu += host.thread_cpu().saturating_sub(cpu_before);
        self.failed = result.is_err();
        self.publish(started, now);

        // Nimbus hears last, so that the final measurement misses nothing.
        let id = self.context.id;
        for notice in self.context.notices.drain(..) {
            host.notify(notice);
        }
        if self.context.output.progress().is_final() && !std::mem::replace(&mut self.finished, true) {
            host.notify(Notice::Finished(id));
        }
        result.map_err(|error| host.notify(Notice::TaskFailed(id, error))).ok()
    }

    /// Leaves in the meter what was done between these two moments.
    fn publish(&mut self, started: Moment, now: Moment) {
        let mut meter = self.context.meter.lock();
        meter.turn_began = None;
        meter.count_wait(started);
        meter.counters += std::mem::take(&mut self.context.counters);
        meter.gauges.progress = self.context.output.progress();
        meter.gauges.counts = self.context.counts;
        meter.failed = self.failed;
        meter.set_waiting((!self.context.output.has_credit()).then_some(Wait::Credit), now);
        match &mut self.body {
            Body::Spout(spout) => spout.publish(&mut meter, now),
            Body::Bolt(bolt) => bolt.publish(&mut meter),
        }
    }
}
