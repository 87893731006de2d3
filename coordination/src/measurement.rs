//! The metrics that a worker reports to its master, once for each `Order::Measure`.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use hdrhistogram::Histogram;
use isobar_dataflow::{KeyGroup, Moment, PartitionName};
use isobar_operator_state::StateSize;
use isobar_protocol::{Progress, RowCounts, TaskId};
use serde::{Deserialize, Serialize};

/// A worker's account of the time since its last one.
#[derive(Default, Serialize, Deserialize)]
pub struct Measurement {
    /// When it was taken, on the job's clock. Zero if the worker has failed.
    pub at: Moment,
    /// One for each task that ran on the worker in that time.
    pub tasks: Vec<TaskMeasurement>,
    /// Of the rows that the worker's sinks wrote in that time.
    pub latencies: Latencies,
    /// How long the tasks that share the worker's threads held one in that time, on a core or waiting for it.
    pub thread_time: Duration,
    /// The process's totals, which unlike the rest do not start again with each measurement.
    pub usage: Usage,
}

/// What a worker's whole process has used since it started.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Time on a core, over all threads.
    pub cpu: Duration,
    /// Resident memory now.
    pub rss_bytes: u64,
    /// The most resident memory that it has had.
    pub peak_rss_bytes: u64,
}

/// One task's part of a [`Measurement`].
#[derive(Serialize, Deserialize)]
pub struct TaskMeasurement {
    /// The task that was measured.
    pub task: TaskId,
    /// What it has done since the last measurement.
    pub counters: Counters,
    /// How it stood when it was measured.
    pub gauges: Gauges,
    /// By key group, the bytes that a spout has left to read, or a sample of the rows that a bolt has had.
    /// `None` for a spout whose splits no other task could take over.
    pub loads: Option<GroupLoads>,
    /// What the task is waiting for, if a service that it needs is down.
    pub trouble: Option<String>,
    /// The partition of a log that holds the task's watermark, and its next offset.
    pub slowest_partition: Option<(PartitionName, i64)>,
    /// The task is gone, and this is the last of its work.
    pub retired: bool,
}

/// An amount of work for each of some key groups.
pub type GroupLoads = BTreeMap<KeyGroup, u64>;

/// What a task did over some time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The rows that it took, emitted, wrote and dropped.
    pub rows: RowCounts,
    /// Rows that became due at a paced spout or came to a log, whether or not it could release them.
    pub due_rows: u64,
    /// The time in which they did at a paced spout. Workers are not measured at quite the same moment.
    pub due_time: Duration,
    /// The size of the rows that a spout released.
    pub released_bytes: u64,
    /// Time spent working, which includes waiting for the outside world.
    pub busy: Duration,
    /// The part of `busy` spent on a core.
    pub cpu: Duration,
    /// Time spent waiting for credit.
    pub backpressured: Duration,
    /// Time that a spout spent waiting for input.
    pub starved: Duration,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, more: Self) {
        self.rows += more.rows;
        self.due_rows += more.due_rows;
        self.due_time += more.due_time;
        self.released_bytes += more.released_bytes;
        self.busy += more.busy;
        self.cpu += more.cpu;
        self.backpressured += more.backpressured;
        self.starved += more.starved;
    }
}

/// How a task stands now.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Gauges {
    /// Since the job began, including the rows of the tasks that this one took over from.
    pub counts: RowCounts,
    /// Rows that wait in its input queues.
    pub queued_rows: u64,
    /// Rows that are due at a paced spout or wait in a log, and are not yet released. `None` for any other task.
    pub backlog_rows: Option<u64>,
    /// Whether some of those were in the log before the spout started.
    pub backfill: bool,
    /// How much of its log a database keeps for this spout.
    pub held_log_bytes: Option<u64>,
    /// For how long it has been in a turn that has not ended.
    pub turn: Duration,
    /// The keys and bytes of its keyed state.
    pub state: StateSize,
    /// Its watermark, and whether it is active, idle or over.
    pub progress: Progress,
}

/// How long rows took from being due to being written, to two significant digits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Latencies(Histogram<u64>);

impl From<Vec<(u64, u64)>> for Latencies {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut latencies = Self::default();
        for (micros, rows) in counts {
            latencies.record(Duration::from_micros(micros), rows);
        }
        latencies
    }
}

impl From<Latencies> for Vec<(u64, u64)> {
    fn from(Latencies(histogram): Latencies) -> Self {
        histogram
            .iter_recorded()
            .map(|bucket| (bucket.value_iterated_to(), bucket.count_at_value()))
            .collect()
    }
}

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(2).expect("invariant: two digits is a valid precision"))
    }
}

impl Latencies {
    /// Counts `rows` rows that each took this long.
    pub fn record(&mut self, latency: Duration, rows: u64) {
        // The histogram grows to hold any value that a job's lifetime can give.
        let _ = self.0.record_n(latency.as_micros() as u64, rows);
    }

    /// Adds the rows that `other` has counted.
    pub fn merge(&mut self, other: &Self) {
        let _ = self.0.add(&other.0);
    }

    /// The mean over all rows, or `None` if there have been none.
    pub fn mean(&self) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_micros(self.0.mean() as u64))
    }

    /// The latency that this share of the rows, from 0 to 1, stayed within. `None` if there have been none.
    pub fn quantile(&self, quantile: f64) -> Option<Duration> {
        (!self.0.is_empty()).then(|| Duration::from_micros(self.0.value_at_quantile(quantile)))
    }
}
