//! How a topology is run. Nothing here changes a job's result.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Moment;

/// How many executors and workers a job has, and how it batches rows. A policy chooses it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizing {
    /// For each component, a bolt's number of tasks, or the number of chunks that a spout decodes at once.
    pub executors: Vec<usize>,
    /// For each component, whether its one task shares the executor of its one input's one task.
    pub fused: Vec<bool>,
    /// See [`Batching::rows`].
    pub batch_rows: usize,
    /// See [`Batching::linger`].
    pub linger: Duration,
    /// See [`Batching::queue`].
    pub queue: Duration,
    /// How many processes run the tasks.
    pub workers: usize,
}

impl Sizing {
    /// One worker with these executors, none of which is fused.
    pub fn new(executors: Vec<usize>, Batching { rows, linger, queue }: Batching) -> Self {
        Self { fused: vec![false; executors.len()], executors, batch_rows: rows, linger, queue, workers: 1 }
    }

    /// The same on another number of workers.
    pub fn on_workers(&self, workers: usize) -> Self {
        Self { workers, ..self.clone() }
    }

    /// The part of it that each task's output needs.
    pub fn batching(&self) -> Batching {
        Batching { rows: self.batch_rows, linger: self.linger, queue: self.queue }
    }

    /// The executors that run, where a fused stage has none of its own.
    pub fn threads(&self) -> usize {
        self.executors.iter().zip(&self.fused).filter(|(_, fused)| !**fused).map(|(count, _)| count).sum()
    }

    /// Whether it has fewer workers than `before`, or fewer executors of any stage, or fuses one anew.
    pub fn scales_down_from(&self, before: &Self) -> bool {
        let shrinks =
            |at: usize| self.executors[at] < before.executors[at] || self.fused[at] && !before.fused[at];
        self.workers < before.workers || (0..self.executors.len()).any(shrinks)
    }
}

/// A batch leaves when it has `rows` rows, or when its first row has waited for `linger`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batching {
    /// The most rows that a batch may have.
    pub rows: usize,
    /// How long a row may wait for others, counted from when it was due at its spout.
    pub linger: Duration,
    /// How much work may queue for one task. Markers wait behind it, and so it bounds a migration's pause.
    pub queue: Duration,
}

impl Default for Batching {
    fn default() -> Self {
        Self { rows: 1, linger: Duration::ZERO, queue: Duration::from_millis(5) }
    }
}

/// When each of a spout's rows is due: a rate that changes in steps, and then stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    steps: Vec<PaceStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct PaceStep {
    start_seconds: f64,
    rows_before: f64,
    rate: f64,
}

impl Pace {
    /// One rate from the start, for ever.
    pub fn steady(rows_per_second: f64) -> Self {
        Self::stepped([(Duration::ZERO, rows_per_second)])
    }

    /// From each step's start, counted from the job's, and its rows a second. The first starts at zero.
    pub fn stepped(rates: impl IntoIterator<Item = (Duration, f64)>) -> Self {
        let mut last = PaceStep { start_seconds: 0.0, rows_before: 0.0, rate: 0.0 };
        let mut steps = vec![last];
        for (start, rate) in rates {
            let start_seconds = start.as_secs_f64();
            let rows_before = last.rows_before + last.rate * (start_seconds - last.start_seconds);
            last = PaceStep { start_seconds, rows_before, rate };
            steps.push(last);
        }
        Self { steps }
    }

    /// What [`Pace::stepped`] was given.
    pub fn rates(&self) -> impl Iterator<Item = (Duration, f64)> {
        self.steps.iter().skip(1).map(|step| (Duration::from_secs_f64(step.start_seconds), step.rate))
    }

    /// How many rows are due by `now`.
    pub fn rows_due(&self, now: Moment) -> u64 {
        let seconds = now.0.as_secs_f64();
        let step = self.steps[self.steps.partition_point(|step| step.start_seconds <= seconds) - 1];
        (step.rows_before + step.rate * (seconds - step.start_seconds)) as u64
    }

    /// When `rows` rows are due, if ever.
    pub fn due_at(&self, rows: u64) -> Option<Moment> {
        let rows = rows as f64;
        let step = self.steps[self.steps.partition_point(|step| step.rows_before < rows).max(1) - 1];
        let seconds = step.start_seconds + (rows - step.rows_before) / step.rate;
        Duration::try_from_secs_f64(seconds).ok().map(Moment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_due_during_a_pause() {
        let second = |seconds| Duration::from_secs(seconds);
        let pace = Pace::stepped([(second(0), 10.0), (second(1), 0.0), (second(5), 2.0)]);
        assert_eq!(pace.rows_due(Moment(second(4))), 10);
        assert_eq!(pace.due_at(10), Some(Moment(second(1))));
        assert_eq!(pace.due_at(12), Some(Moment(second(6))));
        assert_eq!(Pace::steady(0.0).due_at(1), None);
    }
}
