//! How an attempt starts, and what follows when it fails.

use std::time::Duration;

use isobar_coordination::JobAssignment;
use isobar_dataflow::{Epoch, Error, Result};
use isobar_optimizer::span;
use isobar_protocol::Ownership;

use super::Master;
use crate::checkpoints::snapshot::JobSnapshot;
use crate::master::attempt::Attempt;
use crate::master::worker_set::WorkerSet;
use crate::scheduling::cluster::{Cluster, Level};
use crate::scheduling::placement::Layout;
use crate::sizing::SizingController;
use crate::{JobState, Plan};

/// How often a job that cannot start looks again.
const RETRY: Duration = Duration::from_millis(250);

/// What the next start does to the stored job.
pub enum Change {
    To(Box<Plan>),
    Back,
}

impl Master {
    pub(super) fn start(&mut self, cluster: &mut dyn Cluster) -> Result<()> {
        match self.claim(cluster) {
            Err(Error::Unavailable(why)) if self.is_supervised() => {
                if self.report_builder.report.error.as_ref() != Some(&why) {
                    cluster.say(Level::Warning, &format!("Waiting to start: {why}."));
                    self.set_state(JobState::Recovering, Some(why));
                }
                self.next_start = cluster.now() + RETRY;
                self.on_started();
                return Ok(());
            }
            claimed => claimed?,
        }
        if let Some(why) = &self.setup.checkpoints.damage {
            cluster.say(Level::Warning, &format!("{why}. The job goes on from the checkpoint before."));
        }

        let (plan, adopting) = (&mut self.job.plan, !self.setup.survivors.is_empty());
        let mut worker_set = WorkerSet::new(
            Epoch::claimed_as(self.setup.checkpoints.last_number()),
            std::mem::take(&mut self.setup.survivors),
        );
        if !adopting {
            worker_set.staff(plan, cluster);
        }
        let workers = worker_set.staying();
        let absent = plan.pins.values().find(|pin| workers.iter().all(|(_, supervisor)| supervisor != *pin));
        if workers.is_empty() || absent.is_some() {
            worker_set.release_all(cluster);
            return Err(no_room(absent.map(String::as_str)));
        }
        plan.job.cores = plan.job.limits.max_cores.unwrap_or(worker_set.cores());
        self.advisor.begin(plan, cluster);
        let known = self.job.sizing.clone().or_else(|| self.advisor.first_sizing(plan, cluster));
        let sizing = plan.job.with_pins(&known.unwrap_or_else(|| plan.job.initial_sizing()));
        let layout = Layout { plan, sizing: &sizing, workers: &workers };
        let homes = layout.homes(&[], &self.report_builder.rows_out());
        let job_assignment = JobAssignment {
            epoch: self.job.epoch,
            origin: self.origin.unwrap_or(cluster.now()),
            sizing: sizing.clone(),
            ownerships: homes
                .iter()
                .enumerate()
                .map(|(at, home)| Ownership::spread(&layout.seats(at, *home)))
                .collect(),
            checkpoint: self.job.epoch.claim(),
        };
        let storage = self.setup.keeps_state.then(|| self.setup.checkpoints.storage.url().to_owned());
        let mut attempt = Attempt::new(worker_set, job_assignment, storage);
        if adopting {
            attempt.adopt(cluster);
        }
        self.running = Some((attempt, SizingController::new(&self.advisor, &self.job.plan, cluster.now())));
        Ok(())
    }

    /// Fences every other master, and reads the checkpoint to start from.
    fn claim(&mut self, cluster: &mut dyn Cluster) -> Result<()> {
        let adopting = !self.setup.survivors.is_empty();
        // Jobs of a lower priority make room only for one that is known to want it.
        cluster.ask_for(self.job.plan.job.workers, &self.job.plan.job.limits);
        // A change goes ahead even without room, so that it can fail and be undone.
        if !adopting && self.change.is_none() {
            let mut wanted = self
                .job
                .plan
                .pins
                .values()
                .map(|pin| Some(pin.as_str()))
                .chain(self.job.plan.pins.is_empty().then_some(None));
            wanted
                .try_for_each(|place| if cluster.has_room(place) { Ok(()) } else { Err(no_room(place)) })?;
        }
        cluster.check_lead()?;
        let (nonce, current, change) = (cluster.nonce(), &self.job, &self.change);
        self.job = self.setup.checkpoints.claim(nonce, |found, number| {
            let found =
                found.ok_or_else(|| Error::Final("the job's checkpoints have been removed".into()))?;
            let snapshot = match change {
                Some(Change::To(plan)) => found.carried_to(Plan::clone(plan), nonce).0,
                Some(Change::Back) => found.proven(),
                // The plan may have been rescaled since its last checkpoint.
                None if found.plan.digest == current.plan.digest => {
                    JobSnapshot { plan: current.plan.clone(), sizing: current.sizing.clone(), ..found }
                }
                // Only the checkpoint before a change could be read.
                None => found.carried_to(current.plan.clone(), nonce).0,
            };
            Result::Ok(JobSnapshot {
                epoch: if adopting { snapshot.epoch } else { Epoch::claimed_as(number) },
                ..snapshot
            })
        })?;
        if self.change.take().is_some() {
            self.origin = None;
            self.report_builder.decision_log.interrupt();
        }
        self.report_builder.fit(&self.job.plan.topology);
        Ok(())
    }

    pub(super) fn fail(&mut self, error: Error, cluster: &mut dyn Cluster) {
        let restoring = self.running.as_ref().is_some_and(|(attempt, _)| !attempt.has_begun());
        let on_trial = self.job.rollback.is_some() && self.change.is_none();
        let delay = match &error {
            Error::OutputClosed => return self.end(JobState::Stopped, cluster),
            Error::Damaged(why) if restoring => {
                self.setup.checkpoints.distrust(&self.job, why.clone());
                Ok(Duration::ZERO)
            }
            // The newer copy clears this one's files away, which is how this one may first hear of it.
            _ if !self.is_supervised()
                && self.running.is_some()
                && self.setup.checkpoints.is_taken_over() =>
            {
                Err(self.setup.checkpoints.taken_over())
            }
            _ if !self.is_supervised() => Err(error.to_string()),
            _ if on_trial => {
                cluster.say(Level::Warning, "The changed job has failed, so the old one runs again.");
                self.on_rolling_back(&error);
                self.change = Some(Change::Back);
                Ok(Duration::ZERO)
            }
            _ => self.restart_policy.note(&error, cluster.now()),
        };
        self.report_builder.add_failure(error.to_string(), cluster.now());
        match delay {
            Ok(delay) => {
                if self.is_supervised() {
                    let when = if delay.is_zero() { "now".into() } else { format!("in {}", span(delay)) };
                    cluster.say(Level::Warning, &format!("Recovering {when}, because {error}."));
                }
                self.abandon(cluster);
                self.report_builder.report.restarts += 1;
                self.next_start = cluster.now() + delay;
                self.set_state(JobState::Recovering, Some(error.to_string()));
                self.on_interrupted(cluster);
            }
            Err(message) => {
                let cause = self.setup.checkpoints.damage.as_ref().filter(|why| !message.contains(*why));
                self.report_builder.report.error =
                    Some(cause.map_or_else(|| message.clone(), |why| format!("{why}; and {message}")));
                self.end(JobState::Failed, cluster);
            }
        }
    }

    /// Lets the workers go, as they are.
    pub(super) fn abandon(&mut self, cluster: &mut dyn Cluster) {
        self.satisfied.clear();
        self.setup.survivors.drain(..).for_each(|(worker, ..)| cluster.release(worker));
        if let Some((attempt, _)) = self.running.take() {
            attempt.worker_set.release_all(cluster);
            self.report_builder.rest();
            cluster.sweep();
        }
    }
}

fn no_room(supervisor: Option<&str>) -> Error {
    Error::Unavailable(match supervisor {
        Some(name) => format!("a component is pinned to {name}, and no such supervisor has a free slot"),
        None => "no supervisor has a free slot; start one, or stop another job".into(),
    })
}
