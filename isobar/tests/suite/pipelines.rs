//! From Kafka to Kafka and PostgreSQL, while everything that can fail does.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;

use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::database::{Database, PASSWORD};
use crate::harness::kafka::Broker;
use crate::harness::process::{signal, wait_until};
use crate::harness::workspace::{FULL_SPEED, ROWS, Workspace};

const SETTINGS: &str = "SET 'execution.checkpointing.interval' = '300 ms'; SET 'optimizer.policy' = 'off';";

fn timestamp(seconds: u64) -> String {
    format!(
        "2013-01-{:02} {:02}:{:02}:{:02}",
        1 + seconds / 86_400,
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}

struct Event {
    key: u64,
    /// Its time, which is a little out of order.
    seconds: u64,
}

fn event(id: u64) -> Event {
    Event { key: id * id % 61, seconds: id / 10 + id % 4 }
}

/// The event with this id, as JSON.
fn message(id: u64) -> String {
    let Event { key, seconds } = event(id);
    format!(r#"{{"id":{id},"k":{key},"ts":"{}"}}"#, timestamp(seconds))
}

fn events_table(name: &str, options: &str) -> String {
    format!(
        "CREATE TABLE {name} (id BIGINT, k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
         WITH ({options}, 'format' = 'json');"
    )
}

/// The ids of one key in one window.
#[derive(Default)]
struct WindowTotals {
    count: u64,
    sum: u64,
}

/// The ids of one key in the whole input.
#[derive(Default)]
struct KeyTotals {
    count: u64,
    last_id: u64,
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn each_result_comes_once_through_kills_moves_and_restarts_of_the_broker_and_the_database() {
    let mut broker = Broker::start();
    let mut database = Database::start();
    let cluster = Cluster::start(1, &["east", "west"]);
    for topic in ["events", "windows"] {
        broker.create(topic, 3);
    }
    for partition in 0..3 {
        broker.send("events", partition as i32, (partition..ROWS).step_by(3).map(message));
    }
    database.query("CREATE TABLE sizes (n bigint PRIMARY KEY, keys bigint); CREATE TABLE leaders (place int PRIMARY KEY, k int)");
    // A row of `sizes` comes and goes as the counts pass it. The key of `leaders` is not that of its query.
    cluster.write("job.sql", &format!(
        "{SETTINGS} SET 'source.rate' = '400'; {}
         CREATE TABLE windows (w TIMESTAMP(3), k INT, n BIGINT, s BIGINT)
         WITH ({}, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once');
         CREATE TABLE sizes (n BIGINT PRIMARY KEY NOT ENFORCED, keys BIGINT) WITH ({});
         CREATE TABLE leaders (place INT PRIMARY KEY NOT ENFORCED, k INT) WITH ({});
         INSERT INTO windows SELECT window_start, k, COUNT(*), SUM(id)
         FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '10' SECOND)) GROUP BY window_start, window_end, k;
         INSERT INTO sizes SELECT n, COUNT(*) FROM (SELECT k, COUNT(*) AS n FROM events GROUP BY k) GROUP BY n;
         INSERT INTO leaders SELECT CAST(({ROWS} - MAX(id)) AS INT), k FROM events GROUP BY k;",
        events_table("events", &(broker.table("events") + ", 'scan.bounded.mode' = 'latest-offset', 'properties.group.id' = 'job'")),
        broker.table("windows"),
        database.table("sizes"),
        database.table("leaders"),
    ));
    cluster.succeed(&format!("submit job.sql {TWO_WORKERS} --set drill.rescale-interval=200ms"));
    for index in 0..2 {
        cluster.wait_for_progress();
        signal(cluster.workers()[index], Signal::SIGKILL);
    }
    cluster.wait_for_progress();
    for supervisor in ["east", "west"] {
        cluster.succeed(&format!("drain {supervisor}"));
        cluster.wait_for_progress();
        cluster.succeed(&format!("drain --undo {supervisor}"));
    }
    let restarts = cluster.wait_for_progress()["restarts"].clone();

    broker.service.process = None;
    cluster.wait_for_trouble(Some("Kafka at"));
    broker.service.restart();
    cluster.wait_for_progress();
    database.crash();
    cluster.wait_for_trouble(Some("PostgreSQL at"));
    database.restart();
    let report = cluster.wait_for_progress();
    assert!(
        report["restarts"] == restarts && report["reconfigurations"].as_array().unwrap().len() > 5,
        "{report}"
    );
    cluster.succeed(&format!("update job job.sql {FULL_SPEED}"));
    let report = cluster.wait_for_report("job", "the end", |report| report["state"] == "finished");
    assert_eq!((&report["rows_in"], &report["late_rows"]), (&ROWS.into(), &0.into()));

    let mut windows = BTreeMap::<_, WindowTotals>::new();
    let mut keys = BTreeMap::<_, KeyTotals>::new();
    for id in 0..ROWS {
        let Event { key, seconds } = event(id);
        let window = windows.entry((seconds / 10 * 10, key)).or_default();
        window.count += 1;
        window.sum += id;
        let totals = keys.entry(key).or_default();
        totals.count += 1;
        totals.last_id = id;
    }
    let mut sizes = BTreeMap::<_, u64>::new();
    for totals in keys.values() {
        *sizes.entry(totals.count).or_default() += 1;
    }
    let mut expected = Vec::from_iter(windows.iter().map(|((start, key), WindowTotals { count, sum })| {
        format!("\"{}\",{key},{count},{sum}", timestamp(*start))
    }));
    expected.sort();
    let found = broker.values("windows");
    assert_eq!((found.len(), found.iter().zip(&expected).find(|(a, b)| a != b)), (expected.len(), None));
    assert_eq!(
        database.query("SELECT * FROM sizes ORDER BY n"),
        Vec::from_iter(sizes.iter().map(|(n, keys)| format!("{n}|{keys}")))
    );
    let leaders = Vec::from_iter(keys.iter().map(|(key, totals)| format!("{}|{key}", ROWS - totals.last_id)));
    assert_eq!(database.query("SELECT * FROM leaders ORDER BY k"), leaders);
    assert_eq!(broker.committed("job", "events", 2), Some(ROWS as i64 / 3));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_example_in_the_readme_keeps_its_table_up_to_date() {
    let broker = Broker::start();
    let database = Database::start();
    let mut workspace = Workspace::empty();
    let readme = include_str!("../../../README.md");
    let script = readme
        .split("```sql")
        .filter_map(|block| block.split("```").next())
        .find(|block| block.contains("'kafka'"))
        .unwrap();
    let script = script.replace("localhost:9092", &broker.service.address);
    workspace.write("job.sql", &script.replace("jdbc:postgresql://localhost:5432/postgres", &database.url()));
    workspace.set("ISOBAR_SECRET_POSTGRES", PASSWORD);
    broker.create("clicks", 1);
    database.query(readme.split('`').find(|code| code.starts_with("CREATE TABLE views")).unwrap());
    for views in [["/a|2", "/b|1"], ["/a|4", "/b|2"]] {
        let _killed = workspace.start("run job.sql --state-dir state");
        broker.send(
            "clicks",
            0,
            ["/a", "/b", "/a"].map(|page| format!(r#"{{"user_id": 1, "page": "{page}"}}"#)),
        );
        wait_until("the views", || database.query("SELECT * FROM views ORDER BY page") == views);
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_crash_on_either_side_of_a_commit_loses_and_doubles_nothing() {
    let broker = Broker::start();
    let mut workspace = Workspace::new();
    broker.create("copies", 2);
    workspace.write("job.sql", &format!(
        "{SETTINGS} SET 'source.rate' = '400';
         CREATE TABLE events (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', 'csv.header' = 'true');
         CREATE TABLE copies (id BIGINT) WITH ({}, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once');
         INSERT INTO copies SELECT id FROM events;",
        broker.table("copies")
    ));
    let run = "run job.sql --state-dir state";
    let job = workspace.listen(run);
    workspace.wait_for_progress();
    // A checkpoint completes, and the sink then waits in its commit.
    let process = broker.service.process.as_ref().unwrap();
    process.signal(Signal::SIGSTOP);
    workspace.wait_for_trouble(Some("does not answer"));
    drop(job);
    process.signal(Signal::SIGCONT);

    // This one's last checkpoint holds an epoch that it has committed. It wakes up beside its successor.
    let mut frozen = workspace.listen(run);
    workspace.wait_for_progress();
    frozen.signal(Signal::SIGSTOP);
    let mut successor = workspace.listen(run);
    workspace.wait_for_progress();
    frozen.signal(Signal::SIGCONT);
    assert_eq!(frozen.wait_to_exit(), Some(1));
    workspace.wait_for_progress();
    successor.signal(Signal::SIGTERM);
    assert_eq!(successor.wait_to_exit(), Some(0));
    workspace.succeed(&format!("{run} {FULL_SPEED}"));
    let mut ids = Vec::from_iter(broker.values("copies").iter().map(|id| id.parse::<u64>().unwrap()));
    ids.sort_unstable();
    assert!(ids.iter().copied().eq(0..ROWS), "{} rows", ids.len());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_backfill_of_unequal_topics_keeps_state_small_and_makes_no_late_rows() {
    const MANY: u64 = 300_000;
    let broker = Broker::start();
    let mut workspace = Workspace::empty();
    broker.create("many", 2);
    broker.create("few", 1);
    // Both cover the same hours, and a row of `few` matches the one of `many` that has its id.
    let send = |ids: std::ops::Range<u64>| {
        for partition in 0..2 {
            broker.send("many", partition as i32, ids.clone().skip(partition).step_by(2).map(message));
        }
        broker.send("few", 0, ids.step_by(10).map(message));
    };
    send(0..MANY);
    let script = |options: &str| {
        format!(
            "{SETTINGS} SET 'batch.rows' = '200'; SET 'table.exec.source.idle-timeout' = '1 h'; {} {}
             CREATE TABLE pairs (id BIGINT) WITH ('connector' = 'blackhole');
             INSERT INTO pairs SELECT a.id FROM many a JOIN few b
             ON a.id = b.id AND b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '1' SECOND;",
            events_table("many", &(broker.table("many") + options)),
            events_table("few", &(broker.table("few") + options)),
        )
    };
    let peak_state_keys = |workspace: &Workspace, pairs: u64| {
        let most_keys = std::cell::Cell::new(0);
        let report = workspace.wait_for_report("job", "all pairs", |report| {
            let tasks = report["components"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|component| component["tasks"].as_array().unwrap());
            most_keys.set(most_keys.get().max(tasks.map(|task| task["state_keys"].as_u64().unwrap()).sum()));
            report["rows_out"] == pairs
        });
        assert_eq!(report["late_rows"], 0);
        most_keys.get()
    };

    workspace.write("job.sql", &script(", 'scan.watermark.alignment.max-drift' = '100 d'"));
    let unaligned = workspace.listen("run job.sql");
    let unaligned_keys = peak_state_keys(&workspace, MANY / 10);
    drop(unaligned);

    workspace.write("job.sql", &script(""));
    let _job = workspace.listen("run job.sql");
    let aligned_keys = peak_state_keys(&workspace, MANY / 10);
    assert!(
        aligned_keys < 5000 && unaligned_keys > 10_000,
        "{aligned_keys} keys when aligned, and {unaligned_keys} when not"
    );
    send(MANY..MANY + 1000);
    assert!(peak_state_keys(&workspace, MANY / 10 + 100) < 5000);
    wait_until("the lag to be gone", || workspace.json("status job")["components"][0]["backlog_rows"] == 0);
}
