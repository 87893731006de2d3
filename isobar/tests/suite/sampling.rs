//! Aggregates over a table that offers to be sampled.

use crate::harness::workspace::Workspace;

const GROUPS: usize = 1000;
const ROWS_PER_GROUP: usize = 300;
/// A fifth of the rows, from start to end.
const SAMPLE_A_FIFTH: &str =
    "'scan.sample.min-rate' = '0.1', 'scan.sample.initial-rate' = '0.2', 'scan.sample.seed' = '7'";

fn script(options: &str, query: &str) -> String {
    format!(
        "SET 'accuracy.policy' = 'off'; SET 'optimizer.policy' = 'off';
         CREATE TABLE t (n BIGINT, k AS MOD(n, {GROUPS}), v AS MOD(n / {GROUPS}, 10), ts AS TO_TIMESTAMP_LTZ(n, 3),
           WATERMARK FOR ts AS ts)
         WITH ('connector' = 'datagen', 'rows-per-second' = '1000000000', 'fields.n.kind' = 'sequence',
           'fields.n.start' = '0', 'fields.n.end' = '{}', {options}); {query}",
        GROUPS * ROWS_PER_GROUP - 1
    )
}

fn numbers(options: &str, query: &str) -> Vec<Vec<f64>> {
    let rows = Workspace::empty().query(&script(options, query));
    rows.iter().map(|row| row.split(',').map(|field| field.parse().unwrap()).collect()).collect()
}

#[test]
fn the_bounds_cover_the_truth_nineteen_times_in_twenty() {
    let columns = "COUNT(*), ERROR_BOUND(COUNT(*)), SUM(v), ERROR_BOUND(SUM(v)), SAMPLE_RATE()";
    let windows =
        "TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' HOUR)) GROUP BY window_start, window_end, k";
    for from in ["t GROUP BY k", windows] {
        let rows = numbers(SAMPLE_A_FIFTH, &format!("SELECT {columns} FROM {from}"));
        assert!(rows.len() == GROUPS && rows.iter().all(|row| row[4] == 0.2));
        for (index, truth) in [(0, ROWS_PER_GROUP as f64), (2, ROWS_PER_GROUP as f64 * 4.5)] {
            let covered = rows.iter().filter(|row| (row[index] - truth).abs() <= row[index + 1]).count();
            println!("{covered} of {GROUPS} bounds cover {truth}");
            assert!((925..=975).contains(&covered), "{covered} of {GROUPS}");
        }
    }
}

#[test]
fn with_every_row_kept_the_answer_is_exact() {
    let query = "SELECT COUNT(*), SUM(n * 1000003), AVG(v), ERROR_BOUND(SUM(v)), SAMPLE_RATE() FROM t";
    let exact = ["300000,44999984999550000,4,0.0,1.0"];
    assert_eq!(Workspace::empty().query(&script("'scan.sample.min-rate' = '0.1'", query)), exact);
    let unsampled = format!("{query} /*+ OPTIONS('scan.sample.min-rate' = '1') */");
    assert_eq!(Workspace::empty().query(&script(SAMPLE_A_FIFTH, &unsampled)), exact);
    assert_eq!(numbers(SAMPLE_A_FIFTH, "SELECT n FROM t WHERE k = 0").len(), ROWS_PER_GROUP);
}

#[test]
fn filters_unions_and_averages_are_scaled_too() {
    let query = "SELECT COUNT(*) FILTER (WHERE v < 5), AVG(CAST(v AS DOUBLE))
                 FROM (SELECT v FROM t WHERE k < 500 UNION ALL SELECT v FROM t /*+ OPTIONS('scan.sample.min-rate' = '1') */)";
    let row = &numbers(SAMPLE_A_FIFTH, query)[0];
    assert!(
        row[0] != 225_000.0 && (row[0] - 225_000.0).abs() < 2500.0 && (row[1] - 4.5).abs() < 0.05,
        "{row:?}"
    );
}
