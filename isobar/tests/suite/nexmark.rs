//! The `nexmark` connector, and the queries in `topologies/nexmark`.

use std::fs;

use crate::harness::Job;
use crate::harness::workspace::{Workspace, committed, files_in};

const EVENTS: &str = "'events.num' = '5000', 'first-event.rate' = '40', 'next-event.rate' = '40', 'first-event.time' = '2026-01-05 09:00:00'";

fn query(number: u32) -> String {
    let path = format!("{}/../topologies/nexmark/q{number}.sql", env!("CARGO_MANIFEST_DIR"));
    fs::read_to_string(path).unwrap().replace("'events.num' = '100000'", EVENTS)
}

#[test]
fn every_query_gives_the_same_rows_however_it_is_run() {
    for number in (0..24).filter(|number| ![10, 12].contains(number)) {
        let plain = Job::new(&query(number)).run();
        let drilled =
            Job::new(&query(number)).arguments("--set batch.rows=50 --set drill.rescale-interval=10ms").run();
        assert!(!plain.rows().is_empty() && plain.sorted_rows() == drilled.sorted_rows(), "q{number}");
    }
    let by_the_clock = Job::new(&query(12)).run();
    assert_eq!(
        by_the_clock
            .rows()
            .iter()
            .map(|row| row.split(',').nth(1).unwrap().parse::<u32>().unwrap())
            .sum::<u32>(),
        4600
    );
}

#[test]
fn each_minutes_folder_gets_its_bids_and_a_success_file() {
    let workspace = Workspace::empty();
    workspace.write("job.sql", &query(10));
    workspace.succeed("run job.sql");
    let folder = workspace.path("nexmark-bids");
    let markers = files_in(&folder).into_iter().filter(|file| file.ends_with("_SUCCESS")).count();
    assert_eq!((committed(&folder).len(), markers), (4600, 3));
}

#[test]
fn a_success_file_waits_for_the_watermark_and_the_delay() {
    let mut workspace = Workspace::empty();
    workspace.write("job.sql", &query(10).replace("'5000'", "'5000', 'keep-alive' = 'true'"));
    let _job = workspace.listen("run job.sql --state-dir state --set execution.checkpointing.interval=50ms");
    let every_bid = workspace.wait_for_report("job", "every bid", |report| report["rows_out"] == 4600);
    let checkpoint = every_bid["last_checkpoint"].as_u64().unwrap_or(0);
    workspace.wait_for_report("job", "commits", |report| {
        report["last_checkpoint"].as_u64() > Some(checkpoint + 2)
    });
    // The watermark stands just after 09:02, which is a minute after 09:01 began.
    let is_marked =
        |minute| workspace.path(&format!("nexmark-bids/dt=2026-01-05/hm=09%3A0{minute}/_SUCCESS")).exists();
    assert_eq!([0, 1, 2].map(is_marked), [true, true, false]);
}

#[test]
fn events_follow_the_proportions_and_the_rates() {
    let script = "CREATE TABLE e (event_type INT, bid ROW<`dateTime` TIMESTAMP(3)>) WITH (
        'connector' = 'nexmark', 'events.num' = '400', 'person.proportion' = '1', 'auction.proportion' = '2', 'bid.proportion' = '7',
        'first-event.rate' = '100', 'next-event.rate' = '300', 'rate.period' = '2 s', 'first-event.time' = '2026-01-05 09:00:00');
        SELECT event_type, COUNT(*), MAX(bid.`dateTime`) FROM e GROUP BY event_type";
    assert_eq!(Job::new(script).run().sorted_rows(), ["0,40,", "1,80,", "2,280,2026-01-05 09:00:01.996"]);
    Job::new(&script.replace("TIMESTAMP(3)>", "INT>")).run().assert_fails(2, &["dateTime TIMESTAMP(3)"]);
}

/// The constructs that the benchmark's own scripts use.
#[test]
fn older_spellings_give_the_same_result() {
    let tables = query(5).split_once("WITH counts").unwrap().0.to_owned();
    let hop = "(B.ts, INTERVAL '2' SECOND, INTERVAL '10' SECOND)";
    let older = format!(
        "{tables} CREATE FUNCTION count_char AS 'com.github.nexmark.flink.udf.CountChar';
         CREATE TABLE side (n BIGINT) WITH ('connector.type' = 'filesystem', 'connector.path' = 'side.txt', 'format.type' = 'csv');
         CREATE VIEW counts AS SELECT B.auction, count(*) AS num, HOP_START{hop} AS starttime, HOP_END{hop} AS endtime
           FROM bids B GROUP BY B.auction, HOP{hop};
         SELECT A.auction, A.num FROM counts A, (SELECT max(num) AS top_, starttime, endtime FROM counts GROUP BY starttime, endtime) M, side
         WHERE A.starttime = M.starttime AND A.endtime = M.endtime AND A.num >= M.top_ AND side.n = count_char('banana', 'a')"
    );
    assert_eq!(
        Job::new(&older).file("side.txt", "2\n3\n").run().sorted_rows(),
        Job::new(&query(5)).run().sorted_rows()
    );
}
