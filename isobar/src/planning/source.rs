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
use isobar_security::terminal::printable_lines;
use isobar_security::{Sandbox, secrets};
use isobar_sql::{Filled, Planned, Position, Script, SqlError, Unset, fill_variables};
use isobar_topologies::PlanContext;

use crate::Application;
use crate::failure::Failure;
use crate::planning::includes;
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

    /// With no values at all, a `${NAME}` within quotes may be meant as it is, and only gets a warning.
    pub fn with_variables(self, values: &BTreeMap<String, String>) -> Result<Self, Failure> {
        let Filled { text, unset } =
            fill_variables(&self.text, values).map_err(|error| self.refuse(&error))?;
        let unset = unset.into_iter().filter(|unset| !unset.name.starts_with(secrets::PREFIX));
        let fault = |Unset { name, at, .. }| SqlError {
            at,
            message: format!("${{{name}}} has no value; add --var {name}=…"),
        };
        let (quoted, needed): (Vec<_>, Vec<_>) =
            unset.partition(|unset| unset.is_quoted && values.is_empty());
        if let Some(first) = needed.into_iter().next() {
            return Err(self.refuse(&fault(first)));
        }
        if let Some(first) = quoted.into_iter().next() {
            let message = without_secret_at(&self.text, first.at, &fault(first).to_string());
            tracing::warn!("{}, {message}, unless it is meant as text.", self.name);
        }
        Self::new(&self.name, &text)
    }

    /// With the statements of these files before its own.
    pub fn after(self, init: &[Self]) -> Result<Self, Failure> {
        if init.is_empty() {
            return Ok(self);
        }
        let files = init.iter().chain([&self]).map(|file| (&*file.name, &*file.text));
        Self::new(&self.name, &includes::join(files))
    }

    /// The file and the line, for a message.
    fn place(&self, line: usize) -> String {
        let (file, line) = includes::locate(&self.name, &self.text, line);
        format!("{file}, line {line}")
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
        let (file, line) = includes::locate(&self.name, &self.text, line);
        let number = line.to_string();
        let gutter = " ".repeat(number.len());
        let margin = column - skipped;
        let message = without_secret_at(&self.text, error.at, &error.message);
        Failure::Refused(format!(
            "{file}, line {line}, column {column}: {message}\n  {number} | {text}\n  {gutter} | {:>margin$}",
            "^"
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
        let (mut settings, faults) = Settings::of_script(&script, |line| self.place(line), overrides);
        if let Some(fault) = faults.first() {
            return Err(self.refuse(fault));
        }
        apply_flags(&mut settings, overrides)?;
        let planned = script.plan(&settings.planning, connectors).map_err(|error| self.refuse(&error))?;
        let planned_from = format!("{} {}", settings.planning.fingerprint(), self.text);
        settings.into_plan(planned, digest(&planned_from), sandbox).map_err(Failure::refused)
    }

    /// What its `DESCRIBE` statements print, and whether it has nothing to run besides.
    pub fn descriptions(&self, overrides: &BTreeMap<String, String>) -> Result<(String, bool), Failure> {
        if self.is_flux() {
            return Ok((String::new(), false));
        }
        let script = Script::parse(&self.text);
        let (mut settings, _) = Settings::of_script(&script, |line| self.place(line), overrides);
        apply_flags(&mut settings, overrides)?;
        let (declarations, is_all) = script
            .descriptions(&settings.planning, &Catalog::default())
            .map_err(|error| self.refuse(&error))?;
        Ok((printable_lines(&without_secrets(&declarations.concat())).into(), is_all))
    }

    /// Everything that keeps it from running, and the warnings. Of a Flux file, only the first such thing.
    pub fn check(&self, overrides: &BTreeMap<String, String>) -> (Vec<Failure>, Vec<String>) {
        let connectors = Catalog::default();
        if self.is_flux() {
            return match self.plan(overrides, &connectors, None) {
                Ok((_, warnings)) => (Vec::new(), warnings),
                Err(failure) => (vec![failure], Vec::new()),
            };
        }
        let mut faults =
            Vec::from_iter(self.sql_faults(overrides, &connectors).iter().map(|fault| self.refuse(fault)));
        let (mut settings, _) =
            Settings::of_script(&Script::parse(&self.text), |line| self.place(line), overrides);
        faults.extend(apply_flags(&mut settings, overrides).err());
        (faults, settings.warnings)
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
        let (settings, mut faults) = Settings::of_script(&script, |line| self.place(line), overrides);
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

fn apply_flags(settings: &mut Settings, flags: &BTreeMap<String, String>) -> Result<(), Failure> {
    let applied = flags.iter().try_for_each(|(key, value)| settings.apply(key, value, "--set"));
    applied.map_err(|message| Failure::Refused(format!("--set: {message}")))
}

/// Whether a file of this name holds a topology, and not SQL.
pub fn is_flux(name: &str) -> bool {
    [".yaml", ".yml"].iter().any(|extension| name.to_lowercase().ends_with(extension))
}

/// What identifies a plan in checkpoints and sample stores.
fn digest(text: &str) -> String {
    format!("{:016x}", Key::new(text.as_bytes()).hash)
}
