//! The commands, their formats and their settings.

use std::process::Command;

use crate::harness::workspace::Workspace;
use crate::harness::{Job, Outcome, isobar};

const PEOPLE: &str =
    "SELECT * FROM (VALUES ('東京', 1.50, DATE '2013-01-01'), ('a,\n', NULL, NULL)) AS t (city, fare, `day`)";

#[test]
fn each_format() {
    let print = |arguments| Job::new(PEOPLE).arguments(arguments).run().stdout;
    assert_eq!(
        print("--format table"),
        "city  fare  day\n----  ----  ----------\n東京  1.50  2013-01-01\na,\\n  NULL  NULL\n"
    );
    assert_eq!(print("--format csv"), "city,fare,day\n東京,1.50,2013-01-01\n\"a,\n\",,\n");
    assert_eq!(
        print("--format jsonl --changelog").lines().next(),
        Some(r#"{"_op":"+I","city":"東京","fare":1.50,"day":"2013-01-01"}"#)
    );
    assert_eq!(Job::new(&format!("{PEOPLE} WHERE FALSE")).run().stdout, "city,fare,day\n");
}

#[test]
fn a_setting_on_the_command_line_beats_the_script_and_an_unknown_one_warns() {
    let script = "SET 'parallelism.default' = 'many'; SET 'slo.latancy' = '1 s'; SELECT n FROM (VALUES (1)) AS t (n) GROUP BY n";
    let outcome = Job::new(script).arguments("--set parallelism.default=5 --set optimizer.policy=off").run();
    assert_eq!(outcome.rows(), ["1"]);
    assert_eq!(outcome.report["components"][1]["executors"], 5);
    assert!(
        outcome.stderr.contains("'slo.latancy' is unknown and has no effect; the nearest is 'slo.latency'")
    );
    Job::new("SELECT 1").arguments("--set batch.rows=0").run().assert_fails(2, &["'batch.rows' is wrong"]);
}

#[test]
fn a_trace_paces_the_source_and_a_bad_one_is_refused() {
    let job = |trace| {
        let script = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'number-of-rows' = '100', 'rows-per-second' = '1');
            SET 'source.rate-trace' = 'trace.csv'; SET 'source.trace-peak' = '1000'; SET 'source.trace-speed' = '6000';
            SELECT COUNT(*) FROM t";
        Job::new(script).file("trace.csv", trace).run()
    };
    assert_eq!(
        job("\u{feff}Timestamp,Value\r\n2014-07-01 00:00:00,5\r\n  \r\n2014-07-01 00:05:00,0\r\n").rows(),
        ["100"]
    );
    job("timestamp,value\n0,5\n60,many\n").assert_fails(2, &["trace.csv, line 3"]);
}

#[test]
fn a_trace_in_another_form_is_read_with_the_settings_that_its_refusals_name() {
    let workspace = Workspace::empty();
    let mut run = "run job.sql --set source.rate-trace=trace.csv --set source.trace-peak=1000".to_owned();
    workspace.write("job.sql", "SELECT 1");
    workspace.write("trace.csv", "timestamp;value\n03.04.2013;1,500\n04.04.2013;7\n");
    for (key, value) in [("timestamp-pattern", "dd.MM.yyyy"), ("decimal-separator", ",")] {
        workspace.run(&run).assert_fails(2, &[&format!("'source.trace-{key}'")]);
        run += &format!(" --set source.trace-{key}={value}");
    }
    workspace.succeed(&run);
}

#[test]
fn a_shell_can_complete_the_commands() {
    let workspace = Workspace::empty();
    workspace.write("completions", &workspace.succeed("completions bash"));
    let complete = "source completions; COMP_WORDS=(isobar subm); COMP_CWORD=1; _isobar isobar subm isobar; echo $COMPREPLY";
    let output =
        Command::new("bash").args(["-c", complete]).current_dir(workspace.path("")).output().unwrap();
    assert_eq!(output.stdout, b"submit\n");
}

#[test]
fn explain_shows_the_topology_and_runs_nothing() {
    let job = Job::new(
        "CREATE TABLE t (a INT, b INT, c INT) WITH ('connector' = 'filesystem', 'path' = 'absent.csv', 'format' = 'csv');
         SELECT a, COUNT(*) FROM t WHERE b > 1 GROUP BY a",
    );
    let output = isobar(job.folder.path())
        .args(["explain", "job.sql", "--set", "parallelism.default=2"])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    for line in [
        "decode 2 of 3 columns: a, b",
        "where b > 1",
        "group-1 (bolt, 2 executors, fields grouping from select-1)",
    ] {
        assert!(text.contains(line), "{text}");
    }
}

/// What the demo decides depends on the machine's speed, so the policy's own tests cover that.
#[test]
fn the_demo_needs_no_files_and_gives_a_reason_for_each_decision() {
    let folder = tempfile::tempdir().unwrap();
    let output = isobar(folder.path()).args(["demo", "--report", "report.json"]).output().unwrap();
    let outcome = Outcome::new(output, &folder.path().join("report.json"));
    assert!(outcome.rows().iter().any(|row| row.starts_with("ATL")), "{}", outcome.stdout);
    let decisions = outcome.report["reconfigurations"].as_array().unwrap();
    assert!(!decisions.is_empty());
    for reason in decisions.iter().map(|decision| decision["reason"].as_str().unwrap()) {
        assert!(reason.contains(", because ") && outcome.stderr.contains(reason), "{reason}");
    }
}
