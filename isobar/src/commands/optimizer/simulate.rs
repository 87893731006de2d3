//! `simulate`, which runs a policy.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum, value_parser};
use isobar_optimizer::Job;
use isobar_optimizer::simulator::{Engine, SimulatedPolicy};
use isobar_types::date_pattern::Pattern;
use isobar_types::display::{count, megabytes};
use serde_json::json;

use super::Answer;
use crate::input::InputError;
use crate::input::dialect::Dialect;
use crate::input::trace::Trace;
use crate::planning::arguments::key_and_value;
use crate::planning::settings::values::positive;
use crate::planning::settings::{Settings, candidates};

/// The settings that mean something to the simulated job.
const SIMULATED_PREFIXES: [&str; 5] = ["slo.", "optimizer.", "rates.", "resources.", "batch."];
const UNSIMULATED_KEYS: [&str; 3] = ["optimizer.policy", "optimizer.mode", "optimizer.samples"];

#[derive(Args)]
pub struct Simulate {
    /// A timestamp,value file. Each of its rows lasts ten simulated seconds
    #[arg(long, value_name = "FILE")]
    trace: PathBuf,
    #[arg(long, value_enum, default_value_t = Policy::Learned)]
    policy: Policy,
    /// The machines of the cluster
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..=1000))]
    nodes: u16,
    /// The cores of each, which has 1 GB for each core
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    cores: u16,
    /// The components of the job
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(4..=200))]
    components: u16,
    /// The rows a second that the highest value stands for [default: what needs most of the cluster]
    #[arg(long, value_name = "N", value_parser = positive)]
    peak: Option<f64>,
    /// What the static policy keeps, written as in optimizer.candidates [default: the cheapest for the peak]
    #[arg(long, value_name = "CONFIGURATION")]
    fixed: Option<String>,
    /// One of the optimizer's settings, such as optimizer.models=none; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
    /// For the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    dialect: Dialect,
    /// How the trace writes its timestamps, such as 'dd/MM/yyyy HH:mm'
    #[arg(long, value_name = "PATTERN", value_parser = Pattern::for_files)]
    timestamp_pattern: Option<Pattern>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Policy {
    Learned,
    Rates,
    /// Grows above 80% utilisation, and shrinks below 40%
    Threshold,
    /// Never moves
    Static,
    /// Knows the true costs and the coming rate, and moves for nothing
    Oracle,
}

impl Simulate {
    pub(super) fn execute(self) -> Result<Answer, InputError> {
        let mut engine =
            Engine::example(self.nodes.into(), self.cores.into(), self.components.into(), self.seed);
        engine.job =
            with_settings(&engine.job, &self.settings).map_err(|why| InputError(format!("--set: {why}")))?;
        engine.sizing = engine.job.initial_sizing();
        let trace = Trace::read(&self.trace, &self.dialect, self.timestamp_pattern.as_ref())?;
        let rates = trace.scaled(self.peak.unwrap_or_else(|| engine.usual_peak()))?;
        let fixed = self.fixed.map(|text| candidates::parse(&text, &engine.job)).transpose();
        let simulated = match (self.policy, fixed.map_err(|why| InputError(format!("--fixed: {why}")))?) {
            (Policy::Static, fixed) => SimulatedPolicy::Static(fixed),
            (_, Some(_)) => return Err(InputError("--fixed is for --policy static".into())),
            (Policy::Learned, _) => SimulatedPolicy::Learned,
            (Policy::Rates, _) => SimulatedPolicy::Rates,
            (Policy::Threshold, _) => SimulatedPolicy::Threshold,
            (Policy::Oracle, _) => SimulatedPolicy::Oracle,
        };
        let mut slowest = Duration::ZERO;
        let mut total = Duration::ZERO;
        let outcome = engine.play(&rates, &simulated, |policy, sample, sizing| {
            let started = Instant::now();
            let decision = policy.decide(sample, sizing);
            let took = started.elapsed();
            slowest = slowest.max(took);
            total += took;
            decision
        });

        let text = format!(
            "Simulated: a mean cost of {:.4}, for {:.2} machines with {:.2} busy cores and {}. The objective was missed {:.2}% of the time, and there were {} reconfigurations.\n",
            outcome.cost,
            outcome.machine_seconds / outcome.length.as_secs_f64(),
            outcome.cores,
            megabytes(outcome.memory_bytes),
            outcome.violations * 100.0,
            count(outcome.reconfigurations as f64)
        );
        let json = json!({
            "cost": outcome.cost,
            "machine_seconds": outcome.machine_seconds,
            "slo_violation_fraction": outcome.violations,
            "reconfigurations": outcome.reconfigurations,
            "cores": outcome.cores,
            "memory_bytes": outcome.memory_bytes,
            "slowest_decision_ms": slowest.as_secs_f64() * 1e3,
            "loop_share_of_core": total.div_duration_f64(outcome.length),
        });
        Ok(Answer { json, text })
    }
}

fn with_settings(job: &Job, given: &[(String, String)]) -> Result<Job, String> {
    let mut settings = Settings::default();
    settings.job = job.clone();
    for (key, value) in given {
        let is_simulated = SIMULATED_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        if !is_simulated || !Settings::knows(key) || UNSIMULATED_KEYS.contains(&key.as_str()) {
            let prefixes = SIMULATED_PREFIXES.join(", ");
            let others = UNSIMULATED_KEYS.join(", ");
            return Err(format!(
                "'{key}' is no setting for a simulation; it takes those that begin with {prefixes} but not {others}"
            ));
        }
        settings.apply(key, value, "--set").map_err(|error| error.to_string())?;
    }
    let sized = settings.job(job.stages.clone()).map_err(|error| error.to_string())?;
    Ok(Job { cores: sized.limits.max_cores.unwrap_or(job.cores), ..sized })
}
