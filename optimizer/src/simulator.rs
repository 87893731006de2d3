//! Plays a load through a policy, on a simulated job and cluster.
//!
//! The policies are the real ones. The [`Engine`] has costs of its own, which were fitted to the real
//! engine, and also what no policy models: noise, contention for cores, skew, and the price of a move.

mod baselines;
mod engine;

use std::time::Duration;

use crate::{Decision, Job, Learned, Limits, Off, Past, Policy, Rates, Room, Sample, Sizing, Stage};
use baselines::Threshold;
pub use engine::{Cost, Engine};

/// The rate of a trace is held for this many ticks a point.
const TICKS_A_POINT: usize = 10;
const TICK: Duration = Duration::from_secs(1);
/// The share of the cluster's cores that the peak needs for its rows alone.
const PEAK_SHARE: f64 = 0.6;
/// As on the real engine, a keyed stage has no more executors than this.
const KEY_GROUPS: usize = 128;
const BYTES_A_CORE: f64 = (1 << 30) as f64;

#[derive(Clone, Debug)]
pub enum Contender {
    Learned,
    Rates,
    /// Adds executors above one utilisation and takes them away below another, as Kubernetes' autoscaler does.
    Threshold,
    /// This sizing throughout, or else the cheapest that holds at the peak.
    Static(Option<Sizing>),
    /// Knows the true costs and the coming rate, and moves for nothing.
    Oracle,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// Means over time. The cost is Σ U(n).
    pub cost: f64,
    pub cores: f64,
    pub memory_bytes: f64,
    /// The share of the time in which the latency objective was missed.
    pub violations: f64,
    pub reconfigurations: usize,
    pub length: Duration,
}

impl Engine {
    /// `events` → `enrich`, a subprocess → `count`, by key → `out`. More components are further counts.
    pub fn example(nodes: usize, cores: usize, components: usize, seed: u64) -> Self {
        let counts = (2..components.max(4) - 1)
            .map(|at| if at == 2 { "count".into() } else { format!("count-{}", at - 1) });
        let names = ["events".into(), "enrich".into()].into_iter().chain(counts).chain(["out".into()]);
        let (stages, costs) = names
            .enumerate()
            .map(|(at, name): (_, String)| {
                let (spawns, keyed) = (name == "enrich", name.starts_with("count"));
                let cost = match at {
                    0 => Cost::of(0.1e-6),
                    1 => Cost::of(45e-6),
                    2 => Cost { keys: 1000.0, state_bytes: 1e5, most_out: 1000.0, ..Cost::of(0.5e-6) },
                    _ => Cost { keys: 1000.0 * f64::from(keyed), ..Cost::of(0.3e-6) },
                };
                let most = if keyed { KEY_GROUPS } else { usize::MAX };
                let (inputs, max_executors) = (
                    Vec::from_iter(at.checked_sub(1)),
                    if name == "out" { 1 } else { most.min(2 * nodes * cores) },
                );
                (
                    Stage {
                        kind: name.clone(),
                        name,
                        inputs,
                        max_executors,
                        keyed,
                        spawns,
                        waits: spawns,
                        ..Stage::default()
                    },
                    cost,
                )
            })
            .unzip();
        let job = Job {
            stages,
            cores: nodes * cores,
            limits: Limits { max_workers: nodes, ..Limits::default() },
            ..Job::default()
        };
        let room = Room {
            machines: nodes,
            slots: nodes,
            ..Room::alone(cores, (cores as f64 * BYTES_A_CORE) as u64)
        };
        Self::new(job, room, costs, seed)
    }

    /// The rate that needs most of the cluster.
    pub fn usual_peak(&self) -> f64 {
        PEAK_SHARE * self.room.machines as f64 * self.room.cores
            / self.costs[..3].iter().map(|it| it.cpu).sum::<f64>()
    }

    /// `decide` calls the policy, and so can time it.
    pub fn play(
        mut self,
        rates: &[f64],
        contender: &Contender,
        mut decide: impl FnMut(&mut dyn Policy, &Sample, &Sizing) -> Option<Decision>,
    ) -> Outcome {
        let (job, peak) = (self.job.clone(), rates.iter().copied().fold(0.0, f64::max));
        let mut policy: Box<dyn Policy> = match contender {
            Contender::Learned => Box::new(Learned::new(job.clone(), &Past::default())),
            Contender::Rates => Box::new(Rates::new(job.clone())),
            Contender::Threshold => Box::new(Threshold::new(job.clone())),
            Contender::Static(_) | Contender::Oracle => Box::new(Off),
        };
        if let Contender::Static(given) = contender {
            self.sizing = given.clone().unwrap_or_else(|| self.cheapest(peak, baselines::STATIC_MARGIN));
        }
        let (mut sums, mut ticks) = (Outcome::default(), 0.0);
        for rate in rates {
            if let Contender::Oracle = contender {
                let best = self.cheapest(*rate, baselines::ORACLE_MARGIN);
                sums.reconfigurations +=
                    usize::from(std::mem::replace(&mut self.sizing, best) != self.sizing);
            }
            for _ in 0..TICKS_A_POINT {
                let sample = self.tick(*rate, TICK);
                let cores = sample.cpu / TICK.as_secs_f64();
                sums.cost += self.room.cost(&job, cores, sample.memory_bytes);
                (sums.cores, sums.memory_bytes) =
                    (sums.cores + cores, sums.memory_bytes + sample.memory_bytes);
                sums.violations += f64::from(sample.latency.is_some_and(|it| it > job.objective.latency));
                (ticks, sums.length) = (ticks + 1.0, sample.at);
                if let Some(Decision::Move { mut to, .. }) = decide(&mut *policy, &sample, &self.sizing) {
                    if !matches!(contender, Contender::Learned) {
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
