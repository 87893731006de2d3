//! Reads one partition's queue, and knows from what evidence whether the partition is behind or idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Flow, Mark, Offset, PartitionName, Result};
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::Reset;
use super::layout::{Layout, Messages};
use super::listener::Listener;
use super::survey::{Consumer, Extent, Found, Id, TIMEOUT, list_of};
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
    /// Whether the broker has said that it does not have the next offset.
    pub is_out_of_range: bool,
}

impl Partition {
    pub fn new(Found { id, offset, extent }: Found, queue: PartitionQueue<Listener>) -> Self {
        let flow =
            if offset.stop.is_some_and(|stop| stop <= offset.next) { Flow::Ended } else { Flow::Behind };
        Self { name: id.name(), id, queue, offset, extent, is_drained: false, flow, is_out_of_range: false }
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
        while messages.offsets.len() < rows
            && messages.values.size() < PIECE_BYTES
            && self.offset.next < stop
            && !self.is_out_of_range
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
            _ if extent.is_deleted => Flow::Ended,
            _ if self.offset.next >= stop || self.is_drained && stop <= extent.first_end => Flow::Ended,
            _ if extent.reached < extent.end => Flow::Behind,
            Some(timeout) if extent.seen_at >= extent.stirred_at + timeout => Flow::Idle,
            _ => Flow::CaughtUp,
        };
        let waited = extent.waited(messages.offsets.first().copied().unwrap_or(self.offset.next));
        Ok((messages, waited))
    }

    /// Goes on at an offset that the broker has, if the table allows that. Returns how many were lost.
    pub fn reset(&mut self, policy: Reset, consumer: &Consumer) -> Result<u64> {
        let Ok((first, end)) = consumer.fetch_watermarks(&self.id.topic, self.id.number, TIMEOUT) else {
            return Ok(0);
        };
        let (place, next) = (self.place(), self.offset.next);
        self.offset.next = match policy {
            _ if (first..=end).contains(&next) => next,
            Reset::Earliest => first,
            Reset::Latest if next < first => end,
            _ if next < first => {
                return Err(Error::Final(format!(
                    "Kafka does not have {place}, where the job is; its messages may have aged out. To go on without them, \
                     set 'properties.auto.offset.reset' to 'earliest' or 'latest'"
                )));
            }
            _ => {
                return Err(Error::Final(format!(
                    "Kafka does not have {place}, where the job is; the partition ends at {end}, so it may have been made again. \
                     To read it from its start, set 'properties.auto.offset.reset' to 'earliest'"
                )));
            }
        };
        let lost =
            u64::try_from(self.offset.next.min(self.offset.stop.unwrap_or(i64::MAX)) - next).unwrap_or(0);
        if self.offset.next != next {
            tracing::warn!(
                "Kafka does not have {place}, so the job goes on at {}. {lost} messages are lost.",
                self.offset.next
            );
        }
        let list = list_of([(&self.id, rdkafka::Offset::Offset(self.offset.next))]);
        let assigned = consumer.incremental_unassign(&list).and_then(|()| consumer.incremental_assign(&list));
        assigned.map_err(|error| format!("cannot read from Kafka: {error}"))?;
        self.is_out_of_range = false;
        Ok(lost)
    }

    fn place(&self) -> String {
        format!("offset {} of partition {} of '{}'", self.offset.next, self.id.number, self.id.topic)
    }

    /// The client goes on fetching after a passing error.
    fn judge(&mut self, error: &KafkaError, listener: &Listener) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let place = self.place();
        match (error.rdkafka_error_code(), listener.judge(error)) {
            (Some(Code::AutoOffsetReset | Code::OffsetOutOfRange), _) => {
                self.is_out_of_range = true;
                Ok(())
            }
            (
                Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage),
                _,
            ) => Err(format!("the messages at {place} cannot be read: {error}").into()),
            (_, Error::Unavailable(_)) => Ok(()),
            (_, lasting) => Err(lasting),
        }
    }
}
