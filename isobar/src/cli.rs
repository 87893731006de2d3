//! The `isobar` command: reads the arguments, and hands them to the module for each.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use isobar_supervisor::WORKER_COMMAND;
use isobar_topologies::TETHER_COMMAND;

use crate::commands::{
    apply, check, daemons, demo, explain, optimizer, profile, remote, run, shell, steer, test,
};
use crate::failure::Failure;
use crate::output::{logging, print};
use crate::planning::on_deep_stack;
use crate::{Application, local_run};

/// A stream engine that sizes itself.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  isobar demo                    watch a job size itself
  isobar run job.sql             run a script here
  isobar serve                   start a server, and then in another terminal:
  isobar submit job.sql"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a SQL script or a topology until its input ends or you press Ctrl-C
    #[command(after_help = "Examples:
  isobar run job.sql --set slo.latency=200ms
  isobar run job.sql --format csv > results.csv
  isobar run job.sql --state-dir state --listen 8470
  isobar run word-count.yaml --set input=book.txt")]
    Run(run::Run),
    /// Type SQL statements and watch their results, here or on a server
    #[command(after_help = "Example:\n  isobar sql --init tables.sql")]
    Sql(shell::Shell),
    /// List everything in some SQL scripts that isobar cannot run
    #[command(after_help = "Example:\n  isobar check jobs/*.sql")]
    Check(check::Check),
    /// Run scripts on the rows in some test files, and compare what they write with the expected rows
    #[command(after_help = "Examples:\n  isobar test tests/*.yaml\n  isobar test tests/hourly.yaml --write")]
    Test(test::Test),
    /// Print a script's topology without running it, and predict what it would use
    #[command(
        after_help = "Examples:\n  isobar explain job.sql --rate 500000\n  isobar explain job.sql --for flink"
    )]
    Explain(explain::Explain),
    /// Measure a script at several rates and sizes, so that the optimizer knows it before it runs
    Profile(profile::Profile),
    /// Try the optimizer's models on tables, and its policies on load traces
    #[command(
        subcommand,
        after_help = "Examples:
  isobar optimizer evaluate runs.csv --target latency
  isobar optimizer simulate --trace load.csv --policy rates"
    )]
    Optimizer(optimizer::Command),
    /// Size the jobs of a Flink or Storm cluster, or only advise
    #[command(
        subcommand,
        after_help = "Examples:
  isobar steer flink http://localhost:8081 --once
  isobar steer storm localhost:6627 --apply"
    )]
    Steer(steer::Steer),
    /// Watch a job grow and shrink as built-in flight records arrive faster and then slower
    Demo(demo::Demo),
    /// Run submitted jobs on this machine, with no other service
    #[command(after_help = "Example:\n  isobar serve --state-dir state")]
    Serve(daemons::Serve),
    /// Be a cluster's master, or stand by for that
    Nimbus(daemons::Nimbus),
    /// Offer this machine to a cluster
    Supervisor(daemons::Supervisor),
    /// Submit or update a job for each file, and leave alone those that are unchanged
    #[command(after_help = "Example:\n  isobar apply jobs/*.sql --init tables.sql --var region=eu --dry-run")]
    Apply(apply::Apply),
    #[command(flatten)]
    Remote(remote::Remote),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(isobar completions bash)")]
    Completions { shell: Shell },
    /// The names only show in a list of processes.
    #[command(name = WORKER_COMMAND, hide = true)]
    Worker { job: String, worker: String },
    #[command(name = TETHER_COMMAND, hide = true)]
    Tether { program: String, arguments: Vec<String> },
}

impl Command {
    fn execute(self) -> Result<(), Failure> {
        if let Some(fault) = &Application::running().fault {
            return Err(Failure::refused(fault));
        }
        match self {
            Self::Run(run) => run.execute(),
            Self::Sql(shell) => shell.execute(),
            Self::Check(check) => check.execute(),
            Self::Test(test) => test.execute(),
            Self::Explain(explain) => explain.execute(),
            Self::Profile(profile) => profile.execute(),
            Self::Optimizer(command) => command.execute(),
            Self::Steer(steer) => steer.execute(),
            Self::Demo(demo) => demo.execute(),
            Self::Serve(serve) => serve.execute(),
            Self::Nimbus(nimbus) => nimbus.execute(),
            Self::Supervisor(supervisor) => supervisor.execute(),
            Self::Apply(apply) => apply.execute(),
            Self::Remote(remote) => remote.execute(),
            Self::Completions { shell } => {
                print(&completions(shell));
                Ok(())
            }
            Self::Tether { program, arguments } => {
                Err(Failure::job(isobar_topologies::tether(&program, &arguments)))
            }
            Self::Worker { .. } => {
                Ok(isobar_supervisor::run_worker_process(|sandbox| local_run::registry(Some(sandbox)))?)
            }
        }
    }
}

/// The completion script, for the name that this program was built with.
fn completions(shell: Shell) -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let name = program.file_name().map_or("isobar".into(), |name| name.to_string_lossy());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

impl Application {
    /// Does what the command line says. Call it once, and first: workers and subprocesses start here too.
    pub fn main(self) -> ExitCode {
        self.install();
        let cli = Cli::parse();
        logging::start();
        // A panic is reported as the failure of whatever it interrupted, not as a trace.
        std::panic::set_hook(Box::new(isobar_topologies::note_panic));

        on_deep_stack(|| cli.command.execute()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }
}
