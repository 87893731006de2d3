//! `isobar run`: a job in this process, perhaps with checkpoints and a dashboard.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use isobar_connectors::{ResultFormat, ResultStyle};
use isobar_nimbus::local::{LocalJob, Persistence};
use isobar_operator_state::Storage;
use isobar_server::{HttpListener, LocalDashboard};

use crate::access::{Access, announce, listen_address};
use crate::failure::Failure;
use crate::local_run::{self, ReportFile};
use crate::machine;
use crate::output::print;
use crate::planning::arguments::ScriptArguments;
use crate::planning::state_flags::StateFlags;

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
    #[command(flatten)]
    state: StateFlags,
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
        let results = ResultStyle { format: self.result_format()?, changelog: self.changelog };
        let name = self.script.job_name();
        let script = self.script.flags.read(&self.script.file)?;
        let (declarations, is_all) = script.source.descriptions(&script.overrides)?;
        print(&declarations);
        if is_all {
            return Ok(());
        }
        let mut plan = script.plan(results, self.state_dir.as_deref())?;
        plan.state_rules = self.state.rules();
        if plan.job.workers > 1 || !plan.pins.is_empty() {
            tracing::warn!(
                "`isobar run` is one process, so 'topology.workers' and pins have no effect; use `isobar serve`."
            );
        }
        let listener = self.listen.map(|address| self.access.bind(address)).transpose()?;
        let persistence = self.persistence()?;
        let report = ReportFile::create(self.report.as_deref())?;

        let dashboard = listener.map(|listener| open_dashboard(&name, listener));
        let job = LocalJob::new(&name, &plan, persistence)?.observed_by(dashboard);
        local_run::run_with_progress(job, local_run::registry(None), report)
    }

    fn result_format(&self) -> Result<ResultFormat, Failure> {
        match self.format {
            Format::Csv if self.defuse_formulas => Ok(ResultFormat::DefusedCsv),
            _ if self.defuse_formulas => Err(Failure::refused("--defuse-formulas needs --format csv")),
            Format::Table => Ok(ResultFormat::Table),
            Format::Csv => Ok(ResultFormat::Csv),
            Format::Jsonl => Ok(ResultFormat::JsonLines),
        }
    }

    fn persistence(&self) -> Result<Option<Persistence>, Failure> {
        let open =
            |url: &Option<String>| url.as_deref().map(Storage::open).transpose().map_err(Failure::refused);
        let savepoint = open(&self.from_savepoint)?;
        let storage = open(&self.state_dir)?;
        Ok(storage.map(|storage| Persistence {
            storage,
            savepoint,
            drop_state: self.state.losses.drop_state,
        }))
    }
}

fn open_dashboard(name: &str, listener: HttpListener) -> LocalDashboard {
    announce(&listener);
    LocalDashboard::open(name, listener, machine::cores(), machine::memory_bytes())
}
