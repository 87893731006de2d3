//! What was measured over one interval.

use std::time::Duration;

use crate::Room;

/// Rows of this share of an interval may be waiting only because of when the sample was taken.
const TIMING_SLACK: f64 = 0.1;
/// No real measurement is as large.
const MAX_AMOUNT: f64 = 1e30;

/// A job's measurements over one interval.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The interval's end, since the job started.
    pub at: Duration,
    /// When the job started, since the Unix epoch.
    pub origin: Duration,
    /// How long it lasted.
    pub interval: Duration,
    /// In the order of [`Job::stages`](crate::Job::stages).
    pub stages: Vec<StageSample>,
    /// The objective's statistic, if any row reached a sink.
    pub latency: Option<Duration>,
    /// The seconds of CPU that the job's processes used, subprocesses included.
    pub cpu: f64,
    /// What those processes hold at its end.
    pub memory_bytes: f64,
    /// The machines that the job could use then.
    pub room: Room,
    /// Those that it has, if the engine can tell them apart.
    pub workers: Vec<WorkerSample>,
    /// Whether the rows that arrived are only assumed, because a source that was held back tells no lag.
    pub is_guess: bool,
}

/// One worker's measurements over an interval.
#[derive(Clone, Copy, Debug)]
pub struct WorkerSample {
    /// The seconds of CPU that it used.
    pub cpu: f64,
    /// The cores that it could get, after its machine's quota and its neighbours.
    pub cores: f64,
    /// The part of a core that one of its threads got.
    pub speed: f64,
}

/// One stage's measurements over an interval, summed over its executors.
#[derive(Clone, Copy, Debug, Default)]
pub struct StageSample {
    /// The rows that it took. For a source, those that it released.
    pub rows_in: f64,
    /// The rows that it emitted.
    pub rows_out: f64,
    /// Seconds of work, over all executors.
    pub busy: f64,
    /// Seconds of work of the busiest executor.
    pub busiest: f64,
    /// The share of its rows that no number of tasks can divide: its fullest key group's, or one split's of a source.
    pub indivisible: f64,
    /// The part of `busy` that was spent on a core.
    pub cpu: f64,
    /// The keys that have state at the interval's end.
    pub state_keys: f64,
    /// The size of that state.
    pub state_bytes: f64,
    /// The size of a source's rows.
    pub bytes_out: f64,
    /// The rows that a source would have waiting, if each of its tasks were as far behind as the furthest.
    pub worst_backlog: f64,
    /// Set for a source.
    pub supply: Option<Supply>,
}

/// What a source had to offer.
#[derive(Clone, Copy, Debug)]
pub enum Supply {
    /// Rows arrive at their own rate, whether or not the job keeps up.
    Arriving {
        /// Those that arrived in the interval.
        rows: f64,
        /// Those that had not been read at its end.
        backlog: f64,
    },
    /// The source never had to wait: there are as many rows as the job can take.
    Unlimited,
}

impl Sample {
    /// Whether a source has as many rows as the job can take.
    pub fn is_unlimited(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage.supply, Some(Supply::Unlimited)))
    }

    /// The rows a second that the sources offered, and those that they released.
    pub fn rates(&self) -> (f64, f64) {
        let mut offered = 0.0;
        let mut taken = 0.0;
        for stage in &self.stages {
            offered += match stage.supply {
                Some(Supply::Arriving { rows, .. }) => rows,
                Some(Supply::Unlimited) => stage.rows_in,
                None => continue,
            };
            taken += stage.rows_in;
        }
        (offered / self.interval.as_secs_f64(), taken / self.interval.as_secs_f64())
    }

    /// The rows that are waiting at the sources, beyond those that may be filling a batch.
    pub fn overdue(&self, linger: Duration) -> f64 {
        self.stages.iter().map(|stage| self.overdue_at(stage, linger)).sum()
    }

    pub(crate) fn overdue_at(&self, stage: &StageSample, linger: Duration) -> f64 {
        let Some(Supply::Arriving { rows, backlog }) = stage.supply else { return 0.0 };
        (backlog - rows * (linger.div_duration_f64(self.interval) + TIMING_SLACK)).max(0.0)
    }

    /// As [`Self::overdue`], going by each source's slowest task. Work is divided evenly, so that one sets the pace.
    pub(crate) fn worst_overdue(&self, linger: Duration) -> f64 {
        let overdue = |stage: &StageSample| match stage.supply {
            Some(Supply::Arriving { rows, backlog }) => {
                let supply = Some(Supply::Arriving { rows, backlog: backlog.max(stage.worst_backlog) });
                self.overdue_at(&StageSample { supply, ..*stage }, linger)
            }
            _ => 0.0,
        };
        self.stages.iter().map(overdue).sum()
    }

    /// Makes it cover an earlier interval too. Sizes and backlogs stay as they are now.
    pub(crate) fn absorb(&mut self, earlier: &Self) {
        self.interval += earlier.interval;
        self.cpu += earlier.cpu;
        for (sum, part) in self.workers.iter_mut().zip(&earlier.workers) {
            sum.cpu += part.cpu;
        }
        for (sum, part) in self.stages.iter_mut().zip(&earlier.stages) {
            sum.rows_in += part.rows_in;
            sum.rows_out += part.rows_out;
            sum.busy += part.busy;
            sum.busiest += part.busiest;
            sum.cpu += part.cpu;
            sum.bytes_out += part.bytes_out;
            if let (Some(Supply::Arriving { rows, .. }), Some(Supply::Arriving { rows: more, .. })) =
                (&mut sum.supply, part.supply)
            {
                *rows += more;
            }
        }
    }

    /// Whether every number is there and makes sense. A counter that was reset reads as negative.
    pub(crate) fn is_sound(&self, stages: usize) -> bool {
        let is_amount = |number: &f64| (0.0..MAX_AMOUNT).contains(number);
        let sound = |stage: &StageSample| {
            let arrivals = match stage.supply {
                Some(Supply::Arriving { rows, backlog }) => [rows, backlog],
                _ => [0.0; 2],
            };
            let numbers = [stage.rows_in, stage.rows_out, stage.busy, stage.busiest, stage.cpu];
            let sizes = [
                stage.state_keys,
                stage.state_bytes,
                stage.bytes_out,
                stage.indivisible,
                stage.worst_backlog,
            ];
            numbers.iter().chain(&arrivals).chain(&sizes).all(is_amount)
        };
        let Room { cores, memory_bytes, spare_cores, ceded_cores, machines, .. } = self.room;
        let whole = [self.cpu, self.memory_bytes, cores, memory_bytes, spare_cores, ceded_cores];
        let has_room = machines > 0 && cores > 0.0 && spare_cores > 0.0 && memory_bytes > 0.0;
        self.stages.len() == stages
            && !self.interval.is_zero()
            && self.stages.iter().all(sound)
            && whole.iter().all(is_amount)
            && self
                .workers
                .iter()
                .all(|worker| is_amount(&worker.cpu) && worker.cores > 0.0 && worker.speed > 0.0)
            && has_room
    }
}
