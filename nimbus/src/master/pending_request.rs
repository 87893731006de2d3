//! A request that has been taken and not yet answered, and what each event in the job's life means for it.

use std::time::Duration;

use isobar_dataflow::Error;

use super::Master;
use super::recovery::PlanChange;
use super::restart_policy::RestartPolicy;
use crate::cluster::{Cluster, LogLevel};
use crate::{JobState, Plan, Refusal, Report};

/// How long a request waits for a component whose service does not answer.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a request still waits for. `saving` is set once the checkpoint that it needs has begun.
pub enum PendingRequest {
    AwaitStart,
    /// A rescale, a freeze, an undone move or a new objective, which is done once a checkpoint holds it.
    Adjust {
        saving: bool,
    },
    Savepoint {
        saving: bool,
    },
    /// An update, while the old job stops.
    Replace(Box<Plan>),
    /// An update, until the new job has completed a checkpoint.
    Trial,
    /// An update that failed for this reason, while the old job starts again.
    RollBack(String),
    Stop,
    /// Rows that have not drained by the deadline are given up.
    Interrupt {
        deadline: Duration,
    },
    Kill,
    /// The master's own: the job stops at a checkpoint because this machine is about to go, and starts when it can.
    Vacate(String),
}

/// A checkpoint that a request needs now.
pub struct RequestedCheckpoint {
    pub closes_files: bool,
}

impl PendingRequest {
    pub fn stops_the_job(&self) -> bool {
        matches!(self, Self::Replace(_) | Self::Stop | Self::Interrupt { .. } | Self::Vacate(_))
    }

    pub fn is_overdue(&self, now: Duration) -> bool {
        matches!(self, Self::Interrupt { deadline } if now >= *deadline)
    }

    /// The caller must begin the checkpoint that this returns. An adjustment's waits until the job `is_settled`.
    pub fn take_checkpoint(&mut self, is_settled: bool) -> Option<RequestedCheckpoint> {
        match self {
            Self::Adjust { saving } if is_settled => {
                *saving = true;
                Some(RequestedCheckpoint { closes_files: false })
            }
            Self::Savepoint { saving } => {
                *saving = true;
                Some(RequestedCheckpoint { closes_files: true })
            }
            _ => None,
        }
    }
}

impl Master {
    fn reply(&mut self, answer: Result<(), Refusal>) {
        self.pending_request = None;
        self.answer = Some(answer);
        self.report_changed = true;
    }

    /// A user's request comes first.
    pub(super) fn vacate_if_stranded(&mut self, cluster: &mut dyn Cluster) {
        let stranded =
            self.running.as_mut().and_then(|running| running.attempt.worker_set.stranded_on.take());
        if let Some(machine) = stranded.filter(|_| self.pending_request.is_none() && self.is_supervised()) {
            let sentence = format!(
                "Stopping at a checkpoint, because {machine} is leaving and its work has no other place."
            );
            cluster.log(LogLevel::Warning, &sentence);
            self.pending_request = Some(PendingRequest::Vacate(machine));
        }
    }

    /// The job runs, or has been found unable to start yet.
    pub(super) fn answer_on_start(&mut self) {
        match &self.pending_request {
            Some(PendingRequest::AwaitStart) => self.reply(Ok(())),
            Some(PendingRequest::RollBack(why)) => {
                self.reply(Err(Refusal::Failed(format!("the update was rolled back, because {why}"))))
            }
            _ => {}
        }
    }

    pub(super) fn answer_on_commit(&mut self, is_last: bool, cluster: &mut dyn Cluster) {
        match &self.pending_request {
            Some(PendingRequest::Adjust { saving: true } | PendingRequest::Trial) => self.reply(Ok(())),
            Some(PendingRequest::Savepoint { saving }) if *saving || is_last => {
                let saved = self.take_savepoint(cluster);
                self.reply(saved);
            }
            Some(PendingRequest::Stop | PendingRequest::Replace(_) | PendingRequest::Vacate(_))
                if is_last =>
            {
                self.proceed_from_last_checkpoint(cluster)
            }
            _ => {}
        }
    }

    pub(super) fn on_rolling_back(&mut self, error: &Error) {
        if let Some(request @ PendingRequest::Trial) = &mut self.pending_request {
            *request = PendingRequest::RollBack(error.to_string());
        }
    }

    /// The attempt has failed, and there will be another.
    pub(super) fn answer_on_restart(&mut self, cluster: &mut dyn Cluster) {
        let is_delayed = self.next_start > cluster.now();
        match &mut self.pending_request {
            Some(PendingRequest::Adjust { saving } | PendingRequest::Savepoint { saving }) => *saving = false,
            Some(PendingRequest::Vacate(_)) => self.pending_request = None,
            Some(PendingRequest::AwaitStart) if is_delayed => self.reply(Ok(())),
            // One more attempt commits what is pending, but a job that keeps failing must not keep its user waiting.
            _ if is_delayed => self.proceed_from_last_checkpoint(cluster),
            _ => {}
        }
    }

    pub(super) fn answer_on_end(&mut self) {
        let Report { state, error, .. } = &self.report_builder.report;
        let answer = match (&self.pending_request, error) {
            (None, _) => return,
            (Some(PendingRequest::AwaitStart | PendingRequest::Kill), _) => Ok(()),
            (_, Some(error)) => Err(Refusal::Failed(format!("the job failed: {error}"))),
            (Some(PendingRequest::Stop | PendingRequest::Interrupt { .. }), None) => Ok(()),
            _ => Err(Refusal::Conflict(format!("the job has {state} meanwhile"))),
        };
        self.reply(answer);
    }

    /// No checkpoint completes while a component waits for a service, so a request does not wait long for one.
    pub(super) fn time_out_blocked_request(&mut self, cluster: &mut dyn Cluster) {
        let trouble = self.report_builder.report.components.iter().find_map(|component| {
            Some(format!("{} is waiting, because {}", component.id, component.trouble.as_ref()?))
        });
        let Some(why) = trouble.filter(|_| self.pending_request.is_some() && self.running.is_some()) else {
            self.blocked_since = None;
            return;
        };
        if cluster.now() < *self.blocked_since.get_or_insert(cluster.now()) + SERVICE_TIMEOUT {
            return;
        }
        self.blocked_since = None;
        let mut explain = |outcome: &str| {
            cluster.log(LogLevel::Warning, &format!("{why}. {outcome}."));
            self.report_builder.add_failure(format!("{why}. {outcome}"), None, cluster.now());
        };
        match self.pending_request {
            Some(PendingRequest::Replace(_) | PendingRequest::Stop | PendingRequest::Savepoint { .. }) => {
                explain(
                    "The job's last complete checkpoint is used, and what came after it will be read again",
                );
                self.proceed_from_last_checkpoint(cluster);
            }
            Some(PendingRequest::Trial) => {
                explain("The changed job has started, and completes no checkpoint until that is over");
                self.reply(Ok(()));
            }
            Some(PendingRequest::Adjust { .. }) => {
                let message = format!("{why}; the change takes effect once that is over");
                self.reply(Err(Refusal::Unavailable(message)));
            }
            _ => {}
        }
    }

    /// No newer checkpoint is to come, so a request that waits for the job's last one goes ahead.
    pub(super) fn proceed_from_last_checkpoint(&mut self, cluster: &mut dyn Cluster) {
        match self.pending_request.take() {
            Some(PendingRequest::Replace(plan)) => {
                self.abandon_attempt(cluster);
                cluster.log(LogLevel::Info, "Starting the changed job.");
                self.plan_change = Some(PlanChange::Update(plan));
                self.pending_request = Some(PendingRequest::Trial);
                self.next_start = Duration::ZERO;
                self.restart_policy = RestartPolicy::default();
            }
            Some(PendingRequest::Savepoint { .. }) => {
                let saved = self.take_savepoint(cluster);
                self.reply(saved);
            }
            Some(PendingRequest::Stop) => match self.take_savepoint(cluster) {
                Ok(()) => {
                    self.begin_shutdown(JobState::Stopped, cluster);
                    self.pending_request = Some(PendingRequest::Stop);
                }
                Err(refusal) => {
                    self.abandon_attempt(cluster);
                    self.reply(Err(Refusal::Failed(format!("{refusal}; so the job goes on"))));
                }
            },
            Some(request @ PendingRequest::Interrupt { .. }) => {
                self.begin_shutdown(JobState::Stopped, cluster);
                self.pending_request = Some(request);
            }
            Some(PendingRequest::Vacate(machine)) => {
                self.abandon_attempt(cluster);
                self.next_start = Duration::ZERO;
                self.set_state(JobState::Recovering, Some(format!("{machine} has left")));
            }
            other => self.pending_request = other,
        }
    }

    fn take_savepoint(&mut self, cluster: &mut dyn Cluster) -> Result<(), Refusal> {
        let Some(savepoints) = &self.setup.savepoints else {
            return Err(Refusal::Invalid("only a server takes savepoints".into()));
        };
        let place = savepoints.folder(&format!("{}-{:08x}", self.setup.name, cluster.nonce() as u32));
        self.setup.checkpoints.export(&self.job, &place)?;
        cluster.log(LogLevel::Info, &format!("Took the savepoint {}.", place.url()));
        self.report_builder.report.savepoint = Some(place.url().to_owned());
        Ok(())
    }
}
