//! The configuration that a policy chooses.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::wording::{count, counted, span};
use crate::{Job, batching};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizing {
    /// For each stage.
    pub executors: Vec<usize>,
    /// For each stage, whether it runs on its input's executor.
    pub fused: Vec<bool>,
    pub batch_rows: usize,
    pub linger: Duration,
    /// How much work may wait for one executor.
    pub queue: Duration,
    pub workers: usize,
}

impl Sizing {
    /// Where a job starts, before anything is measured: on one fused executor, unless its input is
    /// waiting, in which case it spreads out to use every core.
    pub fn initial(job: &Job) -> Self {
        if let Some(first) = job.candidates.first() {
            return first.clone();
        }
        let eager = job.cores > 1 && job.stages.iter().any(|stage| stage.backlogged);
        let executors = job.stages.iter().map(|stage| {
            (stage.initial_executors.or(job.initial_executors))
                .unwrap_or(if stage.backlogged { job.cores } else { 1 })
                .min(stage.max_executors)
        });
        let mut sizing = Self {
            executors: executors.collect(),
            fused: Vec::new(),
            batch_rows: job.pinned_batch_rows.unwrap_or(batching::first_rows(job)),
            linger: job.pinned_linger.unwrap_or(batching::longest_linger(job)),
            queue: job.pinned_queue.unwrap_or(batching::USUAL_QUEUE),
            workers: job.workers,
        };
        sizing.fused = (0..job.stages.len()).map(|stage| !eager && sizing.can_fuse(job, stage)).collect();
        sizing
    }

    /// The same, but with the executors that the user pinned.
    pub fn with_pins(&self, job: &Job) -> Self {
        let executors =
            job.stages.iter().zip(&self.executors).map(|(stage, now)| stage.pinned.unwrap_or(*now));
        let mut pinned = Self { executors: executors.collect(), ..self.clone() };
        pinned.fused =
            (0..job.stages.len()).map(|stage| self.fused[stage] && pinned.can_fuse(job, stage)).collect();
        pinned
    }

    /// The same, with every stage fused that can be.
    pub fn fully_fused(self, job: &Job) -> Self {
        Self { fused: (0..job.stages.len()).map(|stage| self.can_fuse(job, stage)).collect(), ..self }
    }

    /// The executors that run, where a fused stage has none of its own.
    pub(crate) fn threads(&self) -> usize {
        self.executors.iter().zip(&self.fused).filter(|(_, fused)| !**fused).map(|(count, _)| count).sum()
    }

    /// Whether it has fewer workers than `before`, or fewer executors of any stage, or fuses one anew.
    pub fn gives_back(&self, before: &Self) -> bool {
        let shrinks =
            |at: usize| self.executors[at] < before.executors[at] || self.fused[at] && !before.fused[at];
        self.workers < before.workers || (0..self.executors.len()).any(shrinks)
    }

    /// Only a stage with one executor and one input, which has one executor too. Neither may wait.
    pub(crate) fn can_fuse(&self, job: &Job, stage: usize) -> bool {
        let fits = |stage: usize| self.executors[stage] == 1 && !job.stages[stage].waits;
        matches!(job.stages[stage].inputs[..], [input] if fits(input) && fits(stage))
    }

    /// What differs in `next`, such as `raised window-1 from 1 to 2 executors`.
    pub fn describe_change(&self, next: &Self, job: &Job) -> String {
        let direction = |raised| if raised { "raised" } else { "lowered" };
        let mut changes = Vec::new();
        for (at, stage) in job.stages.iter().enumerate() {
            let (name, from, to) = (&stage.name, self.executors[at], next.executors[at]);
            if from != to {
                changes.push(format!(
                    "{} {name} from {from} to {}",
                    direction(to > from),
                    counted(to, "executor")
                ));
            }
            match (self.fused[at], next.fused[at], stage.inputs.first().map(|input| &job.stages[*input].name))
            {
                (false, true, Some(input)) => changes.push(format!("fused {name} with {input}")),
                (true, false, Some(input)) => changes.push(format!("split {name} from {input}")),
                _ => {}
            }
        }
        if self.batch_rows != next.batch_rows {
            let (from, to) = (count(self.batch_rows as f64), count(next.batch_rows as f64));
            changes.push(format!(
                "{} batches from {from} to {to} rows",
                direction(next.batch_rows > self.batch_rows)
            ));
        }
        for (what, from, to) in [("linger", self.linger, next.linger), ("queues", self.queue, next.queue)] {
            if from != to {
                changes.push(format!("{} {what} from {} to {}", direction(to > from), span(from), span(to)));
            }
        }
        if self.workers != next.workers {
            let (from, to) = (self.workers, next.workers);
            changes.push(format!("{} the workers from {from} to {to}", direction(to > from)));
        }
        changes.join(", ")
    }
}
