//! Takes a job to a new sizing: gets the workers that it needs, places its tasks, and starts the `migration`.
//!
//! A move on the same workers begins at once. Any other is only requested, and begins when the attempt is
//! idle and its new workers have joined. A user's rescale and a drained supervisor take that way too.

use std::collections::BTreeSet;

use isobar_coordination::{JobAssignment, Order};
use isobar_dataflow::{Component, ComponentId, Topology};
use isobar_optimizer::Sizing;
use isobar_protocol::{Outcome, Ownership, Step, WorkerId};
use isobar_types::display::counted;

use super::migration::Migration;
use super::{RECONCILE_INTERVAL, SizingContext, SizingController};
use crate::PolicyChoice;
use crate::cluster::{Cluster, LogLevel};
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

    /// Leaves a sink one task from now on, unless the user has chosen its number.
    pub fn limit_to_one_task(&mut self, sink: ComponentId, context: &mut SizingContext) {
        let plan = &mut context.job.plan;
        let stage = &mut plan.job.stages[sink.0];
        if stage.fixed || stage.pinned.is_some() {
            return;
        }
        stage.max_executors = 1;
        let because = format!("the rows of {} can depend on one another", stage.name);
        context.policy_runner.adapt(plan);
        if context.attempt.job_assignment.sizing.executors[sink.0] > 1 {
            self.request_placement(because);
        }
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
        if self.migration.is_none() && std::mem::take(&mut self.has_quick_batches) {
            let sizing = context.attempt.job_assignment.sizing.clone();
            context.attempt.worker_set.order(&Order::Tune(sizing), context.cluster);
        }
    }

    fn begin_requested(&mut self, because: &str, context: &mut SizingContext) {
        self.is_reported = false;
        let plan = &mut context.job.plan;
        plan.job.cores = plan.job.limits.max_cores.unwrap_or(context.attempt.worker_set.cores());
        context.policy_runner.adapt(plan);
        let current = || context.attempt.job_assignment.sizing.on_workers(plan.job.workers);
        let mut to = self.requested_sizing.take().unwrap_or_else(current);
        let workers = context.attempt.worker_set.staying().len();
        let workers_before = workers_with_tasks(&context.attempt.job_assignment.ownerships).len();
        if workers != workers_before {
            to = plan.job.moved_to(workers, to);
        }
        let to = plan.job.with_pins(&to);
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
        let target = self.place_tasks(&to, first_tasks, context);
        let has_steps = target != context.attempt.job_assignment.ownerships;
        if !has_steps && to == from {
            return;
        }
        let record = describe(&from, &to, &target, because, context);
        log(&record, context.cluster);
        self.migration = Some(Migration { record: Some(record), target });
        self.is_reported = false;
        context.attempt.job_assignment.sizing = to.clone();
        let batch_rows = if has_steps { to.batch_rows.min(self.quick_batch_rows) } else { to.batch_rows };
        self.has_quick_batches = batch_rows < to.batch_rows;
        context.attempt.worker_set.order(&Order::Tune(Sizing { batch_rows, ..to.clone() }), context.cluster);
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
                self.balancer.on_step(step.component, cluster.now());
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
        if let Some(record) = self.migration.take().and_then(|migration| migration.record) {
            report_builder.add_reconfiguration(record);
        }
    }

    /// Each component's ownership under the sizing, on the workers that stay.
    fn place_tasks(
        &self,
        sizing: &Sizing,
        first_tasks: FirstTasks,
        context: &SizingContext,
    ) -> Vec<Ownership> {
        let current = &context.attempt.job_assignment.ownerships;
        let plan = &context.job.plan;
        let workers = context.attempt.worker_set.staying();
        let placement = Placement { plan, sizing, workers: &workers, splits: &self.balancer.splits(current) };
        let mut first_workers: Vec<_> =
            current.iter().filter_map(|ownership| ownership.workers().next()).collect();
        if first_tasks == FirstTasks::MayMove {
            first_workers = placement.first_workers(&first_workers, &context.report_builder.rows_out());
        }
        let ownership = |(id, component): (ComponentId, &Component)| {
            let workers = placement.task_workers(id.0, first_workers[id.0]);
            let is_resized = sizing.executors[id.0] != context.attempt.job_assignment.sizing.executors[id.0];
            let may_stay = !is_resized && first_tasks == FirstTasks::Stay;
            match component.is_spout() {
                false => current[id.0].rescaled(&workers),
                true if may_stay || current[id.0].runs_on(&workers) => current[id.0].clone(),
                true => self.balancer.deal_splits(id, &current[id.0], &workers),
            }
        };
        plan.topology.iter().map(ownership).collect()
    }

    /// Begins to move the key groups of the first component whose tasks have very different loads.
    pub(super) fn rebalance(&mut self, context: &mut SizingContext) {
        let plan = &context.job.plan;
        let JobAssignment { sizing, ownerships, .. } = &context.attempt.job_assignment;
        let may_move_state = matches!(plan.policy, PolicyChoice::Rates | PolicyChoice::Learned)
            && !plan.advises
            && !plan.frozen;
        for (id, component) in plan.topology.iter() {
            let dealt = match component.is_spout() {
                true => self.redeal_splits(id, context),
                false => self.balancer.redeal_keys(id, &ownerships[id.0]).filter(|_| may_move_state),
            };
            let Some(dealt) = dealt else { continue };
            let mut target = ownerships.clone();
            target[id.0] = dealt;
            let record = (!component.is_spout()).then(|| ReconfigurationReport {
                reason: sentence(
                    &format!("dealt the keys of {} anew", component.name),
                    "one executor had much more work than others",
                ),
                ..describe(sizing, sizing, &target, "", context)
            });
            if let Some(record) = &record {
                log(record, context.cluster);
            }
            self.migration = Some(Migration { record, target });
            self.is_reported = false;
            return;
        }
    }

    /// A spout's tasks follow its splits, whatever the policy is, since that is how splits find their readers.
    fn redeal_splits(&self, spout: ComponentId, context: &SizingContext) -> Option<Ownership> {
        let JobAssignment { sizing, ownerships, .. } = &context.attempt.job_assignment;
        let current = &ownerships[spout.0];
        let staying = context.attempt.worker_set.staying();
        let splits = self.balancer.splits(ownerships);
        let placement = Placement { plan: &context.job.plan, sizing, workers: &staying, splits: &splits };
        let workers = placement.task_workers(spout.0, current.workers().next()?);
        let is_chosen = placement.is_chosen(spout.0);
        if is_chosen && workers.len() != current.tasks().len() {
            return Some(self.balancer.deal_splits(spout, current, &workers));
        }
        self.balancer.redeal_splits(spout, current, &workers, !is_chosen, context.cluster.now())
    }
}

fn log(record: &ReconfigurationReport, cluster: &mut dyn Cluster) {
    cluster.log(LogLevel::Info, &format!("[{:6.1} s] {}", record.at_s, record.reason));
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
