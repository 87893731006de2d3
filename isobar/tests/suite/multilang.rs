//! Spouts and bolts that are written with the real pystorm.

use std::collections::{BTreeMap, BTreeSet};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::Outcome;
use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::flux::{RUN, chain, files, numbers, results, sequence, shell, stream, with};
use crate::harness::process::{is_alive, signal, wait_until};
use crate::harness::workspace::{Workspace, committed};

const TEXT: &str = include_str!("../../../LICENSE");

fn relay(id: &str) -> Value {
    shell(id, "Relay", &["n"])
}

fn rows(jsonl: &str) -> Vec<Value> {
    jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn words_are_counted_right_by_isobar_and_by_a_python_bolt() {
    let mut expected = BTreeMap::<_, u64>::new();
    for word in TEXT.split_whitespace() {
        *expected.entry(word.to_owned()).or_default() += 1;
    }
    let workspace = Workspace::with_topology(&Value::Null);
    workspace.write("text", TEXT);
    workspace.write("lines.py", include_str!("../../../topologies/python/lines.py"));
    workspace.write("split.py", include_str!("../../../topologies/python/split.py"));
    let managed = include_str!("../../../topologies/python/word-count.yaml");
    let counter = with(shell("count", "Count", &["word", "count"]), "parallelism", 3).to_string();
    for yaml in [managed, &managed.replace("{id: count, className: isobar.Count}", &counter)] {
        workspace.write("job.yaml", yaml);
        let drill =
            "--set drill.rescale-interval=300ms --set source.rate=100 --set topology.tick.tuple.freq.secs=1";
        let outcome = workspace.run(&format!("{RUN} --set input=text {drill}"));
        outcome.assert_fails(0, &[]);
        let count = |row: Value| (row["word"].as_str().unwrap().to_owned(), row["count"].as_u64().unwrap());
        assert_eq!(BTreeMap::from_iter(rows(&outcome.stdout).into_iter().map(count)), expected);
        let reports_fixed_parallelism =
            outcome.stderr.contains("count is not rescaled: state inside a subprocess cannot move");
        assert_eq!(reports_fixed_parallelism, yaml != managed);
        assert!(outcome.stderr.contains("split is not rescaled: a subprocess that takes ticks"));
        assert!(!reports_fixed_parallelism || outcome.report["components"][2]["executors"] == 3);
    }
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn no_tuple_is_lost_whatever_a_bolt_does_with_it() {
    let faults =
        json!({"3": "fail", "10": "forget", "20": "raise", "30": "kill", "40": "rubbish", "50": "hang"});
    let config = json!({"count": 60, "mischief": faults, "topology.message.timeout.secs": 2, "topology.subprocess.timeout.secs": 3});
    for spout in [numbers(), sequence(60)] {
        let workspace =
            Workspace::with_topology(&chain(config.clone(), &[spout.clone(), relay("first"), relay("last")]));
        let messages = [
            "ValueError: no good",
            "first: my last words",
            "SIGKILL",
            "printed \"debugging\"",
            "has not answered for 3",
        ];
        workspace.run(RUN).assert_fails(0, &messages);
        workspace.assert_recorded_all("last", 60);
        if spout == numbers() {
            assert_eq!(workspace.recorded("acked").len(), 60);
            assert!(BTreeSet::from_iter(workspace.recorded("failed")).is_superset(&[3, 20].into()));
        } else {
            assert_eq!(workspace.recorded("last").len(), 60);
        }
        assert!(!workspace.recorded("first.pids").into_iter().any(is_alive));
    }
    // With no restart to send it again, only its timeout brings a forgotten tuple back.
    let config = json!({"count": 3, "mischief": {"1": "forget"}, "topology.message.timeout.secs": 1});
    let workspace = Workspace::with_topology(&chain(config, &[numbers(), relay("only")]));
    workspace.run(RUN).assert_fails(0, &["A tuple of numbers has timed out"]);
    workspace.assert_recorded_all("only", 3);
    assert!(workspace.recorded("failed").contains(&1));
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_tree_waits_for_every_copy_and_the_spout_keeps_to_its_limit_and_is_restarted() {
    let config =
        json!({"count": 200, "crash.with": 20, "topology.max.spout.pending": 5, "mischief": {"7": "fail"}});
    let mut topology = chain(config, &[numbers(), relay("first"), with(relay("all"), "parallelism", 3)]);
    topology["streams"][1]["grouping"]["type"] = "ALL".into();
    let workspace = Workspace::with_topology(&topology);
    workspace.run(RUN).assert_fails(0, &["the queue went away", "Restarting a subprocess of numbers"]);
    workspace.assert_recorded_all("acked", 200);
    assert_eq!(
        (workspace.recorded("failed"), workspace.recorded("pending").into_iter().max()),
        (vec![7, 7], Some(5))
    );
    assert!(
        (0..200).all(|n| workspace.recorded("all").iter().filter(|recorded| **recorded == n).count() >= 3)
    );
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_tuple_that_reached_managed_state_is_acked_by_a_commit_and_outlives_a_kill() {
    let workspace = Workspace::with_topology(&chain(
        json!({"count": 300, "mischief": {"150": "hang"}}),
        &[numbers(), relay("relay"), files()],
    ));
    let run = format!("{RUN} --state-dir state --set execution.checkpointing.interval=200ms");
    let mut job =
        workspace.start(&format!("{run} --set source.rate=10 --set execution.checkpointing.interval=1h"));
    wait_until("some tuples", || workspace.recorded("relay").len() > 3);
    assert!(workspace.recorded("acked").is_empty());
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0));
    assert!(
        workspace.recorded("acked") == workspace.recorded("relay") && workspace.path("deactivated").exists()
    );

    let job = workspace.start(&run);
    wait_until("the bolt to hang", || workspace.path("relay-150.once").exists());
    drop(job);
    wait_until("the orphans to end", || !workspace.recorded("relay.pids").into_iter().any(is_alive));
    workspace.succeed(&run);
    workspace.assert_recorded_all("acked", 300);
    assert_eq!(BTreeSet::from_iter(committed(&workspace.path("out"))).len(), 300);
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_checkpoint_waits_for_the_tuples_that_a_bolt_holds_until_a_tick() {
    let config = json!({"topology.tick.tuple.freq.secs": 0.1, "execution.checkpointing.interval": "50 ms", "source.rate": 500});
    let workspace = Workspace::with_topology(&chain(
        config,
        &[sequence(1000), shell("sum", "Sum", &["sum BIGINT"]), files()],
    ));
    let job = workspace.start(&format!("{RUN} --state-dir state"));
    wait_until("a sum", || !committed(&workspace.path("out")).is_empty());
    drop(job);
    workspace.succeed(&format!("{RUN} --state-dir state"));
    assert_eq!(
        committed(&workspace.path("out")).iter().map(|sum| sum.parse::<u64>().unwrap()).sum::<u64>(),
        499_500
    );
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn named_and_direct_streams_carry_any_json() {
    let named = |name, fields: &[&str]| json!({"name": "setNamedStream", "args": [name, fields]});
    let router = with(
        shell("router", "Router", &[]),
        "configMethods",
        [named("chosen", &["n"]), named("odd", &["a", "b", "c"])],
    );
    let who = with(shell("who", "Who", &["n", "task"]), "parallelism", 3);
    let mut topology = chain(json!({}), &[sequence(9), router, who, results(), with(results(), "id", "odd")]);
    topology["streams"][1]["grouping"] = json!({"type": "DIRECT", "streamId": "chosen"});
    topology["streams"][3] = stream("router", "odd", json!({"type": "GLOBAL", "streamId": "odd"}));
    let printed = Workspace::with_topology(&topology).succeed(RUN);
    let mut expected = BTreeSet::from_iter((0..9).map(|n| format!(r#"{{"n":{n},"task":{}}}"#, 3 + n % 3)));
    expected.insert(r#"{"a":{"é":[null,1.5]},"b":1000000000000000000000000000000,"c":null}"#.into());
    assert_eq!(BTreeSet::from_iter(printed.lines().map(str::to_owned)), expected);
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn what_no_restart_can_cure_fails_the_job_with_its_cause() {
    let fail = |config, bolt, messages: &[&str]| {
        Workspace::with_topology(&chain(config, &[sequence(3), bolt])).run(RUN).assert_fails(1, messages)
    };
    let config = json!({"topology.environment": {"REASON": "no queue"}});
    let broken = Workspace::with_topology(&chain(config, &[shell("numbers", "Broken", &["n"]), results()]));
    broken.run(RUN).assert_fails(1, &["OSError: no queue", "numbers has failed: 11 times in a row"]);
    fail(json!({}), shell("b", "Absent", &[]), &["b has failed: 3 times in a row", "KeyError: 'Absent'"]);
    fail(
        json!({}),
        with(relay("b"), "constructorArgs", json!([["no-such-program"]])),
        &["cannot start 'no-such-program'"],
    );
    fail(json!({}), shell("b", "Relay", &["n", "m"]), &["it emitted 1 values on the stream `default`"]);
    fail(json!({}), shell("b", "Relay", &["n BOOLEAN"]), &["the field `n` is 0, which is not a BOOLEAN"]);
    fail(json!({"mischief": {"1": "poison"}}), relay("b"), &["10 times, the tuple", "\"tuple\":[1]"]);
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_subprocess_counts_in_the_jobs_resources_and_sees_none_of_the_servers_variables() {
    let mut workspace = Workspace::with_topology(&chain(
        json!({}),
        &[sequence(1), shell("hog", "Hog", &["names"]), results()],
    ));
    workspace.set("ISOBAR_TOKEN", "only-for-tests");
    workspace.set("ISOBAR_SECRET_KEY", "for-the-job");
    let outcome = workspace.run(&format!("{RUN} --set wait.ms=1000"));
    assert_eq!(rows(&outcome.stdout), [json!({"names": ["ISOBAR_SECRET_KEY"]})]);
    assert!(
        outcome.report["cpu_seconds"].as_f64() > Some(1.9)
            && outcome.report["components"][1]["cpu_seconds"].as_f64() > Some(1.9)
    );
    assert!(outcome.report["peak_rss_bytes"].as_u64() > Some(300 << 20));
    workspace
        .run(&format!("{RUN} --set wait.ms=600000 --set resources.max-memory=200mb"))
        .assert_fails(1, &["ran out of memory"]);
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_bolt_that_waits_grows_past_the_cores_and_shrinks_with_its_load() {
    let config = json!({"wait.ms": 5, "resources.max-cores": 2, "source.rate-trace": "load.csv"});
    let mut workspace = Workspace::with_topology(&chain(config, &[sequence(1_000_000), relay("relay")]));
    workspace.write(
        "load.csv",
        "timestamp,value\n2013-01-01 00:00:00,4000\n2013-01-01 00:00:08,200\n2013-01-01 00:00:16,200\n",
    );
    let _job = workspace.listen("run job.yaml");
    let executors = |report: &Value| report["components"][1]["executors"].as_u64();
    workspace.wait_for_report("job", "growth", |report| executors(report) > Some(2));
    workspace.wait_for_report("job", "one executor", |report| executors(report) == Some(1));
    wait_until("one subprocess", || {
        workspace.recorded("relay.pids").into_iter().filter(|pid| is_alive(*pid)).count() == 1
    });
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn on_a_cluster_only_allowed_programs_run_and_acks_cross_workers() {
    let mut cluster = Cluster::start(1, &["east", "west"]);
    let mut topology = chain(
        json!({"count": 400, "source.rate": 100}),
        &[numbers(), relay("first"), with(relay("last"), "parallelism", 2)],
    );
    topology["streams"][1]["grouping"] = json!({"type": "FIELDS", "args": ["n"]});
    cluster.write("job.yaml", &topology.to_string());
    cluster.write("programs.py", include_str!("programs.py"));
    cluster.run("submit job.yaml").assert_fails(2, &["does not let jobs start 'python3'", "--allow-program"]);

    cluster.nimbuses.clear();
    cluster.add_nimbus_with("--allow-program python3");
    cluster.wait_for_supervisors(2);
    cluster.succeed(&format!("submit job.yaml {TWO_WORKERS}"));
    wait_until("acks", || cluster.recorded("acked").len() > 20);
    cluster.run("rescale job last=3").assert_fails(2, &["last is not rescaled: state inside a subprocess"]);
    assert!(cluster.recorded("failed").is_empty());
    signal(cluster.workers()[1], Signal::SIGKILL);
    cluster.wait_for_report("job", "the end", |report| report["state"] == "finished");
    cluster.assert_recorded_all("last", 400);
    wait_until("the subprocesses to end", || !cluster.recorded("last.pids").into_iter().any(is_alive));
}

#[test]
#[ignore = "needs pystorm, which scripts/test installs"]
fn a_window_waits_for_a_tuple_that_is_tried_again() {
    let table = json!({
        "columns": ["n BIGINT", "time TIMESTAMP(3)", "speed DOUBLE"],
        "watermark": {"field": "time", "delay": "1 s"},
        "options": {"connector": "filesystem", "path": "in.csv", "format": "csv"},
    });
    let speed = json!({"id": "speed", "className": "isobar.traffic.RoadSpeed", "properties": {"below": 99}});
    let components = [
        with(sequence(1), "properties", table),
        shell("relay", "Relay", &["n", "time", "speed"]),
        speed,
        results(),
    ];
    let mut topology =
        chain(json!({"mischief": {"1": "fail"}, "batch.rows": 1, "batch.linger": "0 ms"}), &components);
    topology["streams"][1]["grouping"]["type"] = "GLOBAL".into();
    let workspace = Workspace::with_topology(&topology);
    workspace.write(
        "in.csv",
        &String::from_iter((0..6).map(|hour| format!("{hour},2013-01-01 0{hour}:00:00,50\n"))),
    );
    assert_eq!(workspace.succeed(RUN).lines().count(), 6 * 5);
}

fn plain(id: &str, program: &str) -> Value {
    with(shell(id, "", &["n"]), "constructorArgs", json!([["python3", "plain.py", program], ["n"]]))
}

fn run_plain(config: Value, components: &[Value]) -> Outcome {
    let workspace = Workspace::with_topology(&chain(config, components));
    workspace.write("plain.py", include_str!("plain.py"));
    workspace.run(RUN)
}

#[test]
fn a_spout_that_reports_an_error_and_exits_with_0_has_not_finished() {
    run_plain(json!({}), &[plain("numbers", "raising_spout"), results()])
        .assert_fails(1, &["reported an error and ended"]);
}

#[test]
fn a_bolt_runs_on_after_an_error_with_no_sync() {
    for rows in [1, 100] {
        let config = json!({"batch.rows": rows, "topology.subprocess.timeout.secs": 5});
        let outcome = run_plain(config, &[sequence(300), plain("count", "complaining_bolt"), results()]);
        assert_eq!(outcome.stdout.lines().last(), Some(r#"{"n":300}"#), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("Restarting"));
    }
}

#[test]
fn a_slow_bolt_that_never_acks_is_not_taken_for_dead() {
    let config = json!({"topology.acker.executors": 0, "topology.subprocess.timeout.secs": 2});
    let outcome = run_plain(config, &[sequence(80), plain("slow", "slow_bolt"), results()]);
    assert_eq!(outcome.stdout, "{\"n\":80}\n", "{}", outcome.stderr);
}
