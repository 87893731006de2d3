//! The dead-letter table, and the table for late rows.

use crate::harness::cluster::TWO_WORKERS;
use crate::harness::workspace::{FULL_SPEED, Workspace, committed};

fn side_table(name: &str, setting: &str) -> String {
    format!(
        "CREATE TABLE {name} (component STRING, `position` STRING, payload STRING, cause STRING)
         WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = 'csv', 'csv.field-delimiter' = '|',
           'csv.disable-quote-character' = 'true');
         SET 'errors.{setting}-table' = '{name}';"
    )
}

#[test]
fn a_row_that_fails_decoding_or_an_expression_goes_there_with_its_place_and_cause() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "1,2013-01-01,5\nx,2013-01-01,5\n3,,5\n4,2013-01-01,five\n0,2013-01-01,5\n6,2013-01-01,5,9\n7,2013-01-01,5\r\n");
    let tables = side_table("dead", "dead-letter")
        + "CREATE TABLE t (n INT, ts TIMESTAMP(3), s STRING, m AS CAST(s AS INT), WATERMARK FOR ts AS ts)
           WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');";
    for rows in [1, 1000] {
        let _ = std::fs::remove_dir_all(workspace.path("dead"));
        let outcome =
            workspace.try_query(&format!("{tables} SET 'batch.rows' = '{rows}'; SELECT 70 / n + m FROM t"));
        assert_eq!((outcome.sorted_rows(), &outcome.report["bad_rows"]), (vec!["15", "75"], &5.into()));
        let expected = [
            ("select-1|in.csv, line 5|0,2013-01-01,5|", "zero"),
            ("t|in.csv, line 2|x,2013-01-01,5|", "column `n`: 'x' is not a valid INT"),
            ("t|in.csv, line 3|3,,5|", "the event time is missing"),
            ("t|in.csv, line 4|4,2013-01-01,five|", "'five'"),
            ("t|in.csv, line 6|6,2013-01-01,5,9|", "4"),
        ];
        let found = committed(&workspace.path("dead"));
        let fits = |(line, (start, cause)): (&String, (&str, &str))| {
            line.strip_prefix(start).is_some_and(|rest| rest.contains(cause))
        };
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?}");
    }
}

#[test]
fn a_result_that_fails_an_expression_is_reported_once_and_never_taken_back() {
    let workspace = Workspace::empty();
    workspace.write("in.csv", "a\na\na\nb\n");
    let script = side_table("dead", "dead-letter")
        + "CREATE TABLE t (k STRING) WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');
           SET 'batch.rows' = '1'; SELECT k, 10 / (COUNT(*) - 2) FROM t GROUP BY k";
    assert_eq!(workspace.query(&script), ["a,10", "b,-10"]);
    assert!(matches!(&committed(&workspace.path("dead"))[..], [only] if only.contains(r#"||["a",2]|"#)));
}

#[test]
fn a_side_table_that_is_missing_or_has_other_columns_is_refused() {
    let workspace = Workspace::empty();
    let script = side_table("dead", "dead-letter") + "SELECT 1";
    workspace
        .try_query(&script.replace("-table' = 'dead'", "-table' = 'daed'"))
        .assert_fails(2, &["no table `daed` for bad rows", "`dead`"]);
    workspace.try_query(&script.replace("cause", "reason")).assert_fails(2, &["cannot have `reason`"]);
}

#[test]
fn late_and_bad_rows_are_written_once_across_workers_and_a_crash() {
    let mut workspace = Workspace::empty();
    // Of each hundred rows, one is a minute late and one is broken.
    let line = |id: u32| match id % 100 {
        98 => format!("{id},{}\n", id.saturating_sub(60)),
        99 => format!("{id},?\n"),
        _ => format!("{id},{id}\n"),
    };
    workspace.write("in.csv", &String::from_iter((0..30_000).map(line)));
    let script = side_table("dead", "dead-letter")
        + &side_table("late", "late")
        + "SET 'source.rate' = '400'; SET 'execution.checkpointing.interval' = '300 ms'; SET 'optimizer.policy' = 'off';
           CREATE TABLE t (id INT, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
           WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');
           CREATE TABLE counts (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'counts', 'format' = 'csv');
           INSERT INTO counts SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND))
           GROUP BY window_start, window_end, MOD(id, 7)";
    workspace.write("job.sql", &script);
    let first = workspace.listen("serve --state-dir state");
    workspace.succeed(&format!("submit job.sql {TWO_WORKERS}"));
    workspace.wait_for_progress();
    drop(first);
    let _second = workspace.listen("serve --state-dir state");
    workspace.wait_for_progress();
    workspace.succeed(&format!("update job job.sql {FULL_SPEED} {TWO_WORKERS}"));
    let report = workspace.wait_for_report("job", "the end", |report| report["state"] == "finished");
    assert_eq!((&report["late_rows"], &report["bad_rows"]), (&300.into(), &300.into()));
    assert_eq!(
        committed(&workspace.path("counts")).iter().map(|count| count.parse::<u32>().unwrap()).sum::<u32>(),
        29_400
    );
    let mut late = Vec::from_iter((98..30_000).step_by(100).map(|id| {
        format!("window-1|in.csv, line {}|{}|the watermark had passed it", id + 1, line(id).trim_end())
    }));
    late.sort();
    assert_eq!((committed(&workspace.path("late")), committed(&workspace.path("dead")).len()), (late, 300));
}
