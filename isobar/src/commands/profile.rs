//! `isobar profile`: runs a script at several rates, and at each through several sizings, to gather samples.
//!
//! Each trial is a process of its own, so that its memory is not that of the trial before.

use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Args;
use isobar_connectors::{ResultStyle, table};
use isobar_dataflow::Pace;
use isobar_nimbus::local::LocalJob;
use isobar_nimbus::{JobState, Plan, PolicyChoice, Report, SampleStore};
use isobar_optimizer::ProfilePolicy;
use isobar_types::display::{count, counted, megabytes};

use crate::failure::Failure;
use crate::local_run;
use crate::output::print;
use crate::planning::arguments::ScriptArguments;
use crate::planning::prediction;
use crate::planning::settings::values::positive;

/// The rates that are tried, as shares of the most that the job takes.
const RATE_SHARES: [f64; 3] = [0.05, 0.2, 0.5];
const CAPACITY_TRIAL: Duration = Duration::from_secs(3);
/// A trial needs this long for one sample.
const SHORTEST_TRIAL_SECONDS: f64 = 3.0;

#[derive(Args)]
#[command(
    after_help = "Sinks write nothing during a profile, but your own spouts and bolts do whatever they do."
)]
pub struct Profile {
    #[command(flatten)]
    script: ScriptArguments,
    /// The rows a second to try [default: three, up to half of what the job can take]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = positive)]
    rates: Vec<f64>,
    /// Keep the samples under this folder [default: your data folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<String>,
    /// Be the process for this rate, where 0 is as fast as can be, and print the report
    #[arg(long, hide = true)]
    trial: Option<f64>,
}

impl Profile {
    pub fn execute(self) -> Result<(), Failure> {
        let plan = self.script.plan(ResultStyle::default(), self.state_dir.as_deref())?;
        if let Some(rate) = self.trial {
            return run_trial_here(plan, rate);
        }
        let store = SampleStore::open(&plan).map_err(Failure::refused)?;
        let store = store.ok_or_else(|| {
            Failure::refused("a profile has nowhere to keep its samples; set 'optimizer.samples' to a folder")
        })?;
        let rates = if self.rates.is_empty() { choose_rates(&plan)? } else { self.rates };
        for rate in &rates {
            tracing::info!(
                "Measuring at {} rows/s, for up to {} s.",
                count(*rate),
                ProfilePolicy::length().as_secs()
            );
            if trial(*rate)?.elapsed_seconds < SHORTEST_TRIAL_SECONDS {
                tracing::warn!("The input ended too soon to measure that rate; give the script more rows.");
            }
        }

        let history = prediction::load_history(&plan)?;
        if history.own.lessons() == 0 {
            return Err(Failure::Job(
                "no sample was taken; the input must last for a few seconds at each rate".into(),
            ));
        }
        let row = |rate: &f64| {
            let best = prediction::at_rate(&plan, &history, *rate).weighed.swap_remove(0);
            [
                count(*rate),
                format!("{:.3}", best.cores),
                megabytes(best.memory_bytes),
                best.objection.unwrap_or("holds".into()),
            ]
        };
        print(&table(["rows/s", "cores", "memory", "objective"], rates.iter().map(row)));
        tracing::info!("This query has {} in {}.", counted(history.own.lessons(), "sample"), store.url());
        Ok(())
    }
}

/// For each source. Input that ends is made to last for a whole trial.
fn choose_rates(plan: &Plan) -> Result<Vec<f64>, Failure> {
    tracing::info!("Measuring the most that the job takes.");
    let report = trial(0.0)?;
    if report.rows_in == 0 {
        return Err(Failure::refused(
            "the script's sources gave no rows; a profile needs input that it can read several times",
        ));
    }
    let sources = plan.topology.components.iter().filter(|component| component.is_spout()).count();
    let rows = report.rows_in as f64 / sources as f64;
    let lasting = if report.state == JobState::Finished {
        rows / ProfilePolicy::length().as_secs_f64()
    } else {
        f64::MAX
    };
    let highest = (rows / report.elapsed_seconds).min(lasting / RATE_SHARES[RATE_SHARES.len() - 1]);
    Ok(RATE_SHARES.map(|share| (share * highest).ceil()).into())
}

/// Runs this command again in a child process, at one rate. At 0 the sources are not paced.
fn trial(rate: f64) -> Result<Report, Failure> {
    let start = |program| {
        let mut command = Command::new(program);
        command.arg("profile").arg(format!("--trial={rate}")).args(std::env::args_os().skip(2));
        command.stdin(Stdio::null()).output()
    };
    let output = std::env::current_exe()
        .and_then(start)
        .map_err(|error| Failure::Job(format!("cannot start a trial: {error}")))?;
    let report: Report = serde_json::from_slice(&output.stdout).map_err(|_| {
        Failure::Job(format!("a trial failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
    })?;
    report.error.clone().map_or(Ok(report), |error| Err(Failure::Job(error)))
}

fn run_trial_here(mut plan: Plan, rate: f64) -> Result<(), Failure> {
    for component in &mut plan.topology.components {
        isobar_connectors::make_read_only(component);
    }
    let is_paced = rate > 0.0;
    let length = if is_paced { ProfilePolicy::length() } else { CAPACITY_TRIAL };
    plan.policy = if is_paced { PolicyChoice::Tour } else { PolicyChoice::Rates };
    plan.advises = false;
    plan.pace = is_paced.then(|| Pace::steady(rate));
    for stage in &mut plan.job.stages {
        stage.backlogged &= rate == 0.0;
    }

    let job = LocalJob::new("profile", &plan, None)?;
    let mut stop = Some(job.interrupter());
    let report = local_run::execute(job, local_run::registry(None), |report| {
        if let Some(stop) = stop.take_if(|_| report.elapsed_seconds >= length.as_secs_f64()) {
            stop();
        }
    })?;
    print(&serde_json::to_string(&report).expect("invariant: a report is plain data"));
    Ok(())
}
