//! From Kafka to Kafka and PostgreSQL, while everything that can fail does.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;

use crate::harness::cluster::{Cluster, TWO_WORKERS};
use crate::harness::database::{Database, PASSWORD};
use crate::harness::kafka::Broker;
use crate::harness::process::{signal, wait_until};
use crate::harness::site::{AT_ONCE, ROWS, Site};

const SETTINGS: &str = "SET 'execution.checkpointing.interval' = '300 ms'; SET 'optimizer.policy' = 'off';";

fn clock(seconds: u64) -> String {
    format!(
        "2013-01-{:02} {:02}:{:02}:{:02}",
        1 + seconds / 86_400,
        seconds / 3600 % 24,
        seconds / 60 % 60,
        seconds % 60
    )
}

/// Its key, and its time in seconds, which is a little out of order.
fn event(id: u64) -> (u64, u64) {
    (id * id % 61, id / 10 + id % 4)
}

fn json(id: u64, (key, seconds): (u64, u64)) -> String {
    format!(r#"{{"id":{id},"k":{key},"ts":"{}"}}"#, clock(seconds))
}

fn events(name: &str, options: &str) -> String {
    format!(
        "CREATE TABLE {name} (id BIGINT, k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
         WITH ({options}, 'format' = 'json');"
    )
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn each_result_comes_once_through_kills_moves_and_restarts_of_the_broker_and_the_database() {
    let (mut broker, mut database, cluster) =
        (Broker::start(), Database::start(), Cluster::start(1, &["east", "west"]));
    ["events", "windows"].iter().for_each(|topic| broker.create(topic, 3));
    (0..3)
        .for_each(|at| broker.send("events", at as i32, (at..ROWS).step_by(3).map(|id| json(id, event(id)))));
    database.ask("CREATE TABLE sizes (n bigint PRIMARY KEY, keys bigint); CREATE TABLE leaders (place int PRIMARY KEY, k int)");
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
        events("events", &(broker.table("events") + ", 'scan.bounded.mode' = 'latest-offset', 'properties.group.id' = 'job'")),
        broker.table("windows"),
        database.table("sizes"),
        database.table("leaders"),
    ));
    cluster.succeed(&format!("submit job.sql {TWO_WORKERS} --set drill.rescale-interval=200ms"));
    for at in 0..2 {
        cluster.wait_for_progress();
        signal(cluster.workers()[at], Signal::SIGKILL);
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
    cluster.succeed(&format!("update job job.sql {AT_ONCE}"));
    let report = cluster.wait_for_report("job", "the end", |it| it["state"] == "finished");
    assert_eq!((&report["rows_in"], &report["late_rows"]), (&ROWS.into(), &0.into()));

    let (mut windows, mut keys, mut sizes) =
        (BTreeMap::<_, (u64, u64)>::new(), BTreeMap::<_, (u64, u64)>::new(), BTreeMap::<_, u64>::new());
    for (id, (key, seconds)) in (0..ROWS).map(|id| (id, event(id))) {
        let (window, total) =
            (windows.entry((seconds / 10 * 10, key)).or_default(), keys.entry(key).or_default());
        (*window, *total) = ((window.0 + 1, window.1 + id), (total.0 + 1, id));
    }
    keys.values().for_each(|(count, _)| *sizes.entry(*count).or_default() += 1);
    let mut expected = Vec::from_iter(
        windows.iter().map(|((start, key), (n, sum))| format!("\"{}\",{key},{n},{sum}", clock(*start))),
    );
    expected.sort();
    let found = broker.values("windows");
    assert_eq!((found.len(), found.iter().zip(&expected).find(|(a, b)| a != b)), (expected.len(), None));
    assert_eq!(
        database.ask("SELECT * FROM sizes ORDER BY n"),
        Vec::from_iter(sizes.iter().map(|(n, keys)| format!("{n}|{keys}")))
    );
    let leaders = Vec::from_iter(keys.iter().map(|(key, (_, last))| format!("{}|{key}", ROWS - last)));
    assert_eq!(database.ask("SELECT * FROM leaders ORDER BY k"), leaders);
    assert_eq!(broker.committed("job", "events", 2), Some(ROWS as i64 / 3));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_example_in_the_readme_keeps_its_table_up_to_date() {
    let (broker, database, mut site) = (Broker::start(), Database::start(), Site::empty());
    let readme = include_str!("../../../README.md");
    let script = readme
        .split("```sql")
        .filter_map(|it| it.split("```").next())
        .find(|it| it.contains("'kafka'"))
        .unwrap();
    let script = script.replace("localhost:9092", &broker.service.address);
    site.write("job.sql", &script.replace("jdbc:postgresql://localhost:5432/postgres", &database.url()));
    site.set("ISOBAR_SECRET_POSTGRES", PASSWORD);
    broker.create("clicks", 1);
    database.ask(readme.split('`').find(|it| it.starts_with("CREATE TABLE views")).unwrap());
    for views in [["/a|2", "/b|1"], ["/a|4", "/b|2"]] {
        let _killed = site.start("run job.sql --state-dir state");
        broker.send(
            "clicks",
            0,
            ["/a", "/b", "/a"].map(|page| format!(r#"{{"user_id": 1, "page": "{page}"}}"#)),
        );
        wait_until("the views", || database.ask("SELECT * FROM views ORDER BY page") == views);
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_crash_on_either_side_of_a_commit_loses_and_doubles_nothing() {
    let (broker, mut site) = (Broker::start(), Site::new());
    broker.create("copies", 2);
    site.write("job.sql", &format!(
        "{SETTINGS} SET 'source.rate' = '400';
         CREATE TABLE events (id BIGINT) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'csv', 'csv.header' = 'true');
         CREATE TABLE copies (id BIGINT) WITH ({}, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once');
         INSERT INTO copies SELECT id FROM events;",
        broker.table("copies")
    ));
    let run = "run job.sql --state-dir state";
    let job = site.listen(run);
    site.wait_for_progress();
    // A checkpoint completes, and the sink then waits in its commit.
    let process = broker.service.process.as_ref().unwrap();
    process.signal(Signal::SIGSTOP);
    site.wait_for_trouble(Some("does not answer"));
    drop(job);
    process.signal(Signal::SIGCONT);

    // This one's last checkpoint holds an epoch that it has committed. It wakes up beside its successor.
    let mut frozen = site.listen(run);
    site.wait_for_progress();
    frozen.signal(Signal::SIGSTOP);
    let mut successor = site.listen(run);
    site.wait_for_progress();
    frozen.signal(Signal::SIGCONT);
    assert_eq!(frozen.wait_to_exit(), Some(1));
    site.wait_for_progress();
    successor.signal(Signal::SIGTERM);
    assert_eq!(successor.wait_to_exit(), Some(0));
    site.succeed(&format!("{run} {AT_ONCE}"));
    let mut ids = Vec::from_iter(broker.values("copies").iter().map(|id| id.parse::<u64>().unwrap()));
    ids.sort_unstable();
    assert!(ids.iter().copied().eq(0..ROWS), "{} rows", ids.len());
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_backfill_of_unequal_topics_keeps_state_small_and_makes_no_late_rows() {
    const MANY: u64 = 300_000;
    let (broker, mut site) = (Broker::start(), Site::empty());
    broker.create("many", 2);
    broker.create("few", 1);
    // Both cover the same hours, and a row of `few` matches the one of `many` that has its id.
    let send = |ids: std::ops::Range<u64>| {
        (0..2).for_each(|at| {
            broker.send("many", at as i32, ids.clone().skip(at).step_by(2).map(|id| json(id, event(id))))
        });
        broker.send("few", 0, ids.step_by(10).map(|id| json(id, event(id))));
    };
    send(0..MANY);
    let script = |options: &str| {
        format!(
            "{SETTINGS} SET 'batch.rows' = '200'; SET 'table.exec.source.idle-timeout' = '1 h'; {} {}
             CREATE TABLE pairs (id BIGINT) WITH ('connector' = 'blackhole');
             INSERT INTO pairs SELECT a.id FROM many a JOIN few b
             ON a.id = b.id AND b.ts BETWEEN a.ts - INTERVAL '1' SECOND AND a.ts + INTERVAL '1' SECOND;",
            events("many", &(broker.table("many") + options)),
            events("few", &(broker.table("few") + options)),
        )
    };
    let follow = |site: &Site, pairs: u64| {
        let most_keys = std::cell::Cell::new(0);
        let report = site.wait_for_report("job", "all pairs", |report| {
            let tasks = report["components"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|it| it["tasks"].as_array().unwrap());
            most_keys.set(most_keys.get().max(tasks.map(|it| it["state_keys"].as_u64().unwrap()).sum()));
            report["rows_out"] == pairs
        });
        assert_eq!(report["late_rows"], 0);
        most_keys.get()
    };

    site.write("job.sql", &script(", 'scan.watermark.alignment.max-drift' = '100 d'"));
    let unaligned = site.listen("run job.sql");
    let swollen = follow(&site, MANY / 10);
    drop(unaligned);

    site.write("job.sql", &script(""));
    let _job = site.listen("run job.sql");
    let bounded = follow(&site, MANY / 10);
    assert!(bounded < 5000 && swollen > 10_000, "{bounded} keys when aligned, and {swollen} when not");
    send(MANY..MANY + 1000);
    assert!(follow(&site, MANY / 10 + 100) < 5000);
    wait_until("the lag to be gone", || site.json("status job")["components"][0]["backlog_rows"] == 0);
}
