//! Weighs candidates: which are predicted to meet the objective, and which of those costs least.

use std::time::Duration;

use isobar_types::display::{count, megabytes, span};

use super::baseline::Baseline;
use super::demand::Demand;
use super::estimate::{Pressure, Usage, cost_of_move};
use super::job_models::JobModels;
use super::training_sample::Features;
use crate::{Assessment, Job, Room, Sizing};

/// A move leaves executors and cores at most this busy, and one is needed when they are busier than the next.
pub const TARGET: f64 = 0.85;
const STRAINED: f64 = 0.92;
/// The shares of their limits that a move may plan to use.
pub const LATENCY_SHARE: f64 = 0.8;
pub const MEMORY_SHARE: f64 = 0.9;
const BATCH_SHARE: f64 = 0.5;
/// That of a batch, if the load is certain and no keys would wait behind it.
const CERTAIN_BATCH_SHARE: f64 = 0.8;
/// A move that is not needed must save this share of the cost, or give back the next share of the executors.
const LEAST_GAIN: f64 = 0.03;
const LEAST_RELEASE: f64 = 0.1;
/// And it must pay for itself in this many seconds.
const PAYBACK: f64 = 120.0;
/// Or, if moves are restarts, in this many cooldowns if that is longer.
const PAYBACK_COOLDOWNS: f64 = 20.0;
/// A batch setting stays as it is unless changing it saves this share.
const INERTIA: f64 = 0.005;

/// In seconds. Keys that move are held while a marker waits behind a few batches, so in a job that has keys
/// each batch must be quick however loose the objective is.
fn longest_batch(job: &Job) -> f64 {
    let objective = job.objective.latency.as_secs_f64();
    if has_keys(job) { (objective / 4.0).min(0.05) } else { (objective / 2.0).min(0.25) }
}

/// The seconds that a move plans for.
pub fn planned_batch(job: &Job, demand: &Demand) -> f64 {
    longest_batch(job) * if demand.is_certain && !has_keys(job) { CERTAIN_BATCH_SHARE } else { BATCH_SHARE }
}

fn has_keys(job: &Job) -> bool {
    job.stages.iter().any(|stage| stage.keyed)
}

#[derive(Clone, Copy)]
pub struct CandidateEvaluator<'a> {
    pub job: &'a Job,
    pub room: &'a Room,
    pub baseline: &'a Baseline,
    pub current: &'a Sizing,
    pub demand: &'a Demand,
    pub job_models: &'a JobModels,
}

/// How near a sizing comes to each limit.
struct LimitUsage {
    pressure: Pressure,
    cores: f64,
    core_share: f64,
    memory_bytes: f64,
}

impl CandidateEvaluator<'_> {
    /// Why the current sizing will not do, if it will not.
    pub fn strain(&self) -> Option<String> {
        let now = self.limit_usage(self.current);
        self.objection(self.current, &now, &now)
    }

    /// The one to move to is first, or the current one if none is worth it. If none is feasible, the first fails least.
    pub fn weigh(&self, strain: Option<&str>, ban: impl Fn(&Sizing) -> Option<String>) -> Vec<Assessment> {
        let (now, correction) =
            (self.limit_usage(self.current), self.job_models.corrector(self.job, self.room, self.baseline));
        let assess = |sizing: Sizing| {
            let near = self.limit_usage(&sizing);
            let objection = match sizing == *self.current {
                true => strain.map(str::to_owned),
                false => self
                    .objection(&sizing, &near, &now)
                    .or_else(|| ban(&sizing))
                    .or_else(|| self.veto(&sizing, &near, &now)),
            };
            let mut usage = Usage::of(self.job, self.baseline, &sizing, self.demand.expected);
            if objection.is_none() && self.job.restart.is_none() {
                usage = correction(&sizing, self.demand.expected, usage);
            }
            Assessment {
                cost: self.room.cost(self.job, usage.cores, usage.memory_bytes),
                cores: usage.cores,
                memory_bytes: usage.memory_bytes,
                latency: Duration::try_from_secs_f64(near.pressure.latency).unwrap_or(Duration::MAX),
                utilisation: near.pressure.busiest(),
                is_feasible: objection.is_none(),
                objection,
                sizing,
            }
        };
        let mut weighed: Vec<_> = self.candidates().into_iter().map(assess).collect();
        if let Some((current, others)) = weighed.split_first_mut().filter(|(current, _)| current.is_feasible)
        {
            others
                .iter_mut()
                .filter(|it| it.is_feasible)
                .for_each(|it| it.objection = self.not_worth_it(it, current));
        }
        let rank = |it: &Assessment| (!it.is_feasible, it.objection.is_some(), self.score(it));
        weighed.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        let least = weighed[0].cost;
        for loser in weighed[1..].iter_mut().filter(|it| it.objection.is_none()) {
            loser.objection = Some(
                dearer(loser.cost / least).unwrap_or_else(|| "it changes more for the same cost".into()),
            );
        }
        weighed
    }

    pub(super) fn pressure(&self, sizing: &Sizing) -> Pressure {
        Pressure::on(self.job, self.baseline, sizing, self.demand)
    }

    fn limit_usage(&self, sizing: &Sizing) -> LimitUsage {
        let Usage { cores, memory_bytes } = Usage::of(self.job, self.baseline, sizing, self.demand.rate);
        let cores = cores.max(self.demand.cores());
        let core_share = cores / self.room.cores_for(self.job, sizing.workers);
        LimitUsage { pressure: self.pressure(sizing), cores, core_share, memory_bytes }
    }

    /// Between the target and the limit, a candidate passes only if it is no nearer to the limit than the job is `now`.
    fn objection(&self, sizing: &Sizing, near: &LimitUsage, now: &LimitUsage) -> Option<String> {
        let Self { job, room, demand, .. } = *self;
        let exceeds = |value: f64, now: f64, target: f64, limit: f64| {
            value > limit || (value > target && value > now * 1.001)
        };
        let at_the_rate = || format!("at {} rows/s{}", count(demand.rate), demand.remark);
        let loads = &near.pressure.utilisation;
        let strained = (0..loads.len()).filter(|at| {
            let target = demand.stages[*at].target;
            exceeds(loads[*at], now.pressure.utilisation[*at], target, STRAINED.max(target))
        });
        // Fused stages are equally busy, and the one that does the most is to blame.
        if let Some(at) = strained.max_by(|a, b| demand.stages[*a].busy.total_cmp(&demand.stages[*b].busy)) {
            return Some(format!(
                "{} would be {:.0}% busy {}",
                job.stages[at].name,
                loads[at] * 100.0,
                at_the_rate()
            ));
        }
        if exceeds(near.core_share, now.core_share, TARGET, STRAINED) {
            let cores = room.cores_for(job, sizing.workers);
            return Some(format!("{:.1} of {cores:.1} cores would be busy {}", near.cores, at_the_rate()));
        }
        let memory = room.memory_for(job, sizing.workers);
        if near.memory_bytes > memory * MEMORY_SHARE {
            return Some(format!("it would hold {} of {}", megabytes(near.memory_bytes), megabytes(memory)));
        }
        let seconds = |seconds| span(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let (objective, &Pressure { latency, batch, .. }) =
            (job.objective.latency.as_secs_f64(), &near.pressure);
        // With no linger left to give up, a margin is too much to ask.
        let target = objective
            * if sizing.linger.is_zero() || !job.candidates.is_empty() { 0.95 } else { demand.latency_share };
        if exceeds(latency, now.pressure.latency, target, objective) {
            let statistic = job.objective.statistic;
            return Some(format!(
                "{statistic} latency would be {} against an objective of {}",
                seconds(latency),
                seconds(objective)
            ));
        }
        let is_chosen = job.pinned_batch_rows.is_none() && job.candidates.is_empty();
        if batch > longest_batch(job) && is_chosen && sizing.batch_rows > crate::batching::MIN_ROWS {
            return Some(format!(
                "a batch would take {} of work, and should take at most {}",
                seconds(batch),
                seconds(longest_batch(job))
            ));
        }
        let is_early = sizing.workers < demand.kept_workers.min(sizing.threads());
        is_early.then(|| "the load has not been low for long enough to give back a worker".into())
    }

    /// The classifiers can hold back only a move towards a limit. Away from one, the job would never get to show them wrong.
    fn veto(&self, sizing: &Sizing, near: &LimitUsage, now: &LimitUsage) -> Option<String> {
        let risks = |it: &LimitUsage| [it.pressure.busiest(), it.core_share, it.pressure.latency];
        risks(near).into_iter().zip(risks(now)).find(|(risk, now)| *risk > now * 1.05)?;
        self.job_models.veto(&Features::of(self.job, self.room, self.baseline, sizing, self.demand.expected))
    }

    fn not_worth_it(&self, candidate: &Assessment, current: &Assessment) -> Option<String> {
        let gain = current.cost - candidate.cost;
        let size = |it: &Assessment| (it.sizing.threads() + it.sizing.workers) as f64;
        let releases =
            size(candidate) <= size(current) * (1.0 - LEAST_RELEASE) && gain > -current.cost * INERTIA;
        if gain < current.cost * LEAST_GAIN && !releases {
            let slight = || format!("it saves only {:.1}%", gain.max(0.0) / current.cost * 100.0);
            return Some(
                dearer(candidate.cost / current.cost).map_or_else(slight, |it| it + " than staying"),
            );
        }
        let seconds = cost_of_move(self.job, self.baseline, self.current, &candidate.sizing);
        let patience = self.job.restart.map_or(0.0, |_| PAYBACK_COOLDOWNS * self.job.cooldown.as_secs_f64());
        (gain.max(0.0) * PAYBACK.max(patience) < self.room.cost(self.job, seconds, 0.0))
            .then(|| format!("it would not repay the {seconds:.1} CPU seconds of the move"))
    }

    /// The lower the better.
    fn score(&self, it: &Assessment) -> f64 {
        let (next, now) = (&it.sizing, self.current);
        if it.is_feasible {
            let changes =
                [next.batch_rows != now.batch_rows, next.linger != now.linger, next.queue != now.queue];
            return it.cost * (1.0 + INERTIA * changes.into_iter().map(f64::from).sum::<f64>());
        }
        // Falling behind is worse than any latency short of it.
        let lateness = it.latency.div_duration_f64(self.job.objective.latency).max(1.0).ln() / 10.0;
        ((it.utilisation / STRAINED).max(1.0) + lateness) * if next == now { 0.95 } else { 1.0 }
    }
}

fn dearer(factor: f64) -> Option<String> {
    (factor >= 1.0005).then(|| format!("it costs {:.1}% more", (factor - 1.0) * 100.0))
}
