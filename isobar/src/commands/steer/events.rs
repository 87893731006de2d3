//! What happened to a steered job: as text, as JSON and on the dashboard.

use std::collections::BTreeMap;

use isobar_nimbus::sentence;
use isobar_server::ExternalJobs;
use isobar_steering::{Listed, Move, News, Pilot, Vertex};
use isobar_types::display::{count, span};
use serde_json::{Value, json};

use crate::output::print;

/// One thing to tell of one job. There is no pilot until the job has been read once.
pub struct JobEvent<'a> {
    pub name: &'a str,
    pub job: &'a Listed,
    pub pilot: Option<&'a Pilot>,
    pub news: &'a News,
}

impl JobEvent<'_> {
    pub fn publish(&self, as_json: bool, external_jobs: &ExternalJobs) {
        let (event, planned) = match self.news {
            News::Advised(planned) => ("advised", Some(planned)),
            News::Requested(planned) => ("requested", Some(planned)),
            News::Confirmed(planned, _) => ("confirmed", Some(planned)),
            News::Steady => ("steady", None),
            News::Limited(_) => ("limited", None),
            News::Trouble(_) => ("trouble", None),
        };
        let name = self.name;
        let reason = self.reason();
        self.show_on_dashboard(external_jobs, &reason);
        let mut record =
            json!({"version": 1, "job": name, "id": self.job.id, "event": event, "reason": reason});
        let mut text = format!("{}: {reason}", name.escape_debug());
        if let Some(pilot) = self.pilot {
            let reading = &pilot.reading;
            let now = pilot.sizing();
            let (from, to) = planned.map_or((&now, &now), |planned| (&planned.from, &planned.to));
            let vertex = |(at, Vertex { id, name, .. }): (usize, &Vertex)| json!({"id": id, "name": name, "from": from.executors[at], "to": to.executors[at]});
            let [before, after] = [from, to].map(|sizing| reading.slots(&sizing.executors));
            record["vertices"] = reading.vertices.iter().enumerate().map(vertex).collect();
            record["slots"] = json!({"from": before, "to": after});
            record["rows_per_second"] = json!(pilot.sample.as_ref().map(|sample| sample.rates().1));
            text = match self.news {
                News::Advised(_) if pilot.hazard().is_none() => {
                    format!("{}, if you --apply: {reason} {}", name.escape_debug(), slots(before, after))
                }
                News::Advised(_) | News::Requested(_) => format!("{text} {}", slots(before, after)),
                News::Confirmed(_, took) => {
                    format!("{}: The move took effect after {}.", name.escape_debug(), span(*took))
                }
                _ => text,
            };
            if let Some(planned) = planned.filter(|_| reading.has_operator) {
                record["patch"] = patch(pilot, planned);
                text = format!(
                    "{text}\nFor its FlinkDeployment, with kubectl patch --type merge: {}",
                    record["patch"]
                );
            }
        }
        print(&format!("{}\n", if as_json { record.to_string() } else { text }));
    }

    fn show_on_dashboard(&self, external_jobs: &ExternalJobs, reason: &str) {
        let (pilot, planned, from) = match (self.news, self.pilot) {
            (News::Trouble(why), _) => return external_jobs.show_trouble(self.name, why),
            (News::Advised(planned), Some(pilot)) => (pilot, planned, None),
            (News::Confirmed(planned, _), Some(pilot)) => (pilot, planned, Some(&planned.from)),
            _ => return,
        };
        external_jobs.show_decision(self.name, &pilot.job, from, &planned.to, reason, &planned.weighed);
    }

    fn reason(&self) -> String {
        match (self.news, self.pilot) {
            (
                News::Advised(planned) | News::Requested(planned) | News::Confirmed(planned, _),
                Some(pilot),
            ) => {
                let change =
                    sentence(&pilot.job.describe_change(&planned.from, &planned.to), &planned.because);
                match pilot.hazard().filter(|_| matches!(self.news, News::Advised(_))) {
                    Some(hazard) => {
                        format!("{change} This is only advice: {hazard}, or give --allow-state-loss.")
                    }
                    None => change,
                }
            }
            (News::Limited(why) | News::Trouble(why), _) => sentence("nothing is changed", why),
            (_, pilot) => {
                let rate =
                    pilot.and_then(|pilot| pilot.sample.as_ref()).map_or(0.0, |sample| sample.rates().1);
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
fn patch(pilot: &Pilot, planned: &Move) -> Value {
    let counts = BTreeMap::from_iter(
        pilot.reading.vertices.iter().map(|vertex| &vertex.id).zip(&planned.to.executors),
    );
    let overrides = Vec::from_iter(counts.iter().map(|(id, count)| format!("{id}:{count}"))).join(",");
    json!({"spec": {"flinkConfiguration": {"pipeline.jobvertex-parallelism-overrides": overrides}}})
}
