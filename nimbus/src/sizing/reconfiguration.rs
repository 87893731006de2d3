//! Takes a job to a new sizing: gets the workers that it needs, places its tasks, and starts the `migration`.
//!
//! A move on the same workers begins at once. Any other is only requested, and begins when the attempt is
//! idle and its new workers have joined. A user's rescale and a drained supervisor take that way too.

use std::collections::BTreeSet;

use isobar_coordination::Order;
use isobar_dataflow::Topology;
use isobar_optimizer::Sizing;
use isobar_protocol::{Outcome, Ownership, Step, WorkerId};
use isobar_types::display::counted;

use super::migration::Migration;
use super::{RECONCILE_INTERVAL, SizingContext, SizingController};
use crate::cluster::LogLevel;
use crate::master::attempt::Activity;
use crate::master::worker_set::WorkerPhase;
use crate::report::builder::ReportBuilder;
use crate::report::decision_log::sentence;
use crate::report::{ReconfigurationReport, Shape};
use crate::scheduling::placement::Placement;

/// Whether each component's first task, from which its others are dealt, may go to another worker.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FirstTasks {
    Stay,
    MayMove,
}

impl SizingController {
    /// Has the tasks placed anew, under the plan's pins and on as many workers as it asks for.
    pub fn request_placement(&mut self, because: String) {
        self.placement_reason = Some(because);
    }

    /// The same, with another sizing.
    pub fn request_sizing(&mut self, sizing: Sizing, because: String) {
        self.requested_sizing = Some(sizing);
        self.request_placement(because);
    }

    /// Begins the next join or step, if one is needed. The attempt must be idle.
    pub fn advance_reconfiguration(&mut self, context: &mut SizingContext) {
        let now = context.cluster.now();
        if self.migration.is_none() && (self.placement_reason.is_some() || now >= self.next_reconcile) {
            self.next_reconcile = now + RECONCILE_INTERVAL;
            let worker_change = context.attempt.worker_set.reconcile(&context.job.plan, context.cluster);
            self.placement_reason = self.placement_reason.take().or(worker_change);
            if context.attempt.worker_set.phase() < WorkerPhase::Working {
                context.attempt.activity = Activity::Joining;
                return;
            }
            if let Some(because) = self.placement_reason.take() {
                self.begin_requested(&because, context);
            }
        }
        self.begin_next_step(context);
    }

    fn begin_requested(&mut self, because: &str, context: &mut SizingContext) {
        self.is_reported = false;
        let plan = &mut context.job.plan;
        plan.job.cores = plan.job.limits.max_cores.unwrap_or(context.attempt.worker_set.cores());
        context.policy_runner.adapt(plan);
        let current = || context.attempt.job_assignment.sizing.on_workers(plan.job.workers);
        let to = plan.job.with_pins(&self.requested_sizing.take().unwrap_or_else(current));
        self.begin_reconfiguration(to, because, FirstTasks::MayMove, context);
    }

    /// Batching and fusion change at once, with one order. Tasks and state follow step by step.
    pub(super) fn begin_reconfiguration(
        &mut self,
        to: Sizing,
        because: &str,
        first_tasks: FirstTasks,
        context: &mut SizingContext,
    ) {
        let from = context.attempt.job_assignment.sizing.on_workers(to.workers);
        let target = place_tasks(&to, first_tasks, context);
        if target == context.attempt.job_assignment.ownerships && to == from {
            return;
        }
        let record = describe(&from, &to, &target, because, context);
        context.cluster.log(LogLevel::Info, &format!("[{:6.1} s] {}", record.at_s, record.reason));
        self.migration = Some(Migration { record, target });
        self.is_reported = false;
        context.attempt.job_assignment.sizing = to.clone();
        context.attempt.worker_set.order(&Order::Tune(to.clone()), context.cluster);
        context.job.sizing = Some(to);
    }

    fn begin_next_step(&mut self, context: &mut SizingContext) {
        let Some(migration) = &self.migration else { return };
        let SizingContext { attempt, job, report_builder, cluster, .. } = context;
        let state_bytes = |component| report_builder.state(component).bytes;
        match migration.next_step(&job.plan.topology, &attempt.job_assignment.ownerships, state_bytes) {
            Some(step) => {
                if let Some(round) = &mut self.round {
                    round.disturbed = true;
                }
                attempt.begin_step(step, job, *cluster);
            }
            None => self.end_migration(report_builder),
        }
    }

    pub fn on_step(&mut self, step: &Step, outcome: Outcome, topology: &Topology) {
        if let Some(migration) = &mut self.migration {
            migration.on_step(step, outcome, topology);
        }
    }

    /// Ends the migration where it stands, and drops any request that was to follow it.
    pub fn cancel_reconfiguration(&mut self, report_builder: &mut ReportBuilder) {
        self.placement_reason = None;
        self.requested_sizing = None;
        self.end_migration(report_builder);
    }

    fn end_migration(&mut self, report_builder: &mut ReportBuilder) {
        if let Some(migration) = self.migration.take() {
            report_builder.add_reconfiguration(migration.record);
        }
    }
}

/// Each component's ownership under the sizing, on the workers that stay.
fn place_tasks(sizing: &Sizing, first_tasks: FirstTasks, context: &SizingContext) -> Vec<Ownership> {
    let current = &context.attempt.job_assignment.ownerships;
    let placement =
        Placement { plan: &context.job.plan, sizing, workers: &context.attempt.worker_set.staying() };
    let mut first_workers: Vec<_> =
        current.iter().filter_map(|ownership| ownership.workers().next()).collect();
    if first_tasks == FirstTasks::MayMove {
        first_workers = placement.first_workers(&first_workers, &context.report_builder.rows_out());
    }
    current
        .iter()
        .enumerate()
        .map(|(component, ownership)| {
            ownership.rescaled(&placement.task_workers(component, first_workers[component]))
        })
        .collect()
}

/// The report's record of a reconfiguration that has not moved anything yet.
fn describe(
    from: &Sizing,
    to: &Sizing,
    target: &[Ownership],
    because: &str,
    context: &SizingContext,
) -> ReconfigurationReport {
    let SizingContext { attempt, job, report_builder, cluster, .. } = context;
    let topology = &job.plan.topology;
    let workers_before = workers_with_tasks(&attempt.job_assignment.ownerships);
    let workers_after = workers_with_tasks(target);
    let mut changes = Vec::new();
    let resized = job.plan.job.describe_change(from, to);
    if !resized.is_empty() {
        changes.push(resized);
    }
    if workers_before != workers_after || changes.is_empty() {
        changes.push(format!("placed the tasks on {}", counted(workers_after.len(), "worker")));
    }
    ReconfigurationReport {
        at_s: cluster.now().saturating_sub(attempt.job_assignment.origin).as_secs_f64(),
        from: Shape { workers: workers_before.len(), ..Shape::new(topology, from) },
        to: Shape { workers: workers_after.len(), ..Shape::new(topology, to) },
        reason: sentence(&changes.join(", "), because),
        state_keys: topology.iter().map(|(id, _)| report_builder.state(id).keys).sum(),
        ..ReconfigurationReport::default()
    }
}

fn workers_with_tasks(ownerships: &[Ownership]) -> BTreeSet<WorkerId> {
    ownerships.iter().flat_map(Ownership::workers).collect()
}
