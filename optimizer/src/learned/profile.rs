//! The policy of `isobar profile`: takes a job through the sizings that teach the most, a window in each.

use std::time::Duration;

use super::demand::Demand;
use super::window::WindowTotals;
use super::{Insight, Learned, SampleHistory, TrainingData};
use crate::batching::MIN_ROWS;
use crate::{Decision, Job, Policy, Sample, Sizing};

/// The first is the sizing that the job starts in.
const STOPS: usize = 5;
/// So that a stop is short.
const LONGEST_LINGER: Duration = Duration::from_millis(500);

/// The policy that tries several sizings in turn, to gather samples.
pub struct ProfilePolicy {
    learned: Learned,
    visited: Vec<Sizing>,
}

impl ProfilePolicy {
    /// It adds to the samples of earlier jobs.
    pub fn new(job: Job, history: &SampleHistory) -> Self {
        Self { learned: Learned::new(job, history), visited: Vec::new() }
    }

    /// How long it takes to measure all its sizings.
    pub fn length() -> Duration {
        Duration::from_millis(2600) * STOPS as u32
    }
}

impl Policy for ProfilePolicy {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        self.learned.observe(sample, current).filter(WindowTotals::is_whole)?;
        self.visited.push(current.clone());
        let job = &self.learned.job;
        let demand = Demand::steady(job, &self.learned.baseline, sample.rates().0);
        let planner = self.learned.planner(sample, current, demand);
        let mut stops =
            Vec::from_iter(planner.rank().candidates.into_iter().map(|candidate| candidate.sizing));
        if job.candidates.is_empty() {
            // After the best come the best without its linger, in smaller batches, and spread out.
            let best = stops[0].clone();
            let eager = Sizing { linger: job.pinned_linger.unwrap_or(best.linger / 20), ..best.clone() };
            let batch_rows = job.pinned_batch_rows.unwrap_or((best.batch_rows / 16).max(MIN_ROWS));
            let small = Sizing { batch_rows, ..best.clone() };
            let doubled =
                |(at, now): (usize, &usize)| (2 * now).min(planner.most_executors(at, best.workers));
            let executors = best.executors.iter().enumerate().map(doubled).collect();
            stops.splice(
                1..1,
                [eager, small, Sizing { executors, fused: vec![false; best.fused.len()], ..best }],
            );
        }
        let mut stops =
            stops.into_iter().map(|stop| Sizing { linger: stop.linger.min(LONGEST_LINGER), ..stop });
        let next = stops.find(|stop| !self.visited.contains(stop)).filter(|_| self.visited.len() < STOPS)?;
        Some(Decision::by_rule(next, "the profile measures that next"))
    }

    fn insight(&self) -> Option<Insight> {
        self.learned.insight()
    }

    fn take_training_data(&mut self) -> Option<TrainingData> {
        self.learned.take_training_data()
    }
}
