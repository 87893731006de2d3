//! A spout that reads its share of a table's partitions in turn. It joins no consumer group: checkpoints hold its offsets.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use isobar_dataflow::Share;
use isobar_dataflow::Unread;
use isobar_dataflow::{
    Batch, Chunk, Error, Gauge, Log, Offsets, PartitionMark, PartitionName, PartitionStatus, Reading, Result,
    Spout, TaskInfo, Wake,
};
use isobar_security::Sandbox;
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};

use super::Parameters;
use super::callbacks::Consumer;
use super::client::with_timeout;
use super::monitor::{NewPartition, PartitionMonitor};
use super::offsets::{TIMEOUT, TopicPartition, partition_list};
use super::partition::Partition;

/// How long a job that ends waits for its last offsets to be committed.
const LAST_COMMIT_TIMEOUT: Duration = Duration::from_secs(2);

const DEFAULTS: [(&str, &str); 9] = [
    // A broker sends a message whole, however large it is.
    ("receive.message.max.bytes", "2147483647"),
    // Only a consumer with a group can be assigned partitions, though this one is never used.
    ("group.id", "isobar"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("enable.partition.eof", "true"),
    ("auto.offset.reset", "error"),
    // A partition whose queue has room again must wait for the fetch in flight, and so must the monitor.
    ("fetch.wait.max.ms", "50"),
    ("fetch.queue.backoff.ms", "5"),
    // For each partition. A message in the queue takes some 300 bytes besides its own.
    ("queued.min.messages", "10000"),
];
/// The most that each partition's queue holds, and the most that one fetch brings unless the table says.
const QUEUE_KILOBYTES: &str = "2048";
const FETCH_BYTES: &str = "16777216";

/// What a message counts as, beside the bytes of a file.
const MESSAGE_BYTES: u64 = 100;

/// The spout.
pub struct KafkaSource {
    table: Arc<Parameters>,
    consumer: Option<Arc<Consumer>>,
    task_info: Option<TaskInfo>,
    monitor: Option<RunningMonitor>,
    share: Share,
    /// Its own saved partitions, until it is known which of them are gone.
    saved: Option<Offsets>,
    partitions: Vec<Partition>,
    has_discovered: bool,
    /// The position of the partition that was read last.
    turn: usize,
    paused: BTreeSet<PartitionName>,
    idle_timeout: Option<Duration>,
}

/// The spout's end of the [`PartitionMonitor`]'s thread.
struct RunningMonitor {
    findings: Receiver<Vec<NewPartition>>,
    /// The thread runs until this is dropped.
    _alive: Sender<()>,
}

impl KafkaSource {
    pub fn open(table: Parameters, sandbox: Option<&Sandbox>) -> Result<Self> {
        let mut config = table.client.config(&DEFAULTS, sandbox)?;
        // Left alone, the client would fetch no more from all partitions together than one's queue holds.
        let fetch_bytes = config.get("fetch.max.bytes").unwrap_or(FETCH_BYTES).to_owned();
        config.set("queued.max.messages.kbytes", QUEUE_KILOBYTES).set("fetch.max.bytes", fetch_bytes);
        let consumer = table.client.create(&config, Consumer::client)?;
        Ok(Self {
            table: Arc::new(table),
            consumer: Some(consumer),
            task_info: None,
            monitor: None,
            share: Share::default(),
            saved: None,
            partitions: Vec::new(),
            has_discovered: false,
            turn: 0,
            paused: BTreeSet::new(),
            idle_timeout: None,
        })
    }

    fn parts(&self) -> (&Arc<Consumer>, &TaskInfo) {
        self.consumer.as_ref().zip(self.task_info.as_ref()).expect("invariant: a spout is opened first")
    }

    /// Starts fetching from new partitions, and gives their first marks.
    fn assign(&mut self, found: Vec<NewPartition>) -> Result<Vec<PartitionMark>> {
        let (found, foreign): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|new| self.share.has(&new.id.name()));
        // A topic that was deleted has come back.
        let ended = self.partitions.extract_if(.., |old| found.iter().any(|new| new.id == old.id));
        let ended = Vec::from_iter(ended.map(|old| old.id));
        let (consumer, task_info) = self.parts();
        let mut added = Vec::new();
        for id in &ended {
            let _ = consumer.incremental_unassign(&partition_list([(id, Offset::Invalid)]));
        }
        for found in found {
            let queue = consumer.split_partition_queue(&found.id.topic, found.id.number);
            let mut queue =
                queue.ok_or_else(|| format!("the Kafka client does not know {}", found.id.name()))?;
            let wake = task_info.wake.clone();
            queue.set_nonempty_callback(move || wake());
            added.push(Partition::new(found, queue));
        }
        let unread = added.iter().filter(|partition| partition.flow != PartitionStatus::Ended);
        let list = partition_list(
            unread.map(|partition| (&partition.id, Offset::Offset(partition.mark().offset.next))),
        );
        consumer
            .incremental_assign(&list)
            .map_err(|error| Error::Failed(format!("cannot read from Kafka: {error}")))?;
        let gone = self.saved.take().into_iter().flatten().map(|(partition, offset)| PartitionMark {
            partition,
            offset,
            flow: PartitionStatus::Ended,
        });
        let foreign = foreign.into_iter().map(|new| PartitionMark {
            partition: new.id.name(),
            offset: new.offset,
            flow: PartitionStatus::Foreign,
        });
        let marks = gone.chain(added.iter().map(Partition::mark)).chain(foreign).collect();
        self.partitions.extend(added);
        self.has_discovered = true;
        Ok(marks)
    }
}

impl Spout for KafkaSource {
    fn open(&mut self, task_info: TaskInfo) -> Option<Gauge> {
        self.task_info = Some(task_info);
        // A task that is to take over from others has its connection ready by then.
        let consumer = self.parts().0.clone();
        std::thread::spawn(move || drop(consumer.client().fetch_cluster_id(TIMEOUT)));
        None
    }

    fn unread(&self) -> Option<Vec<Unread>> {
        let open = self.partitions.iter().filter(|partition| partition.flow != PartitionStatus::Ended);
        let unread = |partition: &Partition| Unread {
            group: self.share.group_of(&partition.name, 0),
            bytes: partition.lag() * MESSAGE_BYTES,
        };
        Some(open.map(unread).collect())
    }

    fn is_live(&self) -> bool {
        true
    }

    fn as_log(&mut self) -> Option<&mut dyn Log> {
        Some(self)
    }

    fn read(&mut self, rows: usize, _: &Wake) -> Result<Reading> {
        let (consumer, task_info) = self.parts();
        let consumer = consumer.clone();
        let service_status = task_info.service_status.clone();
        consumer.context().check()?;
        if let Some(found) = self.monitor.as_ref().and_then(|monitor| monitor.findings.try_recv().ok()) {
            return self.assign(found).map(|marks| marks_only(marks, 0));
        }
        for _ in 0..self.partitions.len() {
            self.turn = (self.turn + 1) % self.partitions.len();
            let partition = &mut self.partitions[self.turn];
            let flow = partition.flow;
            if flow == PartitionStatus::Ended || self.paused.contains(&partition.name) {
                continue;
            }
            if partition.is_out_of_range {
                let lost = partition.reset(self.table.client.reset(), &consumer)?;
                if !partition.is_out_of_range {
                    return Ok(marks_only(vec![partition.mark()], lost));
                }
            }
            let (messages, waited) =
                partition.read(rows, &self.table.layout, self.idle_timeout, consumer.context())?;
            if partition.flow == PartitionStatus::Ended {
                let _ = consumer.incremental_unassign(&partition_list([(&partition.id, Offset::Invalid)]));
            }
            if !messages.offsets.is_empty() {
                let table = self.table.clone();
                let marks = vec![partition.mark()];
                let decode =
                    move || Ok(Chunk { marks, waited, ..table.layout.decode(messages, &service_status)? });
                return Ok(Reading::Chunk(Box::new(decode)));
            } else if partition.flow != flow {
                return Ok(marks_only(vec![partition.mark()], 0));
            }
        }
        let has_ended = self.has_discovered
            && self.partitions.iter().all(|partition| partition.flow == PartitionStatus::Ended);
        Ok(if has_ended && self.table.range.is_bounded() { Reading::Ended } else { Reading::Waiting })
    }
}

/// A chunk with no rows, which tells of partitions and of messages that were `lost`.
fn marks_only(marks: Vec<PartitionMark>, lost: u64) -> Reading {
    Reading::Chunk(Box::new(move || Ok(Chunk { marks, lost, ..Chunk::generated(Batch::default()) })))
}

impl Log for KafkaSource {
    fn start(&mut self, share: &Share, saved: Option<Offsets>, idle_timeout: Option<Duration>) {
        let (report, findings) = mpsc::channel();
        let (alive, is_alive) = mpsc::channel();
        let (consumer, task_info) = self.parts();
        let table = self.table.clone();
        let consumer = consumer.clone();
        let task_info = task_info.clone();
        let monitor = PartitionMonitor {
            table,
            consumer,
            task_info,
            share: share.clone(),
            saved: saved.clone(),
            report,
        };
        std::thread::spawn(move || monitor.run(&is_alive));
        self.monitor = Some(RunningMonitor { findings, _alive: alive });
        self.saved = saved.map(|all| all.into_iter().filter(|(name, _)| share.has(name)).collect());
        self.share = share.clone();
        self.idle_timeout = idle_timeout;
    }

    fn pause(&mut self, ahead: BTreeSet<PartitionName>) {
        self.paused = ahead;
    }

    /// These offsets are only for lag monitors and for a job that starts afresh, so a failure is not the
    /// job's.
    fn commit(&mut self, offsets: &Offsets, last: bool) {
        // A task that has just taken over does not know yet which partitions are gone.
        let exists = |id: &TopicPartition| {
            !self.has_discovered || self.partitions.iter().any(|partition| partition.id == *id)
        };
        let known = Vec::from_iter(offsets.iter().filter_map(|(name, offset)| {
            Some((TopicPartition::named(name).filter(exists)?, Offset::Offset(offset.next)))
        }));
        let list = partition_list(known.iter().map(|(id, offset)| (id, *offset)));
        let consumer = self.parts().0.clone();
        if !self.table.commits || list.count() == 0 {
            return;
        }
        if last {
            with_timeout(LAST_COMMIT_TIMEOUT, move || consumer.commit(&list, CommitMode::Sync));
        } else {
            let _ = consumer.commit(&list, CommitMode::Async);
        }
    }
}

/// Closing a client can take long, and no executor should wait for that.
impl Drop for KafkaSource {
    fn drop(&mut self) {
        let client = (std::mem::take(&mut self.partitions), self.consumer.take());
        std::thread::spawn(move || drop(client));
    }
}
