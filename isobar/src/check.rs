//! `isobar check`: everything that stands between some scripts and a run. It reads no table and asks no server.

use std::path::PathBuf;

use clap::Args;
use isobar_security::terminal::printable_lines;

use crate::command::print;
use crate::failure::Failure;
use crate::job::Source;

#[derive(Args)]
pub struct Check {
    /// Flink SQL scripts, each of which is checked by itself
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Check {
    pub fn execute(self) -> Result<(), Failure> {
        let (mut faults, mut faulty) = (0, 0);
        for file in &self.files {
            let found =
                Source::read(file).map_or_else(|unreadable| vec![unreadable], |source| source.faults());
            found.iter().for_each(|fault| print(&printable_lines(&format!("{fault}\n"))));
            if found.is_empty() {
                print(&format!("{}: ok\n", file.display()));
            }
            faults += found.len();
            faulty += usize::from(!found.is_empty());
        }
        let noun = if faults == 1 { "fault" } else { "faults" };
        match faults {
            0 => Ok(()),
            _ => {
                Err(Failure::Refused(format!("{faults} {noun}, in {faulty} of {} scripts", self.files.len())))
            }
        }
    }
}
