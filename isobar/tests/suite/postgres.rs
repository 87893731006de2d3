//! The `jdbc` connector, against a real PostgreSQL.

mod keys;
mod resuming;
mod types;

use crate::harness::Job;
use crate::harness::database::{Database, PASSWORD};
use crate::harness::process::wait_until;
use crate::harness::services::LOOPBACK;
use crate::harness::workspace::{Workspace, committed};

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn every_type_goes_there_and_back_and_text_stays_text() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query(
        r#"CREATE SCHEMA "Odd"; CREATE TYPE mood AS ENUM ('calm', 'wild');
           CREATE TABLE "Odd"."a;b" (id uuid PRIMARY KEY, "Say ""x""" varchar(60), camelcase smallint, d numeric(8, 2), f float8, ok boolean,
             raw bytea, day date, clock time, ts timestamp, instant timestamptz, tags text[], extra jsonb, mood mood, kept int DEFAULT 7)"#,
    );
    let table = format!(
        r#"CREATE TABLE t (id STRING PRIMARY KEY NOT ENFORCED, `Say "x"` STRING, camelCase INT, d DECIMAL(8, 2), f DOUBLE, ok BOOLEAN, raw BYTES,
             `day` DATE, clock TIME(3), ts TIMESTAMP(6), instant TIMESTAMP_LTZ(3), tags ARRAY<STRING>, extra MAP<STRING, INT>, mood STRING) WITH ({});"#,
        database.table(r#""Odd"."a;b""#)
    );
    let id = "00000000-0000-0000-0000-00000000000";
    let row = format!(
        r#"SELECT '{id}1', '''); DROP TABLE t; -- \ 東京', -3, 12.50, 1e300, TRUE, CAST('a\b' AS BYTES), DATE '2013-01-31', TIME '05:15:00.125',
           TIMESTAMP '2013-01-01 05:15:00.000001', TIMESTAMP '2013-07-01 05:15:00', ARRAY['a"b\', 'NULL', CAST(NULL AS STRING)], MAP['k', 1], 'wild'"#
    );
    workspace.query(&format!("{table} INSERT INTO t {row}; INSERT INTO t (id) VALUES ('{id}2');"));
    assert_eq!(
        database
            .query(r#"SELECT "Say ""x""", instant, tags[1], tags[3], extra, kept FROM "Odd"."a;b" WHERE ok"#),
        [r#"'); DROP TABLE t; -- \ 東京|2013-07-01 01:15:00-04|a"b\|NULL|{"k": 1}|7"#]
    );
    assert_eq!(
        workspace.query(&format!("{table} SELECT * FROM t")),
        [workspace.query(&row).remove(0), format!("{id}2,,,,,,,,,,,,,")]
    );
    assert_eq!(workspace.query(&format!("{table} SELECT COUNT(*) FROM t")), ["2"]);

    let attempt = |from: &str, to: &str| {
        workspace.try_query(&format!("{} INSERT INTO t (id) VALUES ('{id}3')", table.replace(from, to)))
    };
    attempt("a;b", "absent").assert_fails(1, &["has no table"]);
    attempt("camelCase", "camel_case")
        .assert_fails(1, &["no column `camel_case`; the nearest is `camelcase`"]);
    attempt(PASSWORD, "mistaken").assert_fails(1, &["password authentication failed"]);
    workspace
        .try_query(&format!(
            "CREATE TABLE t (kept INT PRIMARY KEY NOT ENFORCED) WITH ({}); INSERT INTO t VALUES (1)",
            database.table(r#""Odd"."a;b""#)
        ))
        .assert_fails(1, &["no unique index"]);
    attempt("jdbc:postgresql", "jdbc:oracle").assert_fails(2, &["only PostgreSQL and MySQL are supported"]);
    attempt("'table-name'", "'lookup.cache.max-row' = '1', 'table-name'")
        .assert_fails(2, &["did you mean 'lookup.cache.max-rows'?"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_row_that_breaks_a_constraint_goes_to_the_dead_letters() {
    let database = Database::start();
    let workspace = Workspace::empty();
    database.query("CREATE TABLE t (id int PRIMARY KEY, n bigint CHECK (n <> 2), s varchar(3))");
    workspace.write("in.csv", "1,1,a\n2,2,b\n3,1,long\n4,1,d\n");
    let tables = format!(
        "CREATE TABLE src (id INT, n BIGINT, s STRING) WITH ('connector' = 'filesystem', 'path' = 'in.csv', 'format' = 'csv');
         CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n BIGINT, s STRING) WITH ({});
         CREATE TABLE dead (`position` STRING, payload STRING) WITH ('connector' = 'filesystem', 'path' = 'dead', 'format' = 'json');",
        database.table("t")
    );
    workspace
        .try_query(&format!("{tables} INSERT INTO t SELECT * FROM src"))
        .assert_fails(1, &["refuses a row", "t_n_check"]);
    for query in ["SELECT * FROM src", "SELECT id + 10, SUM(n), MAX(s) FROM src GROUP BY id + 10"] {
        let outcome = workspace
            .try_query(&format!("{tables} SET 'errors.dead-letter-table' = 'dead'; INSERT INTO t {query}"));
        assert_eq!((outcome.status, &outcome.report["bad_rows"]), (Some(0), &2.into()), "{}", outcome.stderr);
    }
    assert_eq!(database.query("SELECT id FROM t ORDER BY id"), ["1", "4", "11", "14"]);
    assert_eq!(
        committed(&workspace.path("dead")),
        [
            r#"{"position":"in.csv, line 2","payload":"2,2,b"}"#,
            r#"{"position":"in.csv, line 3","payload":"3,1,long"}"#,
            r#"{"position":null,"payload":"{\"id\":12,\"n\":2,\"s\":\"b\"}"}"#,
            r#"{"position":null,"payload":"{\"id\":13,\"n\":1,\"s\":\"long\"}"}"#,
        ]
    );
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn lookups_see_the_table_as_it_is_or_as_it_was_cached() {
    let mut database = Database::start();
    database.query(
        "CREATE TABLE planes (id smallint, seats int); INSERT INTO planes VALUES (1, 100), (2, 200), (2, 20)",
    );
    let options = database.table("planes");
    let lookup = "planes FOR SYSTEM_TIME AS OF f.now AS p ON f.plane = p.id";
    let script = |more: &str, query: &str| {
        format!(
            "CREATE TABLE flights (plane BIGINT, now AS PROCTIME()) WITH ('connector' = 'stdin', 'format' = 'csv');
             CREATE TABLE planes (id INT, seats INT, known AS TRUE) WITH ({options}{more}); {query}"
        )
    };
    for (join, expected) in [
        (format!("JOIN {lookup}"), "1,100,true 2,20,true 2,200,true"),
        (format!("LEFT JOIN {lookup}"), ",, 1,100,true 2,20,true 2,200,true 99999999999,,"),
        (format!("LEFT JOIN {lookup} AND p.seats > f.plane * 99 + 1"), ",, 1,, 2,200,true 99999999999,,"),
        (format!("JOIN {lookup} AND p.seats = 20 WHERE p.known"), "2,20,true"),
    ] {
        let mut job =
            Job::new(&script("", &format!("SELECT plane, seats, known FROM flights f {join}"))).start();
        job.send("1\n2\n\"\"\n99999999999\n");
        assert_eq!(job.finish().sorted_rows().join(" "), expected, "{join}");
    }

    let query = format!(
        "SET 'parallelism.default' = '8'; SET 'optimizer.policy' = 'off'; SELECT seats FROM flights f JOIN {lookup}"
    );
    let [mut fresh, mut cached] =
        [", 'lookup.max-connections' = '2'", ", 'lookup.max-connections' = '1', 'lookup.cache' = 'PARTIAL'"]
            .map(|more| Job::new(&script(more, &query)).arguments("--format jsonl").start());
    let mut look_up = |times| {
        [&mut fresh, &mut cached].map(|job| {
            let answers = (0..times).map(|_| {
                job.send("1\n");
                job.line()
            });
            Vec::from_iter(answers).remove(times - 1)
        })
    };
    assert_eq!(look_up(10), [r#"{"seats":100}"#; 2]);
    wait_until("three connections", || {
        database.query("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'isobar'") == ["3"]
    });
    database.query("UPDATE planes SET seats = 101 WHERE id = 1; CHECKPOINT");
    database.crash();
    database.restart();
    assert_eq!(look_up(1), [r#"{"seats":101}"#, r#"{"seats":100}"#]);
    for job in [fresh, cached] {
        assert_eq!(job.finish().status, Some(0));
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_url_decides_whether_the_servers_certificate_is_checked() {
    let workspace = Workspace::empty();
    let identity = rcgen::generate_simple_self_signed([LOOPBACK.to_owned()]).unwrap();
    let database = Database::start_with(&[
        ("server.crt", &identity.cert.pem()),
        ("server.key", &identity.signing_key.serialize_pem()),
    ]);
    workspace.write("authority.pem", &identity.cert.pem());
    database.query("CREATE VIEW own AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
    let script = |query| {
        let options = database.table("own").replace(&database.url(), &format!("{}?{query}", database.url()));
        format!("CREATE TABLE t (ssl BOOLEAN) WITH ({options}); SELECT * FROM t")
    };
    assert_eq!(workspace.query(&script("sslmode=disable")), ["false"]);
    assert_eq!(workspace.query(&script("sslmode=require")), ["true"]);
    assert_eq!(workspace.query(&script("sslmode=verify-full&sslrootcert=authority.pem")), ["true"]);
    workspace.try_query(&script("ssl=true")).assert_fails(1, &["certificate"]);
    workspace
        .write("other.pem", &rcgen::generate_simple_self_signed([LOOPBACK.to_owned()]).unwrap().cert.pem());
    assert_eq!(workspace.query(&script("sslmode=require&sslrootcert=authority.pem")), ["true"]);
    workspace.try_query(&script("sslmode=require&sslrootcert=other.pem")).assert_fails(1, &["certificate"]);
    let unnamed = workspace.try_query(&script("sslmode=verify-ca"));
    assert!(
        unnamed.status != Some(0) && unnamed.stderr.contains("name the server's authority"),
        "{unnamed:?}"
    );
}
