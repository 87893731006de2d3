//! One job from its start to its end, through every failure. It has no thread, clock or socket.
//!
//! A [`Master`] is a state machine with three inputs: the passing of time, a worker's notice, and a user's
//! request. This file has the first two.
//!
//! 1. `driver`: gives a master a thread and the real clock.
//! 2. `recovery`: how an attempt starts from the last checkpoint, and what follows when it fails.
//! 3. `restart_policy`: how long to wait before the next attempt, and when to give up.
//! 4. `attempt`: one run of the job, which takes one migration step or checkpoint at a time.
//! 5. `worker_set`: the workers of an attempt, and how they join and leave.
//! 6. `checkpointing`: when a checkpoint begins, and how it is completed.
//! 7. `requests`: what users can ask for, and `pending_request`: how that is seen through to its answer.

pub(crate) mod attempt;
mod checkpointing;
mod core_gauge;
mod driver;
mod pending_request;
mod recovery;
mod requests;
mod restart_policy;
pub(crate) mod worker_set;

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_coordination::Notice;
use isobar_dataflow::{ComponentId, Result};
use isobar_operator_state::Storage;
use isobar_protocol::WorkerId;

use crate::checkpoints::{Checkpoints, JobSnapshot};
use crate::cluster::{Cluster, LogLevel, SurvivingWorker};
use crate::report::Verdict;
use crate::report::builder::ReportBuilder;
use crate::sizing::policy_runner::PolicyRunner;
use crate::sizing::{SizingContext, SizingController};
use crate::{JobState, Refusal, Report};
use attempt::{Attempt, Milestone};
pub use driver::{Clock, MasterEvent, Reply, drive, unix_time};
use pending_request::PendingRequest;
use recovery::PlanChange;
pub use requests::Request;
use restart_policy::RestartPolicy;

/// How long the last measurement may take, and how long the rows of a job that is stopped by hand may drain.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a master whose workers are starting looks at the clock. Their notices wake it sooner.
const STARTUP_POLL_INTERVAL: Duration = Duration::from_secs(3);
/// A job that has recovered or changed takes its first checkpoint this soon, which shows that it works.
const TRIAL_CHECKPOINT_DELAY: Duration = Duration::from_secs(1);

/// What a master is given besides the job itself.
pub struct MasterSetup {
    /// The job's name, for its report and its savepoints.
    pub name: String,
    /// The job's checkpoints, of which there must be at least one.
    pub checkpoints: Checkpoints,
    /// Without this, checkpoints only commit output, and hold no keyed state.
    pub keeps_state: bool,
    /// Where savepoints go. A job that has such a place is a server's: it is started again when it
    /// fails, and it reports its counts since its very first start.
    pub savepoints: Option<Storage>,
    /// The workers that the first attempt tries to take over, in place of starting new ones.
    pub survivors: Vec<SurvivingWorker>,
}

/// Is in charge of one job. [`drive`] runs it.
pub struct Master {
    setup: MasterSetup,
    /// The last checkpoint, with the plan and sizing as they are now.
    job: JobSnapshot,
    report_builder: ReportBuilder,
    policy_runner: PolicyRunner,
    running: Option<Running>,
    /// When to start the next attempt, while none runs.
    next_start: Duration,
    next_checkpoint: Duration,
    checkpoint_began: Duration,
    /// A task has asked for a checkpoint before the next is due. Steps still come first.
    wants_early_checkpoint: bool,
    /// When the job's clock read zero.
    origin: Option<Duration>,
    restart_policy: RestartPolicy,
    plan_change: Option<PlanChange>,
    pending_request: Option<PendingRequest>,
    /// Since when a component has been waiting for a service while the request was pending.
    blocked_since: Option<Duration>,
    /// The components that will emit nothing more, such as a `LIMIT` that has been reached.
    satisfied: BTreeSet<ComponentId>,
    /// To the last request, until the driver takes it.
    answer: Option<std::result::Result<(), Refusal>>,
    shutdown: Option<Shutdown>,
    report_changed: bool,
}

/// What lasts for only one attempt.
struct Running {
    attempt: Attempt,
    sizing: SizingController,
}

/// The job is ending, and waits only for its last measurement.
struct Shutdown {
    final_state: JobState,
    deadline: Duration,
    has_asked_for_measurement: bool,
}

impl Master {
    /// `job` is the latest of the setup's checkpoints. Nothing happens until the master is driven.
    pub fn new(setup: MasterSetup, job: JobSnapshot) -> Self {
        let report_builder = ReportBuilder::new(&setup.name, &job.plan.topology, setup.savepoints.is_some());
        Self {
            setup,
            job,
            report_builder,
            policy_runner: PolicyRunner::default(),
            running: None,
            next_start: Duration::ZERO,
            next_checkpoint: Duration::ZERO,
            checkpoint_began: Duration::ZERO,
            wants_early_checkpoint: false,
            origin: None,
            restart_policy: RestartPolicy::default(),
            plan_change: None,
            pending_request: None,
            blocked_since: None,
            satisfied: BTreeSet::new(),
            answer: None,
            shutdown: None,
            report_changed: false,
        }
    }

    pub(crate) fn report(&self) -> &Report {
        &self.report_builder.report
    }

    /// Goes on with the account that an earlier master left in `past`. That one last saw the job run at `last_seen`,
    /// unless it was ended on purpose.
    pub fn inherit(&mut self, past: &Report, last_seen: Option<Duration>) {
        // Workers that have outlived their leader have flowed on meanwhile.
        self.report_builder.inherit(past, last_seen.filter(|_| self.setup.survivors.is_empty()));
    }

    /// Brings the job's health up to date, and logs when a stall begins or ends.
    fn judge(&mut self, cluster: &mut dyn Cluster) {
        let has_workers = self.running.as_ref().is_some_and(|running| running.attempt.has_begun());
        let was_stalled = self.report().health.verdict == Verdict::Stalled;
        self.report_changed |= self.report_builder.judge(&self.job.plan, has_workers, cluster.now());
        let Report { health, state, .. } = self.report();
        match (was_stalled, health.cause.as_ref().filter(|_| health.verdict == Verdict::Stalled)) {
            (false, Some(cause)) => cluster.log(LogLevel::Warning, &format!("The job is stalled. {cause}")),
            (true, None) if *state == JobState::Running => {
                cluster.log(LogLevel::Info, "The job is no longer stalled.")
            }
            _ => {}
        }
    }

    /// Does what is due. Returns the time by which to call it again, or `None` once the job is over.
    pub(crate) fn advance(&mut self, cluster: &mut dyn Cluster) -> Option<Duration> {
        if self.shutdown.is_none() {
            self.time_out_blocked_request(cluster);
        }
        if self.running.is_none()
            && self.shutdown.is_none()
            && cluster.now() >= self.next_start
            && let Err(error) = self.start(cluster)
        {
            self.fail(error, None, cluster);
        }
        let now = cluster.now();
        if self.pending_request.as_ref().is_some_and(|request| request.is_overdue(now))
            && self.running.as_ref().is_some_and(|running| !running.attempt.is_drained())
        {
            self.begin_shutdown(JobState::Stopped, cluster);
        }
        if self.shutdown.is_some() {
            return self.advance_shutdown(cluster);
        }
        match &self.running {
            None => Some(self.next_start),
            Some(running) if !running.attempt.has_begun() => Some(now + STARTUP_POLL_INTERVAL),
            Some(_) => {
                self.halt_or_reconfigure(now, cluster);
                self.checkpoint_if_needed(now, cluster);
                self.measure_if_needed(cluster)
            }
        }
    }

    /// An idle attempt halts if the job is to stop, and else takes its next step unless a checkpoint is due.
    fn halt_or_reconfigure(&mut self, now: Duration, cluster: &mut dyn Cluster) {
        self.vacate_if_stranded(cluster);
        let is_stopping =
            self.pending_request.as_ref().is_some_and(PendingRequest::stops_the_job) || self.has_all_output();
        let is_checkpoint_due = self.is_checkpoint_due(now);
        let Some((sizing, mut context)) = self.sizing(cluster) else { return };
        if !context.attempt.is_idle() || context.attempt.halted {
            return;
        }
        if is_stopping {
            sizing.cancel_reconfiguration(context.report_builder);
            context.attempt.halt(context.cluster);
        } else if !is_checkpoint_due {
            sizing.advance_reconfiguration(&mut context);
        }
    }

    /// Returns the time of the next measurement or checkpoint.
    fn measure_if_needed(&mut self, cluster: &mut dyn Cluster) -> Option<Duration> {
        let is_adjusting = matches!(self.pending_request, Some(PendingRequest::Adjust { .. }));
        let next_checkpoint = self.next_checkpoint;
        let (sizing, mut context) = self.sizing(cluster)?;
        // The answer to an adjustment must show the job as it has become.
        let at_once = is_adjusting && !sizing.is_moving() && !sizing.is_reported;
        let wake = sizing.measure(at_once, &mut context);
        Some(if context.attempt.is_idle() { wake.min(next_checkpoint) } else { wake })
    }

    pub(crate) fn on_notice(&mut self, worker: WorkerId, notice: Notice, cluster: &mut dyn Cluster) {
        let Some(Running { attempt, .. }) = &mut self.running else { return };
        match notice {
            Notice::Measured(measurement) => {
                let may_decide = self.pending_request.is_none() && self.shutdown.is_none();
                let Some((sizing, mut context)) = self.sizing(cluster) else { return };
                self.report_changed |= sizing.on_measured(worker, *measurement, may_decide, &mut context);
                self.report_builder.review(&self.job.plan);
            }
            Notice::WantsCheckpoint => self.wants_early_checkpoint = true,
            Notice::NeedsOneTask(component) => {
                if let Some((sizing, mut context)) = self.sizing(cluster) {
                    sizing.limit_to_one_task(component, &mut context);
                }
            }
            Notice::Satisfied(task) => _ = self.satisfied.insert(task.component),
            _ if self.shutdown.is_some() => {}
            notice => {
                let culprit =
                    if let Notice::TaskFailed(task, _) = &notice { Some(task.component) } else { None };
                let outcome = match attempt.on_notice(worker, notice, &self.job, cluster) {
                    Ok(Some(milestone)) => self.on_milestone(milestone, cluster),
                    Ok(None) => Ok(()),
                    Err(error) => Err(error),
                };
                if let Err(error) = outcome {
                    self.fail(error, culprit, cluster);
                }
            }
        }
    }

    fn on_milestone(&mut self, milestone: Milestone, cluster: &mut dyn Cluster) -> Result<()> {
        match milestone {
            Milestone::Started | Milestone::Adopted => self.on_attempt_running(cluster),
            Milestone::Stepped(step, outcome) => {
                if let Some(running) = &mut self.running {
                    running.sizing.on_step(&step, outcome, &self.job.plan.topology);
                }
            }
            Milestone::Saved(barrier, components) => {
                self.on_checkpoint_saved(barrier, components, cluster)?
            }
            Milestone::Committed(barrier) => self.on_checkpoint_committed(barrier, cluster)?,
        }
        Ok(())
    }

    fn on_attempt_running(&mut self, cluster: &mut dyn Cluster) {
        let Some(Running { attempt, sizing }) = &mut self.running else { return };
        let now = cluster.now();
        *sizing = SizingController::new(&self.policy_runner, &self.job.plan, now);
        if attempt.needs_full_checkpoint {
            cluster.log(LogLevel::Info, "Took over the running workers.");
            if attempt.is_half_moved(&self.job.plan.topology) {
                sizing.request_placement("the last leader had not finished a move".into());
            }
        }
        self.origin = Some(attempt.job_assignment.origin);
        self.job.sizing = Some(attempt.job_assignment.sizing.on_workers(self.job.plan.job.workers));
        let interval = self.job.plan.checkpoint_interval;
        let is_on_trial = self.job.rollback.is_some() || self.report_builder.report.restarts > 0;
        self.next_checkpoint =
            now + if is_on_trial { interval.min(TRIAL_CHECKPOINT_DELAY) } else { interval };
        self.report_builder.begin(attempt, &self.job, now);
        self.show_optimizer();
        self.set_state(JobState::Running, None);
        self.answer_on_start();
    }

    /// The running attempt's sizing controller, and the rest of the master as that sees it.
    fn sizing<'a>(
        &'a mut self,
        cluster: &'a mut dyn Cluster,
    ) -> Option<(&'a mut SizingController, SizingContext<'a>)> {
        let Self { running, job, report_builder, policy_runner, .. } = self;
        let Running { attempt, sizing } = running.as_mut()?;
        Some((sizing, SizingContext { attempt, job, report_builder, policy_runner, cluster }))
    }

    /// Whether no more rows can reach any sink, though the sources have not ended.
    fn has_all_output(&self) -> bool {
        !self.satisfied.is_empty() && self.job.plan.topology.is_cut_off_by(&self.satisfied)
    }

    fn show_optimizer(&mut self) {
        let shown = &mut self.report_builder.report.optimizer;
        shown.policy = self.policy_runner.choice.name().into();
        shown.advises = self.job.plan.advises;
        shown.frozen = self.job.plan.frozen;
    }

    /// Whether the job is a server's, which is started again when it fails.
    fn is_supervised(&self) -> bool {
        self.setup.savepoints.is_some()
    }

    fn set_state(&mut self, state: JobState, error: Option<String>) {
        self.report_builder.report.state = state;
        self.report_builder.report.error = error;
        self.report_changed = true;
    }

    /// The first reason to end is the one that counts.
    fn begin_shutdown(&mut self, final_state: JobState, cluster: &dyn Cluster) {
        let deadline = cluster.now() + SHUTDOWN_TIMEOUT;
        self.shutdown.get_or_insert(Shutdown { final_state, deadline, has_asked_for_measurement: false });
    }

    /// Takes a last measurement, and then lets the workers go. Returns the deadline while it waits.
    fn advance_shutdown(&mut self, cluster: &mut dyn Cluster) -> Option<Duration> {
        let Shutdown { final_state, deadline, mut has_asked_for_measurement } = self.shutdown.take()?;
        let mut is_waiting = false;
        if let Some((sizing, mut context)) = self.sizing(cluster)
            && context.attempt.has_begun()
        {
            sizing.cancel_reconfiguration(context.report_builder);
            if !sizing.is_measuring() && !has_asked_for_measurement {
                has_asked_for_measurement = true;
                sizing.measure(true, &mut context);
            }
            is_waiting = sizing.is_measuring() && context.cluster.now() < deadline;
        }
        self.shutdown = Some(Shutdown { final_state, deadline, has_asked_for_measurement });
        if is_waiting {
            return Some(deadline);
        }
        let error = self.report_builder.report.error.take();
        self.abandon_attempt(cluster);
        self.policy_runner.save(cluster);
        self.set_state(final_state, error.filter(|_| final_state == JobState::Failed));
        self.answer_on_end();
        None
    }
}
