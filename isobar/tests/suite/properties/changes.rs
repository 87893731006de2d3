//! Any stream of changes through every operator that takes one.
//! The model is the same query over the table that the changes leave.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::fuzz::{is_accepted, random};
use crate::harness::workspace::{Workspace, files};

const ROUNDS: usize = 6;
const QUERIES: [&str; 19] = [
    "SELECT id, k, v FROM t WHERE v > 1",
    "SELECT k, COUNT(*), SUM(v), MIN(v), MAX(s), COUNT(DISTINCT v), AVG(v) FROM t GROUP BY k",
    "SELECT k, CARDINALITY(COLLECT(v)), CHAR_LENGTH(LISTAGG(s)), CARDINALITY(ARRAY_AGG(v)), VAR_POP(v) FROM t GROUP BY k",
    "SELECT k, PERCENTILE(v, 0.5), PERCENTILE(DISTINCT v, 0.9) FROM t GROUP BY k",
    "SELECT id, FIRST_VALUE(v), LAST_VALUE(s) FROM t GROUP BY id",
    "SELECT k, v, COUNT(*) FROM t GROUP BY ROLLUP (k, v) HAVING COUNT(*) > 0",
    "SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n FROM t GROUP BY k) GROUP BY n",
    "SELECT DISTINCT k, v FROM t",
    "SELECT a.id, b.id FROM t a JOIN t b ON a.k = b.v",
    "SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.k = b.v AND a.id < b.id",
    "SELECT a.id, b.id FROM t a FULL JOIN t b ON a.k = b.v",
    "SELECT id FROM t WHERE k IN (SELECT v FROM t)",
    "SELECT id FROM t a WHERE NOT EXISTS (SELECT * FROM t b WHERE a.k = b.v)",
    "SELECT k FROM t EXCEPT ALL SELECT v FROM t",
    "SELECT k FROM t INTERSECT SELECT v FROM t",
    "SELECT id, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC, id) AS n FROM t) WHERE n <= 2",
    "SELECT id FROM t QUALIFY RANK() OVER (PARTITION BY k ORDER BY v) = 1",
    "SELECT id, v FROM t ORDER BY v, id LIMIT 3",
    "SELECT id, x FROM t CROSS JOIN UNNEST(ARRAY[k, v]) AS u (x)",
];

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    Valid,
    /// For a table with a primary key: changes are repeated, and rows that never were are deleted.
    Redundant,
    /// With no key to go by, anything may be deleted.
    Arbitrary,
}

fn row(id: u32, random: &mut StdRng) -> Value {
    let mut small = || random.random_ratio(7, 8).then(|| random.random_range(0..5));
    json!({"id": id, "k": small(), "v": small(), "s": small().map(|length| "x".repeat(length + 1))})
}

/// The changes, and the rows that they leave.
fn changes(stream: Stream, random: &mut StdRng) -> [String; 2] {
    let mut table = BTreeMap::new();
    let mut changes = String::new();
    for _ in 0..120 {
        let id = random.random_range(0..25);
        let mut before = table.remove(&id);
        let other = random.random_range(0..25);
        let new_id = if random.random_ratio(1, 4) && !table.contains_key(&other) { other } else { id };
        let after = random.random_ratio(3, 4).then(|| row(new_id, random));
        if let Some(row) = &after {
            table.insert(new_id, row.clone());
        }
        if stream != Stream::Valid && before.is_none() && random.random() {
            before = Some(row(id, random));
        }
        let op = match (&before, &after) {
            (None, None) => continue,
            (None, Some(_)) => "c",
            (Some(_), Some(_)) => "u",
            (Some(_), None) => "d",
        };
        let times = if stream != Stream::Valid && random.random_ratio(1, 5) { 2 } else { 1 };
        changes += &format!("{}\n", json!({"op": op, "before": before, "after": after})).repeat(times);
    }
    [changes, table.values().map(|row| format!("{row}\n")).collect()]
}

fn check(stream: Stream) {
    let workspace = Workspace::empty();
    let random = &mut random();
    for _ in 0..ROUNDS {
        let [changes, left] = changes(stream, random);
        workspace.write("changes", &changes);
        workspace.write("left", &left);
        for query in QUERIES {
            let script = |key: &str, options: String| {
                format!("CREATE TABLE t (id INT {key}, k INT, v INT, s STRING) WITH ({options}); {query};")
            };
            let is_keyed = stream == Stream::Redundant || (stream == Stream::Valid && random.random());
            let settings = format!(
                "SET 'batch.rows' = '{}'; SET 'parallelism.default' = '{}'; SET 'table.exec.state.ttl' = '{} d';",
                [1, 7, 1000].choose(random).unwrap(),
                random.random_range(1..4),
                random.random_range(0..2)
            );
            let key = if is_keyed { "PRIMARY KEY NOT ENFORCED" } else { "" };
            let script_of_changes = script(key, files("changes", "debezium-json")) + &settings;
            let outcome = workspace.try_query(&script_of_changes);
            assert!(is_accepted(&outcome), "{script_of_changes}\n{}", outcome.stderr);
            if stream != Stream::Arbitrary {
                assert_eq!(
                    rounded(&outcome.sorted_rows()),
                    rounded(&workspace.query(&script("", files("left", "json")))),
                    "{script_of_changes}\n{changes}"
                );
            }
        }
    }
}

/// A variance differs in its last digits with the order of its rows.
fn rounded(rows: &[impl AsRef<str>]) -> Vec<Vec<String>> {
    let cell =
        |text: &str| text.parse::<f64>().map_or(text.to_owned(), |number| format!("{:.9}", number.abs()));
    rows.iter().map(|row| row.as_ref().split(',').map(cell).collect()).collect()
}

#[test]
fn sound_changes_give_the_result_of_the_table_that_they_leave() {
    check(Stream::Valid);
}

#[test]
fn so_do_repeats_and_unknown_deletes_under_a_primary_key() {
    check(Stream::Redundant);
}

#[test]
fn no_stream_fails_a_job() {
    check(Stream::Arbitrary);
}

#[test]
fn a_delete_of_what_is_absent_is_ignored_and_any_other_is_applied() {
    let workspace = Workspace::empty();
    let changes = [("d", "before", 9, 9), ("c", "after", 1, 5), ("c", "after", 1, 6), ("d", "before", 1, 1)];
    workspace.write(
        "t",
        &changes.map(|(op, side, k, v)| json!({"op": op, side: {"k": k, "v": v}}).to_string()).join("\n"),
    );
    let table = format!("CREATE TABLE t (k INT, v INT) WITH ({});", files("t", "debezium-json"));
    for (query, expected) in [
        ("SELECT k, COUNT(*), SUM(v), MIN(v) FROM t GROUP BY k", "1,1,10,5"),
        ("SELECT a.v, b.v FROM t a JOIN t b ON a.k = b.k", "5,5 5,6 6,5 6,6"),
        ("SELECT v FROM t ORDER BY v LIMIT 1", "5"),
    ] {
        assert_eq!(workspace.query(&format!("{table} {query}")).join(" "), expected, "{query}");
    }
}
