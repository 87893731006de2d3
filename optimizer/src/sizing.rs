//! The sizings that a job allows, and how two of them differ.

use isobar_dataflow::Sizing;
use isobar_types::display::{count, counted, span};

use crate::{Job, batching};

impl Job {
    /// Where a job starts, before anything is measured: on one fused executor, unless its input is
    /// waiting, in which case it spreads out to use every core.
    pub fn initial_sizing(&self) -> Sizing {
        if let Some(first) = self.candidates.first() {
            return first.clone();
        }
        let eager = self.cores > 1 && self.stages.iter().any(|stage| stage.backlogged);
        let executors = self.stages.iter().map(|stage| {
            (stage.initial_executors.or(self.initial_executors))
                .unwrap_or(if stage.backlogged { self.cores } else { 1 })
                .min(stage.max_executors)
        });
        let mut sizing = Sizing {
            executors: executors.collect(),
            fused: Vec::new(),
            batch_rows: self.pinned_batch_rows.unwrap_or(batching::first_rows(self)),
            linger: self.pinned_linger.unwrap_or(batching::longest_linger(self)),
            queue: self.pinned_queue.unwrap_or(batching::USUAL_QUEUE),
            workers: self.workers,
        };
        sizing.fused = (0..self.stages.len()).map(|stage| !eager && self.can_fuse(&sizing, stage)).collect();
        sizing
    }

    /// The same on this many workers, unless the user has said where the job starts.
    pub fn first_sizing_on(&self, workers: usize) -> Sizing {
        let is_given = self.initial_executors.is_some() || !self.candidates.is_empty();
        if is_given { self.initial_sizing() } else { self.spread_over(workers, self.initial_sizing()) }
    }

    /// The same, but each stage that spreads has an executor on each of the workers.
    pub(crate) fn spread_over(&self, workers: usize, mut sizing: Sizing) -> Sizing {
        for (stage, executors) in
            self.stages.iter().zip(&mut sizing.executors).filter(|(stage, _)| stage.is_free())
        {
            *executors = stage.least_executors(workers).max(*executors);
        }
        self.with_pins(&sizing)
    }

    /// For a job that now has this many workers: spread over them, with no more executors than their cores can run.
    pub fn moved_to(&self, workers: usize, mut sizing: Sizing) -> Sizing {
        if !self.candidates.is_empty() {
            return sizing;
        }
        for (stage, executors) in self.stages.iter().zip(&mut sizing.executors) {
            if stage.is_free() && stage.spreads && !stage.waits && self.initial_executors != Some(*executors)
            {
                *executors = self.cores.min(*executors);
            }
        }
        self.spread_over(workers, sizing)
    }

    /// The same, but with the executors that the user pinned, and no more than each stage can use.
    pub fn with_pins(&self, sizing: &Sizing) -> Sizing {
        let executors = self
            .stages
            .iter()
            .zip(&sizing.executors)
            .map(|(stage, now)| stage.pinned.unwrap_or(stage.max_executors.min(*now)));
        let mut pinned = Sizing { executors: executors.collect(), ..sizing.clone() };
        pinned.fused = (0..self.stages.len())
            .map(|stage| sizing.fused[stage] && self.can_fuse(&pinned, stage))
            .collect();
        pinned
    }

    /// The same, with every stage fused that can be.
    pub fn fully_fused(&self, sizing: Sizing) -> Sizing {
        Sizing {
            fused: (0..self.stages.len()).map(|stage| self.can_fuse(&sizing, stage)).collect(),
            ..sizing
        }
    }

    /// Only a stage with one executor and one input, which has one executor too. Neither may wait.
    pub(crate) fn can_fuse(&self, sizing: &Sizing, stage: usize) -> bool {
        let fits = |stage: usize| sizing.executors[stage] == 1 && !self.stages[stage].waits;
        matches!(self.stages[stage].inputs[..], [input] if fits(input) && fits(stage))
    }

    /// What differs in `next`, such as `raised window-1 from 1 to 2 executors`.
    pub fn describe_change(&self, sizing: &Sizing, next: &Sizing) -> String {
        let direction = |raised| if raised { "raised" } else { "lowered" };
        let mut changes = Vec::new();
        for (at, stage) in self.stages.iter().enumerate() {
            let name = &stage.name;
            let from = sizing.executors[at];
            let to = next.executors[at];
            if from != to {
                changes.push(format!(
                    "{} {name} from {from} to {}",
                    direction(to > from),
                    counted(to, "executor")
                ));
            }
            let input = stage.inputs.first().map(|input| &self.stages[*input].name);
            match (sizing.fused[at], next.fused[at], input) {
                (false, true, Some(input)) => changes.push(format!("fused {name} with {input}")),
                (true, false, Some(input)) => changes.push(format!("split {name} from {input}")),
                _ => {}
            }
        }
        if sizing.batch_rows != next.batch_rows {
            let from = count(sizing.batch_rows as f64);
            let to = count(next.batch_rows as f64);
            changes.push(format!(
                "{} batches from {from} to {to} rows",
                direction(next.batch_rows > sizing.batch_rows)
            ));
        }
        for (what, from, to) in [("linger", sizing.linger, next.linger), ("queues", sizing.queue, next.queue)]
        {
            if from != to {
                changes.push(format!("{} {what} from {} to {}", direction(to > from), span(from), span(to)));
            }
        }
        if sizing.workers != next.workers {
            let from = sizing.workers;
            let to = next.workers;
            changes.push(format!("{} the workers from {from} to {to}", direction(to > from)));
        }
        changes.join(", ")
    }
}
