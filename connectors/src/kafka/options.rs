//! The options of `kafka` and `upsert-kafka`.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_types::option_type::{BOOLEAN, DURATION, OptionType, TEXT, count};
use regex::Regex;

use crate::{ignored, option};

/// Which of a topic's partitions a sink's row goes to.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Partitioner {
    Default,
    Fixed,
    RoundRobin,
}

/// What a sink promises after a crash.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guarantee {
    AtLeastOnce,
    ExactlyOnce,
    None,
}

/// Where reading starts or stops.
#[derive(Clone, Copy)]
pub enum Mode {
    Earliest,
    Latest,
    Group,
    Time,
    Offsets,
    Unbounded,
}

/// By partition.
pub type Offsets = BTreeMap<i32, i64>;

pub const DEFAULT_PREFIX: &str = "isobar";

const TOPIC_NAMES: OptionType<Vec<String>> =
    OptionType::Parsed("names of letters, digits, '.', '_' and '-', with ';' between them", topic_names);
const PATTERN: OptionType<String> =
    OptionType::Parsed("a regular expression", |text| whole_name_pattern(text).map(|_| text.to_owned()));
const OFFSETS: OptionType<Offsets> =
    OptionType::Parsed("a list such as 'partition:0,offset:42;partition:1,offset:7'", offsets);
const VALUE_FIELDS: OptionType<bool> = OptionType::OneOf(&[("ALL", false), ("EXCEPT_KEY", true)]);
const STARTS: OptionType<Mode> = OptionType::OneOf(&[
    ("earliest-offset", Mode::Earliest),
    ("latest-offset", Mode::Latest),
    ("group-offsets", Mode::Group),
    ("timestamp", Mode::Time),
    ("specific-offsets", Mode::Offsets),
]);
const STOPS: OptionType<Mode> = OptionType::OneOf(&[
    ("unbounded", Mode::Unbounded),
    ("latest-offset", Mode::Latest),
    ("group-offsets", Mode::Group),
    ("timestamp", Mode::Time),
    ("specific-offsets", Mode::Offsets),
]);
const GUARANTEES: OptionType<Guarantee> = OptionType::OneOf(&[
    ("at-least-once", Guarantee::AtLeastOnce),
    ("exactly-once", Guarantee::ExactlyOnce),
    ("none", Guarantee::None),
]);
const PARTITIONERS: OptionType<Partitioner> = OptionType::OneOf(&[
    ("default", Partitioner::Default),
    ("fixed", Partitioner::Fixed),
    ("round-robin", Partitioner::RoundRobin),
]);

crate::options! {
    pub fn of_table;
    /// The topics. A sink has one.
    TOPICS: Vec<String> = option("topic", TOPIC_NAMES).otherwise("required, or the next");
    /// Matches the whole names of the topics to read, and leaves out Kafka's internal ones.
    TOPIC_PATTERN: String = option("topic-pattern", PATTERN);
    /// The format of the messages' values, which is any but `parquet`.
    _ = option("format", TEXT).otherwise("required, or the next");
    /// The same, with the format's options starting with `value.`. An `upsert-kafka` table must use this one.
    VALUE_FORMAT: String = option("value.format", TEXT);
    /// `EXCEPT_KEY` leaves the key's columns out of the value.
    WITHOUT_KEY: bool = option("value.fields-include", VALUE_FIELDS).default("ALL");
    /// The format of the messages' keys, whose options start with `key.`.
    KEY_FORMAT: String = option("key.format", TEXT).otherwise("no key");
    /// The key's columns, with `;` between them. An `upsert-kafka` table has its `PRIMARY KEY` instead.
    KEY_FIELDS: String = option("key.fields", TEXT);
    /// Is taken off the names of the key's columns.
    KEY_PREFIX: String = option("key.fields-prefix", TEXT);
    /// Where to start. It counts only when there is no checkpoint, and for a name that is added to `topic`.
    START: Mode = option("scan.startup.mode", STARTS)
        .otherwise("`group-offsets`, or `earliest-offset` for `upsert-kafka`");
    /// For `timestamp`.
    START_TIME: u64 = option("scan.startup.timestamp-millis", count());
    /// For `specific-offsets`. Other partitions are read from their start.
    START_OFFSETS: Offsets = option("scan.startup.specific-offsets", OFFSETS);
    /// Where to stop.
    STOP: Mode = option("scan.bounded.mode", STOPS).default("unbounded");
    /// For `timestamp`.
    STOP_TIME: u64 = option("scan.bounded.timestamp-millis", count());
    /// For `specific-offsets`. Other partitions are read to their end.
    STOP_OFFSETS: Offsets = option("scan.bounded.specific-offsets", OFFSETS);
    /// How often to look for new partitions and topics, which are read from their start. `0` is never.
    DISCOVERY: Duration = option("scan.topic-partition-discovery.interval", DURATION).default("10 s");
    /// With `false`, no offsets are committed to the group.
    COMMITS: bool = option("properties.commit.offsets.on.checkpoint", BOOLEAN).default("true");
    /// By default, rows since the last checkpoint are written again after a crash. `none` differs only for
    /// `upsert-kafka`, whose updates it writes at once.
    GUARANTEE: Guarantee =
        option("sink.delivery-guarantee", GUARANTEES).formerly("sink.semantic").default("at-least-once");
    /// isobar adds an id of the job and the sink, so it need not be unique.
    TRANSACTION_PREFIX: String = option("sink.transactional-id-prefix", TEXT).default(DEFAULT_PREFIX);
    /// By default a key goes where Java's client would put it (murmur2). `round-robin` spreads rows that have
    /// no key evenly, and `fixed` uses partition 0.
    PARTITIONER: Partitioner = option("sink.partitioner", PARTITIONERS).default("default");
    /// How long the updates to an `upsert-kafka` table wait before the sink asks for a checkpoint.
    FLUSH_INTERVAL: Duration = option("sink.buffer-flush.interval", DURATION).otherwise("`1 s`");
    _ = ignored("sink.transaction-naming-strategy");
    _ = ignored("sink.buffer-flush.max-rows");
}

crate::options! {
    pub fn properties;
    /// The brokers to ask first.
    SERVERS: String = option("properties.bootstrap.servers", TEXT).required();
    /// Offsets are committed to this group after each checkpoint, for lag monitors and `group-offsets`. Only
    /// jobs on a server or with `--state-dir` commit them.
    _ = option("properties.group.id", TEXT);
    /// `earliest` or `latest`, for a partition that the group has no offset for, or whose offset has aged
    /// out. Otherwise either fails the job. Skipped messages are logged, and counted in `lost_rows`.
    /// librdkafka's names work too.
    _ = option("properties.auto.offset.reset", TEXT).otherwise("`none`");
    /// Flink's default is `read_uncommitted`.
    _ = option("properties.isolation.level", TEXT).otherwise("`read_committed`");
    /// `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`. There is no Kerberos.
    _ = option("properties.sasl.mechanism", TEXT);
    /// The entry's `username` and `password` are taken, or its `clientId`, `clientSecret`, `scope` and `extension_NAME`. Its
    /// module may be shaded.
    _ = option("properties.sasl.jaas.config", TEXT).secret();
    /// In place of a JAAS entry.
    _ = option("properties.sasl.username", TEXT);
    /// In place of a JAAS entry.
    _ = option("properties.sasl.password", TEXT).secret();
    /// Where `OAUTHBEARER` gets tokens for a client's credentials.
    _ = option("properties.sasl.oauthbearer.token.endpoint.url", TEXT);
    /// In place of a JAAS entry.
    _ = option("properties.sasl.oauthbearer.client.credentials.client.id", TEXT);
    /// In place of a JAAS entry.
    _ = option("properties.sasl.oauthbearer.client.credentials.client.secret", TEXT).secret();
    /// In place of a JAAS entry.
    _ = option("properties.sasl.oauthbearer.scope", TEXT);
    /// With Amazon's `IAMOAuthBearerLoginCallbackHandler`, `OAUTHBEARER` uses MSK's tokens. No class is ever run.
    _ = option("properties.sasl.login.callback.handler.class", TEXT);
    _ = ignored("properties.sasl.client.callback.handler.class");
    /// A PEM file. For a JKS or PKCS12 store, save what `keytool -list -rfc` prints.
    _ = option("properties.ssl.truststore.location", TEXT);
    /// Only `PEM`.
    _ = option("properties.ssl.truststore.type", TEXT);
    /// A PEM or PKCS12 file.
    _ = option("properties.ssl.keystore.location", TEXT);
    /// `PEM` or `PKCS12`.
    _ = option("properties.ssl.keystore.type", TEXT);
    /// Empty turns the check of the host's name off.
    _ = option("properties.ssl.endpoint.identification.algorithm", TEXT);
    /// As in Java's client.
    _ = option("properties.security.protocol", TEXT);
    /// As in Java's client.
    _ = option("properties.ssl.truststore.certificates", TEXT);
    /// As in Java's client.
    _ = option("properties.ssl.keystore.password", TEXT).secret();
    /// As in Java's client.
    _ = option("properties.ssl.keystore.certificate.chain", TEXT);
    /// As in Java's client.
    _ = option("properties.ssl.keystore.key", TEXT).secret();
    /// As in Java's client.
    _ = option("properties.ssl.key.password", TEXT).secret();
    /// As in Java's client.
    _ = option("properties.client.id", TEXT);
    /// As in Java's client.
    _ = option("properties.client.rack", TEXT);
    /// As in Java's client.
    _ = option("properties.client.dns.lookup", TEXT);
    /// As in Java's client.
    _ = option("properties.allow.auto.create.topics", TEXT);
    /// As in Java's client.
    _ = option("properties.check.crcs", TEXT);
    /// As in Java's client.
    _ = option("properties.fetch.min.bytes", TEXT);
    /// As in Java's client.
    _ = option("properties.fetch.max.bytes", TEXT);
    /// As in Java's client.
    _ = option("properties.fetch.max.wait.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.max.partition.fetch.bytes", TEXT);
    /// As in Java's client.
    _ = option("properties.linger.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.batch.size", TEXT);
    /// As in Java's client.
    _ = option("properties.compression.type", TEXT);
    /// As in Java's client.
    _ = option("properties.max.request.size", TEXT);
    /// As in Java's client.
    _ = option("properties.transaction.timeout.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.request.timeout.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.retry.backoff.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.reconnect.backoff.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.reconnect.backoff.max.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.metadata.max.age.ms", TEXT);
    /// As in Java's client.
    _ = option("properties.connections.max.idle.ms", TEXT);
    _ = ignored("properties.acks");
    _ = ignored("properties.retries");
    _ = ignored("properties.delivery.timeout.ms");
    _ = ignored("properties.enable.idempotence");
    _ = ignored("properties.max.in.flight.requests.per.connection");
    _ = ignored("properties.buffer.memory");
    _ = ignored("properties.max.block.ms");
    _ = ignored("properties.enable.auto.commit");
    _ = ignored("properties.auto.commit.interval.ms");
    _ = ignored("properties.max.poll.records");
    _ = ignored("properties.max.poll.interval.ms");
    _ = ignored("properties.session.timeout.ms");
    _ = ignored("properties.heartbeat.interval.ms");
    _ = ignored("properties.default.api.timeout.ms");
    _ = ignored("properties.send.buffer.bytes");
    _ = ignored("properties.receive.buffer.bytes");
    _ = ignored("properties.key.serializer");
    _ = ignored("properties.value.serializer");
    _ = ignored("properties.key.deserializer");
    _ = ignored("properties.value.deserializer");
    _ = ignored("properties.ssl.protocol");
    _ = ignored("properties.ssl.enabled.protocols");
    _ = ignored("properties.ssl.truststore.password").secret();
    _ = ignored("properties.client.id.prefix");
    _ = ignored("properties.register.consumer.metrics");
    _ = ignored("properties.partition.discovery.interval.ms");
    _ = ignored("properties.flink.partition-discovery.interval-millis");
}

/// `None` if it is no regular expression.
pub fn whole_name_pattern(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("^(?:{pattern})$")).ok()
}

/// Each name once, in their order.
fn topic_names(list: &str) -> Option<Vec<String>> {
    let is_legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let mut names = Vec::<String>::new();
    for name in list.split(';').map(str::trim) {
        if !(1..250).contains(&name.len()) || !name.chars().all(is_legal) {
            return None;
        }
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    Some(names)
}

fn offsets(list: &str) -> Option<Offsets> {
    let number = |text: &str, label| {
        text.trim().strip_prefix(label)?.trim().parse::<i64>().ok().filter(|number| *number >= 0)
    };
    let entry = |entry: &str| {
        let (partition, offset) = entry.split_once(',')?;
        Some((number(partition, "partition:")?.try_into().ok()?, number(offset, "offset:")?))
    };
    list.split_terminator(';').map(entry).collect()
}
