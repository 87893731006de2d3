//! Plays a load through a policy, on a simulated job and cluster.
//!
//! The policies are the real ones. The [`Engine`] has costs of its own, which were fitted to the real
//! engine, and also what no policy models: noise, contention for cores, skew, and the price of a move.
//!
//! `engine` moves time on, `flow` has its costs, `example` is the job that `isobar optimizer simulate` runs, and
//! `baselines` has the policies to compare with.

mod baselines;
mod engine;
mod example;
mod flow;

use std::time::Duration;

use crate::{Decision, Learned, Off, Policy, Rates, Sample, SampleHistory, Sizing};
use baselines::Threshold;
pub use engine::Engine;
pub use flow::Cost;

/// The rate of a trace is held for this many ticks a point.
const TICKS_PER_POINT: usize = 10;
const TICK: Duration = Duration::from_secs(1);

/// The policy that sizes the simulated job.
#[derive(Clone, Debug)]
pub enum SimulatedPolicy {
    /// The real [`Learned`], with no earlier samples.
    Learned,
    /// The real [`Rates`].
    Rates,
    /// Adds executors above one utilisation and takes them away below another, as Kubernetes' autoscaler does.
    Threshold,
    /// This sizing throughout, or else the cheapest that holds at the peak.
    Static(Option<Sizing>),
    /// Knows the true costs and the coming rate, and moves for nothing.
    Oracle,
}

/// How a policy did over a whole trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The mean of [`Room::cost`](crate::Room::cost).
    pub cost: f64,
    /// The machines that the job held, summed over time.
    pub machine_seconds: f64,
    /// The mean number that were busy.
    pub cores: f64,
    /// The mean that the workers held.
    pub memory_bytes: f64,
    /// The share of the time in which the latency objective was missed.
    pub violations: f64,
    /// How many moves were made.
    pub reconfigurations: usize,
    /// The simulated time.
    pub length: Duration,
}

impl Engine {
    /// Holds each of the `rates`, in rows a second, for ten seconds. `decide` calls the policy, and so can time it.
    pub fn play(
        mut self,
        rates: &[f64],
        simulated: &SimulatedPolicy,
        mut decide: impl FnMut(&mut dyn Policy, &Sample, &Sizing) -> Option<Decision>,
    ) -> Outcome {
        let job = self.job.clone();
        let peak = rates.iter().copied().fold(0.0, f64::max);
        let mut policy: Box<dyn Policy> = match simulated {
            SimulatedPolicy::Learned => Box::new(Learned::new(job.clone(), &SampleHistory::default())),
            SimulatedPolicy::Rates => Box::new(Rates::new(job.clone())),
            SimulatedPolicy::Threshold => Box::new(Threshold::new(job.clone())),
            SimulatedPolicy::Static(_) | SimulatedPolicy::Oracle => Box::new(Off),
        };
        if let SimulatedPolicy::Static(given) = simulated {
            self.sizing = given.clone().unwrap_or_else(|| self.cheapest(peak, baselines::STATIC_MARGIN));
        }
        let mut sums = Outcome::default();
        let mut ticks = 0.0;
        for rate in rates {
            if let SimulatedPolicy::Oracle = simulated {
                let best = self.cheapest(*rate, baselines::ORACLE_MARGIN);
                sums.reconfigurations +=
                    usize::from(std::mem::replace(&mut self.sizing, best) != self.sizing);
            }
            for _ in 0..TICKS_PER_POINT {
                let sample = self.tick(*rate, TICK);
                let cores = sample.cpu / TICK.as_secs_f64();
                sums.cost += self.room.cost(&job, &self.sizing, cores, sample.memory_bytes);
                sums.cores += cores;
                sums.machine_seconds +=
                    self.sizing.workers.min(self.room.machines) as f64 * TICK.as_secs_f64();
                sums.memory_bytes += sample.memory_bytes;
                sums.violations +=
                    f64::from(sample.latency.is_some_and(|latency| latency > job.objective.latency));
                ticks += 1.0;
                sums.length = sample.at;
                if let Some(Decision::Move { mut to, .. }) = decide(&mut *policy, &sample, &self.sizing) {
                    if !matches!(simulated, SimulatedPolicy::Learned) {
                        to.workers = baselines::workers_for_slots(&to, &self.room);
                    }
                    self.reconfigure(to);
                    sums.reconfigurations += 1;
                }
            }
        }
        let [cost, cores, memory_bytes, violations] =
            [sums.cost, sums.cores, sums.memory_bytes, sums.violations].map(|sum| sum / ticks);
        Outcome { cost, cores, memory_bytes, violations, ..sums }
    }
}
