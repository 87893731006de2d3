//! How an attempt starts, and what follows when it fails.

use std::time::Duration;

use isobar_coordination::JobAssignment;
use isobar_dataflow::{ComponentId, Epoch, Error, Result};
use isobar_protocol::{ComponentState, Ownership, Position, WorkerId};
use isobar_types::display::span;

use super::attempt::Attempt;
use super::restart_policy::FatalFailure;
use super::worker_set::WorkerSet;
use super::{Master, Running};
use crate::checkpoints::JobSnapshot;
use crate::cluster::{Cluster, LogLevel};
use crate::scheduling::placement::{PlacedWorker, Placement, Splits};
use crate::sizing::SizingController;
use crate::{JobState, Plan};

/// How often a job that cannot start looks again.
const START_RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// What the next start does to the stored job.
pub enum PlanChange {
    Update(Box<Plan>),
    RollBack,
}

impl Master {
    /// Claims the job, and launches or adopts the workers of a new attempt. A server's job waits for free slots.
    pub(super) fn start(&mut self, cluster: &mut dyn Cluster) -> Result<()> {
        match self.check_slots(cluster).and_then(|()| self.claim(cluster)) {
            Err(Error::Unavailable(why)) if self.is_supervised() => {
                self.postpone_start(why, cluster);
                return Ok(());
            }
            claimed => claimed?,
        }
        if let Some(why) = &self.setup.checkpoints.damage {
            cluster.log(LogLevel::Warning, &format!("{why}. The job goes on from the checkpoint before."));
        }

        let is_adopting = !self.setup.survivors.is_empty();
        let worker_set = self.acquire_workers(cluster)?;
        let job_assignment = self.first_assignment(&worker_set, cluster);
        let storage = self.setup.keeps_state.then(|| self.setup.checkpoints.url().to_owned());
        let mut attempt = Attempt::new(worker_set, job_assignment, storage);
        if is_adopting {
            attempt.adopt(cluster);
        }
        let sizing = SizingController::new(&self.policy_runner, &self.job.plan, cluster.now());
        self.running = Some(Running { attempt, sizing });
        Ok(())
    }

    fn postpone_start(&mut self, why: String, cluster: &mut dyn Cluster) {
        if self.report_builder.report.error.as_ref() != Some(&why) {
            cluster.log(LogLevel::Warning, &format!("Waiting to start: {why}."));
            self.set_state(JobState::Recovering, Some(why));
        }
        self.next_start = cluster.now() + START_RETRY_INTERVAL;
        self.answer_on_start();
    }

    /// Fails unless there is a free slot on each supervisor that a component is pinned to, or else on any.
    fn check_slots(&self, cluster: &mut dyn Cluster) -> Result<()> {
        let pins = &self.job.plan.pins;
        // Jobs of a lower priority make room only for one that is known to want it.
        cluster.request_slots(&self.job.plan);
        // A change goes ahead even without a slot, so that it can fail and be undone.
        if !self.setup.survivors.is_empty() || self.plan_change.is_some() {
            return Ok(());
        }
        if pins.is_empty() && !cluster.has_free_slot(None) {
            return Err(no_slot(None));
        }
        match pins.values().find(|pin| !cluster.has_free_slot(Some(pin))) {
            Some(pin) => Err(no_slot(Some(pin))),
            None => Ok(()),
        }
    }

    /// Fences every other master, and reads the checkpoint to start from.
    fn claim(&mut self, cluster: &mut dyn Cluster) -> Result<()> {
        cluster.check_leadership()?;
        let is_adopting = !self.setup.survivors.is_empty();
        let nonce = cluster.nonce();
        let current = &self.job;
        let carry = |found: JobSnapshot, plan: &Plan| {
            let carried = found.carried_to(plan.clone(), nonce).map(|(carried, _)| carried);
            carried.map_err(|refusal| Error::Final(refusal.to_string()))
        };
        self.job = self.setup.checkpoints.claim(nonce, |found, number| {
            let found =
                found.ok_or_else(|| Error::Final("the job's checkpoints have been removed".into()))?;
            let snapshot = match &self.plan_change {
                Some(PlanChange::Update(plan)) => carry(found, plan)?,
                Some(PlanChange::RollBack) => found.proven(),
                // The plan may have been rescaled since its last checkpoint.
                None if found.plan.digest == current.plan.digest => {
                    JobSnapshot { plan: current.plan.clone(), sizing: current.sizing.clone(), ..found }
                }
                // Only the checkpoint before a change could be read.
                None => carry(found, &current.plan)?,
            };
            let epoch = if is_adopting { snapshot.epoch } else { Epoch::claimed_as(number) };
            Result::Ok(JobSnapshot { epoch, ..snapshot })
        })?;
        if self.plan_change.take().is_some() {
            self.origin = None;
            self.report_builder.decision_log.interrupt();
        }
        self.report_builder.fit(&self.job.plan.topology);
        Ok(())
    }

    /// The survivors if there are any, or else new workers. Fails, and keeps none, if they cannot run the job.
    fn acquire_workers(&mut self, cluster: &mut dyn Cluster) -> Result<WorkerSet> {
        let plan = &self.job.plan;
        let epoch = Epoch::claimed_as(self.setup.checkpoints.last_number());
        let mut worker_set = WorkerSet::new(epoch, std::mem::take(&mut self.setup.survivors));
        if worker_set.members.is_empty() {
            worker_set.reconcile(plan, cluster);
        }
        let workers = worker_set.staying();
        let has_worker_on =
            |pin: &str| workers.iter().any(|PlacedWorker { supervisor, .. }| supervisor == pin);
        let unmet_pin = plan.pins.values().find(|pin| !has_worker_on(pin));
        if workers.is_empty() || unmet_pin.is_some() {
            worker_set.release_all(cluster);
            return Err(no_slot(unmet_pin.map(String::as_str)));
        }
        Ok(worker_set)
    }

    /// Starts the policy, and places the tasks of the sizing that the job last had, or else should start with.
    fn first_assignment(&mut self, worker_set: &WorkerSet, cluster: &mut dyn Cluster) -> JobAssignment {
        let plan = &mut self.job.plan;
        plan.job.cores = plan.job.limits.max_cores.unwrap_or(worker_set.cores());
        self.policy_runner.begin(plan, cluster);
        let known = self.job.sizing.clone().or_else(|| self.policy_runner.first_sizing(plan, cluster));
        let workers = worker_set.staying();
        let sizing = plan.job.with_pins(&known.unwrap_or_else(|| plan.job.first_sizing_on(workers.len())));
        let is_old =
            |state: &ComponentState| state.task_progress.position.as_ref().is_some_and(Position::counts_rows);
        let splits = self
            .job
            .components
            .iter()
            .map(|state| if is_old(state) { Splits::BoundTo(1) } else { Splits::Unknown });
        let placement =
            Placement { plan, sizing: &sizing, workers: &workers, splits: &Vec::from_iter(splits) };
        let first_workers = placement.first_workers(&[], &self.report_builder.rows_out());
        let ownership = |(component, first): (usize, &WorkerId)| {
            Ownership::spread(&placement.task_workers(component, *first), plan.topology.key_groups)
        };
        let ownerships = first_workers.iter().enumerate().map(ownership).collect();
        JobAssignment {
            epoch: self.job.epoch,
            origin: self.origin.unwrap_or(cluster.now()),
            sizing,
            ownerships,
            checkpoint: self.job.epoch.claim(),
        }
    }

    /// Ends the attempt, and either schedules another or ends the job.
    pub(super) fn fail(&mut self, error: Error, culprit: Option<ComponentId>, cluster: &mut dyn Cluster) {
        if matches!(error, Error::OutputClosed) {
            return self.begin_shutdown(JobState::Stopped, cluster);
        }
        let delay = self.prepare_restart(&error, cluster);
        self.report_builder.add_failure(error.to_string(), culprit, cluster.now());
        match delay {
            Ok(delay) => self.restart_after(delay, &error, cluster),
            Err(FatalFailure(message)) => {
                let cause = self.setup.checkpoints.damage.as_ref().filter(|why| !message.contains(*why));
                self.report_builder.report.error = Some(match cause {
                    Some(why) => format!("{why}; and {message}"),
                    None => message,
                });
                self.begin_shutdown(JobState::Failed, cluster);
            }
        }
    }

    /// Settles what the next attempt starts from, and returns how long to wait before it.
    fn prepare_restart(
        &mut self,
        error: &Error,
        cluster: &mut dyn Cluster,
    ) -> std::result::Result<Duration, FatalFailure> {
        let is_restoring = self.running.as_ref().is_some_and(|running| !running.attempt.has_begun());
        if let Error::Damaged(why) = error
            && is_restoring
        {
            self.setup.checkpoints.distrust(&self.job, why.clone());
            return Ok(Duration::ZERO);
        }
        if !self.is_supervised() {
            // A newer copy clears this one's files away, which is how this one may first hear of it.
            let checkpoints = &self.setup.checkpoints;
            let is_taken_over = self.running.is_some() && checkpoints.is_taken_over();
            return Err(FatalFailure(if is_taken_over {
                checkpoints.takeover_message()
            } else {
                error.to_string()
            }));
        }
        let is_on_trial = self.job.rollback.is_some() && self.plan_change.is_none();
        if is_on_trial {
            cluster.log(LogLevel::Warning, "The changed job has failed, so the old one runs again.");
            self.on_rolling_back(error);
            self.plan_change = Some(PlanChange::RollBack);
            return Ok(Duration::ZERO);
        }
        self.restart_policy.on_failure(error, cluster.now())
    }

    fn restart_after(&mut self, delay: Duration, error: &Error, cluster: &mut dyn Cluster) {
        if self.is_supervised() {
            let when = if delay.is_zero() { "now".into() } else { format!("in {}", span(delay)) };
            cluster.log(LogLevel::Warning, &format!("Recovering {when}, because {error}."));
        }
        self.abandon_attempt(cluster);
        self.report_builder.report.restarts += 1;
        self.next_start = cluster.now() + delay;
        self.set_state(JobState::Recovering, Some(error.to_string()));
        self.answer_on_restart(cluster);
    }

    /// Lets the workers go, as they are.
    pub(super) fn abandon_attempt(&mut self, cluster: &mut dyn Cluster) {
        self.satisfied.clear();
        for survivor in self.setup.survivors.drain(..) {
            cluster.release(survivor.id);
        }
        if let Some(running) = self.running.take() {
            running.attempt.worker_set.release_all(cluster);
            self.report_builder.show_nothing_running();
            cluster.clear_state_store();
        }
    }
}

fn no_slot(supervisor: Option<&str>) -> Error {
    Error::Unavailable(match supervisor {
        Some(name) => format!("a component is pinned to {name}, and no such supervisor has a free slot"),
        None => "no supervisor has a free slot; start one, or stop another job".into(),
    })
}
