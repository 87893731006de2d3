//! Keeps an attempt in the shape that its policy, its user and the cluster ask for.

use std::collections::BTreeSet;
use std::time::Duration;

use isobar_coordination::{Measurement, Order};
use isobar_optimizer::{Decision, Sample, Sizing, counted};
use isobar_protocol::{Outcome, Ownership, Step, WorkerId};

use crate::advisor::Advisor;
use crate::attempt::{Activity, Attempt};
use crate::cluster::{Cluster, Level};
use crate::crew::Stage;
use crate::journal::{self, Proposal};
use crate::ledger::Ledger;
use crate::placement::{self, Layout};
use crate::reconfiguration::Reconfiguration;
use crate::report::{ReconfigurationReport, Shape};
use crate::rounds::Round;
use crate::shedding::{Scene, Shedding};
use crate::snapshot::Snapshot;
use crate::{Plan, PolicyChoice, sampling};

/// How often a job looks for the workers that it lacks, and for those that must leave.
const STAFFING: Duration = Duration::from_millis(250);
/// A warning stays in the report for this long. One that still holds is given again before that.
const WARNING_LASTS: Duration = Duration::from_secs(65);

pub struct Steering {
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
pub struct Helm<'a> {
    pub attempt: &'a mut Attempt,
    pub job: &'a mut Snapshot,
    pub ledger: &'a mut Ledger,
    pub advisor: &'a mut Advisor,
    pub cluster: &'a mut dyn Cluster,
}

impl Steering {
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
    pub fn measure(&mut self, at_once: bool, Helm { attempt, advisor, cluster, .. }: &mut Helm) -> Duration {
        let now = cluster.now();
        if self.round.is_none() && (at_once || now >= self.next_round) {
            self.round =
                Some(Round::begin(&attempt.crew, matches!(attempt.activity, Activity::Step(_)), *cluster));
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
        helm: &mut Helm,
    ) -> bool {
        let complete =
            self.round.as_mut().is_some_and(|round| round.add(worker, measurement, &mut helm.attempt.crew));
        let Some(round) = self.round.take_if(|_| complete) else { return false };
        let Helm { attempt, job: Snapshot { plan, .. }, ledger, cluster, .. } = helm;
        // Pins may keep more workers than the job asks for, and those are not the policy's to give back.
        let workers = attempt.crew.staying().len().min(plan.job.workers);
        let sizing = placement::sizing(&attempt.standing.configuration, workers);
        let interval = ledger.record(&round, attempt, &plan.topology);
        let (objective, room) = (plan.job.objective, cluster.room(&plan.job.limits));
        let sample =
            sampling::sample(&round.sum, interval, &plan.topology, &sizing, objective.statistic, room);
        ledger.punctuality.record(&sample, objective.latency, sizing.linger, &mut ledger.report);
        attempt.crew.limit_memory(plan, *cluster);
        let settled = !self.is_moving() && attempt.crew.stage() == Stage::Working;
        self.is_reported = settled && !round.disturbed;
        // Only now has the last of their work been counted.
        if self.is_reported && attempt.crew.has_leavers() && !attempt.halted {
            attempt.crew.release_leavers(*cluster);
            ledger.list_workers(attempt);
        }
        // Waiting for a service that is down looks like work, and would teach the policy nonsense.
        let is_troubled = ledger.note_troubles(&round.sum, *cluster);
        if self.is_reported && !is_troubled && !attempt.halted && !attempt.is_drained() {
            self.shedding.observe(
                &Scene { plan, sizing: &sizing, sample: &sample, measurement: &round.sum },
                *cluster,
            );
        }
        // Every round says it again, since a worker may have joined.
        self.shedding.values().for_each(|(id, value)| attempt.crew.order(&Order::Adapt(id, value), *cluster));
        ledger.report.accuracy = self.shedding.report(plan);
        if settled && free && !is_troubled && !attempt.halted && !attempt.is_drained() {
            self.consult(&sample, sizing, helm);
        }
        true
    }

    fn consult(&mut self, sample: &Sample, from: Sizing, helm: &mut Helm) {
        let Helm {
            job: Snapshot { plan, .. }, ledger: Ledger { report, journal, .. }, advisor, cluster, ..
        } = helm;
        journal.observe(sample, plan, &mut report.decisions);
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
            if let Some(advice) = journal.advise(&proposal, plan, &mut report.decisions) {
                cluster.say(
                    Level::Info,
                    &format!("[{:6.1} s] Advice, not carried out: {advice}", sample.at.as_secs_f64()),
                );
            }
            return;
        }
        if !matches!(advisor.choice, PolicyChoice::Drill { .. }) {
            journal.carry_out(&proposal, plan, &mut report.decisions);
        }
        let Proposal { from, to, because, .. } = proposal;
        if to.workers == from.workers {
            return self.begin(to, &because, false, helm);
        }
        plan.job.workers = to.workers;
        (self.misplaced, self.wanted) = (Some(because), Some(to));
    }

    pub fn on_step(&mut self, step: &Step, outcome: Outcome, job: &Snapshot) {
        self.reconfiguration.iter_mut().for_each(|it| it.on_step(step, outcome, &job.plan.topology));
    }

    /// Begins the next step or join, if one is needed. The attempt must be idle.
    pub fn steer(&mut self, helm: &mut Helm) {
        let now = helm.cluster.now();
        if self.reconfiguration.is_none() && (self.misplaced.is_some() || now >= self.next_staffing) {
            self.next_staffing = now + STAFFING;
            let restaffed = helm.attempt.crew.staff(&helm.job.plan, helm.cluster);
            self.misplaced = self.misplaced.take().or(restaffed);
            if helm.attempt.crew.stage() < Stage::Working {
                helm.attempt.activity = Activity::Joining;
                return;
            }
            if let Some(because) = self.misplaced.take() {
                self.is_reported = false;
                let plan = &mut helm.job.plan;
                plan.job.cores = plan.job.limits.max_cores.unwrap_or(helm.attempt.crew.cores());
                helm.advisor.adapt(plan);
                let current = || placement::sizing(&helm.attempt.standing.configuration, plan.job.workers);
                let to = self.wanted.take().unwrap_or_else(current).with_pins(&plan.job);
                self.begin(to, &because, true, helm);
            }
        }
        let Some(reconfiguration) = &self.reconfiguration else { return };
        let Helm { attempt, job, ledger, cluster, .. } = helm;
        match reconfiguration
            .next_step(&job.plan.topology, &attempt.standing.ownerships, |id| ledger.state(id).bytes)
        {
            Some(step) => {
                self.round.iter_mut().for_each(|round| round.disturbed = true);
                attempt.begin_step(step, job, *cluster);
            }
            None => self.record(ledger),
        }
    }

    /// Ends the move where it stands, and drops any that was to follow it.
    pub fn end(&mut self, ledger: &mut Ledger) {
        (self.misplaced, self.wanted) = (None, None);
        self.record(ledger);
    }

    fn record(&mut self, ledger: &mut Ledger) {
        if let Some(over) = self.reconfiguration.take() {
            ledger.add_reconfiguration(over.record);
        }
    }

    fn begin(
        &mut self,
        to: Sizing,
        because: &str,
        rehome: bool,
        Helm { attempt, job, ledger, cluster, .. }: &mut Helm,
    ) {
        let (plan, now) = (&job.plan, &attempt.standing.ownerships);
        let from = placement::sizing(&attempt.standing.configuration, to.workers);
        let workers = attempt.crew.staying();
        let layout = Layout { plan, sizing: &to, workers: &workers };
        let mut homes: Vec<_> = now.iter().filter_map(|ownership| ownership.workers().next()).collect();
        if rehome {
            homes = layout.homes(&homes, &ledger.rows_out());
        }
        let target: Vec<_> =
            now.iter().enumerate().map(|(at, it)| it.reseated(&layout.seats(at, homes[at]))).collect();
        if target == *now && to == from {
            return;
        }

        let count =
            |ownerships: &[Ownership]| BTreeSet::from_iter(ownerships.iter().flat_map(Ownership::workers));
        let (before, after) = (count(now), count(&target));
        let resized = Some(from.describe_change(&to, &plan.job)).filter(|change| !change.is_empty());
        let moved = (before != after || resized.is_none())
            .then(|| format!("placed the tasks on {}", counted(after.len(), "worker")));
        let reason = journal::sentence(&Vec::from_iter(resized.into_iter().chain(moved)).join(", "), because);
        let at_s = cluster.now().saturating_sub(attempt.standing.origin).as_secs_f64();
        cluster.say(Level::Info, &format!("[{at_s:6.1} s] {reason}"));
        let record = ReconfigurationReport {
            at_s,
            from: Shape { workers: before.len(), ..Shape::new(&plan.topology, &from) },
            to: Shape { workers: after.len(), ..Shape::new(&plan.topology, &to) },
            reason,
            state_keys: plan.topology.iter().map(|(id, _)| ledger.state(id).keys).sum(),
            ..ReconfigurationReport::default()
        };
        (self.reconfiguration, self.is_reported) = (Some(Reconfiguration { record, target }), false);
        attempt.standing.configuration = placement::configuration(&to);
        attempt.crew.order(&Order::Tune(attempt.standing.configuration.clone()), *cluster);
        job.sizing = Some(to);
    }
}
