//! What happened to a steered job: as text, as JSON and on the dashboard.

use std::collections::BTreeMap;

use isobar_nimbus::sentence;
use isobar_server::ExternalJobs;
use isobar_steering::{Autoscaler, ListedJob, Move, ScalingEvent, Vertex};
use isobar_types::display::{count, span};
use serde_json::{Value, json};

use crate::output::print;

/// One thing to tell of one job. There is no autoscaler until the job has been read once.
pub struct JobEvent<'a> {
    pub name: &'a str,
    pub job: &'a ListedJob,
    pub autoscaler: Option<&'a Autoscaler>,
    pub news: &'a ScalingEvent,
}

impl JobEvent<'_> {
    pub fn publish(&self, as_json: bool, external_jobs: &ExternalJobs) {
        let (event, planned) = match self.news {
            ScalingEvent::Advised(planned) => ("advised", Some(planned)),
            ScalingEvent::Requested(planned) => ("requested", Some(planned)),
            ScalingEvent::Confirmed(planned, _) => ("confirmed", Some(planned)),
            ScalingEvent::Steady { .. } => ("steady", None),
            ScalingEvent::Limited(_) => ("limited", None),
            ScalingEvent::Trouble(_) => ("trouble", None),
        };
        let name = self.name;
        let reason = self.reason();
        self.show_on_dashboard(external_jobs, &reason);
        let mut record =
            json!({"version": 1, "job": name, "id": self.job.id, "event": event, "reason": reason});
        let mut text = format!("{}: {reason}", name.escape_debug());
        if let Some(autoscaler) = self.autoscaler {
            let reading = &autoscaler.reading;
            let now = autoscaler.sizing();
            let (from, to) = planned.map_or((&now, &now), |planned| (&planned.from, &planned.to));
            let vertex = |(at, Vertex { id, name, .. }): (usize, &Vertex)| json!({"id": id, "name": name, "from": from.executors[at], "to": to.executors[at]});
            let [before, after] = [from, to].map(|sizing| reading.slots(&sizing.executors));
            record["vertices"] = reading.vertices.iter().enumerate().map(vertex).collect();
            record["slots"] = json!({"from": before, "to": after});
            record["rows_per_second"] = json!(match self.news {
                ScalingEvent::Steady { rows_per_second } => *rows_per_second,
                _ => autoscaler.sample.as_ref().map(|sample| sample.rates().1),
            });
            text = match self.news {
                ScalingEvent::Advised(_) if autoscaler.hazard().is_none() => {
                    format!("{}, if you --apply: {reason} {}", name.escape_debug(), slots(before, after))
                }
                ScalingEvent::Advised(_) | ScalingEvent::Requested(_) => {
                    format!("{text} {}", slots(before, after))
                }
                ScalingEvent::Confirmed(_, took) => {
                    format!("{}: The move took effect after {}.", name.escape_debug(), span(*took))
                }
                _ => text,
            };
            if let Some(planned) = planned.filter(|_| reading.has_operator) {
                record["patch"] = patch(autoscaler, planned);
                text = format!(
                    "{text}\nFor its FlinkDeployment, with kubectl patch --type merge: {}",
                    record["patch"]
                );
            }
        }
        print(&format!("{}\n", if as_json { record.to_string() } else { text }));
    }

    fn show_on_dashboard(&self, external_jobs: &ExternalJobs, reason: &str) {
        let (autoscaler, planned, from) = match (self.news, self.autoscaler) {
            (ScalingEvent::Trouble(why), _) => return external_jobs.show_trouble(self.name, why),
            (ScalingEvent::Advised(planned), Some(autoscaler)) => (autoscaler, planned, None),
            (ScalingEvent::Confirmed(planned, _), Some(autoscaler)) => {
                (autoscaler, planned, Some(&planned.from))
            }
            _ => return,
        };
        external_jobs.show_decision(self.name, &autoscaler.job, from, &planned.to, reason, &planned.weighed);
    }

    fn reason(&self) -> String {
        match (self.news, self.autoscaler) {
            (
                ScalingEvent::Advised(planned)
                | ScalingEvent::Requested(planned)
                | ScalingEvent::Confirmed(planned, _),
                Some(autoscaler),
            ) => {
                let change =
                    sentence(&autoscaler.job.describe_change(&planned.from, &planned.to), &planned.because);
                match autoscaler.hazard().filter(|_| matches!(self.news, ScalingEvent::Advised(_))) {
                    Some(hazard) => {
                        format!("{change} This is only advice: {hazard}, or give --allow-state-loss.")
                    }
                    None => change,
                }
            }
            (ScalingEvent::Limited(why) | ScalingEvent::Trouble(why), _) => {
                sentence("nothing is changed", why)
            }
            (_, autoscaler) => {
                let rate = autoscaler
                    .and_then(|autoscaler| autoscaler.sample.as_ref())
                    .map_or(0.0, |sample| sample.rates().1);
                format!("No move is called for at {} rows/s.", count(rate))
            }
        }
    }
}

fn slots(before: usize, after: usize) -> String {
    match after.cmp(&before) {
        std::cmp::Ordering::Less => format!("That saves {} of {before} slots.", before - after),
        std::cmp::Ordering::Equal => format!("The slots stay at {before}."),
        std::cmp::Ordering::Greater => format!("The slots go from {before} to {after}."),
    }
}

/// The same move for the Flink Kubernetes Operator, as a merge patch.
fn patch(autoscaler: &Autoscaler, planned: &Move) -> Value {
    let counts = BTreeMap::from_iter(
        autoscaler.reading.vertices.iter().map(|vertex| &vertex.id).zip(&planned.to.executors),
    );
    let overrides = Vec::from_iter(counts.iter().map(|(id, count)| format!("{id}:{count}"))).join(",");
    json!({"spec": {"flinkConfiguration": {"pipeline.jobvertex-parallelism-overrides": overrides}}})
}
