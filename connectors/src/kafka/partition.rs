//! Reads one partition's queue, and knows from what evidence whether the partition is behind or idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Offset, PartitionMark, PartitionName, PartitionStatus, Result};
use parking_lot::Mutex;
use rdkafka::Message;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::callbacks::{Callbacks, Consumer};
use super::client::Reset;
use super::layout::MessageLayout;
use super::messages::Messages;
use super::monitor::{NewPartition, PartitionProgress};
use super::offsets::{TIMEOUT, TopicPartition, partition_list};
use crate::format::PIECE_BYTES;

/// One that the spout has been assigned.
pub struct Partition {
    pub id: TopicPartition,
    pub name: PartitionName,
    queue: PartitionQueue<Callbacks>,
    offset: Offset,
    progress: Arc<Mutex<PartitionProgress>>,
    /// Whether the last thing in the queue was word that the broker has no more. Offsets cannot tell,
    /// since those of transactions' markers, and of compacted messages, never come.
    is_drained: bool,
    /// As the runtime has last been told.
    pub flow: PartitionStatus,
    /// Whether the broker has said that it does not have the next offset.
    pub is_out_of_range: bool,
}

impl Partition {
    pub fn new(
        NewPartition { id, offset, progress }: NewPartition,
        queue: PartitionQueue<Callbacks>,
    ) -> Self {
        let flow = if offset.stop.is_some_and(|stop| stop <= offset.next) {
            PartitionStatus::Ended
        } else {
            PartitionStatus::Behind
        };
        Self { name: id.name(), id, queue, offset, progress, is_drained: false, flow, is_out_of_range: false }
    }

    /// Its offset and its flow, for the runtime.
    pub fn mark(&self) -> PartitionMark {
        PartitionMark { partition: self.name.clone(), offset: self.offset, flow: self.flow }
    }

    /// About how many messages are left to read.
    pub fn lag(&self) -> u64 {
        let progress = self.progress.lock();
        (progress.end.min(self.offset.stop.unwrap_or(i64::MAX)) - progress.reached).max(0) as u64
    }

    /// Takes up to `rows` of the messages that have arrived. Also tells how long the first had waited.
    pub fn read(
        &mut self,
        rows: usize,
        layout: &MessageLayout,
        idle_timeout: Option<Duration>,
        callbacks: &Callbacks,
    ) -> Result<(Messages, Duration)> {
        let mut messages = Messages::of(self.id.topic.clone(), self.id.number);
        let gather = layout.gatherer();
        let stop = self.offset.stop.unwrap_or(i64::MAX);
        while messages.offsets.len() < rows
            && messages.values.size() < PIECE_BYTES
            && self.offset.next < stop
            && !self.is_out_of_range
        {
            match self.queue.poll(Duration::ZERO) {
                Some(Ok(message)) if message.offset() >= stop => self.offset.next = stop,
                Some(Ok(message)) => {
                    self.offset.next = message.offset() + 1;
                    self.is_drained = false;
                    gather(&message, &mut messages);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.is_drained = true,
                Some(Err(error)) => self.handle_error(&error, callbacks)?,
                None => break,
            }
        }
        let mut progress = self.progress.lock();
        progress.reached =
            if self.is_drained { progress.end.max(self.offset.next) } else { self.offset.next };
        if !messages.offsets.is_empty() {
            progress.active_at = Instant::now();
        }
        self.flow = match idle_timeout {
            _ if progress.is_deleted => PartitionStatus::Ended,
            _ if self.offset.next >= stop || self.is_drained && stop <= progress.first_end => {
                PartitionStatus::Ended
            }
            _ if progress.reached < progress.end => PartitionStatus::Behind,
            Some(timeout) if progress.seen_at >= progress.active_at + timeout => PartitionStatus::Idle,
            _ => PartitionStatus::CaughtUp,
        };
        let waited = progress.waited(messages.offsets.first().copied().unwrap_or(self.offset.next));
        Ok((messages, waited))
    }

    /// Goes on at an offset that the broker has, if the table allows that. Returns how many were lost.
    pub fn reset(&mut self, policy: Reset, consumer: &Consumer) -> Result<u64> {
        let Ok((first, end)) = consumer.fetch_watermarks(&self.id.topic, self.id.number, TIMEOUT) else {
            return Ok(0);
        };
        let place = self.place();
        let next = self.offset.next;
        self.offset.next = match policy {
            _ if (first..=end).contains(&next) => next,
            Reset::Earliest => first,
            Reset::Latest if next < first => end,
            _ if next < first => {
                return Err(Error::Final(format!(
                    "Kafka does not have {place}, where the job is; its messages may have aged out. To go \
                     on without them, set 'properties.auto.offset.reset' to 'earliest' or 'latest'"
                )));
            }
            _ => {
                return Err(Error::Final(format!(
                    "Kafka does not have {place}, where the job is; the partition ends at {end}, so it may \
                     have been made again. To read it from its start, set 'properties.auto.offset.reset' to \
                     'earliest'"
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
        let list = partition_list([(&self.id, rdkafka::Offset::Offset(self.offset.next))]);
        let assigned = consumer.incremental_unassign(&list).and_then(|()| consumer.incremental_assign(&list));
        assigned.map_err(|error| format!("cannot read from Kafka: {error}"))?;
        self.is_out_of_range = false;
        Ok(lost)
    }

    /// Where it is, in a message's words.
    fn place(&self) -> String {
        format!("offset {} of partition {} of '{}'", self.offset.next, self.id.number, self.id.topic)
    }

    /// The client goes on fetching after a passing error.
    fn handle_error(&mut self, error: &KafkaError, callbacks: &Callbacks) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let place = self.place();
        match (error.rdkafka_error_code(), callbacks.classify(error)) {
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
