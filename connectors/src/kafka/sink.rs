//! Writes a topic: at least once, or each epoch in a transaction.
//!
//! A transaction also commits its epoch's number, as the offset of a consumer group that is named like
//! the producer. Whoever takes that name fences its last holder and ends its transaction, so the number
//! then tells for sure which epochs are in the topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Batch, Divert, Effects, Error, OutputStatus, Result, ServiceStatus};
use isobar_security::Sandbox;
use isobar_types::Value;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};
use rdkafka::{ClientConfig, Offset};

use super::client::within;
use super::listener::Listener;
use super::metadata::{self, Metadata};
use super::survey::{Consumer, Id, list_of};
use super::{DEFAULT_PREFIX, Parameters, Partitioner, Topics, admin};
use crate::buffered_sink::{BufferedSink, Destination, Epoch, Outbox, SinkMode, Transaction};
use crate::format::{Bytes, Payloads};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Waiting for longer than this is trouble.
const USUAL_WAIT: Duration = Duration::from_secs(2);
/// What a message takes besides its key, value and headers, at most.
const OVERHEAD_BYTES: usize = 128;

const DEFAULTS: [(&str, &str); 2] = [("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
/// The largest message and the largest batch of them, for a topic that does not tell its limit. They are Java's.
const USUAL_MESSAGE_BYTES: usize = 1 << 20;
const USUAL_BATCH_BYTES: usize = 16 << 10;
/// The least and the most that the client takes for the size of a message.
const MESSAGE_BYTES: (usize, usize) = (1000, 1_000_000_000);

pub struct KafkaSink {
    table: Parameters,
    topic: String,
    config: ClientConfig,
    most_bytes: usize,
    key_bytes: Bytes,
    /// The epochs up to this one were closed before it started, and may be in the topic.
    recovered: u64,
    service_status: Arc<ServiceStatus>,

    session: Option<Session>,
    /// The rows that were last tried out, ready to be sent.
    tried: Vec<Encoded>,
}

struct Session {
    producer: ThreadedProducer<Listener>,
    /// If the producer has transactions.
    ledger: Option<Ledger>,
}

/// Which epochs of a lineage are in the topic.
struct Ledger {
    name: String,
    group: Consumer,
    committed: Option<u64>,
}

struct Encoded {
    rows: Batch,
    keys: Payloads,
    values: Payloads,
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
        most_bytes: USUAL_MESSAGE_BYTES,
        key_bytes: Bytes::default(),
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
        let (mut config, listener) = (self.config.clone(), || self.table.client.listener());
        let Some(name) = name else {
            let producer = config.set("message.timeout.ms", "0").create_with_context(listener());
            return Ok(Session { producer: producer.map_err(Listener::unusable)?, ledger: None });
        };

        let group = config
            .clone()
            .set("group.id", name)
            .set("isolation.level", "read_committed")
            .create_with_context(listener());
        // A session that fails is replaced anyway, and one that starts over by itself can lose track of the group.
        let producer = config
            .set("transactional.id", name)
            .set("metadata.recovery.strategy", "none")
            .create_with_context(listener());
        let (group, producer): (Consumer, ThreadedProducer<_>) =
            (group.map_err(Listener::unusable)?, producer.map_err(Listener::unusable)?);
        let mut session = Session { producer, ledger: None };
        session.judge(session.producer.init_transactions(TIMEOUT))?;
        let marks =
            session.judge(group.committed_offsets(list_of([(&self.marked(), Offset::Invalid)]), TIMEOUT))?;
        let mark = &marks.elements()[0];
        let committed =
            session.judge(mark.error().map(|()| mark.offset().to_raw().and_then(|it| it.try_into().ok())))?;
        session.ledger = Some(Ledger { name: name.to_owned(), group, committed });
        Ok(session)
    }

    /// Keeps messages, and batches of them, within what the topic takes.
    fn fit_topic(&mut self) {
        let limit = admin::max_message_bytes(&self.config, &self.topic);
        let given = |name| self.table.client.get(name).and_then(|bytes| bytes.trim().parse::<usize>().ok());
        let most =
            [limit, given("max.request.size")].into_iter().flatten().min().unwrap_or(USUAL_MESSAGE_BYTES);
        self.most_bytes = most.clamp(MESSAGE_BYTES.0, MESSAGE_BYTES.1);
        let batch = given("batch.size").or(limit.map(|_| USUAL_MESSAGE_BYTES)).unwrap_or(USUAL_BATCH_BYTES);
        let queue_kilobytes = (self.most_bytes >> 10).max(32 << 10) + 1;
        self.config
            .set("message.max.bytes", self.most_bytes.to_string())
            .set("batch.size", batch.min(self.most_bytes - OVERHEAD_BYTES).to_string())
            .set("queue.buffering.max.kbytes", queue_kilobytes.to_string());
    }

    fn name_for(&self, lineage: &str) -> Option<String> {
        self.table.transaction_prefix.as_ref().map(|prefix| format!("{prefix}-{lineage}"))
    }

    /// The partition whose offset counts the epochs.
    fn marked(&self) -> Id {
        Id { topic: self.topic.as_str().into(), number: 0 }
    }

    fn encode(&self, rows: &Batch, effects: &mut Effects) -> Result<Vec<Encoded>> {
        let layout = &self.table.layout;
        effects.sift(rows, &self.table.columns, &mut |rows| {
            let (mut keys, mut values) = <(Payloads, Payloads)>::default();
            match &layout.key {
                Some(format) => format.encode(self.key_bytes, rows, &layout.key_columns, &mut keys)?,
                None => (0..rows.rows).for_each(|_| keys.push(None)),
            }
            layout.value.encode(Bytes::AsFlink, rows, &layout.value_columns, &mut values)?;
// The client would send the present for 0, and a broker refuses what is less.
if (0..rows.rows).filter_map(|row| self.timestamp(rows, row)).any(|milliseconds| milliseconds <= 0) {
return Err("a message's timestamp must be after 1970-01-01 00:00:00; give it a later one, or NULL".to_owned().into());
}
            let headers = |row| layout.find(Metadata::Headers).map_or(0, |at| Value::at(&rows.columns[at], row).heap_bytes());
            let size = |row| [&keys, &values].iter().map(|it| it.get(row).map_or(0, <[u8]>::len)).sum::<usize>() + headers(row);
            match (0..rows.rows).map(size).find(|size| size + OVERHEAD_BYTES > self.most_bytes) {
                Some(size) => Err(format!(
                    "a message of {size} bytes is too large for '{}'; raise 'properties.max.request.size' and the topic's \
                     max.message.bytes",
                    self.topic
                )
                .into()),
                None => Ok(Encoded { rows: rows.clone(), keys, values }),
            }
        })
    }

    /// In milliseconds.
    fn timestamp(&self, rows: &Batch, row: usize) -> Option<i64> {
        let column = &rows.columns[self.table.layout.find(Metadata::Timestamp)?];
        Some(Value::at(column, row).nanos()?.div_euclid(1_000_000) as i64)
    }

    fn send(&self, session: &Session, Encoded { rows, keys, values }: &Encoded) -> Result<()> {
        let layout = &self.table.layout;
        let headers = layout.find(Metadata::Headers).map(|at| &rows.columns[at]);
        for row in 0..rows.rows {
            let mut record = Some(BaseRecord::<[u8], [u8]> {
                key: keys.get(row),
                payload: values.get(row).filter(|_| !layout.upserts || rows.kind(row).weight() > 0),
                partition: (self.table.partitioner == Partitioner::Fixed).then_some(0),
                timestamp: self.timestamp(rows, row),
                headers: headers.map(|it| metadata::write_headers(&Value::at(it, row))),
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
                    Err((error, _)) => session.judge(Err(error)),
                }
            })?;
        }
        Ok(())
    }

    fn wait_for_acks(&self, session: &Session) -> Result<()> {
        self.wait(session, || Ok(session.producer.in_flight_count() == 0))?;
        session.producer.context().check()
    }

    /// The client does its own retries meanwhile.
    fn wait(&self, session: &Session, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
        let (listener, mut since) = (session.producer.context(), None);
        while !is_done()? {
            listener.check()?;
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if self.service_status.is_abandoned() {
                return Err(Error::Unavailable(listener.no_answer()));
            } else if waited > USUAL_WAIT {
                self.service_status.set_trouble(Some(&listener.no_answer()));
            }
            std::thread::sleep((waited / 10).clamp(Duration::from_millis(1), USUAL_WAIT / 20));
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
        let fits = |session: &Session| session.ledger.as_ref().map(|ledger| ledger.name.as_str()) == name;
        self.session.take().filter(fits).map_or_else(|| self.connect(name), Ok)
    }

    /// Sends an epoch that needs no transaction, since it can be sent again.
    fn send_plainly(&mut self, parts: &[Encoded]) -> Result<()> {
        let session = self.session_of(None)?;
        parts.iter().try_for_each(|part| self.send(&session, part))?;
        self.wait_for_acks(&session)?;
        self.session = Some(session);
        Ok(())
    }
}

impl Session {
    fn judge<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.producer.context().judge(&error))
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

    fn resume(&mut self, outbox: &Outbox, service_status: &Arc<ServiceStatus>) -> Result<()> {
        self.service_status = service_status.clone();
        self.key_bytes = outbox.key_bytes;
        self.recovered = outbox.closed;
        self.fit_topic();
        let session = self.connect(self.name_for(&outbox.writer.id).as_deref())?;
        if session.ledger.as_ref().is_some_and(|it| it.committed > Some(outbox.closed)) {
            OutputStatus::Superseded.check(&self.name())?;
        }
        self.session = Some(session);
        Ok(())
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        let parts = self.encode(rows, effects)?;
        self.session = Some(self.session_of(None)?);
        self.without_transaction(|session| {
            parts.iter().try_for_each(|part| self.send(session, part))?;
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
        if let Some(Ledger { group, committed, .. }) =
            session.ledger.as_ref().filter(|it| it.committed < Some(epoch.number))
        {
            if committed.is_none() && (2..=self.recovered).contains(&epoch.number) {
                tracing::warn!(
                    "Kafka has forgotten what the job wrote to '{}', so its last rows may be there twice.",
                    self.topic
                );
            }
            let (producer, mark) =
                (&session.producer, list_of([(&self.marked(), Offset::Offset(epoch.number as i64))]));
            session.judge(producer.begin_transaction())?;
            parts.iter().try_for_each(|part| self.send(&session, part))?;
            self.wait_for_acks(&session)?;
            let group = group.group_metadata().expect("invariant: the consumer has a group");
            let sender = producer.clone();
            // The client does not keep this call's timeout while the group's coordinator is away.
            let sent =
                within(2 * TIMEOUT, move || sender.send_offsets_to_transaction(&mark, &group, TIMEOUT));
            session.judge(sent.ok_or_else(|| Error::Unavailable(producer.context().no_answer()))?)?;
            session.judge(producer.commit_transaction(TIMEOUT))?;
        }
        session.ledger.iter_mut().for_each(|it| it.committed = it.committed.max(Some(epoch.number)));
        self.session = Some(session);
        Ok(())
    }

    fn try_out(&mut self, _: u64, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        self.tried = self.encode(rows, effects)?;
        Batch::concat(self.tried.iter().map(|part| part.rows.clone()).collect())
    }
}
