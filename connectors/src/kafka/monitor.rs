//! A thread that finds a table's partitions and watches them grow, whether or not the spout gets to read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use isobar_dataflow::Share;
use isobar_dataflow::{Error, Lag, Offset, Offsets, Result, TaskInfo};
use parking_lot::Mutex;
use rdkafka::Offset as KafkaOffset;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::callbacks::{Consumer, classify_failure, poll_callbacks};
use super::offsets::{OffsetLookup, TIMEOUT, TopicPartition};
use super::range::OffsetSpec;
use super::{Parameters, Topics, admin};

/// How often the partitions' ends are asked for.
const INTERVAL: Duration = Duration::from_millis(250);

/// A topic that has just been created may take this long to show.
const TOPIC_APPEARS: Duration = Duration::from_secs(5);
/// The topics in which Kafka keeps its own records.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];
/// A long backlog keeps no more than this many times of arrival for each partition.
const MAX_ARRIVALS: usize = 1024;

/// A partition that is to be read.
pub struct NewPartition {
    pub id: TopicPartition,
    pub offset: Offset,
    pub progress: Arc<Mutex<PartitionProgress>>,
}

/// What the monitor and the spout know of one partition.
pub struct PartitionProgress {
    /// The offset after its last message that can be read.
    pub end: i64,
    /// The spout has read all before this.
    pub reached: i64,
    /// Its end when it was found.
    pub first_end: i64,
    /// Each later end that the spout has not reached, with when it was first seen.
    arrivals: VecDeque<(i64, Instant)>,
    /// When it was last known to grow, and when it was last looked at.
    pub active_at: Instant,
    pub seen_at: Instant,
    /// Its topic matched the pattern, and is no more.
    pub is_deleted: bool,
}

impl PartitionProgress {
    fn new(reached: i64, end: i64, now: Instant) -> Self {
        Self {
            end,
            reached,
            first_end: end,
            arrivals: VecDeque::new(),
            active_at: now,
            seen_at: now,
            is_deleted: false,
        }
    }

    /// Notes the end that the broker gave to a question that was `asked_at` this time.
    fn see(&mut self, end: i64, asked_at: Instant) {
        if std::mem::replace(&mut self.end, end) != end {
            self.active_at = Instant::now();
            self.arrivals.push_back((end, self.active_at));
        }
        self.seen_at = asked_at;
        if self.arrivals.len() > MAX_ARRIVALS {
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

/// What the thread works with.
pub struct PartitionMonitor {
    pub table: Arc<Parameters>,
    pub consumer: Arc<Consumer>,
    pub task_info: TaskInfo,
    pub share: Share,
    /// Where a checkpoint says to go on, for the partitions of all tasks.
    pub saved: Option<Offsets>,
    /// Tells the spout of new partitions.
    pub report: Sender<Vec<NewPartition>>,
}

/// A partition that the spout has been told of.
struct WatchedPartition {
    progress: Arc<Mutex<PartitionProgress>>,
    /// As it was found.
    offset: Offset,
}

type Watched = BTreeMap<TopicPartition, WatchedPartition>;

impl PartitionMonitor {
    /// Runs until the spout drops its end of `alive`.
    pub fn run(self, alive: &Receiver<()>) {
        let started = Instant::now();
        let mut discovered_at = None::<Instant>;
        let mut watched = Watched::new();
        loop {
            let mut round = || {
                if discovered_at
                    .is_none_or(|at| self.table.discovery.is_some_and(|every| at.elapsed() >= every))
                {
                    let may_fail = discovered_at.is_none() && started.elapsed() > TOPIC_APPEARS;
                    self.discover(&mut watched, discovered_at.is_none(), may_fail)?;
                    discovered_at = Some(Instant::now());
                }
                self.check_topics(&mut watched)?;
                self.measure(&watched)
            };
            match round() {
                Ok(()) => self.task_info.service_status.set_trouble(None),
                Err(Error::Unavailable(why)) => self.task_info.service_status.set_trouble(Some(&why)),
                Err(lasting) => self.consumer.context().fail(lasting),
            }
            poll_callbacks(&self.consumer);
            (self.task_info.wake)();
            if alive.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout) {
                return;
            }
        }
    }

    fn offsets(&self) -> OffsetLookup<'_> {
        OffsetLookup { consumer: &self.consumer, client: &self.table.client }
    }

    fn classify(&self, error: KafkaError) -> Error {
        classify_failure(&self.consumer, &error)
    }

    /// Brings each partition's end up to date, and with that the consumer lag.
    fn measure(&self, watched: &Watched) -> Result<()> {
        let ids = Vec::from_iter(watched.keys().cloned());
        let asked_at = Instant::now();
        let mut lag = Lag::default();
        let ends = self.offsets().look_up(&ids, KafkaOffset::End)?;
        for (partition, end) in watched.values().zip(ends) {
            let mut progress = partition.progress.lock();
            if let Some(end) = end {
                progress.see(end, asked_at);
            }
            let unread =
                |end: i64| (end.min(partition.offset.stop.unwrap_or(end)) - progress.reached).max(0) as u64;
            lag.rows += unread(progress.end);
            lag.backfill = lag.backfill || unread(progress.first_end) > 0;
        }
        self.task_info.service_status.set_lag(lag);
        Ok(())
    }

    /// Partitions that appear after the start are read from their beginning. The first time, it also tells where those
    /// of other tasks start, unless that is saved.
    fn discover(&self, watched: &mut Watched, is_first: bool, may_fail: bool) -> Result<()> {
        let is_saved =
            |id: &TopicPartition| self.saved.as_ref().is_some_and(|saved| saved.contains_key(&id.name()));
        let is_wanted = |id: &TopicPartition| match self.share.has(&id.name()) {
            true => !watched.contains_key(id),
            false => is_first && !is_saved(id),
        };
        let ids = Vec::from_iter(self.list(may_fail)?.into_iter().filter(is_wanted));
        let range = &self.table.range;
        let now = Instant::now();
        let ends = Vec::from_iter(
            self.offsets().look_up(&ids, KafkaOffset::End)?.into_iter().map(Option::unwrap_or_default),
        );
        let log_ids = self.log_ids(&ids)?;
        let starts = self.starts(&ids, &ends, is_first)?;
        let stops =
            range.stop.as_ref().map(|stop| self.offsets().resolve(stop, &ids, &ends, false)).transpose()?;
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
            let stop = stops.as_ref().map(|stops| saved.and_then(|saved| saved.stop).unwrap_or(stops[at]));
            let next = saved.map_or(starts[at], |saved| saved.next);
            let progress = PartitionProgress::new(next, ends[at], now);
            NewPartition { id, offset: Offset { next, stop, log_id }, progress: Arc::new(progress.into()) }
        });
        let found = Vec::from_iter(found);
        for NewPartition { id, offset, progress } in found.iter().filter(|new| self.share.has(&new.id.name()))
        {
            watched.insert(id.clone(), WatchedPartition { progress: progress.clone(), offset: *offset });
        }
        if is_first || !found.is_empty() {
            let _ = self.report.send(found);
        }
        Ok(())
    }

    /// Where each partition starts unless it has a saved offset. The table's startup mode is for the topics
    /// that are new to the job, and that it names or finds at its very first start.
    fn starts(&self, ids: &[TopicPartition], ends: &[i64], is_first: bool) -> Result<Vec<i64>> {
        let is_new = |id: &TopicPartition| match (&self.saved, &self.table.topics) {
            (None, _) => true,
            (Some(saved), Topics::Named(_)) => {
                !saved.contains_key(&TopicPartition { number: 0, ..id.clone() }.name())
            }
            (Some(_), Topics::Matching(_)) => false,
        };
        let mut starts = self.offsets().resolve(&OffsetSpec::Earliest, ids, ends, true)?;
        let new = Vec::from_iter((0..ids.len()).filter(|at| is_first && is_new(&ids[*at])));
        let (new_ids, new_ends): (Vec<_>, Vec<_>) =
            new.iter().map(|at| (ids[*at].clone(), ends[*at])).unzip();
        let new_starts = self.offsets().resolve(&self.table.range.start, &new_ids, &new_ends, true)?;
        for (at, start) in new.into_iter().zip(new_starts) {
            starts[at] = start;
        }
        Ok(starts)
    }

    /// The id of each partition's topic. The partitions of a topic must follow one another.
    fn log_ids(&self, ids: &[TopicPartition]) -> Result<Vec<Option<u64>>> {
        let topics = Vec::from_iter(ids.chunk_by(|a, b| a.topic == b.topic));
        let names = Vec::from_iter(topics.iter().map(|partitions| &*partitions[0].topic));
        let found =
            if names.is_empty() { Some(Vec::new()) } else { admin::topic_ids(&self.consumer, &names) };
        let found = found
            .ok_or_else(|| self.classify(KafkaError::MetadataFetch(RDKafkaErrorCode::OperationTimedOut)))?;
        Ok(topics
            .iter()
            .zip(found)
            .flat_map(|(partitions, id)| std::iter::repeat_n(id, partitions.len()))
            .collect())
    }

    /// Lets go of a pattern's topics that have been deleted. One that is made again under the reader fails
    /// the job.
    fn check_topics(&self, watched: &mut Watched) -> Result<()> {
        let ids = Vec::from_iter(watched.keys().cloned());
        let log_ids = self.log_ids(&ids)?;
        for (id, log_id) in ids.iter().zip(&log_ids) {
            if watched[id].offset.log_id.zip(*log_id).is_some_and(|(old, new)| old != new) {
                return Err(format!(
                    "the topic '{}' has been deleted and made again while the job read it",
                    id.topic
                )
                .into());
            }
        }

        if log_ids.contains(&None) && matches!(self.table.topics, Topics::Matching(_)) {
            let listed = BTreeSet::from_iter(self.list(false)?);
            for (id, partition) in watched.extract_if(.., |id, _| !listed.contains(id)) {
                partition.progress.lock().is_deleted = true;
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

    /// The partitions of the table's topics. One that is not there is waited for, unless it `may_fail`.
    fn list(&self, may_fail: bool) -> Result<Vec<TopicPartition>> {
        let (asked, pattern) = match &self.table.topics {
            Topics::Named(names) => (names.iter().map(|name| Some(name.as_str())).collect(), None),
            Topics::Matching(pattern) => (vec![None], super::options::whole_name_pattern(pattern)),
        };
        let mut ids = Vec::new();
        for name in asked {
            let metadata =
                self.consumer.fetch_metadata(name, TIMEOUT).map_err(|error| self.classify(error))?;
            let is_wanted = |name: &str| {
                pattern
                    .as_ref()
                    .is_none_or(|pattern| pattern.is_match(name) && !INTERNAL_TOPICS.contains(&name))
            };
            for topic in metadata.topics().iter().filter(|topic| is_wanted(topic.name())) {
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
                    Some(code) => return Err(self.classify(KafkaError::MetadataFetch(code))),
                    None => ids.extend(topic.partitions().iter().map(|partition| TopicPartition {
                        topic: topic.name().into(),
                        number: partition.id(),
                    })),
                }
            }
        }
        Ok(ids)
    }
}
