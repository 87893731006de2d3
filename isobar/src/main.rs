//! The `isobar` command: reads the arguments, and wires the other crates together.

mod demo;
mod explain;
mod failure;
mod job;
mod progress;
mod run;
mod settings;
mod trace;

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand, ValueEnum};
use isobar_connectors::{BuiltIn, ResultFormat, ResultStyle};
use isobar_nimbus::Submission;

use failure::Failure;
use job::Source;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A stream engine that sizes itself.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a SQL script until its input ends or you press Ctrl-C
    Run {
        #[command(flatten)]
        script: ScriptArguments,
        /// How to print the result of a SELECT
        #[arg(long, value_enum, default_value_t = Format::Table)]
        format: Format,
        /// Print every change to the result, with its kind in a first field, _op
        #[arg(long)]
        changelog: bool,
        /// Write the job's counts, latency and reconfigurations to this file, as JSON
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
    },
    /// Print a script's topology without running it
    Explain {
        #[command(flatten)]
        script: ScriptArguments,
    },
    /// Watch a job grow and shrink as built-in flight records arrive faster and then slower
    Demo {
        /// Write the job's counts, latency and reconfigurations to this file, as JSON
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
    },
}

#[derive(Args)]
struct ScriptArguments {
    /// A Flink SQL script
    file: PathBuf,
    /// Override a setting, such as slo.latency=200ms; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

impl ScriptArguments {
    fn plan(&self, results: ResultStyle) -> Result<Submission, Failure> {
        Source::read(&self.file)?.plan(&self.settings, &BuiltIn { results })
    }
}

impl Command {
    fn execute(self) -> Result<(), Failure> {
        match self {
            Self::Run { script, format, changelog, report } => {
                if report
                    .as_ref()
                    .and_then(|path| path.canonicalize().ok())
                    .is_some_and(|path| script.file.canonicalize().is_ok_and(|file| file == path))
                {
                    return Err(Failure::Refused(
                        "--report names the script itself; name another file".into(),
                    ));
                }
                let format = match format {
                    Format::Table => ResultFormat::Table,
                    Format::Csv => ResultFormat::Csv,
                    Format::Jsonl => ResultFormat::JsonLines,
                };
                run::run(script.plan(ResultStyle { format, changelog })?, run::registry(), report.as_deref())
                    .map(drop)
            }
            Self::Explain { script } => {
                // A reader that has gone, as after `| head`, is no failure.
                let _ = io::Write::write_all(
                    &mut io::stdout(),
                    explain::explain(&script.plan(ResultStyle::default())?).as_bytes(),
                );
                Ok(())
            }
            Self::Demo { report } => demo::demo(report.as_deref()),
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    progress::start_logging();
    // A panic is reported as the failure of whatever it interrupted, not as a trace.
    std::panic::set_hook(Box::new(|_| {}));
    let command =
        std::thread::Builder::new().stack_size(isobar_sql::STACK_BYTES).spawn(|| cli.command.execute());
    let outcome = match command {
        Ok(command) => {
            command.join().unwrap_or_else(|panic| Err(isobar_dataflow::Error::from_panic(&*panic).into()))
        }
        Err(error) => Err(Failure::Job(format!("cannot start a thread: {error}"))),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
