//! Every script in `sql-cases` must give the result that real Flink gave, however the job is run.

use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::harness::process::wait_for;
use crate::harness::workspace::Workspace;
use crate::harness::{Outcome, isobar};

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql-cases");
const CORNERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql-corners");

/// Numbers are compared by value, to 12 significant digits.
fn canonical(value: Value) -> Value {
    match value {
        Value::Number(number) => format!("{:.11e}", number.as_f64().unwrap() + 0.0).into(),
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, canonical(value))).collect(),
        other => other,
    }
}

fn multiset(json_lines: &str) -> Vec<String> {
    let mut rows: Vec<_> =
        json_lines.lines().map(|line| canonical(serde_json::from_str(line).unwrap()).to_string()).collect();
    rows.sort();
    rows
}

fn scripts_in(suite: &str, least: usize) -> Vec<PathBuf> {
    let paths = fs::read_dir(Path::new(suite).join("cases")).unwrap().map(|entry| entry.unwrap().path());
    let scripts: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "sql")).collect();
    assert!(scripts.len() >= least);
    scripts
}

fn cases() -> Vec<PathBuf> {
    scripts_in(SUITE, 62)
}

#[track_caller]
fn assert_is_flinks_result(script: &Path, outcome: &Outcome) {
    assert_eq!(outcome.status, Some(0), "{}: {}", script.display(), outcome.stderr);
    let expected = fs::read_to_string(script.with_extension("expected.jsonl"))
        .or_else(|_| read_to_string(GzDecoder::new(File::open(script.with_extension("expected.jsonl.gz"))?)));
    let expected = multiset(&expected.unwrap());
    let actual = multiset(&outcome.stdout);
    assert_eq!(actual.iter().zip(&expected).find(|(a, b)| a != b), None, "{}", script.display());
    assert_eq!(actual.len(), expected.len(), "{}", script.display());
}

/// Returns its report.
fn check(script: &Path, settings: &[&str]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut command = isobar(folder.path());
    command
        .current_dir(script.ancestors().nth(2).unwrap())
        .arg("run")
        .arg(script)
        .args(["--format", "jsonl", "--report"])
        .arg(report.path());
    let output = command.args(settings.iter().flat_map(|setting| ["--set", setting])).output().unwrap();
    let outcome = Outcome::new(output, report.path());
    assert_is_flinks_result(script, &outcome);
    outcome.report
}

fn check_every_case(settings: &[&str]) -> Vec<Value> {
    cases().iter().map(|script| check(script, settings)).collect()
}

/// Kills the job once a checkpoint holds a third of its rows, and runs it again with other executors.
/// `None` if it ended first.
fn crash_and_restore(script: &str, rows: u64, rate: f64) -> Option<Outcome> {
    let mut workspace = Workspace::empty();
    let run = "run job.sql --state-dir state --format jsonl";
    std::os::unix::fs::symlink(Path::new(SUITE).join("data"), workspace.path("data")).unwrap();
    workspace.write("job.sql", script);
    let slowly =
        format!("--set source.rate={rate} --set batch.rows=64 --set execution.checkpointing.interval=20ms");
    let job = workspace.listen(&format!("{run} {slowly} --set parallelism.default=2"));
    let wait_to_reach = |field: &str, least: u64| {
        wait_for(field, || match serde_json::from_str::<Value>(&workspace.run("status job --json").stdout) {
            Ok(report) => (report[field].as_u64() >= Some(least)).then_some(Some(report)),
            Err(_) => Some(None),
        })
    };
    let checkpoint = wait_to_reach("rows_in", rows.div_ceil(3))?["last_checkpoint"].as_u64().unwrap_or(0);
    wait_to_reach("last_checkpoint", checkpoint + 2)?;
    job.signal(nix::sys::signal::Signal::SIGSTOP);
    // The table is printed only at the end.
    let has_ended = job.log().contains('{') || job.log().contains("Finished");
    drop(job);
    let restored = workspace.run(&format!("{run} --set parallelism.default=3"));
    (!has_ended && !restored.stderr.contains("has read all its input")).then_some(restored)
}

#[test]
fn across_a_crash() {
    for case in cases() {
        // A sorted table is kept in state, where printed rows would be printed again.
        let text = fs::read_to_string(&case).unwrap();
        let (declarations, query) = text.trim_end().trim_end_matches(';').rsplit_once(";\n").unwrap();
        let script = format!("{declarations};\nSELECT * FROM ({query}\n) ORDER BY 1 DESC");
        let rows = check(&case, &[])["rows_in"].as_u64().unwrap();
        let rates = [1.0, 0.3, 0.1].map(|share| share * rows as f64);
        let restored = rates.into_iter().find_map(|rate| crash_and_restore(&script, rows, rate));
        assert_is_flinks_result(
            &case,
            &restored.unwrap_or_else(|| panic!("{} never crashed", case.display())),
        );
    }
}

#[test]
fn with_default_settings() {
    check_every_case(&[]);
}

#[test]
fn in_tiny_batches_on_three_executors() {
    let reports = check_every_case(&["optimizer.policy=off", "parallelism.default=3", "batch.rows=7"]);
    let is_parallel = |component: &Value| component["id"] == "window-1" && component["executors"] == 3;
    assert!(reports.iter().any(|report| report["components"].as_array().unwrap().iter().any(is_parallel)));
}

#[test]
fn while_a_drill_rescales_the_job() {
    let reports = check_every_case(&[
        "batch.rows=64",
        "source.rate=20000",
        "drill.rescale-interval=10 ms",
        "drill.seed=1",
    ]);
    let mut moves = reports.iter().flat_map(|report| report["reconfigurations"].as_array().unwrap());
    assert!(moves.any(|migration| migration["moved_key_groups"] != 0 && migration["moved_bytes"] != 0));
}

#[test]
fn corners() {
    for script in scripts_in(CORNERS, 28) {
        check(&script, &[]);
        check(&script, &["optimizer.policy=off", "parallelism.default=3", "batch.rows=1"]);
    }
}

#[test]
fn expressions() {
    let workspace = Workspace::empty();
    let table = fs::read_to_string(format!("{CORNERS}/expressions.jsonl")).unwrap();
    let differs = |line: &str| {
        let (zone, expression, expected): (String, String, Value) = serde_json::from_str(line).unwrap();
        workspace.write(
            "job.sql",
            &format!("SET 'table.local-time-zone' = '{zone}'; SELECT CAST({expression} AS STRING) AS v"),
        );
        let outcome = workspace.run("run job.sql --format jsonl");
        let is_right = serde_json::from_str::<Value>(&outcome.stdout).is_ok_and(|row| row["v"] == expected);
        (!is_right).then(|| format!("{line}: {}{}", outcome.stdout, outcome.stderr))
    };
    assert_eq!(Vec::from_iter(table.lines().filter_map(differs)), [""; 0]);
}
