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
use isobar_server::LocalDashboard;
use isobar_types::display::count;

use crate::access::{Access, listen_address};
use crate::failure::Failure;
use crate::local_run::{self, ReportFile};
use crate::machine;
use crate::output::topology;
use crate::planning::source::Source;
use replay::Replay;

const SCRIPT: &str = include_str!("demo/departures.sql");

/// A stretch of time at one rate.
#[derive(Clone, Copy)]
struct Phase {
    seconds: u64,
    /// The rate, as a share of what one core can take.
    load: f64,
}

const PHASES: [Phase; 5] = [
    Phase { seconds: 3, load: 0.05 },
    Phase { seconds: 3, load: 0.4 },
    Phase { seconds: 7, load: 1.15 },
    Phase { seconds: 3, load: 0.4 },
    Phase { seconds: 7, load: 0.05 },
];
/// How many rows it takes to learn what one core can take.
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

impl Demo {
    pub fn execute(self) -> Result<(), Failure> {
        let Self { report, rounds, listen, access } = self;
        let listener = access.bind(listen)?;
        let report = ReportFile::create(report.as_deref())?;
        tracing::info!(
            "Replaying real New York departures of January 2013 again and again, with shifted times."
        );
        let Some(capacity) = capacity_of_one_core()? else { return Ok(()) };
        let mut steps = Vec::new();
        let mut length = Duration::ZERO;
        for phase in PHASES.repeat(rounds) {
            steps.push((length, phase.load * capacity));
            length += Duration::from_secs(phase.seconds);
        }
        let pace = Pace::stepped(steps);

        let mut job = plan(Replay { rows: pace.rows_due(Moment(length)), prints: true }, machine::threads())?;
        job.pace = Some(pace);
        let peak = PHASES.iter().map(|phase| phase.load * capacity).fold(0.0, f64::max);
        tracing::info!("\n{}", topology::describe(&job));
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
        let job = LocalJob::new("demo", &job, None)?.observed_by(Some(dashboard));
        local_run::run_with_progress(job, registry(), report)
    }
}

/// Rows a CPU second, or `None` if the user stopped the trial.
fn capacity_of_one_core() -> Result<Option<f64>, Failure> {
    let mut trial = plan(Replay { rows: TRIAL_ROWS, prints: false }, 1)?;
    trial.policy = PolicyChoice::Off;
    let report = local_run::execute(LocalJob::new("trial", &trial, None)?, registry(), |_| {})?;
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
    let mut registry = local_run::registry(None);
    replay::register(&mut registry);
    registry
}
