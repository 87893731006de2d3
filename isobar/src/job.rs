//! From a script and its settings to what nimbus is given.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use isobar_dataflow::Connectors;
use isobar_nimbus::Submission;
use isobar_optimizer::{Drill, Job, Off, Policy, Rates, Stage};
use isobar_sql::{Planned, Position, Script, SqlError};

use crate::failure::Failure;
use crate::settings::Settings;

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// How much of a long line is shown on each side of a fault.
const SHOWN_CHARACTERS: usize = 80;

/// A script's text, and what to call it in messages.
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let (name, mut text) = (path.display().to_string(), String::new());
        let read = File::open(path)
            .and_then(|file| file.take(MAX_SCRIPT_BYTES as u64 + 1).read_to_string(&mut text));
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(Failure::Refused(format!("the script {name} is longer than the limit of 1 MiB")));
        }
        read.map_err(|error| {
            let advice = if error.kind() == ErrorKind::InvalidData { "; save it as UTF-8" } else { "" };
            Failure::Refused(format!("cannot read the script {name}: {error}{advice}"))
        })?;
        Ok(Self { name, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") })
    }

    /// The message with its place, and under it the line with a mark at the fault.
    fn refuse(&self, error: &SqlError) -> Failure {
        let Position { line, column } = error.at;
        let skipped = column.saturating_sub(SHOWN_CHARACTERS);
        let text = self
            .text
            .lines()
            .nth(line - 1)
            .unwrap_or_default()
            .chars()
            .skip(skipped)
            .take(2 * SHOWN_CHARACTERS);
        let text: String =
            text.map(|character| if character.is_control() { ' ' } else { character }).collect();
        let (number, margin) = (line.to_string(), column - skipped);
        Failure::Refused(format!(
            "{}, {error}\n  {number} | {text}\n  {:width$} | {:>margin$}",
            self.name,
            "",
            "^",
            width = number.len()
        ))
    }

    /// `overrides` are the command line's settings, which beat the script's.
    pub fn plan(
        &self,
        overrides: &[(String, String)],
        connectors: &dyn Connectors,
    ) -> Result<Submission, Failure> {
        let script = Script::parse(&self.text).map_err(|error| self.refuse(&error))?;
        let mut settings = Settings::default();
        for setting in
            script.settings.iter().filter(|setting| overrides.iter().all(|(key, _)| *key != setting.key))
        {
            let place = format!("{}, line {}", self.name, setting.at.line);
            let applied = settings.apply(&setting.key, &setting.value, &place);
            applied.map_err(|message| self.refuse(&SqlError { at: setting.at, message }))?;
        }
        for (key, value) in overrides {
            settings
                .apply(key, value, "--set")
                .map_err(|message| Failure::Refused(format!("--set: {message}")))?;
        }
        let pace = settings.pace().map_err(Failure::Refused)?;

        let planned = script.plan(&settings.planning, connectors).map_err(|error| self.refuse(&error))?;
        let job = Job { stages: stages(&planned, pace.is_some()), ..settings.job };
        let policy: Box<dyn Policy> = match settings.drill_interval {
            Some(interval) => Box::new(Drill::new(job.clone(), interval, settings.drill_seed)),
            None if settings.optimizing => Box::new(Rates::new(job.clone())),
            None => Box::new(Off),
        };
        Ok(Submission { topology: planned.topology, job, policy, pace })
    }
}

fn stages(planned: &Planned, paced: bool) -> Vec<Stage> {
    let stages = planned.topology.iter().map(|(id, component)| Stage {
        name: component.name.clone(),
        inputs: component.inputs.iter().map(|input| input.from.0).collect(),
        max_executors: component.max_executors,
        keyed: component.is_keyed(),
        backlogged: !paced && planned.backlogged.contains(&id),
    });
    stages.collect()
}
