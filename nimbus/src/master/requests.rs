//! What users ask of a job. It does one thing at a time, and answers when that is done.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_dataflow::Error;
use isobar_optimizer::{Limits, Objective, count, span};
use isobar_types::nearest;

use super::recovery::Change;
use super::{Master, PATIENCE};
use crate::report::ObjectiveReport;
use crate::scheduling::cluster::{Cluster, Level};
use crate::sizing::SizingController;
use crate::{JobState, Plan, Refusal, Report};

/// How long a request waits for a component whose service does not answer.
const SERVICE_PATIENCE: Duration = Duration::from_secs(10);

pub enum Request {
    /// Answers once the job runs, or is known not to yet.
    Watch,
    /// A count of `None` unpins.
    Rescale {
        executors: BTreeMap<String, Option<usize>>,
        workers: Option<Option<usize>>,
    },
    /// Makes the optimizer's moves mere advice, or lets it act again.
    Freeze(bool),
    /// Takes back the optimizer's last move, and freezes it so that it does not make that again.
    UndoMove,
    Objective(ObjectiveReport),
    Savepoint,
    Update(Box<Plan>),
    /// Takes a last checkpoint and a savepoint.
    Stop,
    /// Takes a last checkpoint, unless the rows that have been read cannot drain. A second one is a kill.
    Interrupt,
    Kill,
}

pub enum PendingRequest {
    Watch,
    /// A rescale, a freeze, an undone move or a new objective, which is done once a checkpoint holds it.
    /// `saving` is set once that checkpoint has begun.
    Adjust {
        saving: bool,
    },
    Savepoint {
        saving: bool,
    },
    /// First the old job stops, then the new one is on trial, and then perhaps the old one starts again.
    Replace(Box<Plan>),
    Trial,
    RollBack(String),
    Stop,
    Interrupt {
        by: Duration,
    },
    Kill,
}

impl PendingRequest {
    pub fn stops(&self) -> bool {
        matches!(self, Self::Replace(_) | Self::Stop | Self::Interrupt { .. })
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        matches!(self, Self::Interrupt { by } if now >= *by)
    }

    /// If it needs a checkpoint now, whether that must close the sinks' files.
    pub fn wants_checkpoint(&mut self, settled: bool) -> Option<bool> {
        let (saving, closing) = match self {
            Self::Adjust { saving } if settled => (saving, false),
            Self::Savepoint { saving } => (saving, true),
            _ => return None,
        };
        *saving = true;
        Some(closing)
    }
}

impl Master {
    /// Once a request is taken, any earlier one will never be answered.
    pub fn ask(&mut self, request: Request, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        let yields = matches!(
            (&self.pending_request, &request),
            (None | Some(PendingRequest::Watch), _)
                | (_, Request::Kill | Request::Interrupt)
                | (Some(PendingRequest::Adjust { .. } | PendingRequest::Savepoint { .. }), Request::Stop)
        );
        if !yields || (self.ending.is_some() && !matches!(request, Request::Kill | Request::Interrupt)) {
            return Err(Refusal::Conflict(
                "the job is busy with an earlier request; wait for that one".into(),
            ));
        }
        let pending_request = match request {
            Request::Watch => PendingRequest::Watch,
            Request::Rescale { executors, workers } => {
                self.rescale(&executors, workers).map(|()| PendingRequest::Adjust { saving: false })?
            }
            Request::Freeze(frozen) => {
                self.freeze(frozen).map(|()| PendingRequest::Adjust { saving: false })?
            }
            Request::UndoMove => self.undo_move().map(|()| PendingRequest::Adjust { saving: false })?,
            Request::Objective(wanted) => {
                self.aim(wanted, cluster).map(|()| PendingRequest::Adjust { saving: false })?
            }
            Request::Savepoint => PendingRequest::Savepoint { saving: false },
            Request::Update(plan) => PendingRequest::Replace(plan),
            Request::Stop => PendingRequest::Stop,
            Request::Interrupt if !matches!(self.pending_request, Some(PendingRequest::Interrupt { .. })) => {
                PendingRequest::Interrupt { by: cluster.now() + PATIENCE }
            }
            Request::Interrupt | Request::Kill => {
                self.end(JobState::Stopped, cluster);
                PendingRequest::Kill
            }
        };
        self.pending_request = Some(pending_request);
        self.blocked_since = None;
        if self.running.is_none() && self.setup.survivors.is_empty() {
            self.on_no_attempt(cluster);
        }
        Ok(())
    }

    pub fn take_answer(&mut self) -> Option<Result<(), Refusal>> {
        self.answer.take()
    }

    fn rescale(
        &mut self,
        executors: &BTreeMap<String, Option<usize>>,
        workers: Option<Option<usize>>,
    ) -> Result<(), Refusal> {
        let mut stages = self.job.plan.job.stages.clone();
        for (name, count) in executors {
            let names: Vec<_> = stages.iter().map(|stage| stage.name.as_str()).collect();
            let at = names.iter().position(|known| known == name).ok_or_else(|| {
                Refusal::Invalid(match nearest(name, names.iter().copied()) {
                    Some((near, true)) => {
                        format!("the job has no component '{name}'; did you mean '{near}'?")
                    }
                    _ => format!("the job has no component '{name}', only {}", names.join(", ")),
                })
            })?;
            if let Some(why) = &self.job.plan.topology.components[at].traits.fixed {
                return Err(Refusal::Invalid(format!("{name} is not rescaled: {why}")));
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
        if workers.flatten().is_some_and(|count| !(1..=Limits::MAX_WORKERS).contains(&count)) {
            return Err(Refusal::Invalid(format!(
                "a job can have from 1 to {} workers",
                Limits::MAX_WORKERS
            )));
        }
        self.sizing_controller()?.misplaced = Some("the user asked for it".into());
        self.report_builder.decision_log.interrupt();
        self.job.plan.job.stages = stages;
        if let Some(count) = workers {
            self.job.plan.pin_workers(count);
        }
        Ok(())
    }

    fn freeze(&mut self, frozen: bool) -> Result<(), Refusal> {
        self.sizing_controller()?;
        self.job.plan.frozen = frozen;
        self.show_optimizer();
        Ok(())
    }

    fn aim(&mut self, wanted: ObjectiveReport, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        let objective = wanted.applied_to(self.job.plan.job.objective).map_err(Refusal::Invalid)?;
        self.sizing_controller()?;
        let plan = &mut self.job.plan;
        plan.choices.note_objective(&plan.job.objective, &objective);
        plan.job.objective = objective;
        self.advisor.adapt(&self.job.plan);
        self.report_builder.review(&self.job.plan);
        let Objective { latency, statistic, throughput, .. } = objective;
        let rate =
            throughput.map(|rate| format!(", with room for {} rows/s", count(rate))).unwrap_or_default();
        cluster.say(
            Level::Info,
            &format!("The objective is now a {statistic} latency of {}{rate}.", span(latency)),
        );
        Ok(())
    }

    fn undo_move(&mut self) -> Result<(), Refusal> {
        self.sizing_controller()?;
        let before = self
            .report_builder
            .decision_log
            .undo(&mut self.report_builder.report.decisions)
            .ok_or_else(|| {
                Refusal::Conflict(
                    "the job's last change was not a move of the optimizer, so there is none to undo".into(),
                )
            })?;
        self.job.plan.job.workers = before.workers;
        let sizing_controller = self.sizing_controller()?;
        (sizing_controller.misplaced, sizing_controller.wanted) =
            (Some("the user undid the last move".into()), Some(before));
        self.freeze(true)
    }

    fn sizing_controller(&mut self) -> Result<&mut SizingController, Refusal> {
        let running = self.running.as_mut().filter(|(attempt, _)| attempt.has_begun());
        let recovering = || Refusal::Unavailable("the job is recovering; try again when it runs".into());
        running.map(|(_, sizing_controller)| sizing_controller).ok_or_else(recovering)
    }

    fn reply(&mut self, answer: Result<(), Refusal>) {
        (self.pending_request, self.answer, self.has_news) = (None, Some(answer), true);
    }

    pub(super) fn on_started(&mut self) {
        match &self.pending_request {
            Some(PendingRequest::Watch) => self.reply(Ok(())),
            Some(PendingRequest::RollBack(why)) => {
                self.reply(Err(Refusal::Failed(format!("the update was rolled back, because {why}"))))
            }
            _ => {}
        }
    }

    pub(super) fn on_committed(&mut self, last: bool, cluster: &mut dyn Cluster) {
        match &self.pending_request {
            Some(PendingRequest::Adjust { saving: true } | PendingRequest::Trial) => self.reply(Ok(())),
            Some(PendingRequest::Savepoint { saving }) if *saving || last => {
                let saved = self.save(cluster);
                self.reply(saved);
            }
            Some(PendingRequest::Stop | PendingRequest::Replace(_)) if last => self.on_no_attempt(cluster),
            _ => {}
        }
    }

    pub(super) fn on_rolling_back(&mut self, error: &Error) {
        if let Some(pending_request @ PendingRequest::Trial) = &mut self.pending_request {
            *pending_request = PendingRequest::RollBack(error.to_string());
        }
    }

    /// The attempt has failed, and there will be another.
    pub(super) fn on_interrupted(&mut self, cluster: &mut dyn Cluster) {
        match &mut self.pending_request {
            Some(PendingRequest::Adjust { saving } | PendingRequest::Savepoint { saving }) => *saving = false,
            Some(PendingRequest::Watch) if self.next_start > cluster.now() => self.reply(Ok(())),
            // One more attempt commits what is pending, but a job that keeps failing must not keep its user waiting.
            _ if self.next_start > cluster.now() => self.on_no_attempt(cluster),
            _ => {}
        }
    }

    /// No checkpoint completes while a component waits for a service, so a request does not wait long for one.
    pub(super) fn watch_errand(&mut self, cluster: &mut dyn Cluster) {
        let mut components = self.report_builder.report.components.iter();
        let trouble =
            components.find_map(|it| Some(format!("{} is waiting, because {}", it.id, it.trouble.as_ref()?)));
        let Some(why) = trouble.filter(|_| self.pending_request.is_some() && self.running.is_some()) else {
            self.blocked_since = None;
            return;
        };
        if cluster.now() < *self.blocked_since.get_or_insert(cluster.now()) + SERVICE_PATIENCE {
            return;
        }
        self.blocked_since = None;
        let mut explain = |outcome: &str| {
            cluster.say(Level::Warning, &format!("{why}. {outcome}."));
            self.report_builder.add_failure(format!("{why}. {outcome}"), cluster.now());
        };
        match self.pending_request {
            Some(PendingRequest::Replace(_) | PendingRequest::Stop | PendingRequest::Savepoint { .. }) => {
                explain(
                    "The job's last complete checkpoint is used, and what came after it will be read again",
                );
                self.on_no_attempt(cluster);
            }
            Some(PendingRequest::Trial) => {
                explain("The changed job has started, and completes no checkpoint until that is over");
                self.reply(Ok(()));
            }
            Some(PendingRequest::Adjust { .. }) => {
                self.reply(Err(Refusal::Unavailable(format!(
                    "{why}; the change takes effect once that is over"
                ))));
            }
            _ => {}
        }
    }

    /// The job stands at its last checkpoint, which is all that some errands wait for.
    fn on_no_attempt(&mut self, cluster: &mut dyn Cluster) {
        match self.pending_request.take() {
            Some(PendingRequest::Replace(plan)) => {
                self.abandon(cluster);
                cluster.say(Level::Info, "Starting the changed job.");
                (self.change, self.pending_request) = (Some(Change::To(plan)), Some(PendingRequest::Trial));
                (self.next_start, self.restart_policy) = Default::default();
            }
            Some(PendingRequest::Savepoint { .. }) => {
                let saved = self.save(cluster);
                self.reply(saved);
            }
            Some(PendingRequest::Stop) => match self.save(cluster) {
                Ok(()) => {
                    self.end(JobState::Stopped, cluster);
                    self.pending_request = Some(PendingRequest::Stop);
                }
                Err(refusal) => {
                    self.abandon(cluster);
                    self.reply(Err(Refusal::Failed(format!("{refusal}; so the job goes on"))));
                }
            },
            Some(pending_request @ PendingRequest::Interrupt { .. }) => {
                self.end(JobState::Stopped, cluster);
                self.pending_request = Some(pending_request);
            }
            other => self.pending_request = other,
        }
    }

    pub(super) fn on_ended(&mut self) {
        let Report { state, error, .. } = &self.report_builder.report;
        let answer = match (&self.pending_request, error) {
            (None, _) => return,
            (Some(PendingRequest::Watch | PendingRequest::Kill), _) => Ok(()),
            (_, Some(error)) => Err(Refusal::Failed(format!("the job failed: {error}"))),
            (Some(PendingRequest::Stop | PendingRequest::Interrupt { .. }), None) => Ok(()),
            _ => Err(Refusal::Conflict(format!("the job has {state} meanwhile"))),
        };
        self.reply(answer);
    }

    fn save(&mut self, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        let savepoints = self
            .setup
            .savepoints
            .as_ref()
            .ok_or_else(|| Refusal::Invalid("only a server takes savepoints".into()))?;
        let place = savepoints.folder(&format!("{}-{:08x}", self.setup.name, cluster.nonce() as u32));
        self.setup.checkpoints.export(&self.job, &place)?;
        cluster.say(Level::Info, &format!("Took the savepoint {}.", place.url()));
        self.report_builder.report.savepoint = Some(place.url().to_owned());
        Ok(())
    }
}
