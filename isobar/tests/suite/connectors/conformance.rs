//! What every connector must do: keep each type, report bad rows, resume after a crash, and rescale.
//!
//! A new connector gets a test here, and a line in [`SUBJECTS`]. One that holds rows is a [`Store`].

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use crate::harness::Job;
use crate::harness::database::Database;
use crate::harness::kafka::Broker;
use crate::harness::lake::Lake;
use crate::harness::mysql::MySql;
use crate::harness::registry::Registry;
use crate::harness::workspace::{FULL_SPEED, RESUME, Workspace, committed, files, has_read, lines};

/// Each connector, with the test that covers it.
const SUBJECTS: [(&str, fn()); 12] = [
    ("blackhole", blackhole),
    ("datagen", datagen),
    ("filesystem", filesystem),
    ("iceberg", iceberg),
    ("jdbc", jdbc),
    ("kafka", kafka),
    ("mysql-cdc", mysql),
    ("nexmark", nexmark),
    ("postgres-cdc", jdbc),
    ("print", print),
    ("stdin", stdin),
    ("upsert-kafka", kafka),
];

const ROWS: u64 = 20_000;
const DRILL: &str = "--set drill.rescale-interval=100ms --set execution.checkpointing.interval=100ms";

/// Each type in SQL and in PostgreSQL, and a value of it.
const TYPES: [[&str; 3]; 12] = [
    ["BOOLEAN", "boolean", "TRUE"],
    ["SMALLINT", "smallint", "-32768"],
    ["BIGINT", "bigint", "9223372036854775807"],
    ["FLOAT", "real", "1.5"],
    ["DOUBLE", "float8", "1e300"],
    ["DECIMAL(20, 3)", "numeric(20, 3)", "-12345678901234567.891"],
    ["STRING", "text", "'a \"b\", ''東京'''"],
    ["BYTES", "bytea", "'é?'"],
    ["DATE", "date", "DATE '1969-12-31'"],
    ["TIME(3)", "time(3)", "TIME '23:59:59.125'"],
    ["TIMESTAMP(3)", "timestamp(3)", "TIMESTAMP '2024-02-29 12:00:00.125'"],
    ["TIMESTAMP_LTZ(3)", "timestamptz(3)", "TIMESTAMP '2024-02-29 12:00:00.125'"],
];
const SQL: usize = 0;
const POSTGRESQL: usize = 1;
const VALUE: usize = 2;

/// A column for each type, as the dialect declares it.
fn typed_columns(dialect: usize) -> String {
    Vec::from_iter(TYPES.iter().enumerate().map(|(index, kind)| format!("c{index} {}", kind[dialect])))
        .join(", ")
}

/// A row of values, and one of NULLs.
fn typed_rows() -> String {
    let values = TYPES.map(|kind| format!("CAST({} AS {})", kind[VALUE], kind[SQL])).join(", ");
    let nulls = TYPES.map(|kind| format!("CAST(NULL AS {})", kind[SQL])).join(", ");
    format!("SELECT 1, {values} UNION ALL SELECT 2, {nulls}")
}

/// Runs a script that is killed twice, each time after it has been rescaled. Gives the rows that it ends with.
fn through_crashes(script: &str) -> Vec<String> {
    let mut workspace = Workspace::empty();
    workspace.write("job.sql", script);
    for _ in 0..2 {
        let mut job = workspace.listen(&format!("{RESUME} --set source.rate=500 {DRILL}"));
        workspace.wait_for_report("job", "a move", |report| {
            has_read(100)(report) && report["reconfiguration_count"].as_u64() > Some(0)
        });
        workspace.wait_for_checkpoint();
        job.signal(Signal::SIGKILL);
        job.wait_to_exit();
    }
    workspace.run(&format!("{RESUME} {FULL_SPEED}")).sorted_rows().into_iter().map(str::to_owned).collect()
}

/// A query whose result changes with any row of `t` that is lost or doubled.
fn checksum_query(column: &str) -> String {
    format!("SELECT MOD({column}, 7), COUNT(*), SUM({column}) FROM t GROUP BY MOD({column}, 7);")
}

/// Both tables are called `t`.
fn assert_reads_through_crashes(table: &str, column: &str, same_rows: &str) {
    let expected = Workspace::empty()
        .query(&format!("SET 'source.rate' = '1e9'; {same_rows} {}", checksum_query(column)));
    assert!(expected.len() > 1);
    assert_eq!(through_crashes(&format!("{table} {}", checksum_query(column))), expected, "{table}");
}

fn numbers(name: &str) -> String {
    format!(
        "CREATE TABLE {name} (n INT) WITH ('connector' = 'datagen',
             'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{ROWS}');"
    )
}

/// A connector whose tables can be written and then read.
struct Store<'a> {
    /// Makes the place of a table with this name and these PostgreSQL columns, and gives its options.
    create: &'a dyn Fn(&str, &str) -> String,
    /// What it needs after the column `id`.
    key: &'a str,
    /// Gives the options that read the table with this name, if those are others.
    reader: Option<&'a dyn Fn(&str) -> String>,
}

impl Store<'_> {
    fn check(&self) {
        self.keeps_every_type();
        self.reports_bad_rows();
        self.survives_crashes_and_moves();
    }

    fn table(&self, columns: &str, options: &str) -> String {
        format!("CREATE TABLE t (id INT {}, {columns}) WITH ({options});", self.key)
    }

    /// The options that write a new table, and those that read it.
    fn make(&self, name: &str, columns: &str) -> (String, String) {
        let options = (self.create)(name, columns);
        (options.clone(), self.reader.map_or(options, |reader| reader(name)))
    }

    fn keeps_every_type(&self) {
        let workspace = Workspace::empty();
        let (writing, reading) = self.make("types", &typed_columns(POSTGRESQL));
        let [written, read] = [writing, reading].map(|options| self.table(&typed_columns(SQL), &options));
        workspace.query(&format!("{written} INSERT INTO t {}", typed_rows()));
        assert_eq!(
            workspace.query(&format!("{read} SELECT * FROM t")),
            workspace.query(&typed_rows()),
            "{read}"
        );
    }

    fn reports_bad_rows(&self) {
        let workspace = Workspace::empty();
        let (writing, options) = self.make("bad", "n text");
        workspace.query(&format!(
            "{} INSERT INTO t VALUES (1, '1'), (2, 'x'), (3, '3')",
            self.table("n STRING", &writing)
        ));
        let query = format!("{} SELECT SUM(n) FROM t;", self.table("n INT", &options));
        workspace.try_query(&query).assert_fails(1, &["`n`", "'x'"]);
        assert_eq!(workspace.query(&format!("{} {query}", dead_letters())), ["4"], "{options}");
        assert_eq!(committed(&workspace.path("dead")).len(), 1, "{options}");
    }

    fn survives_crashes_and_moves(&self) {
        let (writing, reading) = self.make("numbers", "n int");
        through_crashes(&format!(
            "{} {} INSERT INTO t SELECT n, n FROM s",
            self.table("n INT", &writing),
            numbers("s")
        ));
        assert_reads_through_crashes(&self.table("n INT", &reading), "n", &numbers("t"));
    }
}

fn dead_letters() -> String {
    format!(
        "CREATE TABLE dead (cause STRING) WITH ({}); SET 'errors.dead-letter-table' = 'dead';",
        files("dead", "json")
    )
}

/// `jdbc` on one database, and that database's capture as far as its snapshot. `capture.rs` follows their logs.
fn check_database(run: &dyn Fn(&str), table: &dyn Fn(&str) -> String, captured: &dyn Fn(&str) -> String) {
    let plain = |name: &str, columns: &str| {
        run(&format!("CREATE TABLE {name} (id int, {columns})"));
        table(name)
    };
    Store { create: &plain, key: "", reader: None }.check();
    let keyed = |name: &str, columns: &str| {
        run(&format!("CREATE TABLE keyed_{name} (id int PRIMARY KEY, {columns})"));
        table(&format!("keyed_{name}"))
    };
    let snapshot =
        |name: &str| format!("{}, 'scan.startup.mode' = 'snapshot'", captured(&format!("keyed_{name}")));
    Store { create: &keyed, key: "PRIMARY KEY NOT ENFORCED", reader: Some(&snapshot) }.check();
}

/// For a sink that cannot be read back, and refuses no row. Gives what it printed of each type.
fn check_sink(connector: &str) -> String {
    let options = format!("'connector' = '{connector}'");
    through_crashes(&format!(
        "{} CREATE TABLE t (n INT) WITH ({options}); INSERT INTO t SELECT n FROM s",
        numbers("s")
    ));
    let script = format!(
        "CREATE TABLE t (id INT, {}) WITH ({options}); INSERT INTO t {}",
        typed_columns(SQL),
        typed_rows()
    );
    let outcome = Job::new(&script).run();
    assert_eq!((outcome.status, &outcome.report["rows_out"]), (Some(0), &2.into()), "{}", outcome.stderr);
    outcome.stdout
}

#[test]
fn every_connector_is_a_subject() {
    let connectors =
        BTreeSet::from_iter(isobar_connectors::connectors().iter().map(|connector| connector.name()));
    assert_eq!(connectors, BTreeSet::from(SUBJECTS.map(|(name, _)| name)));
}

#[test]
fn filesystem() {
    let folder = Workspace::empty();
    let create = |name: &str, _: &str| files(folder.path(name).to_str().unwrap(), "json");
    Store { create: &create, key: "", reader: None }.check();
}

/// These carry their columns' types, so their own tests have their bad rows.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn formats_with_schemas() {
    let folder = Workspace::empty();
    let broker = Broker::start();
    let registry = Registry::start();
    let topic = |format: &str, name: &str| {
        let topic = format!("{format}-{name}");
        broker.create(&topic, 2);
        let modes = "'scan.bounded.mode' = 'latest-offset', 'sink.delivery-guarantee' = 'exactly-once'";
        format!("{}, {modes}, 'format' = '{format}'", broker.table(&topic))
    };
    for format in ["avro", "debezium-avro-confluent", "protobuf-confluent"] {
        let create = |name: &str, _: &str| match format {
            "avro" => files(folder.path(name).to_str().unwrap(), format),
            _ => format!("{}, '{format}.url' = '{}'", topic(format, name), registry.url),
        };
        let store = Store { create: &create, key: "", reader: None };
        store.keeps_every_type();
        store.survives_crashes_and_moves();
    }

    let schema = r#"'protobuf.message-class-name' = 'Row',
        'protobuf.schema' = 'syntax = "proto3"; message Row { int32 id = 1; int32 n = 2; }'"#;
    let create = |name: &str, _: &str| format!("{}, {schema}", topic("protobuf", name));
    Store { create: &create, key: "", reader: None }.survives_crashes_and_moves();
}

/// Both connectors, since a broker is slow to start.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn kafka() {
    let broker = Broker::start();
    let topic = |name: &str| {
        broker.create(name, 2);
        format!("{}, 'value.format' = 'json', 'scan.bounded.mode' = 'latest-offset'", broker.topic(name))
    };
    let plain = |name: &str, _: &str| {
        let modes = "'scan.startup.mode' = 'earliest-offset', 'sink.delivery-guarantee' = 'exactly-once'";
        format!("'connector' = 'kafka', {modes}, {}", topic(name))
    };
    let upsert = |name: &str, _: &str| {
        format!("'connector' = 'upsert-kafka', 'key.format' = 'json', {}", topic(&format!("{name}-upserts")))
    };
    Store { create: &plain, key: "", reader: None }.check();
    Store { create: &upsert, key: "PRIMARY KEY NOT ENFORCED", reader: None }.check();
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn jdbc() {
    let database = Database::start();
    check_database(&|statement| drop(database.query(statement)), &|name| database.table(name), &|name| {
        database.captured(name)
    });
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn mysql() {
    let server = MySql::start();
    let spellings =
        [("real", "float"), ("bytea", "blob"), ("timestamp(3)", "datetime(3)"), ("timestamptz", "timestamp")];
    let run = |statement: &str| {
        server.query(
            &spellings.iter().fold(statement.to_owned(), |text, (theirs, own)| text.replace(theirs, own)),
        );
    };
    check_database(&run, &|name| server.table(name), &|name| server.captured(name));
}

/// Another engine reads it. `iceberg.rs` has its types and its bad rows.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn iceberg() {
    let mut lake = Lake::in_folder();
    for (name, key) in [("appended", ""), ("upserted", "PRIMARY KEY NOT ENFORCED")] {
        let table = format!("CREATE TABLE t (n INT {key}) WITH ({});", lake.table(name));
        through_crashes(&format!("{table} {} INSERT INTO t SELECT n FROM s", numbers("s")));
        let mut rows = Vec::from_iter(lake.rows(name).iter().map(|row| row.parse::<u64>().unwrap()));
        rows.sort_unstable();
        assert!(rows.into_iter().eq(1..=ROWS), "{name}");
    }
}

/// A generator makes no bad rows.
#[test]
fn datagen() {
    let table = format!(
        "CREATE TABLE t ({}) WITH ('connector' = 'datagen', 'number-of-rows' = '5');",
        typed_columns(SQL)
    );
    let counts = Vec::from_iter((0..TYPES.len()).map(|index| format!("COUNT(c{index})"))).join(", ");
    assert_eq!(
        Workspace::empty().query(&format!("{table} SELECT {counts} FROM t")),
        [["5"; TYPES.len()].join(",")]
    );
    assert_reads_through_crashes(&numbers("t"), "n", &numbers("t"));
}

/// Its columns have the benchmark's types, and it makes no bad rows.
#[test]
fn nexmark() {
    let table =
        format!("CREATE TABLE t (event_type INT) WITH ('connector' = 'nexmark', 'events.num' = '{ROWS}');");
    assert_reads_through_crashes(&table, "event_type", &table);
}

/// Standard input cannot be read again after a crash.
#[test]
fn stdin() {
    let read = |columns: &str, format: &str, query: &str, input: &str| {
        let script = format!(
            "CREATE TABLE t ({columns}) WITH ('connector' = 'stdin', 'format' = '{format}'); {query}"
        );
        let mut job =
            Job::new(&script).arguments("--set drill.rescale-interval=20ms --set source.rate=10000").start();
        job.send(input);
        job.finish()
    };
    let workspace = Workspace::empty();
    let columns = format!("id INT, {}", typed_columns(SQL));
    workspace.query(&format!(
        "CREATE TABLE t ({columns}) WITH ({}); INSERT INTO t {}",
        files("out", "json"),
        typed_rows()
    ));
    let typed = read(&columns, "json", "SELECT * FROM t", &committed(&workspace.path("out")).join("\n"));
    assert_eq!(typed.sorted_rows(), workspace.query(&typed_rows()));

    read("n INT", "csv", "SELECT n FROM t", "1\nx\n").assert_fails(1, &["line 2", "`n`", "'x'"]);

    let moved = read("n INT", "csv", "SELECT n FROM t WHERE MOD(n, 2000) = 0", &lines(0..ROWS / 2));
    assert_eq!(moved.sorted_rows(), ["0", "2000", "4000", "6000", "8000"]);
    assert!(moved.report["reconfiguration_count"].as_u64() > Some(0));
}

#[test]
fn print() {
    let printed = check_sink("print");
    assert!(printed.contains("+I[1, true, -32768, 9223372036854775807, 1.5, 1.0E300, "), "{printed}");
}

#[test]
fn blackhole() {
    assert_eq!(check_sink("blackhole"), "");
}
