//! Every script in `sql-cases` must give the result that real Flink gave, however the job is run.

use std::fs::{self, File};
use std::io::read_to_string;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::harness::{Outcome, isobar};

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql-cases");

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

/// Returns the reports.
fn check_every_case(settings: &[&str]) -> Vec<Value> {
    let paths = fs::read_dir(Path::new(SUITE).join("cases")).unwrap().map(|entry| entry.unwrap().path());
    let check = |script: &Path| {
        let report = tempfile::NamedTempFile::new().unwrap();
        let mut command = isobar(Path::new(SUITE));
        command.arg("run").arg(script).args(["--format", "jsonl", "--report"]).arg(report.path());
        let outcome = Outcome::new(
            command.args(settings.iter().flat_map(|it| ["--set", it])).output().unwrap(),
            report.path(),
        );
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);

        let expected = fs::read_to_string(script.with_extension("expected.jsonl")).or_else(|_| {
            read_to_string(GzDecoder::new(File::open(script.with_extension("expected.jsonl.gz"))?))
        });
        let (expected, actual) = (multiset(&expected.unwrap()), multiset(&outcome.stdout));
        assert_eq!(actual.iter().zip(&expected).find(|(a, b)| a != b), None, "{}", script.display());
        assert_eq!(actual.len(), expected.len(), "{}", script.display());
        outcome.report
    };
    let reports: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == "sql"))
        .map(|path| check(&path))
        .collect();
    assert!(reports.len() >= 34);
    reports
}

#[test]
fn with_default_settings() {
    check_every_case(&[]);
}

#[test]
fn in_tiny_batches_on_three_executors() {
    let reports = check_every_case(&["optimizer.policy=off", "parallelism.default=3", "batch.rows=7"]);
    let is_parallel = |it: &Value| it["id"] == "window-1" && it["executors"] == 3;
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
    assert!(moves.any(|it| it["moved_key_groups"] != 0 && it["moved_bytes"] != 0));
}
