//! `kafka` and `upsert-kafka`: the options that reading and writing share.
//!
//! The `source` reads each `partition` from where the `range` of its options says, while a `survey` watches
//! the topics grow. The `sink` writes through an [outlet](crate::outlet). The `layout` tells which columns are
//! in a message's key, value and `metadata`, and `client` turns Java's properties into librdkafka's, whose
//! errors the `listener` judges. `admin` asks for a topic's id and limits.

mod admin;
mod client;
mod layout;
mod listener;
mod metadata;
mod partition;
mod range;
mod sink;
mod source;
mod survey;

use std::time::Duration;

use isobar_dataflow::{Identity, Operator, SinkPlan, SourcePlan, TableSpec};
use isobar_types::Field;
use serde::{Deserialize, Serialize};

use crate::options::error;
use crate::outlet::{Outbox, SinkMode};
use crate::{Options, Planned};
use client::Client;
use layout::Layout;
use range::Range;
pub use sink::open as open_sink;
pub use source::KafkaSource;

pub const KIND: &str = "kafka";
pub const UPSERT: &str = "upsert-kafka";
/// The kinds of its operators.
pub const SOURCE: &str = "kafka-source";
pub const SINK: &str = "kafka-sink";

pub const SECRETS: &[&str] = &[
    "sasl.jaas.config",
    "sasl.password",
    "ssl.key.password",
    "ssl.keystore.password",
    "ssl.keystore.key",
    "ssl.truststore.password",
];

const DEFAULT_PREFIX: &str = "isobar";
const DISCOVERY: Duration = Duration::from_secs(10);
/// How long the changes to an upsert table wait for a checkpoint, unless the table says.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Parameters {
    client: Client,
    topics: Topics,
    columns: Vec<Field>,
    layout: Layout,
    range: Range,
    /// How often to look for new partitions, if at all.
    discovery: Option<Duration>,
    /// Whether offsets are committed to the group.
    commits: bool,
    /// Starts each transaction's id, if output is exactly once.
    transaction_prefix: Option<String>,
    partitioner: Partitioner,
}

#[derive(Serialize, Deserialize)]
enum Topics {
    Named(Vec<String>),
    /// A regular expression for a whole name.
    Matching(String),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Partitioner {
    Default,
    Fixed,
    RoundRobin,
}

pub fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    let parameters = Parameters::plan(table, Some(wanted), options)?;
    parameters.range.check_group(&parameters.client)?;
    let topics = match &parameters.topics {
        Topics::Named(names) => format!("the Kafka topic {}", names.join(", ")),
        Topics::Matching(pattern) => format!("the Kafka topics that match {pattern}"),
    };
    Ok(SourcePlan {
        operator: Operator::new(SOURCE, &parameters),
        description: format!("read {topics} as {}", parameters.layout.value.name()),
        identity: match &parameters.topics {
            Topics::Named(names) => Identity::Topics(names.clone()),
            Topics::Matching(pattern) => Identity::TopicPattern(pattern.clone()),
        },
        bounded: parameters.range.is_bounded(),
        backlogged: parameters.range.is_bounded(),
        exclusive: None,
    })
}

pub fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, None, options)?;
    let topic = match &parameters.topics {
        Topics::Named(names) if names.len() == 1 => format!("the Kafka topic {}", names[0]),
        _ => return Err(error("topic", "a table that is written needs one 'topic'".into())),
    };
    let Layout { value, upserts, .. } = &parameters.layout;
    for format in parameters.layout.key.iter().chain([value]) {
        format.check_writing().map_err(|why| error("", why))?;
    }
    let is_exact = parameters.transaction_prefix.is_some();
    // A replay may skip a row that was written before the crash, and would then never delete it.
    let waives_guarantee = ["sink.delivery-guarantee", "sink.semantic"]
        .iter()
        .any(|key| options.text(key).is_some_and(|it| it.eq_ignore_ascii_case("none")));
    let waits_for_checkpoint = *upserts && table.updating && !waives_guarantee;
    let patience =
        options.duration("sink.buffer-flush.interval")?.filter(|it| !it.is_zero()).unwrap_or(FLUSH_INTERVAL);
    let mode = SinkMode {
        key: upserts.then(|| table.key.clone()),
        is_deferred: is_exact || waits_for_checkpoint,
        patience: (!is_exact).then_some(patience),
    };
    let description = format!(
        "write {topic} as {}, {}",
        value.name(),
        if is_exact { "exactly once" } else { "at least once" }
    );
    Ok(SinkPlan {
        identity: Some(Outbox::identity(&topic, table)),
        append_only: !upserts && !value.takes_changes(),
        upserts: *upserts,
        waits: true,
        ..SinkPlan::stateless(Operator::new(SINK, &(&parameters, mode)), &description)
    })
}

/// The same source, which leaves its group's offsets alone.
pub fn without_commits(source: &Operator) -> Option<Operator> {
    Some(Operator::new(
        SOURCE,
        &Parameters { commits: false, ..serde_json::from_str(&source.parameters).ok()? },
    ))
}

impl Parameters {
    /// One table may be both read and written, so each way takes the other's options. A sink wants every column.
    fn plan(table: &TableSpec, wanted: Option<&[usize]>, options: &mut Options) -> Planned<Self> {
        let upserts = options.required("connector")? == UPSERT;
        let (topics, client) = (Topics::plan(options)?, Client::plan(options)?);
        let first_topic = if let Topics::Named(names) = &topics { &names[0] } else { "" };
        let layout = Layout::plan(table, wanted, upserts, first_topic, options)?;
        let range = Range::plan(upserts, options)?;
        let discovery = options.duration("scan.topic-partition-discovery.interval")?.unwrap_or(DISCOVERY);
        let guarantees = [("at-least-once", false), ("exactly-once", true), ("none", false)];
        let exactly_once = options
            .choice("sink.delivery-guarantee", &guarantees)?
            .or(options.choice("sink.semantic", &guarantees)?);
        let prefix = options.text("sink.transactional-id-prefix").unwrap_or(DEFAULT_PREFIX);
        let partitioners = [
            ("default", Partitioner::Default),
            ("fixed", Partitioner::Fixed),
            ("round-robin", Partitioner::RoundRobin),
        ];
        options.ignore(&["scan.parallelism", "sink.parallelism", "sink.transaction-naming-strategy"]);
        options.ignore(&["sink.buffer-flush.max-rows", "sink.buffer-flush.interval"]);
        let commits = options.switch("properties.commit.offsets.on.checkpoint")?.unwrap_or(true);
        Ok(Self {
            discovery: Some(discovery).filter(|it| !it.is_zero() && !range.is_bounded()),
            commits: commits && client.group().is_some(),
            transaction_prefix: (exactly_once == Some(true)).then(|| prefix.to_owned()),
            partitioner: options.choice("sink.partitioner", &partitioners)?.unwrap_or(Partitioner::Default),
            client,
            topics,
            columns: table.columns.clone(),
            layout,
            range,
        })
    }
}

impl Topics {
    fn plan(options: &mut Options) -> Planned<Self> {
        let is_legal = |name: &String| {
            (1..250).contains(&name.len())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
        };
        let names = options.read(
            "topic",
            "names of letters, digits, '.', '_' and '-', with ';' between them",
            |list| {
                Some(Vec::from_iter(list.split(';').map(|name| name.trim().to_owned())))
                    .filter(|it| it.iter().all(is_legal))
            },
        )?;
        let pattern = options
            .read("topic-pattern", "a regular expression", |it| Self::compile(it).map(|_| it.to_owned()))?;
        match (names, pattern) {
            (Some(mut names), None) => {
                let mut seen = std::collections::HashSet::new();
                names.retain(|name| seen.insert(name.clone()));
                Ok(Self::Named(names))
            }
            (None, Some(pattern)) => Ok(Self::Matching(pattern)),
            (Some(_), Some(_)) => {
                Err(error("topic-pattern", "give 'topic' or 'topic-pattern', and not both".into()))
            }
            (None, None) => {
                Err(error("topic", "the table needs the option 'topic'; add it to WITH (…)".into()))
            }
        }
    }

    fn compile(pattern: &str) -> Option<regex::Regex> {
        regex::Regex::new(&format!("^(?:{pattern})$")).ok()
    }
}
