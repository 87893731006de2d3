//! Shows the jobs that are steered on another engine, in the dashboard and the metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use isobar_nimbus::master::driver::unix_time;
use isobar_nimbus::report::decision_log::MAX_DECISIONS;
use isobar_nimbus::report::{
    ComponentReport, InputOutline, Kind, Outline, ReconfigurationReport, Resources, Shape, Vitals,
    keep_latest,
};
use isobar_nimbus::{CandidateReport, DecisionReport, Fate, JobState, Report};
use isobar_optimizer::{Assessment, Job, Policy, Sample, Sizing, Stage, StageSample};
use parking_lot::Mutex;

use crate::{Hosted, HttpListener, JobBackend, api};

type Jobs = Arc<Mutex<BTreeMap<String, Arc<Hosted>>>>;

#[derive(Clone, Default)]
pub struct ExternalJobs {
    pub(super) shown: Jobs,
    /// Those that have gone, and may come back with a new id.
    absent: Jobs,
}

impl ExternalJobs {
    pub fn open(listener: HttpListener) -> Self {
        let external_jobs = Self::default();
        api::serve_backend(JobBackend::Steered(external_jobs.clone()), listener);
        external_jobs
    }

    pub fn retain(&self, is_present: impl Fn(&str) -> bool, may_return: impl Fn(&str) -> bool) {
        let gone = Vec::from_iter(self.shown.lock().extract_if(.., |name, _| !is_present(name)));
        let mut absent = self.absent.lock();
        absent.extend(gone);
        absent.retain(|name, _| may_return(name));
    }

    fn edit(&self, name: &str, edit: impl FnOnce(&mut Report)) {
        let job = self.absent.lock().remove(name);
        let job = || job.unwrap_or_else(|| Hosted::unrecorded(name, name.to_owned()));
        let job = self.shown.lock().entry(name.to_owned()).or_insert_with(job).clone();
        let mut report = job.report.lock().clone();
        edit(&mut report);
        job.show(&report);
    }

    pub fn show_trouble(&self, name: &str, trouble: &str) {
        self.edit(name, |report| {
            (report.state, report.error) = (JobState::Recovering, Some(trouble.to_owned()))
        });
    }

    pub fn show_optimizer(
        &self,
        name: &str,
        choice: &str,
        advises: bool,
        policy: &dyn Policy,
        warning: Option<String>,
    ) {
        self.edit(name, |Report { optimizer, .. }| {
            (optimizer.policy, optimizer.advises, optimizer.warning) = (choice.to_owned(), advises, warning);
            optimizer.learning = policy.insight().map(Into::into);
        });
    }

    /// A slot stands in for a core, and busy time for its use.
    pub fn show_sample(&self, name: &str, job: &Job, sizing: &Sizing, slots: usize, sample: &Sample) {
        let (seconds, backlog) = (sample.interval.as_secs_f64(), sample.overdue(sizing.linger));
        self.edit(name, |report| {
            (report.due_per_second, report.rows_per_second) = sample.rates();
            (report.state, report.error, report.elapsed_seconds) =
                (JobState::Running, None, sample.at.as_secs_f64());
            report.rows_in += (report.rows_per_second * seconds) as u64;
            (report.backlog_rows, report.objective, report.shape) =
                (backlog as u64, job.objective.into(), shape(job, sizing));
            report.objective_met = report.due_per_second <= 1.05 * report.rows_per_second
                && backlog <= report.due_per_second * job.objective.latency.as_secs_f64();
            report.components.resize_with(job.stages.len(), Default::default);
            for (at, component) in report.components.iter_mut().enumerate() {
                update(component, job, at, sizing.executors[at], &sample.stages[at], seconds);
            }
            let busiest = report.components.iter().max_by(|a, b| a.vitals.load.total_cmp(&b.vitals.load));
            report.bottleneck = busiest.filter(|_| !report.objective_met).map(|it| it.id.clone());

            let (usage, cores) = (&mut report.usage, |cores| Resources { cores, memory_bytes: 0.0 });
            (usage.used, usage.reserved) =
                (cores(sample.stages.iter().map(|it| it.busy).sum::<f64>() / seconds), cores(slots as f64));
            usage.peak_reserved = usage.peak_reserved.with(usage.reserved, f64::max);
            usage.used_seconds.cores += usage.used.cores * seconds;
            usage.reserved_seconds.cores += usage.reserved.cores * seconds;
            usage.seconds += seconds;
            usage.missed_seconds += if report.objective_met { 0.0 } else { seconds };
            report.objective_held = 1.0 - usage.missed_seconds / usage.seconds;
        });
    }

    /// `from` is given for a move that has taken effect.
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
            let (at_s, at_unix_s, to) = (report.elapsed_seconds, unix_time().as_secs_f64(), shape(job, to));
            let (reason, fate) = (reason.to_owned(), from.map_or(Fate::Advised, |_| Fate::CarriedOut));
            if let Some(from) = from.map(|from| shape(job, from)) {
                let (to, reason) = (to.clone(), reason.clone());
                report.reconfigurations.push(
                    ReconfigurationReport { at_s, at_unix_s, from, to, reason, ..Default::default() }.into(),
                );
                report.reconfiguration_count += 1;
            }
            let candidates =
                weighed.iter().map(|it| CandidateReport::of(shape(job, &it.sizing), it)).collect();
            report
                .decisions
                .push(DecisionReport { at_s, at_unix_s, fate, reason, to, candidates, outcome: None }.into());
            keep_latest(&mut report.decisions, MAX_DECISIONS);
            keep_latest(&mut report.reconfigurations, MAX_DECISIONS);
        });
    }
}

fn shape(job: &Job, sizing: &Sizing) -> Shape {
    let names = job.stages.iter().map(|stage| stage.name.clone());
    Shape { executors: names.zip(sizing.executors.iter().copied()).collect(), ..Shape::default() }
}

fn update(
    component: &mut ComponentReport,
    job: &Job,
    at: usize,
    executors: usize,
    sample: &StageSample,
    seconds: f64,
) {
    let Stage { name, inputs, keyed, max_executors, .. } = &job.stages[at];
    let input = |from: &usize| InputOutline {
        from: job.stages[*from].name.clone(),
        grouping: if *keyed { "by key" } else { "shuffle" }.into(),
    };
    let (kind, inputs) =
        (if inputs.is_empty() { Kind::Spout } else { Kind::Bolt }, inputs.iter().map(input).collect());
    component.outline =
        Outline { kind, description: Vec::new(), inputs, max_executors: *max_executors }.into();
    (component.id, component.executors) = (name.clone(), executors);
    component.rows_in += sample.rows_in as u64;
    component.rows_out += sample.rows_out as u64;
    component.busy_seconds += sample.busy;
    component.vitals = Vitals {
        rows_in_per_second: sample.rows_in / seconds,
        rows_out_per_second: sample.rows_out / seconds,
        load: sample.busiest / seconds,
        backpressure: 0.0,
        skew: (sample.busiest * executors as f64 / sample.busy).max(1.0),
    };
}
