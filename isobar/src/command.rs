//! The `isobar` command: reads the arguments, and hands them to the module for each.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use isobar_supervisor::WORKER_COMMAND;

use isobar_topologies::TETHER_COMMAND;

use crate::failure::Failure;
use crate::{
    Application, check, daemons, demo, explain, optimizer, profile, progress, remote, run, shell, steer,
};

/// A stream engine that sizes itself.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a SQL script or a topology until its input ends or you press Ctrl-C
    Run(run::Run),
    /// Type SQL statements and watch their results, here or on a server
    Sql(shell::Shell),
    /// List everything in some SQL scripts that isobar cannot run
    Check(check::Check),
    /// Print a script's topology without running it, and predict what it would use
    Explain(explain::Explain),
    /// Measure a script at several rates and sizes, so that the optimizer knows it before it runs
    Profile(profile::Profile),
    /// Try the optimizer's models on tables, and its policies on load traces
    #[command(subcommand)]
    Optimizer(optimizer::Command),
    /// Size the jobs of a Flink or Storm cluster, or only advise
    #[command(subcommand)]
    Steer(steer::Steer),
    /// Watch a job grow and shrink as built-in flight records arrive faster and then slower
    Demo(demo::Demo),
    /// Run submitted jobs on this machine, with no other service
    Serve(daemons::Serve),
    /// Be a cluster's master, or stand by for that
    Nimbus(daemons::Nimbus),
    /// Offer this machine to a cluster
    Supervisor(daemons::Supervisor),
    #[command(flatten)]
    Remote(remote::Remote),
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
            Self::Explain(explain) => explain.execute(),
            Self::Profile(profile) => profile.execute(),
            Self::Optimizer(command) => command.execute(),
            Self::Steer(steer) => steer.execute(),
            Self::Demo(arguments) => demo::demo(arguments),
            Self::Serve(serve) => serve.execute(),
            Self::Nimbus(nimbus) => nimbus.execute(),
            Self::Supervisor(supervisor) => supervisor.execute(),
            Self::Remote(remote) => remote.execute(),
            Self::Tether { program, arguments } => {
                Err(Failure::Job(isobar_topologies::tether(&program, &arguments)))
            }
            Self::Worker { .. } => {
                Ok(isobar_supervisor::run_worker_process(|sandbox| run::registry(Some(sandbox)))?)
            }
        }
    }
}

/// A reader that has gone, as after `| head`, is no failure.
pub fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

/// Runs `work` with the stack that the deepest script needs.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Failure> + Send) -> Result<T, Failure> {
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(isobar_sql::STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Failure::Job(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|panic| Err(isobar_dataflow::Error::from_panic(&*panic).into()))
    })
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    progress::start_logging();
    // A panic is reported as the failure of whatever it interrupted, not as a trace.
    std::panic::set_hook(Box::new(isobar_topologies::note_panic));

    on_deep_stack(|| cli.command.execute()).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
