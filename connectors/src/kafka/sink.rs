//! Writes a topic: at least once, or each epoch in a transaction.
//!
//! A transaction also commits its epoch's number, as the offset of a consumer group that is named like
//! the producer. Whoever takes that name fences its last holder and ends its transaction, so the number
//! then tells for sure which epochs are in the topic.

mod encode;

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::TaskInfo;
use isobar_dataflow::{Batch, Effects, Error, OutputStatus, Result, ServiceStatus};
use isobar_security::Sandbox;
use isobar_types::Value;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};
use rdkafka::{ClientConfig, Offset};

use super::callbacks::{Callbacks, Consumer};
use super::client::with_timeout;
use super::metadata::{self, Metadata};
use super::offsets::{TopicPartition, partition_list};
use super::{DEFAULT_PREFIX, Parameters, Partitioner, Topics, admin};
use crate::buffered_sink::{BufferedSink, Destination, Epoch, Outbox, SinkMode, Transaction};
use crate::format::OutputForm;
use encode::Encoded;

const TIMEOUT: Duration = Duration::from_secs(5);
/// Waiting for longer than this is trouble.
const USUAL_WAIT: Duration = Duration::from_secs(2);
/// What a message takes besides its key, value and headers, at most.
const OVERHEAD_BYTES: usize = 128;

const DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("delivery.report.only.error", "true"),
    // So that bytes alone limit a batch.
    ("batch.num.messages", "100000"),
];
/// It waits for the acknowledgements each time that it has sent this much, which fits in one usual request. The client
/// has one request under way for a partition, and its thread spins for as long as messages wait behind that.
const ROUND_BYTES: usize = 768 << 10;
/// What a message without headers usually takes besides its key and value.
const USUAL_OVERHEAD_BYTES: usize = 12;
/// The largest message and the largest batch of them, for a topic that does not tell its limit. They are
/// Java's.
const USUAL_MESSAGE_BYTES: usize = 1 << 20;
const USUAL_BATCH_BYTES: usize = 16 << 10;
/// The least and the most that the client takes for the size of a message.
const MIN_MESSAGE_BYTES: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 1_000_000_000;
/// The producer's queue holds this much, or the largest message if that is more.
const MIN_QUEUE_KILOBYTES: usize = 32 << 10;
/// While it waits, it looks again after a tenth of the time so far, within these bounds.
const MIN_POLL_PAUSE: Duration = Duration::from_millis(1);
const MAX_POLL_PAUSE: Duration = Duration::from_millis(100);

/// One topic, as the destination of a buffered sink.
pub struct KafkaSink {
    table: Parameters,
    topic: String,
    config: ClientConfig,
    /// The largest message that the topic and the table allow.
    max_message_bytes: usize,
    key_bytes: OutputForm,
    /// The epochs up to this one were closed before it started, and may be in the topic.
    recovered: u64,
    service_status: Arc<ServiceStatus>,

    session: Option<Session>,
    /// The rows that were last tried out, ready to be sent.
    tried: Vec<Encoded>,
}

/// One producer, for as long as it does not fail.
struct Session {
    producer: Arc<ThreadedProducer<Callbacks>>,
    /// If the producer has transactions.
    commit_log: Option<CommitLog>,
    /// Since it last waited for all acknowledgements.
    sent_bytes: Cell<usize>,
}

/// Which epochs of a lineage are in the topic.
struct CommitLog {
    name: String,
    group: Arc<Consumer>,
    committed: Option<u64>,
}

pub fn open(
    (table, mode): (Parameters, SinkMode),
    sandbox: Option<&Sandbox>,
) -> Result<BufferedSink<KafkaSink>> {
    let mut config = table.client.config(&DEFAULTS, sandbox)?;
    if table.partitioner == Partitioner::RoundRobin {
        config.set("sticky.partitioning.linger.ms", "0");
    }
    let Topics::Named(topics) = &table.topics else { unreachable!("invariant: a sink has one topic") };

    let topic = topics[0].clone();
    let sink = KafkaSink {
        table,
        topic,
        config,
        max_message_bytes: USUAL_MESSAGE_BYTES,
        key_bytes: OutputForm::default(),
        recovered: 0,
        service_status: Arc::default(),
        session: None,
        tried: Vec::new(),
    };
    Ok(BufferedSink::new(sink, mode))
}

impl KafkaSink {
    /// A producer that retries for ever, or with a `name`, one for transactions.
    fn connect(&self, name: Option<&str>) -> Result<Session> {
        let mut config = self.config.clone();
        let client = &self.table.client;
        let Some(name) = name else {
            return client
                .create(config.set("message.timeout.ms", "0"), ThreadedProducer::client)
                .map(Session::new);
        };

        let group = client.create(
            config.clone().set("group.id", name).set("isolation.level", "read_committed"),
            Consumer::client,
        )?;
        // A session that fails is replaced anyway, and one that starts over by itself can lose track of the
        // group.
        config.set("transactional.id", name).set("metadata.recovery.strategy", "none");
        let producer = client.create(&config, ThreadedProducer::client)?;
        // A client that has no connection yet would look for its coordinator only after half a second.
        let _ = producer.client().fetch_metadata(Some(&self.topic), USUAL_WAIT);
        let _ = group.fetch_metadata(Some(&self.topic), USUAL_WAIT);
        let mut session = Session::new(producer);
        session.classify(session.producer.init_transactions(TIMEOUT))?;
        let marks = session.classify(
            group.committed_offsets(partition_list([(&self.log_partition(), Offset::Invalid)]), TIMEOUT),
        )?;
        let mark = &marks.elements()[0];
        let committed = session.classify(
            mark.error().map(|()| mark.offset().to_raw().and_then(|offset| offset.try_into().ok())),
        )?;
        session.commit_log = Some(CommitLog { name: name.to_owned(), group, committed });
        Ok(session)
    }

    /// Keeps messages, and batches of them, within what the topic takes.
    fn fit_topic(&mut self) {
        let limit = admin::max_message_bytes(&self.table.client, &self.config, &self.topic);
        let given = |name| self.table.client.get(name).and_then(|bytes| bytes.trim().parse::<usize>().ok());
        let most =
            [limit, given("max.request.size")].into_iter().flatten().min().unwrap_or(USUAL_MESSAGE_BYTES);
        self.max_message_bytes = most.clamp(MIN_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let batch = given("batch.size").or(limit.map(|_| USUAL_MESSAGE_BYTES)).unwrap_or(USUAL_BATCH_BYTES);
        let queue_kilobytes = (self.max_message_bytes >> 10).max(MIN_QUEUE_KILOBYTES) + 1;
        self.config
            .set("message.max.bytes", self.max_message_bytes.to_string())
            .set("batch.size", batch.min(self.max_message_bytes - OVERHEAD_BYTES).to_string())
            .set("queue.buffering.max.kbytes", queue_kilobytes.to_string());
    }

    /// The transactional id of a lineage, if output is exactly once.
    fn name_for(&self, lineage: &str) -> Option<String> {
        self.table.transaction_prefix.as_ref().map(|prefix| format!("{prefix}-{lineage}"))
    }

    /// The partition whose offset counts the epochs.
    fn log_partition(&self) -> TopicPartition {
        TopicPartition { topic: self.topic.as_str().into(), number: 0 }
    }

    fn send(&self, session: &Session, Encoded { rows, keys, values }: &Encoded) -> Result<()> {
        let layout = &self.table.layout;
        let headers = layout.find(Metadata::Headers).map(|at| &rows.columns[at]);
        for row in 0..rows.rows {
            let bytes =
                [keys, values].iter().filter_map(|part| part.get(row)).map(<[u8]>::len).sum::<usize>();
            if session.sent_bytes.get() + bytes > ROUND_BYTES {
                self.wait_for_acks(session)?;
            }
            session.sent_bytes.update(|sent| sent + bytes + USUAL_OVERHEAD_BYTES);
            let mut record = Some(BaseRecord::<[u8], [u8]> {
                key: keys.get(row),
                payload: values.get(row).filter(|_| !layout.upserts || rows.kind(row).weight() > 0),
                partition: (self.table.partitioner == Partitioner::Fixed).then_some(0),
                timestamp: self.timestamp(rows, row),
                headers: headers.map(|column| metadata::write_headers(&Value::at(column, row))),
                ..BaseRecord::to(&self.topic)
            });
            self.wait(session, || {
                let Some(unsent) = record.take() else { return Ok(true) };
                match session.producer.send(unsent) {
                    Ok(()) => Ok(true),
                    Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), back)) => {
                        record = Some(back);
                        Ok(false)
                    }
                    Err((error, _)) => session.classify(Err(error)),
                }
            })?;
        }
        Ok(())
    }

    fn send_all(&self, session: &Session, parts: &[Encoded]) -> Result<()> {
        for part in parts {
            self.send(session, part)?;
        }
        Ok(())
    }

    fn wait_for_acks(&self, session: &Session) -> Result<()> {
        self.wait(session, || Ok(session.flush(MAX_POLL_PAUSE)))?;
        session.sent_bytes.set(0);
        session.producer.context().check()
    }

    /// The client does its own retries meanwhile.
    fn wait(&self, session: &Session, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let callbacks = session.producer.context();
        let mut since = None;
        while !is_done()? {
            callbacks.check()?;
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if self.service_status.is_abandoned() {
                return Err(Error::Unavailable(callbacks.no_answer()));
            } else if waited > USUAL_WAIT {
                self.service_status.set_trouble(Some(&callbacks.no_answer()));
            }
            std::thread::sleep((waited / 10).clamp(MIN_POLL_PAUSE, MAX_POLL_PAUSE));
        }
        Ok(())
    }

    /// Messages that were sent before are lost with their producer, so only a recovery can send them again.
    fn without_transaction(&self, work: impl FnOnce(&Session) -> Result<()>) -> Result<()> {
        self.session.as_ref().map_or(Ok(()), work).map_err(|error| match error {
            Error::Unavailable(why) => Error::Failed(why),
            other => other,
        })
    }

    /// A session that fails is dropped, and its successor finds out what it achieved.
    fn session_of(&mut self, name: Option<&str>) -> Result<Session> {
        let fits = |session: &Session| {
            session.commit_log.as_ref().map(|commit_log| commit_log.name.as_str()) == name
        };
        self.session.take().filter(fits).map_or_else(|| self.connect(name), Ok)
    }

    /// Commits the epoch with this `number`, and the number with it.
    fn send_in_transaction(
        &self,
        session: &Session,
        log: &CommitLog,
        number: u64,
        parts: &[Encoded],
    ) -> Result<()> {
        if log.committed.is_none() && (2..=self.recovered).contains(&number) {
            tracing::warn!(
                "Kafka has forgotten what the job wrote to '{}', so its last rows may be there twice.",
                self.topic
            );
        }
        let producer = &session.producer;
        let mark = partition_list([(&self.log_partition(), Offset::Offset(number as i64))]);
        session.classify(producer.begin_transaction())?;
        self.send_all(session, parts)?;
        self.wait_for_acks(session)?;
        let group = log.group.group_metadata().expect("invariant: the consumer has a group");
        let sender = producer.clone();
        // The client does not keep this call's timeout while the group's coordinator is away.
        let sent =
            with_timeout(2 * TIMEOUT, move || sender.send_offsets_to_transaction(&mark, &group, TIMEOUT));
        session.classify(sent.ok_or_else(|| Error::Unavailable(producer.context().no_answer()))?)?;
        session.classify(producer.commit_transaction(TIMEOUT))
    }

    /// Sends an epoch that needs no transaction, since it can be sent again.
    fn send_plainly(&mut self, parts: &[Encoded]) -> Result<()> {
        let session = self.session_of(None)?;
        self.send_all(&session, parts)?;
        self.wait_for_acks(&session)?;
        self.session = Some(session);
        Ok(())
    }
}

impl Session {
    fn new(producer: Arc<ThreadedProducer<Callbacks>>) -> Self {
        Self { producer, commit_log: None, sent_bytes: Cell::new(0) }
    }

    /// Sends what lingers. Returns whether each message has been acknowledged, or has failed, within the time.
    #[expect(
        unsafe_code,
        reason = "rdkafka's own flush sleeps for a tenth of a second, however soon it is done"
    )]
    fn flush(&self, time: Duration) -> bool {
        // SAFETY: `self.producer` keeps the client alive, and any thread may make this call.
        let code = unsafe {
            rdkafka::bindings::rd_kafka_flush(self.producer.client().native_ptr(), time.as_millis() as i32)
        };
        RDKafkaErrorCode::from(code) == RDKafkaErrorCode::NoError
    }

    fn classify<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.producer.context().classify(&error))
    }
}

impl Destination for KafkaSink {
    fn name(&self) -> String {
        format!("the topic '{}'", self.topic)
    }

    fn transaction(&self) -> Transaction {
        self.table.transaction_prefix.clone().map_or(Transaction::None, Transaction::Named)
    }

    fn may_repeat(&self) -> bool {
        true
    }

    fn resume(&mut self, outbox: &Outbox, task_info: &TaskInfo) -> Result<()> {
        self.service_status = task_info.service_status.clone();
        // Other bytes would be another key to the topic.
        self.key_bytes =
            if task_info.is_from_version_1 { OutputForm::AsVersion1 } else { OutputForm::AsFlink };
        self.recovered = outbox.closed;
        self.fit_topic();
        let session = self.connect(self.name_for(&outbox.writer.id).as_deref())?;
        if session.commit_log.as_ref().is_some_and(|log| log.committed > Some(outbox.closed)) {
            OutputStatus::Superseded.check(&self.name())?;
        }
        self.session = Some(session);
        Ok(())
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        let parts = self.encode(rows, effects)?;
        self.session = Some(self.session_of(None)?);
        self.without_transaction(|session| {
            self.send_all(session, &parts)?;
            session.producer.context().check()
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.without_transaction(|session| self.wait_for_acks(session))
    }

    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()> {
        let tried = std::mem::take(&mut self.tried);
        let is_tried = epoch.number > self.recovered
            && tried.iter().map(|part| part.rows.rows).sum::<usize>() == epoch.rows.rows;
        let parts = if is_tried { tried } else { self.encode(&epoch.rows, effects)? };
        let prefix = match &epoch.transaction {
            Transaction::None => return self.send_plainly(&parts),
            Transaction::Named(prefix) => prefix,
            Transaction::Unrecorded => {
                &self.table.transaction_prefix.clone().unwrap_or(DEFAULT_PREFIX.into())
            }
        };
        let mut session = self.session_of(Some(&format!("{prefix}-{}", epoch.lineage)))?;
        if let Some(log) = &session.commit_log
            && log.committed < Some(epoch.number)
        {
            self.send_in_transaction(&session, log, epoch.number, &parts)?;
        }
        if let Some(log) = &mut session.commit_log {
            log.committed = log.committed.max(Some(epoch.number));
        }
        self.session = Some(session);
        Ok(())
    }

    fn try_out(&mut self, _: u64, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        self.tried = self.encode(rows, effects)?;
        Batch::concat(self.tried.iter().map(|part| part.rows.clone()).collect())
    }
}
