//! From a script and its settings to what nimbus is given.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use isobar_connectors::{Catalog, ResultStyle};
use isobar_dataflow::{Connectors, Role};
use isobar_nimbus::Plan;
use isobar_operator_state::Key;
use isobar_security::Sandbox;
use isobar_server::{Config, api};
use isobar_sql::{Planned, Position, Script, SqlError};
use isobar_topologies::Surroundings;

use crate::failure::Failure;
use crate::masking::{without_secret_at, without_secrets};
use crate::settings::Settings;
use crate::{Application, machine};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// How much of a long line is shown on each side of a fault.
const SHOWN_CHARACTERS: usize = 80;

#[derive(Args)]
pub struct ScriptArguments {
    /// A Flink SQL script, a Flux topology (.yaml or .yml), or the name of a topology that is built into this program
    pub file: PathBuf,
    /// Override a setting, such as slo.latency=200ms; can be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub settings: Vec<(String, String)>,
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

impl ScriptArguments {
    pub fn job_name(&self) -> String {
        self.file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// For a job in this process. Its samples go under `state_dir`, or else to the user's data folder.
    pub fn plan(&self, results: ResultStyle, state_dir: Option<&str>) -> Result<Plan, Failure> {
        let overrides = self.settings.iter().cloned().collect();
        let (mut plan, warnings) =
            Source::read(&self.file)?.plan(&overrides, &Catalog { results, sandbox: None }, None)?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        plan.digest += &format!("-{:?}-{}", results.format, results.changelog);
        plan.samples.or_in(data_folder(state_dir, Config::SAMPLES));
        Ok(plan)
    }

    pub fn for_server(&self) -> Result<api::Script, Failure> {
        let Source { name, text } = Source::read(&self.file)?;
        Ok(api::Script { text, file: Some(name), settings: self.settings.iter().cloned().collect() })
    }
}

/// A script's text, and what to call it in messages.
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn read(file: &Path) -> Result<Self, Failure> {
        let (name, mut text) = (file.display().to_string(), String::new());
        let built_in = &Application::running().topologies;
        if let Some(flux) = built_in.get(&name) {
            return Source::new(&format!("{name}.yaml"), flux);
        }
        let read = File::open(file)
            .and_then(|file| file.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_string(&mut text));
        let source = Source::new(&name, &text)?;
        read.map(|_| source).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::InvalidData => "; save it as UTF-8".into(),
                _ if built_in.is_empty() => String::new(),
                _ => format!(
                    "; this program's topologies are {}",
                    Vec::from_iter(built_in.keys().cloned()).join(", ")
                ),
            };
            Failure::Refused(format!("cannot read the script {name}: {error}{advice}"))
        })
    }

    pub fn new(name: &str, text: &str) -> Result<Self, Failure> {
        Self::check_length(name, text)?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name: name.to_owned(), text })
    }

    pub fn check_length(name: &str, text: &str) -> Result<(), Failure> {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(Failure::Refused(format!("the script {name} is longer than the limit of 1 MiB")));
        }
        Ok(())
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// The message with its place, and under it the line with a mark at the fault.
    pub fn refuse(&self, error: &SqlError) -> Failure {
        let Position { line, column } = error.at;
        let (skipped, script) = (column.saturating_sub(SHOWN_CHARACTERS), without_secrets(&self.text));
        let text =
            script.lines().nth(line - 1).unwrap_or_default().chars().skip(skipped).take(2 * SHOWN_CHARACTERS);
        let text: String =
            text.map(|character| if character.is_control() { ' ' } else { character }).collect();
        let (number, margin) = (line.to_string(), column - skipped);
        let error = without_secret_at(&self.text, error.at, &error.to_string());
        Failure::Refused(format!(
            "{}, {error}\n  {number} | {text}\n  {:width$} | {:>margin$}",
            self.name,
            "",
            "^",
            width = number.len()
        ))
    }

    /// `overrides` beat the script's settings. Also gives the warnings.
    pub fn plan(
        &self,
        overrides: &BTreeMap<String, String>,
        connectors: &dyn Connectors,
        sandbox: Option<&Sandbox>,
    ) -> Result<(Plan, Vec<String>), Failure> {
        if self.is_flux() {
            let library = &Application::running().library;
            let planned = self.plan_flux(&Surroundings { library, connectors, sandbox, overrides });
            return planned.map_err(|why| Failure::Refused(format!("{}: {why}", self.name)));
        }
        let script = Script::parse(&self.text);
        let (mut settings, faults) = Settings::of_script(&script, &self.name, overrides);
        if let Some(fault) = faults.first() {
            return Err(self.refuse(fault));
        }
        for (key, value) in overrides {
            settings
                .apply(key, value, "--set")
                .map_err(|message| Failure::Refused(format!("--set: {message}")))?;
        }
        let planned = script.plan(&settings.planning, connectors).map_err(|error| self.refuse(&error))?;
        let planned_from = format!("{} {}", settings.planning.fingerprint(), self.text);
        settings.into_plan(planned, digest(&planned_from), sandbox).map_err(Failure::Refused)
    }

    /// Everything that keeps it from running. Of a Flux file, only the first such thing.
    pub fn faults(&self) -> Vec<Failure> {
        let (connectors, overrides) = (Catalog::default(), BTreeMap::new());
        if self.is_flux() {
            return Vec::from_iter(self.plan(&overrides, &connectors, None).err());
        }
        self.sql_faults(&overrides, &connectors).iter().map(|fault| self.refuse(fault)).collect()
    }

    /// In order. A Flux file has none.
    pub fn sql_faults(
        &self,
        overrides: &BTreeMap<String, String>,
        connectors: &dyn Connectors,
    ) -> Vec<SqlError> {
        if self.is_flux() {
            return Vec::new();
        }
        let script = Script::parse(&self.text);
        let (settings, mut faults) = Settings::of_script(&script, &self.name, overrides);
        faults.extend(script.faults(&settings.planning, connectors));
        faults.sort();
        faults
    }

    pub fn is_flux(&self) -> bool {
        [".yaml", ".yml"].iter().any(|extension| self.name.to_lowercase().ends_with(extension))
    }

    fn plan_flux(&self, surroundings: &Surroundings) -> Result<(Plan, Vec<String>), String> {
        let flux = isobar_topologies::plan(&self.text, surroundings).map_err(|error| error.to_string())?;
        let (mut settings, mut topology) = (Settings::default(), flux.topology);
        settings.choices.overrides = surroundings.overrides.clone();
        settings.choices.of_script = flux.own_settings;
        for (key, value) in &flux.settings {
            // Any other key may be for a subprocess to read, unless it looks like one of ours.
            let is_foreign = flux.claimed.contains(key) || flux.has_subprocesses && !Settings::resembles(key);
            if Settings::knows(key) || !is_foreign {
                settings.apply(
                    key,
                    value,
                    if surroundings.overrides.contains_key(key) { "--set" } else { &self.name },
                )?;
            }
        }
        for component in &mut topology.components {
            if let Role::Spout { event_time: Some(event_time) } = &mut component.role {
                event_time.idle_timeout = settings.planning.idle_timeout.filter(|it| !it.is_zero());
            }
        }
        let digest = digest(&format!("{topology:?}"));
        settings.into_plan(
            Planned { topology, in_micros: None, backlogged: flux.backlogged },
            digest,
            surroundings.sandbox,
        )
    }
}

fn digest(text: &str) -> String {
    format!("{:016x}", Key::new(text.as_bytes()).hash)
}
