//! One job from its start to its end, through every failure. It has no thread, clock or socket.

pub(crate) mod attempt;
pub mod driver;
mod recovery;
mod requests;
pub(crate) mod restart_policy;
pub(crate) mod rounds;
pub(crate) mod worker_set;

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_coordination::Notice;
use isobar_dataflow::{ComponentId, Error, Result};
use isobar_operator_state::Storage;
use isobar_protocol::WorkerId;

use crate::checkpoints::Checkpoints;
use crate::checkpoints::snapshot::JobSnapshot;
use crate::master::attempt::{Attempt, Milestone};
use crate::master::restart_policy::RestartPolicy;
use crate::report::builder::ReportBuilder;
use crate::scheduling::cluster::{Cluster, Level, Survivor};
use crate::sizing::advisor::Advisor;
use crate::sizing::{SizingContext, SizingController};
use crate::{JobState, Refusal, Report};
use recovery::Change;
use requests::PendingRequest;
pub use requests::Request;

/// How long the last measurement may take, and how long the rows of a job that is stopped by hand may drain.
const PATIENCE: Duration = Duration::from_secs(3);
/// A job that has recovered or changed takes its first checkpoint this soon, which shows that it works.
const PROBATION: Duration = Duration::from_secs(1);

pub struct Setup {
    pub name: String,
    pub checkpoints: Checkpoints,
    /// Without this, checkpoints only commit output, and hold no keyed state.
    pub keeps_state: bool,
    /// Where savepoints go. A job that has such a place is a server's: it is started again when it
    /// fails, and it reports its counts since its very first start.
    pub savepoints: Option<Storage>,
    pub survivors: Vec<Survivor>,
}

pub struct Master {
    setup: Setup,
    /// The last checkpoint, with the plan and sizing as they are now.
    job: JobSnapshot,
    report_builder: ReportBuilder,
    advisor: Advisor,
    running: Option<(Attempt, SizingController)>,
    next_start: Duration,
    next_checkpoint: Duration,
    checkpoint_began: Duration,
    /// A task has asked for a checkpoint before the next is due. Steps still come first.
    is_hurried: bool,
    /// When the job's clock read zero.
    origin: Option<Duration>,
    restart_policy: RestartPolicy,
    change: Option<Change>,
    pending_request: Option<PendingRequest>,
    /// Since when a component has been waiting for a service during the errand.
    blocked_since: Option<Duration>,
    /// The components that will emit nothing more, such as a `LIMIT` that has been reached.
    satisfied: BTreeSet<ComponentId>,
    answer: Option<std::result::Result<(), Refusal>>,
    ending: Option<Ending>,
    has_news: bool,
}

struct Ending {
    state: JobState,
    by: Duration,
    measured: bool,
}

impl Master {
    pub fn new(setup: Setup, job: JobSnapshot) -> Self {
        let report_builder = ReportBuilder::new(&setup.name, &job.plan.topology, setup.savepoints.is_some());
        Self {
            setup,
            job,
            report_builder,
            advisor: Advisor::default(),
            running: None,
            next_start: Duration::ZERO,
            next_checkpoint: Duration::ZERO,
            checkpoint_began: Duration::ZERO,
            is_hurried: false,
            origin: None,
            restart_policy: RestartPolicy::default(),
            change: None,
            pending_request: None,
            blocked_since: None,
            satisfied: BTreeSet::new(),
            answer: None,
            ending: None,
            has_news: false,
        }
    }

    pub fn report(&self) -> &Report {
        &self.report_builder.report
    }

    /// Whether the report has changed since this was last asked.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    /// Does what is due. Returns the time by which to call it again, or `None` once the job is over.
    pub fn advance(&mut self, cluster: &mut dyn Cluster) -> Option<Duration> {
        if self.ending.is_none() {
            self.watch_errand(cluster);
        }
        if self.running.is_none() && self.ending.is_none() && cluster.now() >= self.next_start {
            self.start(cluster).unwrap_or_else(|error| self.fail(error, cluster));
        }
        let now = cluster.now();
        if self.pending_request.as_ref().is_some_and(|pending_request| pending_request.is_overdue(now))
            && self.running.as_ref().is_some_and(|(it, _)| !it.is_drained())
        {
            self.end(JobState::Stopped, cluster);
        }
        if self.ending.is_some() {
            return self.close(cluster);
        }
        let stopping =
            self.pending_request.as_ref().is_some_and(PendingRequest::stops) || self.has_all_output();
        let Some((attempt, sizing_controller)) = &mut self.running else { return Some(self.next_start) };
        if !attempt.has_begun() {
            return Some(now + PATIENCE);
        }
        let context = &mut SizingContext {
            attempt,
            job: &mut self.job,
            report_builder: &mut self.report_builder,
            advisor: &mut self.advisor,
            cluster,
        };
        if context.attempt.is_idle() && stopping && !context.attempt.halted {
            sizing_controller.end(context.report_builder);
            context.attempt.halt(context.cluster);
        }
        let due = now >= self.next_checkpoint || context.attempt.needs_full_checkpoint;
        if context.attempt.is_idle() && !context.attempt.halted && !due {
            sizing_controller.steer(context);
        }
        if context.attempt.is_idle() {
            let last = context.attempt.is_drained() && !sizing_controller.is_moving();
            let settled = !sizing_controller.is_moving() && sizing_controller.is_reported;
            let wanted = self
                .pending_request
                .as_mut()
                .and_then(|pending_request| pending_request.wants_checkpoint(settled));
            if std::mem::take(&mut self.is_hurried) || last || due || wanted.is_some() {
                let closing = last || wanted == Some(true);
                self.next_checkpoint = now + context.job.plan.checkpoint_interval;
                (self.checkpoint_began, context.attempt.is_last_checkpoint) = (now, last);
                context.attempt.begin_checkpoint(
                    self.setup.checkpoints.last_number().next(),
                    closing,
                    context.job,
                    context.cluster,
                );
            }
        }
        let awaits_report = matches!(self.pending_request, Some(PendingRequest::Adjust { .. }))
            && !sizing_controller.is_moving()
            && !sizing_controller.is_reported;
        let wake = sizing_controller.measure(awaits_report, context);
        Some(if context.attempt.is_idle() { wake.min(self.next_checkpoint) } else { wake })
    }

    pub fn hear(&mut self, worker: WorkerId, notice: Notice, cluster: &mut dyn Cluster) {
        let Some((attempt, sizing_controller)) = &mut self.running else { return };
        match notice {
            Notice::Measured(measurement) => {
                let free = self.pending_request.is_none() && self.ending.is_none();
                let context = &mut SizingContext {
                    attempt,
                    job: &mut self.job,
                    report_builder: &mut self.report_builder,
                    advisor: &mut self.advisor,
                    cluster,
                };
                self.has_news |= sizing_controller.on_measured(worker, *measurement, free, context);
                self.report_builder.review(&self.job.plan);
            }
            Notice::WantsCheckpoint => self.is_hurried = true,
            Notice::Satisfied(task) => _ = self.satisfied.insert(task.component),
            _ if self.ending.is_some() => {}
            notice => {
                let heard = attempt.hear(worker, notice, &self.job, cluster);
                let reached =
                    heard.and_then(|milestone| milestone.map_or(Ok(()), |it| self.reach(it, cluster)));
                reached.unwrap_or_else(|error| self.fail(error, cluster));
            }
        }
    }

    fn reach(&mut self, milestone: Milestone, cluster: &mut dyn Cluster) -> Result<()> {
        let Some((attempt, sizing_controller)) = &mut self.running else { return Ok(()) };
        let (now, interval) = (cluster.now(), self.job.plan.checkpoint_interval);
        match milestone {
            Milestone::Started | Milestone::Adopted => {
                *sizing_controller = SizingController::new(&self.advisor, &self.job.plan, now);
                if attempt.needs_full_checkpoint {
                    cluster.say(Level::Info, "Took over the running workers.");
                    sizing_controller.misplaced = is_half_moved(attempt, &self.job)
                        .then(|| "the last leader had not finished a move".into());
                }
                self.origin = Some(attempt.job_assignment.origin);
                self.job.sizing = Some(attempt.job_assignment.sizing.on_workers(self.job.plan.job.workers));
                let on_trial = self.job.rollback.is_some() || self.report_builder.report.restarts > 0;
                self.next_checkpoint = now + if on_trial { interval.min(PROBATION) } else { interval };
                self.report_builder.begin(attempt, &self.job, now);
                self.show_optimizer();
                self.set_state(JobState::Running, None);
                self.on_started();
            }
            Milestone::Stepped(step, outcome) => sizing_controller.on_step(&step, outcome, &self.job),
            Milestone::Saved(barrier, components) => {
                let saved =
                    JobSnapshot { taken: barrier.checkpoint, components, rollback: None, ..self.job.clone() };
                if !self.setup.checkpoints.complete(&saved, cluster.nonce())? {
                    return Err(Error::Unavailable(self.setup.checkpoints.taken_over()));
                }
                self.job = saved;
                attempt.commit(barrier, cluster);
            }
            Milestone::Committed(barrier) => {
                // Slow checkpoints must leave time for steps.
                self.next_checkpoint = self.next_checkpoint.max(now + interval / 2);
                self.restart_policy.on_checkpoint();
                self.report_builder.report.last_checkpoint =
                    self.setup.keeps_state.then_some(barrier.checkpoint.0);
                if self.setup.keeps_state {
                    self.report_builder.add_checkpoint(&self.job, self.checkpoint_began, now);
                }
                self.has_news = true;
                let (last, halted) = (attempt.is_last_checkpoint, attempt.halted);
                self.setup.checkpoints.note_committed(&mut self.job, last)?;
                self.on_committed(last, cluster);
                // An errand may have let the workers go, for others to start.
                if last && self.running.is_some() {
                    let finished = !halted || self.job.has_read_everything() || self.has_all_output();
                    self.end(if finished { JobState::Finished } else { JobState::Stopped }, cluster);
                }
            }
        }
        Ok(())
    }

    /// Whether no more rows can reach any sink, though the sources have not ended.
    fn has_all_output(&self) -> bool {
        !self.satisfied.is_empty() && self.job.plan.topology.is_cut_off_by(&self.satisfied)
    }

    fn show_optimizer(&mut self) {
        let (shown, plan) = (&mut self.report_builder.report.optimizer, &self.job.plan);
        (shown.policy, shown.advises, shown.frozen) =
            (self.advisor.choice.name().into(), plan.advises, plan.frozen);
    }

    fn is_supervised(&self) -> bool {
        self.setup.savepoints.is_some()
    }

    fn set_state(&mut self, state: JobState, error: Option<String>) {
        (self.report_builder.report.state, self.report_builder.report.error, self.has_news) =
            (state, error, true);
    }

    fn end(&mut self, state: JobState, cluster: &dyn Cluster) {
        self.ending.get_or_insert(Ending { state, by: cluster.now() + PATIENCE, measured: false });
    }

    /// Takes a last measurement, and then lets the workers go.
    fn close(&mut self, cluster: &mut dyn Cluster) -> Option<Duration> {
        let ending = self.ending.as_mut()?;
        if let Some((attempt, sizing_controller)) =
            self.running.as_mut().filter(|(attempt, _)| attempt.has_begun())
        {
            sizing_controller.end(&mut self.report_builder);
            if !sizing_controller.is_measuring() && !std::mem::replace(&mut ending.measured, true) {
                sizing_controller.measure(
                    true,
                    &mut SizingContext {
                        attempt,
                        job: &mut self.job,
                        report_builder: &mut self.report_builder,
                        advisor: &mut self.advisor,
                        cluster,
                    },
                );
            }
            if sizing_controller.is_measuring() && cluster.now() < ending.by {
                return Some(ending.by);
            }
        }
        let (state, error) = (ending.state, self.report_builder.report.error.take());
        self.abandon(cluster);
        self.advisor.save(cluster);
        self.set_state(state, error.filter(|_| state == JobState::Failed));
        self.on_ended();
        None
    }
}

fn is_half_moved(Attempt { job_assignment, worker_set, .. }: &Attempt, job: &JobSnapshot) -> bool {
    let mut components = job
        .plan
        .topology
        .components
        .iter()
        .zip(&job_assignment.sizing.executors)
        .zip(&job_assignment.ownerships);
    let uneven = components.any(|((component, executors), ownership)| {
        let wanted = if component.is_spout() { 1 } else { *executors };
        ownership.tasks().len() != wanted
            || ownership.reseated(&Vec::from_iter(ownership.workers())) != *ownership
    });
    uneven
        || worker_set
            .working()
            .any(|worker| job_assignment.ownerships.iter().all(|it| it.workers().all(|used| used != worker)))
}
