//! Reads one partition's queue, and knows from what evidence whether the partition is behind or idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Flow, Mark, Offset, PartitionName, Result};
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::layout::{Layout, Messages};
use super::listener::Listener;
use super::survey::{Extent, Found, Id};
use crate::format::PIECE_BYTES;

pub struct Partition {
    pub id: Id,
    pub name: PartitionName,
    queue: PartitionQueue<Listener>,
    offset: Offset,
    extent: Arc<Mutex<Extent>>,
    /// Whether the last thing in the queue was word that the broker has no more. Offsets cannot tell,
    /// since those of transactions' markers, and of compacted messages, never come.
    is_drained: bool,
    /// As the runtime has last been told.
    pub flow: Flow,
}

impl Partition {
    pub fn new(Found { id, offset, extent }: Found, queue: PartitionQueue<Listener>) -> Self {
        let flow =
            if offset.stop.is_some_and(|stop| stop <= offset.next) { Flow::Ended } else { Flow::Behind };
        Self { name: id.name(), id, queue, offset, extent, is_drained: false, flow }
    }

    pub fn mark(&self) -> Mark {
        Mark { partition: self.name.clone(), offset: self.offset, flow: self.flow }
    }

    /// Takes up to `rows` of the messages that have arrived. Also tells how long the first had waited.
    pub fn read(
        &mut self,
        rows: usize,
        layout: &Layout,
        idle_timeout: Option<Duration>,
        listener: &Listener,
    ) -> Result<(Messages, Duration)> {
        let (mut messages, gather) = (Messages::of(self.id.topic.clone(), self.id.number), layout.gatherer());
        let stop = self.offset.stop.unwrap_or(i64::MAX);
        while messages.offsets.len() < rows && messages.values.size() < PIECE_BYTES && self.offset.next < stop
        {
            match self.queue.poll(Duration::ZERO) {
                Some(Ok(message)) if message.offset() >= stop => self.offset.next = stop,
                Some(Ok(message)) => {
                    (self.offset.next, self.is_drained) = (message.offset() + 1, false);
                    gather(&message, &mut messages);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.is_drained = true,
                Some(Err(error)) => self.judge(&error, listener)?,
                None => break,
            }
        }
        let mut extent = self.extent.lock();
        extent.reached = if self.is_drained { extent.end.max(self.offset.next) } else { self.offset.next };
        if !messages.offsets.is_empty() {
            extent.stirred_at = Instant::now();
        }
        self.flow = match idle_timeout {
            _ if self.offset.next >= stop || self.is_drained && stop <= extent.first_end => Flow::Ended,
            _ if extent.reached < extent.end => Flow::Behind,
            Some(timeout) if extent.seen_at >= extent.stirred_at + timeout => Flow::Idle,
            _ => Flow::CaughtUp,
        };
        let waited = extent.waited(messages.offsets.first().copied().unwrap_or(self.offset.next));
        Ok((messages, waited))
    }

    /// The client goes on fetching after a passing error.
    fn judge(&self, error: &KafkaError, listener: &Listener) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let place =
            format!("offset {} of partition {} of '{}'", self.offset.next, self.id.number, self.id.topic);
        match (error.rdkafka_error_code(), listener.judge(error)) {
            (Some(Code::AutoOffsetReset | Code::OffsetOutOfRange), _) => Err(Error::Final(format!(
                "Kafka does not have {place}, where the job is; its messages may have aged out. To go on without them, \
                 set 'properties.auto.offset.reset' to 'earliest' or 'latest'"
            ))),
            (
                Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage),
                _,
            ) => Err(format!("the messages at {place} cannot be read: {error}").into()),
            (_, Error::Unavailable(_)) => Ok(()),
            (_, lasting) => Err(lasting),
        }
    }
}
