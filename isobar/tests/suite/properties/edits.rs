//! A job is stopped, its script is edited, and it goes on.
//! It must be refused, or give what the new script gives from the start. An ordinary edit must not be refused.

use std::collections::BTreeMap;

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

/// Each `{old|new}` is an ordinary edit. One that is written twice is made in both places or in neither.
const ORDINARY: [&str; 14] = [
    "SELECT id / 20, {COUNT(*), MAX(a), SUM(d)|SUM(d), COUNT(*)}, MIN(d), COUNT(DISTINCT d), AVG(d), VAR_POP(a)
       {|, SUM(d) / COUNT(*)} FROM {v|w} GROUP BY id / 20 HAVING SUM(a) > {60|80}",
    "SELECT k, id / 50, SUM(a * 2), MAX(r.x) FROM {v|w} GROUP BY k, id / 50 HAVING {MIN(a) > 0|SUM(a * 2) > 30}",
    "SELECT n / 10, {MIN(s), COUNT(*), MAX(s)|MAX(s), COUNT(*)} FROM (
       SELECT SUM(a) AS n, SUM(d) AS s FROM {v|w} GROUP BY id / 9 HAVING SUM(a) > {35|25}) GROUP BY n / 10",
    "SELECT g, n {, s|} {|, n + 1} FROM (SELECT id / 20 AS g, SUM(a) AS n, SUM(d) AS s FROM {v|w} GROUP BY id / 20 HAVING SUM(a) < {99|70})
       QUALIFY ROW_NUMBER() OVER (PARTITION BY g / 5 ORDER BY n DESC, g) <= 2",
    "SELECT k, {SUM(a), MAX(d), COUNT(*)|COUNT(*), SUM(a)}, SUM(d) {|, SUM(a) + COUNT(*)} FROM {v|w}
       GROUP BY k, HOP(ts, INTERVAL '20' SECOND, INTERVAL '60' SECOND)",
    "SELECT {MAX(a), MIN(d), |}SUM(DISTINCT d), LAST_VALUE(r).x FROM {v|w} GROUP BY k, SESSION(ts, INTERVAL '9' SECOND)",
    "SELECT id, {MAX(a) OVER o, SUM(d) OVER o, MIN(d) OVER o|MIN(d) OVER o, SUM(d) OVER o} FROM {v|w}
       WINDOW o AS (PARTITION BY k ORDER BY ts ROWS 5 PRECEDING)",
    "SELECT x.id, {x.a, |}x.d, y.r.x {|, x.d + y.r.x} FROM {v|w} x LEFT JOIN {v|w} y ON x.id + 40 = y.id AND x.k < y.a",
    "SELECT x.r.x, y.d {, y.k|} FROM {v|w} x JOIN {v|w} y ON x.k = y.k AND y.ts BETWEEN x.ts AND x.ts + INTERVAL '9' SECOND",
    "SELECT id, {a, |}d, r.x FROM {v|w} QUALIFY ROW_NUMBER() OVER (PARTITION BY id / 70 ORDER BY a DESC, id) <= 2",
    "SELECT * FROM {v|w} MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts MEASURES A.id AS id, {MAX(B.a) AS most, |}SUM(B.d) AS total
       PATTERN (A B+ C) DEFINE B AS B.a >= A.a, C AS C.a < A.a)",
    "SELECT g, y.id, n {|, n * y.a} FROM (SELECT id / 9 AS g, SUM(a) AS n FROM {v|w} GROUP BY id / 9)
       JOIN {v|w} y ON g = y.id / 3 AND n > 4 * y.a WHERE y.id < 300",
    "SELECT g, {SUM(n)|SUM(n), SUM(n) / 2} FROM (SELECT id / 20 AS g, SUM(a) AS n FROM {v|w} GROUP BY id / 20 HAVING SUM(a) > {70|60})
       WHERE g IN (SELECT id FROM {v|w} WHERE a > 2) GROUP BY g",
    "SELECT k, a, {MAX(d), |}SUM(d), COUNT(*) FROM {v|w} GROUP BY ROLLUP (k, a)",
];
const EDITED_TABLE: &str =
    "CREATE TABLE {t|events} (id INT, k {INT|BIGINT}, a {SMALLINT|BIGINT}, d {DECIMAL(6, 2)|DECIMAL(12, 4)},
      r ROW<{|added STRING, }x INT>, ts AS TO_TIMESTAMP_LTZ(id, 0), WATERMARK FOR ts AS ts) WITH (OPTIONS);
    SET 'parallelism.default' = '{2|3}'; CREATE VIEW {v|w} AS SELECT * FROM {t|events};";

/// Makes the edits that `is_made` picks.
fn edit(template: &str, mut is_made: impl FnMut(&str) -> bool) -> String {
    let choose = |(index, part): (usize, &str)| match part.split_once('|').filter(|_| index % 2 == 1) {
        Some((old, new)) => if is_made(part) { new } else { old }.to_owned(),
        None => part.to_owned(),
    };
    template.split(['{', '}']).enumerate().map(choose).collect()
}

/// A job that has read the start of its input, and has stopped.
fn stopped(script: &str, random: &mut impl Rng) -> Workspace {
    let mut workspace = Workspace::empty();
    let mut small = || random.random_range(0..8);
    let row = |id| {
        let r = serde_json::json!({"x": small(), "added": "text"});
        let d = f64::from(small()) * 1.25;
        format!(
            "{}\n",
            serde_json::json!({"id": id, "k": small(), "a": small(), "b": small(), "d": d, "r": r})
        )
    };
    workspace.write("in", &String::from_iter((0..ROWS).map(row)));
    workspace
        .stop_when(&format!("{script}; SET 'source.rate' = '300'; SET 'batch.rows' = '10';"), has_read(60));
    workspace
}

#[test]
fn an_ordinary_edit_keeps_all_state() {
    let random = &mut random();
    for query in ORDINARY {
        let template = format!(
            "{} SELECT * FROM ({query}) ORDER BY 1",
            EDITED_TABLE.replace("OPTIONS", &files("in", "json"))
        );
        for share in [1.0, 0.5] {
            let mut made = BTreeMap::new();
            let before = edit(&template, |_| false);
            let after = edit(&template, |edit| {
                *made.entry(edit.to_owned()).or_insert_with(|| random.random_bool(share))
            });
            let workspace = stopped(&before, random);
            let outcome = workspace.resume(&after);
            assert_eq!(outcome.status, Some(0), "{after}\n{}", outcome.stderr);
            assert_eq!(outcome.sorted_rows(), workspace.query(&after), "{after}");
        }
    }
}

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

        let workspace = stopped(&before, random);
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
