//! `isobar check`: everything that stands between some scripts and a run. It reads no table and asks no server.

use std::path::PathBuf;

use clap::Args;
use isobar_security::terminal::printable_lines;
use isobar_types::display::counted;

use crate::failure::Failure;
use crate::output::{print, warn_all};
use crate::planning::arguments::ScriptFlags;

#[derive(Args)]
pub struct Check {
    /// Flink SQL scripts, each of which is checked by itself
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: ScriptFlags,
}

impl Check {
    pub fn execute(self) -> Result<(), Failure> {
        let mut faults = 0;
        let mut faulty = 0;
        for file in &self.files {
            let (found, warnings) = match self.flags.read(file) {
                Ok(script) => script.source.check(&script.overrides),
                Err(unreadable) => (vec![unreadable], Vec::new()),
            };
            warn_all(&warnings);
            for fault in &found {
                print(&printable_lines(&format!("{fault}\n")));
            }
            if found.is_empty() {
                print(&format!("{}: ok\n", file.display()));
            }
            faults += found.len();
            faulty += usize::from(!found.is_empty());
        }
        if faults == 0 {
            return Ok(());
        }
        Err(Failure::Refused(format!(
            "{}, in {faulty} of {} scripts",
            counted(faults, "fault"),
            self.files.len()
        )))
    }
}
