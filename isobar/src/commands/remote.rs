//! The commands that ask something of a server.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use isobar_nimbus::{JobState, Report};
use isobar_server::api::{
    Answer, Rescaling, Rollback, ScalingReport, Submission, SupervisorReport, Update, Workers,
};
use isobar_server::check_name;
use reqwest::Method;
use serde::Serialize;

use crate::client::Server;
use crate::failure::Failure;
use crate::output::{decisions, print, print_json, tables, warn_all};
use crate::planning::arguments::ScriptArguments;
use crate::planning::state_flags::{LossFlags, StateFlags};

#[derive(Subcommand)]
pub enum Remote {
    /// Start a script or a topology as a job on a server
    #[command(after_help = "Example:\n  isobar submit job.sql --name orders --server http://127.0.0.1:8470")]
    Submit {
        #[command(flatten)]
        script: ScriptArguments,
        /// What to call the job [default: the script's file name]
        #[arg(long)]
        name: Option<String>,
        /// Start with the state in this savepoint
        #[arg(long, value_name = "URL")]
        from_savepoint: Option<String>,
        #[command(flatten)]
        losses: LossFlags,
        /// First forget a stopped or failed job of this name, and delete its checkpoints
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        server: Server,
    },
    /// List a server's jobs
    List(Server),
    /// Show how a job is doing
    Status(Named),
    /// Show a job's latest log lines, and what it printed
    Logs {
        /// Keep showing new lines until the job ends
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        job: Named,
    },
    /// Change a job's executors or workers while it runs
    #[command(
        after_help = "Examples:\n  isobar rescale orders window-1=4 --workers 2\n  isobar rescale orders window-1=auto"
    )]
    Rescale {
        #[command(flatten)]
        job: Named,
        /// Pin a component to N executors, or give it back to the optimizer with COMPONENT=auto
        #[arg(value_name = "COMPONENT=N", value_parser = component_and_count, required_unless_present = "workers")]
        executors: Vec<(String, Option<usize>)>,
        /// Pin the job to this many worker processes, or with `auto` leave that to the optimizer
        #[arg(long, value_name = "N", value_parser = workers)]
        workers: Option<Workers>,
    },
    /// Show what the optimizer weighed for a job, why it chose as it did, and what came of it
    Decisions {
        #[command(flatten)]
        job: Named,
        /// How many of the latest to show
        #[arg(long, value_name = "N", default_value_t = 5)]
        last: usize,
    },
    /// Keep the optimizer from changing a job; it goes on learning and advising
    Freeze(Named),
    /// Let the optimizer change a job again
    Unfreeze(Named),
    /// Take back the optimizer's last move, and freeze it
    Undo(Named),
    /// Change a job's script, keeping its place in the input and the state that still fits
    #[command(after_help = "Example:\n  isobar update orders job.sql --dry-run")]
    Update {
        /// The job
        #[arg(value_parser = plain_name)]
        name: String,
        #[command(flatten)]
        script: ScriptArguments,
        /// Only say what state would be kept, new and dropped, and why
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        state: StateFlags,
        /// Drop what an earlier --set, rescale or freeze gave this key; can be repeated
        #[arg(long, value_name = "KEY")]
        reset: Vec<String>,
        #[command(flatten)]
        server: Server,
    },
    /// Print the script and settings that a job runs, with its secrets hidden
    Script(Named),
    /// Go back to the script and settings that a job had before its last update
    Rollback {
        #[command(flatten)]
        job: Named,
        /// Only say what state would be kept, new and dropped, and why
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        losses: LossFlags,
    },
    /// Take a savepoint of a job, and print its URL
    Savepoint(Named),
    /// End a job with a savepoint, and print its URL
    Stop(Named),
    /// End a job at once. Its checkpoints stay
    Kill(Named),
    /// Delete an ended job and its checkpoints
    Forget(Named),
    /// List a cluster's machines
    Supervisors(Server),
    /// Move all work off a supervisor, and give it no more
    Drain {
        /// Let it take work again
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        supervisor: Named,
    },
}

#[derive(Args)]
pub struct Named {
    /// Its name, as `isobar list` or `isobar supervisors` shows it
    #[arg(value_parser = plain_name)]
    name: String,
    #[command(flatten)]
    server: Server,
}

fn plain_name(text: &str) -> Result<String, Failure> {
    check_name(text).map_err(Failure::refused)?;
    Ok(text.to_owned())
}

fn workers(text: &str) -> Result<Workers, &'static str> {
    if text == "auto" {
        Ok(Workers::Auto)
    } else {
        text.parse().map(Workers::Count).map_err(|_| "write a number, or auto")
    }
}

fn component_and_count(text: &str) -> Result<(String, Option<usize>), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, count)| match count.trim() {
        "auto" => Some((name.trim().to_owned(), None)),
        count => Some((name.trim().to_owned(), Some(count.parse().ok()?))),
    });
    parsed.ok_or("write it as COMPONENT=N, such as group-1=4")
}

impl Remote {
    pub fn execute(self) -> Result<(), Failure> {
        match self {
            Self::Submit { script, name, from_savepoint, losses, replace, server } => {
                let LossFlags { drop_state, accept_partial_state } = losses;
                let name = name.unwrap_or_else(|| script.job_name());
                let submission = Submission {
                    name,
                    script: script.for_server()?,
                    from_savepoint,
                    drop_state,
                    accept_partial_state,
                    replace,
                };
                let answer: Answer = server.connect()?.call(Method::POST, "/jobs", &submission)?;
                show_answer(&server, &answer, tables::answer);
                match (answer.job.state, answer.job.error) {
                    (JobState::Failed, Some(error)) => Err(Failure::Job(error)),
                    _ => Ok(()),
                }
            }
            Self::List(server) => {
                let jobs: Vec<Report> = server.connect()?.get("/jobs")?;
                show(&server, &jobs, |jobs| tables::jobs(jobs));
                Ok(())
            }
            Self::Status(Named { name, server }) => {
                let job = server.connect()?.get(&format!("/jobs/{name}"))?;
                show(&server, &job, |job| {
                    tables::status(job)
                        + &scaling(&server)
                            .filter(|scaling| scaling.trouble.is_some())
                            .as_ref()
                            .map(tables::scaling)
                            .unwrap_or_default()
                });
                Ok(())
            }
            Self::Logs { follow, job } => job.logs(follow),
            Self::Rescale { job, executors, workers } => {
                let rescaling = Rescaling { executors: BTreeMap::from_iter(executors), workers };
                job.ask(Method::POST, "/rescale", &rescaling, status)
            }
            Self::Decisions { job: Named { name, server }, last } => {
                let job: Report = server.connect()?.get(&format!("/jobs/{name}"))?;
                let shown = &job.decisions[job.decisions.len().saturating_sub(last)..];
                show(&server, &shown, |_| decisions::explain(&job.name, shown));
                Ok(())
            }
            Self::Freeze(job) => job.ask(Method::PUT, "/freeze", &(), status),
            Self::Unfreeze(job) => job.ask(Method::DELETE, "/freeze", &(), status),
            Self::Undo(job) => job.ask(Method::POST, "/undo", &(), status),
            Self::Update { name, script, dry_run, state, reset, server } => {
                let update = Update {
                    dry_run,
                    reset: reset.into_iter().collect(),
                    ..state.update_to(script.for_server()?)
                };
                let text = if dry_run { tables::trial } else { tables::answer };
                Named { name, server }.ask(Method::PUT, "", &update, text)
            }
            Self::Script(Named { name, server }) => {
                show(&server, &server.connect()?.get(&format!("/jobs/{name}/script"))?, tables::script);
                Ok(())
            }
            Self::Rollback { job, dry_run, losses: LossFlags { drop_state, accept_partial_state } } => {
                let text = if dry_run { tables::trial } else { tables::answer };
                job.ask(
                    Method::POST,
                    "/rollback",
                    &Rollback { dry_run, drop_state, accept_partial_state },
                    text,
                )
            }
            Self::Savepoint(job) => job.ask(Method::POST, "/savepoint", &(), tables::savepoint),
            Self::Stop(job) => job.ask(Method::POST, "/stop", &(), tables::savepoint),
            Self::Kill(job) => job.ask(Method::DELETE, "", &(), tables::answer),
            Self::Forget(job) => job.ask(Method::DELETE, "?forget=true", &(), tables::forgotten),
            Self::Supervisors(server) => show_supervisors(&server, Method::GET, "/supervisors"),
            Self::Drain { undo, supervisor: Named { name, server } } => show_supervisors(
                &server,
                if undo { Method::DELETE } else { Method::PUT },
                &format!("/supervisors/{name}/drain"),
            ),
        }
    }
}

impl Named {
    /// Sends a request about this job, and shows the answer as JSON or as `text`.
    fn ask(
        &self,
        method: Method,
        route: &str,
        body: &impl Serialize,
        text: fn(&Answer) -> String,
    ) -> Result<(), Failure> {
        let answer = self.server.connect()?.call(method, &format!("/jobs/{}{route}", self.name), body)?;
        show_answer(&self.server, &answer, text);
        Ok(())
    }

    fn logs(&self, follows: bool) -> Result<(), Failure> {
        let api = self.server.connect()?;
        api.follow_logs(
            &self.name,
            || !follows,
            |logs| {
                if !follows || !logs.lines.is_empty() {
                    show(&self.server, logs, tables::log_lines);
                }
            },
        )
    }
}

fn status(answer: &Answer) -> String {
    tables::status(&answer.job)
}

fn show_supervisors(server: &Server, method: Method, path: &str) -> Result<(), Failure> {
    let supervisors: Vec<SupervisorReport> = server.connect()?.call(method, path, &())?;
    show(server, &supervisors, |supervisors| {
        tables::supervisors(supervisors) + &scaling(server).as_ref().map(tables::scaling).unwrap_or_default()
    });
    Ok(())
}

/// Of a cluster that scales its supervisors. It is only added to another answer, so a failure is passed over.
fn scaling(server: &Server) -> Option<ScalingReport> {
    let mut overview: serde_json::Value = server.connect().ok()?.call(Method::GET, "/overview", &()).ok()?;
    serde_json::from_value(overview["scaling"].take()).ok()
}

fn show_answer(server: &Server, answer: &Answer, text: fn(&Answer) -> String) {
    warn_all(&answer.warnings);
    show(server, answer, text);
}

fn show<T: Serialize>(server: &Server, answer: &T, text: impl Fn(&T) -> String) {
    if server.json { print_json(answer) } else { print(&text(answer)) }
}
