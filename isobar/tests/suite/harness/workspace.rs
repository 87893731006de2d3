//! A test's working folder and the commands that run there.
//! It can hold a job whose output shows any row that is lost or doubled.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::process::{Process, output_of, wait_for};
use super::{Outcome, isobar};

pub const ROWS: u64 = 60_000;

/// It is slow enough to outlast any test, until [`FULL_SPEED`] lifts its rate limit. One sink keeps its
/// file open over checkpoints, and the other ends its files at each.
pub const SCRIPT: &str = "
    SET 'source.rate' = '400'; SET 'execution.checkpointing.interval' = '300 ms'; SET 'optimizer.policy' = 'off';
    CREATE TABLE events (id BIGINT, ts TIMESTAMP(3), k INT, note STRING, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
      WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', 'csv.header' = 'true');
    CREATE TABLE copies (id BIGINT)
      WITH ('connector' = 'filesystem', 'path' = 'out/copies', 'format' = 'json', 'sink.rolling-policy.rollover-interval' = '1 h');
    CREATE TABLE totals (w TIMESTAMP(3), k INT, n BIGINT, s BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out/totals', 'format' = 'csv');
    INSERT INTO copies SELECT id FROM events;
    INSERT INTO totals SELECT window_start, k, COUNT(DISTINCT id), SUM(id)
      FROM TABLE(HOP(TABLE events, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '60' SECOND)) GROUP BY window_start, window_end, k;";
pub const FULL_SPEED: &str = "--set source.rate=1e9";
pub const RESUME: &str = "run job.sql --state-dir state --format csv";

static EXPECTED_OUTPUT: LazyLock<Vec<String>> = LazyLock::new(|| {
    let workspace = Workspace::new();
    workspace.succeed(&format!("run job.sql {FULL_SPEED}"));
    let lines = committed(&workspace.path("out"));
    assert_eq!(lines.iter().filter(|line| line.starts_with('{')).count() as u64, ROWS);
    lines
});

/// A temporary folder, and the environment of the commands that run in it.
pub struct Workspace {
    pub variables: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Workspace {
    pub fn empty() -> Self {
        Self { variables: Vec::new(), folder: TempDir::new().unwrap() }
    }

    /// With [`SCRIPT`] as `job.sql`, and its [`ROWS`] rows of input.
    pub fn new() -> Self {
        let workspace = Self::empty();
        workspace.write("job.sql", SCRIPT);
        // Wide rows at the start, so that a test soon passes the end of a piece, and then of a file.
        for (name, ids, width) in [("in/a.csv", 0..1000, 2000), ("in/b.csv", 1000..ROWS, 10)] {
            let mut text = "id,ts,k,note\n".to_owned();
            for id in ids {
                let seconds = id / 10 + id % 4;
                let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
                writeln!(text, "{id},2013-01-01 {time},{},{:width$}", id * 7 % 61, "x").unwrap();
            }
            workspace.write(name, &text);
        }
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn append(&self, name: &str, contents: &str) {
        let mut file = fs::File::options().append(true).create(true).open(self.path(name)).unwrap();
        std::io::Write::write_all(&mut file, contents.as_bytes()).unwrap();
    }

    /// Copies all that is in a folder, at any depth.
    pub fn copy_in(&self, from: &Path, to: &str) {
        for file in files_in(from) {
            let copy = self.path(to).join(file.strip_prefix(from).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
    }

    /// A later variable of a name beats an earlier one.
    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.variables.push((name, value.to_string()));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = isobar(self.folder.path());
        command.args(arguments.split_whitespace()).envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::new(output_of(&mut self.command(arguments)), &self.path("report.json"))
    }

    /// Returns what it printed.
    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, Some(0), "{arguments}: {}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeed(&format!("{arguments} --json"))).unwrap()
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments), self.folder.path())
    }

    pub fn start_under(&self, wrapper: &[&str], arguments: &str) -> Process {
        Process::start(&mut self.command_under(wrapper, arguments), self.folder.path())
    }

    /// Runs isobar as the last arguments of `wrapper`.
    pub fn command_under(&self, wrapper: &[&str], arguments: &str) -> Command {
        let inner = self.command(arguments);
        let mut command = Command::new(wrapper[0]);
        command
            .args(&wrapper[1..])
            .arg(inner.get_program())
            .args(inner.get_args())
            .envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(self.folder.path());
        command
    }

    /// Starts a process that listens, and makes it the server for later commands.
    pub fn listen(&mut self, arguments: &str) -> Process {
        let server = self.start(&format!("{arguments} --listen 127.0.0.1:0"));
        self.set("ISOBAR_SERVER", server.url());
        server
    }

    /// Waits for a report of the job, and returns it.
    #[track_caller]
    pub fn wait_for_report(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || {
            let report: Value =
                serde_json::from_str(&self.run(&format!("status {name} --json")).stdout).ok()?;
            assert!(holds(&report) || report["state"] != "failed", "{}", report["error"]);
            holds(&report).then_some(report)
        })
    }

    /// Runs a script on the state in `state` until its report satisfies `holds`, and stops it.
    /// Returns that report and all that the job printed.
    #[track_caller]
    pub fn stop_when(&mut self, script: &str, holds: impl Fn(&Value) -> bool) -> (Value, String) {
        self.write("job.sql", script);
        let mut job = self.listen(RESUME);
        let report = self.wait_for_report("job", "the time to stop", holds);
        job.signal(Signal::SIGTERM);
        assert_eq!(job.wait_to_exit(), Some(0));
        (report, job.log())
    }

    /// Runs a script on the state in `state` to its end.
    pub fn resume(&self, script: &str) -> Outcome {
        self.write("job.sql", script);
        self.run(&format!("{RESUME} --report report.json"))
    }

    /// Waits until all that the job has done so far is in a checkpoint.
    #[track_caller]
    pub fn wait_for_checkpoint(&self) {
        let running = self.wait_for_report("job", "the job to run", |report| report["state"] == "running");
        let wanted = running["last_checkpoint"].as_u64().unwrap_or(0) + 2;
        self.wait_for_report("job", "a checkpoint", |report| {
            report["last_checkpoint"].as_u64() >= Some(wanted)
        });
    }

    /// Waits until one of the job's components says that it waits for a service, or until none does.
    #[track_caller]
    pub fn wait_for_trouble(&self, words: Option<&str>) -> Value {
        self.wait_for_report("job", words.unwrap_or("the trouble to end"), |report| {
            let mut troubles = report["components"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|component| component["trouble"].as_str());
            match words {
                Some(words) => troubles.any(|trouble| trouble.contains(words)),
                None => troubles.next().is_none(),
            }
        })
    }

    /// Runs a script to its end, and gives the rows that it prints, as sorted lines of CSV.
    #[track_caller]
    pub fn query(&self, script: &str) -> Vec<String> {
        self.try_query(script).sorted_rows().into_iter().map(str::to_owned).collect()
    }

    pub fn try_query(&self, script: &str) -> Outcome {
        self.write("query.sql", script);
        self.run("run query.sql --format csv --report report.json")
    }

    /// Waits until the job runs, has read some hundreds of rows more, and has committed them.
    #[track_caller]
    pub fn wait_for_progress(&self) -> Value {
        let number = |report: &Value, field: &str| report[field].as_u64().unwrap_or(0);
        let mut report = self.wait_for_report("job", "the job to run", |report| report["state"] == "running");
        for (field, more) in [("rows_in", 400), ("last_checkpoint", 2)] {
            let wanted = number(&report, field) + more;
            report = self.wait_for_report("job", field, |report| {
                report["state"] == "running" && number(report, field) >= wanted
            });
        }
        report
    }

    /// Lets a submitted job that has recovered from its faults run to its end.
    #[track_caller]
    pub fn finish(&self) {
        self.wait_for_progress();
        self.succeed(&format!("update job job.sql {FULL_SPEED}"));
        let report = self.wait_for_report("job", "the end", |report| report["state"] == "finished");
        assert_eq!(report["rows_in"], ROWS);
    }

    #[track_caller]
    pub fn assert_output_is_exact(&self) {
        assert_is_exact(&self.path("out"));
    }
}

#[track_caller]
pub fn assert_is_exact(output: &Path) {
    let lines = committed(output);
    let first_difference = lines.iter().zip(&*EXPECTED_OUTPUT).find(|(found, expected)| found != expected);
    assert_eq!((lines.len(), first_difference), (EXPECTED_OUTPUT.len(), None));
    assert_eq!(
        Vec::from_iter(files_in(output).into_iter().filter(|file| is_hidden(file))),
        Vec::<PathBuf>::new()
    );
}

/// For a report of a job that has read at least this many rows.
pub fn has_read(rows: u64) -> impl Fn(&Value) -> bool {
    move |report| report["rows_in"].as_u64() >= Some(rows)
}

/// The options of a table in files.
pub fn files(path: &str, format: &str) -> String {
    format!("'connector' = 'filesystem', 'path' = '{path}', 'format' = '{format}'")
}

/// A line for each number.
pub fn lines(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

pub fn is_hidden(file: &Path) -> bool {
    file.file_name().unwrap().to_string_lossy().starts_with('.')
}

/// At any depth, in order.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// The lines of the files that a reader would take, sorted.
pub fn committed(folder: &Path) -> Vec<String> {
    let texts = files_in(folder)
        .into_iter()
        .filter(|file| !is_hidden(file))
        .map(|file| fs::read_to_string(file).unwrap());
    let mut lines: Vec<_> = texts.flat_map(|text| Vec::from_iter(text.lines().map(str::to_owned))).collect();
    lines.sort();
    lines
}
