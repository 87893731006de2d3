//! `isobar test`: runs a script on the rows of a test file, with none of its tables' services.
//!
//! A `case` is such a file, and `rows` reads and writes its rows. `tables` stands in for the connectors, and `comparison`
//! tells how what they got differs from what was expected.

mod case;
mod comparison;
mod rows;
mod tables;

use std::path::{Path, PathBuf};

use clap::Args;
use isobar_nimbus::Report;
use isobar_nimbus::local::LocalJob;
use isobar_security::terminal::printable_lines;
use isobar_types::display::counted;

use crate::failure::Failure;
use crate::local_run;
use crate::output::print;
use case::Case;
use comparison::Outcome;
use tables::StandIns;

/// Rows go one at a time through one task of each operator, so each change is emitted, and always in the same order.
const SETTINGS: [(&str, &str); 7] = [
    ("batch.rows", "1"),
    ("parallelism.default", "1"),
    ("optimizer.policy", "off"),
    ("optimizer.samples", "none"),
    ("accuracy.policy", "off"),
    ("source.rate", "1e9"),
    ("table.exec.source.idle-timeout", "0"),
];

#[derive(Args)]
pub struct Test {
    /// Test files, in YAML. Each names a script, the rows of its sources, and those expected in its sinks
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write what the script gives into each file as its expected rows, for you to review
    #[arg(long)]
    write: bool,
}

impl Test {
    pub fn execute(self) -> Result<(), Failure> {
        let mut differing = 0;
        let mut unfit = 0;
        for file in &self.files {
            match self.test(file) {
                Ok(passes) => differing += usize::from(!passes),
                Err(failure) => {
                    tracing::error!("{}: {failure}", file.display());
                    let count =
                        if matches!(failure, Failure::Refused(_)) { &mut unfit } else { &mut differing };
                    *count += 1;
                }
            }
        }
        let of_all =
            |count: usize, what: &str| format!("{count} of {} {what}", counted(self.files.len(), "test"));
        match (unfit, differing) {
            (0, 0) => Ok(()),
            (0, _) => Err(Failure::Job(of_all(differing, "failed"))),
            _ => Err(Failure::Refused(of_all(unfit, "could not be run"))),
        }
    }

    /// Prints how it went, and returns whether it passes now.
    fn test(&self, file: &Path) -> Result<bool, Failure> {
        let case = Case::read(file)?;
        let outcome = run(&case)?;
        if self.write {
            let is_changed = case.rewrite(file, &outcome.as_expectation(&case.expect))?;
            print(&format!("{}: {}\n", file.display(), if is_changed { "written" } else { "unchanged" }));
            return Ok(true);
        }
        let differences = outcome.differences(&case.expect)?;
        let verdict = if differences.is_empty() { "ok" } else { "FAILED" };
        print(&printable_lines(&format!("{}: {verdict}\n{differences}", file.display())));
        Ok(differences.is_empty())
    }
}

fn run(case: &Case) -> Result<Outcome, Failure> {
    let mut script = case.flags().read(&case.script).map_err(|failure| {
        Failure::Refused(failure.to_string().replace("add --var ", "add it under `vars:`, as for --var "))
    })?;
    if script.source.is_flux() {
        return Err(Failure::refused("only a SQL script can be tested in this way"));
    }
    script.overrides.extend(SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let stand_ins = StandIns::new(&case.input);
    let (mut plan, _) = script.source.plan(&script.overrides, &stand_ins, None)?;
    let rows_in = stand_ins.finish(&mut plan.topology, case.ends)?;
    let mut registry = local_run::registry(None);
    stand_ins.register(&mut registry);

    let job = LocalJob::new("test", &plan, None)?;
    // The last checkpoint takes every row that has been read to its sink.
    let mut stop = (!case.ends).then(|| job.interrupter());
    let stop_once_read = |report: &Report| {
        if report.rows_in >= rows_in
            && let Some(stop) = stop.take()
        {
            stop();
        }
    };
    let report = local_run::run_to_end(job, registry, stop_once_read);
    match report.error {
        Some(error) => Err(Failure::Job(error)),
        None => Ok(Outcome {
            sinks: stand_ins.into_sinks(),
            late_rows: report.late_rows,
            bad_rows: report.bad_rows,
        }),
    }
}
