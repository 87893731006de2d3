//! `isobar test`. No service that these scripts name exists.

use std::fs;

use crate::harness::workspace::Workspace;

const TABLES: &str = "
    CREATE TABLE orders (product STRING, price DECIMAL(6, 2), ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
      WITH ('connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '127.0.0.1:1', 'format' = 'json',
            'scan.startup.mode' = 'earliest-offset', 'scan.parallelism' = '3');
    CREATE TABLE stock (product STRING PRIMARY KEY NOT ENFORCED, n INT)
      WITH ('connector' = 'filesystem', 'path' = 'absent', 'format' = 'debezium-json');
    CREATE TABLE totals (product STRING PRIMARY KEY NOT ENFORCED, total DECIMAL(9, 2))
      WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://127.0.0.1:1/shop', 'table-name' = 'totals');";
const ORDERS: &str = "
input:
  orders:
    - {product: tea, price: 1.5, ts: 2024-03-05 10:00:00}
    - {product: tea, price: 2, ts: 2024-03-05 10:01:01}
    - {product: tea, price: 4, ts: 2024-03-05 10:00:59}
";
const TOTALS: &str = "INSERT INTO totals SELECT product, SUM(price) FROM orders GROUP BY product";
const WINDOWS: &str = "SELECT SUM(price) AS total FROM orders GROUP BY TUMBLE(ts, INTERVAL '1' MINUTE)";
const TEST: &str = "test tests/a.yaml";

fn case(script: &str, rest: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("tables.sql", TABLES);
    workspace.write("job.sql", script);
    workspace.write("tests/a.yaml", &format!("script: ../job.sql\ninit: [../tables.sql]{rest}"));
    workspace
}

#[track_caller]
fn assert_passes(script: &str, rest: &str) {
    let outcome = case(script, rest).run(TEST);
    assert_eq!(outcome.stdout, "tests/a.yaml: ok\n", "{}", outcome.stderr);
}

#[test]
fn rows_move_the_watermark_and_a_late_one_is_counted() {
    assert_passes(
        WINDOWS,
        &format!("{ORDERS}expect: {{results: [{{total: 2}}, {{total: 1.5}}], _late_rows: 1}}"),
    );
    assert_passes(
        WINDOWS,
        &format!("{ORDERS}ends: false\nexpect: {{results: [{{total: 1.5}}], _late_rows: 1}}"),
    );
}

#[test]
fn a_sink_is_compared_as_its_table_or_as_its_changes() {
    assert_passes(TOTALS, &format!("{ORDERS}expect: {{totals: [{{product: tea, total: 7.5}}]}}"));
    let changes = "
input:
  stock: [{product: tea, n: 1}, {_op: +U, product: tea, n: 3}, {_op: -D, product: tea}]
expect:
  results: [{_op: +I, n: 1}, {_op: -U, n: 1}, {_op: +U, n: 3}, {_op: -D, n: 3}]";
    assert_passes("SELECT n FROM stock", changes);
}

#[test]
fn a_database_table_can_be_looked_up() {
    let script = "SELECT total FROM (SELECT *, PROCTIME() AS now FROM orders) o JOIN totals FOR SYSTEM_TIME AS OF o.now USING (product) WHERE price = ${price}";
    assert_passes(
        script,
        &format!(
            "\nvars: {{price: 2}}{ORDERS}  totals: [{{product: tea, total: 9}}]\nexpect: {{results: [{{total: 9}}]}}"
        ),
    );
}

#[test]
fn a_difference_is_shown_and_fails() {
    let outcome =
        case(WINDOWS, &format!("{ORDERS}expect: {{results: [{{total: 2}}, {{total: 5.5}}]}}")).run(TEST);
    outcome.assert_fails(1, &["1 of 1 test failed"]);
    assert_eq!(
        outcome.stdout,
        "tests/a.yaml: FAILED\n  results:\n    unexpected {total: 1.50}\n    missing    {total: 5.50}\n  _late_rows: expected 0, got 1\n"
    );
}

#[test]
fn written_rows_of_any_type_are_read_back_and_the_rest_of_the_file_stays() {
    let script = "SELECT 'null' AS `true`, 'a: \"b\"' AS `x y`, 1e-9 AS f, 12345678901234567.891 AS d, MAP[10, ROW(ts), 9, ROW(ts)] AS m,
        ARRAY[price, NULL] AS list, CAST('é' AS BYTES) AS bytes, CAST(ts AS DATE) AS `day`, CAST(ts AS TIME) AS `time`, price > 2 AS big FROM orders";
    let workspace = case(script, &format!("\nexpect:\n  results: []\n# Kept.\n\"ends\": true{ORDERS}"));
    assert_eq!(workspace.succeed(&format!("{TEST} --write")), "tests/a.yaml: written\n");
    assert_eq!(workspace.succeed(&format!("{TEST} tests/a.yaml")), "tests/a.yaml: ok\n".repeat(2));
    assert_eq!(workspace.succeed(&format!("{TEST} --write")), "tests/a.yaml: unchanged\n");
    assert!(
        fs::read_to_string(workspace.path("tests/a.yaml"))
            .unwrap()
            .ends_with(&format!("# Kept.\n\"ends\": true{ORDERS}"))
    );
}

#[test]
fn a_wrong_file_is_refused_with_the_place() {
    for (rest, cause) in [
        (
            format!("{}expect: {{}}", ORDERS.replace("price: 2", "prize: 2")),
            "`orders`, row 2: there is no stored column `prize`; the nearest is `price`",
        ),
        (
            format!("{}expect: {{}}", ORDERS.replace("price: 4", "price: much")),
            "row 3: `price`: \"much\" is not a valid DECIMAL(6, 2)",
        ),
        (
            format!("{}expect: {{}}", ORDERS.replace("orders", "order")),
            "`order`, and the script reads only orders",
        ),
        (format!("{ORDERS}expect: {{total: []}}"), "`total`, and the script writes only totals"),
        (format!("{ORDERS}expected: {{}}"), "expected"),
        (ORDERS.to_owned(), "--write"),
    ] {
        case(TOTALS, &rest).run(TEST).assert_fails(2, &[cause]);
    }
}
