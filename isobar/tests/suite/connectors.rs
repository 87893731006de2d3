//! `datagen`, `print` and `blackhole`.

mod conformance;

use crate::harness::Job;

const NUMBERS: &str = "CREATE TABLE numbers (n INT, die INT, code STRING) WITH ('connector' = 'datagen',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '1000',
    'fields.die.min' = '1', 'fields.die.max' = '1', 'fields.code.length' = '4');";

#[test]
fn datagen_keeps_to_its_options_and_ends_with_its_sequence() {
    let query = "SELECT COUNT(DISTINCT n), SUM(n), SUM(die), MIN(CHAR_LENGTH(code)), MAX(CHAR_LENGTH(code)) FROM numbers";
    let outcome = Job::new(&format!("{NUMBERS}{query}"))
        .arguments("--set parallelism.default=3 --set batch.rows=50")
        .run();
    assert_eq!(outcome.rows(), ["1000,500500,1000,4,4"]);
}

#[test]
fn datagen_fills_its_ranges_and_leaves_out_only_what_it_is_told_to() {
    let table = "CREATE TABLE t (die INT, wide BIGINT, gone INT, seen DATE, never DATE) WITH (
        'connector' = 'datagen', 'number-of-rows' = '2000', 'fields.die.min' = '-2', 'fields.die.max' = '3',
        'fields.gone.null-rate' = '1', 'fields.never.null-rate' = '1');";
    let query =
        "SELECT MIN(die), MAX(die), COUNT(DISTINCT die), COUNT(DISTINCT wide), COUNT(gone), COUNT(seen),
        COUNT(never) FROM t";
    assert_eq!(Job::new(&format!("{table} {query}")).run().rows(), ["-2,3,6,2000,0,2000,0"]);
}

#[test]
fn a_sequence_within_a_row_ends_the_table_too() {
    let table = "CREATE TABLE t (r ROW<a INT>) WITH ('connector' = 'datagen', 'number-of-rows' = '9',
        'fields.r.a.kind' = 'sequence', 'fields.r.a.start' = '1', 'fields.r.a.end' = '3');";
    assert_eq!(Job::new(&format!("{table} SELECT SUM(r.a) FROM t")).run().rows(), ["6"]);
}

#[test]
fn a_statement_set_reads_its_table_once_and_writes_to_each_sink() {
    let sinks =
        "CREATE TABLE shown (n BIGINT, note STRING) WITH ('connector' = 'print', 'print-identifier' = 'big');
        CREATE TABLE dropped WITH ('connector' = 'blackhole') LIKE numbers (EXCLUDING ALL);";
    let inserts = "INSERT INTO shown (n) SELECT n FROM numbers WHERE n > 998; INSERT INTO dropped SELECT * FROM numbers;";
    for opening in ["EXECUTE STATEMENT SET BEGIN", "BEGIN STATEMENT SET;"] {
        let outcome = Job::new(&format!("{NUMBERS}{sinks}{opening} {inserts} END;")).run();
        assert_eq!(outcome.stdout, "big> +I[999, null]\nbig> +I[1000, null]\n", "{}", outcome.stderr);
        assert_eq!([&outcome.report["rows_in"], &outcome.report["rows_out"]], [1000, 1002]);
    }
}
