//! `kafka` and `upsert-kafka`: the options that reading and writing share.
//!
//! The `source` reads each `partition` from where the `range` of its options says, while a `monitor` watches
//! the topics grow, and asks for `offsets`. The `layout` tells which columns are in the key, the value and
//! the `metadata` of the `messages`. The `sink` writes through a [buffered sink](crate::buffered_sink).
//!
//! `client` turns Java's properties into librdkafka's, whose errors come to the `callbacks`. `admin` asks for
//! a topic's id and limits.

mod admin;
mod callbacks;
mod client;
mod layout;
mod login;
mod messages;
mod metadata;
mod monitor;
mod offsets;
mod options;
mod partition;
mod range;
mod sink;
mod source;
mod tokens;

use std::time::Duration;

use isobar_dataflow::Splitting;
use isobar_dataflow::{Changes, Identity, Operator, Registry, SinkPlan, SourcePlan, TableSpec};
use isobar_security::Sandbox;
use isobar_types::Field;
use serde::{Deserialize, Serialize};

use crate::buffered_sink::{Outbox, SinkMode};
use crate::connector::CONNECTOR;
use crate::{Connector, OptionSpec, Options, PlanSink, PlanSource, Planned, table_error};
use client::Client;
use layout::MessageLayout;
use options::{DEFAULT_PREFIX, Guarantee, Partitioner};
use range::Range;
use source::KafkaSource;

const KIND: &str = "kafka";
const UPSERT: &str = "upsert-kafka";
/// The kinds of its operators.
const SOURCE: &str = "kafka-source";
const SINK: &str = "kafka-sink";

/// How long the changes to an upsert table wait for a checkpoint, unless the table says.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

/// The two connectors.
pub enum Kafka {
    /// `kafka`, whose messages are rows or changes.
    Plain,
    /// `upsert-kafka`, whose messages replace those with their key.
    Upsert,
}

impl Connector for Kafka {
    fn name(&self) -> &'static str {
        match self {
            Self::Plain => KIND,
            Self::Upsert => UPSERT,
        }
    }

    fn options(&self) -> Vec<OptionSpec> {
        [options::of_table(), options::properties()].concat()
    }

    fn register(&self, registry: &mut Registry, sandbox: Option<&Sandbox>) {
        let [sources, sinks] = std::array::from_fn(|_| sandbox.cloned());
        registry.add_spout(SOURCE, move |table| KafkaSource::open(table, sources.as_ref()));
        registry.add_bolt(SINK, move |table| sink::open(table, sinks.as_ref()));
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan_source)
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan_sink)
    }

    fn changes(&self, _: &TableSpec) -> Option<Changes> {
        matches!(self, Self::Upsert).then_some(Changes::Upserts)
    }

    /// It leaves its group's offsets alone.
    fn read_only(&self, source: &Operator) -> Option<Operator> {
        if source.kind != SOURCE {
            return None;
        }
        let table =
            serde_json::from_str(&source.parameters).expect("invariant: the source has just been planned");
        Some(Operator::new(SOURCE, &Parameters { commits: false, ..table }))
    }
}

/// Of the source, and of the sink.
#[derive(Serialize, Deserialize)]
pub struct Parameters {
    client: Client,
    topics: Topics,
    columns: Vec<Field>,
    layout: MessageLayout,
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

fn plan_source(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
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
        splitting: Splitting::Unordered,
    })
}

fn plan_sink(table: &TableSpec, options: &mut Options) -> Planned<SinkPlan> {
    let parameters = Parameters::plan(table, None, options)?;
    let topic = match &parameters.topics {
        Topics::Named(names) if names.len() == 1 => format!("the Kafka topic {}", names[0]),
        _ => return Err(options.error(&options::TOPICS, "a table that is written needs one 'topic'")),
    };
    let MessageLayout { value, upserts, .. } = &parameters.layout;
    for format in parameters.layout.key.iter().chain([value]) {
        format.check_writing().map_err(table_error)?;
    }
    let is_exact = parameters.transaction_prefix.is_some();
    // A replay may skip a row that was written before the crash, and would then never delete it.
    let waives_guarantee = options.value(&options::GUARANTEE)? == Guarantee::None;
    let waits_for_checkpoint = *upserts && table.updating && !waives_guarantee;
    let max_wait = options
        .get(&options::FLUSH_INTERVAL)?
        .filter(|interval| !interval.is_zero())
        .unwrap_or(FLUSH_INTERVAL);
    let mode = SinkMode {
        key: upserts.then(|| table.key.clone()),
        is_deferred: is_exact || waits_for_checkpoint,
        max_wait: (!is_exact).then_some(max_wait),
    };
    let description = format!(
        "write {topic} as {}, {}",
        value.name(),
        if is_exact { "exactly once" } else { "at least once" }
    );
    let plan = SinkPlan {
        identity: Some(Outbox::identity(&topic)),
        append_only: !upserts && !value.takes_changes(),
        upserts: *upserts,
        waits: true,
        ..SinkPlan::stateless(Operator::new(SINK, &(&parameters, mode)), &description)
    };
    let key = parameters.layout.key_columns.clone();
    Ok(match parameters.partitioner {
        // Only a key could keep a changelog in order.
        _ if table.updating && key.is_empty() => plan,
        // One partition has all its rows in order.
        Partitioner::Fixed => SinkPlan { usual_executors: 1, shows_order: true, ..plan.spread(key) },
        _ => plan.spread(key),
    })
}

impl Parameters {
    /// One table may be both read and written, so each way takes the other's options. A sink wants every
    /// column.
    fn plan(table: &TableSpec, wanted: Option<&[usize]>, options: &mut Options) -> Planned<Self> {
        let upserts = options.value(&CONNECTOR)? == UPSERT;
        let topics = Topics::plan(options)?;
        let client = Client::plan(options)?;
        let first_topic = if let Topics::Named(names) = &topics { &names[0] } else { "" };
        let layout = MessageLayout::plan(table, wanted, upserts, first_topic, options)?;
        let range = Range::plan(upserts, options)?;
        let discovery = options.value(&options::DISCOVERY)?;
        let is_exact = options.value(&options::GUARANTEE)? == Guarantee::ExactlyOnce;
        let prefix = options.value(&options::TRANSACTION_PREFIX)?;
        let commits = options.value(&options::COMMITS)?;
        options.given(&options::FLUSH_INTERVAL);
        Ok(Self {
            discovery: Some(discovery).filter(|interval| !interval.is_zero() && !range.is_bounded()),
            commits: commits && client.group().is_some(),
            transaction_prefix: is_exact.then_some(prefix),
            partitioner: options.value(&options::PARTITIONER)?,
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
        match (options.get(&options::TOPICS)?, options.get(&options::TOPIC_PATTERN)?) {
            (Some(names), None) => Ok(Self::Named(names)),
            (None, Some(pattern)) => Ok(Self::Matching(pattern)),
            (Some(_), Some(_)) => {
                Err(options.error(&options::TOPIC_PATTERN, "give 'topic' or 'topic-pattern', and not both"))
            }
            (None, None) => Err(options.missing(&options::TOPICS)),
        }
    }
}
