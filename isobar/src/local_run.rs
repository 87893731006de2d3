//! Runs a job in this process, with its master on this thread and its worker on another.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use isobar_coordination::Notice;
use isobar_dataflow::{Error, Registry};
use isobar_nimbus::Report;
use isobar_nimbus::local::{LocalJob, Machine, Notify};
use isobar_security::Sandbox;

use crate::failure::Failure;
use crate::output::progress::{self, ProgressLine};
use crate::{Application, machine, signals};

/// Every component that this binary has.
pub fn registry(sandbox: Option<Sandbox>) -> Registry {
    let mut registry = Registry::default();
    isobar_relational::register(&mut registry);
    Application::running().library.register(&mut registry, sandbox.clone());
    isobar_connectors::register(&mut registry, sandbox.as_ref());
    registry
}

/// Runs the job for the user, with a progress line and a summary.
pub fn run_with_progress(job: LocalJob, registry: Registry, file: ReportFile) -> Result<(), Failure> {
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

/// Runs the job until it ends or is interrupted, and shows `watch` each report on the way.
pub fn execute(job: LocalJob, registry: Registry, watch: impl FnMut(&Report)) -> Result<Report, Failure> {
    signals::on_signal(job.interrupter())?;
    Ok(run_to_end(job, registry, watch))
}

/// The same, with signals left as they are.
pub fn run_to_end(job: LocalJob, registry: Registry, watch: impl FnMut(&Report)) -> Report {
    let registry = Arc::new(registry);
    let start_worker = Box::new(move |key, orders, notify: Notify| {
        let registry = registry.clone();
        let notify = Arc::new(notify);
        let from_worker = notify.clone();
        let serve = move || {
            isobar_supervisor::serve_in_process(key, &orders, move |notice| from_worker(notice), registry)
        };
        // It is never joined: freeing a large state would only delay the exit.
        let thread = std::thread::Builder::new().name("worker".into()).stack_size(isobar_sql::STACK_BYTES);
        if let Err(error) = thread.spawn(serve) {
            notify(Notice::Failed(Error::Final(format!("cannot start a thread: {error}"))));
        }
    });
    let machine = Machine { cores: machine::cores(), memory_bytes: machine::memory_bytes(), start_worker };
    job.run(machine, watch)
}

/// The file of `--report`, if any. It is made before the job starts, so that a wrong path is refused then.
pub struct ReportFile(Option<(PathBuf, File)>);

impl ReportFile {
    pub fn create(path: Option<&Path>) -> Result<Self, Failure> {
        let create = |path: &Path| {
            File::create(path).map(|file| (path.to_owned(), file)).map_err(|error| cannot_write(path, &error))
        };
        path.map(create).transpose().map(Self).map_err(Failure::refused)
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
