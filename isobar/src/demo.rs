//! `isobar demo`: a real query over real records, at a rate that rises past one core and falls again.

mod replay;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use isobar_dataflow::{Moment, Pace, Registry};
use isobar_nimbus::local::LocalJob;
use isobar_nimbus::{JobState, Plan, PolicyChoice};
use isobar_optimizer::count;
use isobar_server::LocalDashboard;

use crate::access::{Access, listen_address};
use crate::failure::Failure;
use crate::job::Source;
use crate::run::ReportFile;
use crate::{explain, machine, run};
use replay::Replay;

const SCRIPT: &str = include_str!("demo/departures.sql");

/// How many seconds each phase lasts, and its rate as a share of what one core can take.
const PHASES: [(u64, f64); 5] = [(3, 0.05), (3, 0.4), (7, 1.15), (3, 0.4), (7, 0.05)];
/// How many rows it takes to learn that.
const TRIAL_ROWS: u64 = 150_000;

#[derive(Args)]
pub struct Demo {
    /// Write the job's counts, latency and reconfigurations to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Let the load rise and fall this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = RangedU64ValueParser::<usize>::from(1..=1000))]
    rounds: usize,
    /// Serve the dashboard here; port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = listen_address)]
    listen: SocketAddr,
    #[command(flatten)]
    access: Access,
}

pub fn demo(Demo { report, rounds, listen, access }: Demo) -> Result<(), Failure> {
    let listener = access.bind(listen)?;
    let report = ReportFile::create(report.as_deref())?;
    tracing::info!("Replaying real New York departures of January 2013 again and again, with shifted times.");
    let Some(capacity) = capacity_of_one_core()? else { return Ok(()) };
    let phases = PHASES.repeat(rounds);
    let starts =
        phases.iter().scan(0, |start, (seconds, _)| Some(std::mem::replace(start, *start + seconds)));
    let pace =
        Pace::stepped(starts.map(Duration::from_secs).zip(phases.iter().map(|(_, share)| share * capacity)));
    let length = Duration::from_secs(phases.iter().map(|(seconds, _)| seconds).sum());

    // Growth can be shown on one core too, though it gains nothing there.
    let mut job = plan(Replay::new(pace.rows_due(Moment(length)), true), machine::cores().max(2))?;
    job.pace = Some(pace);
    let peak = PHASES.iter().map(|(_, share)| share * capacity).fold(0.0, f64::max);
    tracing::info!("\n{}", explain::explain(&job));
    tracing::info!(
        "One core takes {} rows/s of this query, with no cost added. In the next {} s the rate rises to {} and falls again.\n",
        count(capacity),
        length.as_secs(),
        count(peak),
    );
    tracing::info!(
        "Watch it at {}://{}, and add --rounds 10 for more time.\n",
        listener.scheme(),
        listener.address
    );
    let dashboard = LocalDashboard::open("demo", listener, machine::cores(), machine::memory_bytes());
    run::run(LocalJob::new("demo", &job, None)?.observed_by(Some(dashboard)), registry(), report)
}

/// Rows a CPU second, or `None` if the user stopped the trial.
fn capacity_of_one_core() -> Result<Option<f64>, Failure> {
    let mut trial = plan(Replay::new(TRIAL_ROWS, false), 1)?;
    trial.policy = PolicyChoice::Off;
    let report = run::execute(LocalJob::new("trial", &trial, None)?, registry(), |_| {})?;
    let cpu_seconds: f64 = report.components.iter().map(|component| component.cpu_seconds).sum();
    match report.error {
        Some(error) => Err(Failure::Job(error)),
        None => Ok((report.state == JobState::Finished).then(|| report.rows_in as f64 / cpu_seconds)),
    }
}

fn plan(replay: Replay, cores: usize) -> Result<Plan, Failure> {
    let settings = [("resources.max-cores".into(), cores.to_string())].into();
    Source::new("the demo", SCRIPT)?.plan(&settings, &replay, None).map(|(plan, _)| plan)
}

fn registry() -> Registry {
    let mut registry = run::registry(None);
    replay::register(&mut registry);
    registry
}
