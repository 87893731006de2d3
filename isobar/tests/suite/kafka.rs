//! What the `kafka` and `upsert-kafka` connectors read and write, against a real broker.

mod defaults;
mod resuming;
mod tokens;

use nix::sys::signal::Signal;
use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::kafka::{Broker, text};
use crate::harness::process::wait_until;
use crate::harness::services::{LOOPBACK, free_port};
use crate::harness::workspace::Workspace;

const TO_THE_END: &str = "'scan.bounded.mode' = 'latest-offset'";

/// Starting a broker takes long, so one serves all of these.
#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tables_on_topics() {
    let broker = Broker::start();
    for check in [
        a_table_starts_and_stops_where_it_is_told,
        keys_and_metadata_are_written_and_read,
        keys_go_to_the_partitions_that_java_would_choose,
        every_good_message_arrives_among_bad_ones,
        only_committed_messages_are_read,
        upserts_keep_the_last_row_of_each_key,
        windows_close_when_the_other_partitions_are_idle_and_new_ones_are_found,
        an_offset_that_has_aged_out_fails_the_job_or_follows_the_policy,
        a_message_that_is_too_large_is_a_bad_row,
    ] {
        check(&broker, &mut Workspace::empty());
    }
}

fn a_table_starts_and_stops_where_it_is_told(broker: &Broker, workspace: &mut Workspace) {
    broker.create("range", 2);
    let values = ["0", "1", "2", "3", "10", "11", "12", "13"];
    broker.send_records(values.iter().zip(0..).map(|(value, index)| {
        BaseRecord::to("range")
            .partition(index / 4)
            .timestamp(1_000_000_000_000 + i64::from(index % 4))
            .payload(value.as_bytes())
    }));
    let script = |options: &str| {
        format!(
            "CREATE TABLE t (n INT) WITH ('connector' = 'kafka', {}, 'format' = 'csv', {options}); SELECT n FROM t",
            broker.topic("range")
        )
    };
    let group = "'properties.group.id' = 'g'";
    let earliest = "'scan.startup.mode' = 'earliest-offset'";
    workspace
        .try_query(&script(&format!("{group}, {TO_THE_END}")))
        .assert_fails(1, &["no offset for partition 0", "auto.offset.reset"]);
    for (options, expected) in [
        (format!("'scan.startup.mode' = 'latest-offset', {TO_THE_END}"), ""),
        (
            format!(
                "'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '1000000000003', {TO_THE_END}"
            ),
            "13 3",
        ),
        (
            format!(
                "{earliest}, 'scan.bounded.mode' = 'timestamp', 'scan.bounded.timestamp-millis' = '1000000000001'"
            ),
            "0 10",
        ),
        (
            format!(
                "'scan.startup.mode' = 'specific-offsets', 'scan.startup.specific-offsets' = 'partition:0,offset:3;partition:1,offset:2', {TO_THE_END}"
            ),
            "12 13 3",
        ),
        (
            format!(
                "{group}, 'properties.auto.offset.reset' = 'earliest', 'scan.bounded.mode' = 'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:1;partition:1,offset:3'"
            ),
            "0 10 11 12",
        ),
    ] {
        assert_eq!(workspace.query(&script(&options)).join(" "), expected, "{options}");
    }
    let by_pattern = script(&format!("{earliest}, {TO_THE_END}"))
        .replace("'topic' = 'range'", "'topic-pattern' = 'r.n.e'");
    assert_eq!(workspace.query(&by_pattern).len(), 8);
    workspace
        .try_query(&script(earliest).replace("'range'", "'rnage'"))
        .assert_fails(1, &["has no topic 'rnage'"]);
}

fn keys_and_metadata_are_written_and_read(broker: &Broker, workspace: &mut Workspace) {
    broker.create("meta", 1);
    let table = format!(
        "CREATE TABLE t (k_id INT, name STRING, sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA,
           `offset` BIGINT METADATA VIRTUAL, place INT METADATA FROM 'partition' VIRTUAL, topic STRING METADATA VIRTUAL)
         WITH ({}, {TO_THE_END}, 'key.format' = 'json', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_', 'value.format' = 'raw',
           'value.fields-include' = 'EXCEPT_KEY');",
        broker.table("meta")
    );
    workspace.query(&format!("{table} INSERT INTO t VALUES (7, 'née', TIMESTAMP '2013-01-01 05:15:00.120', MAP['h', CAST('x' AS BYTES)])"));
    let written = broker.messages("meta").remove(0);
    assert_eq!((text(written.key()), text(written.payload())), (r#"{"id":7}"#.into(), "née".into()));
    assert_eq!(
        (written.timestamp().to_millis(), written.headers().unwrap().get(0).value),
        (Some(1_357_017_300_120), Some(&b"x"[..]))
    );
    let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("y") });
    broker.send_records([BaseRecord::to("meta")
        .timestamp(1_357_017_301_000)
        .headers(headers)
        .payload(&b"bare"[..])]);
    assert_eq!(
        workspace.query(&format!(
            "{table} SELECT `offset`, place, topic, k_id, name, sent, CAST(headers['h'] AS STRING) FROM t"
        )),
        ["0,0,meta,7,née,2013-01-01 05:15:00.120,x", "1,0,meta,,bare,2013-01-01 05:15:01.000,y"]
    );
}

fn keys_go_to_the_partitions_that_java_would_choose(broker: &Broker, workspace: &mut Workspace) {
    // What `Utils.murmur2` gives in Kafka's own tests.
    let hashes = [
        ("21", -973_932_308),
        ("foobar", -790_332_482),
        ("a-little-bit-long-string", -985_981_536),
        ("abc", 479_470_107),
    ];
    broker.create("keyed", 7);
    workspace.query(&format!(
        "CREATE TABLE t (k STRING) WITH ({}, 'format' = 'raw', 'key.format' = 'raw', 'key.fields' = 'k'); INSERT INTO t VALUES {}",
        broker.table("keyed"),
        hashes.map(|(key, _)| format!("('{key}')")).join(", ")
    ));
    let messages = broker.messages("keyed");
    for (key, hash) in hashes {
        assert_eq!(
            messages.iter().find(|message| text(message.key()) == key).unwrap().partition(),
            (hash & i32::MAX) % 7,
            "{key}"
        );
    }
}

fn every_good_message_arrives_among_bad_ones(broker: &Broker, workspace: &mut Workspace) {
    broker.create("mixed", 1);
    let kinds: [&[u8]; 6] = [
        b"{\"n\": 1}",
        b"{\"n\": 2, \"s\": \"cut",
        b"{\n  \"n\": 3\n}",
        b"{\"n\": 4, \"s\": \"\xe2\x82\"}",
        b"[{\"n\": 5}, {\"n\": 6}]",
        b"",
    ];
    broker.send("mixed", 0, kinds.iter().cycle().take(600));
    broker.send_records([BaseRecord::to("mixed")]);
    let table = |more| {
        format!(
            "CREATE TABLE t (n INT) WITH ({}, {TO_THE_END}, 'value.format' = 'json'{more});",
            broker.table("mixed")
        )
    };
    let advice = "set 'value.json.ignore-parse-errors' = 'true'";
    workspace
        .try_query(&(table("") + "SELECT n FROM t"))
        .assert_fails(1, &["mixed, partition 0, offset 1: the JSON is wrong", advice]);
    for rows in [1, 7, 1000] {
        let script = table(", 'value.json.ignore-parse-errors' = 'true'")
            + &format!("SET 'batch.rows' = '{rows}'; SELECT COUNT(*), SUM(n) FROM t");
        let outcome = workspace.try_query(&script);
        assert_eq!((outcome.rows(), &outcome.report["bad_rows"]), (vec!["400,1500"], &200.into()));
    }
    broker.create("dead", 1);
    workspace.query(&format!(
        "{} CREATE TABLE dead (`position` STRING, payload BYTES) WITH ({}, 'key.format' = 'raw', 'key.fields' = 'position',
           'value.format' = 'raw', 'value.fields-include' = 'EXCEPT_KEY');
         SET 'errors.dead-letter-table' = 'dead'; SELECT n FROM t",
        table(""),
        broker.table("dead")
    ));
    let dead = broker.messages("dead");
    assert_eq!(
        (dead.len(), text(dead[1].key()), dead[1].payload()),
        (200, "mixed, partition 0, offset 3".into(), Some(kinds[3]))
    );
}

fn only_committed_messages_are_read(broker: &Broker, workspace: &mut Workspace) {
    broker.create("transactions", 1);
    let producer: BaseProducer = broker.config().set("transactional.id", "t").create().unwrap();
    let timeout = std::time::Duration::from_secs(60);
    producer.init_transactions(timeout).unwrap();
    for (value, commits) in [("1", true), ("2", false), ("3", true), ("4", false)] {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<(), _>::to("transactions").payload(value)).unwrap();
        producer.flush(timeout).unwrap();
        if commits { producer.commit_transaction(timeout) } else { producer.abort_transaction(timeout) }
            .unwrap();
    }
    let table = format!(
        "CREATE TABLE t (n INT) WITH ({}, {TO_THE_END}, 'format' = 'csv');",
        broker.table("transactions")
    );
    assert_eq!(workspace.query(&(table + "SELECT n FROM t")), ["1", "3"]);
}

fn upserts_keep_the_last_row_of_each_key(broker: &Broker, workspace: &mut Workspace) {
    broker.create("counts", 3);
    let table = format!(
        "CREATE TABLE counts (word STRING PRIMARY KEY NOT ENFORCED, n BIGINT)
         WITH ('connector' = 'upsert-kafka', {}, {TO_THE_END}, 'key.format' = 'raw', 'value.format' = 'json');",
        broker.topic("counts")
    );
    workspace.write("words.txt", "rain\nsun\nrain\nfog\nsun\nsun\n");
    let words = "CREATE TABLE words (word STRING) WITH ('connector' = 'filesystem', 'path' = 'words.txt', 'format' = 'raw');";
    workspace.query(&format!(
        "{table} {words} SET 'batch.rows' = '1'; INSERT INTO counts SELECT word, COUNT(*) FROM words GROUP BY word HAVING COUNT(*) < 3"
    ));
    let last = broker.messages("counts").into_iter().rfind(|message| text(message.key()) == "sun").unwrap();
    assert_eq!(last.payload(), None);
    assert_eq!(workspace.query(&format!("{table} SELECT * FROM counts")), ["fog,1", "rain,2"]);
    assert_eq!(
        workspace.query(&format!("{table} SET 'batch.rows' = '1'; SELECT COUNT(*), SUM(n) FROM counts")),
        ["2,3"]
    );
    broker.send("counts", 0, [r#"{"n": 1}"#]);
    workspace
        .try_query(&format!("{table} SELECT * FROM counts"))
        .assert_fails(1, &["the message has no key"]);
}

fn windows_close_when_the_other_partitions_are_idle_and_new_ones_are_found(
    broker: &Broker,
    workspace: &mut Workspace,
) {
    broker.create("quiet", 3);
    let send = |partition, seconds: &[u32]| {
        broker.send("quiet", partition, seconds.iter().map(|second| format!("2013-01-01 00:00:{second:02}")))
    };
    send(0, &[1, 2, 15]);
    workspace.write("job.sql", &format!(
        "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ({}, 'format' = 'csv',
           'scan.watermark.idle-timeout' = '500 ms', 'scan.topic-partition-discovery.interval' = '100 ms');
         SELECT SECOND(window_start) AS s, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND))
         GROUP BY window_start, window_end",
        broker.table("quiet")
    ));
    let job = workspace.listen("run job.sql --format jsonl --set parallelism.default=5");
    assert_eq!(job.wait_for_log(r#"{"s":0,"#), r#""n":2}"#);
    // A partition that returns with an old row does not open its window again.
    send(1, &[3, 16]);
    workspace.wait_for_report("job", "the late row", |report| report["late_rows"] == 1);
    broker.grow("quiet", 4);
    send(3, &[17, 25]);
    assert_eq!(job.wait_for_log(r#"{"s":10,"#), r#""n":3}"#);
    assert_eq!(job.log().matches(r#"{"s":0,"#).count(), 1);
}

fn an_offset_that_has_aged_out_fails_the_job_or_follows_the_policy(
    broker: &Broker,
    workspace: &mut Workspace,
) {
    broker.create("aging", 1);
    broker.send("aging", 0, ["1", "2"]);
    let script = |more| {
        format!(
            "CREATE TABLE t (n INT) WITH ({}, 'format' = 'csv'{more}); SELECT n FROM t",
            broker.table("aging")
        )
    };
    let run = "run job.sql --state-dir state --format jsonl";
    workspace.write("job.sql", &script(""));
    let mut job = workspace.start(run);
    job.wait_for_log(r#"{"n":2"#);
    job.signal(Signal::SIGTERM);
    assert_eq!(job.wait_to_exit(), Some(0));
    broker.send("aging", 0, ["3", "4", "5"]);
    broker.delete_before("aging", 0, 4);
    workspace
        .run(run)
        .assert_fails(1, &["does not have offset 2 of partition 0 of 'aging'", "auto.offset.reset"]);
    workspace.write("job.sql", &script(", 'properties.auto.offset.reset' = 'earliest'"));
    let job = workspace.start(run);
    job.wait_for_log(r#"{"n":5"#);
    assert_eq!(job.log().matches(r#"{"n":"#).count(), 1);
}

fn a_message_that_is_too_large_is_a_bad_row(broker: &Broker, workspace: &mut Workspace) {
    broker.create("small", 1);
    let script = format!(
        "CREATE TABLE t (s STRING) WITH ({}, 'format' = 'raw', 'properties.max.request.size' = '1000', 'sink.delivery-guarantee' = 'exactly-once');
         CREATE TABLE dead (cause STRING) WITH ('connector' = 'filesystem', 'path' = 'dead', 'format' = 'raw');
         INSERT INTO t SELECT REPEAT('x', n) FROM (VALUES (1), (2000), (3)) AS v (n);",
        broker.table("small")
    );
    workspace.try_query(&script).assert_fails(1, &["a message of 2000 bytes is too large"]);
    workspace.query(&(script + "SET 'errors.dead-letter-table' = 'dead';"));
    assert_eq!(broker.values("small"), ["x", "xxx"]);
    let dead_letters = crate::harness::workspace::committed(&workspace.path("dead"));
    assert!(matches!(&dead_letters[..], [only] if only.contains("too large")));
}

#[test]
#[ignore = "needs the services that scripts/test installs"]
fn tls_and_sasl_take_the_properties_of_javas_client_and_a_broker_that_is_down_is_waited_for() {
    let mut workspace = Workspace::empty();
    let port = free_port();
    let identity = rcgen::generate_simple_self_signed([LOOPBACK.to_owned()]).unwrap();
    workspace.write("broker.pem", &(identity.signing_key.serialize_pem() + &identity.cert.pem()));
    workspace.write("authority.pem", &identity.cert.pem());
    let module = "org.apache.kafka.common.security";
    let settings = format!(
        "ssl.keystore.type=PEM\nssl.keystore.location={}\nsasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512\n\
         listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL\n\
         listener.name.sasl_ssl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_etl=\"only-for-tests\";\n\
         listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;",
        workspace.path("broker.pem").display()
    );
    let scram = ["--add-scram", "SCRAM-SHA-512=[name=etl,password=only-for-tests]"];
    let mut broker = Broker::start_with(&format!(",SASL_SSL://{LOOPBACK}:{port}"), &settings, &scram);
    broker.create("guarded", 1);
    workspace.set("ISOBAR_SECRET_KAFKA", "only-for-tests");
    let table = |mechanism: &str, login: &str, password: &str| {
        format!(
            "CREATE TABLE t (n INT) WITH ('connector' = 'kafka', 'topic' = 'guarded', 'format' = 'csv', {TO_THE_END},
               'scan.startup.mode' = 'earliest-offset', 'properties.bootstrap.servers' = '{LOOPBACK}:{port}',
               'properties.security.protocol' = 'SASL_SSL', 'properties.sasl.mechanism' = '{mechanism}',
               'properties.ssl.truststore.type' = 'PEM', 'properties.ssl.truststore.location' = 'authority.pem',
               'properties.sasl.jaas.config' = '{module}.{login} required username=\"etl\" password=\"{password}\";');"
        )
    };
    let plain = table("PLAIN", "plain.PlainLoginModule", "${ISOBAR_SECRET_KAFKA}");
    let scram = table("SCRAM-SHA-512", "scram.ScramLoginModule", "only-for-tests");
    workspace.query(&format!("{plain} INSERT INTO t VALUES (1)"));
    assert_eq!(workspace.query(&format!("{scram} SELECT n FROM t")), ["1"]);
    for statement in ["SELECT n FROM t", "INSERT INTO t VALUES (2)"] {
        let refused =
            workspace.try_query(&(table("PLAIN", "plain.PlainLoginModule", "mistaken") + statement));
        refused.assert_fails(1, &["Authentication failed", "check the user"]);
        assert!(!refused.stderr.contains("mistaken"));
    }
    workspace
        .write("other.pem", &rcgen::generate_simple_self_signed([LOOPBACK.to_owned()]).unwrap().cert.pem());
    workspace
        .try_query(&format!("{} SELECT n FROM t", plain.replace("authority.pem", "other.pem")))
        .assert_fails(1, &["certificate verify failed"]);

    broker.service.process = None;
    workspace.write("writer.sql", &format!("{plain} INSERT INTO t VALUES (3)"));
    workspace.write("job.sql", &format!("{} SELECT n FROM t", plain.replace(&format!("{TO_THE_END},"), "")));
    let mut writer = workspace.start("run writer.sql");
    let reader = workspace.listen("run job.sql --format jsonl");
    workspace.wait_for_trouble(Some("does not answer"));
    writer.wait_for_log("t waits and tries again: Kafka at");
    broker.service.restart();
    assert_eq!(writer.wait_to_exit(), Some(0));
    wait_until("the row", || reader.log().contains(r#"{"n":3}"#));
    workspace.wait_for_trouble(None);
}

#[test]
fn wrong_options_are_refused_before_anything_runs() {
    let workspace = Workspace::empty();
    let usual = "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1', 'format' = 'json'";
    let reads = format!("{usual}, 'scan.startup.mode' = 'latest-offset'");
    for (columns, options, statement, message) in [
        (
            "",
            format!("{usual}, 'scan.startup.mod' = 'latest-offset', 'properties.group.id' = 'g'"),
            "SELECT * FROM t",
            "did you mean 'scan.startup.mode'?",
        ),
        (
            "",
            format!("{reads}, 'properties.plugin.library.paths' = 'x'"),
            "SELECT * FROM t",
            "the nearest is 'properties.",
        ),
        ("", usual.to_owned(), "SELECT * FROM t", "name it in 'properties.group.id'"),
        (
            "",
            format!("{usual}, 'scan.startup.mode' = 'timestamp'"),
            "SELECT * FROM t",
            "'scan.startup.timestamp-millis'",
        ),
        (
            "",
            format!("{reads}, 'properties.compression.type' = 'rar'"),
            "SELECT * FROM t",
            "'properties.compression.type' is wrong",
        ),
        (
            "",
            format!("{reads}, 'properties.ssl.truststore.location' = 'trust.jks'"),
            "SELECT * FROM t",
            "keytool -list -rfc",
        ),
        (
            "",
            format!("{reads}, 'key.format' = 'json', 'key.fields' = 'm'"),
            "SELECT * FROM t",
            "names of the table's columns",
        ),
        ("", format!("{reads}, 'connector' = 'upsert-kafka'"), "SELECT * FROM t", "needs a PRIMARY KEY"),
        (", m INT METADATA", reads.clone(), "SELECT * FROM t", "Kafka has no METADATA 'm'"),
        (
            ", `offset` BIGINT METADATA",
            reads.clone(),
            "INSERT INTO t VALUES (1, 2)",
            "declare `offset` VIRTUAL",
        ),
        ("", reads.clone(), "INSERT INTO t SELECT MAX(n) FROM t", "the query updates its rows"),
    ] {
        workspace
            .try_query(&format!("CREATE TABLE t (n INT{columns}) WITH ({options}); {statement}"))
            .assert_fails(2, &[message]);
    }
}
