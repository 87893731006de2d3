//! The keys of `SET` and `--set`, and what each one changes.

use std::num::NonZeroU32;
use std::time::Duration;

use isobar_adaptation::Strategy;
use isobar_dataflow::{Component, KeyGroups};
use isobar_nimbus::{PolicyChoice, Samples};
use isobar_optimizer::models::Classifier;
use isobar_optimizer::{LearnedModels, Limits, Statistic};
use isobar_types::date_pattern::Pattern;
use isobar_types::units::parse_bytes;

use super::Settings;
use super::values::{
    ValueError, batch_rows, choice, count, duration, integer, positive, positive_duration, share,
};
use crate::input::dialect;

const LINEAR_STEPS: NonZeroU32 = NonZeroU32::new(10).unwrap();
const MAX_CORES: usize = 1024;
/// A worker that holds no state needs about half of this.
const MIN_MEMORY_BYTES: u64 = 32 << 20;

const MAX_SKIPPED_LINES: usize = 1_000_000;

const STATISTICS: &[(&str, Statistic)] =
    &[("p99", Statistic::P99), ("p50", Statistic::P50), ("mean", Statistic::Mean)];
const POLICIES: &[(&str, PolicyChoice)] =
    &[("learned", PolicyChoice::Learned), ("rates", PolicyChoice::Rates), ("off", PolicyChoice::Off)];
const STRATEGIES: &[(&str, Option<Strategy>)] = &[
    ("utilisation", Some(Strategy::Utilisation)),
    ("corrected", Some(Strategy::Corrected)),
    ("paper", Some(Strategy::Paper)),
    ("linear", Some(Strategy::Linear(LINEAR_STEPS))),
    ("off", None),
];

type Apply = fn(&mut Settings, &str) -> Result<(), ValueError>;

/// Makes an entry of [`KEYS`] from each line, which has a key, the field that it sets, and the field's new value.
macro_rules! keys {
    (|$value:ident| $($key:literal: $($field:ident).+ = $read:expr;)*) => {
        &[$(($key, |settings, $value| {
            settings.$($field).+ = $read;
            Ok(())
        })),*]
    };
}

/// Every setting but the pins, whose keys end in a component's name.
pub const KEYS: &[(&str, Apply)] = keys! { |value|
    "slo.latency": job.objective.latency = positive_duration(value)?;
    "slo.latency.statistic": job.objective.statistic = choice(value, STATISTICS)?;
    "slo.throughput": job.objective.throughput = (value != "none").then(|| positive(value)).transpose()?;
    "slo.catch-up": job.objective.catch_up = Some(positive_duration(value)?);

    "optimizer.policy": policy = choice(value, POLICIES)?;
    "optimizer.mode": advises = choice(value, &[("act", false), ("advise", true)])?;
    "optimizer.cooldown": job.cooldown = duration(value)?;
    "optimizer.cpu-weight": job.cpu_weight = share(value)?;
    "rates.grow-above": job.rules.grow_above = share(value)?;
    "rates.shrink-below": job.rules.shrink_below = share(value)?;
    "rates.shrink-after": job.rules.shrink_after = Some(positive_duration(value)?);
    "rates.window": job.rules.window = Some(positive_duration(value)?);
    "optimizer.classifier": job.classifier = choice(value, &Classifier::NAMES)?;
    "optimizer.models": job.models = learned_models(value)?;
    "optimizer.candidates": candidates = value.into();
    "optimizer.samples": samples = samples(value)?;

    "accuracy.policy": accuracy.strategy = choice(value, STRATEGIES)?;
    "accuracy.period": accuracy.period = positive_duration(value)?;

    "resources.min-cores": job.limits.min_cores = positive(value)?;
    "resources.max-cores": job.limits.max_cores = Some((positive(value)?.ceil() as usize).min(MAX_CORES));
    "resources.max-memory": job.limits.max_memory = Some(memory_bytes(value)?);
    "resources.min-workers": job.limits.min_workers = workers(value)?;
    "resources.max-workers": job.limits.max_workers = workers(value)?;
    "resources.priority": job.limits.priority = integer(value)?;
    "topology.workers": workers = Some(workers(value)?);
    "execution.checkpointing.interval": checkpoint_interval = positive_duration(value)?;
    "parallelism.default": job.initial_executors = Some(count(value, 1..=Component::MAX_EXECUTORS)?);
    "pipeline.max-parallelism": key_groups = key_groups(value)?;

    "batch.rows": job.pinned_batch_rows = Some(batch_rows(value)?);
    "batch.linger": job.pinned_linger = Some(duration(value)?);
    "batch.queue": job.pinned_queue = Some(positive_duration(value)?);

    "source.rate": rate = Some(positive(value)?);
    "source.max-time-ahead": max_time_ahead = duration(value)?;
    "source.rate-trace": trace = Some(value.into());
    "source.trace-peak": trace_peak = Some(positive(value)?);
    "source.trace-speed": trace_speed = positive(value)?;
    "source.trace-delimiter": trace_dialect.delimiter =
        Some(dialect::delimiter(value).map_err(ValueError::Rule)?);
    "source.trace-decimal-separator": trace_dialect.decimal_separator =
        Some(dialect::decimal_separator(value).map_err(ValueError::Rule)?);
    "source.trace-skip-lines": trace_dialect.skip_lines = count(value, 0..=MAX_SKIPPED_LINES)?;
    "source.trace-encoding": trace_dialect.encoding =
        Some(dialect::encoding(value).map_err(ValueError::Rule)?);
    "source.trace-timestamp-pattern": trace_pattern = Some(Pattern::for_files(value)?);

    "drill.rescale-interval": drill_interval = Some(positive_duration(value)?.max(Duration::from_millis(1)));
    "drill.seed": drill_seed = count(value, 0..=usize::MAX)? as u64;

    "table.exec.source.idle-timeout": planning.idle_timeout = Some(duration(value)?);
    "errors.dead-letter-table": planning.dead_letter_table = Some(table_name(value)?);
    "errors.late-table": planning.late_table = Some(table_name(value)?);
    "table.exec.sink.not-null-enforcer": planning.drops_nulls =
        choice(value, &[("error", false), ("drop", true)])?;
    "table.exec.state.ttl": planning.state_ttl = Some(duration(value)?).filter(|ttl| !ttl.is_zero());
    "execution.runtime-mode": planning.is_batch = choice(value, &[("streaming", false), ("batch", true)])?;
    "table.dml-sync": planning.is_sequential = choice(value, &[("false", false), ("true", true)])?;
    "table.local-time-zone": planning.other_time_zone = zone_unless_utc(value)?;
};

fn workers(value: &str) -> Result<usize, ValueError> {
    count(value, 1..=Limits::MAX_WORKERS)
}

fn key_groups(value: &str) -> Result<KeyGroups, ValueError> {
    // That is how Flink says that it is not set.
    if value == "-1" {
        return Ok(KeyGroups::DEFAULT);
    }
    Ok(KeyGroups::new(count(value, 1..=KeyGroups::MAX.count())?).unwrap_or_default())
}

fn memory_bytes(value: &str) -> Result<u64, ValueError> {
    match parse_bytes(value)? {
        ..MIN_MEMORY_BYTES => Err(ValueError::Rule("it must be at least '32 mb'")),
        bytes => Ok(bytes),
    }
}

fn table_name(value: &str) -> Result<String, ValueError> {
    match value.trim_matches('`') {
        "" => Err(ValueError::Rule("name a table")),
        name => Ok(name.to_owned()),
    }
}

fn samples(value: &str) -> Result<Samples, ValueError> {
    match value {
        "" => Err(ValueError::Rule("name a folder, or write 'none'")),
        _ if value.eq_ignore_ascii_case("none") => Ok(Samples::Nowhere),
        place => Ok(Samples::In(place.into())),
    }
}

fn zone_unless_utc(value: &str) -> Result<Option<String>, ValueError> {
    if ["UTC", "Etc/UTC", "GMT", "Z", "GMT+00:00"].contains(&value) {
        return Ok(None);
    }
    isobar_types::Zone::named(value)?;
    Ok(Some(value.to_owned()))
}

/// `none`, or a list such as `edk,j48`.
fn learned_models(value: &str) -> Result<LearnedModels, ValueError> {
    const NAMES: &[(&str, [bool; 2])] =
        &[("edk", [true, false]), ("j48", [false, true]), ("none", [false, false])];
    let mut models = LearnedModels { edk: false, j48: false };
    for name in value.split(',') {
        let [edk, j48] = choice(name.trim(), NAMES)?;
        models.edk |= edk;
        models.j48 |= j48;
    }
    Ok(models)
}
