//! Runs a job in this process, with a nimbus on this thread and a supervisor on another.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use isobar_coordination::{Notice, Notifier};
use isobar_dataflow::Registry;
use isobar_nimbus::{Report, Submission};
use parking_lot::Mutex;

use crate::failure::Failure;
use crate::progress::{self, ProgressLine};

/// Every component that comes with isobar.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    isobar_relational::register(&mut registry);
    isobar_connectors::register(&mut registry);
    registry
}

/// Runs the job for the user: with a progress line, a summary, and a report in the file if one is named.
pub fn run(
    submission: Submission,
    registry: Registry,
    report_path: Option<&Path>,
) -> Result<Report, Failure> {
    let cannot_write = |error| {
        format!("cannot write the report {}: {error}", report_path.unwrap_or(Path::new("")).display())
    };
    let file =
        report_path.map(File::create).transpose().map_err(|error| Failure::Refused(cannot_write(error)))?;

    let mut line = ProgressLine::default();
    let report = execute(submission, registry, |report| line.show(report))?;
    drop(line);
    if let Some(mut file) = file {
        let json = serde_json::to_string_pretty(&report).expect("invariant: a report is plain data");
        writeln!(file, "{json}").map_err(|error| Failure::Job(cannot_write(error)))?;
    }
    match &report.error {
        Some(error) => Err(Failure::Job(error.clone())),
        None => {
            progress::summarise(&report);
            Ok(report)
        }
    }
}

pub fn execute(
    submission: Submission,
    registry: Registry,
    watch: impl FnMut(&Report),
) -> Result<Report, Failure> {
    let (nimbus, supervisor) = isobar_coordination::in_process();
    stop_on_signal(supervisor.notifier.clone())?;
    // It is never joined: freeing a large state would only delay the exit.
    std::thread::Builder::new()
        .name("supervisor".into())
        .stack_size(isobar_sql::STACK_BYTES)
        .spawn(move || isobar_supervisor::supervise(&supervisor, Arc::new(registry)))
        .map_err(|error| Failure::Job(format!("cannot start the supervisor: {error}")))?;
    Ok(isobar_nimbus::run(submission, nimbus, watch))
}

/// Makes Ctrl-C and SIGTERM stop the job that `notifier` belongs to, in place of any earlier one.
fn stop_on_signal(notifier: Notifier) -> Result<(), Failure> {
    static CURRENT: Mutex<Option<Notifier>> = Mutex::new(None);
    if CURRENT.lock().replace(notifier).is_some() {
        return Ok(());
    }
    ctrlc::set_handler(|| CURRENT.lock().iter().for_each(|notifier| notifier.notify(Notice::StopRequested)))
        .map_err(|error| Failure::Job(format!("cannot listen for Ctrl-C: {error}")))
}
