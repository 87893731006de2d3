//! Asks the brokers which offset a time, a group or an end stands for in each partition.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::{Error, PartitionName, Result};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset as KafkaOffset, TopicPartitionList};

use super::callbacks::{Consumer, classify_failure};
use super::client::{Client, Reset};
use super::range::OffsetSpec;

/// How long a broker has to answer a consumer's question.
pub const TIMEOUT: Duration = Duration::from_secs(3);

/// One partition of a topic.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl TopicPartition {
    /// As checkpoints and the job's status know it.
    pub fn name(&self) -> PartitionName {
        format!("{}/{}", self.topic, self.number).into()
    }

    pub fn named(name: &PartitionName) -> Option<Self> {
        let (topic, number) = name.rsplit_once('/')?;
        Some(Self { topic: topic.into(), number: number.parse().ok()? })
    }
}

/// Asks through a source's consumer. Its `client` has the reset policy.
pub struct OffsetLookup<'a> {
    pub consumer: &'a Consumer,
    pub client: &'a Client,
}

impl OffsetLookup<'_> {
    /// The offset of a place in each partition. One that a list of offsets leaves out starts at its
    /// beginning, and one that the group has no offset for by the reset policy. Either stops at its end.
    pub fn resolve(
        &self,
        place: &OffsetSpec,
        ids: &[TopicPartition],
        ends: &[i64],
        is_start: bool,
    ) -> Result<Vec<i64>> {
        let found = match place {
            OffsetSpec::Earliest => self.look_up(ids, KafkaOffset::Beginning)?,
            OffsetSpec::Latest => vec![None; ids.len()],
            OffsetSpec::Time(milliseconds) => self.look_up(ids, KafkaOffset::Offset(*milliseconds))?,
            OffsetSpec::Group => {
                self.ask(ids, KafkaOffset::Invalid, |list| self.consumer.committed_offsets(list, TIMEOUT))?
            }
            OffsetSpec::Offsets(offsets) => ids.iter().map(|id| offsets.get(&id.number).copied()).collect(),
        };
        let unplaced = found.iter().position(Option::is_none).filter(|_| is_start).map(|at| &ids[at]);
        let otherwise = match (unplaced, place, self.client.reset()) {
            (Some(_), OffsetSpec::Group, Reset::Earliest) | (Some(_), OffsetSpec::Offsets(_), _) => {
                self.resolve(&OffsetSpec::Earliest, ids, ends, true)?
            }
            (Some(TopicPartition { topic, number }), OffsetSpec::Group, Reset::Fail) => {
                return Err(Error::Final(format!(
                    "the group has no offset for partition {number} of '{topic}'; set \
                     'properties.auto.offset.reset' to 'earliest' or 'latest', or choose another \
                     'scan.startup.mode'"
                )));
            }
            _ => ends.to_vec(),
        };
        Ok(found.into_iter().zip(otherwise).map(|(found, otherwise)| found.unwrap_or(otherwise)).collect())
    }

    /// Kafka takes the beginning and the end for times like any other.
    pub fn look_up(&self, ids: &[TopicPartition], time: KafkaOffset) -> Result<Vec<Option<i64>>> {
        self.ask(ids, time, |list| self.consumer.offsets_for_times(list, TIMEOUT))
    }

    fn ask(
        &self,
        ids: &[TopicPartition],
        wanted: KafkaOffset,
        request: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<i64>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let offset = |element: &TopicPartitionListElem| {
            element.error()?;
            let partition = (element.topic().to_owned(), element.partition());
            Ok((partition, element.offset().to_raw().filter(|offset| *offset >= 0)))
        };
        let answer = request(partition_list(ids.iter().map(|id| (id, wanted))));
        let answer = answer
            .and_then(|list| list.elements().iter().map(offset).collect::<KafkaResult<BTreeMap<_, _>>>());
        let answer = answer.map_err(|error| classify_failure(self.consumer, &error))?;
        Ok(ids.iter().map(|id| *answer.get(&(id.topic.to_string(), id.number))?).collect())
    }
}

/// The partitions with their offsets, as the client takes them.
pub fn partition_list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, KafkaOffset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition_offset(&id.topic, id.number, offset)
            .expect("invariant: an offset is not negative");
    }
    list
}
