//! `mysql-cdc`, against a real server. Each job copies a table into another of the same server.

use nix::sys::signal::Signal;

use super::{assert_fails, assert_no_value_goes_back, start, stop, wait_for_copy};
use crate::harness::database::PASSWORD;
use crate::harness::mysql::{MySql, rows};
use crate::harness::process::{Process, wait_until};
use crate::harness::workspace::{Workspace, has_read};

/// A table, and the job that copies it.
struct Copying<'a> {
    server: &'a MySql,
    name: &'a str,
    workspace: Workspace,
    script: String,
}

impl<'a> Copying<'a> {
    /// The table has been made. The job declares these columns.
    fn new(server: &'a MySql, name: &'a str, columns: &str, options: &str) -> Self {
        server.query(&format!("CREATE TABLE {name}_copy LIKE {name}"));
        let script = format!(
            "CREATE TABLE t ({columns}) WITH ({}{options});
             CREATE TABLE copy WITH ({}) LIKE t (EXCLUDING OPTIONS); INSERT INTO copy SELECT * FROM t",
            server.captured(name),
            server.table(&format!("{name}_copy"))
        );
        Self { server, name, workspace: Workspace::empty(), script }
    }

    /// A new table with one row, and a job that has copied it.
    fn started(server: &'a MySql, name: &'a str) -> (Self, Process) {
        server.query(&format!("CREATE TABLE {name} (id int PRIMARY KEY, a int, b int, doc json); INSERT INTO {name} VALUES (1, 2, 3, '[1, \"{}\"]')", "x".repeat(200)));
        let mut copying =
            Self::new(server, name, "id INT PRIMARY KEY NOT ENFORCED, a INT, b INT, doc STRING", "");
        let job = copying.start();
        copying.change(&job, "");
        (copying, job)
    }

    fn start(&mut self) -> Process {
        start(&mut self.workspace, &self.script)
    }

    /// Runs the statements, and waits until the copy has followed.
    #[track_caller]
    fn change(&self, job: &Process, statements: &str) {
        let Self { server, name, .. } = self;
        server.query(&format!("DO 0; {statements}"));
        let columns = server.query(&format!(
            "SELECT column_name FROM information_schema.columns WHERE table_name = '{name}_copy'"
        ));
        let rows = |table: &str| server.query(&format!("SELECT {} FROM {table}", columns.join(", ")));
        wait_for_copy(job, || rows(&format!("{name}_copy")), rows(name));
    }
}

/// Starting a server takes long, so one serves all of these.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tables_are_followed() {
    let mut server = MySql::start();
    let mut conn = server.connect();
    assert_no_value_goes_back(&server.captured("counters"), |statement| drop(rows(&mut conn, statement)));
    for check in [
        values_are_the_same_in_the_snapshot_and_in_the_log,
        random_values_are_the_same_too,
        keys_of_mixed_case_are_read_in_the_servers_order,
        transactions_of_every_kind_count_once_they_commit,
        a_crash_inside_a_transaction_loses_and_repeats_no_row,
        values_keep_their_columns_through_alterations,
    ] {
        check(&server);
    }

    let (Copying { workspace, .. }, job) = Copying::started(&server, "lasting");
    server.service.process = None;
    workspace.wait_for_trouble(Some("MySQL"));
    server.service.restart();
    server.query("INSERT INTO lasting VALUES (2, 2, 2, NULL)");
    wait_for_copy(&job, || server.query("TABLE lasting_copy"), server.query("TABLE lasting"));
}

fn values_are_the_same_in_the_snapshot_and_in_the_log(server: &MySql) {
    let columns = [
        ("tinyint(1)", "BOOLEAN", "1", "true"),
        ("year", "INT", "0", "0"),
        ("tinyint unsigned", "SMALLINT", "255", "255"),
        ("mediumint", "INT", "-8388608", "-8388608"),
        ("int unsigned", "BIGINT", "4294967295", "4294967295"),
        ("bigint unsigned", "DECIMAL(20, 0)", "18446744073709551615", "18446744073709551615"),
        ("decimal(20, 3)", "DECIMAL(20, 3)", "-0.05", "-0.050"),
        ("decimal(8, 3)", "STRING", "-0.5", "-0.500"),
        ("float", "FLOAT", "1.2345678", "1.2345678"),
        ("double", "DOUBLE", "1e300", "1.0E300"),
        ("bit(12)", "INT", "b'101000000001'", "2561"),
        ("enum('a,b', 'it''s')", "STRING", "'it''s'", "it's"),
        ("set('x', 'y', 'z')", "STRING", "'z,x'", "\"x,z\""),
        ("varchar(9) CHARACTER SET latin1", "STRING", "'é€'", "é€"),
        ("char(90)", "STRING", "'東京😀  '", "東京😀"),
        ("text CHARACTER SET gbk", "STRING", "'北京'", "北京"),
        ("binary(3)", "BYTES", "X'ff'", "/wAA"),
        ("blob", "BYTES", "X'00ff'", "AP8="),
        ("json", "STRING", r#"'{"bb": [1.5, null], "c": 1}'"#, r#""{""bb"":[1.5,null],""c"":1}""#),
        ("date", "DATE", "'1000-01-01'", "1000-01-01"),
        ("date", "DATE", "'0000-00-00'", ""),
        ("time(3)", "TIME(3)", "'23:59:59.125'", "23:59:59.125"),
        ("time", "STRING", "'-100:00:01'", "-100:00:01"),
        ("datetime(6)", "TIMESTAMP(6)", "'1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999999"),
        ("timestamp(3) NULL", "TIMESTAMP_LTZ(3)", "'2024-01-01 08:00:00.005'", "2024-01-01 00:00:00.005"),
        ("timestamp NULL", "TIMESTAMP(3)", "'2038-01-01 08:00:00'", "2038-01-01 08:00:00.000"),
        ("int AS (c3 + 1) VIRTUAL", "INT", "DEFAULT", "-8388607"),
    ];
    let list = |part: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(part)).join(",");
    let insert = |id| {
        format!("SET sql_mode = ''; INSERT INTO typed VALUES ({id}, {})", list(&|at| columns[at].2.into()))
    };
    let definitions = list(&|at| format!("c{at} {}", columns[at].0));
    server.query(&format!(
        "CREATE TABLE typed (id int PRIMARY KEY, {definitions}, INDEX ((c2 * 2))); {}",
        insert(1)
    ));
    let table = format!(
        "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, {})",
        list(&|at| format!("c{at} {}", columns[at].1))
    );
    let expected = list(&|at| columns[at].3.into());
    let mut workspace = Workspace::empty();
    assert_eq!(
        workspace.query(&format!("{table} WITH ({}); SELECT * FROM t", server.table("typed"))),
        [format!("1,{expected}")]
    );

    let job = start(&mut workspace, &format!("{table} WITH ({}); SELECT * FROM t", server.captured("typed")));
    assert_eq!(job.wait_for_log("+I,1,"), expected);
    server.query(&insert(2));
    assert_eq!(job.wait_for_log("+I,2,"), expected);
}

/// The log has its own binary form for each width of each type.
fn random_values_are_the_same_too(server: &MySql) {
    const ROWS: usize = 150;
    let signed = "(RAND(n * 7919 + SEED) - 0.5) * POW(10, n % 30 - 8)";
    let numbers = [
        "tinyint",
        "smallint",
        "mediumint",
        "mediumint unsigned",
        "int",
        "bigint",
        "bigint unsigned",
        "float",
        "double",
    ];
    let decimals = [
        "decimal(4, 0)",
        "decimal(4, 4)",
        "decimal(9, 2)",
        "decimal(19, 9)",
        "decimal(65, 30)",
        "bit(1)",
        "bit(64)",
        "year",
    ];
    let mut columns =
        Vec::from_iter(numbers.iter().chain(&decimals).map(|kind| (kind.to_string(), signed.to_owned())));
    for digits in 0..=6 {
        columns.push((
            format!("time({digits})"),
            format!("SEC_TO_TIME(CAST(MOD({signed}, 3e6) AS DECIMAL(13, 6)))"),
        ));
        columns.push((
            format!("datetime({digits})"),
            "FROM_UNIXTIME(RAND(n * 7919 + SEED) * 4e9) - INTERVAL n * 7 YEAR".into(),
        ));
        columns
            .push((format!("timestamp({digits}) NULL"), "FROM_UNIXTIME(RAND(n * 7919 + SEED) * 2e9)".into()));
    }
    for kind in [
        "char(255)",
        "varchar(300) CHARACTER SET utf16",
        "tinytext",
        "mediumtext CHARACTER SET latin1",
        "longtext",
    ] {
        columns.push((kind.into(), "REPEAT('aé', n)".into()));
    }
    let document = format!("JSON_OBJECT('k', JSON_ARRAY({signed}, n * n * n * -n, CAST({signed} AS DECIMAL(12, 2)), TRUE), REPEAT('é', n), JSON_OBJECT(),
        'times', JSON_ARRAY(DATE '2024-02-29', TIME '-01:02:03.5', TIMESTAMP '2024-02-29 01:02:03', X'00ff'))");
    columns.push(("json".into(), document));
    let list = |part: &dyn Fn(usize) -> String| Vec::from_iter((0..columns.len()).map(part)).join(", ");
    server.query(&format!(
        "SET sql_mode = ''; CREATE TABLE random (id int PRIMARY KEY, {});
         INSERT IGNORE INTO random WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS}) SELECT n, {} FROM numbers",
        list(&|at| format!("c{at} {}", columns[at].0)),
        list(&|at| columns[at].1.replace("SEED", &at.to_string()))
    ));
    let mut workspace = Workspace::empty();
    let table =
        format!("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, {})", list(&|at| format!("c{at} STRING")));
    let job =
        start(&mut workspace, &format!("{table} WITH ({}); SELECT * FROM t", server.captured("random")));
    let row = |id: usize| job.wait_for_log(&format!("\n+I,{id},"));
    let copied = Vec::from_iter((1..=ROWS).map(row));
    server.query(&format!("SET sql_mode = ''; UPDATE random SET id = id + {ROWS}"));
    for (id, copied) in (ROWS + 1..).zip(copied) {
        let logged = row(id);
        assert_eq!(
            logged
                .split(',')
                .zip(copied.split(','))
                .enumerate()
                .find(|(_, (logged, copied))| logged != copied),
            None
        );
    }
}

fn keys_of_mixed_case_are_read_in_the_servers_order(server: &MySql) {
    let key = |n: usize| format!("{}{n}", ["a", "B", "é", "Z", "_", "it''s\\\\"][n % 6]);
    let values =
        Vec::from_iter((0..300).map(|n| format!("('{}', '{}', {n})", ["z", "a"][n % 2], key(n)))).join(", ");
    server.query(&format!("CREATE TABLE cased (kind enum('z', 'a'), id varchar(20), n int, PRIMARY KEY (kind, id)); INSERT INTO cased VALUES {values}"));
    let columns = "kind STRING, id STRING, n INT, PRIMARY KEY (id, kind) NOT ENFORCED";
    let mut copying =
        Copying::new(server, "cased", columns, ", 'scan.incremental.snapshot.chunk.size' = '7'");
    let job = copying.start();
    copying.change(&job, "");
    assert_eq!(copying.workspace.wait_for_report("job", "all rows", has_read(300))["rows_in"], 300);
    copying.change(&job, "UPDATE cased SET id = UPPER(id), n = -n WHERE n < 100");
}

fn transactions_of_every_kind_count_once_they_commit(server: &MySql) {
    let (mut copying, job) = Copying::started(server, "mixed");
    let prepare = |name: &str, id| {
        format!(
            "XA START '{name}'; INSERT INTO mixed VALUES ({id}, 0, 0, NULL); XA END '{name}'; XA PREPARE '{name}'"
        )
    };
    let uuid = "11111111-1111-1111-1111-111111111111";
    for change in [
        "SET binlog_transaction_compression = ON; BEGIN; INSERT INTO mixed VALUES (2, 0, 0, JSON_QUOTE(REPEAT('y', 900))); UPDATE mixed SET a = 9; COMMIT".into(),
        "XA START 'one'; DELETE FROM mixed WHERE id = 2; XA END 'one'; XA COMMIT 'one' ONE PHASE".into(),
        format!("{}; {}; UPDATE mixed SET a = 10 WHERE id = 1", prepare("kept", 3), prepare("undone", 4)),
        format!("SET gtid_next = '{uuid}:7'; UPDATE mixed SET a = 11 WHERE id = 1"),
        "SET gtid_next = 'AUTOMATIC:tagged'; UPDATE mixed SET a = 12 WHERE id = 1".into(),
    ] {
        copying.change(&job, &change);
    }
    stop(job);
    server.query(&format!("XA COMMIT 'kept'; XA ROLLBACK 'undone'; SET gtid_next = '{uuid}:3'; INSERT INTO mixed VALUES (5, 0, 0, NULL)"));
    let job = copying.start();
    copying.change(&job, "");
    assert_eq!(server.query("SELECT id FROM mixed_copy"), ["1", "3", "5"]);
}

fn a_crash_inside_a_transaction_loses_and_repeats_no_row(server: &MySql) {
    let (mut copying, job) = Copying::started(server, "bulk");
    stop(job);
    let values = Vec::from_iter((2..=6000).map(|id| format!("({id})"))).join(", ");
    server.query(&format!("INSERT INTO bulk (id) VALUES {values}"));
    copying.script = format!("SET 'source.rate' = '1000'; {}", copying.script);
    let job = copying.start();
    copying.workspace.wait_for_report("job", "some rows", has_read(500));
    copying.workspace.wait_for_checkpoint();
    job.signal(Signal::SIGKILL);
    copying.script = copying.script.replace("'1000'", "'1e9'");
    let job = copying.start();
    copying.change(&job, "");
    copying.workspace.wait_for_checkpoint();
    assert!(
        copying.workspace.json("status job")["rows_in"].as_u64() < Some(5500),
        "it has gone back to the start"
    );
}

fn values_keep_their_columns_through_alterations(server: &MySql) {
    server.query("CREATE TABLE moved (id int PRIMARY KEY, a int, b int, e enum('x', 'y')); INSERT INTO moved VALUES (1, 10, 20, 'x')");
    let mut workspace = Workspace::empty();
    let script = format!(
        "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a INT, b INT, e STRING) WITH ({}); SELECT * FROM t",
        server.captured("moved")
    );
    let job = start(&mut workspace, &script);
    job.wait_for_log("+I,1,10,20,x");
    stop(job);
    let insert = |id| format!("INSERT INTO moved (id, a, b, e) VALUES ({id}, 10, 20, 'x')");
    let alterations = [
        "MODIFY a bigint AFTER b",
        "ADD extra int DEFAULT 5 FIRST, MODIFY e enum('y', 'w', 'x')",
        "DROP extra",
    ];
    for (id, alteration) in (2..).zip(alterations) {
        server.query(&format!("{}; ALTER TABLE moved {alteration}", insert(id)));
    }
    let job = start(&mut workspace, &script);
    server.query(&insert(5));
    job.wait_for_log("+I,5,10,20,x");
    let changes =
        Vec::from_iter(job.log().lines().filter(|line| line.starts_with(['+', '-'])).map(str::to_owned));
    assert_eq!(changes, (2..=5).map(|id| format!("+I,{id},10,20,x")).collect::<Vec<_>>());
    server.query("ALTER TABLE moved DROP b");
    assert_fails(job, &["has no column `b`"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn what_the_log_cannot_tell_is_refused_or_fails_the_job() {
    let server = MySql::start();
    let cases = [
        ("emptied", "TRUNCATE emptied", "truncated"),
        (
            "partial",
            "SET binlog_row_value_options = PARTIAL_JSON; UPDATE partial SET doc = JSON_SET(doc, '$[0]', 2)",
            "binlog_row_value_options",
        ),
        ("minimal", "SET binlog_row_image = MINIMAL; UPDATE minimal SET a = 7", "binlog_row_image"),
        ("spoken", "SET binlog_format = STATEMENT; UPDATE spoken SET a = 7", "binlog_format"),
    ];
    for (name, change, message) in cases {
        let (_copying, job) = Copying::started(&server, name);
        server.query(change);
        assert_fails(job, &[message, "start it afresh"]);
    }

    server.query(&format!(
        "CREATE TABLE child (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES emptied (id) ON DELETE CASCADE);
         CREATE TABLE rekeyed (id int, a int PRIMARY KEY); CREATE USER reader, client IDENTIFIED BY '{PASSWORD}';
         ALTER USER reader IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON shop.* TO reader, client; GRANT REPLICATION CLIENT ON *.* TO client;
         CREATE TABLE secret (id int PRIMARY KEY, pin int, a int); CREATE USER partial IDENTIFIED BY '{PASSWORD}';
         GRANT SELECT (id, a) ON secret TO partial; GRANT REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO partial"
    ));
    let script = |options: &str| {
        format!("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, a INT) WITH ({options}); SELECT * FROM t")
    };
    let as_user = |user| server.captured("spoken").replace("'isobar'", &format!("'{user}'"));
    for (options, message) in [
        (server.captured("absent"), "has no table"),
        (server.captured("child"), "'scan.ignore-unlogged-cascades'"),
        (server.captured("rekeyed"), "declare the table's own"),
        (server.captured("spoken").replace(PASSWORD, "mistaken"), "Access denied"),
        (as_user("reader"), "REPLICATION CLIENT"),
        (as_user("client"), "REPLICATION SLAVE"),
        (as_user("partial").replace("'spoken'", "'secret'"), "grant SELECT on the whole table"),
    ] {
        Workspace::empty().try_query(&script(&options)).assert_fails(1, &[message]);
    }

    let purge = || {
        let current = server.query("FLUSH BINARY LOGS; SHOW BINARY LOG STATUS").remove(0);
        let purge =
            format!("PURGE BINARY LOGS TO '{}'; SHOW BINARY LOGS", current.split('|').next().unwrap());
        wait_until("the purge", || server.query(&purge).len() == 1);
    };
    let (mut copying, job) = Copying::started(&server, "idle");
    server.query("UPDATE minimal SET a = 8");
    copying.change(&job, "UPDATE idle SET a = 1");
    stop(job);
    // Its own sink's commits are in the log too, so a job that only reads is the one that can be wholly up to date.
    let mut workspace = Workspace::empty();
    let reading = script(&server.captured("idle"));
    let job = start(&mut workspace, &reading);
    job.wait_for_log("+I,1,1");
    server.query("UPDATE minimal SET a = 9");
    purge();
    let executed = server.query("SELECT @@gtid_executed").remove(0);
    wait_until("a checkpoint of that place", || has_stored(&workspace, &executed));
    stop(job);
    let job = start(&mut workspace, &reading);
    server.query("UPDATE idle SET a = 2");
    job.wait_for_log("+U,1,2");
    stop(job);

    assert_fails(copying.start(), &["cannot give its log", "start it afresh"]);
    server.query("RESET BINARY LOGS AND GTIDS; UPDATE idle SET a = 3");
    assert_fails(start(&mut workspace, &reading), &["as another or a reset one would"]);
}

fn has_stored(workspace: &Workspace, text: &str) -> bool {
    let has_it = |file| std::fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text));
    crate::harness::workspace::files_in(&workspace.path("state")).into_iter().any(has_it)
}
