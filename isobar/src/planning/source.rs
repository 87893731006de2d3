//! A script's text, and how it becomes a plan: as SQL, or as a Flux topology.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use isobar_connectors::Catalog;
use isobar_dataflow::{Connectors, Role};
use isobar_nimbus::Plan;
use isobar_operator_state::Key;
use isobar_security::Sandbox;
use isobar_sql::{Planned, Position, Script, SqlError};
use isobar_topologies::PlanContext;

use crate::Application;
use crate::failure::Failure;
use crate::planning::masking::{without_secret_at, without_secrets};
use crate::planning::settings::Settings;

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// How much of a long line is shown on each side of a fault.
const SHOWN_CHARACTERS: usize = 80;

/// A script's text, and what to call it in messages.
pub struct Source {
    pub(super) name: String,
    pub(super) text: String,
}

impl Source {
    /// Reads the file, unless the application has a topology of that name.
    pub fn read(file: &Path) -> Result<Self, Failure> {
        let name = file.display().to_string();
        let mut text = String::new();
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

    /// Drops a byte order mark, and makes every line end in `\n`.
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
        let skipped = column.saturating_sub(SHOWN_CHARACTERS);
        let masked = without_secrets(&self.text);
        let faulty_line = masked.lines().nth(line - 1).unwrap_or_default();
        let shown = faulty_line.chars().skip(skipped).take(2 * SHOWN_CHARACTERS);
        let text: String =
            shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
        let number = line.to_string();
        let gutter = " ".repeat(number.len());
        let margin = column - skipped;
        let error = without_secret_at(&self.text, error.at, &error.to_string());
        Failure::Refused(format!(
            "{}, {error}\n  {number} | {text}\n  {gutter} | {:>margin$}",
            self.name, "^"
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
            return self.plan_flux(&PlanContext { library, connectors, sandbox, overrides });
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
        settings.into_plan(planned, digest(&planned_from), sandbox).map_err(Failure::refused)
    }

    /// Everything that keeps it from running. Of a Flux file, only the first such thing.
    pub fn faults(&self) -> Vec<Failure> {
        let connectors = Catalog::default();
        let overrides = BTreeMap::new();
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
        is_flux(&self.name)
    }

    fn plan_flux(&self, context: &PlanContext) -> Result<(Plan, Vec<String>), Failure> {
        let flux = isobar_topologies::plan(&self.text, context).map_err(|why| self.refuse_flux(why))?;
        let mut settings = Settings::default();
        let mut topology = flux.topology;
        settings.choices.overrides = context.overrides.clone();
        settings.choices.of_script = flux.own_settings;
        for (key, value) in &flux.settings {
            // Any other key may be for a subprocess to read, unless it looks like one of ours.
            let is_foreign = flux.claimed.contains(key) || flux.has_subprocesses && !Settings::resembles(key);
            if Settings::knows(key) || !is_foreign {
                let place = if context.overrides.contains_key(key) { "--set" } else { &self.name };
                settings.apply(key, value, place).map_err(|why| self.refuse_flux(why))?;
            }
        }
        for component in &mut topology.components {
            if let Role::Spout { event_time: Some(event_time) } = &mut component.role {
                event_time.idle_timeout = settings.planning.idle_timeout.filter(|timeout| !timeout.is_zero());
            }
        }
        let digest = digest(&isobar_nimbus::stored_topology(&topology));
        let planned = Planned { topology, backlogged: flux.backlogged, alternatives: Vec::new() };
        settings.into_plan(planned, digest, context.sandbox).map_err(|why| self.refuse_flux(why))
    }

    fn refuse_flux(&self, why: impl Display) -> Failure {
        Failure::Refused(format!("{}: {why}", self.name))
    }
}

/// Whether a file of this name holds a topology, and not SQL.
pub fn is_flux(name: &str) -> bool {
    [".yaml", ".yml"].iter().any(|extension| name.to_lowercase().ends_with(extension))
}

/// What identifies a plan in checkpoints and sample stores.
fn digest(text: &str) -> String {
    format!("{:016x}", Key::new(text.as_bytes()).hash)
}
