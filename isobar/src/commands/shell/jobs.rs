//! Runs a shell's queries: each in a process of its own, or as a job on a server.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use isobar_nimbus::{JobState, Report};
use isobar_server::api::{Answer, Script, Submission};
use reqwest::Method;

use crate::client::{Api, Server};
use crate::commands::run::Format;
use crate::failure::Failure;
use crate::output::{print, tables, warn_all};
use crate::signals;

pub struct Jobs {
    server: Option<Api>,
    format: Format,
    interrupted: Arc<AtomicBool>,
}

impl Jobs {
    pub fn new(server: Option<&Server>, format: Format) -> Result<Self, Failure> {
        let server = server.map(Server::connect).transpose()?;
        // A server that does not answer is reported now, and not at the first query.
        if let Some(api) = &server {
            api.get::<Vec<Report>>("/jobs")?;
        }
        let jobs = Self { server, format, interrupted: Arc::default() };
        // A child gets the terminal's Ctrl-C by itself. The shell only has to outlive it.
        let interrupted = jobs.interrupted.clone();
        signals::on_signal(move || interrupted.store(true, Ordering::Relaxed)).map(|()| jobs)
    }

    pub fn explain(&self, script: &str) -> Result<(), Failure> {
        in_child(&["explain"], script)
    }

    /// On a server, a job that writes a table is left running, and one that prints ends with its watcher.
    pub fn run(&self, script: &str, writes: bool) -> Result<(), Failure> {
        let Some(api) = &self.server else {
            let format = self.format.to_possible_value().expect("invariant: no format is hidden");
            return in_child(&["run", "--format", format.get_name()], script);
        };
        let name = format!("sql-{:08x}", rand::random::<u32>());
        let script = Script { text: script.into(), file: None, settings: Default::default() };
        let submission = Submission::new(name.clone(), script);
        self.interrupted.store(false, Ordering::Relaxed);
        let answer: Answer = api.call(Method::POST, "/jobs", &submission)?;
        warn_all(&answer.warnings);
        if writes && answer.job.state != JobState::Failed {
            print(&tables::answer(&answer));
            return Ok(());
        }
        let is_interrupted = || self.interrupted.load(Ordering::Relaxed);
        let followed = api.follow_logs(&name, is_interrupted, |logs| print(&tables::log_lines(logs)));
        let ended: Answer = api.call(Method::DELETE, &format!("/jobs/{name}"), &())?;
        let forgotten: Answer = api.call(Method::DELETE, &format!("/jobs/{name}?forget=true"), &())?;
        warn_all(&forgotten.warnings);
        followed.and(ended.job.error.map_or(Ok(()), |error| Err(Failure::Job(error))))
    }
}

/// Runs this program with these arguments on a file with the script, so that a query's memory ends with it.
fn in_child(arguments: &[&str], script: &str) -> Result<(), Failure> {
    let run = || {
        let mut file = tempfile::Builder::new().prefix("query-").suffix(".sql").tempfile()?;
        file.write_all(script.as_bytes())?;
        Command::new(std::env::current_exe()?).args(arguments).arg(file.path()).stdin(Stdio::null()).status()
    };
    match run().map_err(|error| Failure::Job(format!("cannot start the query: {error}")))?.code() {
        Some(0) | None => Ok(()),
        Some(code) if code == i32::from(Failure::REFUSED_STATUS) => {
            Err(Failure::refused("the query was refused"))
        }
        Some(_) => Err(Failure::Job("the query failed".into())),
    }
}
