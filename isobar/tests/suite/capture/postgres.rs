//! `postgres-cdc`, against a real server. Each job copies a table into another of the same server.

use nix::sys::signal::Signal;

use super::{assert_fails, assert_no_value_goes_back, start, stop, wait_for_copy};
use crate::harness::database::{Database, PASSWORD};
use crate::harness::process::{Process, wait_until};
use crate::harness::workspace::{Workspace, has_read};

/// Text that is too large for its row, even when it is compressed.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)";

/// A table with the key `id`, and the job that copies it.
struct Copying<'a> {
    database: &'a Database,
    name: &'a str,
    workspace: Workspace,
    script: String,
}

impl<'a> Copying<'a> {
    /// The table has been made. The job declares these columns besides its key.
    fn new(database: &'a Database, name: &'a str, columns: &str) -> Self {
        database.query(&format!("CREATE TABLE {name}_copy (LIKE {name}, PRIMARY KEY (id))"));
        let script = format!(
            "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, {columns}) WITH ({});
             CREATE TABLE copy WITH ({}) LIKE t (EXCLUDING OPTIONS); INSERT INTO copy SELECT * FROM t",
            database.captured(name),
            database.table(&format!("{name}_copy"))
        );
        Self { database, name, workspace: Workspace::empty(), script }
    }

    /// A new table with one row, and a job that has copied it.
    fn started(database: &'a Database, name: &'a str) -> (Self, Process) {
        database.query(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, n int); INSERT INTO {name} VALUES (1, 1)"
        ));
        let mut copying = Self::new(database, name, "n INT");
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
        let Self { database, name, .. } = self;
        database.query(statements);
        let columns = database.query(&format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = '{name}_copy'::regclass AND attnum > 0"
        ));
        let rows = |table: &str| database.query(&format!("SELECT {} FROM {table}", columns.join(", ")));
        wait_for_copy(job, || rows(&format!("{name}_copy")), rows(name));
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn no_value_goes_back_between_the_snapshot_and_the_log() {
    let database = Database::start();
    let mut client = database.connect();
    assert_no_value_goes_back(&database.captured("counters"), |statement| {
        client.batch_execute(statement).unwrap()
    });
    let left = "SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication";
    assert_eq!(database.query(left), [""; 0], "a job without checkpoints leaves nothing");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn values_are_the_same_in_the_snapshot_and_in_the_log() {
    let database = Database::start();
    let values = r#"true, -32768, 0.1, 'NaN', -12345678901234567.891, 'a "b", ''東京''\', '\x00ff', '0044-03-15', '23:59:59.125',
        '1969-12-31 23:59:59.999999', '2024-03-10 02:30:00-05', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1]}', 'sad',
        '{"x,y",NULL,"NULL"}', '{{1,2},{3,NULL}}', '1 day 02:00:00', 1234.5"#;
    database.query(&format!(
        "CREATE TYPE mood AS ENUM ('sad'); ALTER DATABASE postgres SET DateStyle = 'German'; ALTER DATABASE postgres SET bytea_output = escape;
         CREATE TABLE typed (id int PRIMARY KEY, a boolean, b smallint, c real, d float8, e numeric(20, 3), \"F\" text, g bytea, h date, i time(3),
             j timestamp, k timestamptz, l uuid, m jsonb, n mood, o text[], p int[][], q interval, r money);
         INSERT INTO typed VALUES (1, {values}); INSERT INTO typed VALUES (2)"
    ));
    let columns = "a BOOLEAN, b SMALLINT, c FLOAT, d DOUBLE, e DECIMAL(20, 3), F STRING, g BYTES, h DATE, i TIME(3), j TIMESTAMP(6),
        k TIMESTAMP_LTZ(6), l STRING, m STRING, n STRING, o ARRAY<STRING>, p ARRAY<ARRAY<INT>>, q STRING, r DECIMAL(10, 2)";
    let mut copying = Copying::new(&database, "typed", columns);
    let job = copying.start();
    for statements in
        [String::new(), format!("INSERT INTO typed VALUES (3, {values}); INSERT INTO typed VALUES (4)")]
    {
        database.query(&statements);
        wait_for_copy(&job, || database.query("TABLE typed_copy"), database.query("TABLE typed"));
    }
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn large_values_and_keys_survive_updates_under_either_identity() {
    let database = Database::start();
    for (name, identity) in [("usual", "DEFAULT"), ("whole", "FULL")] {
        database.query(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, n int, body text, numbers float8[]); ALTER TABLE {name} REPLICA IDENTITY {identity};
             INSERT INTO {name} SELECT id, 0, {LARGE}, ARRAY(SELECT sin(n) FROM generate_series(1, 1000) n) FROM generate_series(1, 3) id"
        ));
        let mut copying = Copying::new(&database, name, "n INT, body STRING, numbers ARRAY<DOUBLE>");
        let job = copying.start();
        for change in [
            "",
            "UPDATE # SET n = 1",
            "UPDATE # SET id = 10 WHERE id = 1",
            "DELETE FROM # WHERE id = 2",
            "UPDATE # SET n = 2",
        ] {
            copying.change(&job, &change.replace('#', name));
        }
    }

    let mut workspace = Workspace::empty();
    let table = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT, body STRING, size AS CHAR_LENGTH(body), origin STRING METADATA FROM 'table_name')";
    let job = start(
        &mut workspace,
        &format!("{table} WITH ({}); SELECT id, n, size, origin FROM t", database.captured("usual")),
    );
    wait_until("the snapshot", || job.log().contains("+I,10,2,16000,usual"));
    database.query("UPDATE usual SET n = 3");
    wait_until("a computed column", || job.log().contains("+U,10,3,16000,usual"));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_large_value_is_fetched_only_once_its_commit_shows() {
    let database = Database::start();
    database.query(&format!(
        "CREATE TABLE slow (id int PRIMARY KEY, body text); INSERT INTO slow VALUES (1, {LARGE})"
    ));
    let mut copying = Copying::new(&database, "slow", "body STRING");
    let job = copying.start();
    copying.change(&job, "");
    let wait_for_standby = |name: &str| {
        database.query(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        database.query("SELECT pg_reload_conf()");
        database.query("CHECKPOINT");
    };
    wait_for_standby("absent");
    let mut client = database.connect();
    let update = std::thread::spawn(move || {
        client.batch_execute("SET synchronous_commit = on; UPDATE slow SET id = 10").unwrap()
    });
    copying.workspace.wait_for_trouble(Some("waits for a standby"));
    wait_for_standby("");
    update.join().unwrap();
    copying.change(&job, "");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_renamed_label_is_followed() {
    let database = Database::start();
    database.query("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE moods (id int PRIMARY KEY, m mood); INSERT INTO moods VALUES (1, 'sad')");
    let mut copying = Copying::new(&database, "moods", "m STRING");
    database.query("ALTER TABLE moods_copy ALTER m TYPE text");
    let job = copying.start();
    copying.change(&job, "");
    copying.change(&job, "ALTER TYPE mood RENAME VALUE 'sad' TO 'glum'");
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_crash_inside_a_copy_loses_and_repeats_no_row() {
    let database = Database::start();
    let (mut copying, job) = Copying::started(&database, "bulk");
    stop(job);
    database.query("COPY bulk FROM PROGRAM 'seq -f %g,0 2 6000' (FORMAT csv)");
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

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn the_slot_follows_an_idle_table_and_outlasts_a_slow_sink_and_a_crash_of_the_server() {
    let mut database = Database::start();
    database.query("ALTER DATABASE postgres SET wal_sender_timeout = '3s'");
    let (copying, job) = Copying::started(&database, "quiet");
    let end = database
        .query("CREATE TABLE other AS SELECT generate_series(1, 100000); SELECT pg_current_wal_lsn()")
        .remove(0);
    wait_until("the slot to advance", || {
        database.query(&format!("SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots")) == ["t"]
    });
    copying.workspace.wait_for_report("job", "the log that it holds", |report| {
        report["components"][0]["held_log_bytes"].is_u64()
    });
    assert!(copying.workspace.succeed("status job").contains("t holds back "));

    let sender = "SELECT active_pid FROM pg_replication_slots";
    let before = database.query(sender);
    let mut blocker = database.connect();
    blocker.batch_execute("BEGIN; LOCK quiet_copy").unwrap();
    database.query("INSERT INTO quiet SELECT n, n FROM generate_series(2, 100000) n");
    blocker.batch_execute("SELECT pg_sleep(5); COMMIT").unwrap();
    copying.change(&job, "");
    assert_eq!(database.query(sender), before);

    let Copying { workspace, .. } = copying;
    database.crash();
    workspace.wait_for_trouble(Some("PostgreSQL"));
    database.restart();
    database.query("DELETE FROM quiet WHERE id > 2");
    wait_for_copy(&job, || database.query("TABLE quiet_copy"), database.query("TABLE quiet"));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn columns_and_partitions_may_come() {
    let database = Database::start();
    database.query(
        "CREATE TABLE parted (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (10); INSERT INTO parted VALUES (1, 1), (2, 2)",
    );
    let mut copying = Copying::new(&database, "parted", "n INT");
    let job = copying.start();
    for change in [
        "",
        "CREATE TABLE middle PARTITION OF parted FOR VALUES FROM (10) TO (20); UPDATE parted SET id = 11 WHERE id = 1",
        "CREATE TABLE high (n int, id int NOT NULL); INSERT INTO high VALUES (7, 21); ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (20) TO (30)",
        "UPDATE parted SET n = n + 1",
        "ALTER TABLE parted ALTER n TYPE bigint USING n * 10",
        "ALTER TABLE parted ALTER n TYPE bigint USING n + 1",
        "ALTER TABLE parted ADD note text DEFAULT 'new'; INSERT INTO parted VALUES (3, 3, 'own')",
    ] {
        copying.change(&job, change);
    }
    stop(job);

    database.query("ALTER TABLE parted_copy ADD note text");
    copying.workspace.write("job.sql", &copying.script.replace("n INT", "n INT, note STRING"));
    let job = copying.workspace.listen("run job.sql --state-dir state --accept-partial-state");
    copying.change(&job, "");
    database.query("ALTER TABLE parted DETACH PARTITION low");
    assert_fails(job, &["a partition has been detached", "start it afresh"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn what_the_log_cannot_tell_fails_the_job() {
    let database = Database::start();
    let cases = [
        ("emptied", "TRUNCATE emptied", "truncated"),
        ("hidden", "ALTER PUBLICATION isobar_hidden DROP TABLE hidden", "publication isobar_hidden"),
        (
            "swapped",
            "CREATE TABLE new (LIKE swapped INCLUDING ALL); DROP TABLE swapped; ALTER TABLE new RENAME TO swapped",
            "another table has taken its name",
        ),
        ("narrowed", "ALTER TABLE narrowed DROP n; INSERT INTO narrowed VALUES (2)", "has lost the column n"),
    ];
    for (name, change, message) in cases {
        let (_copying, job) = Copying::started(&database, name);
        database.query(change);
        assert_fails(job, &[message]);
        assert_eq!(database.query(&format!("TABLE {name}_copy")), ["1|1"]);
    }

    let (mut copying, job) = Copying::started(&database, "renewed");
    stop(job);
    wait_until("the slot to be free", || {
        database.query("SELECT 1 FROM pg_replication_slots WHERE active").is_empty()
    });
    database.query("INSERT INTO renewed VALUES (2, 2)");
    database.query("SELECT pg_drop_replication_slot('renewed')");
    assert_fails(copying.start(), &["the slot renewed is gone"]);
    database.query("SELECT pg_create_logical_replication_slot('renewed', 'pgoutput')");
    assert_fails(copying.start(), &["has read the log up to", "gap"]);
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_table_that_cannot_be_followed_is_refused_with_the_cure() {
    let database = Database::start();
    database.query(&format!(
        "CREATE TABLE plain (id int PRIMARY KEY, n int); CREATE TABLE rekeyed (id int, n int PRIMARY KEY);
         CREATE TABLE derived (id int PRIMARY KEY, n int GENERATED ALWAYS AS (id * 2) STORED);
         CREATE TABLE nameless (LIKE plain INCLUDING ALL); ALTER TABLE nameless REPLICA IDENTITY NOTHING;
         CREATE TABLE guarded (LIKE plain INCLUDING ALL); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
         CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE streamer LOGIN REPLICATION PASSWORD '{PASSWORD}';
         GRANT SELECT ON plain, guarded TO reader, streamer; INSERT INTO plain VALUES (1, 2)"
    ));
    database.query("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
    database.query(
        "CREATE PUBLICATION \"Granted\" FOR ALL TABLES; CREATE PUBLICATION narrow FOR TABLE plain (id)",
    );
    let published = |name| format!("{}, 'debezium.publication.name' = '{name}'", database.captured("plain"));
    let script = |options: &str| {
        format!("CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ({options}); SELECT * FROM t")
    };
    let as_user = |table, user| database.captured(table).replace("'isobar'", &format!("'{user}'"));
    let cases = [
        (database.captured("absent"), "has no table"),
        (database.captured("rekeyed"), "declare the table's own"),
        (database.captured("derived"), "generated column n"),
        (database.captured("nameless"), "REPLICA IDENTITY FULL"),
        (database.captured("plain").replace(PASSWORD, "mistaken"), "password authentication failed"),
        (
            database.captured("plain").replace("'slot.name' = 'plain'", "'slot.name' = 'theirs'"),
            "the slot theirs is there for another table",
        ),
        (
            published("Granted").replace("'slot.name' = 'plain'", "'slot.name' = 'theirs'"),
            "the slot theirs is there",
        ),
        (published("narrow"), "every operation and column"),
        (as_user("guarded", "streamer"), "BYPASSRLS"),
        (as_user("plain", "reader"), "REPLICATION"),
        (as_user("plain", "streamer"), "'debezium.publication.name'"),
    ];
    let mut workspace = Workspace::empty();
    for (options, message) in cases {
        workspace.try_query(&script(&options)).assert_fails(1, &[message]);
    }
    assert_eq!(
        database.query(
            "SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication ORDER BY 1"
        ),
        ["Granted", "narrow", "theirs"]
    );
    let twice = "CREATE TABLE u LIKE t; SELECT * FROM t UNION ALL SELECT * FROM u";
    workspace
        .try_query(&script(&database.captured("plain")).replace("SELECT * FROM t", twice))
        .assert_fails(2, &["`t` already reads the slot plain"]);

    let job = start(
        &mut workspace,
        &script(&format!("{}, 'debezium.publication.name' = 'Granted'", as_user("plain", "streamer"))),
    );
    wait_until("the snapshot", || job.log().contains("+I,1,2"));
    database.query("INSERT INTO rekeyed VALUES (5, 5); INSERT INTO plain VALUES (3, 4)");
    wait_until("the change", || job.log().contains("+I,3,4"));
    assert!(!job.log().contains("+I,5,5"));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn a_job_that_is_forgotten_names_its_slot() {
    let database = Database::start();
    database.query("CREATE TABLE kept (id int PRIMARY KEY, n int); INSERT INTO kept VALUES (1, 1)");
    let Copying { mut workspace, script, .. } = Copying::new(&database, "kept", "n INT");
    workspace.write("job.sql", &script);
    let _server = workspace.listen("serve --state-dir state");
    workspace.succeed("submit job.sql");
    workspace.wait_for_report("job", "the snapshot", has_read(1));
    workspace.succeed("kill job");
    let warning = workspace.run("forget job").stderr;
    let cure = warning.split('`').nth(1).unwrap_or_else(|| panic!("{warning}"));
    wait_until("the slot to be free", || {
        database.query("SELECT 1 FROM pg_replication_slots WHERE NOT active").len() == 1
    });
    database.query(cure);
    assert_eq!(
        database.query("SELECT slot_name FROM pg_replication_slots UNION SELECT pubname FROM pg_publication"),
        [""; 0]
    );
}
