//! A thread that finds a table's partitions and watches them grow, whether or not the spout gets to read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use isobar_dataflow::{Error, Lag, Offset, Offsets, PartitionName, Result, TaskInfo};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset as Wanted, TopicPartitionList};

use super::client::Reset;
use super::listener::Listener;
use super::range::Place;
use super::{Parameters, Topics, admin};

pub type Consumer = BaseConsumer<Listener>;

const INTERVAL: Duration = Duration::from_millis(250);
pub const TIMEOUT: Duration = Duration::from_secs(3);
/// A topic that has just been created may take this long to show.
const TOPIC_APPEARS: Duration = Duration::from_secs(5);
/// The topics in which Kafka keeps its own records.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];
/// A long backlog keeps no more than this many times of arrival for each partition.
const MOST_ARRIVALS: usize = 1024;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub topic: Arc<str>,
    pub number: i32,
}

impl Id {
    pub fn name(&self) -> PartitionName {
        format!("{}/{}", self.topic, self.number).into()
    }
}

/// A partition that is to be read.
pub struct Found {
    pub id: Id,
    pub offset: Offset,
    pub extent: Arc<Mutex<Extent>>,
}

/// What the survey and the spout know of one partition.
pub struct Extent {
    /// The offset after its last message that can be read.
    pub end: i64,
    /// The spout has read all before this.
    pub reached: i64,
    /// Its end when it was found.
    pub first_end: i64,
    /// Each later end that the spout has not reached, with when it was first seen.
    arrivals: VecDeque<(i64, Instant)>,
    /// When it was last known to grow, and when it was last looked at.
    pub stirred_at: Instant,
    pub seen_at: Instant,
    /// Its topic matched the pattern, and is no more.
    pub is_deleted: bool,
}

impl Extent {
    fn see(&mut self, end: i64, asked_at: Instant) {
        if std::mem::replace(&mut self.end, end) != end {
            self.stirred_at = Instant::now();
            self.arrivals.push_back((end, self.stirred_at));
        }
        self.seen_at = asked_at;
        if self.arrivals.len() > MOST_ARRIVALS {
            self.arrivals = self.arrivals.iter().copied().step_by(2).collect();
        }
    }

    /// How long ago the message was first seen. Those that were there from the start are due when read.
    pub fn waited(&mut self, offset: i64) -> Duration {
        while self.arrivals.pop_front_if(|(end, _)| *end <= offset).is_some() {}
        self.arrivals
            .front()
            .filter(|_| offset >= self.first_end)
            .map_or(Duration::ZERO, |(_, at)| at.elapsed())
    }
}

pub struct Survey {
    pub table: Arc<Parameters>,
    pub consumer: Arc<Consumer>,
    pub task_info: TaskInfo,
    /// Where a checkpoint says to go on.
    pub saved: Option<Offsets>,
    pub report: Sender<Vec<Found>>,
}

/// Each partition's extent, and its offset as it was found.
type Watched = BTreeMap<Id, (Arc<Mutex<Extent>>, Offset)>;

impl Survey {
    /// Runs until the spout drops its end of `alive`.
    pub fn run(self, alive: &Receiver<()>) {
        let (started, mut searched_at, mut watched) = (Instant::now(), None::<Instant>, Watched::new());
        loop {
            let mut round = || {
                if searched_at
                    .is_none_or(|at| self.table.discovery.is_some_and(|every| at.elapsed() >= every))
                {
                    let may_fail = searched_at.is_none() && started.elapsed() > TOPIC_APPEARS;
                    self.search(&mut watched, searched_at.is_none(), may_fail)?;
                    searched_at = Some(Instant::now());
                }
                self.check_topics(&mut watched)?;
                self.measure(&watched)
            };
            match round() {
                Ok(()) => self.task_info.service_status.set_trouble(None),
                Err(Error::Unavailable(why)) => self.task_info.service_status.set_trouble(Some(&why)),
                Err(lasting) => self.consumer.context().fail(lasting),
            }
            self.hear_client();
            (self.task_info.wake)();
            if alive.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    /// Messages come by their partitions' own queues, so the main one has only news for the listener.
    fn hear_client(&self) {
        while self.consumer.poll(Duration::ZERO).is_some() {}
    }

    fn judge(&self, error: KafkaError) -> Error {
        self.hear_client();
        self.consumer.context().judge(&error)
    }

    fn measure(&self, watched: &Watched) -> Result<()> {
        let (ids, asked_at, mut lag) =
            (Vec::from_iter(watched.keys().cloned()), Instant::now(), Lag::default());
        for ((extent, Offset { stop, .. }), end) in watched.values().zip(self.look_up(&ids, Wanted::End)?) {
            let mut extent = extent.lock();
            end.into_iter().for_each(|end| extent.see(end, asked_at));
            let unread = |end: i64| (end.min(stop.unwrap_or(end)) - extent.reached).max(0) as u64;
            (lag.rows, lag.backfill) =
                (lag.rows + unread(extent.end), lag.backfill || unread(extent.first_end) > 0);
        }
        self.task_info.service_status.set_lag(lag);
        Ok(())
    }

    /// Partitions that appear after the start are read from their beginning.
    fn search(&self, watched: &mut Watched, is_first: bool, may_fail: bool) -> Result<()> {
        let ids = Vec::from_iter(self.list(may_fail)?.into_iter().filter(|id| !watched.contains_key(id)));
        let (range, now) = (&self.table.range, Instant::now());
        let ends =
            Vec::from_iter(self.look_up(&ids, Wanted::End)?.into_iter().map(Option::unwrap_or_default));
        let log_ids = self.log_ids(&ids)?;
        let starts = self.starts(&ids, &ends, is_first)?;
        let stops = range.stop.as_ref().map(|stop| self.resolve(stop, &ids, &ends, false)).transpose()?;
        let found = ids.into_iter().enumerate().map(|(at, id)| {
            let log_id = log_ids[at];
            let mut saved = self.saved.as_ref().and_then(|saved| saved.get(&id.name()));
            if saved.take_if(|saved| saved.log_id.zip(log_id).is_some_and(|(old, new)| old != new)).is_some()
                && id.number == 0
            {
                tracing::warn!(
                    "The topic '{}' has been made again, so the job reads it from its start.",
                    id.topic
                );
            }
            let stop = stops.as_ref().map(|stops| saved.and_then(|it| it.stop).unwrap_or(stops[at]));
            let (end, next, arrivals) = (ends[at], saved.map_or(starts[at], |it| it.next), VecDeque::new());
            let extent = Extent {
                end,
                reached: next,
                first_end: end,
                arrivals,
                stirred_at: now,
                seen_at: now,
                is_deleted: false,
            };
            Found { id, offset: Offset { next, stop, log_id }, extent: Arc::new(extent.into()) }
        });
        let found = Vec::from_iter(found);
        watched.extend(found.iter().map(|it| (it.id.clone(), (it.extent.clone(), it.offset))));
        if is_first || !found.is_empty() {
            let _ = self.report.send(found);
        }
        Ok(())
    }

    /// Where each partition starts unless it has a saved offset. The table's startup mode is for the topics that are
    /// new to the job, and that it names or finds at its very first start.
    fn starts(&self, ids: &[Id], ends: &[i64], is_first: bool) -> Result<Vec<i64>> {
        let is_new = |id: &Id| match (&self.saved, &self.table.topics) {
            (None, _) => true,
            (Some(saved), Topics::Named(_)) => !saved.contains_key(&Id { number: 0, ..id.clone() }.name()),
            (Some(_), Topics::Matching(_)) => false,
        };
        let mut starts = self.resolve(&Place::Earliest, ids, ends, true)?;
        let new = Vec::from_iter((0..ids.len()).filter(|at| is_first && is_new(&ids[*at])));
        let (new_ids, new_ends): (Vec<_>, Vec<_>) =
            new.iter().map(|at| (ids[*at].clone(), ends[*at])).unzip();
        for (at, start) in
            new.into_iter().zip(self.resolve(&self.table.range.start, &new_ids, &new_ends, true)?)
        {
            starts[at] = start;
        }
        Ok(starts)
    }

    /// The id of each partition's topic. The partitions of a topic must follow one another.
    fn log_ids(&self, ids: &[Id]) -> Result<Vec<Option<u64>>> {
        let topics = Vec::from_iter(ids.chunk_by(|a, b| a.topic == b.topic));
        let names = Vec::from_iter(topics.iter().map(|partitions| &*partitions[0].topic));
        let found =
            if names.is_empty() { Some(Vec::new()) } else { admin::topic_ids(&self.consumer, &names) };
        let found = found
            .ok_or_else(|| self.judge(KafkaError::MetadataFetch(RDKafkaErrorCode::OperationTimedOut)))?;
        Ok(topics
            .iter()
            .zip(found)
            .flat_map(|(partitions, id)| std::iter::repeat_n(id, partitions.len()))
            .collect())
    }

    /// Lets go of a pattern's topics that have been deleted. One that is made again under the reader fails the job.
    fn check_topics(&self, watched: &mut Watched) -> Result<()> {
        let ids = Vec::from_iter(watched.keys().cloned());
        let log_ids = self.log_ids(&ids)?;
        for (id, log_id) in ids.iter().zip(&log_ids) {
            if watched[id].1.log_id.zip(*log_id).is_some_and(|(old, new)| old != new) {
                return Err(format!(
                    "the topic '{}' has been deleted and made again while the job read it",
                    id.topic
                )
                .into());
            }
        }

        if log_ids.contains(&None) && matches!(self.table.topics, Topics::Matching(_)) {
            let listed = BTreeSet::from_iter(self.list(false)?);
            for (id, (extent, _)) in watched.extract_if(.., |id, _| !listed.contains(id)) {
                extent.lock().is_deleted = true;
                if id.number == 0 {
                    tracing::warn!(
                        "The topic '{}' has been deleted, so the job goes on without it.",
                        id.topic
                    );
                }
            }
        }
        Ok(())
    }

    fn list(&self, may_fail: bool) -> Result<Vec<Id>> {
        let (asked, pattern) = match &self.table.topics {
            Topics::Named(names) => (names.iter().map(|name| Some(name.as_str())).collect(), None),
            Topics::Matching(pattern) => (vec![None], super::options::whole_name_pattern(pattern)),
        };
        let mut ids = Vec::new();
        for name in asked {
            let metadata = self.consumer.fetch_metadata(name, TIMEOUT).map_err(|error| self.judge(error))?;
            for topic in metadata.topics().iter().filter(|it| {
                pattern
                    .as_ref()
                    .is_none_or(|all| all.is_match(it.name()) && !INTERNAL_TOPICS.contains(&it.name()))
            }) {
                match topic.error().map(RDKafkaErrorCode::from) {
                    Some(RDKafkaErrorCode::UnknownTopicOrPartition) if pattern.is_some() => {}
                    Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                        let cluster = &self.consumer.context().cluster;
                        let message =
                            format!("{cluster} has no topic '{}'; check the table's 'topic'", topic.name());
                        return Err(if may_fail {
                            Error::Final(message)
                        } else {
                            Error::Unavailable(message)
                        });
                    }
                    Some(code) => return Err(self.judge(KafkaError::MetadataFetch(code))),
                    None => ids.extend(
                        topic
                            .partitions()
                            .iter()
                            .map(|it| Id { topic: topic.name().into(), number: it.id() }),
                    ),
                }
            }
        }
        Ok(ids)
    }

    /// The offset of a place in each partition. One that a list of offsets leaves out starts at its beginning, and
    /// one that the group has no offset for by the reset policy. Either stops at its end.
    fn resolve(&self, place: &Place, ids: &[Id], ends: &[i64], is_start: bool) -> Result<Vec<i64>> {
        let found = match place {
            Place::Earliest => self.look_up(ids, Wanted::Beginning)?,
            Place::Latest => vec![None; ids.len()],
            Place::Time(milliseconds) => self.look_up(ids, Wanted::Offset(*milliseconds))?,
            Place::Group => {
                self.ask(ids, Wanted::Invalid, |list| self.consumer.committed_offsets(list, TIMEOUT))?
            }
            Place::Offsets(offsets) => ids.iter().map(|id| offsets.get(&id.number).copied()).collect(),
        };
        let unplaced = found.iter().position(Option::is_none).filter(|_| is_start).map(|at| &ids[at]);
        let otherwise = match (unplaced, place, self.table.client.reset()) {
            (Some(_), Place::Group, Reset::Earliest) | (Some(_), Place::Offsets(_), _) => {
                self.resolve(&Place::Earliest, ids, ends, true)?
            }
            (Some(Id { topic, number }), Place::Group, Reset::Fail) => {
                return Err(Error::Final(format!(
                    "the group has no offset for partition {number} of '{topic}'; set 'properties.auto.offset.reset' to \
                     'earliest' or 'latest', or choose another 'scan.startup.mode'"
                )));
            }
            _ => ends.to_vec(),
        };
        Ok(found.into_iter().zip(otherwise).map(|(found, otherwise)| found.unwrap_or(otherwise)).collect())
    }

    /// Kafka takes the beginning and the end for times like any other.
    fn look_up(&self, ids: &[Id], time: Wanted) -> Result<Vec<Option<i64>>> {
        self.ask(ids, time, |list| self.consumer.offsets_for_times(list, TIMEOUT))
    }

    fn ask(
        &self,
        ids: &[Id],
        wanted: Wanted,
        request: impl FnOnce(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<Option<i64>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let offset = |it: &rdkafka::topic_partition_list::TopicPartitionListElem| {
            it.error().map(|()| {
                ((it.topic().to_owned(), it.partition()), it.offset().to_raw().filter(|it| *it >= 0))
            })
        };
        let answer = request(list_of(ids.iter().map(|id| (id, wanted))));
        let answer = answer
            .and_then(|list| list.elements().iter().map(offset).collect::<KafkaResult<BTreeMap<_, _>>>());
        let answer = answer.map_err(|error| self.judge(error))?;
        Ok(ids.iter().map(|id| *answer.get(&(id.topic.to_string(), id.number))?).collect())
    }
}

pub fn list_of<'a>(offsets: impl IntoIterator<Item = (&'a Id, Wanted)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition_offset(&id.topic, id.number, offset)
            .expect("invariant: an offset is not negative");
    }
    list
}
