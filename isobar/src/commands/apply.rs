//! `isobar apply`: makes a server's jobs what some files say.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use isobar_nimbus::{JobState, Report};
use isobar_server::api::{Answer, Script, Submission, Update};
use isobar_server::check_name;
use isobar_types::display::counted;
use reqwest::Method;
use serde::Serialize;

use super::explain::explain_on_server;
use crate::client::{Api, Server};
use crate::failure::Failure;
use crate::output::{print, print_json, tables, warn_all};
use crate::planning::arguments::{ScriptFlags, job_name};
use crate::planning::state_flags::StateFlags;

#[derive(Args)]
pub struct Apply {
    /// Scripts or topologies. Each is a job, which is named after its file
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    flags: ScriptFlags,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    state: StateFlags,
    #[command(flatten)]
    server: Server,
}

/// What one file asks for.
#[derive(Serialize)]
struct Step {
    name: String,
    action: Action,
    #[serde(skip)]
    script: Script,
    /// A new job has none until it is submitted.
    answer: Option<Answer>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Submit,
    Update,
    Keep,
}

impl Apply {
    pub fn execute(self) -> Result<(), Failure> {
        if self.files.len() > 1 && self.state.rules().resets_any() {
            return Err(Failure::refused(
                "a source is reset in one job at a time; give only that job's file",
            ));
        }
        let api = self.server.connect()?;
        let mut steps = self.plan_all(&api)?;
        let mut failures = 0;
        for step in &mut steps {
            if !self.dry_run
                && let Err(failure) = self.carry_out(&api, step)
            {
                tracing::error!("{}: {failure}", step.name);
                failures += 1;
            } else if !self.server.json {
                print(&step.describe(self.dry_run));
            }
        }
        if self.server.json {
            print_json(&steps);
        }
        match failures {
            0 => Ok(()),
            _ => Err(Failure::Job(format!("{failures} of {} failed", counted(steps.len(), "job")))),
        }
    }

    /// Nothing is changed unless every file is fit.
    fn plan_all(&self, api: &Api) -> Result<Vec<Step>, Failure> {
        let mut names = BTreeSet::new();
        if let Some(twin) =
            self.files.iter().map(|file| job_name(file)).find(|name| !names.insert(name.clone()))
        {
            return Err(Failure::Refused(format!("two files would be the job {twin}; rename one")));
        }
        let jobs: Vec<Report> = api.get("/jobs")?;
        let mut steps = Vec::new();
        for file in &self.files {
            match self.plan(api, file, &jobs) {
                Ok(step) => steps.push(step),
                Err(Failure::Refused(why)) => tracing::error!("{}: {why}", job_name(file)),
                Err(failure) => return Err(failure),
            }
        }
        match self.files.len() - steps.len() {
            0 => Ok(steps),
            unfit => Err(Failure::Refused(format!(
                "{} cannot be applied, so nothing was changed",
                counted(unfit, "file")
            ))),
        }
    }

    fn plan(&self, api: &Api, file: &Path, jobs: &[Report]) -> Result<Step, Failure> {
        let name = job_name(file);
        check_name(&name).map_err(Failure::refused)?;
        let script = self.flags.for_server(file)?;
        if !jobs.iter().any(|job| job.name == name) {
            let explained = explain_on_server(api, &script, None)?;
            if self.dry_run {
                warn_all(&explained.warnings);
            }
            return Ok(Step { name, action: Action::Submit, script, answer: None });
        }
        let answer = self.update(api, &name, &script, true)?;
        if self.dry_run {
            warn_all(&answer.warnings);
        } else if let Some(changes) = &answer.changes {
            changes.allow(self.state.losses.drop_state)?;
        }
        let action = if answer.unchanged { Action::Keep } else { Action::Update };
        Ok(Step { name, action, script, answer: Some(answer) })
    }

    fn carry_out(&self, api: &Api, step: &mut Step) -> Result<(), Failure> {
        let answer = match step.action {
            Action::Keep => return Ok(()),
            Action::Update => self.update(api, &step.name, &step.script, false)?,
            Action::Submit => {
                api.call(Method::POST, "/jobs", &Submission::new(step.name.clone(), step.script.clone()))?
            }
        };
        warn_all(&answer.warnings);
        let job = &step.answer.insert(answer).job;
        match (job.state, &job.error) {
            (JobState::Failed, Some(error)) => Err(Failure::job(error)),
            _ => Ok(()),
        }
    }

    fn update(&self, api: &Api, name: &str, script: &Script, dry_run: bool) -> Result<Answer, Failure> {
        let update = Update { declarative: true, dry_run, ..self.state.update_to(script.clone()) };
        api.call(Method::PUT, &format!("/jobs/{name}"), &update)
    }
}

impl Step {
    fn describe(&self, is_dry_run: bool) -> String {
        let verb = if is_dry_run { "would be " } else { "" };
        let (outcome, changes) = match (self.action, &self.answer) {
            (Action::Keep, Some(answer)) => (format!("unchanged, and {}", answer.job.state), String::new()),
            (Action::Update, Some(answer)) if is_dry_run => {
                ("would be updated".into(), tables::trial(answer))
            }
            (Action::Update, Some(answer)) => ("updated".into(), tables::changes(answer)),
            _ => (format!("{verb}submitted"), String::new()),
        };
        let details = String::from_iter(changes.lines().map(|line| format!("  {line}\n")));
        format!("{}: {outcome}\n{details}", self.name)
    }
}
