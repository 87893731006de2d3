//! A job is stopped, its script is edited, and it goes on.
//! It must be refused, or give what the new script gives from the start.

use rand::prelude::*;

use crate::fuzz::{is_accepted, random};
use crate::harness::workspace::{Workspace, files, has_read};

const ROUNDS: usize = 6;
const ROWS: u64 = 1500;

/// Each `{a|b}` is a choice that an edit may change. Filters are no choice, since they apply only from their edit on.
const QUERIES: [&str; 9] = [
    "SELECT {a|b|a + 1} {|AS renamed}, {k|b} FROM t",
    "SELECT {SUM|MAX|COUNT}({a|b|DISTINCT a}) {|AS renamed}, {COUNT(*)|MIN(b)} FROM t GROUP BY {k|b|k, b}",
    "SELECT {n|-n} {|AS renamed}, COUNT(*) FROM (SELECT {SUM|MIN}({a|b}) AS n FROM t GROUP BY k) GROUP BY n",
    "SELECT x.{a|b} {|AS renamed}, y.{a|b} FROM t x {|LEFT|FULL} JOIN t y ON x.{k|a} = y.{id|id + 1}",
    "SELECT {id|a} {|AS renamed} FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY {k|b} ORDER BY {a|b} {ASC|DESC}, id) <= {1|2}",
    "SELECT {SUM|MAX}({a|b}) {|AS renamed}, {k|k + 1} FROM t GROUP BY k, TUMBLE(ts, INTERVAL '{30|70}' SECOND)",
    "SELECT {SUM|MAX}({a|b}) {|AS renamed} FROM t GROUP BY {k|b}, SESSION(ts, INTERVAL '{3|9}' SECOND)",
    "SELECT {SUM|MAX}({a|b}) OVER (PARTITION BY {k|b} ORDER BY ts ROWS {2|5} PRECEDING) {|AS renamed} FROM t",
    "SELECT x.{a|b} {|AS renamed}, y.id FROM t x JOIN t y ON x.{k|b} = y.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '{5|20}' SECOND",
];
const TABLE: &str = "CREATE TABLE t (id INT, k INT, {a INT, b INT|b INT, a INT|a BIGINT, b INT}, ts AS TO_TIMESTAMP_LTZ(id, 0), WATERMARK FOR ts AS ts)
    WITH (OPTIONS); SET 'parallelism.default' = '{1|3}'; SET 'table.exec.state.ttl' = '{0|1} d';";

/// Fills in each choice from a seed of its own.
fn fill(template: &str, seeds: &[usize]) -> String {
    let choose = |(index, part): (usize, &str)| {
        let choices = Vec::from_iter(part.split('|'));
        choices[seeds[index / 2] % choices.len()].to_owned()
    };
    template.split(['{', '}']).enumerate().map(choose).collect()
}

#[test]
fn an_edited_job_is_refused_or_right() {
    let random = &mut random();
    let mut accepted = 0;
    let mut refused = 0;
    for query in QUERIES.into_iter().flat_map(|query| [query; ROUNDS]) {
        let table = TABLE.replace("OPTIONS", &files("in", "json"));
        let template = format!("{table} SELECT * FROM ({query}) ORDER BY 1");
        let mut seeds: [usize; 12] = std::array::from_fn(|_| random.random_range(0..6));
        let before = fill(&template, &seeds);
        seeds[random.random_range(0..template.matches('{').count())] += 1;
        let after = fill(&template, &seeds);

        let mut workspace = Workspace::empty();
        let mut small = || random.random_range(0..8);
        let row =
            |id| format!("{}\n", serde_json::json!({"id": id, "k": small(), "a": small(), "b": small()}));
        workspace.write("in", &String::from_iter((0..ROWS).map(row)));
        workspace.stop_when(
            &format!("{before}; SET 'source.rate' = '300'; SET 'batch.rows' = '10';"),
            has_read(60),
        );
        let outcome = workspace.resume(&after);
        if is_accepted(&outcome) {
            assert_eq!(outcome.sorted_rows(), workspace.query(&after), "{before}\n{after}");
            accepted += 1;
        } else {
            outcome.assert_fails(2, &["--drop-state"]);
            refused += 1;
        }
    }
    assert!(accepted >= 10 && refused >= 10, "{accepted} accepted and {refused} refused");
}
