//! Runs the real binary in a folder of its own.
//!
//! A [`Job`] is one run of one script. A test that needs more uses these, in the order to read them:
//!
//! - [`process`]: processes in the background, and waiting for a condition.
//! - [`workspace`]: a test's working folder, and the commands that run there.
//! - [`flux`]: topologies of Python spouts and bolts.
//! - [`services`]: ZooKeeper, Redis, S3 and a schema registry.
//! - [`kafka`] and [`database`]: a Kafka broker and PostgreSQL, with their clients.
//! - [`cluster`]: nimbuses and supervisors, with the services that they need.

pub mod cluster;
pub mod database;
pub mod flux;
pub mod kafka;
pub mod lake;
pub mod mysql;
pub mod process;
pub mod registry;
pub mod services;
pub mod workspace;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

/// The binary, with `folder` as its working folder and the home of its data.
pub fn isobar(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_isobar"));
    command.env("XDG_DATA_HOME", folder.join(".data"));
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// One `isobar run` of a script, in a temporary folder, before it starts.
pub struct Job {
    pub folder: TempDir,
    arguments: Vec<String>,
}

impl Job {
    pub fn new(script: &str) -> Self {
        Self { folder: TempDir::new().unwrap(), arguments: Vec::new() }.file("job.sql", script)
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// With spaces between them. Results are CSV unless these say otherwise.
    pub fn arguments(mut self, arguments: &str) -> Self {
        self.arguments.extend(arguments.split_whitespace().map(str::to_owned));
        self
    }

    pub fn run(self) -> Outcome {
        self.start().finish()
    }

    pub fn start(self) -> Running {
        let mut command = isobar(self.folder.path());
        command
            .args(["run", "job.sql", "--report", "report.json"])
            .args(&self.arguments)
            .stdin(Stdio::piped());
        if !self.arguments.iter().any(|argument| argument == "--format") {
            command.args(["--format", "csv"]);
        }
        let mut child = command.spawn().unwrap();
        Running { results: child.stdout.take().map(BufReader::new), child, folder: self.folder }
    }
}

/// A started [`Job`], whose input and results are pipes.
pub struct Running {
    child: Child,
    results: Option<BufReader<ChildStdout>>,
    folder: TempDir,
}

impl Running {
    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    /// Waits for the next line of results.
    pub fn line(&mut self) -> String {
        self.results.as_mut().unwrap().lines().next().expect("the results ended").unwrap()
    }

    pub fn close_results(mut self) -> Outcome {
        self.results = None;
        self.finish()
    }

    /// Its input stays open, so only the signal can end it.
    pub fn signal(mut self, signal: Signal) -> Outcome {
        let _input = self.child.stdin.take();
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
        self.finish()
    }

    /// Closes its input and waits for it to end.
    pub fn finish(self) -> Outcome {
        let results =
            std::thread::spawn(|| self.results.map(|reader| std::io::read_to_string(reader).unwrap()));
        let output = self.child.wait_with_output().unwrap();
        let stdout = results.join().unwrap().unwrap_or_default();
        Outcome { stdout, ..Outcome::new(output, &self.folder.path().join("report.json")) }
    }
}

/// What a command left when it ended. Its `report` is null if it wrote none.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
}

impl Outcome {
    pub fn new(output: Output, report: &Path) -> Self {
        let json = fs::read(report).ok().filter(|json| !json.is_empty());
        let report = json.map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap());
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code(), stdout, stderr, report }
    }

    /// The lines after the heading, of a run that succeeded.
    #[track_caller]
    pub fn rows(&self) -> Vec<&str> {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout.lines().skip(1).collect()
    }

    #[track_caller]
    pub fn sorted_rows(&self) -> Vec<&str> {
        let mut rows = self.rows();
        rows.sort_unstable();
        rows
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, messages: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        for message in messages {
            assert!(self.stderr.contains(message), "no \"{message}\" in: {}", self.stderr);
        }
    }
}
