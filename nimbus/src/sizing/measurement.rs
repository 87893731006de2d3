//! Where a decision begins: asks every worker for its metrics, and adds the answers up.
//!
//! A complete round goes into the report and becomes a `sample`, on which the policy makes its `decision`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use isobar_coordination::{Measurement, Order};
use isobar_optimizer::{Sample, WorkerSample};
use isobar_protocol::WorkerId;

use super::shedding::MeasuredJob;
use super::{RECONCILE_INTERVAL, SizingContext, SizingController, migration, sample};
use crate::PolicyChoice;
use crate::cluster::Cluster;
use crate::master::attempt::Activity;
use crate::master::worker_set::{WorkerPhase, WorkerSet};

/// One measurement from each worker.
#[derive(Default)]
pub struct MeasurementRound {
    awaited: BTreeSet<WorkerId>,
    /// Its CPU time is only what was used since the last round.
    pub sum: Measurement,
    /// Each worker's part of that CPU time, and how long its tasks held its threads.
    workers: BTreeMap<WorkerId, (Duration, Duration)>,
    /// Whether a step was in flight, so that some counts may have been seen twice, or not at all.
    pub disturbed: bool,
}

impl MeasurementRound {
    fn begin(worker_set: &WorkerSet, disturbed: bool, cluster: &mut dyn Cluster) -> Self {
        worker_set.order(&Order::Measure, cluster);
        Self { awaited: worker_set.working().collect(), disturbed, ..Self::default() }
    }

    /// Returns whether that completes the round.
    fn add(&mut self, worker: WorkerId, measurement: Measurement, worker_set: &mut WorkerSet) -> bool {
        let Some(member) = worker_set.members.get_mut(&worker) else { return false };
        if !self.awaited.remove(&worker) {
            return false;
        }
        let sum = &mut self.sum;
        let usage = measurement.usage;
        let cpu = usage.cpu.saturating_sub(member.usage.cpu);
        self.workers.insert(worker, (cpu, measurement.thread_time));
        sum.usage.cpu += cpu;
        sum.usage.rss_bytes += usage.rss_bytes;
        sum.usage.peak_rss_bytes += usage.peak_rss_bytes;
        member.usage = usage;
        // A worker that has failed has no clock or tasks to speak of.
        self.disturbed |= measurement.at.0.is_zero();
        sum.at = sum.at.max(measurement.at);
        sum.tasks.extend(measurement.tasks);
        sum.latencies.merge(&measurement.latencies);
        self.awaited.is_empty()
    }

    /// Each worker's part of the CPU time, by its id.
    pub fn cpu_shares(&self) -> BTreeMap<String, f64> {
        let total = self.sum.usage.cpu.max(Duration::from_nanos(1));
        self.workers.iter().map(|(id, (cpu, _))| (id.to_string(), cpu.div_duration_f64(total))).collect()
    }

    /// Brings each worker's gauge up to date, and gives the samples of those that stay.
    fn gauge_workers(&self, interval: Duration, context: &mut SizingContext) -> Vec<WorkerSample> {
        let worker_set = &mut context.attempt.worker_set;
        let mut samples = Vec::new();
        for id in worker_set.staying().into_iter().map(|worker| worker.id) {
            let Some((member, (cpu, thread_time))) =
                worker_set.members.get_mut(&id).zip(self.workers.get(&id))
            else {
                continue;
            };
            let occupied = thread_time.div_f64(member.threads(&context.job.plan) as f64);
            let gauge = &mut member.gauge;
            gauge.observe(interval, *cpu, occupied);
            context.cluster.note_cores(id, gauge.cores());
            samples.push(WorkerSample { cpu: cpu.as_secs_f64(), cores: gauge.cores(), speed: gauge.speed() });
        }
        samples
    }
}

impl SizingController {
    /// Begins a round if one is due, or `at_once`. Returns when to call it again.
    pub fn measure(&mut self, at_once: bool, context: &mut SizingContext) -> Duration {
        let SizingContext { attempt, policy_runner, cluster, .. } = context;
        let now = cluster.now();
        if self.round.is_none() && (at_once || now >= self.next_round) {
            let is_in_step = matches!(attempt.activity, Activity::Step(_));
            self.round = Some(MeasurementRound::begin(&attempt.worker_set, is_in_step, *cluster));
            self.next_round = now + policy_runner.interval();
        }
        let next_reconcile = now + RECONCILE_INTERVAL;
        if self.round.is_some() { next_reconcile } else { self.next_round.min(next_reconcile) }
    }

    /// Returns whether that ended a round. The policy is consulted only if it `may_decide`.
    pub fn on_measured(
        &mut self,
        worker: WorkerId,
        measurement: Measurement,
        may_decide: bool,
        context: &mut SizingContext,
    ) -> bool {
        let worker_set = &mut context.attempt.worker_set;
        let Some(round) = self.round.take_if(|round| round.add(worker, measurement, worker_set)) else {
            return false;
        };
        self.on_round(&round, may_decide, context);
        true
    }

    fn on_round(&mut self, round: &MeasurementRound, may_decide: bool, context: &mut SizingContext) {
        let interval = context.report_builder.record(round, context.attempt, &context.job.plan.topology);
        let worker_samples = round.gauge_workers(interval, context);
        let SizingContext { attempt, job, report_builder, cluster, .. } = context;
        let plan = &job.plan;
        // Pins may keep more workers than the job asks for, and those are not the policy's to give back.
        let workers = attempt.worker_set.staying().len().min(plan.job.workers);
        let sizing = attempt.job_assignment.sizing.on_workers(workers);
        self.key_spread.observe(&round.sum, &plan.topology);
        let splits = self.balancer.splits(&attempt.job_assignment.ownerships);
        let indivisible = self.key_spread.indivisible(&plan.topology, &splits);
        let sample = Sample {
            origin: attempt.job_assignment.origin,
            room: cluster.available(&plan.job.limits),
            workers: worker_samples,
            ..sample::sample(&round.sum, interval, plan, &sizing, &indivisible)
        };
        report_builder.watch(&round.sum, &plan.topology, cluster.now());
        report_builder.record_slo(&sample, plan.job.objective.latency, sizing.linger);
        attempt.worker_set.limit_memory(plan, *cluster);

        let is_settled = !self.is_moving() && attempt.worker_set.phase() == WorkerPhase::Working;
        self.is_reported = is_settled && !round.disturbed;
        // Only now has the last of their work been counted.
        if self.is_reported && attempt.worker_set.has_leaving() && !attempt.halted {
            attempt.worker_set.release_leaving(*cluster);
            report_builder.list_workers(attempt);
        }

        // Waiting for a service that is down looks like work, and would teach the policy nonsense.
        let is_troubled = report_builder.note_troubles(&round.sum, *cluster);
        let is_representative = !is_troubled && !attempt.halted && !attempt.is_drained();
        if self.is_reported && is_representative {
            self.quick_batch_rows = migration::quick_batch_rows(&sample, sizing.batch_rows);
            self.balancer.observe(&round.sum, interval, &plan.topology);
            let measured = MeasuredJob { plan, sizing: &sizing, sample: &sample, measurement: &round.sum };
            self.shedder.observe(&measured, *cluster);
        }
        // Every round says it again, since a worker may have joined.
        for (component, value) in self.shedder.values() {
            attempt.worker_set.order(&Order::Adapt(component, value), *cluster);
        }
        report_builder.report.accuracy = self.shedder.report(plan);

        // A drill does not look at the sample.
        let is_usable = !round.disturbed || matches!(plan.policy, PolicyChoice::Drill { .. });
        if is_settled && may_decide && is_representative && is_usable {
            self.decide(&sample, sizing, context);
            if self.is_reported && !self.is_moving() {
                self.rebalance(context);
            }
        }
    }
}
