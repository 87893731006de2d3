//! Tables whose rows change earlier ones, read as `debezium-json`.

use crate::harness::workspace::{Workspace, committed};

fn table(name: &str, columns: &str, more: &str) -> String {
    format!(
        "CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{name}', 'format' = 'debezium-json'{more});"
    )
}

const CHANGES: &str = r#"{"before":null,"after":{"id":1,"n":10},"op":"r"}
{"before":null,"after":{"id":2,"n":20},"op":"c"}
{"before":{"id":1,"n":10},"after":{"id":1,"n":11},"op":"u"}
{"before":null,"after":{"id":3,"n":30},"op":"c"}
{"before":{"id":2,"n":20},"after":null,"op":"d"}
"#;

#[test]
fn a_query_sees_the_table_that_the_changes_describe() {
    let workspace = Workspace::empty();
    workspace.write("t", CHANGES);
    workspace.write(
        "wrapped",
        &String::from_iter(
            CHANGES.lines().map(|change| format!("{{\"schema\":{{}},\"payload\":{change}}}\n")),
        ),
    );
    for columns in ["id INT, n INT", "id INT PRIMARY KEY NOT ENFORCED, n INT"] {
        for settings in ["", "SET 'batch.rows' = '1'; SET 'parallelism.default' = '3';"] {
            let script = table("t", columns, "") + settings;
            assert_eq!(
                workspace.query(&format!("{script} SELECT id, n + 1 FROM t WHERE n > 0")),
                ["1,12", "3,31"]
            );
            assert_eq!(workspace.query(&format!("{script} SELECT COUNT(*) FROM t")), ["2"]);
        }
    }
    let wrapped = |more| table("wrapped", "n INT", more) + "SELECT MAX(n), MIN(n) FROM wrapped";
    workspace
        .try_query(&wrapped(""))
        .assert_fails(1, &["line 1", "set 'debezium-json.schema-include' = 'true'"]);
    assert_eq!(workspace.query(&wrapped(", 'debezium-json.schema-include' = 'true'")), ["30,11"]);
}

#[test]
fn with_a_primary_key_a_change_may_be_repeated_and_need_not_give_the_old_row() {
    let workspace = Workspace::empty();
    let more = r#"{"after":{"id":3,"n":31},"op":"u"}
{"after":{"id":3,"n":31},"op":"u"}
{"before":{"id":1},"op":"d"}"#;
    workspace.write("t", &[CHANGES, more].concat());
    let keyed = table("t", "id INT PRIMARY KEY NOT ENFORCED, n INT", "");
    assert_eq!(
        workspace.query(&(keyed + "SET 'batch.rows' = '1'; SELECT COUNT(*), SUM(n) FROM t")),
        ["1,31"]
    );
    workspace
        .try_query(&(table("t", "id INT, n INT", "") + "SELECT * FROM t"))
        .assert_fails(1, &["line 6", "REPLICA IDENTITY FULL"]);
}

#[test]
fn a_join_as_of_event_time_sees_updates_and_deletions_when_they_happened() {
    let workspace = Workspace::empty();
    let change = |op, side, rate, second: u32| {
        format!(
            r#"{{"{side}":{{"c":"EUR","rate":{rate}}},"op":"{op}","source":{{"ts_ms":{}}}}}"#,
            second * 1000
        )
    };
    workspace.write(
        "rates",
        &[
            change("c", "after", 1, 10),
            change("u", "after", 2, 20),
            change("d", "before", 2, 30),
            change("c", "after", 4, 40),
        ]
        .join("\n"),
    );
    workspace.write("orders", "EUR,5\nEUR,15\nEUR,20\nEUR,35\nEUR,45\n");
    let columns = "c STRING PRIMARY KEY NOT ENFORCED, rate INT, ts TIMESTAMP(3) METADATA FROM 'source.timestamp' VIRTUAL, WATERMARK FOR ts AS ts";
    let script = table("rates", columns, "")
        + "CREATE TABLE orders (c STRING, s INT, ts AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR ts AS ts)
           WITH ('connector' = 'filesystem', 'path' = 'orders', 'format' = 'csv');
           SELECT s, rate FROM orders o LEFT JOIN rates FOR SYSTEM_TIME AS OF o.ts r ON o.c = r.c";
    assert_eq!(workspace.query(&script), ["15,1", "20,2", "35,", "45,4", "5,"]);
}

#[test]
fn the_time_of_a_change_has_the_precision_of_its_column() {
    let workspace = Workspace::empty();
    let change = |ms| format!(r#"{{"op": "c", "after": {{"n": 1}}, "source": {{"ts_ms": {ms}}}}}"#);
    workspace.write("changes", &[1001, 1002].map(change).join("\n"));
    let script = table("changes", "n INT, ts TIMESTAMP(0) METADATA FROM 'source.timestamp' VIRTUAL", "");
    assert_eq!(workspace.query(&format!("{script} SELECT SUM(n) FROM changes GROUP BY ts")), ["2"]);
}

#[test]
fn an_updating_result_can_be_written_and_read_back() {
    let workspace = Workspace::empty();
    workspace.write("words", "a\nb\na\n");
    let tables = table("counts", "word STRING, n BIGINT", "")
        + "CREATE TABLE words (word STRING) WITH ('connector' = 'filesystem', 'path' = 'words', 'format' = 'raw');";
    workspace.query(&format!(
        "{tables} SET 'batch.rows' = '1'; INSERT INTO counts SELECT word, COUNT(*) FROM words GROUP BY word"
    ));
    assert!(
        committed(&workspace.path("counts"))
            .contains(&r#"{"before":{"word":"a","n":1},"after":null,"op":"d"}"#.to_owned())
    );
    assert_eq!(workspace.query(&format!("{tables} SELECT * FROM counts")), ["a,2", "b,1"]);
}

#[test]
fn a_value_that_debezium_leaves_out_is_kept() {
    let workspace = Workspace::empty();
    workspace.write(
        "t",
        r#"{"after":{"id":1,"n":1,"body":"long"},"op":"c"}
{"after":{"id":1,"n":2,"body":"__debezium_unavailable_value"},"op":"u"}"#,
    );
    let keyed = table("t", "id INT PRIMARY KEY NOT ENFORCED, n INT, body STRING", "");
    for rows in [1, 100] {
        assert_eq!(
            workspace.query(&format!("{keyed} SET 'batch.rows' = '{rows}'; SELECT * FROM t")),
            ["1,2,long"]
        );
    }
    workspace.write("t", r#"{"after":{"id":1,"n":2,"body":"__debezium_unavailable_value"},"op":"u"}"#);
    workspace.try_query(&(keyed + "SELECT * FROM t")).assert_fails(1, &["leaves out the unchanged value"]);
}
