//! A fire drill: changes executor counts and fusion at random, whatever the load.

use std::time::Duration;

use rand::prelude::*;

use crate::{Decision, Job, Policy, Sample, Sizing};

/// The drill goes up to this many executors a stage even on fewer cores.
const LEAST_RANGE: usize = 4;
/// The chance that a stage changes in a round. Moving state is the point, so a keyed one changes most often.
const KEYED_CHANCE: f64 = 0.9;
const UNKEYED_CHANCE: f64 = 0.5;

/// The policy that reconfigures a job at random.
pub struct Drill {
    job: Job,
    interval: Duration,
    random: StdRng,
}

impl Drill {
    /// It moves about once an `interval`. The same seed gives the same moves.
    pub fn new(job: Job, interval: Duration, seed: u64) -> Self {
        Self { job, interval, random: StdRng::seed_from_u64(seed) }
    }
}

impl Policy for Drill {
    fn decide(&mut self, _: &Sample, current: &Sizing) -> Option<Decision> {
        let mut next = current.clone();
        for (stage, executors) in self.job.stages.iter().zip(&mut next.executors) {
            let chance = if stage.keyed { KEYED_CHANCE } else { UNKEYED_CHANCE };
            if stage.is_free() && self.random.random_bool(chance) {
                let others =
                    (1..=stage.max_executors.min(self.job.cores.max(LEAST_RANGE))).filter(|n| n != executors);
                *executors = others.choose(&mut self.random).unwrap_or(*executors);
            }
        }
        next.fused =
            (0..next.fused.len()).map(|at| self.random.random() && self.job.can_fuse(&next, at)).collect();
        (next != *current).then(|| Decision::by_rule(next, "the drill chose so at random"))
    }

    fn adapt(&mut self, job: &Job) {
        self.job = job.clone();
    }

    fn interval(&self) -> Duration {
        self.interval
    }
}
