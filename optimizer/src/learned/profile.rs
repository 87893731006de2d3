//! The policy of `isobar profile`: takes a job through the sizings that teach the most, a window in each.

use std::time::Duration;

use super::choice::CandidateEvaluator;
use super::demand::Demand;
use super::{Insight, Learned, SampleHistory, TrainingData};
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
        self.learned.observe(sample, current).filter(|(_, has_closed)| *has_closed)?;
        let Learned { job, baseline: Some(baseline), job_models, .. } = &self.learned else { return None };
        self.visited.push(current.clone());
        let demand = &Demand::steady(job, baseline, sample.rates().0);
        let evaluator = CandidateEvaluator { job, room: &sample.room, baseline, current, demand, job_models };
        let mut stops: Vec<_> = evaluator.weigh(None, |_| None).into_iter().map(|it| it.sizing).collect();
        if job.candidates.is_empty() {
            // The best, the best without its lazy batching, and the best spread out.
            let best = stops[0].clone();
            let eager = Sizing { linger: job.pinned_linger.unwrap_or(best.linger / 20), ..best.clone() };
            let executors =
                best.executors.iter().zip(&demand.stages).map(|(now, it)| (now * 2).min(it.most).max(*now));
            stops.splice(
                1..1,
                [
                    eager,
                    Sizing { executors: executors.collect(), fused: vec![false; best.fused.len()], ..best },
                ],
            );
        }
        let mut stops = stops.into_iter().map(|it| Sizing { linger: it.linger.min(LONGEST_LINGER), ..it });
        let next = stops.find(|it| !self.visited.contains(it)).filter(|_| self.visited.len() < STOPS)?;
        Some(Decision::by_rule(next, "the profile measures that next"))
    }

    fn insight(&self) -> Option<Insight> {
        self.learned.insight()
    }

    fn take_training_data(&mut self) -> Option<TrainingData> {
        self.learned.take_training_data()
    }
}
