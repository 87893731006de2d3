//! The user's own configurations, as in `workers=2, count=4, batch.linger=20ms; count=2`.

use isobar_optimizer::{Job, Sizing, Stage};
use isobar_types::units::parse_duration;

use super::values::{batch_rows, count, positive_duration};

const MAX_CANDIDATES: usize = 256;
const SETTINGS: &str = "workers, parallelism, batch.rows, batch.linger, batch.queue";

pub fn parse_all(text: &str, job: &Job) -> Result<Vec<Sizing>, String> {
    let listed: Vec<_> = text.split([';', '\n']).filter(|it| !it.trim().is_empty()).collect();
    if listed.len() > MAX_CANDIDATES {
        return Err(format!("it lists {} configurations, and the limit is {MAX_CANDIDATES}", listed.len()));
    }
    let numbered = |(at, text)| parse(text, job).map_err(|why| format!("in configuration {}, {why}", at + 1));
    listed.into_iter().enumerate().map(numbered).collect()
}

/// What it does not name is as the job would start.
pub fn parse(text: &str, job: &Job) -> Result<Sizing, String> {
    let (mut sizing, mut parallelism, mut named) = (job.initial_sizing(), None, vec![None; job.stages.len()]);
    for part in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let (key, value) = part.rsplit_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or_else(|| {
            format!("'{part}' is not NAME=VALUE; write a list such as 'parallelism=1; parallelism=4, batch.linger=20ms'")
        })?;
        let set = match (job.stages.iter().position(|stage| stage.name == key), key) {
            (Some(at), _) => executors(&job.stages[at], value).map(|it| named[at] = Some(it)),
            (_, "workers" | "topology.workers") => {
                count(value, job.limits.min_workers..=job.limits.max_workers).map(|it| sizing.workers = it)
            }
            (_, "parallelism" | "parallelism.default") => {
                count(value, 1..=usize::MAX).map(|it| parallelism = Some(it))
            }
            (_, "batch.rows") => batch_rows(value).map(|it| sizing.batch_rows = it),
            (_, "batch.linger") => parse_duration(value).map_err(String::from).map(|it| sizing.linger = it),
            (_, "batch.queue") => positive_duration(value).map(|it| sizing.queue = it),
            _ => {
                let names = Vec::from_iter(job.stages.iter().map(|stage| stage.name.as_str())).join(", ");
                return Err(format!("'{key}' is neither a component ({names}) nor one of {SETTINGS}"));
            }
        };
        set.map_err(|why| format!("'{key}' is wrong: {why}"))?;
    }
    for ((executors, stage), named) in sizing.executors.iter_mut().zip(&job.stages).zip(named) {
        let common = parallelism.filter(|_| !stage.fixed).map(|it| it.min(stage.max_executors));
        *executors = named.or(common).unwrap_or(*executors);
    }
    Ok(job.fully_fused(sizing))
}

fn executors(stage: &Stage, value: &str) -> Result<usize, String> {
    match stage.fixed {
        true => Err("the component is not rescaled; set its parallelism in the topology".into()),
        false => count(value, 1..=stage.max_executors),
    }
}
