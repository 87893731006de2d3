//! Keeps an attempt in the shape that its policy, its user and the cluster ask for.

pub(crate) mod advisor;
pub(crate) mod reconfiguration;
pub(crate) mod samples;
pub(crate) mod sampling;
pub(crate) mod shedding;

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_coordination::{Measurement, Order};
use isobar_optimizer::{Decision, Sample, Sizing, counted};
use isobar_protocol::{Outcome, Ownership, Step, WorkerId};

use crate::checkpoints::snapshot::JobSnapshot;
use crate::master::attempt::{Activity, Attempt};
use crate::master::rounds::Round;
use crate::master::worker_set::Stage;
use crate::report::builder::ReportBuilder;
use crate::report::decision_log::{self, Proposal};
use crate::report::{ReconfigurationReport, Shape};
use crate::scheduling::cluster::{Cluster, Level};
use crate::scheduling::placement::Layout;
use crate::sizing::advisor::Advisor;
use crate::sizing::reconfiguration::Reconfiguration;
use crate::sizing::shedding::{Scene, Shedding};
use crate::{Plan, PolicyChoice};

/// How often a job looks for the workers that it lacks, and for those that must leave.
const STAFFING: Duration = Duration::from_millis(250);
/// A warning stays in the report for this long. One that still holds is given again before that.
const WARNING_LASTS: Duration = Duration::from_secs(65);

pub struct SizingController {
    reconfiguration: Option<Reconfiguration>,
    /// Why the tasks must be placed anew, if they must.
    pub misplaced: Option<String>,
    /// The sizing to give them then, if it is not the one that they have.
    pub wanted: Option<Sizing>,
    /// Whether the job has been measured since it last changed shape.
    pub is_reported: bool,
    shedding: Shedding,
    round: Option<Round>,
    next_round: Duration,
    next_staffing: Duration,
    warned_until: Duration,
}

/// What steering works on.
pub struct SizingContext<'a> {
    pub attempt: &'a mut Attempt,
    pub job: &'a mut JobSnapshot,
    pub report_builder: &'a mut ReportBuilder,
    pub advisor: &'a mut Advisor,
    pub cluster: &'a mut dyn Cluster,
}

impl SizingController {
    pub fn new(advisor: &Advisor, plan: &Plan, now: Duration) -> Self {
        Self {
            reconfiguration: None,
            misplaced: None,
            wanted: None,
            is_reported: false,
            shedding: Shedding::new(plan),
            round: None,
            next_round: now + advisor.interval(),
            next_staffing: now + STAFFING,
            warned_until: Duration::ZERO,
        }
    }

    pub fn is_moving(&self) -> bool {
        self.reconfiguration.is_some() || self.misplaced.is_some()
    }

    pub fn is_measuring(&self) -> bool {
        self.round.is_some()
    }

    /// Begins a round if one is due, or `at_once`. Returns when the next may be.
    pub fn measure(
        &mut self,
        at_once: bool,
        SizingContext { attempt, advisor, cluster, .. }: &mut SizingContext,
    ) -> Duration {
        let now = cluster.now();
        if self.round.is_none() && (at_once || now >= self.next_round) {
            self.round = Some(Round::begin(
                &attempt.worker_set,
                matches!(attempt.activity, Activity::Step(_)),
                *cluster,
            ));
            self.next_round = now + advisor.interval();
        }
        if self.round.is_some() { now + STAFFING } else { self.next_round.min(now + STAFFING) }
    }

    /// Returns whether that ended a round. The policy is consulted only if `free`.
    pub fn on_measured(
        &mut self,
        worker: WorkerId,
        measurement: Measurement,
        free: bool,
        context: &mut SizingContext,
    ) -> bool {
        let complete = self
            .round
            .as_mut()
            .is_some_and(|round| round.add(worker, measurement, &mut context.attempt.worker_set));
        let Some(round) = self.round.take_if(|_| complete) else { return false };
        let SizingContext { attempt, job: JobSnapshot { plan, .. }, report_builder, cluster, .. } = context;
        // Pins may keep more workers than the job asks for, and those are not the policy's to give back.
        let workers = attempt.worker_set.staying().len().min(plan.job.workers);
        let sizing = attempt.job_assignment.sizing.on_workers(workers);
        let interval = report_builder.record(&round, attempt, &plan.topology);
        let (objective, room) = (plan.job.objective, cluster.room(&plan.job.limits));
        let sample =
            sampling::sample(&round.sum, interval, &plan.topology, &sizing, objective.statistic, room);
        report_builder.slo_tracker.record(
            &sample,
            objective.latency,
            sizing.linger,
            &mut report_builder.report,
        );
        attempt.worker_set.limit_memory(plan, *cluster);
        let settled = !self.is_moving() && attempt.worker_set.stage() == Stage::Working;
        self.is_reported = settled && !round.disturbed;
        // Only now has the last of their work been counted.
        if self.is_reported && attempt.worker_set.has_leavers() && !attempt.halted {
            attempt.worker_set.release_leavers(*cluster);
            report_builder.list_workers(attempt);
        }
        // Waiting for a service that is down looks like work, and would teach the policy nonsense.
        let is_troubled = report_builder.note_troubles(&round.sum, *cluster);
        if self.is_reported && !is_troubled && !attempt.halted && !attempt.is_drained() {
            self.shedding.observe(
                &Scene { plan, sizing: &sizing, sample: &sample, measurement: &round.sum },
                *cluster,
            );
        }
        // Every round says it again, since a worker may have joined.
        self.shedding
            .values()
            .for_each(|(id, value)| attempt.worker_set.order(&Order::Adapt(id, value), *cluster));
        report_builder.report.accuracy = self.shedding.report(plan);
        if settled && free && !is_troubled && !attempt.halted && !attempt.is_drained() {
            self.consult(&sample, sizing, context);
        }
        true
    }

    fn consult(&mut self, sample: &Sample, from: Sizing, context: &mut SizingContext) {
        let SizingContext {
            job: JobSnapshot { plan, .. },
            report_builder: ReportBuilder { report, decision_log, .. },
            advisor,
            cluster,
            ..
        } = context;
        decision_log.observe(sample, plan, &mut report.decisions);
        let decision = advisor.decide(sample, &from, plan, *cluster);
        report.optimizer.learning = advisor.insight(plan, *cluster).map(Into::into);
        report.optimizer.policy = advisor.choice.name().into();
        report.optimizer.warning.take_if(|_| sample.at >= self.warned_until);
        let proposal = match decision {
            Some(Decision::Move { to, .. }) if self.shedding.is_active(plan) && to.gives_back(&from) => {
                return;
            }
            Some(Decision::Warn(_))
                if self.shedding.has_more_to_give(plan) && self.shedding.is_active(plan) =>
            {
                return;
            }
            Some(Decision::Move { to, because, weighed }) => {
                Proposal { at: sample.at, from, to, because, weighed }
            }
            Some(Decision::Warn(sentence)) => {
                cluster.say(Level::Warning, &sentence);
                (report.optimizer.warning, self.warned_until) = (Some(sentence), sample.at + WARNING_LASTS);
                return;
            }
            None => return,
        };
        if plan.advises || plan.frozen {
            if let Some(advice) = decision_log.advise(&proposal, plan, &mut report.decisions) {
                cluster.say(
                    Level::Info,
                    &format!("[{:6.1} s] Advice, not carried out: {advice}", sample.at.as_secs_f64()),
                );
            }
            return;
        }
        if !matches!(advisor.choice, PolicyChoice::Drill { .. }) {
            decision_log.carry_out(&proposal, plan, &mut report.decisions);
        }
        let Proposal { from, to, because, .. } = proposal;
        if to.workers == from.workers {
            return self.begin(to, &because, false, context);
        }
        plan.job.workers = to.workers;
        (self.misplaced, self.wanted) = (Some(because), Some(to));
    }

    pub fn on_step(&mut self, step: &Step, outcome: Outcome, job: &JobSnapshot) {
        self.reconfiguration.iter_mut().for_each(|it| it.on_step(step, outcome, &job.plan.topology));
    }

    /// Begins the next step or join, if one is needed. The attempt must be idle.
    pub fn steer(&mut self, context: &mut SizingContext) {
        let now = context.cluster.now();
        if self.reconfiguration.is_none() && (self.misplaced.is_some() || now >= self.next_staffing) {
            self.next_staffing = now + STAFFING;
            let restaffed = context.attempt.worker_set.staff(&context.job.plan, context.cluster);
            self.misplaced = self.misplaced.take().or(restaffed);
            if context.attempt.worker_set.stage() < Stage::Working {
                context.attempt.activity = Activity::Joining;
                return;
            }
            if let Some(because) = self.misplaced.take() {
                self.is_reported = false;
                let plan = &mut context.job.plan;
                plan.job.cores = plan.job.limits.max_cores.unwrap_or(context.attempt.worker_set.cores());
                context.advisor.adapt(plan);
                let current = || context.attempt.job_assignment.sizing.on_workers(plan.job.workers);
                let to = plan.job.with_pins(&self.wanted.take().unwrap_or_else(current));
                self.begin(to, &because, true, context);
            }
        }
        let Some(reconfiguration) = &self.reconfiguration else { return };
        let SizingContext { attempt, job, report_builder, cluster, .. } = context;
        match reconfiguration.next_step(&job.plan.topology, &attempt.job_assignment.ownerships, |id| {
            report_builder.state(id).bytes
        }) {
            Some(step) => {
                self.round.iter_mut().for_each(|round| round.disturbed = true);
                attempt.begin_step(step, job, *cluster);
            }
            None => self.record(report_builder),
        }
    }

    /// Ends the move where it stands, and drops any that was to follow it.
    pub fn end(&mut self, report_builder: &mut ReportBuilder) {
        (self.misplaced, self.wanted) = (None, None);
        self.record(report_builder);
    }

    fn record(&mut self, report_builder: &mut ReportBuilder) {
        if let Some(over) = self.reconfiguration.take() {
            report_builder.add_reconfiguration(over.record);
        }
    }

    fn begin(
        &mut self,
        to: Sizing,
        because: &str,
        rehome: bool,
        SizingContext { attempt, job, report_builder, cluster, .. }: &mut SizingContext,
    ) {
        let (plan, now) = (&job.plan, &attempt.job_assignment.ownerships);
        let from = attempt.job_assignment.sizing.on_workers(to.workers);
        let workers = attempt.worker_set.staying();
        let layout = Layout { plan, sizing: &to, workers: &workers };
        let mut homes: Vec<_> = now.iter().filter_map(|ownership| ownership.workers().next()).collect();
        if rehome {
            homes = layout.homes(&homes, &report_builder.rows_out());
        }
        let target: Vec<_> =
            now.iter().enumerate().map(|(at, it)| it.reseated(&layout.seats(at, homes[at]))).collect();
        if target == *now && to == from {
            return;
        }

        let count =
            |ownerships: &[Ownership]| BTreeSet::from_iter(ownerships.iter().flat_map(Ownership::workers));
        let (before, after) = (count(now), count(&target));
        let resized = Some(plan.job.describe_change(&from, &to)).filter(|change| !change.is_empty());
        let moved = (before != after || resized.is_none())
            .then(|| format!("placed the tasks on {}", counted(after.len(), "worker")));
        let reason =
            decision_log::sentence(&Vec::from_iter(resized.into_iter().chain(moved)).join(", "), because);
        let at_s = cluster.now().saturating_sub(attempt.job_assignment.origin).as_secs_f64();
        cluster.say(Level::Info, &format!("[{at_s:6.1} s] {reason}"));
        let record = ReconfigurationReport {
            at_s,
            from: Shape { workers: before.len(), ..Shape::new(&plan.topology, &from) },
            to: Shape { workers: after.len(), ..Shape::new(&plan.topology, &to) },
            reason,
            state_keys: plan.topology.iter().map(|(id, _)| report_builder.state(id).keys).sum(),
            ..ReconfigurationReport::default()
        };
        (self.reconfiguration, self.is_reported) = (Some(Reconfiguration { record, target }), false);
        attempt.job_assignment.sizing = to.clone();
        attempt.worker_set.order(&Order::Tune(attempt.job_assignment.sizing.clone()), *cluster);
        job.sizing = Some(to);
    }
}
