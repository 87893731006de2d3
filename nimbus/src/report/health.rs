//! The one verdict on a job, which the command line, the page and the metrics all show.

use std::fmt;
use std::time::Duration;

use isobar_types::display::span;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{JobState, Report};

/// Whether a job needs anyone, and where to look.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// How bad it is.
    pub verdict: Verdict,
    /// The component to look at.
    pub component: Option<String>,
    /// What is wrong, and what to do. A job that is ok has one if it is starting or has no input.
    pub cause: Option<String>,
}

/// How a job is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It needs nobody. So is one that has finished or was stopped.
    #[default]
    Ok,
    /// It is recovering, waits for a service, misses its objective or gives up accuracy.
    Degraded,
    /// Rows wait or arrive while the watermark or the work on them has stood still for a minute.
    Stalled,
    /// It has ended with an error.
    Failed,
}

impl Verdict {
    /// From the best to the worst.
    pub const ALL: [Self; 4] = [Self::Ok, Self::Degraded, Self::Stalled, Self::Failed];

    pub(super) fn because(self, component: Option<&String>, cause: String) -> Health {
        Health { verdict: self, component: component.cloned(), cause: Some(cause) }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Health {
    /// All that one report can tell. A stall shows only over time, so only the job's master finds one.
    pub fn of(report: &Report) -> Self {
        let failure = report
            .failures
            .last()
            .filter(|failure| report.error.as_ref().is_some_and(|error| error.contains(&failure.error)));
        let culprit = failure.and_then(|failure| failure.component.as_ref());
        let who = culprit.map_or("The job", String::as_str);
        match (report.state, &report.error) {
            (JobState::Running, _) => Self::of_running(report),
            (JobState::Failed, error) => {
                let why = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
                Verdict::Failed.because(culprit, format!("{who} has failed{why}."))
            }
            (JobState::Recovering, Some(error)) => {
                Verdict::Degraded.because(culprit, format!("The job is recovering: {error}."))
            }
            (JobState::Recovering, None) => Verdict::Ok.because(None, "The job is starting.".into()),
            (JobState::Finished | JobState::Stopped, _) => Self::default(),
        }
    }

    fn of_running(report: &Report) -> Self {
        let troubled =
            report.components.iter().find_map(|component| Some((&component.id, component.trouble.as_ref()?)));
        if let Some((id, trouble)) = troubled {
            return Verdict::Degraded.because(Some(id), format!("{id} waits and tries again: {trouble}."));
        }
        let bottleneck = report.bottleneck.as_ref();
        let blame = bottleneck.map(|id| format!(" The bottleneck is {id}.")).unwrap_or_default();
        if !report.objective_met {
            let objective = span(Duration::from_secs_f64(report.objective.latency_ms / 1e3));
            return Verdict::Degraded
                .because(bottleneck, format!("The latency objective of {objective} is missed.{blame}"));
        }
        match report.accuracy.iter().find(|parameter| parameter.value != parameter.most_accurate) {
            Some(lowered) => {
                let cause =
                    format!("{} gives up accuracy to keep up, with {lowered}.{blame}", lowered.component);
                Verdict::Degraded.because(Some(&lowered.component), cause)
            }
            None => Self::default(),
        }
    }
}
