//! What users can ask of a job, and how each request begins. A master takes one at a time.

use std::collections::BTreeMap;

use isobar_optimizer::{Limits, Objective, Stage};
use isobar_types::display::{count, span};
use isobar_types::nearest;

use super::pending_request::PendingRequest;
use super::{Master, SHUTDOWN_TIMEOUT};
use crate::cluster::{Cluster, LogLevel};
use crate::report::ObjectiveReport;
use crate::sizing::SizingController;
use crate::{JobState, Plan, Refusal};

/// What a user can ask of a job. It is answered once it has been carried out.
pub enum Request {
    /// Answers once the job runs, or is known not to yet.
    AwaitStart,
    /// Pins the parallelism, or gives it back to the optimizer.
    Rescale {
        /// By component. A count of `None` unpins.
        executors: BTreeMap<String, Option<usize>>,
        /// `Some(None)` unpins, and `None` changes nothing.
        workers: Option<Option<usize>>,
    },
    /// Makes the optimizer's moves mere advice, or lets it act again.
    Freeze(bool),
    /// Takes back the optimizer's last move, and freezes it so that it does not make that again.
    UndoMove,
    /// Changes the latency and throughput that the optimizer aims for.
    Objective(ObjectiveReport),
    /// Takes a checkpoint, and copies it to a place of its own. The job runs on.
    Savepoint,
    /// Stops the job and starts this plan from its state. If that fails, the old plan runs again.
    Update(Box<Plan>),
    /// Takes a last checkpoint and a savepoint.
    Stop,
    /// Takes a last checkpoint, unless the rows that have been read cannot drain. A second one is a kill.
    Interrupt,
    /// Ends the job at once, with no checkpoint.
    Kill,
}

impl Master {
    /// Once a request is taken, any earlier one will never be answered.
    pub(crate) fn on_request(&mut self, request: Request, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        if !self.can_take(&request) {
            return Err(Refusal::Conflict(
                "the job is busy with an earlier request; wait for that one".into(),
            ));
        }
        let mut pending = self.begin_request(request, cluster)?;
        match &mut pending {
            PendingRequest::Adjust { .. } => self.job.plan.versions.revision += 1,
            PendingRequest::Replace(plan) => plan.versions.revision = self.job.plan.versions.revision + 1,
            _ => {}
        }
        self.pending_request = Some(pending);
        self.blocked_since = None;
        if self.running.is_none() && self.setup.survivors.is_empty() {
            self.proceed_from_last_checkpoint(cluster);
        }
        Ok(())
    }

    /// A request that ends the job may take the place of another.
    fn can_take(&self, request: &Request) -> bool {
        match (&self.pending_request, request) {
            (_, Request::Kill | Request::Interrupt) => true,
            _ if self.shutdown.is_some() => false,
            (None | Some(PendingRequest::AwaitStart), _) => true,
            (
                Some(
                    PendingRequest::Adjust { .. }
                    | PendingRequest::Savepoint { .. }
                    | PendingRequest::Vacate(_),
                ),
                Request::Stop,
            ) => true,
            _ => false,
        }
    }

    /// Does what can be done at once, and returns what is left to wait for.
    fn begin_request(
        &mut self,
        request: Request,
        cluster: &mut dyn Cluster,
    ) -> Result<PendingRequest, Refusal> {
        let adjusted = |()| PendingRequest::Adjust { saving: false };
        match request {
            Request::AwaitStart => Ok(PendingRequest::AwaitStart),
            Request::Rescale { executors, workers } => self.rescale(&executors, workers).map(adjusted),
            Request::Freeze(frozen) => self.freeze(frozen).map(adjusted),
            Request::UndoMove => self.undo_move().map(adjusted),
            Request::Objective(wanted) => self.set_objective(wanted, cluster).map(adjusted),
            Request::Savepoint => Ok(PendingRequest::Savepoint { saving: false }),
            Request::Update(plan) => Ok(PendingRequest::Replace(plan)),
            Request::Stop => Ok(PendingRequest::Stop),
            Request::Interrupt if !matches!(self.pending_request, Some(PendingRequest::Interrupt { .. })) => {
                Ok(PendingRequest::Interrupt { deadline: cluster.now() + SHUTDOWN_TIMEOUT })
            }
            Request::Interrupt | Request::Kill => {
                self.begin_shutdown(JobState::Stopped, cluster);
                Ok(PendingRequest::Kill)
            }
        }
    }

    fn rescale(
        &mut self,
        executors: &BTreeMap<String, Option<usize>>,
        workers: Option<Option<usize>>,
    ) -> Result<(), Refusal> {
        let stages = pinned_stages(&self.job.plan, executors)?;
        if workers.flatten().is_some_and(|count| !(1..=Limits::MAX_WORKERS).contains(&count)) {
            return Err(Refusal::Invalid(format!(
                "a job can have from 1 to {} workers",
                Limits::MAX_WORKERS
            )));
        }
        self.require_running()?.request_placement("the user asked for it".into());
        self.report_builder.decision_log.interrupt();
        self.job.plan.job.stages = stages;
        if let Some(count) = workers {
            self.job.plan.pin_workers(count);
        }
        Ok(())
    }

    fn freeze(&mut self, frozen: bool) -> Result<(), Refusal> {
        self.require_running()?;
        self.job.plan.frozen = frozen;
        self.show_optimizer();
        Ok(())
    }

    fn set_objective(&mut self, wanted: ObjectiveReport, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        let objective = wanted.applied_to(self.job.plan.job.objective)?;
        self.require_running()?;
        let plan = &mut self.job.plan;
        plan.choices.note_objective(&plan.job.objective, &objective);
        plan.job.objective = objective;
        self.policy_runner.adapt(&self.job.plan);
        self.report_builder.review(&self.job.plan);
        let Objective { latency, statistic, throughput, .. } = objective;
        let rate =
            throughput.map(|rate| format!(", with room for {} rows/s", count(rate))).unwrap_or_default();
        let sentence = format!("The objective is now a {statistic} latency of {}{rate}.", span(latency));
        cluster.log(LogLevel::Info, &sentence);
        Ok(())
    }

    fn undo_move(&mut self) -> Result<(), Refusal> {
        self.require_running()?;
        let builder = &mut self.report_builder;
        let Some(before) = builder.decision_log.undo(&mut builder.report.decisions) else {
            return Err(Refusal::Conflict(
                "the job's last change was not a move of the optimizer, so there is none to undo".into(),
            ));
        };
        self.job.plan.job.workers = before.workers;
        self.require_running()?.request_sizing(before, "the user undid the last move".into());
        self.freeze(true)
    }

    /// Only a job that runs can be adjusted.
    fn require_running(&mut self) -> Result<&mut SizingController, Refusal> {
        match &mut self.running {
            Some(running) if running.attempt.has_begun() => Ok(&mut running.sizing),
            _ => Err(Refusal::Unavailable("the job is recovering; try again when it runs".into())),
        }
    }
}

/// The plan's stages with these pins, if each names a component that can have so many executors.
fn pinned_stages(plan: &Plan, executors: &BTreeMap<String, Option<usize>>) -> Result<Vec<Stage>, Refusal> {
    let names: Vec<_> = plan.job.stages.iter().map(|stage| stage.name.as_str()).collect();
    let mut stages = plan.job.stages.clone();
    for (name, count) in executors {
        let Some(at) = names.iter().position(|known| known == name) else {
            return Err(Refusal::Invalid(match nearest(name, names.iter().copied()) {
                Some((near, true)) => format!("the job has no component '{name}'; did you mean '{near}'?"),
                _ => format!("the job has no component '{name}', only {}", names.join(", ")),
            }));
        };
        if let Some(why) = &plan.topology.components[at].traits.fixed {
            return Err(Refusal::Invalid(format!("{name} is not rescaled: {why}")));
        }
        if plan.topology.components[at].traits.is_pinned {
            return Err(Refusal::Invalid(format!(
                "the table {name} sets its parallelism; change that option and update the job"
            )));
        }
        match (stages[at].max_executors, count) {
            (1, Some(count)) if *count != 1 => {
                return Err(Refusal::Invalid(format!("{name} always has one executor")));
            }
            (most, Some(count)) if !(1..=most).contains(count) => {
                return Err(Refusal::Invalid(format!("{name} can have from 1 to {most} executors")));
            }
            _ => stages[at].pinned = *count,
        }
    }
    Ok(stages)
}
