//! Adds measurements up into a job's report.

use std::time::Duration;

use isobar_coordination::{Counters, JobAssignment, Latencies, Measurement, TaskMeasurement};
use isobar_dataflow::{ComponentId, Moment, Role, Topology, Watermark};
use isobar_operator_state::StateSize;
use isobar_optimizer::Sample;
use isobar_protocol::{RowCounts, Status};

use crate::checkpoints::JobSnapshot;
use crate::cluster::{Cluster, LogLevel};
use crate::master::attempt::Attempt;
use crate::report::decision_log::DecisionLog;
use crate::report::load_monitor::{LoadMonitor, needed_machines};
use crate::report::outages::Outages;
use crate::report::slo_tracker::SloTracker;
use crate::report::stalls::Stalls;
use crate::report::{
    CheckpointReport, ComponentReport, ExecutorReport, FailureReport, Health, JobState, LatencyReport,
    Outline, ReconfigurationReport, Shape, Verdict, Vitals, WorkerReport, keep_latest, milliseconds,
};
use crate::sizing::measurement::MeasurementRound;
use crate::{Plan, Report};

/// A report keeps this many of the latest reconfigurations.
const MAX_RECONFIGURATIONS: usize = 10_000;
const MAX_CHECKPOINTS: usize = 10;
const MAX_FAILURES: usize = 10;
/// A shorter interval counts as this many seconds, so that no rate is infinite.
const SHORTEST_INTERVAL_SECONDS: f64 = 1e-6;
/// A watermark counts microseconds.
const MICROS_PER_SECOND: f64 = 1e6;

/// Holds a job's report, and what must be remembered to bring it up to date. It outlasts the job's attempts.
pub struct ReportBuilder {
    pub report: Report,
    pub decision_log: DecisionLog,
    slo_tracker: SloTracker,
    load_monitor: LoadMonitor,
    stalls: Stalls,
    pub outages: Outages,
    /// Whether row counts are those in the job's state, in which no replayed row counts twice.
    cumulative: bool,
    /// By component.
    totals: Vec<Counters>,
    /// Of every row that has been written.
    latencies: Latencies,
    last_measured: Moment,
}

impl ReportBuilder {
    pub fn new(name: &str, topology: &Topology, cumulative: bool) -> Self {
        let mut report_builder = Self {
            report: Report::new(name),
            decision_log: DecisionLog::default(),
            slo_tracker: SloTracker::default(),
            load_monitor: LoadMonitor::default(),
            stalls: Stalls::default(),
            outages: Outages::default(),
            cumulative,
            totals: Vec::new(),
            latencies: Latencies::default(),
            last_measured: Moment::default(),
        };
        report_builder.fit(topology);
        report_builder
    }

    /// Goes on from a report of an earlier master's. The job has been down since `last_seen`, if that is given.
    pub fn inherit(&mut self, past: &Report, last_seen: Option<Duration>) {
        self.report = Report { components: std::mem::take(&mut self.report.components), ..past.continued() };
        self.outages = Outages::after(last_seen);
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
        self.decision_log.origin = attempt.job_assignment.origin;
        self.load_monitor = LoadMonitor::default();
        self.stalls = Stalls::new(&job.plan.topology, now);
        self.outages.count(&mut self.report, now);
        self.outages.note_running(now);
        if self.cumulative {
            for (totals, state) in self.totals.iter_mut().zip(&job.components) {
                totals.rows = state.task_progress.counts;
            }
        }
        for shown in &mut self.report.components {
            shown.pinned_to = job.plan.pins.get(&shown.id).cloned();
            shown.tasks.clear();
        }
        self.show_totals(&job.plan.topology, attempt);
        self.list_workers(attempt);
        self.review(&job.plan);
    }

    /// Shows what the plan asks for, and how the last measurement stands against that.
    pub fn review(&mut self, plan: &Plan) {
        self.report.objective = plan.job.objective.into();
        let planned = plan.job.stages.iter().zip(&plan.topology.components);
        for (shown, (stage, component)) in self.report.components.iter_mut().zip(planned) {
            shown.executors_pinned = stage.pinned.is_some() || component.traits.is_pinned;
        }
        self.load_monitor.write(plan, &mut self.report);
    }

    /// Notes from a round of measurements that the job runs, and what of it stands still.
    pub fn watch(&mut self, measurement: &Measurement, topology: &Topology, now: Duration) {
        self.outages.note_running(now);
        self.stalls.observe(&measurement.tasks, topology, now);
    }

    /// Gives the verdict as of now. Returns whether that has changed the report.
    pub fn judge(&mut self, plan: &Plan, has_workers: bool, now: Duration) -> bool {
        let report = &mut self.report;
        report.revision = plan.versions.revision;
        report.pinned_workers = plan.choices.unpinned_workers.map(|_| plan.job.limits.max_workers);
        let is_down = !has_workers && !report.state.is_over();
        if is_down {
            self.outages.count(report, now);
        }
        let plain = Health::of(report);
        let health =
            match self.stalls.finding(now).filter(|_| has_workers && report.state == JobState::Running) {
                Some(found) if found.verdict == Verdict::Stalled || plain.verdict == Verdict::Ok => found,
                _ if is_down => self.outages.judge(plain, now),
                _ => plain,
            };
        let has_changed = report.health != health;
        report.health = health;
        has_changed || is_down
    }

    /// Clears what holds only while the job has workers.
    pub fn show_nothing_running(&mut self) {
        let report = &mut self.report;
        report.workers.clear();
        report.bottleneck = None;
        report.usage = report.usage.at_rest();
        for shown in &mut report.components {
            shown.vitals = Vitals::default();
        }
    }

    /// The size of a component's state, as last measured.
    pub fn state(&self, component: ComponentId) -> StateSize {
        let tasks = self.report.components[component.0].tasks.iter();
        tasks.map(|task| StateSize { keys: task.state_keys, bytes: task.state_bytes }).sum()
    }

    /// The rows that each component has emitted.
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

    pub fn add_failure(&mut self, error: String, component: Option<ComponentId>, now: Duration) {
        let component = component.map(|id| self.report.components[id.0].id.clone());
        self.report.failures.push(FailureReport { at_unix_s: now.as_secs_f64(), error, component });
        keep_latest(&mut self.report.failures, MAX_FAILURES);
    }

    pub fn list_workers(&mut self, attempt: &Attempt) {
        let workers = attempt.worker_set.members.iter().map(|(id, member)| WorkerReport {
            id: id.to_string(),
            supervisor: member.slot.supervisor.clone(),
            rss_bytes: member.usage.rss_bytes,
            used_cores: 0.0,
        });
        self.report.workers = workers.collect();
    }

    /// Returns the length of the interval that was measured.
    pub fn record(&mut self, round: &MeasurementRound, attempt: &Attempt, topology: &Topology) -> Duration {
        let measurement = &round.sum;
        let interval = measurement.at - self.last_measured;
        self.last_measured = self.last_measured.max(measurement.at);
        self.load_monitor.note(interval.as_secs_f64(), measurement.usage, round.cpu_shares());
        let seconds = interval.as_secs_f64().max(SHORTEST_INTERVAL_SECONDS);
        for (id, _) in topology.iter() {
            self.record_component(id, round, &attempt.job_assignment, seconds);
        }
        let spouts = measurement.tasks.iter().filter(|task| topology[task.task.component].is_spout());
        let rows_read: u64 = spouts.map(|task| task.counters.rows.rows_in).sum();
        let report = &mut self.report;
        report.rows_per_second = rows_read as f64 / seconds;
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

    fn record_component(
        &mut self,
        id: ComponentId,
        round: &MeasurementRound,
        assignment: &JobAssignment,
        seconds: f64,
    ) {
        let tasks = round.sum.tasks.iter().filter(|task| task.task.component == id);
        let totals = &mut self.totals[id.0];
        let mut counts = RowCounts::default();
        for task in tasks.clone() {
            *totals += task.counters;
            counts += task.gauges.counts;
        }
        if self.cumulative && !round.disturbed {
            totals.rows = counts;
        }
        let shown = &mut self.report.components[id.0];
        shown.backlog_rows =
            tasks.clone().filter_map(|task| task.gauges.backlog_rows).reduce(u64::saturating_add);
        shown.held_log_bytes =
            tasks.clone().find_map(|task| task.gauges.held_log_bytes).or(shown.held_log_bytes);
        shown.tasks = tasks
            .filter(|task| !task.retired)
            .map(|task| executor_report(task, assignment, seconds))
            .collect();
    }

    /// Shows how the sample stands against the latency objective.
    pub fn record_slo(&mut self, sample: &Sample, objective: Duration, linger: Duration) {
        self.slo_tracker.record(sample, objective, linger, &mut self.report);
        self.report.usage.needed_machines = needed_machines(&self.report, &sample.room);
    }

    /// Shows what each component is waiting for, and says so when that begins and ends. Returns whether any is.
    pub fn note_troubles(&mut self, measurement: &Measurement, cluster: &mut dyn Cluster) -> bool {
        for (at, ComponentReport { id, trouble, .. }) in self.report.components.iter_mut().enumerate() {
            let tasks = measurement.tasks.iter().filter(|task| task.task.component.0 == at);
            let before = std::mem::replace(trouble, tasks.filter_map(|task| task.trouble.clone()).next());
            match (before, trouble) {
                (None, Some(now)) => {
                    cluster.log(LogLevel::Warning, &format!("{id} waits and tries again: {now}."))
                }
                (Some(_), None) => cluster.log(LogLevel::Info, &format!("{id} goes on.")),
                _ => {}
            }
        }
        self.report.components.iter().any(|component| component.trouble.is_some())
    }

    fn show_totals(&mut self, topology: &Topology, attempt: &Attempt) {
        let JobAssignment { sizing, ownerships, .. } = &attempt.job_assignment;
        let report = &mut self.report;
        let mut all = RowCounts::default();
        report.shape = Shape::new(topology, &sizing.on_workers(attempt.worker_set.members.len()));
        for (((id, component), totals), shown) in
            topology.iter().zip(&self.totals).zip(&mut report.components)
        {
            all += RowCounts {
                rows_in: if component.is_spout() { totals.rows.rows_in } else { 0 },
                ..totals.rows
            };
            let is_beside_its_inputs = component
                .inputs
                .iter()
                .all(|input| ownerships[input.from.0].workers().eq(ownerships[id.0].workers()));
            shown.executors = sizing.executors[id.0];
            shown.fused = sizing.fused[id.0] && is_beside_its_inputs;
            shown.rows_in = totals.rows.rows_in;
            shown.rows_out = totals.rows.rows_out;
            shown.busy_seconds = totals.busy.as_secs_f64();
            shown.cpu_seconds = totals.cpu.as_secs_f64();
            shown.backpressured_seconds = totals.backpressured.as_secs_f64();
        }
        report.rows_in = all.rows_in;
        report.rows_out = all.written_rows;
        report.late_rows = all.late_rows;
        report.bad_rows = all.bad_rows;
        report.future_rows = all.future_rows;
        report.lost_rows = all.lost_rows;
    }
}

fn executor_report(measured: &TaskMeasurement, assignment: &JobAssignment, seconds: f64) -> ExecutorReport {
    let TaskMeasurement { task, counters, gauges, .. } = measured;
    let watermark = gauges.progress.watermark;
    let is_a_time = watermark != Watermark::START && watermark != Watermark::END;
    ExecutorReport {
        worker: assignment.ownerships[task.component.0]
            .worker_of(task.index)
            .map(|worker| worker.to_string()),
        rows_in_per_second: counters.rows.rows_in as f64 / seconds,
        rows_out_per_second: counters.rows.rows_out as f64 / seconds,
        busy: counters.busy.as_secs_f64() / seconds,
        queued_rows: gauges.queued_rows,
        state_keys: gauges.state.keys,
        state_bytes: gauges.state.bytes,
        backpressured: counters.backpressured.as_secs_f64() / seconds,
        watermark_unix_s: is_a_time.then_some(watermark.0 as f64 / MICROS_PER_SECOND),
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
    holding
        .min_by_key(|task| task.gauges.progress.watermark)
        .map(|task| topology[task.task.component].name.clone())
}
