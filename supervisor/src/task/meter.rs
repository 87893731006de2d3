//! Where a task leaves its measurements, so that reading them never waits for a turn to end.

use isobar_coordination::{Counters, Gauges, GroupLoads, Latencies};
use isobar_dataflow::{Due, Lag, Moment, Pace, PartitionName};

/// How many points stand for the rows of a batch, whose due times are taken to be evenly spread.
const LATENCY_POINTS: u64 = 8;

#[derive(Default)]
pub struct Meter {
    pub counters: Counters,
    pub gauges: Gauges,
    pub latencies: Latencies,
    /// What a spout has left to read, if other tasks could take that over.
    pub unread: Option<GroupLoads>,
    /// A sample of the rows that a keyed bolt has had since the last reading.
    pub sampled_rows: GroupLoads,
    pub slowest_partition: Option<(PartitionName, i64)>,
    /// While the task has a turn.
    pub turn_began: Option<Moment>,
    waiting: Option<Waiting>,
    /// For a paced spout.
    pub schedule: Option<Schedule>,
    pub failed: bool,
    /// A log's lag at the last reading.
    lag: Option<Lag>,
}

/// What a task that cannot work is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Credit,
    Input,
}

struct Waiting {
    cause: Wait,
    /// The wait has been counted up to here.
    since: Moment,
}

/// A paced spout falls behind even while it gets no turn, so its backlog is worked out on reading.
pub struct Schedule {
    pub pace: Pace,
    /// The rows that the spout has released, as the pace counts them.
    pub released: u64,
    /// The rows that were due at the last reading, and when that was.
    pub counted: u64,
    pub counted_at: Moment,
    /// How many tasks share the pace.
    pub readers: u64,
}

impl Meter {
    /// Notes that a sink has had these rows.
    pub fn record_latency(&mut self, due: Due, rows: u64, now: Moment) {
        let points = rows.min(LATENCY_POINTS);
        for point in 0..points {
            let offset = (due.last - due.first).mul_f64(point as f64 / (points - 1).max(1) as f64);
            self.latencies.record(now - (due.first + offset), (rows + point) / points);
        }
    }

    /// Says what the task waits for from now on, if anything.
    pub fn set_waiting(&mut self, cause: Option<Wait>, now: Moment) {
        self.waiting = cause.map(|cause| Waiting { cause, since: now });
    }

    /// Counts the wait so far.
    pub fn count_wait(&mut self, now: Moment) {
        let Some(Waiting { cause, since }) = &mut self.waiting else { return };
        let waited = now - std::mem::replace(since, now);
        match cause {
            Wait::Credit => self.counters.backpressured += waited,
            Wait::Input => self.counters.starved += waited,
        }
    }

    /// The counters since the last reading, and the gauges now.
    pub fn read(&mut self, now: Moment, lag: Option<Lag>) -> (Counters, Gauges) {
        self.count_wait(now);
        self.gauges.turn = now - self.turn_began.unwrap_or(now);
        if let Some(schedule) = &mut self.schedule {
            // Rows that the input does not have are not due.
            let exhausted = self.gauges.progress.is_final()
                || matches!(self.waiting, Some(Waiting { cause: Wait::Input, .. }));
            let due = if exhausted { schedule.released } else { schedule.pace.rows_due(now) };
            self.counters.due_rows = due.saturating_sub(schedule.counted) / schedule.readers;
            self.counters.due_time = now - std::mem::replace(&mut schedule.counted_at, now);
            self.gauges.backlog_rows = Some(due.saturating_sub(schedule.released) / schedule.readers);
            schedule.counted = due.min(schedule.counted + self.counters.due_rows * schedule.readers);
        } else if let Some(lag) = lag {
            let before = self.lag.replace(lag).unwrap_or(lag);
            self.counters.due_rows = (self.counters.rows.rows_in + lag.rows).saturating_sub(before.rows);
            let rows = if self.gauges.progress.is_final() { 0 } else { lag.rows };
            self.gauges.backlog_rows = Some(rows);
            self.gauges.backfill = lag.backfill && rows > 0;
        }
        self.gauges.held_log_bytes = lag.and_then(|lag| lag.held_bytes);
        (std::mem::take(&mut self.counters), self.gauges)
    }
}
