//! The example gives the same streaks in one process as on a cluster that rescales it and loses a worker.

#![cfg(test)]

#[allow(dead_code)]
#[path = "../../../isobar/tests/suite/harness"]
mod harness {
    pub mod process;
    pub mod services;
}

use std::fs;
use std::process::Command;

use harness::process::{Process, signal, wait_until};
use harness::services::{LOOPBACK, Service};

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn it_runs_locally_and_on_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy("../../datasets/data/flights.csv", folder.path().join("flights.csv")).unwrap();
    let command = |arguments: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_airports"));
        command.current_dir(&folder).env("XDG_DATA_HOME", folder.path()).args(arguments.split(' '));
        command
    };
    let run = |arguments: &str| {
        let output = command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let sorted = |text: String| {
        let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
        lines.sort();
        lines
    };
    let local = sorted(run("run streaks --set input=flights.csv --format jsonl"));
    let first = r#"{"airport":"EWR","since":"2013-01-01 14:59:00.000","flights":4,"worst":38}"#;
    assert_eq!((local.len(), local[0].as_str()), (27, first));

    let zookeeper = Service::zookeeper(LOOPBACK, "");
    let store = Service::redis(LOOPBACK, &[]);
    let start = |arguments: &str| {
        Process::start(&mut command(&format!("{arguments} --zookeeper {}", zookeeper.address)), folder.path())
    };
    let nimbus =
        start(&format!("nimbus --checkpoints state --listen 0 --state-store redis://{}", store.address));
    let supervisor = start("supervisor");
    nimbus.wait_for_log("has joined");
    let ask = |arguments: &str| run(&format!("{arguments} --server {}", nimbus.url()));
    let job = "streaks-to-files --set input=flights.csv --set output=out --set execution.checkpointing.interval=200ms";
    let committed = || {
        let files = fs::read_dir(folder.path().join("out")).into_iter().flatten().flatten();
        let shown = files.filter(|file| !file.file_name().to_string_lossy().starts_with('.'));
        sorted(shown.map(|file| fs::read_to_string(file.path()).unwrap()).collect())
    };
    ask(&format!("submit {job} --name job --set source.rate=200"));
    wait_until("a streak", || !committed().is_empty());
    ask("rescale job streaks=3 --workers 2");
    signal(supervisor.children()[0], nix::sys::signal::Signal::SIGKILL);
    wait_until("a recovery", || {
        let status = ask("status job --json");
        status.contains(r#""restarts": 1"#) && status.contains(r#""state": "running""#)
    });
    ask(&format!("update job {job}"));
    wait_until("the end", || ask("status job --json").contains(r#""state": "finished""#));
    // A file has no fraction where it is zero.
    assert_eq!(committed(), Vec::from_iter(local.iter().map(|row| row.replace(".000", ""))));
}
