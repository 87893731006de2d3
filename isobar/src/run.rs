//! `isobar run`: a job in this process, with its master on this thread and its worker on another.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use isobar_connectors::{ResultFormat, ResultStyle};
use isobar_coordination::Notice;
use isobar_dataflow::{Error, Registry};
use isobar_nimbus::Report;
use isobar_nimbus::local::{LocalJob, Machine, Notify, Persistence};
use isobar_operator_state::Storage;
use isobar_security::Sandbox;
use isobar_server::{HttpListener, LocalDashboard};

use crate::access::{Access, announce, listen_address};
use crate::failure::Failure;
use crate::job::ScriptArguments;
use crate::progress::{self, ProgressLine};
use crate::{Application, machine, signals};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    script: ScriptArguments,
    /// How to print the result of a SELECT
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// With --format csv, put an apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    defuse_formulas: bool,
    /// Print every change to the result, with its kind in a first field, _op
    #[arg(long)]
    changelog: bool,
    /// Write the job's counts, latency and reconfigurations to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Keep checkpoints in this folder or s3:// URL, and go on from any that are there
    #[arg(long, value_name = "DIR")]
    state_dir: Option<String>,
    /// Start from this savepoint, if --state-dir is empty
    #[arg(long, value_name = "URL", requires = "state_dir")]
    from_savepoint: Option<String>,
    /// Go on even if a changed script has no use for some of the stored state
    #[arg(long, requires = "state_dir")]
    drop_state: bool,
    /// Serve the dashboard, the REST API and /metrics here
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
}

impl Run {
    pub fn execute(self) -> Result<(), Failure> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        if self.report.as_ref().and_then(real).is_some_and(|report| real(&self.script.file) == Some(report)) {
            return Err(Failure::refused("--report names the script itself; name another file"));
        }
        let format = match self.format {
            Format::Csv if self.defuse_formulas => ResultFormat::DefusedCsv,
            _ if self.defuse_formulas => {
                return Err(Failure::refused("--defuse-formulas needs --format csv"));
            }
            Format::Table => ResultFormat::Table,
            Format::Csv => ResultFormat::Csv,
            Format::Jsonl => ResultFormat::JsonLines,
        };
        let results = ResultStyle { format, changelog: self.changelog };
        let (name, plan) = (self.script.job_name(), self.script.plan(results, self.state_dir.as_deref())?);
        if plan.job.workers > 1 || !plan.pins.is_empty() {
            tracing::warn!(
                "`isobar run` is one process, so 'topology.workers' and pins have no effect; use `isobar serve`."
            );
        }
        let listener = self.listen.map(|address| self.access.bind(address)).transpose()?;
        let open =
            |url: &Option<String>| url.as_deref().map(Storage::open).transpose().map_err(Failure::refused);
        let (savepoint, drop_state) = (open(&self.from_savepoint)?, self.drop_state);
        let persistence =
            open(&self.state_dir)?.map(|storage| Persistence { storage, savepoint, drop_state });
        let report = ReportFile::create(self.report.as_deref())?;

        let dashboard = listener.map(|listener| open_dashboard(&name, listener));
        run(LocalJob::new(&name, &plan, persistence)?.observed_by(dashboard), registry(None), report)
    }
}

fn open_dashboard(name: &str, listener: HttpListener) -> LocalDashboard {
    announce(&listener);
    LocalDashboard::open(name, listener, machine::cores(), machine::memory_bytes())
}

/// It is made before the job starts, so that a wrong path is refused then.
pub struct ReportFile(Option<(PathBuf, File)>);

impl ReportFile {
    pub fn create(path: Option<&Path>) -> Result<Self, Failure> {
        let create = |path: &Path| {
            File::create(path).map(|file| (path.to_owned(), file)).map_err(|error| cannot_write(path, &error))
        };
        path.map(create).transpose().map(Self).map_err(Failure::Refused)
    }

    fn write(self, report: &Report) -> Result<(), Failure> {
        let Some((path, mut file)) = self.0 else { return Ok(()) };
        let json = serde_json::to_string_pretty(report).expect("invariant: a report is plain data");
        writeln!(file, "{json}").map_err(|error| Failure::Job(cannot_write(&path, &error)))
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> String {
    format!("cannot write the report {}: {error}", path.display())
}

/// Every component that this binary has.
pub fn registry(sandbox: Option<Sandbox>) -> Registry {
    let mut registry = Registry::default();
    isobar_relational::register(&mut registry);
    Application::running().library.register(&mut registry, sandbox.clone());
    isobar_connectors::register(&mut registry, sandbox.as_ref());
    registry
}

/// Runs the job for the user, with a progress line and a summary.
pub fn run(job: LocalJob, registry: Registry, file: ReportFile) -> Result<(), Failure> {
    let mut line = ProgressLine::default();
    let report = execute(job, registry, |report| line.show(report))?;
    drop(line);
    file.write(&report)?;
    match report.error {
        Some(error) => Err(Failure::Job(error)),
        None => {
            progress::summarise(&report);
            Ok(())
        }
    }
}

pub fn execute(job: LocalJob, registry: Registry, watch: impl FnMut(&Report)) -> Result<Report, Failure> {
    signals::on_signal(job.interrupter())?;
    let registry = Arc::new(registry);
    let start_worker = Box::new(move |key, orders, notify: Notify| {
        let (registry, notify) = (registry.clone(), Arc::new(notify));
        let own = notify.clone();
        // It is never joined: freeing a large state would only delay the exit.
        let thread = std::thread::Builder::new().name("worker".into()).stack_size(isobar_sql::STACK_BYTES);
        if let Err(error) = thread
            .spawn(move || isobar_supervisor::serve_in_process(key, &orders, move |it| own(it), registry))
        {
            notify(Notice::Failed(Error::Final(format!("cannot start a thread: {error}"))));
        }
    });
    Ok(job
        .run(Machine { cores: machine::cores(), memory_bytes: machine::memory_bytes(), start_worker }, watch))
}
