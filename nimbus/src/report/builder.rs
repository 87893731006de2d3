//! Adds measurements up into a job's report.

use std::time::Duration;

use isobar_coordination::{Counters, JobAssignment, Latencies, Measurement, TaskMeasurement};
use isobar_dataflow::{ComponentId, Moment, Role, Topology, Watermark};
use isobar_operator_state::StateSize;
use isobar_protocol::{RowCounts, Status};

use crate::checkpoints::snapshot::JobSnapshot;
use crate::master::attempt::Attempt;
use crate::master::rounds::Round;
use crate::report::decision_log::DecisionLog;
use crate::report::health_monitor::HealthMonitor;
use crate::report::slo_tracker::SloTracker;
use crate::report::{
    CheckpointReport, ComponentReport, ExecutorReport, FailureReport, LatencyReport, Outline,
    ReconfigurationReport, Shape, WorkerReport, keep_latest, milliseconds,
};
use crate::scheduling::cluster::{Cluster, Level};
use crate::{Plan, Report};

/// A report keeps this many of the latest reconfigurations.
const MAX_RECONFIGURATIONS: usize = 10_000;
const MAX_CHECKPOINTS: usize = 10;
const MAX_FAILURES: usize = 10;

pub struct ReportBuilder {
    pub report: Report,
    pub decision_log: DecisionLog,
    pub slo_tracker: SloTracker,
    health_monitor: HealthMonitor,
    /// Whether row counts are those in the job's state, in which no replayed row counts twice.
    cumulative: bool,
    totals: Vec<Counters>,
    latencies: Latencies,
    last_measured: Moment,
}

impl ReportBuilder {
    pub fn new(name: &str, topology: &Topology, cumulative: bool) -> Self {
        let mut report_builder = Self {
            report: Report::new(name),
            decision_log: DecisionLog::default(),
            slo_tracker: SloTracker::default(),
            health_monitor: HealthMonitor::default(),
            cumulative,
            totals: Vec::new(),
            latencies: Latencies::default(),
            last_measured: Moment::default(),
        };
        report_builder.fit(topology);
        report_builder
    }

    /// Starts the components' accounts afresh, if they are not those of this topology.
    pub fn fit(&mut self, topology: &Topology) {
        let names = topology.components.iter().map(|component| &component.name);
        if !names.clone().eq(self.report.components.iter().map(|component| &component.id)) {
            self.totals = vec![Counters::default(); topology.components.len()];
            self.report.components =
                names.map(|id| ComponentReport { id: id.clone(), ..Default::default() }).collect();
        }
        for (shown, component) in self.report.components.iter_mut().zip(&topology.components) {
            shown.outline = Outline::new(topology, component).into();
        }
    }

    /// Shows an attempt that has not been measured yet.
    pub fn begin(&mut self, attempt: &Attempt, job: &JobSnapshot, now: Duration) {
        self.last_measured = Moment(now.saturating_sub(attempt.job_assignment.origin));
        (self.decision_log.origin, self.health_monitor) =
            (attempt.job_assignment.origin, HealthMonitor::default());
        if self.cumulative {
            self.totals
                .iter_mut()
                .zip(&job.components)
                .for_each(|(totals, state)| totals.rows = state.task_progress.counts);
        }
        for shown in &mut self.report.components {
            (shown.pinned_to, shown.tasks) = (job.plan.pins.get(&shown.id).cloned(), Vec::new());
        }
        self.show_totals(&job.plan.topology, attempt);
        self.list_workers(attempt);
        self.review(&job.plan);
    }

    /// Shows what the plan asks for, and how the last measurement stands against that.
    pub fn review(&mut self, plan: &Plan) {
        self.report.objective = plan.job.objective.into();
        for (shown, stage) in self.report.components.iter_mut().zip(&plan.job.stages) {
            shown.executors_pinned = stage.pinned.is_some();
        }
        self.health_monitor.write(plan, &mut self.report);
    }

    /// Shows that nothing runs.
    pub fn rest(&mut self) {
        let report = &mut self.report;
        (report.workers, report.bottleneck, report.usage.used, report.usage.reserved) = Default::default();
        report.components.iter_mut().for_each(|shown| shown.vitals = Default::default());
    }

    pub fn state(&self, component: ComponentId) -> StateSize {
        let tasks = self.report.components[component.0].tasks.iter();
        tasks.map(|task| StateSize { keys: task.state_keys, bytes: task.state_bytes }).sum()
    }

    pub fn rows_out(&self) -> Vec<u64> {
        self.totals.iter().map(|totals| totals.rows.rows_out).collect()
    }

    pub fn add_reconfiguration(&mut self, record: ReconfigurationReport) {
        let record = ReconfigurationReport {
            at_unix_s: self.decision_log.origin.as_secs_f64() + record.at_s,
            ..record
        };
        self.report.reconfigurations.push(record.into());
        keep_latest(&mut self.report.reconfigurations, MAX_RECONFIGURATIONS);
        self.report.reconfiguration_count += 1;
    }

    pub fn add_checkpoint(&mut self, saved: &JobSnapshot, began: Duration, now: Duration) {
        let extents = saved.components.iter().flat_map(|state| &state.extents);
        let record = CheckpointReport {
            number: saved.taken.0,
            at_unix_s: now.as_secs_f64(),
            duration_ms: milliseconds(now - began),
            bytes: extents.map(|extent| extent.end - extent.start).sum(),
        };
        self.report.checkpoints.push(record);
        keep_latest(&mut self.report.checkpoints, MAX_CHECKPOINTS);
    }

    pub fn add_failure(&mut self, error: String, now: Duration) {
        self.report.failures.push(FailureReport { at_unix_s: now.as_secs_f64(), error });
        keep_latest(&mut self.report.failures, MAX_FAILURES);
    }

    pub fn list_workers(&mut self, attempt: &Attempt) {
        let workers = attempt.worker_set.members.iter().map(|(id, member)| WorkerReport {
            id: id.to_string(),
            supervisor: member.seat.supervisor.clone(),
            rss_bytes: member.usage.rss_bytes,
        });
        self.report.workers = workers.collect();
    }

    /// Returns the length of the interval that was measured.
    pub fn record(&mut self, round: &Round, attempt: &Attempt, topology: &Topology) -> Duration {
        let measurement = &round.sum;
        let interval = measurement.at - self.last_measured;
        self.last_measured = self.last_measured.max(measurement.at);
        self.health_monitor.note(interval.as_secs_f64(), measurement.usage);
        let per_second = |amount: f64| amount / interval.as_secs_f64().max(1e-6);
        let executor = |TaskMeasurement { task, counters, gauges, .. }: &TaskMeasurement| ExecutorReport {
            worker: attempt.job_assignment.ownerships[task.component.0]
                .worker_of(task.index)
                .map(|it| it.to_string()),
            rows_in_per_second: per_second(counters.rows.rows_in as f64),
            rows_out_per_second: per_second(counters.rows.rows_out as f64),
            busy: per_second(counters.busy.as_secs_f64()),
            queued_rows: gauges.queued_rows,
            state_keys: gauges.state.keys,
            state_bytes: gauges.state.bytes,
            backpressured: per_second(counters.backpressured.as_secs_f64()),
            watermark_unix_s: Some(gauges.progress.watermark)
                .filter(|it| ![Watermark::START, Watermark::END].contains(it))
                .map(|it| it.0 as f64 / 1e6),
        };
        let (report, mut rows_read) = (&mut self.report, 0);
        for ((id, component), totals) in topology.iter().zip(&mut self.totals) {
            let (tasks, mut counts) =
                (measurement.tasks.iter().filter(|it| it.task.component == id), RowCounts::default());
            for TaskMeasurement { counters, gauges, .. } in tasks.clone() {
                *totals += *counters;
                counts += gauges.counts;
                rows_read += if component.is_spout() { counters.rows.rows_in } else { 0 };
            }
            if self.cumulative && !round.disturbed {
                totals.rows = counts;
            }
            let shown = &mut report.components[id.0];
            shown.backlog_rows = tasks.clone().filter_map(|it| it.gauges.backlog_rows).max();
            shown.tasks = tasks.filter(|it| !it.retired).map(executor).collect();
        }
        report.rows_per_second = per_second(rows_read as f64);
        report.elapsed_seconds = self.last_measured.0.as_secs_f64();
        report.cpu_seconds += measurement.usage.cpu.as_secs_f64();
        report.peak_rss_bytes = report.peak_rss_bytes.max(measurement.usage.peak_rss_bytes);
        self.latencies.merge(&measurement.latencies);
        report.latency_ms = summarise(&self.latencies).unwrap_or_default();
        report.recent_latency_ms = summarise(&measurement.latencies).unwrap_or(report.recent_latency_ms);
        report.watermark_held_by = watermark_holder(measurement, topology);
        self.show_totals(topology, attempt);
        self.list_workers(attempt);
        interval
    }

    /// Shows what each component is waiting for, and says so when that begins and ends. Returns whether any is.
    pub fn note_troubles(&mut self, measurement: &Measurement, cluster: &mut dyn Cluster) -> bool {
        for (at, ComponentReport { id, trouble, .. }) in self.report.components.iter_mut().enumerate() {
            let tasks = measurement.tasks.iter().filter(|it| it.task.component.0 == at);
            let before = std::mem::replace(trouble, tasks.filter_map(|it| it.trouble.clone()).next());
            match (before, trouble) {
                (None, Some(now)) => {
                    cluster.say(Level::Warning, &format!("{id} waits and tries again: {now}."))
                }
                (Some(_), None) => cluster.say(Level::Info, &format!("{id} goes on.")),
                _ => {}
            }
        }
        self.report.components.iter().any(|it| it.trouble.is_some())
    }

    fn show_totals(&mut self, topology: &Topology, attempt: &Attempt) {
        let JobAssignment { sizing, ownerships, .. } = &attempt.job_assignment;
        let (report, mut all) = (&mut self.report, RowCounts::default());
        report.shape = Shape::new(topology, &sizing.on_workers(attempt.worker_set.members.len()));
        for (((id, component), totals), shown) in
            topology.iter().zip(&self.totals).zip(&mut report.components)
        {
            all += RowCounts {
                rows_in: if component.is_spout() { totals.rows.rows_in } else { 0 },
                ..totals.rows
            };
            let together = component
                .inputs
                .iter()
                .all(|it| ownerships[it.from.0].workers().eq(ownerships[id.0].workers()));
            shown.executors = sizing.executors[id.0];
            shown.fused = sizing.fused[id.0] && together;
            (shown.rows_in, shown.rows_out) = (totals.rows.rows_in, totals.rows.rows_out);
            shown.busy_seconds = totals.busy.as_secs_f64();
            shown.cpu_seconds = totals.cpu.as_secs_f64();
            shown.backpressured_seconds = totals.backpressured.as_secs_f64();
        }
        (report.rows_in, report.rows_out) = (all.rows_in, all.written_rows);
        (report.late_rows, report.bad_rows) = (all.late_rows, all.bad_rows);
        report.future_rows = all.future_rows;
        report.lost_rows = all.lost_rows;
    }
}

fn summarise(latencies: &Latencies) -> Option<LatencyReport> {
    Some(LatencyReport {
        mean: milliseconds(latencies.mean()?),
        p50: milliseconds(latencies.quantile(0.5)?),
        p99: milliseconds(latencies.quantile(0.99)?),
    })
}

fn watermark_holder(measurement: &Measurement, topology: &Topology) -> Option<String> {
    let holding = measurement.tasks.iter().filter(|TaskMeasurement { task, gauges, retired, .. }| {
        matches!(topology[task.component].role, Role::Spout { event_time: Some(_) })
            && matches!(gauges.progress.status, Status::Active | Status::Halted)
            && !retired
    });
    holding.min_by_key(|it| it.gauges.progress.watermark).map(|it| topology[it.task.component].name.clone())
}
