//! Adds measurements up into a job's report.

use std::time::Duration;

use isobar_coordination::{Counters, Latencies, Measurement, TaskMeasurement};
use isobar_dataflow::{Moment, Role, Topology};
use isobar_optimizer::Sizing;
use isobar_protocol::Status;

use crate::report::milliseconds;
use crate::{ComponentReport, ExecutorReport, LatencyReport, Report};

pub struct Ledger {
    pub report: Report,
    totals: Vec<Counters>,
    latencies: Latencies,
    last_measured: Moment,
}

impl Ledger {
    pub fn new(topology: &Topology) -> Self {
        Self {
            report: Report { version: Report::VERSION, ..Report::default() },
            totals: vec![Counters::default(); topology.components.len()],
            latencies: Latencies::default(),
            last_measured: Moment::default(),
        }
    }

    pub fn state_keys(&self) -> u64 {
        self.report.components.iter().flat_map(|component| &component.tasks).map(|task| task.state_keys).sum()
    }

    /// Returns the length of the interval that was measured.
    pub fn record(&mut self, measurement: &Measurement, topology: &Topology, sizing: &Sizing) -> Duration {
        let interval = measurement.at - std::mem::replace(&mut self.last_measured, measurement.at);
        let report = &mut self.report;
        let rows_before = report.rows_in;
        for TaskMeasurement { task, counters, .. } in &measurement.tasks {
            self.totals[task.component.0] += *counters;
            report.rows_in += if topology[task.component].is_spout() { counters.rows_in } else { 0 };
            report.rows_out += counters.written_rows;
            report.late_rows += counters.late_rows;
            report.bad_rows += counters.bad_rows;
        }
        let per_second = |amount: f64| amount / interval.as_secs_f64().max(1e-6);
        report.rows_per_second = per_second((report.rows_in - rows_before) as f64);
        report.elapsed_seconds = report.elapsed_seconds.max(measurement.at.0.as_secs_f64());
        report.cpu_seconds = measurement.cpu.as_secs_f64();
        report.peak_rss_bytes = measurement.peak_rss_bytes;
        self.latencies.merge(&measurement.latencies);
        report.latency_ms = summarise(&self.latencies).unwrap_or_default();
        report.recent_latency_ms = summarise(&measurement.latencies).unwrap_or(report.recent_latency_ms);
        report.watermark_held_by = watermark_holder(measurement, topology);

        let executor = |TaskMeasurement { counters, gauges, .. }: &TaskMeasurement| ExecutorReport {
            rows_in_per_second: per_second(counters.rows_in as f64),
            rows_out_per_second: per_second(counters.rows_out as f64),
            busy: per_second(counters.busy.as_secs_f64()),
            queued_rows: gauges.queued_rows,
            state_keys: gauges.state.keys,
            state_bytes: gauges.state.bytes,
        };
        let components = topology.iter().zip(&self.totals).map(|((id, component), totals)| {
            let executors = sizing.executors[id.0];
            let current = |it: &&TaskMeasurement| it.task.component == id && !it.retired;
            ComponentReport {
                id: component.name.clone(),
                executors,
                fused: sizing.fused[id.0],
                rows_in: totals.rows_in,
                rows_out: totals.rows_out,
                busy_seconds: totals.busy.as_secs_f64(),
                cpu_seconds: totals.cpu.as_secs_f64(),
                backpressured_seconds: totals.backpressured.as_secs_f64(),
                tasks: measurement.tasks.iter().filter(current).map(executor).collect(),
            }
        });
        report.components = components.collect();
        interval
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
    let holding = measurement.tasks.iter().filter(|TaskMeasurement { task, gauges, .. }| {
        matches!(topology[task.component].role, Role::Spout { event_time: Some(_) })
            && matches!(gauges.progress.status, Status::Active | Status::Halted)
    });
    holding.min_by_key(|it| it.gauges.progress.watermark).map(|it| topology[it.task.component].name.clone())
}
