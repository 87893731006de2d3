//! Shows the jobs that are steered on another engine, in the dashboard and the metrics.

use isobar_nimbus::master::unix_time;
use isobar_nimbus::report::{
    ComponentReport, Health, InputOutline, Kind, MAX_DECISIONS, Outline, ReconfigurationReport, Resources,
    Shape, Vitals, keep_latest,
};
use isobar_nimbus::{CandidateReport, DecisionReport, Fate, JobState, Report};
use isobar_optimizer::{Assessment, Job, Policy, Sample, Sizing, Stage, StageSample};

use crate::api;
use crate::backend::JobBackend;
use crate::job_handle::{JobHandle, SharedJobs};
use crate::listener::HttpListener;

/// A job counts as keeping up while rows arrive at most this many times as fast as it reads them, since the
/// two rates are measured apart.
const RATE_TOLERANCE: f64 = 1.05;

/// The reports of jobs on Flink or Storm, by name. A job appears when something is first shown of it.
#[derive(Clone, Default)]
pub struct ExternalJobs {
    shown: SharedJobs,
    /// Those that have gone, and may come back with a new id.
    absent: SharedJobs,
}

impl ExternalJobs {
    /// Starts to serve, with no jobs yet.
    pub fn open(listener: HttpListener) -> Self {
        let external_jobs = Self::default();
        api::serve_backend(JobBackend::External(external_jobs.shown.clone()), listener);
        external_jobs
    }

    /// Hides each job that is not present. Its history is kept for as long as it may return.
    pub fn retain(&self, is_present: impl Fn(&str) -> bool, may_return: impl Fn(&str) -> bool) {
        let gone = Vec::from_iter(self.shown.lock().extract_if(.., |name, _| !is_present(name)));
        let mut absent = self.absent.lock();
        absent.extend(gone);
        absent.retain(|name, _| may_return(name));
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Report)) {
        let returned = self.absent.lock().remove(name);
        let add = || returned.unwrap_or_else(|| JobHandle::unrecorded(name, name.to_owned()));
        let job = self.shown.lock().entry(name.to_owned()).or_insert_with(add).clone();
        let mut report = job.report.lock().clone();
        edit(&mut report);
        report.health = Health::of(&report);
        job.show(&report);
    }

    /// Shows the job as recovering, for this reason, until its next sample.
    pub fn show_trouble(&self, name: &str, trouble: &str) {
        self.edit(name, |report| {
            report.state = JobState::Recovering;
            report.error = Some(trouble.to_owned());
        });
    }

    /// Shows the policy, which users know as `choice`, and what it has learned.
    pub fn show_optimizer(
        &self,
        name: &str,
        choice: &str,
        advises: bool,
        policy: &dyn Policy,
        warning: Option<String>,
    ) {
        self.edit(name, |Report { optimizer, .. }| {
            optimizer.policy = choice.to_owned();
            optimizer.advises = advises;
            optimizer.warning = warning;
            optimizer.learning = policy.insight().map(Into::into);
        });
    }

    /// Adds one interval to the job's report. A slot stands in for a core, and busy time for its use.
    pub fn show_sample(&self, name: &str, job: &Job, sizing: &Sizing, slots: usize, sample: &Sample) {
        let seconds = sample.interval.as_secs_f64();
        let backlog = sample.overdue(sizing.linger);
        let (arriving, taken) = sample.rates();
        self.edit(name, |report| {
            report.state = JobState::Running;
            report.error = None;
            report.elapsed_seconds = sample.at.as_secs_f64();
            report.due_per_second = arriving;
            report.rows_per_second = taken;
            report.rows_in += (taken * seconds) as u64;
            report.backlog_rows = backlog as u64;
            report.shape = shape(job, sizing);
            report.objective = job.objective.into();
            report.objective_met = arriving <= RATE_TOLERANCE * taken
                && backlog <= arriving * job.objective.latency.as_secs_f64();
            report.components.resize_with(job.stages.len(), Default::default);
            for (at, component) in report.components.iter_mut().enumerate() {
                component.id = job.stages[at].name.clone();
                component.outline = outline(job, &job.stages[at]).into();
                component.executors = sizing.executors[at];
                add_work(component, &sample.stages[at], seconds);
            }
            let busiest = report.components.iter().max_by(|a, b| a.vitals.load.total_cmp(&b.vitals.load));
            report.bottleneck =
                busiest.filter(|_| !report.objective_met).map(|component| component.id.clone());
            add_usage(report, slots, sample);
        });
    }

    /// Records a decision. `from` is given for a move that has taken effect, and not for advice.
    pub fn show_decision(
        &self,
        name: &str,
        job: &Job,
        from: Option<&Sizing>,
        to: &Sizing,
        reason: &str,
        weighed: &[Assessment],
    ) {
        self.edit(name, |report| {
            let candidate =
                |assessment: &Assessment| CandidateReport::of(shape(job, &assessment.sizing), assessment);
            let decision = DecisionReport {
                at_s: report.elapsed_seconds,
                at_unix_s: unix_time().as_secs_f64(),
                fate: if from.is_some() { Fate::CarriedOut } else { Fate::Advised },
                reason: reason.to_owned(),
                to: shape(job, to),
                candidates: weighed.iter().map(candidate).collect(),
                outcome: None,
            };
            if let Some(from) = from {
                let reconfiguration = ReconfigurationReport {
                    at_s: decision.at_s,
                    at_unix_s: decision.at_unix_s,
                    from: shape(job, from),
                    to: decision.to.clone(),
                    reason: reason.to_owned(),
                    ..Default::default()
                };
                report.reconfigurations.push(reconfiguration.into());
                report.reconfiguration_count += 1;
            }
            report.decisions.push(decision.into());
            keep_latest(&mut report.decisions, MAX_DECISIONS);
            keep_latest(&mut report.reconfigurations, MAX_DECISIONS);
        });
    }
}

fn shape(job: &Job, sizing: &Sizing) -> Shape {
    let names = job.stages.iter().map(|stage| stage.name.clone());
    Shape { executors: names.zip(sizing.executors.iter().copied()).collect(), ..Shape::default() }
}

fn outline(job: &Job, stage: &Stage) -> Outline {
    let grouping = if stage.keyed { "by key" } else { "shuffle" };
    let input =
        |from: &usize| InputOutline { from: job.stages[*from].name.clone(), grouping: grouping.into() };
    Outline {
        kind: if stage.inputs.is_empty() { Kind::Spout } else { Kind::Bolt },
        description: Vec::new(),
        inputs: stage.inputs.iter().map(input).collect(),
        max_executors: stage.max_executors,
    }
}

fn add_work(component: &mut ComponentReport, sample: &StageSample, seconds: f64) {
    component.rows_in += sample.rows_in as u64;
    component.rows_out += sample.rows_out as u64;
    component.busy_seconds += sample.busy;
    component.vitals = Vitals {
        rows_in_per_second: sample.rows_in / seconds,
        rows_out_per_second: sample.rows_out / seconds,
        load: sample.busiest / seconds,
        backpressure: 0.0,
        skew: (sample.busiest * component.executors as f64 / sample.busy).max(1.0),
    };
}

/// The report must already say whether the objective was met in this sample.
fn add_usage(report: &mut Report, slots: usize, sample: &Sample) {
    let seconds = sample.interval.as_secs_f64();
    let busy_seconds: f64 = sample.stages.iter().map(|stage| stage.busy).sum();
    let usage = &mut report.usage;
    usage.used = Resources { cores: busy_seconds / seconds, memory_bytes: 0.0 };
    usage.reserved = Resources { cores: slots as f64, memory_bytes: 0.0 };
    usage.peak_reserved = usage.peak_reserved.with(usage.reserved, f64::max);
    usage.used_seconds.cores += usage.used.cores * seconds;
    usage.reserved_seconds.cores += usage.reserved.cores * seconds;
    report.count_time(seconds, !report.objective_met);
}
