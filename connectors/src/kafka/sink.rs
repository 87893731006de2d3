//! Writes a topic: at least once, or each epoch in a transaction.
//!
//! A transaction also commits its epoch's number, as the offset of a consumer group that is named like
//! the producer. Whoever takes that name fences its last holder and ends its transaction, so the number
//! then tells for sure which epochs are in the topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::time::MILLISECOND;
use isobar_dataflow::{Batch, Effects, Error, Lineage, Result, Sandbox, Value, Vitals};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, Producer as _, ThreadedProducer};
use rdkafka::{ClientConfig, Offset};

use super::client::within;
use super::listener::Listener;
use super::metadata::{self, Metadata};
use super::survey::{Consumer, Id, list_of};
use super::{Parameters, Partitioner, Topics};
use crate::format::Payloads;
use crate::outlet::{Destination, Epoch, Manner, Outlet};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Waiting for longer than this is trouble.
const USUAL_WAIT: Duration = Duration::from_secs(2);
/// What a message takes besides its key, value and headers, at most.
const OVERHEAD_BYTES: usize = 128;

const DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    ("partitioner", "murmur2_random"),
    ("queue.buffering.max.kbytes", "32768"),
    ("message.max.bytes", "1048576"),
];

pub struct KafkaSink {
    table: Parameters,
    topic: String,
    config: ClientConfig,
    most_bytes: usize,
    vitals: Arc<Vitals>,
    session: Option<Session>,
}

struct Session {
    producer: ThreadedProducer<Listener>,
    /// If the producer has transactions.
    ledger: Option<Ledger>,
}

/// Which epochs of a lineage are in the topic.
struct Ledger {
    lineage: String,
    group: Consumer,
    committed: Option<u64>,
}

struct Encoded {
    rows: Batch,
    keys: Payloads,
    values: Payloads,
}

pub fn open((table, manner): (Parameters, Manner), sandbox: Option<&Sandbox>) -> Result<Outlet<KafkaSink>> {
    let mut config = table.client.config(&DEFAULTS, sandbox)?;
    if table.partitioner == Partitioner::RoundRobin {
        config.set("sticky.partitioning.linger.ms", "0");
    }
    let Topics::Named(topics) = &table.topics else { unreachable!("invariant: a sink has one topic") };
    let most_bytes = config.get("message.max.bytes").and_then(|it| it.parse().ok()).unwrap_or(usize::MAX);
    let topic = topics[0].clone();
    let sink = KafkaSink { table, topic, config, most_bytes, vitals: Arc::default(), session: None };
    Ok(Outlet::new(sink, manner))
}

impl KafkaSink {
    /// A producer that retries for ever, or with a `lineage`, one for transactions.
    fn connect(&self, lineage: Option<&str>) -> Result<Session> {
        let (mut config, listener) = (self.config.clone(), || self.table.client.listener());
        let Some(lineage) = lineage else {
            let producer = config.set("message.timeout.ms", "0").create_with_context(listener());
            return Ok(Session { producer: producer.map_err(Listener::unusable)?, ledger: None });
        };
        let name = format!("{}-{lineage}", self.table.transaction_prefix.as_deref().unwrap_or("isobar"));
        let group = config
            .clone()
            .set("group.id", &name)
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
        session.ledger = Some(Ledger { lineage: lineage.to_owned(), group, committed });
        Ok(session)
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
                Some(format) => format.encode(rows, &layout.key_columns, &mut keys)?,
                None => (0..rows.rows).for_each(|_| keys.push(None)),
            }
            layout.value.encode(rows, &layout.value_columns, &mut values)?;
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

    fn send(&self, session: &Session, Encoded { rows, keys, values }: &Encoded) -> Result<()> {
        let layout = &self.table.layout;
        let [time, headers] =
            [Metadata::Timestamp, Metadata::Headers].map(|it| layout.find(it).map(|at| &rows.columns[at]));
        for row in 0..rows.rows {
            let mut record = Some(BaseRecord::<[u8], [u8]> {
                key: keys.get(row),
                payload: values.get(row).filter(|_| !layout.upserts || rows.kind(row).weight() > 0),
                partition: (self.table.partitioner == Partitioner::Fixed).then_some(0),
                timestamp: time
                    .and_then(|it| Value::at(it, row).integer())
                    .map(|micros| micros.div_euclid(MILLISECOND)),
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
            if self.vitals.is_abandoned() {
                return Err(Error::Unavailable(listener.no_answer()));
            } else if waited > USUAL_WAIT {
                self.vitals.set_trouble(Some(&listener.no_answer()));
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
    fn session_of(&mut self, lineage: &str) -> Result<Session> {
        let fits = |session: &Session| session.ledger.as_ref().is_some_and(|it| it.lineage == lineage);
        self.session.take().filter(fits).map_or_else(|| self.connect(Some(lineage)), Ok)
    }
}

impl Session {
    fn judge<T>(&self, result: KafkaResult<T>) -> Result<T> {
        result.map_err(|error| self.producer.context().judge(&error))
    }
}

impl Destination for KafkaSink {
    fn resume(&mut self, writer: &Lineage, epochs: u64, vitals: &Arc<Vitals>) -> Result<()> {
        self.vitals = vitals.clone();
        let session = self.connect(self.table.transaction_prefix.as_ref().map(|_| writer.id.as_str()))?;
        if session.ledger.as_ref().is_some_and(|it| it.committed > Some(epochs)) {
            return Err(Error::Final(format!(
                "the topic '{}' has output from after the last checkpoint that can be read, so going on would write it \
                 twice; restore the newer checkpoint, or start the job afresh",
                self.topic
            )));
        }
        self.session = Some(session);
        Ok(())
    }

    fn write(&mut self, rows: &Batch, effects: &mut Effects) -> Result<()> {
        let parts = self.encode(rows, effects)?;
        self.without_transaction(|session| {
            parts.iter().try_for_each(|part| self.send(session, part))?;
            session.producer.context().check()
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.without_transaction(|session| self.wait_for_acks(session))
    }

    fn commit(&mut self, epoch: &Epoch, effects: &mut Effects) -> Result<()> {
        // Even if it is in the topic, a recovery must find its bad rows again.
        let parts = self.encode(&epoch.rows, effects)?;
        let mut session = self.session_of(&epoch.lineage)?;
        if let Some(Ledger { group, committed, .. }) =
            session.ledger.as_ref().filter(|it| it.committed < Some(epoch.number))
        {
            if committed.is_none() && epoch.number > 1 {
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

    fn try_out(&mut self, rows: &Batch, effects: &mut Effects) -> Result<Batch> {
        Batch::concat(self.encode(rows, effects)?.into_iter().map(|part| part.rows).collect())
    }
}
