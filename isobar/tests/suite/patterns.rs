//! `MATCH_RECOGNIZE` over one short series.

use crate::harness::{Job, Outcome};

/// The series has a row a second, from 1.
fn run(values: &[i32], select: &str, clause: &str, rest: &str) -> Outcome {
    let rows: String = (1..).zip(values).map(|(second, value)| format!("{second},{value}\n")).collect();
    let script = format!(
        "CREATE TABLE t (s INT, v INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
         WITH ('connector' = 'filesystem', 'path' = 't.csv', 'format' = 'csv');
         SELECT {select} FROM t MATCH_RECOGNIZE (ORDER BY ts {clause}) {rest}"
    );
    Job::new(&script).file("t.csv", rows).arguments("--set batch.rows=1").run()
}

#[test]
fn each_way_of_skipping_starts_the_next_match_elsewhere() {
    let starts = |skip| {
        let clause = format!(
            "MEASURES FIRST(A.s) AS s AFTER MATCH SKIP {skip} PATTERN (A B{{2}} C) DEFINE A AS v > 0"
        );
        run(&[1; 8], "s", &clause, "").rows().join(" ")
    };
    let skips = ["PAST LAST ROW", "TO NEXT ROW", "TO FIRST B", "TO LAST B", "TO C"];
    assert_eq!(skips.map(starts), ["1 5", "1 2 3 4 5", "1 2 3 4 5", "1 3 5", "1 4"]);
}

#[test]
fn conditions_read_earlier_rows_and_running_aggregates() {
    let dip = "MEASURES TOP_.s AS top_s, LAST(DOWN.v) AS low, UP.s AS up_s AFTER MATCH SKIP TO LAST UP PATTERN (TOP_ DOWN+ UP)
        DEFINE DOWN AS DOWN.v < COALESCE(LAST(DOWN.v, 1), TOP_.v), UP AS UP.v > LAST(DOWN.v)";
    assert_eq!(run(&[5, 7, 4, 2, 3, 1, 6], "m.*", dip, "AS m").rows(), ["2,2,5", "5,1,7"]);
    let budget = "MEASURES FINAL COUNT(A.s) AS n, SUM(v) AS total AFTER MATCH SKIP PAST LAST ROW PATTERN (A+ B) DEFINE A AS SUM(A.v) < 10";
    assert_eq!(run(&[4, 5, 3, 9, 2], "*", budget, "m").rows(), ["2,12", "1,11"]);
}

#[test]
fn the_time_of_a_match_can_feed_a_window() {
    let clause = "MEASURES MATCH_ROWTIME() AS ended PATTERN (A B*? C) WITHIN INTERVAL '5' SECOND DEFINE A AS v > 0, C AS C.v = A.v";
    // The match at 2 and 3 is found only when the attempt from 1 has run out of time.
    let outcome =
        run(&[9, 1, 1, 0, 0, 0, 0, 0], "COUNT(*)", clause, "GROUP BY TUMBLE(ended, INTERVAL '1' SECOND)");
    assert_eq!((outcome.rows(), &outcome.report["late_rows"]), (vec!["1"], &0.into()));
}
