//! The keys of `SET` and `--set`, and what each one changes.

use std::num::NonZeroU32;
use std::time::Duration;

use isobar_adaptation::Strategy;
use isobar_dataflow::Component;
use isobar_nimbus::{PolicyChoice, Samples};
use isobar_optimizer::models::Classifier;
use isobar_optimizer::{Limits, Statistic};
use isobar_types::date_pattern::Pattern;
use isobar_types::units::{parse_bytes, parse_duration};

use super::Settings;
use super::values::{batch_rows, choice, count, positive, positive_duration, share};
use crate::sheet;

const LINEAR_STEPS: NonZeroU32 = NonZeroU32::new(10).unwrap();
const MAX_CORES: usize = 1024;
/// A worker that holds no state needs about half of this.
const MIN_MEMORY_BYTES: u64 = 32 << 20;

type Apply = fn(&mut Settings, &str) -> Result<(), String>;

fn workers(value: &str) -> Result<usize, String> {
    count(value, 1..=Limits::MAX_WORKERS)
}

fn table(value: &str) -> Result<String, String> {
    Some(value.trim_matches('`').to_owned()).filter(|name| !name.is_empty()).ok_or("name a table".into())
}

pub const KEYS: &[(&str, Apply)] = &[
    ("slo.latency", |it, value| positive_duration(value).map(|latency| it.job.objective.latency = latency)),
    ("slo.latency.statistic", |it, value| {
        let choices = [("p99", Statistic::P99), ("p50", Statistic::P50), ("mean", Statistic::Mean)];
        choice(value, &choices).map(|statistic| it.job.objective.statistic = statistic)
    }),
    ("slo.throughput", |it, value| {
        it.job.objective.throughput = (value != "none").then(|| positive(value)).transpose()?;
        Ok(())
    }),
    ("slo.catch-up", |it, value| positive_duration(value).map(|time| it.job.objective.catch_up = Some(time))),
    ("optimizer.policy", |it, value| {
        let choices =
            [("learned", PolicyChoice::Learned), ("rates", PolicyChoice::Rates), ("off", PolicyChoice::Off)];
        choice(value, &choices).map(|policy| it.policy = policy)
    }),
    ("optimizer.mode", |it, value| {
        choice(value, &[("act", false), ("advise", true)]).map(|advises| it.advises = advises)
    }),
    ("optimizer.cooldown", |it, value| {
        parse_duration(value).map_err(String::from).map(|cooldown| it.job.cooldown = cooldown)
    }),
    ("optimizer.cpu-weight", |it, value| share(value).map(|weight| it.job.cpu_weight = weight)),
    ("rates.grow-above", |it, value| share(value).map(|share| it.job.rules.grow_above = share)),
    ("rates.shrink-below", |it, value| share(value).map(|share| it.job.rules.shrink_below = share)),
    ("rates.shrink-after", |it, value| {
        positive_duration(value).map(|time| it.job.rules.shrink_after = Some(time))
    }),
    ("rates.window", |it, value| positive_duration(value).map(|time| it.job.rules.window = Some(time))),
    ("optimizer.classifier", |it, value| {
        choice(value, &Classifier::NAMES).map(|chosen| it.job.classifier = chosen)
    }),
    ("optimizer.candidates", |it, value| {
        it.candidates = value.into();
        Ok(())
    }),
    ("optimizer.samples", |it, value| {
        it.samples = match value {
            "" => return Err("name a folder, or write 'none'".into()),
            _ if value.eq_ignore_ascii_case("none") => Samples::Nowhere,
            place => Samples::In(place.into()),
        };
        Ok(())
    }),
    ("accuracy.policy", |it, value| {
        let choices = [
            ("utilisation", Some(Strategy::Utilisation)),
            ("corrected", Some(Strategy::Corrected)),
            ("paper", Some(Strategy::Paper)),
            ("linear", Some(Strategy::Linear(LINEAR_STEPS))),
            ("off", None),
        ];
        choice(value, &choices).map(|strategy| it.accuracy.strategy = strategy)
    }),
    ("accuracy.period", |it, value| positive_duration(value).map(|period| it.accuracy.period = period)),
    ("resources.min-cores", |it, value| positive(value).map(|cores| it.job.limits.min_cores = cores)),
    ("resources.max-cores", |it, value| {
        positive(value).map(|cores| it.job.limits.max_cores = Some((cores.ceil() as usize).min(MAX_CORES)))
    }),
    ("resources.max-memory", |it, value| {
        let bytes = Some(parse_bytes(value)?).filter(|bytes| *bytes >= MIN_MEMORY_BYTES);
        it.job.limits.max_memory = Some(bytes.ok_or("it must be at least '32 mb'")?);
        Ok(())
    }),
    ("resources.min-workers", |it, value| workers(value).map(|count| it.job.limits.min_workers = count)),
    ("resources.max-workers", |it, value| workers(value).map(|count| it.job.limits.max_workers = count)),
    ("resources.priority", |it, value| {
        it.job.limits.priority =
            value.parse().map_err(|_| format!("'{value}' is not a whole number, such as 1 or -1"))?;
        Ok(())
    }),
    ("topology.workers", |it, value| workers(value).map(|count| it.workers = Some(count))),
    ("execution.checkpointing.interval", |it, value| {
        positive_duration(value).map(|interval| it.checkpoint_interval = interval)
    }),
    ("parallelism.default", |it, value| {
        count(value, 1..=Component::MAX_EXECUTORS).map(|count| it.job.initial_executors = Some(count))
    }),
    ("batch.rows", |it, value| batch_rows(value).map(|rows| it.job.pinned_batch_rows = Some(rows))),
    ("batch.linger", |it, value| {
        parse_duration(value).map_err(String::from).map(|linger| it.job.pinned_linger = Some(linger))
    }),
    ("batch.queue", |it, value| positive_duration(value).map(|queue| it.job.pinned_queue = Some(queue))),
    ("source.rate", |it, value| positive(value).map(|rate| it.rate = Some(rate))),
    ("source.max-time-ahead", |it, value| {
        parse_duration(value).map_err(String::from).map(|time| it.max_time_ahead = time)
    }),
    ("source.rate-trace", |it, value| {
        it.trace = Some(value.into());
        Ok(())
    }),
    ("source.trace-peak", |it, value| positive(value).map(|peak| it.trace_peak = Some(peak))),
    ("source.trace-speed", |it, value| positive(value).map(|speed| it.trace_speed = speed)),
    ("source.trace-delimiter", |it, value| {
        sheet::delimiter(value).map(|byte| it.trace_dialect.delimiter = Some(byte))
    }),
    ("source.trace-decimal-separator", |it, value| {
        sheet::decimal_separator(value).map(|mark| it.trace_dialect.decimal_separator = Some(mark))
    }),
    ("source.trace-skip-lines", |it, value| {
        count(value, 0..=1_000_000).map(|lines| it.trace_dialect.skip_lines = lines)
    }),
    ("source.trace-encoding", |it, value| {
        sheet::encoding(value).map(|name| it.trace_dialect.encoding = Some(name))
    }),
    ("source.trace-timestamp-pattern", |it, value| {
        Pattern::for_files(value).map_err(String::from).map(|form| it.trace_pattern = Some(form))
    }),
    ("drill.rescale-interval", |it, value| {
        positive_duration(value)
            .map(|interval| it.drill_interval = Some(interval.max(Duration::from_millis(1))))
    }),
    ("drill.seed", |it, value| count(value, 0..=usize::MAX).map(|seed| it.drill_seed = seed as u64)),
    ("table.exec.source.idle-timeout", |it, value| {
        parse_duration(value).map_err(String::from).map(|timeout| it.planning.idle_timeout = Some(timeout))
    }),
    ("errors.dead-letter-table", |it, value| {
        table(value).map(|name| it.planning.dead_letter_table = Some(name))
    }),
    ("errors.late-table", |it, value| table(value).map(|name| it.planning.late_table = Some(name))),
    ("table.exec.sink.not-null-enforcer", |it, value| {
        choice(value, &[("error", false), ("drop", true)]).map(|drops| it.planning.drops_nulls = drops)
    }),
    ("table.exec.state.ttl", |it, value| {
        parse_duration(value)
            .map_err(String::from)
            .map(|ttl| it.planning.state_ttl = Some(ttl).filter(|ttl| !ttl.is_zero()))
    }),
    ("table.local-time-zone", |it, value| {
        let is_utc = ["UTC", "Etc/UTC", "GMT", "Z", "GMT+00:00"].contains(&value);
        let known = || isobar_types::Zone::named(value).map(|_| value.to_owned());
        it.planning.other_time_zone = (!is_utc).then(known).transpose()?;
        Ok(())
    }),
];
