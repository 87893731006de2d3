//! The arguments that name a script and override its settings, which many commands share.

use std::path::PathBuf;

use clap::Args;
use isobar_connectors::{Catalog, ResultStyle};
use isobar_nimbus::Plan;
use isobar_server::{Config, api};

use super::source::Source;
use crate::failure::Failure;
use crate::machine;
use crate::output::warn_all;

#[derive(Args)]
pub struct ScriptArguments {
    /// A Flink SQL script, a Flux topology (.yaml or .yml), or the name of a topology that is built into this program
    pub file: PathBuf,
    /// Override a setting, such as slo.latency=200ms; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub settings: Vec<(String, String)>,
}

impl ScriptArguments {
    pub fn job_name(&self) -> String {
        self.file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// For a job in this process. Its samples go under `state_dir`, or else to the user's data folder.
    pub fn plan(&self, results: ResultStyle, state_dir: Option<&str>) -> Result<Plan, Failure> {
        let overrides = self.settings.iter().cloned().collect();
        let (mut plan, warnings) =
            Source::read(&self.file)?.plan(&overrides, &Catalog { results, sandbox: None }, None)?;
        warn_all(&warnings);
        plan.digest += &format!("-{:?}-{}", results.format, results.changelog);
        plan.samples.or_in(data_folder(state_dir, Config::SAMPLES));
        Ok(plan)
    }

    pub fn for_server(&self) -> Result<api::Script, Failure> {
        let Source { name, text } = Source::read(&self.file)?;
        Ok(api::Script { text, file: Some(name), settings: self.settings.iter().cloned().collect() })
    }
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

/// Under `state_dir`, or else in the user's data folder.
pub fn data_folder(state_dir: Option<&str>, name: &str) -> Option<String> {
    let home = state_dir.map(PathBuf::from).or_else(machine::data_home);
    home.map(|home| home.join(name).display().to_string())
}
