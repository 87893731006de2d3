//! A real Kafka broker, and the clients with which a test fills and reads its topics.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

use super::process::{output_of, wait_for, wait_until};
use super::services::{LOOPBACK, ReadinessProbe, Service, free_port};

const TIMEOUT: Duration = Duration::from_secs(60);
const METADATA_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Broker {
    pub service: Service,
}

impl Broker {
    pub fn start() -> Self {
        Self::start_with("", "", &[])
    }

    /// With more listeners and settings, and more arguments for formatting its storage.
    pub fn start_with(listeners: &str, settings: &str, formatting: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let address = format!("{LOOPBACK}:{}", free_port());
        let controller = free_port();
        let fixed_settings = "process.roles=broker,controller node.id=1 log.dirs=data controller.listener.names=CONTROLLER \
            auto.create.topics.enable=false offsets.topic.replication.factor=1 offsets.topic.num.partitions=1 \
            transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1 transaction.state.log.num.partitions=1 \
            log.cleaner.enable=false broker.session.timeout.ms=2000 broker.heartbeat.interval.ms=400";
        let address_settings = format!(
            "listeners=PLAINTEXT://{address},CONTROLLER://{LOOPBACK}:{controller}{listeners}\n\
             controller.quorum.voters=1@{LOOPBACK}:{controller}"
        );
        fs::write(
            folder.path().join("kafka.properties"),
            [&fixed_settings.replace(' ', "\n"), &address_settings, settings].join("\n"),
        )
        .unwrap();
        let java = || {
            let mut command = Command::new("kafka-java");
            command
                .args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
                .current_dir(folder.path());
            command
        };
        let format =
            ["kafka.tools.StorageTool", "format", "-t", "aXNvYmFyLXRlc3RzLTAwMQ", "-c", "kafka.properties"];
        let formatted = output_of(java().args(format).args(formatting));
        assert!(formatted.status.success(), "{formatted:?}");
        let mut command = java();
        command.args(["kafka.Kafka", "kafka.properties"]);
        Self { service: Service::new(command, folder, address, ReadinessProbe::Listens) }
    }

    /// The options of a table on one of its topics.
    pub fn topic(&self, name: &str) -> String {
        format!("'topic' = '{name}', 'properties.bootstrap.servers' = '{}'", self.service.address)
    }

    /// The same for a table of the `kafka` connector that is read from the start.
    pub fn table(&self, name: &str) -> String {
        format!("'connector' = 'kafka', {}, 'scan.startup.mode' = 'earliest-offset'", self.topic(name))
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.service.address).clone()
    }

    fn administer<T>(
        &self,
        work: impl AsyncFnOnce(&AdminClient<DefaultClientContext>, &AdminOptions) -> T,
    ) -> T {
        let admin = self.config().create().unwrap();
        let options = AdminOptions::new().request_timeout(Some(TIMEOUT));
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work(&admin, &options))
    }

    pub fn create(&self, topic: &str, partitions: i32) {
        self.create_with(topic, partitions, &[]);
    }

    pub fn create_with(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1))
        };
        wait_until("the topic", || {
            self.administer(async |admin, options| admin.create_topics([&new], options).await)
                .is_ok_and(|all| all[0].is_ok())
        });
        self.wait_for_leaders(topic, partitions);
    }

    pub fn delete(&self, topic: &str) {
        let deleted = self.administer(async |admin, options| admin.delete_topics(&[topic], options).await);
        assert!(deleted.unwrap()[0].is_ok());
    }

    /// As expiry would.
    pub fn delete_groups(&self, prefix: &str) {
        let client: BaseConsumer = self.config().create().unwrap();
        let all = client.fetch_group_list(None, TIMEOUT).unwrap();
        let names = Vec::from_iter(
            all.groups().iter().map(|group| group.name()).filter(|name| name.contains(prefix)),
        );
        let deleted = self.administer(async |admin, options| admin.delete_groups(&names, options).await);
        assert!(!names.is_empty() && deleted.unwrap().iter().all(Result::is_ok));
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        let created = self.administer(async |admin, options| admin.create_partitions([&more], options).await);
        assert!(created.unwrap()[0].is_ok());
        self.wait_for_leaders(topic, partitions);
    }

    fn wait_for_leaders(&self, topic: &str, partitions: i32) {
        let client: BaseConsumer = self.config().create().unwrap();
        wait_until("the partitions", || {
            (0..partitions)
                .all(|partition| client.fetch_watermarks(topic, partition, METADATA_TIMEOUT).is_ok())
        });
    }

    /// As retention would.
    pub fn delete_before(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        self.administer(async |admin, options| admin.delete_records(&list, options).await).unwrap();
    }

    pub fn send_records<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        let mut config = self.config();
        let config = config
            .set("enable.idempotence", "true")
            .set("queue.buffering.max.messages", "0")
            .set("message.max.bytes", "40000000");
        let producer: BaseProducer = config.create().unwrap();
        for record in records {
            producer.send(record).unwrap();
        }
        producer.flush(TIMEOUT).unwrap();
    }

    pub fn send(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let values = Vec::from_iter(values);
        self.send_records(
            values.iter().map(|value| BaseRecord::to(topic).partition(partition).payload(value.as_ref())),
        );
    }

    /// What a `read_committed` consumer sees now.
    pub fn messages(&self, topic: &str) -> Vec<OwnedMessage> {
        let mut config = self.config();
        config
            .set("group.id", "reader")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true");
        let consumer: BaseConsumer =
            config.set("fetch.wait.max.ms", "10").set("enable.auto.commit", "false").create().unwrap();
        let count = || {
            Some(consumer.fetch_metadata(Some(topic), METADATA_TIMEOUT).ok()?.topics()[0].partitions().len())
        };
        let mut unfinished = wait_for("the partitions", || count().filter(|count| *count > 0));
        let mut all = TopicPartitionList::new();
        all.add_partition_range(topic, 0, unfinished as i32 - 1);
        all.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&all).unwrap();
        let mut messages = Vec::new();
        let mut ended = Vec::new();
        wait_until("the end of the topic", || {
            while let Some(polled) = consumer.poll(Duration::from_millis(20)) {
                match polled {
                    Ok(message) => messages.push(message.detach()),
                    Err(KafkaError::PartitionEOF(partition)) if !ended.contains(&partition) => {
                        ended.push(partition);
                        unfinished -= 1;
                    }
                    Err(_) => {}
                }
            }
            unfinished == 0
        });
        messages
    }

    /// The same messages' values, sorted.
    pub fn values(&self, topic: &str) -> Vec<String> {
        let mut values = Vec::from_iter(self.messages(topic).iter().map(|message| text(message.payload())));
        values.sort();
        values
    }

    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let consumer: BaseConsumer = self.config().set("group.id", group).create().unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        consumer.committed_offsets(list, TIMEOUT).ok()?.elements()[0]
            .offset()
            .to_raw()
            .filter(|offset| *offset >= 0)
    }
}

pub fn text(bytes: Option<&[u8]>) -> String {
    bytes.map_or("none".into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
}
