//! The arguments that name a script, complete it and override its settings, which many commands share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
    #[command(flatten)]
    pub flags: ScriptFlags,
}

#[derive(Args)]
pub struct ScriptFlags {
    /// Override a setting, such as slo.latency=200ms; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub settings: Vec<(String, String)>,
    /// Statements that come before a SQL script, such as shared tables; can be repeated
    #[arg(long, value_name = "FILE")]
    pub init: Vec<PathBuf>,
    /// Fill in ${NAME}, as one literal or name; can be repeated
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub variables: Vec<(String, String)>,
}

impl ScriptArguments {
    pub fn job_name(&self) -> String {
        job_name(&self.file)
    }

    /// For a job in this process. Its samples go under `state_dir`, or else to the user's data folder.
    pub fn plan(&self, results: ResultStyle, state_dir: Option<&str>) -> Result<Plan, Failure> {
        self.flags.read(&self.file)?.plan(results, state_dir)
    }

    pub fn for_server(&self) -> Result<api::Script, Failure> {
        self.flags.for_server(&self.file)
    }
}

/// A script as its flags have completed it.
pub struct CompleteScript {
    pub source: Source,
    pub overrides: BTreeMap<String, String>,
}

impl CompleteScript {
    pub fn plan(&self, results: ResultStyle, state_dir: Option<&str>) -> Result<Plan, Failure> {
        let (mut plan, warnings) =
            self.source.plan(&self.overrides, &Catalog { results, sandbox: None }, None)?;
        warn_all(&warnings);
        plan.digest += &format!("-{:?}-{}", results.format, results.changelog);
        plan.samples.or_in(data_folder(state_dir, Config::SAMPLES));
        Ok(plan)
    }
}

impl ScriptFlags {
    /// A topology's variables are its parameters, which it takes as settings. It has no use for `--init`.
    pub fn read(&self, file: &Path) -> Result<CompleteScript, Failure> {
        let source = Source::read(file)?;
        let settings = self.settings.iter().cloned();
        if source.is_flux() {
            return Ok(CompleteScript {
                source,
                overrides: self.variables.iter().cloned().chain(settings).collect(),
            });
        }
        let values = self.variables.iter().cloned().collect();
        let read = |file: &PathBuf| Source::read(file)?.with_variables(&values);
        let init: Vec<_> = self.init.iter().map(read).collect::<Result<_, _>>()?;
        Ok(CompleteScript {
            source: source.with_variables(&values)?.after(&init)?,
            overrides: settings.collect(),
        })
    }

    pub fn for_server(&self, file: &Path) -> Result<api::Script, Failure> {
        let CompleteScript { source: Source { name, text }, overrides } = self.read(file)?;
        Ok(api::Script { text, file: Some(name), settings: overrides })
    }
}

pub fn job_name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The value keeps its spaces.
fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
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
