//! The user's own configurations, as in `workers=2, count=4, batch.linger=20ms; count=2`.

use isobar_optimizer::{Job, Sizing, Stage};

use super::values::{ValueError, batch_rows, count, duration, positive_duration};

const MAX_CANDIDATES: usize = 256;
const SETTINGS: &str = "workers, parallelism, batch.rows, batch.linger, batch.queue";

/// What is wrong with a configuration, or with a list of them.
#[derive(Debug, thiserror::Error)]
pub enum CandidateError {
    #[error("it lists {0} configurations, and the limit is {MAX_CANDIDATES}")]
    TooMany(usize),
    #[error("in configuration {number}, {why}")]
    InList { number: usize, why: Box<Self> },
    #[error(
        "'{0}' is not NAME=VALUE; write a list such as 'parallelism=1; parallelism=4, batch.linger=20ms'"
    )]
    NoValue(String),
    #[error("'{key}' is neither a component ({components}) nor one of {SETTINGS}")]
    UnknownKey { key: String, components: String },
    #[error("'{key}' is wrong: {why}")]
    Value { key: String, why: ValueError },
}

/// Semicolons or line breaks separate the configurations.
pub fn parse_all(text: &str, job: &Job) -> Result<Vec<Sizing>, CandidateError> {
    let listed: Vec<_> = text.split([';', '\n']).filter(|entry| !entry.trim().is_empty()).collect();
    if listed.len() > MAX_CANDIDATES {
        return Err(CandidateError::TooMany(listed.len()));
    }
    let numbered = |(at, text)| {
        parse(text, job).map_err(|why| CandidateError::InList { number: at + 1, why: Box::new(why) })
    };
    listed.into_iter().enumerate().map(numbered).collect()
}

/// What it does not name is as the job would start.
pub fn parse(text: &str, job: &Job) -> Result<Sizing, CandidateError> {
    let mut sizing = job.initial_sizing();
    let mut parallelism = None;
    let mut named = vec![None; job.stages.len()];
    for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        let (key, value) = part.rsplit_once('=').ok_or_else(|| CandidateError::NoValue(part.into()))?;
        let key = key.trim();
        let value = value.trim();
        let wrong = |why| CandidateError::Value { key: key.into(), why };
        match (job.stages.iter().position(|stage| stage.name == key), key) {
            (Some(at), _) => named[at] = Some(executors(&job.stages[at], value).map_err(wrong)?),
            (_, "workers" | "topology.workers") => {
                sizing.workers =
                    count(value, job.limits.min_workers..=job.limits.max_workers).map_err(wrong)?
            }
            (_, "parallelism" | "parallelism.default") => {
                parallelism = Some(count(value, 1..=usize::MAX).map_err(wrong)?)
            }
            (_, "batch.rows") => sizing.batch_rows = batch_rows(value).map_err(wrong)?,
            (_, "batch.linger") => sizing.linger = duration(value).map_err(wrong)?,
            (_, "batch.queue") => sizing.queue = positive_duration(value).map_err(wrong)?,
            _ => {
                let names: Vec<_> = job.stages.iter().map(|stage| stage.name.as_str()).collect();
                return Err(CandidateError::UnknownKey { key: key.into(), components: names.join(", ") });
            }
        }
    }
    for ((executors, stage), named) in sizing.executors.iter_mut().zip(&job.stages).zip(named) {
        let common =
            parallelism.filter(|_| !stage.fixed).map(|parallelism| parallelism.min(stage.max_executors));
        *executors = named.or(common).unwrap_or(*executors);
    }
    Ok(job.fully_fused(sizing))
}

fn executors(stage: &Stage, value: &str) -> Result<usize, ValueError> {
    match stage.fixed {
        true => Err(ValueError::Rule("the component is not rescaled; set its parallelism in the topology")),
        false => count(value, 1..=stage.max_executors),
    }
}
