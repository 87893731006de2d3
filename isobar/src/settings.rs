//! The keys of `SET` and `--set`, and what each one changes.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use isobar_dataflow::units::{parse_bytes, parse_duration};
use isobar_dataflow::{Component, Grouping, Input, Pace, Sandbox, nearest};
use isobar_nimbus::server::check_name;
use isobar_nimbus::{Plan, PolicyChoice};
use isobar_optimizer::{Job, Objective, Stage, Statistic};
use isobar_sql::{PlanOptions, Planned};

use crate::machine;
use crate::trace::Trace;

const MAX_BATCH_ROWS: usize = 1 << 20;
const MAX_CORES: usize = 1024;
const MAX_RATE: f64 = 1e12;
/// A worker that holds no state needs about half of this.
const MIN_MEMORY_BYTES: u64 = 32 << 20;
/// A component's name follows.
const PIN: &str = "topology.pin.";

pub struct Settings {
    /// Without its stages, which come from the plan.
    job: Job,
    pub planning: PlanOptions,
    optimizing: bool,
    drill_interval: Option<Duration>,
    drill_seed: u64,
    workers: usize,
    pins: BTreeMap<String, String>,
    checkpoint_interval: Duration,
    max_cores: Option<usize>,
    max_memory: Option<u64>,
    warnings: Vec<String>,
    rate: Option<f64>,
    trace: Option<PathBuf>,
    trace_peak: Option<f64>,
    trace_speed: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            job: Job {
                stages: Vec::new(),
                objective: Objective::default(),
                cores: machine::cores(),
                cooldown: Duration::from_secs(1),
                initial_executors: None,
                pinned_batch_rows: None,
                pinned_linger: None,
            },
            planning: PlanOptions::default(),
            optimizing: true,
            drill_interval: None,
            drill_seed: 0,
            workers: 1,
            pins: BTreeMap::new(),
            checkpoint_interval: Duration::from_secs(10),
            max_cores: None,
            max_memory: None,
            warnings: Vec::new(),
            rate: None,
            trace: None,
            trace_peak: None,
            trace_speed: 1.0,
        }
    }
}

type Apply = fn(&mut Settings, &str) -> Result<(), String>;

const KEYS: [(&str, Apply); 21] = [
    ("slo.latency", |it, value| positive_duration(value).map(|latency| it.job.objective.latency = latency)),
    ("slo.latency.statistic", |it, value| {
        let choices = [("p99", Statistic::P99), ("p50", Statistic::P50), ("mean", Statistic::Mean)];
        choice(value, &choices).map(|statistic| it.job.objective.statistic = statistic)
    }),
    ("slo.throughput", |it, value| positive(value).map(|rate| it.job.objective.throughput = Some(rate))),
    ("optimizer.policy", |it, value| {
        if value.eq_ignore_ascii_case("learned") {
            it.warnings.push("The 'learned' policy is not supported, so 'rates' sizes the job.".into());
        }
        choice(value, &[("rates", true), ("off", false), ("learned", true)])
            .map(|optimizing| it.optimizing = optimizing)
    }),
    ("optimizer.cooldown", |it, value| parse_duration(value).map(|cooldown| it.job.cooldown = cooldown)),
    ("resources.max-cores", |it, value| {
        positive(value).map(|cores| it.max_cores = Some((cores.ceil() as usize).min(MAX_CORES)))
    }),
    ("resources.max-memory", |it, value| {
        let bytes = Some(parse_bytes(value)?).filter(|bytes| *bytes >= MIN_MEMORY_BYTES);
        it.max_memory = Some(bytes.ok_or("it must be at least '32 mb'")?);
        Ok(())
    }),
    ("topology.workers", |it, value| count(value, 1..=Plan::MAX_WORKERS).map(|count| it.workers = count)),
    ("execution.checkpointing.interval", |it, value| {
        positive_duration(value).map(|interval| it.checkpoint_interval = interval)
    }),
    ("parallelism.default", |it, value| {
        count(value, 1..=Component::MAX_EXECUTORS).map(|count| it.job.initial_executors = Some(count))
    }),
    ("batch.rows", |it, value| {
        count(value, 1..=MAX_BATCH_ROWS).map(|rows| it.job.pinned_batch_rows = Some(rows))
    }),
    ("batch.linger", |it, value| parse_duration(value).map(|linger| it.job.pinned_linger = Some(linger))),
    ("source.rate", |it, value| positive(value).map(|rate| it.rate = Some(rate))),
    ("source.rate-trace", |it, value| {
        it.trace = Some(value.into());
        Ok(())
    }),
    ("source.trace-peak", |it, value| positive(value).map(|peak| it.trace_peak = Some(peak))),
    ("source.trace-speed", |it, value| positive(value).map(|speed| it.trace_speed = speed)),
    ("drill.rescale-interval", |it, value| {
        positive_duration(value)
            .map(|interval| it.drill_interval = Some(interval.max(Duration::from_millis(1))))
    }),
    ("drill.seed", |it, value| count(value, 0..=usize::MAX).map(|seed| it.drill_seed = seed as u64)),
    ("table.exec.source.idle-timeout", |it, value| {
        parse_duration(value).map(|timeout| it.planning.idle_timeout = Some(timeout))
    }),
    ("table.exec.state.ttl", |_, value| match parse_duration(value)? {
        Duration::ZERO => Ok(()),
        _ => Err("a time-to-live is not supported; remove the setting to keep all state".into()),
    }),
    ("table.local-time-zone", |it, value| {
        let is_utc = ["UTC", "Etc/UTC", "GMT", "Z", "GMT+00:00"].contains(&value);
        it.planning.other_time_zone = (!is_utc).then(|| value.to_owned());
        Ok(())
    }),
];

/// The keys of the 'learned' policy.
const UNSUPPORTED_KEYS: [&str; 4] =
    ["optimizer.candidates", "optimizer.classifier", "optimizer.cpu-weight", "optimizer.samples"];

impl Settings {
    pub fn knows(key: &str) -> bool {
        key.starts_with(PIN) || KEYS.iter().any(|(known, _)| *known == key)
    }

    /// Whether a key may be one of ours, mistyped.
    pub fn resembles(key: &str) -> bool {
        nearest(key, KEYS.iter().map(|(known, _)| *known).chain(UNSUPPORTED_KEYS)).is_some_and(
            |(near, is_close)| {
                is_close && near.split('.').next() == key.split('.').next() && !key.starts_with("topology.")
            },
        )
    }

    /// An unknown key is only a warning, since a Flink script has many that mean nothing here.
    pub fn apply(&mut self, key: &str, value: &str, place: &str) -> Result<(), String> {
        if let Some((_, apply)) = KEYS.iter().find(|(known, _)| *known == key) {
            return apply(self, value.trim()).map_err(|why| format!("'{key}' is wrong: {why}"));
        }
        if let Some(component) = key.strip_prefix(PIN) {
            self.pins.insert(component.to_owned(), value.trim().to_owned());
            return check_name(value.trim())
                .map_err(|why| format!("'{key}' must name a supervisor, and {why}"));
        }
        let (nearest, _) = nearest(key, KEYS.iter().map(|(known, _)| *known)).unwrap_or_default();
        self.warnings.push(match UNSUPPORTED_KEYS.contains(&key) {
            true => format!("{place}: the setting '{key}' is not supported, and has no effect."),
            false => format!(
                "{place}: the setting '{key}' is unknown and has no effect; the nearest is '{nearest}'."
            ),
        });
        Ok(())
    }

    /// Also gives the warnings.
    pub fn into_plan(
        mut self,
        Planned { topology, backlogged }: Planned,
        digest: String,
        sandbox: Option<&Sandbox>,
    ) -> Result<(Plan, Vec<String>), String> {
        let pace = self.pace(sandbox)?;
        for Component { name, temper, .. } in &topology.components {
            self.warnings.extend(temper.fixed.iter().map(|why| format!("{name} is not rescaled: {why}.")));
        }
        let is_selective = |input: &Input| {
            let mut streams = topology.readers(input.from).map(|(id, at)| topology[id].inputs[at].stream);
            matches!(input.grouping, Grouping::All | Grouping::Direct(_)) || streams.any(|stream| stream > 0)
        };
        let stages = topology.iter().map(|(id, component)| Stage {
            name: component.name.clone(),
            inputs: component.inputs.iter().map(|input| input.from.0).collect(),
            max_executors: component.max_executors,
            pinned: None,
            keyed: component.is_keyed(),
            backlogged: pace.is_none() && backlogged.contains(&id),
            initial_executors: component.temper.parallelism,
            fixed: component.temper.fixed.is_some(),
            waits: component.temper.waits,
            selective: component.inputs.iter().any(is_selective),
        });
        let job =
            Job { stages: stages.collect(), cores: self.max_cores.unwrap_or(self.job.cores), ..self.job };
        let names: Vec<_> = job.stages.iter().map(|stage| stage.name.as_str()).collect();
        if let Some(unknown) = self.pins.keys().find(|pinned| !names.contains(&pinned.as_str())) {
            return Err(format!("'{PIN}{unknown}' names no component; the job has {}", names.join(", ")));
        }
        let policy = match self.drill_interval {
            Some(interval) => PolicyChoice::Drill { interval, seed: self.drill_seed },
            None if self.optimizing => PolicyChoice::Rates,
            None => PolicyChoice::Off,
        };
        let Self { workers, pins, checkpoint_interval, max_cores, max_memory, warnings, .. } = self;
        Ok((
            Plan {
                topology,
                digest,
                job,
                policy,
                pace,
                workers,
                pins,
                checkpoint_interval,
                max_cores,
                max_memory,
            },
            warnings,
        ))
    }

    fn pace(&self, sandbox: Option<&Sandbox>) -> Result<Option<Pace>, String> {
        match (&self.trace, self.rate) {
            (Some(_), Some(_)) => Err("'source.rate' and 'source.rate-trace' are both set; keep one".into()),
            (Some(path), None) => {
                sandbox.map_or(Ok(()), |sandbox| sandbox.admit(path))?;
                Trace::read(path)?.pace(self.trace_peak, self.trace_speed).map(Some)
            }
            (None, rate) => Ok(rate.map(Pace::steady)),
        }
    }
}

fn positive(value: &str) -> Result<f64, String> {
    let number = value.parse().ok().filter(|number| *number > 0.0 && *number <= MAX_RATE);
    number.ok_or_else(|| format!("'{value}' is not a number above 0 and up to {MAX_RATE:e}"))
}

fn positive_duration(value: &str) -> Result<Duration, String> {
    Some(parse_duration(value)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be longer than 0".into())
}

fn count(value: &str, allowed: RangeInclusive<usize>) -> Result<usize, String> {
    let number = value.parse().ok().filter(|number| allowed.contains(number));
    number.ok_or_else(|| {
        format!("'{value}' is not a whole number from {} to {}", allowed.start(), allowed.end())
    })
}

fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice);
    found.ok_or_else(|| {
        format!(
            "'{value}' is not one of {}",
            choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
        )
    })
}
