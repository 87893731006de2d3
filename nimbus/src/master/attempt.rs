//! One run of a job on one set of workers, and nimbus's side of the protocols: one step or checkpoint at a time.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{JobAssignment, Notice, Order, WorkerAssignment};
use isobar_dataflow::{CheckpointId, Error, Result, Topology};
use isobar_protocol::{
    Barrier, Collector, ComponentState, Coordinator, Next, Outcome, Ownership, Report, Step, TaskId,
    WorkerId, all_tasks,
};

use crate::checkpoints::JobSnapshot;
use crate::cluster::Cluster;
use crate::master::worker_set::{WorkerPhase, WorkerSet};

/// Lasts from a restore, or from taking over a leader's workers, until the job ends or anything fails.
pub struct Attempt {
    pub worker_set: WorkerSet,
    pub job_assignment: JobAssignment,
    pub activity: Activity,
    /// The URL that workers keep state at.
    storage: Option<String>,
    /// The tasks that have passed on their last row.
    finished: BTreeSet<TaskId>,
    /// Whether the spouts have been told to stop.
    pub halted: bool,
    /// Whether the job was drained when the latest checkpoint began.
    pub is_last_checkpoint: bool,
    /// The workers may have saved increments that no manifest names.
    pub needs_full_checkpoint: bool,
}

/// What the attempt waits for. Only an idle one may begin a step, a checkpoint or a join.
pub enum Activity {
    /// Its first workers are being launched and restored.
    Starting,
    /// Asking the workers of an earlier leader how they stand.
    Adopting(BTreeMap<WorkerId, JobAssignment>),
    /// More workers are being launched and restored.
    Joining,
    Idle,
    Step(Coordinator),
    Saving(Barrier, Collector),
    /// With the tasks that have not committed yet.
    Committing(Barrier, BTreeSet<TaskId>),
    /// With the sinks' tasks that have not heard yet that all have committed.
    Announcing(Barrier, BTreeSet<TaskId>),
}

/// The end of an activity.
pub enum Milestone {
    Started,
    Adopted,
    Stepped(Step, Outcome),
    /// The master must store this, and then call [`Attempt::commit`].
    Saved(Barrier, Vec<ComponentState>),
    Committed(Barrier),
}

impl Attempt {
    pub fn new(worker_set: WorkerSet, job_assignment: JobAssignment, storage: Option<String>) -> Self {
        Self {
            worker_set,
            job_assignment,
            activity: Activity::Starting,
            storage,
            finished: BTreeSet::new(),
            halted: false,
            is_last_checkpoint: false,
            needs_full_checkpoint: false,
        }
    }

    /// Asks the workers how they stand, in place of restoring them.
    pub fn adopt(&mut self, cluster: &mut dyn Cluster) {
        self.worker_set.order(&Order::Describe, cluster);
        self.activity = Activity::Adopting(BTreeMap::new());
        self.needs_full_checkpoint = true;
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Idle)
    }

    pub fn has_begun(&self) -> bool {
        !matches!(self.activity, Activity::Starting | Activity::Adopting(_))
    }

    /// Whether every task has passed on its last row.
    pub fn is_drained(&self) -> bool {
        all_tasks(&self.job_assignment.ownerships).all(|task| self.finished.contains(&task))
    }

    /// Whether the tasks are not spread as the sizing says, as when a leader was lost between two steps.
    pub fn is_half_moved(&self, topology: &Topology) -> bool {
        let JobAssignment { sizing, ownerships, .. } = &self.job_assignment;
        let mut bolts = topology.iter().filter(|(_, component)| !component.is_spout());
        let is_uneven = bolts.any(|(id, _)| ownerships[id.0].tasks().len() != sizing.executors[id.0]);
        let has_task = |worker| ownerships.iter().flat_map(Ownership::workers).any(|used| used == worker);
        is_uneven || !self.worker_set.working().all(has_task)
    }

    pub fn halt(&mut self, cluster: &mut dyn Cluster) {
        self.halted = true;
        self.worker_set.order(&Order::Halt, cluster);
    }

    pub fn begin_step(&mut self, step: Step, job: &JobSnapshot, cluster: &mut dyn Cluster) {
        self.activity = Activity::Step(Coordinator::new(
            step.clone(),
            &job.plan.topology,
            &self.job_assignment.ownerships,
        ));
        self.worker_set.order(&Order::Prepare(step), cluster);
    }

    /// `closing` has the sinks close their files, so that all their output is committed with it.
    pub fn begin_checkpoint(
        &mut self,
        checkpoint: CheckpointId,
        closing: bool,
        job: &JobSnapshot,
        cluster: &mut dyn Cluster,
    ) {
        let barrier = Barrier { checkpoint, full: std::mem::take(&mut self.needs_full_checkpoint), closing };
        let mut previous = job.components.clone();
        if barrier.full {
            for state in &mut previous {
                state.extents.clear();
            }
        }
        self.activity = Activity::Saving(barrier, Collector::new(&previous, &self.job_assignment.ownerships));
        self.job_assignment.checkpoint = checkpoint;
        self.worker_set.order(&Order::Checkpoint(barrier), cluster);
    }

    pub fn commit(&mut self, barrier: Barrier, cluster: &mut dyn Cluster) {
        self.activity = Activity::Committing(barrier, all_tasks(&self.job_assignment.ownerships).collect());
        self.worker_set.order(&Order::Commit(barrier.checkpoint), cluster);
    }

    /// Tells the sinks that every task has committed. With no sink, the checkpoint is over at once.
    fn announce(
        &mut self,
        barrier: Barrier,
        topology: &Topology,
        cluster: &mut dyn Cluster,
    ) -> Option<Milestone> {
        let tasks = all_tasks(&self.job_assignment.ownerships);
        let sinks = BTreeSet::from_iter(tasks.filter(|task| topology[task.component].is_sink()));
        if sinks.is_empty() {
            return Some(Milestone::Committed(barrier));
        }
        self.activity = Activity::Announcing(barrier, sinks);
        self.worker_set.order(&Order::Announce(barrier.checkpoint), cluster);
        None
    }

    /// An error ends the attempt. What answers an earlier leader's order is passed over.
    pub fn on_notice(
        &mut self,
        worker: WorkerId,
        notice: Notice,
        job: &JobSnapshot,
        cluster: &mut dyn Cluster,
    ) -> Result<Option<Milestone>> {
        let Some(name) = self.worker_set.name(worker) else { return Ok(None) };
        let mut milestone = None;
        match (notice, &mut self.activity) {
            (Notice::Failed(error) | Notice::TaskFailed(_, error), _) => return Err(error),
            (Notice::Lost(why), _) => return Err(Error::Unavailable(format!("{name} is gone: {why}"))),
            (Notice::PeerDisconnected(peer, why), _) => {
                if let Some(peer) = self.worker_set.name(peer) {
                    return Err(Error::Unavailable(format!("{name} lost touch with {peer}: {why}")));
                }
            }
            (Notice::Finished(task), _) => drop(self.finished.insert(task)),
            (Notice::Ready(address), _) => self.worker_set.on_ready(worker, address),
            (Notice::Restored, _) => self.worker_set.on_restored(worker),
            (Notice::Described(job_assignment), Activity::Adopting(assignments)) => {
                assignments.insert(worker, *job_assignment.ok_or_else(unadoptable)?);
                if assignments.len() == self.worker_set.members.len() {
                    self.job_assignment = agreed_assignment(assignments, job)?;
                    self.worker_set.send_peers(cluster);
                    milestone = Some(Milestone::Adopted);
                }
            }
            (Notice::Step(task, report), _) => milestone = self.on_step_report(task, report, cluster),
            (Notice::Saved(task, number, saved), Activity::Saving(barrier, collector))
                if number == barrier.checkpoint =>
            {
                milestone =
                    collector.on_saved(task, *saved).map(|components| Milestone::Saved(*barrier, components));
            }
            (Notice::Committed(task, number), Activity::Committing(barrier, awaited))
                if number == barrier.checkpoint =>
            {
                let barrier = *barrier;
                let is_last = awaited.remove(&task) && awaited.is_empty();
                milestone = is_last.then(|| self.announce(barrier, &job.plan.topology, cluster)).flatten();
            }
            (Notice::Announced(task, number), Activity::Announcing(barrier, awaited))
                if number == barrier.checkpoint =>
            {
                milestone =
                    (awaited.remove(&task) && awaited.is_empty()).then_some(Milestone::Committed(*barrier));
            }
            _ => {}
        }
        let milestone = milestone.or_else(|| self.advance_new_workers(job, cluster));
        if milestone.is_some() {
            self.activity = Activity::Idle;
        }
        Ok(milestone)
    }

    /// Tells the workers to enter the step's next phase, once every task has reported.
    fn on_step_report(
        &mut self,
        task: TaskId,
        report: Report,
        cluster: &mut dyn Cluster,
    ) -> Option<Milestone> {
        let Activity::Step(coordinator) = &mut self.activity else { return None };
        let next = coordinator.on_report(task, report)?;
        let step = coordinator.step().clone();
        match next {
            Next::Mark => {
                self.worker_set.order(&Order::Mark(step), cluster);
                None
            }
            Next::End(outcome) => {
                self.finished.retain(|task| task.component != step.component || !step.retires(task.index));
                self.job_assignment.ownerships[step.component.0] = step.after.clone();
                self.worker_set.order(&Order::End(step.clone()), cluster);
                Some(Milestone::Stepped(step, outcome))
            }
        }
    }

    /// Takes new workers on to their next phase, once all of them can go.
    fn advance_new_workers(&mut self, job: &JobSnapshot, cluster: &mut dyn Cluster) -> Option<Milestone> {
        let starting = matches!(self.activity, Activity::Starting);
        match self.worker_set.phase() {
            WorkerPhase::Ready => {
                let assignment = WorkerAssignment {
                    topology: job.plan.topology.clone(),
                    job_assignment: self.job_assignment.clone(),
                    checkpoint: if starting { job.components.clone() } else { Vec::new() },
                    origins: job.components.iter().map(Into::into).collect(),
                    storage: self.storage.clone(),
                    pace: job.plan.pace.clone(),
                    threads: 1,
                    memory_bytes: u64::MAX,
                };
                self.worker_set.restore(&assignment, &job.plan, cluster);
                None
            }
            WorkerPhase::Restored => {
                self.worker_set.run(&job.plan, cluster);
                self.activity = Activity::Idle;
                starting.then_some(Milestone::Started)
            }
            _ => None,
        }
    }
}

fn unadoptable() -> Error {
    Error::Unavailable("the last leader left the job in the middle of a change".into())
}

/// The assignment that all workers share, if they are all the workers that the checkpoints came from.
fn agreed_assignment(
    assignments: &BTreeMap<WorkerId, JobAssignment>,
    job: &JobSnapshot,
) -> Result<JobAssignment> {
    let is_sound = |first: &&JobAssignment| {
        first.epoch == job.epoch
            && assignments.values().all(|other| other == *first)
            && first
                .ownerships
                .iter()
                .flat_map(Ownership::workers)
                .all(|worker| assignments.contains_key(&worker))
    };
    assignments.values().next().filter(is_sound).cloned().ok_or_else(unadoptable)
}
