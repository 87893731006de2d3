//! A stopped job for each operator, source and sink that has state. `fixtures/README.md` describes their folders.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::BaseRecord;
use rdkafka::{Offset, TopicPartitionList};
use serde_json::Value;

use crate::harness::database::{Database, PASSWORD};
use crate::harness::kafka::Broker;
use crate::harness::process::wait_until;
use crate::harness::workspace::{RESUME, Workspace, files_in, is_hidden};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/jobs");
const STATE_TTL: &str = "table.exec.state.ttl";

#[derive(Clone, Copy, PartialEq)]
enum Script {
    /// The job may run its stored topology.
    Unchanged,
    /// The job is planned again, and each component must find its state by its identity.
    Changed,
    /// Its table is renamed too, and gets wider types.
    Widened,
}

/// A copy of a fixture.
struct StoppedJob {
    workspace: Workspace,
    metadata: Value,
    script: Script,
}

impl StoppedJob {
    fn copy(folder: &Path, script: Script) -> Self {
        let workspace = Workspace::empty();
        workspace.copy_in(folder, "");
        Self { workspace, metadata: json_in(&folder.join("fixture.json")), script }
    }

    /// A file that the fixture lacks has none.
    fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.workspace.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// A topology's comments do not count as a change, so it gets another name for its sink.
    fn edit(&self, name: &str) {
        let text = fs::read_to_string(self.workspace.path(name)).unwrap();
        let edited = match self.script {
            Script::Unchanged => return,
            Script::Widened => {
                let renamed = regex::Regex::new(r"\bt\b").unwrap().replace_all(&text, "events");
                renamed.replace(" n INT", " n BIGINT").replace("DECIMAL(6, 2)", "DECIMAL(9, 2)")
            }
            Script::Changed if self.workspace.path("changed.sql").exists() => {
                self.lines("changed.sql").join("\n")
            }
            Script::Changed if name.ends_with(".sql") => text + "-- Planned again.\n",
            Script::Changed => text.replace("id: last", "id: renamed").replace("to: last", "to: renamed"),
        };
        self.workspace.write(name, &edited);
    }

    /// What the job's latest manifest says that it was planned from.
    fn digest(&self) -> String {
        let bytes = fs::read(files_in(&self.workspace.path("state/manifests")).last().unwrap()).unwrap();
        let manifest: Value = serde_json::from_slice(&bytes[1..bytes.len() - 8]).unwrap();
        manifest["snapshot"]["plan"]["digest"].as_str().unwrap().to_owned()
    }

    /// The committed lines in `out`, each after its subfolder, and sorted. A success file counts as a line.
    fn written(&self) -> Vec<String> {
        let out = self.workspace.path("out");
        let mut lines = Vec::new();
        for file in files_in(&out).into_iter().filter(|file| !is_hidden(file)) {
            let folder = file.parent().unwrap().strip_prefix(&out).unwrap().to_str().unwrap();
            let prefix = if folder.is_empty() { String::new() } else { format!("{folder}: ") };
            let text = match file.ends_with("_SUCCESS") {
                true => "_SUCCESS".to_owned(),
                false => fs::read_to_string(&file).unwrap(),
            };
            lines.extend(text.lines().map(|line| format!("{prefix}{line}")));
        }
        lines.sort();
        lines
    }

    /// Runs the job to its end, which must be that of an undisturbed run.
    fn resume(self) {
        let workspace = &self.workspace;
        let expected = self.lines("expected");
        let digest = self.digest();
        let name = if workspace.path("job.sql").exists() { "job.sql" } else { "job.yaml" };
        self.edit(name);
        let mut run = format!("run {name} --state-dir state --format jsonl --report report.json");
        // State ages by the clock, and a fixture is older than its script's time-to-live.
        if self.lines(name).iter().any(|line| line.contains(STATE_TTL)) {
            run += &format!(" --set {STATE_TTL}=36500d");
        }
        let mut found = self.lines("printed");
        if self.metadata["endless"] == true {
            let mut job = workspace.start(&run);
            wait_until("the rest of the output", || self.written().len() >= expected.len());
            job.signal(Signal::SIGTERM);
            assert_eq!(job.wait_to_exit(), Some(0));
        } else {
            found.extend(workspace.succeed(&run).lines().map(str::to_owned));
        }
        if workspace.path("read.sql").exists() {
            found.extend(workspace.succeed("run read.sql --format jsonl").lines().map(str::to_owned));
        }
        found.extend(self.written());
        assert_eq!(values(&found), values(&expected));

        let mut unfinished = files_in(&workspace.path(""));
        unfinished.retain(|file| file.extension().is_some_and(|extension| extension == "inprogress"));
        assert_eq!(unfinished, Vec::<PathBuf>::new());
        let rows_in = json_in(&workspace.path("report.json"))["rows_in"].as_u64().unwrap();
        assert!(rows_in < self.metadata["rows"].as_u64().unwrap(), "the job read all its input again");
        assert!(self.script == Script::Unchanged || self.digest() != digest, "the job was not planned again");
    }

    /// Resumes `job.sql` with a flag. It must give these rows, without reading all its input again.
    fn assert_goes_on(&self, flag: &str, expected: &[String]) {
        let outcome = self.workspace.run(&format!("{RESUME} --report report.json {flag}"));
        assert_eq!(outcome.sorted_rows(), expected);
        assert!(outcome.report["rows_in"].as_u64().unwrap() < self.metadata["rows"].as_u64().unwrap());
    }

    fn load_topics(&self, broker: &Broker) {
        for (topic, partitions) in self.metadata["topics"].as_object().unwrap() {
            broker.create(topic, partitions.as_i64().unwrap() as i32);
        }
        let lines = [self.lines("messages.jsonl"), self.lines("later.jsonl")].concat();
        let messages: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
        broker.send_records(messages.iter().map(|message| BaseRecord::<[u8], [u8]> {
            key: message["key"].as_str().map(str::as_bytes),
            payload: message["value"].as_str().map(str::as_bytes),
            partition: message["partition"].as_i64().map(|partition| partition as i32),
            ..BaseRecord::to(message["topic"].as_str().unwrap())
        }));
        for group_offset in self.metadata["offsets"].as_array().into_iter().flatten() {
            let group = group_offset["group"].as_str().unwrap();
            let topic = group_offset["topic"].as_str().unwrap();
            let consumer: BaseConsumer = broker.config().set("group.id", group).create().unwrap();
            let mut list = TopicPartitionList::new();
            list.add_partition_offset(topic, 0, Offset::Offset(group_offset["offset"].as_i64().unwrap()))
                .unwrap();
            wait_until("the group's offset", || consumer.commit(&list, CommitMode::Sync).is_ok());
        }
    }
}

/// Sorted. Format 1 was written with fewer quotes in CSV.
fn values(lines: &[String]) -> Vec<String> {
    let mut values = Vec::from_iter(
        lines.iter().map(|line| if line.contains('{') { line.clone() } else { line.replace('"', "") }),
    );
    values.sort();
    values
}

fn json_in(file: &Path) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    folders.sort();
    folders
}

/// Checks every version's fixtures that need this, and names all that fail.
fn check_all(needs: Option<&str>, script: Script, check: impl Fn(StoppedJob)) {
    let versions = folders_in(Path::new(FIXTURES));
    let mut folders = Vec::from_iter(versions.iter().flat_map(|version| folders_in(version)));
    folders.retain(|folder| json_in(&folder.join("fixture.json"))["needs"].as_str() == needs);
    assert!(!folders.is_empty());
    let mut failed = Vec::new();
    for folder in &folders {
        let name = folder.strip_prefix(FIXTURES).unwrap();
        if catch_unwind(AssertUnwindSafe(|| check(StoppedJob::copy(folder, script)))).is_err() {
            println!("--- that was {}", name.display());
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "these did not resume rightly: {failed:?}");
}

fn check_on_a_server(script: Script) {
    check_all(Some("server"), script, |mut jobs| {
        let _server = jobs.workspace.listen("serve --state-dir state");
        let workspace = &jobs.workspace;
        let tuned =
            workspace.wait_for_report("tuned", "the job to go on", |report| report["state"] == "running");
        let window = tuned["components"]
            .as_array()
            .unwrap()
            .iter()
            .find(|component| component["id"] == "window-1")
            .unwrap();
        assert_eq!(window["executors"], 3);
        assert_eq!(window["executors_pinned"], true);
        assert_eq!(tuned["shape"]["workers"], 2);
        assert_eq!(tuned["shape"]["batch_rows"], 64);
        assert_eq!(tuned["objective"]["latency_ms"], 700.0);
        assert_eq!(tuned["optimizer"]["policy"], "rates");
        assert_eq!(tuned["optimizer"]["frozen"], true);

        let stopped = workspace.json("status stopped");
        let failed = workspace.json("status failed");
        assert_eq!(stopped["state"], "stopped");
        assert_eq!(stopped["rows_in"], 36);
        assert_eq!(failed["state"], "failed");
        assert!(failed["error"].as_str().unwrap().contains("there is no file at 'failed.csv'"));

        for name in ["stopped", "failed", "tuned"] {
            jobs.edit(&format!("{name}.sql"));
            workspace.succeed(&format!("update {name} {name}.sql"));
            workspace.wait_for_report(name, "the end", |report| report["state"] == "finished");
        }
        assert_eq!(jobs.written(), jobs.lines("expected"));
    });
}

#[test]
fn with_their_scripts_unchanged() {
    check_all(None, Script::Unchanged, StoppedJob::resume);
}

#[test]
fn planned_again() {
    check_all(None, Script::Changed, StoppedJob::resume);
}

#[test]
fn with_a_renamed_table_and_wider_types() {
    let operators = ["aggregates", "joins", "over", "patterns", "ranks", "windows"];
    let is_of_operator = |folder: &PathBuf| {
        operators.iter().any(|name| folder.file_name().unwrap().to_str().unwrap().starts_with(name))
    };
    let folders =
        Vec::from_iter(folders_in(&Path::new(FIXTURES).join("1")).into_iter().filter(is_of_operator));
    let jobs = folders.iter().map(|folder| StoppedJob::copy(folder, Script::Widened));
    assert!(
        jobs.filter(|job| job.metadata["needs"].is_null()).map(StoppedJob::resume).count() > operators.len()
    );
}

#[test]
fn with_fewer_aggregates_in_another_order_and_a_threshold() {
    let job = StoppedJob::copy(&Path::new(FIXTURES).join("1/aggregates"), Script::Unchanged);
    let script = job.lines("job.sql").join("\n").replace("DECIMAL(6, 2)", "DECIMAL(9, 4)");
    let tables = script.split_once("SELECT").unwrap().0;
    let edited = format!(
        "{tables} SELECT MIN(d), k, SUM(d) / COUNT(*), SUM(n) FROM t GROUP BY k HAVING COUNT(n) > 16"
    );
    let expected = job.workspace.query(&edited);
    assert!(expected.len() > 1);
    assert_eq!(job.workspace.resume(&edited).sorted_rows(), expected);
}

#[test]
fn with_another_aggregate() {
    let job = StoppedJob::copy(&Path::new(FIXTURES).join("1/aggregates"), Script::Unchanged);
    let script = job.lines("job.sql").join("\n");
    let tables = script.split_once("SELECT").unwrap().0;
    // The greatest ids come after the checkpoint, and the counts and sums need the rows before it.
    let edited = format!("{tables} SELECT k, COUNT(*), MAX(id), SUM(d) FROM t GROUP BY k");
    let expected = job.workspace.query(&edited);
    job.workspace.resume(&edited).assert_fails(2, &["--accept-partial-state"]);
    job.assert_goes_on("--accept-partial-state", &expected);
}

#[test]
fn with_an_unused_field_in_a_row() {
    let job = StoppedJob::copy(&Path::new(FIXTURES).join("1/types-others"), Script::Unchanged);
    let script = job.lines("job.sql").join("\n").replace("ROW<a INT,", "ROW<added DATE, a INT,");
    // The first query has the whole row in its key, and so is dropped.
    let edited = [script.split_once("SELECT").unwrap().0, script.split_once("UNION ALL").unwrap().1].concat();
    let expected = job.workspace.query(&edited);
    assert_eq!(expected.len(), 4);
    job.workspace.write("job.sql", &edited);
    job.assert_goes_on("--drop-state", &expected);
}

#[test]
fn on_a_server_with_their_scripts_unchanged() {
    check_on_a_server(Script::Unchanged);
}

#[test]
fn on_a_server_and_planned_again() {
    check_on_a_server(Script::Changed);
}

/// A fixture's topics and groups have fixed names, so each way needs a broker of its own.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn with_kafka() {
    for script in [Script::Unchanged, Script::Changed] {
        let broker = Broker::start();
        check_all(Some("kafka"), script, |mut job| {
            job.load_topics(&broker);
            job.workspace.set("ISOBAR_SECRET_KAFKA", &broker.service.address);
            job.resume();
        });
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn with_postgresql() {
    let database = Database::start();
    for script in [Script::Unchanged, Script::Changed] {
        check_all(Some("postgres"), script, |mut job| {
            database.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
            database.query(&job.lines("database.sql").join("\n"));
            job.workspace.set("ISOBAR_SECRET_URL", database.url());
            job.workspace.set("ISOBAR_SECRET_PASSWORD", PASSWORD);
            job.resume();
        });
    }
}
