//! When a job gives up accuracy, and when it does not.

use serde_json::{Value, json};

use crate::harness::flux::{RUN, chain, sequence, shell, with};
use crate::harness::process::wait_until;
use crate::harness::workspace::Workspace;

/// A bolt that needs from `least` to 40 ms a tuple.
fn detail(least: u32) -> Value {
    let range = json!({"name": "detail", "mostAccurate": 40, "leastAccurate": least, "increment": 1});
    with(shell("work", "Detail", &[]), "adapts", range)
}

fn fixed(bolt: Value, executors: u32) -> Value {
    with(with(bolt, "rescalable", false), "parallelism", executors)
}

fn accuracy_of(report: &Value) -> f64 {
    report["accuracy"][0]["value"].as_f64().unwrap_or(f64::NAN)
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn accuracy_is_shed_on_every_worker_and_then_restored() {
    let config = json!({"source.rate": 100, "topology.workers": 2, "resources.min-workers": 2});
    let mut workspace = Workspace::with_topology(&chain(config, &[sequence(1_000_000), fixed(detail(1), 2)]));
    let _server = workspace.listen("serve --state-dir state --allow-path . --allow-program python3");
    workspace.succeed("submit job.yaml");
    let report = workspace.wait_for_report("job", "less accuracy", |report| accuracy_of(report) <= 20.0);
    assert_eq!(report["workers"].as_array().unwrap().len(), 2);
    let both_tasks_saw = |holds: &dyn Fn(&[u32]) -> bool| {
        (0..8).filter(|task| holds(&workspace.recorded(&format!("told-{task}")))).count() == 2
    };
    wait_until("both tasks to shed", || {
        both_tasks_saw(&|values| values.iter().any(|accuracy| *accuracy <= 20))
    });
    assert!(workspace.succeed("status job").contains("| detail "));

    workspace.write("quick", "");
    workspace.wait_for_report("job", "full accuracy", |report| accuracy_of(report) == 40.0);
    wait_until("both tasks to restore", || both_tasks_saw(&|values| values.last() == Some(&40)));
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_job_that_can_grow_does_that_and_keeps_its_accuracy() {
    let mut workspace =
        Workspace::with_topology(&chain(json!({"source.rate": 50}), &[sequence(1_000_000), detail(1)]));
    let _job = workspace.listen("run job.yaml");
    workspace.wait_for_report("job", "more executors at full accuracy", |report| {
        report["shape"]["executors"]["work"].as_u64() > Some(1)
            && accuracy_of(report) == 40.0
            && report["backlog_rows"] == 0
    });
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_backfill_sheds_nothing() {
    let mut file = sequence(120);
    file["properties"]["options"] =
        json!({"connector": "filesystem", "path": "numbers.csv", "format": "csv"});
    let config = json!({"accuracy.period": "200 ms", "batch.rows": 5});
    let workspace = Workspace::with_topology(&chain(config, &[file, fixed(detail(1), 1)]));
    workspace.write("numbers.csv", &String::from_iter((0..120).map(|n| format!("{n}\n"))));
    let outcome = workspace.run(RUN);
    workspace.assert_recorded_all("done", 120);
    assert_eq!((accuracy_of(&outcome.report), &outcome.report["accuracy"][0]["steps"]), (40.0, &json!(0)));
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_job_that_cannot_keep_up_at_its_least_says_so_and_drops_nothing() {
    let config = json!({"source.rate": 100, "accuracy.period": "300 ms"});
    let workspace = Workspace::with_topology(&chain(config, &[sequence(1500), fixed(detail(30), 1)]));
    let mut job = workspace.start(RUN);
    job.wait_for_log("cannot keep up even with detail of work at 30");
    workspace.write("quick", "");
    assert_eq!(job.wait_to_exit(), Some(0));
    workspace.assert_recorded_all("done", 1500);
}

#[test]
fn a_wrong_range_is_refused() {
    let range = |most: f64, least: f64, initial: f64| json!({"name": "detail", "mostAccurate": most, "leastAccurate": least, "initial": initial});
    for (range, cause) in [(range(5.0, 5.0, 5.0), "empty"), (range(5.0, 1.0, 9.0), "outside")] {
        let bolt = with(shell("work", "Detail", &[]), "adapts", range);
        Workspace::with_topology(&chain(json!({}), &[sequence(1), bolt]))
            .run(RUN)
            .assert_fails(2, &["the bolt `work`", cause]);
    }
}
