//! `/metrics`, for Prometheus.
//!
//! Each scrape is made afresh from the reports, so a series ends with its job, component or supervisor.
//! Labels hold only their names, and never a row, a key or a message.

use std::collections::BTreeMap;

use isobar_nimbus::report::{AccuracyReport, ComponentReport, LatencyReport, Verdict};
use isobar_nimbus::{JobState, Report};
use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};

use crate::api::SupervisorReport;
use crate::backend::JobBackend;

/// Prometheus keeps `job` for itself.
const JOB_LABEL: &str = "job_name";

/// A name, which ends in `_total` if it is a counter's; its help; and its value, if it has one now.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[rustfmt::skip]
const JOB_METRICS: &[Metric<Report>] = &[
    ("job_rows_in_total", "Rows that the sources released.", |job| Some(job.rows_in as f64)),
    ("job_rows_out_total", "Rows that the sinks wrote.", |job| Some(job.rows_out as f64)),
    ("job_late_rows_total", "Rows that came after their window had closed.", |job| Some(job.late_rows as f64)),
    ("job_bad_rows_total", "Rows that could not be read.", |job| Some(job.bad_rows as f64)),
    ("job_future_rows_total", "Rows dated too far past the clock to move a watermark.", |job| Some(job.future_rows as f64)),
    ("job_lost_rows_total", "Rows that a source dropped before they were read.", |job| Some(job.lost_rows as f64)),
    ("job_backlog_rows", "Rows that are overdue at the sources.", |job| Some(job.backlog_rows as f64)),
    ("job_objective_latency_seconds", "The latency objective.", |job| Some(job.objective.latency_ms / 1e3)),
    ("job_objective_met", "Whether the latency objective has held lately.", |job| flag(job.objective_met)),
    ("job_measured_seconds_total", "Time in which the job ran, or should have.", |job| Some(job.usage.seconds)),
    ("job_missed_seconds_total", "Time in which it missed its objective, or was down.", |job| Some(job.usage.missed_seconds)),
    ("job_machine_seconds_total", "Time for which it held each machine.", |job| Some(job.usage.machine_seconds)),
    ("job_cpu_seconds_total", "CPU time of its workers.", |job| Some(job.cpu_seconds)),
    ("job_memory_bytes", "Resident memory of its workers.", |job| Some(job.usage.used.memory_bytes)),
    ("job_reserved_cores", "A core for each executor, up to its cores.", |job| Some(job.usage.reserved.cores)),
    ("job_reserved_memory_bytes", "Its limit, or else its peak.", |job| Some(job.usage.reserved.memory_bytes)),
    ("job_workers", "Its worker processes.", |job| Some(job.workers.len() as f64)),
    ("job_executors", "Its executors, where fused components share one.", |job| Some(job.executors() as f64)),
    ("job_restarts_total", "Times that it went back to a checkpoint.", |job| Some(job.restarts as f64)),
    ("job_reconfigurations_total", "Changes of its configuration.", |job| Some(job.reconfiguration_count as f64)),
    ("job_optimizer_frozen", "Whether its optimizer is paused.", |job| flag(job.optimizer.frozen)),
    ("job_optimizer_warning", "Whether the objective is out of reach.", |job| flag(job.optimizer.warning.is_some())),
    ("job_accuracy_ratio", "Its least accurate parameter, from 1 (all) to 0.", |job| Some(job.accuracy_left())),
    ("job_checkpoint_timestamp_seconds", "When its last checkpoint ended.", |job| Some(job.checkpoints.last()?.at_unix_s)),
    ("job_checkpoint_duration_seconds", "How long that took.", |job| Some(job.checkpoints.last()?.duration_ms / 1e3)),
    ("job_checkpoint_bytes", "The keyed state in it.", |job| Some(job.checkpoints.last()?.bytes as f64)),
];

#[rustfmt::skip]
const COMPONENT_METRICS: &[Metric<ComponentReport>] = &[
    ("component_executors", "The component's executors.", |component| Some(component.executors as f64)),
    ("component_rows_in_total", "Rows that it took.", |component| Some(component.rows_in as f64)),
    ("component_rows_out_total", "Rows that it passed on.", |component| Some(component.rows_out as f64)),
    ("component_busy_seconds_total", "Time that its executors worked.", |component| Some(component.busy_seconds)),
    ("component_backpressured_seconds_total", "Time that they waited for room.", |component| Some(component.backpressured_seconds)),
    ("component_load_ratio", "The share of the time that its busiest executor works.", |component| Some(component.vitals.load)),
    ("component_skew_ratio", "The most rows of one executor, over the mean.", |component| Some(component.vitals.skew)),
    ("component_state_bytes", "Its keyed state.", |component| Some(component.tasks.iter().map(|task| task.state_bytes).sum::<u64>() as f64)),
    ("component_state_keys", "The keys in that.", |component| Some(component.tasks.iter().map(|task| task.state_keys).sum::<u64>() as f64)),
    ("component_backlog_rows", "Rows that wait in a spout's source.", |component| Some(component.backlog_rows? as f64)),
    ("component_held_log_bytes", "The log that a database keeps for a spout.", |component| Some(component.held_log_bytes? as f64)),
    ("component_troubled", "Whether something outside the job is failing it.", |component| flag(component.trouble.is_some())),
    ("component_watermark_timestamp_seconds", "How far its event time has come.", |component| {
        component.tasks.iter().filter_map(|task| task.watermark_unix_s).reduce(f64::min)
    }),
];

#[rustfmt::skip]
const PARAMETER_METRICS: &[Metric<AccuracyReport>] = &[
    ("accuracy_parameter_value", "The value in force of a parameter of accuracy.", |parameter| Some(parameter.value)),
    ("accuracy_parameter_exhausted", "Whether it has nothing more to give.", |parameter| flag(parameter.exhausted)),
];

#[rustfmt::skip]
const SUPERVISOR_METRICS: &[Metric<SupervisorReport>] = &[
    ("supervisor_slots", "The workers that the supervisor has room for.", |supervisor| Some(supervisor.slots as f64)),
    ("supervisor_workers", "Its workers.", |supervisor| Some(supervisor.workers as f64)),
    ("supervisor_drained", "Whether it takes no work.", |supervisor| flag(supervisor.drained)),
    ("supervisor_cores", "Its machine's cores.", |supervisor| Some(supervisor.cores)),
    ("supervisor_used_cores", "The cores that its workers use.", |supervisor| Some(supervisor.used_cores)),
    ("supervisor_memory_bytes", "Its machine's memory.", |supervisor| Some(supervisor.memory_bytes as f64)),
    ("supervisor_used_memory_bytes", "The memory that its workers use.", |supervisor| Some(supervisor.used_memory_bytes as f64)),
    ("supervisor_utilisation_ratio", "U(n), with CPU and memory weighing the same.", |supervisor| Some(supervisor.utilisation)),
];

/// A nimbus that stands by says only that.
pub fn render(backend: &JobBackend) -> Result<String> {
    let mut scrape = Scrape::default();
    let overview = backend.overview();
    scrape.add("leader", "Whether this process is in charge of jobs.", &[], flag(overview.is_ok()))?;
    if let Ok(overview) = overview {
        let present = overview.supervisors.iter().filter(|supervisor| !supervisor.drained).count();
        scrape.add("supervisors", "Supervisors that take work.", &[], Some(present as f64))?;
        let needed = Some(overview.supervisors_needed as f64);
        scrape.add("supervisors_needed", "Supervisors that the jobs need.", &[], needed)?;
        if let Some(scaling) = &overview.scaling {
            let replicas = scaling.replicas.map(|replicas| replicas as f64);
            scrape.add(
                "scaling_replicas",
                "The pods that the supervisors' StatefulSet should have.",
                &[],
                replicas,
            )?;
            scrape.add(
                "scaling_start_seconds",
                "How long a pod takes to come.",
                &[],
                Some(scaling.start_seconds),
            )?;
            scrape.add(
                "scaling_troubled",
                "Whether pods cannot be had.",
                &[],
                flag(scaling.trouble.is_some()),
            )?;
        }
        for supervisor in &overview.supervisors {
            scrape.add_all(SUPERVISOR_METRICS, &[("supervisor", &supervisor.name)], supervisor)?;
        }
    }
    for job in backend.jobs().unwrap_or_default() {
        scrape.add_job(&job.report_with_last(0))?;
    }
    TextEncoder::new().encode_to_string(&scrape.registry.gather())
}

#[derive(Default)]
struct Scrape {
    registry: Registry,
    families: BTreeMap<&'static str, Family>,
}

enum Family {
    Counter(CounterVec),
    Gauge(GaugeVec),
}

type Labels<'a> = [(&'a str, &'a str)];

impl Scrape {
    /// Of a job that has ended, only its state and its health are left.
    fn add_job(&mut self, report: &Report) -> Result<()> {
        let job = (JOB_LABEL, report.name.as_str());
        for state in JobState::ALL {
            let labels = [job, ("state", &state.to_string())];
            self.add("job_state", "Whether the job is in this state.", &labels, flag(report.state == state))?;
        }
        for verdict in Verdict::ALL {
            let labels = [job, ("verdict", &verdict.to_string())];
            self.add(
                "job_health",
                "Whether this is the verdict on the job.",
                &labels,
                flag(report.health.verdict == verdict),
            )?;
        }
        if report.state.is_over() {
            return Ok(());
        }
        self.add_all(JOB_METRICS, &[job], report)?;
        let LatencyReport { mean, p50, p99 } = report.recent_latency_ms;
        for (statistic, ms) in [("mean", mean), ("p50", p50), ("p99", p99)] {
            let help = "From a row's being due to its being written, in the last interval with a row.";
            let seconds = report.recent_latency().map(|_| ms / 1e3);
            self.add("job_latency_seconds", help, &[job, ("statistic", statistic)], seconds)?;
        }
        for component in &report.components {
            let labels = [job, ("component", &component.id)];
            self.add_all(COMPONENT_METRICS, &labels, component)?;
            let is_blamed = flag(report.health.component.as_ref() == Some(&component.id));
            self.add("component_blamed", "Whether the verdict on its job names it.", &labels, is_blamed)?;
            let is_bottleneck = flag(report.bottleneck.as_ref() == Some(&component.id));
            self.add(
                "component_bottleneck",
                "Whether it is what holds its job back.",
                &labels,
                is_bottleneck,
            )?;
        }
        for parameter in &report.accuracy {
            let labels = [job, ("component", &parameter.component), ("parameter", &parameter.name)];
            self.add_all(PARAMETER_METRICS, &labels, parameter)?;
        }
        Ok(())
    }

    fn add_all<T>(&mut self, metrics: &[Metric<T>], labels: &Labels, subject: &T) -> Result<()> {
        for (name, help, value) in metrics {
            self.add(name, help, labels, value(subject))?;
        }
        Ok(())
    }

    fn add(&mut self, name: &'static str, help: &str, labels: &Labels, value: Option<f64>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        let (keys, values): (Vec<_>, Vec<_>) = labels.iter().copied().unzip();
        if !self.families.contains_key(name) {
            let family = self.register(Opts::new(name, help).namespace("isobar"), &keys)?;
            self.families.insert(name, family);
        }
        match &self.families[name] {
            Family::Counter(counters) => counters.get_metric_with_label_values(&values)?.inc_by(value),
            Family::Gauge(gauges) => gauges.get_metric_with_label_values(&values)?.set(value),
        }
        Ok(())
    }

    fn register(&self, options: Opts, keys: &[&str]) -> Result<Family> {
        if options.name.ends_with("_total") {
            let counters = CounterVec::new(options, keys)?;
            self.registry.register(Box::new(counters.clone())).map(|()| Family::Counter(counters))
        } else {
            let gauges = GaugeVec::new(options, keys)?;
            self.registry.register(Box::new(gauges.clone())).map(|()| Family::Gauge(gauges))
        }
    }
}

fn flag(holds: bool) -> Option<f64> {
    Some(f64::from(u8::from(holds)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_backlog_and_accuracy_are_numbers_and_end_with_the_job() {
        let trouble = Some("Kafka does not answer".into());
        let spout = ComponentReport { id: "in".into(), trouble, backlog_rows: Some(7), ..Default::default() };
        let parameter = AccuracyReport {
            steps: 0,
            component: "in".into(),
            name: "skip".into(),
            value: 4.0,
            most_accurate: 1.0,
            least_accurate: 5.0,
            exhausted: false,
        };
        let report = Report { components: vec![spout], accuracy: vec![parameter], ..Report::new("a") };
        let text = |report: &Report| {
            let mut scrape = Scrape::default();
            scrape.add_job(report).unwrap();
            TextEncoder::new().encode_to_string(&scrape.registry.gather()).unwrap()
        };
        for line in [
            r#"isobar_component_troubled{component="in",job_name="a"} 1"#,
            r#"isobar_component_backlog_rows{component="in",job_name="a"} 7"#,
            r#"isobar_accuracy_parameter_value{component="in",job_name="a",parameter="skip"} 4"#,
            r#"isobar_job_accuracy_ratio{job_name="a"} 0.25"#,
        ] {
            assert!(text(&report).lines().any(|shown| shown == line), "{line}");
        }
        assert!(!text(&Report { state: JobState::Stopped, ..report }).contains("component"));
    }
}
