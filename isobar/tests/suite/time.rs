//! Processing time, and time zones.

use crate::harness::Job;

const LINES: &str =
    "CREATE TABLE t (k STRING, arrived AS PROCTIME()) WITH ('connector' = 'stdin', 'format' = 'csv');";
const NEW_YORK: &str = "SET 'table.local-time-zone' = 'America/New_York';";

#[test]
fn the_clock_closes_a_window_while_the_input_is_silent() {
    for (zone, query) in [
        ("", "SELECT k, COUNT(*) FROM t GROUP BY k, TUMBLE(arrived, INTERVAL '0.1' SECOND)"),
        ("", "SELECT k, COUNT(*) FROM t GROUP BY k, SESSION(arrived, INTERVAL '0.1' SECOND)"),
        ("", "SELECT k, COUNT(*) OVER (ORDER BY arrived RANGE INTERVAL '1' SECOND PRECEDING) FROM t"),
        ("", "SELECT k, 1 FROM t MATCH_RECOGNIZE (PARTITION BY k ORDER BY arrived PATTERN (A))"),
        (
            "",
            "SELECT a.k, 1 FROM t a LEFT JOIN t b ON a.k <> b.k AND b.arrived BETWEEN a.arrived AND a.arrived + INTERVAL '0.1' SECOND",
        ),
        (
            NEW_YORK,
            "SELECT k, COUNT(*) FROM TUMBLE(TABLE t, DESCRIPTOR(arrived), INTERVAL '0.1' SECOND) GROUP BY k, window_start, window_end",
        ),
    ] {
        let mut job = Job::new(&format!("{zone}{LINES}{query}")).start();
        job.send("a\n");
        job.line();
        assert_eq!(job.line(), "a,1", "{query}");
        assert_eq!(job.finish().report["late_rows"], 0);
    }
}

#[test]
fn a_day_is_the_zones_day_even_when_its_clocks_go_back() {
    // 3 November 2013 began at 04:00 UTC there, and lasted 25 hours.
    let script = "CREATE TABLE t (ts TIMESTAMP_LTZ(3), WATERMARK FOR ts AS ts) WITH ('connector' = 'filesystem', 'path' = 't.csv', 'format' = 'csv');
        SELECT window_start, COUNT(*), MAX(ts) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)) GROUP BY window_start, window_end";
    let times = ["03 03:59", "03 04:00", "03 05:30", "03 06:10", "04 04:59", "04 05:00"];
    let outcome = Job::new(&format!("{NEW_YORK}{script}"))
        .file("t.csv", times.map(|time| format!("2013-11-{time}:00Z\n")).concat())
        .run();
    let days = [
        "2013-11-02 00:00:00.000,1,2013-11-02 23:59:00.000",
        "2013-11-03 00:00:00.000,4,2013-11-03 23:59:00.000",
        "2013-11-04 00:00:00.000,1,2013-11-04 00:00:00.000",
    ];
    assert_eq!(outcome.rows(), days);
}

#[test]
fn casts_and_epoch_numbers_go_through_the_zone() {
    let values = "SELECT TO_TIMESTAMP_LTZ(s, 0), HOUR(TO_TIMESTAMP_LTZ(s, 0)), FROM_UNIXTIME(s), UNIX_TIMESTAMP('1970-01-01 00:00:00'),
        EXTRACT(EPOCH FROM CAST(TIMESTAMP '1970-07-01 00:00:00' AS TIMESTAMP_LTZ(3))) % 86400 FROM (VALUES (0)) AS t (s)";
    assert_eq!(
        Job::new(&format!("{NEW_YORK}{values}")).run().rows(),
        ["1969-12-31 19:00:00.000,19,1969-12-31 19:00:00,18000,14400"]
    );
}
