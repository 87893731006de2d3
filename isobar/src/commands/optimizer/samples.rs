//! `samples`, which prints what jobs have measured.

use clap::Args;
use isobar_nimbus::SampleStore;

use crate::failure::Failure;
use crate::output::print;

#[derive(Args)]
pub struct Samples {
    /// A folder that was given as optimizer.samples
    #[arg(value_name = "DIR")]
    folder: String,
}

impl Samples {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let store = SampleStore::named(&self.folder, "").map_err(Failure::refused)?;
        let history = store.load(|warning| tracing::warn!("{warning}")).map_err(Failure::refused)?;
        if history.others.is_empty() {
            return Err(Failure::refused(format!(
                "{} has no samples; give a folder with files that end in .samples",
                self.folder
            )));
        }
        for query in history.others.iter().rev() {
            print(&(query.measurements_as_json() + "\n"));
        }
        Ok(())
    }
}
