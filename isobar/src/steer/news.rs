//! A pilot's news, as text, as JSON and on the board.

use std::collections::BTreeMap;

use isobar_nimbus::sentence;
use isobar_optimizer::{count, span};
use isobar_server::ExternalJobs;
use isobar_steering::{Listed, Move, News, Pilot, Vertex};
use serde_json::{Value, json};

use crate::command::print;

pub struct Bulletin<'a> {
    pub name: &'a str,
    pub job: &'a Listed,
    pub pilot: Option<&'a Pilot>,
    pub news: &'a News,
}

impl Bulletin<'_> {
    pub fn publish(&self, as_json: bool, external_jobs: &ExternalJobs) {
        let (event, planned) = match self.news {
            News::Advised(planned) => ("advised", Some(planned)),
            News::Requested(planned) => ("requested", Some(planned)),
            News::Confirmed(planned, _) => ("confirmed", Some(planned)),
            News::Steady => ("steady", None),
            News::Limited(_) => ("limited", None),
            News::Trouble(_) => ("trouble", None),
        };
        let (name, reason) = (self.name, self.reason());
        match (self.news, self.pilot) {
            (News::Trouble(why), _) => external_jobs.show_trouble(name, why),
            (News::Advised(it), Some(pilot)) => {
                external_jobs.show_decision(name, &pilot.job, None, &it.to, &reason, &it.weighed)
            }
            (News::Confirmed(it, _), Some(pilot)) => {
                external_jobs.show_decision(name, &pilot.job, Some(&it.from), &it.to, &reason, &it.weighed)
            }
            _ => {}
        }
        let mut record =
            json!({"version": 1, "job": name, "id": self.job.id, "event": event, "reason": reason});
        let mut text = format!("{}: {reason}", name.escape_debug());
        if let Some(pilot) = self.pilot {
            let (reading, now) = (&pilot.reading, pilot.sizing());
            let (from, to) = planned.map_or((&now, &now), |it| (&it.from, &it.to));
            let vertex = |(at, Vertex { id, name, .. }): (usize, &Vertex)| json!({"id": id, "name": name, "from": from.executors[at], "to": to.executors[at]});
            let [before, after] = [from, to].map(|sizing| reading.slots(&sizing.executors));
            record["vertices"] = reading.vertices.iter().enumerate().map(vertex).collect();
            record["slots"] = json!({"from": before, "to": after});
            record["rows_per_second"] = json!(pilot.sample.as_ref().map(|it| it.rates().1));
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

    fn reason(&self) -> String {
        match (self.news, self.pilot) {
            (News::Advised(it) | News::Requested(it) | News::Confirmed(it, _), Some(pilot)) => {
                let change = sentence(&pilot.job.describe_change(&it.from, &it.to), &it.because);
                match pilot.hazard().filter(|_| matches!(self.news, News::Advised(_))) {
                    Some(hazard) => {
                        format!("{change} This is only advice: {hazard}, or give --allow-state-loss.")
                    }
                    None => change,
                }
            }
            (News::Limited(why) | News::Trouble(why), _) => sentence("nothing is changed", why),
            (_, pilot) => {
                let rate = pilot.and_then(|it| it.sample.as_ref()).map_or(0.0, |it| it.rates().1);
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

fn patch(pilot: &Pilot, planned: &Move) -> Value {
    let counts =
        BTreeMap::from_iter(pilot.reading.vertices.iter().map(|it| &it.id).zip(&planned.to.executors));
    let overrides = Vec::from_iter(counts.iter().map(|(id, count)| format!("{id}:{count}"))).join(",");
    json!({"spec": {"flinkConfiguration": {"pipeline.jobvertex-parallelism-overrides": overrides}}})
}
